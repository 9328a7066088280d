"""How often a radio usually delivers, and so when its silence means trouble."""

import collections
import math
from typing import Deque

from edge.features.rolling import MIN_STEP_S, STEP_S

RANGING_INTERVAL_S = STEP_S
SWEEP_INTERVAL_S = 4.0
_STALE_INTERVALS, _CARRIED_INTERVALS = 2, 4  # without and with motion that is believed
_LOST_INTERVALS = 5
_MIN_LOST_S = 5.0
_SLOWEST_INTERVAL_S = 60.0  # a longer gap is an outage, not a habit
_ROUNDING_S = 1e-6


class Cadence:
    def __init__(self, expected_s: float) -> None:
        self._gaps_s: Deque[float] = collections.deque(maxlen=13)
        self.usual_s, self._burst_s = expected_s, -math.inf
        self.newest_s = self.lost_s = -math.inf

    def observe(self, time_s: float) -> None:
        gap_s = time_s - self._burst_s
        if gap_s >= MIN_STEP_S:  # or else it is the same burst
            self._burst_s = time_s
            if gap_s <= _SLOWEST_INTERVAL_S:
                self._gaps_s.append(gap_s)
                # The upper quartile: gaps within long bursts lie below it, and rare outages above.
                self.usual_s = sorted(self._gaps_s)[3 * (len(self._gaps_s) - 1) // 4]
        # Until it has shown a gap, the radio may be one of the slowest.
        patience_s = _LOST_INTERVALS * self.usual_s if self._gaps_s else _SLOWEST_INTERVAL_S
        if time_s > self.newest_s:
            self.newest_s = time_s
        self.lost_s = self.newest_s + _ROUNDING_S + max(patience_s, _MIN_LOST_S)


class Silence:
    """Sweeps and ranging each keep their own pace."""

    def __init__(self) -> None:
        self._sweeps, self._ranging = Cadence(SWEEP_INTERVAL_S), Cadence(RANGING_INTERVAL_S)

    def end(self, time_s: float, ranged: bool) -> None:
        (self._ranging if ranged else self._sweeps).observe(time_s)

    def stale(self, now_s: float, carried: bool) -> bool:
        """By the pace of ranging while that lasts, since it gives the finer fix."""
        ranging, sweeps = self._ranging, self._sweeps
        leads = now_s <= ranging.lost_s and ranging.newest_s >= sweeps.newest_s
        pace, intervals = (
            ranging if leads else sweeps,
            _CARRIED_INTERVALS if carried else _STALE_INTERVALS,
        )
        return now_s > pace.newest_s + _ROUNDING_S + intervals * pace.usual_s

    def lost(self, now_s: float) -> bool:
        return now_s > max(self._ranging.lost_s, self._sweeps.lost_s)
