"""One Gaussian over the receiver's position, how it moves, and the errors of where it stands.

Scans at one place share most of their error. That error is therefore part of the state, and is
forgotten with distance. Repeating a scan then gives no false confidence.

Both filters here are linear. Read as complex numbers, the position moves by a step times the
state's second pair: seconds times a velocity, or odometry's metres times its scale and rotation.
"""

import functools
import math
from typing import Any, List, NamedTuple, Optional, Tuple

import numpy as np

from edge.constants import (
    ARM_DEVIATION_M,
    ARM_M2_M,
    ASSUMED_SPEED_M_S,
    ERROR_LENGTH_M,
    NEW_ERROR_SHARE,
    SPEED_M_S,
    SPEED_MEMORY_S,
    TAIL_GAIN,
    WANDER_M2_S,
    MotionNoise,
)
from edge.estimator.position import Position

RANGES, LEVELS = 0, 1  # the sources of measurements
# Where each pair of x and y starts in the state.
_RATE, _ERRORS, _SIZE = 2, (4, 6), 8
_ARM = _SIZE  # with odometry alone
_UNKNOWN_M2 = 1e6

_Move = Tuple[np.ndarray, np.ndarray, np.ndarray]  # see `_as_move`


class Innovation(NamedTuple):
    distance: float  # half its squared Mahalanobis distance
    log_height: float  # of its density's peak, less a constant


class _Kalman:
    """The mean is a last column beside the covariance, which halves the numpy calls."""

    def __init__(self, mean: np.ndarray, cov: np.ndarray, moved_m: List[float]) -> None:
        self._state = np.column_stack([cov, mean])
        self._mean, self._cov = self._state[:, -1], self._state[:, :-1]
        self._spare, self._whitening = self._state.copy(), np.zeros((2, 2))
        self._cells: Any = self._state.data  # quicker to read and write one at a time
        self._moved_m = moved_m  # since each source last measured
        self._steps = [0j, 0j]  # that the rows are for
        self._columns = [
            _carrying_mean(np.eye(2, len(mean)) + np.eye(2, len(mean), error)) for error in _ERRORS
        ]
        self._rows = [self._columns[source][:-1, :-1].T for source in (RANGES, LEVELS)]

    @property
    def position(self) -> Position:
        cells = self._cells
        return Position(cells[0, -1], cells[1, -1], cells[0, 0], cells[0, 1], cells[1, 1])

    def _move(self, move: _Move, ranges_m: float, levels_m: float) -> None:
        change, transposed, noise = move
        change.dot(self._state, self._spare).dot(transposed, self._state)
        self._state += noise
        self._moved_m[RANGES] += ranges_m
        self._moved_m[LEVELS] += levels_m

    def correct(self, source: int, seen: Position, step: complex, gate: float) -> Innovation:
        """The receiver was seen `step` from where it is now. Beyond `gate` that is ignored."""
        x_m, y_m, xx_m2, xy_m2, yy_m2 = seen
        rows, error, new = self._rows[source], _ERRORS[source], NEW_ERROR_SHARE[source]
        if step != self._steps[source]:
            rows[:, _RATE : _RATE + 2] = (step.real, -step.imag), (step.imag, step.real)
            self._steps[source] = step
        # What was forgotten of the place's error is made up by one of this measurement's size.
        state, cells, other = self._state, self._cells, error + 1
        renewed = (new - 1) * math.expm1(-2 * self._moved_m[source] / ERROR_LENGTH_M[source])
        self._moved_m[source] = 0.0
        cells[error, error] += renewed * xx_m2
        cells[other, other] += renewed * yy_m2
        cells[error, other] = cells[other, error] = cells[error, other] + renewed * xy_m2

        shared = rows.dot(state)
        expected = shared.dot(self._columns[source]).tolist()
        (xx, xy, expected_x_m), (_, yy, expected_y_m) = expected
        xx, xy, yy = xx + new * xx_m2, xy + new * xy_m2, yy + new * yy_m2
        dx_m, dy_m = x_m - expected_x_m, y_m - expected_y_m
        # Whitened by the Cholesky factor of the innovation's covariance.
        a, slope = xx**-0.5, xy / xx
        b = (yy - slope * xy) ** -0.5
        distance = ((a * dx_m) ** 2 + (b * (dy_m - slope * dx_m)) ** 2) / 2
        if distance <= gate:
            shared[0, -1], shared[1, -1] = -dx_m, -dy_m
            whitening = self._whitening
            whitening[0, 0], whitening[1, 0], whitening[1, 1] = a, -b * slope, b
            gain = whitening.dot(shared)
            state -= gain.T.dot(gain)[:-1]
        return Innovation(distance, math.log(a * b))


def _carrying_mean(matrix: np.ndarray) -> np.ndarray:
    """Its transpose, grown so that a product with it leaves a last column as it is."""
    grown = np.zeros((matrix.shape[1] + 1, len(matrix) + 1))
    grown[:-1, :-1], grown[-1, -1] = matrix.T, 1
    return grown


def _as_move(change: np.ndarray, noise: np.ndarray) -> _Move:
    padded = np.zeros((len(noise), len(noise) + 1))
    padded[:, :-1] = noise
    return change, _carrying_mean(change), padded


def _both_axes(one_axis: np.ndarray) -> np.ndarray:
    both = np.zeros((2 * len(one_axis),) * 2)
    both[::2, ::2] = both[1::2, 1::2] = one_axis
    return both


@functools.lru_cache(maxsize=256)
def _transition(gap_ms: int) -> _Move:
    """The velocity is an Ornstein-Uhlenbeck process."""
    gap_s, memory_s, variance = gap_ms / 1000, SPEED_MEMORY_S, TAIL_GAIN * SPEED_M_S**2
    kept = math.exp(-gap_s / memory_s)
    coast_s, renewed = memory_s * (1 - kept), 1 - kept * kept
    errors = np.exp(-gap_s * np.divide(ASSUMED_SPEED_M_S, ERROR_LENGTH_M))
    change = np.diag([1, kept, *errors])
    change[0, 1] = coast_s
    noise = np.diag([TAIL_GAIN * WANDER_M2_S * gap_s, variance * renewed, 0, 0])
    noise[0, 0] += variance * memory_s * (2 * gap_s - 4 * coast_s + memory_s * renewed)
    noise[0, 1] = noise[1, 0] = variance * coast_s * (1 - kept)
    return _as_move(_both_axes(change), _both_axes(noise))


class FreeKalman(_Kalman):
    """Knows nothing of motion but the time that has passed. It starts with no position."""

    def __init__(self, time_s: float, near: Position) -> None:
        mean = np.zeros(_SIZE)
        mean[:2] = near[:2]
        cov = np.diag(np.repeat([_UNKNOWN_M2, TAIL_GAIN * SPEED_M_S**2, 0, 0], 2))
        super().__init__(mean, cov, [math.inf, math.inf])
        self.time_s = time_s

    @property
    def placed(self) -> bool:
        return min(self._moved_m) < math.inf

    def predict(self, time_s: float) -> None:
        if time_s > self.time_s:
            gap_s, self.time_s = time_s - self.time_s, time_s
            ranges_m_s, levels_m_s = ASSUMED_SPEED_M_S
            self._move(_transition(round(1000 * gap_s)), gap_s * ranges_m_s, gap_s * levels_m_s)


class OdometryKalman(_Kalman):
    """Follows the device's own motion, and learns its scale and its frame's rotation.

    Ranges also have an error that turns with the device: the antenna is off its centre, its body
    shadows them, and they trail it. That arm is a last pair of the state.
    """

    def __init__(self, start: _Kalman, noise: MotionNoise, rotation_rad: Optional[float]) -> None:
        """Where the rotation is not known, it is equally likely to be any."""
        mean, cov, rate = (
            np.pad(start._mean, (0, 2)),
            np.pad(start._cov, (0, 2)),
            slice(_RATE, _RATE + 2),
        )
        cov[_ARM:, _ARM:] = np.eye(2) * ARM_DEVIATION_M**2
        mean[rate] = cov[rate] = cov[:, rate] = 0
        cov[rate, rate] = np.eye(2) * (0.5 if rotation_rad is None else noise.first_deviation**2)
        if rotation_rad is not None:
            mean[rate] = math.cos(rotation_rad), math.sin(rotation_rad)
        super().__init__(mean, cov, list(start._moved_m))
        self._noise = np.diag(
            np.repeat([noise.position_m2_m, noise.scale_per_m, 0, 0, ARM_M2_M], 2)
        )
        self._rotation_per_m = noise.rotation_per_m

    def face(self, yaw_rad: float) -> None:
        cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
        self._rows[RANGES][:, _ARM:] = (cos, -sin), (sin, cos)

    def predict(self, step_m: complex, path_m: float) -> None:
        if path_m:
            errors = [math.exp(-path_m / length_m) for length_m in ERROR_LENGTH_M]
            change = _both_axes(np.diag([1, 1, *errors, 1]))
            change[:2, _RATE : _RATE + 2] = (step_m.real, -step_m.imag), (step_m.imag, step_m.real)
            noise, (a, b) = path_m * self._noise, self._mean[_RATE : _RATE + 2].tolist()
            # A heading drifts much faster than a scale, and moves that pair along its circle.
            turn = path_m * self._rotation_per_m
            noise[_RATE : _RATE + 2, _RATE : _RATE + 2] += (
                (turn * b * b, -turn * a * b),
                (-turn * a * b, turn * a * a),
            )
            self._move(_as_move(change, noise), path_m, path_m)

    @property
    def rotation(self) -> Tuple[float, float]:
        """From the odometry's frame to the floor's, in radians; and its variance."""
        a, b = self._mean[_RATE : _RATE + 2].tolist()
        (aa, ab), (_, bb) = self._cov[_RATE : _RATE + 2, _RATE : _RATE + 2].tolist()
        square = a * a + b * b
        across = aa * b * b - 2 * ab * a * b + bb * a * a
        return math.atan2(b, a), across / square**2 if square > 1e-6 else math.inf
