"""Scans in, a fix out. No I/O, threads or clock: evaluation and every device run this class."""

import math
from typing import Dict, Optional, Sequence

from edge.backend import NetworkLoader
from edge.bundle import Bundle
from edge.cadence import RANGING_INTERVAL_S, SWEEP_INTERVAL_S, Cadence
from edge.features import WINDOW_S
from edge.fix import DEGRADED, NO_FIX, OK, STALE, Fix, Position
from edge.intake import Fresh, Intake
from edge.scan import FULL, Scan
from edge.tracker import Tracker

MIN_APS = 3
_FORGET_S = 180.0
_DRIFT_M_S = 1.0  # on each axis, for a receiver that may be walking


class Localizer:
    def __init__(self, bundle: Bundle, load: NetworkLoader) -> None:
        ((name, spec),) = bundle.gtcns.items()
        self._tracker = Tracker(spec, load(name))
        self._floor = bundle.floors[spec.floor]
        self._units = [ap.unit for ap in bundle.aps]
        self._intake = Intake(bundle.aps)
        self.reset()

    def reset(self) -> None:
        """Starts afresh, on a clock that may be a new one."""
        self._intake.reset()
        self._forget()

    def _forget(self) -> None:
        self._tracker.reset()
        self._position: Optional[Position] = None
        self._time_s = -math.inf
        self._heard_s: Dict[int, float] = {}
        self._cadence: Optional[Cadence] = None
        self._reason = "no readings yet"

    def update(self, scans: Sequence[Scan], now_s: float) -> Fix:
        """`scans` are those since the last call, if any. `now_s` is on the readings' clock."""
        if self._position and now_s - self._time_s > _FORGET_S:
            self._forget()
            self._reason = f"no readings for over {_FORGET_S:g} s"
        heard = [self._intake.accept(scan, now_s) for scan in scans]
        if any(fresh.kind == FULL for fresh in heard):
            if not any(fresh.known for fresh in heard):
                self._position, self._reason = None, "no known AP was heard"
                return Fix(scans[-1].time_s, NO_FIX, self._reason)
            self._heard_s.clear()
        for fresh in heard:
            position = self._tracker.update(fresh)
            if position:
                self._remember(position, fresh)
        return self._fix(now_s)

    def _remember(self, position: Position, fresh: Fresh) -> None:
        self._position, self._time_s = position, max(self._time_s, fresh.time_s)
        for ap, _ in fresh.ranges_m + fresh.rss_dbm:
            self._heard_s[self._units[ap]] = fresh.time_s
        if self._cadence is None:
            self._cadence = Cadence(RANGING_INTERVAL_S if fresh.ranges_m else SWEEP_INTERVAL_S)
        self._cadence.observe(fresh.time_s)

    def _fix(self, now_s: float) -> Fix:
        if self._position is None or self._cadence is None:
            return Fix(None, NO_FIX, self._reason)
        age_s = max(0.0, now_s - self._time_s)
        if age_s > self._cadence.lost_after_s:
            return Fix(self._time_s, NO_FIX, f"no new readings for {age_s:.1f} s", age_s=age_s)
        aps = sum(self._time_s - time_s <= WINDOW_S for time_s in self._heard_s.values())
        status, reason = OK, None
        if age_s > self._cadence.stale_after_s:
            status, reason = STALE, f"no new readings for {age_s:.1f} s"
        elif aps < MIN_APS:
            status, reason = DEGRADED, f"only {aps} known AP{'s' * (aps != 1)} heard"
        x_m, y_m, xx_m2, xy_m2, yy_m2 = self._position
        drift_m2 = (_DRIFT_M_S * age_s) ** 2
        cov_m2 = (xx_m2 + drift_m2, xy_m2, yy_m2 + drift_m2)
        building, floor = self._floor
        return Fix(
            self._time_s, status, reason, x_m, y_m, cov_m2, building, floor, None, aps, age_s
        )
