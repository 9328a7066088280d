"""How often a source of readings usually delivers, and so when its silence means trouble."""

import collections
import math
from typing import Deque

from edge.features.rolling import MIN_STEP_S, STEP_S

RANGING_INTERVAL_S = STEP_S
SWEEP_INTERVAL_S = 4.0
_STALE_INTERVALS = 2
_LOST_INTERVALS = 5
_MIN_LOST_S = 5.0
_SLOWEST_INTERVAL_S = 60.0  # a longer gap is an outage, not a habit
_ROUNDING_S = 1e-6


class Cadence:
    def __init__(self, expected_s: float) -> None:
        self._gaps_s: Deque[float] = collections.deque(maxlen=13)
        self._last_s = -math.inf
        self._set(expected_s)

    def _set(self, usual_s: float) -> None:
        self.usual_s = usual_s
        self.stale_after_s = _STALE_INTERVALS * usual_s + _ROUNDING_S
        self.lost_after_s = max(_LOST_INTERVALS * usual_s, _MIN_LOST_S) + _ROUNDING_S

    def observe(self, time_s: float) -> None:
        gap_s = time_s - self._last_s
        if gap_s < MIN_STEP_S:
            return  # the same burst
        self._last_s = time_s
        if gap_s <= _SLOWEST_INTERVAL_S:
            self._gaps_s.append(gap_s)
            # The upper quartile: gaps within long bursts lie below it, and rare outages above.
            self._set(sorted(self._gaps_s)[3 * (len(self._gaps_s) - 1) // 4])
