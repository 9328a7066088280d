"""Corrects the GTCN's position and covariance by the radio map's posterior around it."""

import collections
import math
from typing import Deque, Tuple

import numpy as np

from edge.bundle.grid_map import FloorMap
from edge.features.rolling import WINDOW_S, WINDOW_STEPS
from edge.fix import Position

_REACH = 5  # cells on each side
_REACH_DEVIATIONS = 3.0
# The network has seen the same readings, so its estimate is only a wide prior here.
_PRIOR_DEVIATIONS = 3.0
_MAP_SHARE = 0.5
_CORRECTION_WEIGHT = 0.7


def _positive_part(xx: float, xy: float, yy: float) -> Tuple[float, float, float]:
    """The symmetric matrix with its negative eigenvalues set to zero."""
    middle, radius = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    low, high = middle - radius, middle + radius
    if low >= 0:
        return xx, xy, yy
    scale = high / (high - low) if high > 0 else 0.0
    return scale * (xx - low), scale * xy, scale * (yy - low)


class Refiner:
    def __init__(self, floor_map: FloorMap, variance_gain: float) -> None:
        self._map, self._variance_gain = floor_map, variance_gain
        self.reset()

    def reset(self) -> None:
        self._trail: Deque[Tuple[float, Position]] = collections.deque(maxlen=WINDOW_STEPS)
        self._dx_m = self._dy_m = 0.0
        self._widening_m2 = (0.0, 0.0, 0.0)

    def follow(self, position: Position, step_s: float) -> None:
        """Once for each step."""
        self._trail.append((step_s, position))

    def measure(self, channels: np.ndarray, medians: np.ndarray) -> None:
        """At the step last followed."""
        floor_map, (now_s, position) = self._map, self._trail[-1]
        # The rolling medians trail a moving receiver. So does the network's mean over their
        # window, and by as much, so the difference between the two carries no lag.
        window = [past for step_s, past in self._trail if now_s - step_s <= WINDOW_S]
        x_m, y_m = (sum(past[axis] for past in window) / len(window) for axis in (0, 1))
        variance_m2 = max(position.xx_m2, position.yy_m2)
        reach_m = _REACH_DEVIATIONS * math.sqrt(variance_m2)
        cell_m = float(floor_map.grid_m[2])
        stride = math.ceil(reach_m / _REACH / cell_m)
        cells = floor_map.cells_at(x_m, y_m, _REACH, stride)
        if not len(cells):
            return
        flat = channels[:, None] * len(floor_map.xy_m) + cells
        deviation = floor_map.deviation.take(flat)
        errors = (medians[:, None] - floor_map.mean.take(flat)) / deviation
        log_chance = (floor_map.log_densities(channels, errors) - np.log(deviation)).sum(axis=0)
        offsets_m = floor_map.xy_m[cells] - (x_m, y_m)
        log_chance = log_chance + floor_map.log_prior[cells]
        log_chance -= (offsets_m * offsets_m).sum(axis=1) / (2 * _PRIOR_DEVIATIONS**2 * variance_m2)
        chance = np.exp(log_chance - log_chance.max())
        chance /= chance.sum()
        dx_m, dy_m = chance.dot(offsets_m).tolist()
        weight = 1.0 if len(self._trail) == 1 else _CORRECTION_WEIGHT
        self._dx_m += weight * (_MAP_SHARE * dx_m - self._dx_m)
        self._dy_m += weight * (_MAP_SHARE * dy_m - self._dy_m)

        # About the corrected position, so that the ellipse stretches towards the map's answer.
        offsets_m -= (self._dx_m, self._dy_m)
        (xx_m2, xy_m2), (_, yy_m2) = (chance * offsets_m.T).dot(offsets_m).tolist()
        blur_m2, gain = (stride * cell_m) ** 2 / 12, self._variance_gain
        # The map knows nothing of motion, so it may widen the ellipse but never narrow it.
        self._widening_m2 = _positive_part(
            gain * (xx_m2 + blur_m2) - position.xx_m2,
            gain * xy_m2 - position.xy_m2,
            gain * (yy_m2 + blur_m2) - position.yy_m2,
        )

    def corrected(self, position: Position) -> Position:
        xx_m2, xy_m2, yy_m2 = self._widening_m2
        return Position(
            position.x_m + self._dx_m,
            position.y_m + self._dy_m,
            position.xx_m2 + _MAP_SHARE * xx_m2,
            position.xy_m2 + _MAP_SHARE * xy_m2,
            position.yy_m2 + _MAP_SHARE * yy_m2,
        )
