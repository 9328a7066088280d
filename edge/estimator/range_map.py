"""Predicts one floor's ranges and levels: by the radio map in the survey, by geometry beyond."""

import math
from typing import NamedTuple, Optional, Tuple

import numpy as np

from edge.bundle.grid_map import ERROR_BINS, ERROR_TABLE, GridMap
from edge.estimator.particles import as_complex, squared
from edge.scan import RANGE
from edge.site import GtcnSpec

_AP_HEIGHT_M = 1.0  # above the receiver
# These pairs are indexed by quantity: first ranges, in metres, and then levels, in dB.
_SLOPES = (1.0, -27.0)  # a trend's usual slope, per metre or per decade of distance
_SLOPE_PRIORS = (4.0, 0.01)  # how firmly a small survey is held to that slope
_OUTLIER_SPANS = (40.0, 50.0)  # an outlier is uniform over this span
_EDGE_M, _BEYOND_COST = (
    0.3,
    4.0,
)  # the prior falls off at this scale beyond the survey, by this much
_COARSE_CELLS, _EDGE_CELLS = 2500, 400  # these bound the search for the nearest surveyed cell
SURVEY_CELLS = 200  # about this many places stand for the whole survey


class Readings(NamedTuple):
    """One value for each channel. A channel that was not heard has a power of 0."""

    values: np.ndarray
    lag_m2: Optional[np.ndarray]  # the variance that travel since a range has added to it
    powers: np.ndarray
    ranges: int  # this many channels are ranges, and the rest are levels


class Expected(NamedTuple):
    """What one reading of each channel should be at each place."""

    mean: np.ndarray  # [channel, place]
    deviation: np.ndarray  # [channel, place]
    log_prior: np.ndarray  # [place]; 0 well within the survey


class RangeMap:
    """Each channel's trend in the distance from its AP, and the radio map's corrections to it.

    A channel is one quantity of one AP, in the GTCN's order. Units are metres and dBm. The arrays
    are small and each numpy call has a fixed cost, so all channels are computed together.
    """

    def __init__(self, spec: GtcnSpec, grid: GridMap, reach_m: float) -> None:
        """The corrections fade over `reach_m` beyond the survey."""
        self.nodes, self._reach_m = len(spec.aps), reach_m
        self.quantity = np.repeat([int(q.name != RANGE) for q in spec.quantities], self.nodes)
        self.is_range = self.quantity == 0
        self.ranges = int(self.is_range.sum())
        self.mapped = ~np.isnan(grid.mean[:, 0])
        self._cell_m = cell_m = float(grid.grid_m[2])
        self._corner_m = complex(*grid.grid_m[:2]) - cell_m * (0.5 + 0.5j)
        self.ap_m, cells_xy = as_complex(spec.ap_xy_m), self._in_cells(as_complex(grid.xy_m))
        self._aps_xy = self._in_cells(self.ap_m)[..., None]
        self._raster = _filled(grid.raster, as_complex(cells_xy.T))

        centre, spread = np.repeat([[q.centre, q.spread] for q in spec.quantities], self.nodes, 0).T
        mean = centre[:, None] + spread[:, None] * np.nan_to_num(grid.mean)
        correction = self._fit_trends(mean, self._basis(cells_xy))
        deviation = np.where(self.mapped[:, None], grid.deviation, 1.0)
        deviation *= (spread * grid.widening(np.arange(len(self.quantity))))[:, None]
        # One table holds all that depends on the cell, so that one look-up finds it.
        by_cell = np.vstack([correction, deviation, grid.log_prior, cells_xy])
        self._by_cell = by_cell.astype(np.float32)

        # These are the log ratios of each error against an outlier, if a bin were a metre or a dB.
        log_spans = np.log(np.take(_OUTLIER_SPANS, self.quantity[:: self.nodes]))
        self._log_ratios = grid.log_density + np.float32(log_spans[:, None] - math.log(ERROR_BINS))
        self.usual_log_ratios = grid.usual_log_density() + log_spans.repeat(self.nodes)

        stride = math.ceil(math.sqrt(len(grid.xy_m) / SURVEY_CELLS))
        cells = grid.raster[stride // 2 :: stride, stride // 2 :: stride]
        places_m = as_complex(grid.xy_m[np.union1d(cells[cells >= 0], [0])])
        self.over_survey = self.expect_in_squares(places_m, stride * self._cell_m)

    def _fit_trends(self, mean: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """Fits a line to each channel by ridge regression, and returns the residuals."""
        unit = np.take((self._cell_m, 1 / math.log(10)), self.quantity)  # of the basis
        centred = basis - basis.mean(axis=1)[:, None]
        prior = np.take(_SLOPE_PRIORS, self.quantity) / unit**2
        pull = (centred * mean).mean(axis=1) + prior * unit * np.take(_SLOPES, self.quantity)
        slope = pull / ((centred**2).mean(axis=1) + prior)
        intercept = (mean - slope[:, None] * basis).mean(axis=1)
        residuals = mean - intercept[:, None] - slope[:, None] * basis
        trend = np.array([intercept, slope, residuals.std(axis=1)], np.float32)
        self._intercept, self._slope, self._trend_error = trend[..., None]
        return residuals

    def expect(self, places_m: np.ndarray) -> Expected:
        xy, channels = self._in_cells(places_m), len(self.quantity)
        index = np.ravel_multi_index(xy.astype(np.intp), self._raster.shape, "clip")
        rows = self._by_cell.take(self._raster.take(index), axis=1)
        mean, deviation, log_prior, cell_xy = (
            rows[:channels],
            rows[channels:-3],
            rows[-3],
            rows[-2:],
        )
        apart = np.square(cell_xy - xy)
        beyond_m2 = np.maximum(apart[0] + apart[1] - 1, 0) * self._cell_m**2
        faded = beyond_m2 / (beyond_m2 + self._reach_m**2)
        mean *= 1 - faded
        mean += self._slope * self._basis(xy)
        mean += self._intercept
        deviation += self._trend_error * faded
        log_prior -= beyond_m2 / (2 * _EDGE_M**2)
        return Expected(mean, deviation, np.maximum(log_prior, -_BEYOND_COST))

    def compare(self, readings: Readings, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """Each reading's log likelihood ratio against an outlier, as [reading, place]."""
        values, lag_m2, _, ranges = readings
        if lag_m2 is not None:
            deviation = np.sqrt(deviation * deviation + lag_m2[:, None])
        # One array is reused for each stage, which saves a quarter of the time.
        bins_per_unit, result = ERROR_BINS / deviation, values[:, None] - mean
        result *= bins_per_unit
        result += ERROR_TABLE / 2
        bins = result.astype(np.intp)
        self._log_ratios[0].take(bins[:ranges], out=result[:ranges], mode="clip")
        self._log_ratios[-1].take(bins[ranges:], out=result[ranges:], mode="clip")
        result += np.log(bins_per_unit)
        return result

    def expect_in_squares(self, places_m: np.ndarray, side_m: float) -> Expected:
        """Like `expect`, but the receiver may be anywhere in a square around each place."""
        expected = self.expect(places_m)
        of_ranges = expected.deviation[: self.ranges]
        of_ranges[...] = np.sqrt(of_ranges * of_ranges + side_m**2 / 12)
        return expected

    def circle_m(self, channel: int, range_m: float) -> Tuple[float, float]:
        """The distance from the AP that a range implies, and its deviation."""
        slope = max(self._slope.item(channel) / self._cell_m, 0.5)
        radius_m = (range_m - self._intercept.item(channel)) / slope
        deviation_m = self._by_cell.item(len(self.quantity) + channel, 0)
        return max(radius_m, 0.0), self._trend_error.item(channel) + deviation_m

    def _in_cells(self, places_m: np.ndarray) -> np.ndarray:
        """Coordinates as [2, place], from the raster's corner so that float32 is enough."""
        places = (places_m - self._corner_m) * (1 / self._cell_m)
        return places.view(float).reshape(-1, 2).T.astype(np.float32, "C")

    def _basis(self, xy: np.ndarray) -> np.ndarray:
        """Ranges are linear in distance, and levels in its logarithm."""
        apart = np.square(xy[:, None] - self._aps_xy)
        apart = np.sqrt(apart[0] + apart[1] + (_AP_HEIGHT_M / self._cell_m) ** 2)
        if self.ranges == len(self.quantity):
            return apart
        return np.concatenate([apart[: self.ranges], np.log(apart)])


def _filled(raster: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Points each cell beyond the survey at about the nearest of the surveyed `cells`."""
    inside = np.pad(raster >= 0, 1)
    within = inside[:-2, 1:-1] & inside[2:, 1:-1] & inside[1:-1, :-2] & inside[1:-1, 2:]
    edge = raster[(raster >= 0) & ~within]
    edge = edge[:: len(edge) // _EDGE_CELLS + 1]
    stride = math.ceil(math.sqrt(raster.size / _COARSE_CELLS))
    x, y = np.indices(raster[::stride, ::stride].shape) * stride + stride // 2 + 0.5
    apart = np.subtract.outer(x + 1j * y, cells[edge], dtype=np.complex64)
    nearest = edge[squared(apart).argmin(axis=2)]
    columns, rows = (np.arange(size) // stride for size in raster.shape)
    return np.where(raster >= 0, raster, nearest[columns][:, rows]).astype(np.intp)
