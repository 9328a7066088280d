"""Corrects the GTCN's position by the radio map's posterior around it."""

import math

import numpy as np

from edge.fix import Position
from edge.floor_map import FloorMap

_REACH = 5  # cells on each side
_REACH_DEVIATIONS = 3.0
# The network has seen the same readings, so its estimate is only a wide prior here.
_PRIOR_DEVIATIONS = 3.0
_MAP_SHARE = 0.5
_CORRECTION_WEIGHT = 0.7
# The rolling medians trail a moving receiver. So does this average of the network's positions,
# and by as much, so the difference between the two carries no lag.
_TRAIL_WEIGHT = 0.25


class Refiner:
    def __init__(self, floor_map: FloorMap) -> None:
        self._map = floor_map
        self.reset()

    def reset(self) -> None:
        self._steps = 0
        self._trail_x_m = self._trail_y_m = self._dx_m = self._dy_m = 0.0

    def follow(self, position: Position, gap_steps: float) -> None:
        """Once for each step."""
        self._steps += 1
        weight = min(1.0, max(_TRAIL_WEIGHT * gap_steps, 1 / self._steps))
        self._trail_x_m += weight * (position.x_m - self._trail_x_m)
        self._trail_y_m += weight * (position.y_m - self._trail_y_m)

    def measure(self, position: Position, channels: np.ndarray, medians: np.ndarray) -> None:
        floor_map, x_m, y_m = self._map, self._trail_x_m, self._trail_y_m
        variance_m2 = max(position.xx_m2, position.yy_m2)
        reach_m = _REACH_DEVIATIONS * math.sqrt(variance_m2)
        cells = floor_map.cells_at(
            x_m, y_m, _REACH, math.ceil(reach_m / _REACH / floor_map.grid_m[2])
        )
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
        dx_m, dy_m = (_MAP_SHARE / chance.sum() * chance.dot(offsets_m)).tolist()
        weight = 1.0 if self._steps == 1 else _CORRECTION_WEIGHT
        self._dx_m += weight * (dx_m - self._dx_m)
        self._dy_m += weight * (dy_m - self._dy_m)

    def corrected(self, position: Position) -> Position:
        return Position(position.x_m + self._dx_m, position.y_m + self._dy_m, *position[2:])
