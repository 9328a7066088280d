"""Picks out fresh scans, and labels them with a fixed point or with a place along a path."""

import bisect
import math
from typing import Optional, Sequence

from edge.cached import CacheFilter
from edge.logs.writer import LogWriter
from edge.scan import MAX_SWEEP_S, RANGING, Event, Scan
from edge.site import Place

DEFAULT_SCANS_PER_POINT = 20
_MAX_SWEEP_WAIT_S = 35.0  # a phone may sweep only every 30 s


class FreshScans:
    """Removes readings that the driver cached, and those measured up to `since_s`."""

    def __init__(self, since_s: float) -> None:
        self._since_s = since_s
        self._cache = CacheFilter()

    def filter(self, scan: Scan) -> Optional[Scan]:
        """Returns None if the scan has no new reading."""
        oldest_s = scan.time_s - MAX_SWEEP_S - (scan.duration_s or 0)
        readings = [reading for reading in scan.readings if reading.time_s > self._since_s]
        fresh = self._cache.fresh(scan.kind, readings, oldest_s)
        return scan._replace(readings=fresh.readings) if fresh.time_s > -math.inf else None


class PointRecorder:
    """Logs `wanted` fresh scans at one place. Only those measured after `start_s` count."""

    def __init__(self, log: LogWriter, place: Place, wanted: int, start_s: float) -> None:
        self.place, self.wanted, self.count = place, wanted, 0
        self._log, self._start_s = log, start_s
        self._fresh = FreshScans(start_s)
        self._has_sweep = self.done = False

    def add(self, events: Sequence[Event], now_s: float, needs_sweep: bool = False) -> None:
        """With `needs_sweep` the point also waits for one sweep, as telling floors needs RSSI."""
        if self.done:
            return
        for scan in (event for event in events if isinstance(event, Scan)):
            is_sweep = scan.kind != RANGING
            # A sweep that began before the surveyor arrived would seem to have missed APs.
            if is_sweep and scan.time_s - (scan.duration_s or 0) < self._start_s:
                continue
            fresh = self._fresh.filter(scan)
            if fresh and (self.count < self.wanted or (is_sweep and not self._has_sweep)):
                self._log.write(fresh, self.place._asdict())
                self.count += 1
                self._has_sweep = self._has_sweep or is_sweep
        waits = needs_sweep and not self._has_sweep and now_s - self._start_s < _MAX_SWEEP_WAIT_S
        self.done = self.count >= self.wanted and not waits


def interpolated_place(
    times_s: Sequence[float], places: Sequence[Place], time_s: float, max_gap_s: float
) -> Optional[Place]:
    """Interpolates linearly. Returns None beyond the ends, in a long gap, or between floors."""
    after = bisect.bisect_left(times_s, time_s)
    if after < len(times_s) and times_s[after] == time_s:
        return places[after]
    if not 0 < after < len(times_s):
        return None
    old, new, gap_s = places[after - 1], places[after], times_s[after] - times_s[after - 1]
    if gap_s > max_gap_s or (old.building, old.floor) != (new.building, new.floor):
        return None
    if old.x_m is None or old.y_m is None or new.x_m is None or new.y_m is None:
        return None
    fraction = (time_s - times_s[after - 1]) / gap_s
    return new._replace(
        x_m=round(old.x_m + fraction * (new.x_m - old.x_m), 4),
        y_m=round(old.y_m + fraction * (new.y_m - old.y_m), 4),
    )
