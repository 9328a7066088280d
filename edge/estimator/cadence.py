"""Learns how often a radio usually delivers scans, to tell when it has fallen silent."""

import collections
import math
from typing import Deque

from edge.features.rolling import MIN_STEP_S, STEP_S

RANGING_INTERVAL_S = STEP_S
SWEEP_INTERVAL_S = 4.0
_STALE_INTERVALS, _STALE_INTERVALS_WITH_MOTION = 2, 4
_LOST_INTERVALS = 5
_MIN_LOST_S = 5.0
_SLOWEST_INTERVAL_S = 60.0  # a longer gap is an outage, and says nothing of the usual interval
_ROUNDING_S = 1e-6


class Cadence:
    """The usual interval between scans of one kind."""

    def __init__(self, expected_s: float) -> None:
        self._gaps_s: Deque[float] = collections.deque(maxlen=13)
        self.usual_s = expected_s
        self._burst_s = self.newest_s = -math.inf
        self.lost_s = -math.inf  # the fix is lost if no scan comes by this time

    def observe(self, time_s: float) -> None:
        gap_s = time_s - self._burst_s
        if gap_s >= MIN_STEP_S:  # a sooner scan belongs to the same burst
            self._burst_s = time_s
            if gap_s <= _SLOWEST_INTERVAL_S:
                self._gaps_s.append(gap_s)
                # The upper quartile lies above the gaps within long bursts, and below rare outages.
                self.usual_s = sorted(self._gaps_s)[3 * (len(self._gaps_s) - 1) // 4]
        # Until there is a gap to go by, the radio may be one of the slowest.
        timeout_s = _LOST_INTERVALS * self.usual_s if self._gaps_s else _SLOWEST_INTERVAL_S
        self.newest_s = max(self.newest_s, time_s)
        self.lost_s = self.newest_s + _ROUNDING_S + max(timeout_s, _MIN_LOST_S)


class Silence:
    """Decides when a fix is stale or lost. Sweeps and ranging each have their own cadence."""

    def __init__(self) -> None:
        self._sweeps, self._ranging = Cadence(SWEEP_INTERVAL_S), Cadence(RANGING_INTERVAL_S)

    def add_scan(self, time_s: float, ranged: bool) -> None:
        (self._ranging if ranged else self._sweeps).observe(time_s)

    def is_stale(self, now_s: float, has_motion: bool) -> bool:
        """Ranging sets the pace for as long as it lasts, since it gives the finer fix."""
        ranging, sweeps = self._ranging, self._sweeps
        is_ranging = now_s <= ranging.lost_s and ranging.newest_s >= sweeps.newest_s
        cadence = ranging if is_ranging else sweeps
        intervals = _STALE_INTERVALS_WITH_MOTION if has_motion else _STALE_INTERVALS
        return now_s > cadence.newest_s + _ROUNDING_S + intervals * cadence.usual_s

    def is_lost(self, now_s: float) -> bool:
        return now_s > max(self._ranging.lost_s, self._sweeps.lost_s)
