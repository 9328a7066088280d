"""Picks out fresh scans, and logs them at a point where the surveyor stands."""

import math
from typing import Optional, Sequence

from edge.cached import CacheFilter
from edge.logs.writer import LogWriter
from edge.scan import MAX_SWEEP_S, RANGING, Event, Scan
from edge.site import Place

DEFAULT_SCANS_PER_POINT = 20
_MAX_SWEEP_WAIT_S = 35.0  # a phone may sweep only every 30 s


class FreshScans:
    """Takes cached readings out of scans."""

    def __init__(self, since_s: float) -> None:
        self._since_s = since_s
        self._cache = CacheFilter()

    def filter(self, scan: Scan) -> Optional[Scan]:
        """None if nothing new was measured."""
        oldest_s = scan.time_s - MAX_SWEEP_S - (scan.duration_s or 0)
        readings = [reading for reading in scan.readings if reading.time_s > self._since_s]
        fresh = self._cache.fresh(scan.kind, readings, oldest_s)
        return scan._replace(readings=fresh.readings) if fresh.time_s > -math.inf else None


class PointRecorder:
    """Collects `wanted` fresh scans measured after `start_s`. An empty one does not count."""

    def __init__(self, log: LogWriter, place: Place, wanted: int, start_s: float) -> None:
        self.place, self.wanted, self.count = place, wanted, 0
        self._log, self._start_s = log, start_s
        self._fresh = FreshScans(start_s)
        self._swept = self.done = False

    def add(self, events: Sequence[Event], now_s: float, needs_sweep: bool = False) -> None:
        """With `needs_sweep`, ranging bursts alone do not finish a point: the floor needs RSSI."""
        if self.done:
            return
        for scan in (event for event in events if isinstance(event, Scan)):
            # A sweep that began before the surveyor arrived would seem to have missed APs.
            if scan.kind != RANGING and scan.time_s - (scan.duration_s or 0) < self._start_s:
                continue
            fresh = self._fresh.filter(scan)
            if fresh and (self.count < self.wanted or (fresh.kind != RANGING and not self._swept)):
                self._log.write(fresh, self.place._asdict())
                self.count += 1
                self._swept = self._swept or fresh.kind != RANGING
        waits = needs_sweep and not self._swept and now_s - self._start_s < _MAX_SWEEP_WAIT_S
        self.done = self.count >= self.wanted and not waits
