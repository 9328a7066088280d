"""The map's geometry, apart from Kivy: the view, a heading's fan, and the surveyed area's mask."""

import math
from typing import NamedTuple, Sequence, Tuple

import numpy as np

from edge.display.shapes import AREA_RADIUS_M, thinned_m

_MARGIN_M = 2.0
_MIN_HALF_FAN_RAD = 0.1  # a narrower fan cannot be seen
_FAN_POINTS = 16
_MIN_CELL_M = 0.25
_MAX_CELLS = 1000  # along a side


def heading_fan(heading_rad: float, var_rad2: float) -> np.ndarray:
    """Returns [point, 2]: the origin, then the unit arc of the heading's 95% interval."""
    half_rad = min(math.pi, max(_MIN_HALF_FAN_RAD, 1.96 * math.sqrt(var_rad2)))
    angles = heading_rad + np.linspace(-half_rad, half_rad, _FAN_POINTS)
    return np.vstack([(0, 0), np.column_stack([np.cos(angles), np.sin(angles)])])


def corners(low: Sequence[float], high: Sequence[float]) -> np.ndarray:
    """Returns a rectangle's [4, 2] corners, in the order that a textured quad takes them."""
    (x0, y0), (x1, y1) = low, high
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], float)


def area_mask(xy_m: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """Returns a [y, x] mask of cells within AREA_RADIUS_M of a place, and its corners."""
    cell_m = max(_MIN_CELL_M, np.ptp(xy_m, axis=0).max() / _MAX_CELLS)
    reach = math.ceil(AREA_RADIUS_M / cell_m)
    low_m = xy_m.min(axis=0) - (reach + 1.5) * cell_m
    cells = ((thinned_m(xy_m) - low_m) // cell_m).astype(int)
    size = cells.max(axis=0) + reach + 2
    mask = np.zeros(size[::-1], bool)
    steps = np.arange(-reach, reach + 1)
    for right, up in np.argwhere(np.hypot(steps[:, None], steps) * cell_m < AREA_RADIUS_M) - reach:
        mask[cells[:, 1] + up, cells[:, 0] + right] = True
    return mask, corners(low_m, low_m + size * cell_m)


class View(NamedTuple):
    """Maps the floor's metres to the window's pixels."""

    centre_m: np.ndarray
    centre_px: Tuple[float, float]
    px_per_m: float

    def to_px(self, xy_m: np.ndarray) -> np.ndarray:
        return (xy_m - self.centre_m) * self.px_per_m + self.centre_px

    def to_m(self, xy_px: Sequence[float]) -> np.ndarray:
        return np.subtract(xy_px, self.centre_px) / self.px_per_m + self.centre_m

    def dragged(self, from_px: Sequence[float], to_px: Sequence[float], px_per_m: float) -> "View":
        """Returns the view at the new scale, in which the place at `from_px` is at `to_px`."""
        centre_m = self.to_m(from_px) - np.subtract(to_px, self.centre_px) / px_per_m
        return View(centre_m, self.centre_px, px_per_m)


def fitted_view(xy_m: np.ndarray, centre_px: Tuple[float, float], size_px: Sequence[float]) -> View:
    low_m, high_m = xy_m.min(axis=0), xy_m.max(axis=0)
    px_per_m = (np.maximum(size_px, 1) / (high_m - low_m + 2 * _MARGIN_M)).min()
    return View((low_m + high_m) / 2, centre_px, float(px_per_m))
