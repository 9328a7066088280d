"""A grid of square cells over a floor, on which polygons and paths are drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import distance_transform_edt

from edge.bundle.ground import FloorGround

PLAN_REACH_M = 100.0  # a plan's areas are drawn up to this far beyond the survey


@dataclass(frozen=True)
class Raster:
    """The position and size of a grid. Arrays on it are indexed [x, y], as in the bundle."""

    corner_m: np.ndarray  # the centre of cell [0, 0]
    cell_m: float
    shape: tuple[int, int]

    @classmethod
    def covering(cls, points_m: np.ndarray, min_cell_m: float, max_cells: int) -> "Raster":
        size_m = np.ptp(points_m, axis=0)
        cell_m = max(min_cell_m, math.sqrt(size_m.prod() / max_cells))
        columns, rows = (size_m // cell_m + 2).astype(int).tolist()
        return cls(points_m.min(axis=0), cell_m, (columns, rows))

    @classmethod
    def of(cls, ground: FloorGround) -> "Raster":
        columns, rows, _ = ground.codes.shape
        x_m, y_m, cell_m = ground.grid_m
        return cls(np.array([x_m, y_m]), float(cell_m), (columns, rows))

    def corners_m(self) -> np.ndarray:
        """Returns the centres of the first and the last cell."""
        return np.array([self.corner_m, self.corner_m + self.cell_m * (np.array(self.shape) - 1)])

    def centres_m(self) -> np.ndarray:
        """Returns every cell's centre, as [x or y, column, row]."""
        return self.corner_m[:, None, None] + self.cell_m * np.indices(self.shape)

    def canvas(self, value: bool = False) -> Image.Image:
        return Image.new("1", self.shape[::-1], value)

    def pixels(self, xy_m: np.ndarray) -> np.ndarray:
        """Converts to Pillow's coordinates. Those give an array's second index first, so y."""
        return np.rint((xy_m - self.corner_m)[..., ::-1] / self.cell_m).clip(-1e7, 1e7).astype(int)

    def fill(self, canvas: Image.Image, rings_m: Sequence[np.ndarray], value: int) -> None:
        """Paints one polygon. Its first ring is the outline, and the others are holes."""
        rings = [self.pixels(ring_m) for ring_m in rings_m]
        low, high = rings[0].min(axis=0).clip(0), np.minimum(rings[0].max(axis=0) + 1, canvas.size)
        if (high > low).all():
            mask = Image.new("1", tuple((high - low).tolist()))
            for at, ring in enumerate(rings):
                ImageDraw.Draw(mask).polygon((ring - low).ravel().tolist(), at == 0)
            canvas.paste(value, tuple(low.tolist()), mask)

    def distances_m(self, to: np.ndarray) -> np.ndarray:
        """Returns each cell's distance to the nearest cell of the mask `to`."""
        return self.cell_m * distance_transform_edt(~to) if to.any() else np.full(to.shape, np.inf)


def size_m2(rings_m: Sequence[np.ndarray]) -> float:
    """Returns a polygon's area without its holes, by the shoelace formula."""
    sizes_m2 = []
    for ring_m in rings_m:
        x_m, y_m = (ring_m - ring_m[0]).T
        sizes_m2.append(abs(x_m @ np.roll(y_m, 1) - y_m @ np.roll(x_m, 1)) / 2)
    return float(sizes_m2[0] - sum(sizes_m2[1:]))
