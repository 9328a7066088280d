"""A GTCN's radio map of one floor: the distribution of each reading at each grid cell."""

from typing import NamedTuple

import numpy as np

from edge.bundle.archive import Bundle

# The table of the residuals' density spans ERROR_SPAN standard deviations on each side of zero,
# with ERROR_BINS bins per standard deviation.
ERROR_SPAN, ERROR_BINS = 16, 8
ERROR_TABLE = 2 * ERROR_SPAN * ERROR_BINS + 1
MEDIAN_READINGS = 5  # the table describes the median of this many readings


class GridMap(NamedTuple):
    """A floor's radio map. A channel is one AP's range or level, normalised as for the GTCN."""

    grid_m: np.ndarray  # the raster's corner x and y, and its spacing
    raster: np.ndarray  # [x, y]: the cell's index, or -1 outside the surveyed area
    xy_m: np.ndarray  # [cell, 2]
    log_prior: np.ndarray  # [cell]
    mean: np.ndarray  # [channel, cell]; NaN for a channel that the survey never heard
    deviation: np.ndarray  # [channel, cell]
    log_density: np.ndarray  # [quantity, ERROR_TABLE]: of a residual divided by `deviation`
    scan_variance: np.ndarray  # [quantity]: of one reading about its place's median, same scale

    def cells_at(self, x_m: float, y_m: float, reach: int = 0) -> np.ndarray:
        """Returns the cells in the square that extends `reach` cells each way from the point."""
        corner_x_m, corner_y_m, cell_m = self.grid_m.tolist()
        x, y = round((x_m - corner_x_m) / cell_m), round((y_m - corner_y_m) / cell_m)
        columns = slice(max(x - reach, 0), max(x + reach + 1, 0))
        rows = slice(max(y - reach, 0), max(y + reach + 1, 0))
        cells = self.raster[columns, rows]
        return cells[cells >= 0]

    def _quantity(self, channels: np.ndarray) -> np.ndarray:
        return channels * len(self.log_density) // len(self.mean)

    def widening(self, channels: np.ndarray) -> np.ndarray:
        """Returns the ratio of a single reading's deviation to that of the table's median."""
        return np.sqrt(1 + self.scan_variance[self._quantity(channels)] * (1 - 1 / MEDIAN_READINGS))

    def usual_log_density(self) -> np.ndarray:
        """Returns each channel's expected log density, under the survey's own residuals."""
        density = np.exp(self.log_density)
        usual = (density * self.log_density).sum(axis=1) / density.sum(axis=1)
        return usual[self._quantity(np.arange(len(self.mean)))]


def map_array(network: str, field: str) -> str:
    return f"{network}/map/{field}"


def read_grid_map(bundle: Bundle, network: str) -> GridMap:
    arrays = bundle.arrays(f"{network}/map", GridMap)
    return GridMap(*(a.astype(np.float32) if a.dtype == np.float16 else a for a in arrays))
