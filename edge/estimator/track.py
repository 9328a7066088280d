"""The latest estimate from one network, and how it ages."""

import math
from typing import Optional

from edge.estimator.cadence import Cadence
from edge.fix import Position, Reason

_DRIFT_M_S = 1.0  # on each axis, for a receiver that may be walking
_WANDER_M2_S = 2.0
# Beyond this, one of the two is wrong, and their blend would be too.
_JUMP_CHI2 = 6.0
_MAX_LAG_S = 0.8


class Track:
    def __init__(self) -> None:
        self._cadence: Optional[Cadence] = None
        self.clear()

    def clear(self) -> None:
        """Forgets the estimate, but not how often one comes."""
        self.time_s = -math.inf
        self.position: Optional[Position] = None  # None also on a site of floors alone
        self.aps = 0
        self.doubt: Optional[Reason] = None
        self._filter_m2 = math.inf

    def put(
        self,
        time_s: float,
        position: Optional[Position],
        aps: int,
        doubt: Optional[Reason],
        expected_interval_s: float,
    ) -> None:
        self.time_s, self.position = max(time_s, self.time_s), position
        self.aps, self.doubt = aps, doubt
        self._cadence = self._cadence or Cadence(expected_interval_s)
        self._cadence.observe(time_s)

    def stale(self, now_s: float) -> bool:
        return not self._cadence or now_s - self.time_s > self._cadence.stale_after_s

    def lost(self, now_s: float) -> bool:
        return not self._cadence or now_s - self.time_s > self._cadence.lost_after_s

    def sound(self, now_s: float) -> bool:
        return not self.doubt and not self.stale(now_s)

    def leads(self, other: "Track", now_s: float) -> bool:
        """A sound estimate always does; otherwise the more certain one."""
        if self.lost(now_s):
            return False
        return self.sound(now_s) or self._variance_m2(now_s) <= other._variance_m2(now_s)

    def drift_m2(self, now_s: float) -> float:
        return (_DRIFT_M_S * max(0.0, now_s - self.time_s)) ** 2

    def _variance_m2(self, now_s: float) -> float:
        own_m2 = self.position.xx_m2 + self.position.yy_m2 if self.position else 0.0
        return own_m2 + 2 * self.drift_m2(now_s)

    def smoothed(self, time_s: float, new: Position) -> Position:
        """A Kalman blend with the last position, for a network that has no memory of its own.

        The covariance is blended, not shrunk: scans at one place share most of their error.
        """
        new_m2 = (new.xx_m2 + new.yy_m2) / 2
        if self.position is None:
            return new
        drift_m2 = self.drift_m2(time_s)
        old = self.position
        prior_m2 = min(self._filter_m2, (old.xx_m2 + old.yy_m2) / 2)
        gap_s = max(0.0, time_s - self.time_s)
        prior_m2 += drift_m2 + _WANDER_M2_S * gap_s
        apart_m2 = (new.x_m - old.x_m) ** 2 + (new.y_m - old.y_m) ** 2
        if apart_m2 > _JUMP_CHI2 * (prior_m2 + new_m2):
            self._filter_m2 = new_m2
            return new
        # Blending cannot remove a place's error, however wide, so it must not buy lag with it.
        gain = max(prior_m2 / (prior_m2 + new_m2), gap_s / (gap_s + _MAX_LAG_S))
        self._filter_m2 = gain * new_m2
        old = old._replace(xx_m2=old.xx_m2 + drift_m2, yy_m2=old.yy_m2 + drift_m2)
        return Position(*(was + gain * (now - was) for was, now in zip(old, new)))
