"""One Gaussian over the receiver's position, its velocity, and the errors of where it stands.

Scans at one place share most of their error. That error is therefore part of the state, and is
forgotten with distance. Repeating a scan then gives no false confidence.
"""

import functools
import math
from typing import Tuple

import numpy as np

from edge.constants import (
    ASSUMED_SPEED_M_S,
    ERROR_LENGTH_M,
    NEW_ERROR_SHARE,
    SPEED_M_S,
    SPEED_MEMORY_S,
    TAIL_GAIN,
    WANDER_M2_S,
)
from edge.estimator.position import Position

RANGES, LEVELS = 0, 1  # the sources of measurements
# Where each pair of x and y starts in the state.
_VELOCITY, _ERRORS, _SIZE = 2, (4, 6), 8
_UNKNOWN_M2 = 1e6


@functools.lru_cache(maxsize=256)
def _transition(gap_s: float) -> Tuple[np.ndarray, np.ndarray]:
    """And its noise. The velocity is an Ornstein-Uhlenbeck process."""
    memory_s, variance = SPEED_MEMORY_S, TAIL_GAIN * SPEED_M_S**2
    kept = math.exp(-gap_s / memory_s)
    coast_s, renewed = memory_s * (1 - kept), 1 - kept * kept
    errors = [math.exp(-gap_s * ASSUMED_SPEED_M_S / length_m) for length_m in ERROR_LENGTH_M]
    change = np.diag([1, kept, *errors])
    change[0, 1] = coast_s
    noise = np.diag([TAIL_GAIN * WANDER_M2_S * gap_s, variance * renewed, 0, 0])
    noise[0, 0] += variance * memory_s * (2 * gap_s - 4 * coast_s + memory_s * renewed)
    noise[0, 1] = noise[1, 0] = variance * coast_s * (1 - kept)
    both_axes = np.zeros((2, _SIZE, _SIZE))
    both_axes[:, ::2, ::2] = both_axes[:, 1::2, 1::2] = change, noise
    return both_axes[0], both_axes[1]


class Kalman:
    def __init__(self, time_s: float, source: int, seen: Position, seen_s: float) -> None:
        """Knows only this measurement."""
        self.time_s = time_s
        self._mean = np.zeros(_SIZE)
        self._mean[:2] = seen[:2]
        self._cov = np.diag(np.repeat([_UNKNOWN_M2, TAIL_GAIN * SPEED_M_S**2, 0, 0], 2))
        self._rows = [np.eye(2, _SIZE) + np.eye(2, _SIZE, error) for error in _ERRORS]
        self._moved_m = [math.inf, math.inf]  # since each source last measured
        self.correct(source, seen, seen_s, math.inf)

    @property
    def position(self) -> Position:
        (xx_m2, xy_m2), (_, yy_m2) = self._cov[:2, :2].tolist()
        return Position(self._mean.item(0), self._mean.item(1), xx_m2, xy_m2, yy_m2)

    def predict(self, time_s: float) -> None:
        if time_s > self.time_s:
            change, noise = _transition(round(time_s - self.time_s, 3))
            self._mean, self._cov = change.dot(self._mean), change.dot(self._cov).dot(change.T)
            self._cov += noise
            moved_m = ASSUMED_SPEED_M_S * (time_s - self.time_s)
            self._moved_m = [self._moved_m[RANGES] + moved_m, self._moved_m[LEVELS] + moved_m]
            self.time_s = time_s

    def correct(self, source: int, seen: Position, seen_s: float, gate: float) -> float:
        """Returns half the innovation's squared Mahalanobis distance; over `gate` it is ignored."""
        x_m, y_m, xx_m2, xy_m2, yy_m2 = seen
        rows, error, new = self._rows[source], _ERRORS[source], NEW_ERROR_SHARE[source]
        # A late reading saw the receiver where it then was.
        rows[0, _VELOCITY] = rows[1, _VELOCITY + 1] = seen_s - self.time_s
        # What was forgotten of the place's error is made up by one of this measurement's size.
        renewed = (new - 1) * math.expm1(-2 * self._moved_m[source] / ERROR_LENGTH_M[source])
        self._moved_m[source], cov = 0.0, self._cov
        cov[error, error] += renewed * xx_m2
        cov[error + 1, error + 1] += renewed * yy_m2
        cov[error, error + 1] = cov[error + 1, error] = cov[error, error + 1] + renewed * xy_m2

        shared = rows.dot(self._cov)
        (xx, xy), (_, yy) = shared.dot(rows.T).tolist()
        xx, xy, yy = xx + new * xx_m2, xy + new * xy_m2, yy + new * yy_m2
        expected_x_m, expected_y_m = rows.dot(self._mean).tolist()
        # Whitened by the Cholesky factor of the innovation's covariance.
        a, slope = xx**-0.5, xy / xx
        b = (yy - slope * xy) ** -0.5
        first = a * (x_m - expected_x_m)
        second = b * (y_m - expected_y_m - slope * (x_m - expected_x_m))
        distance = (first * first + second * second) / 2
        if distance <= gate:
            gain = np.dot(((a, 0.0), (-b * slope, b)), shared)
            self._mean += np.dot((first, second), gain)
            self._cov -= gain.T.dot(gain)
        return distance
