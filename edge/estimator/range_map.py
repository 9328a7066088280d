"""What one floor's ranging APs read anywhere: the radio map within the survey, geometry beyond."""

import math
from typing import NamedTuple, Tuple, Union

import numpy as np

from edge.bundle.grid_map import GridMap
from edge.estimator.particles import as_complex, squared
from edge.scan import RANGE
from edge.site import GtcnSpec

_AP_HEIGHT_M = 1.0  # above the receiver
# For a range and for a level: a trend's usual slope, and how firmly a small survey is held to it.
_SLOPES, _SLOPE_PRIORS = (1.0, -27.0), (4.0, 0.01)
_WILD_SPANS = (40.0, 50.0)  # a wild reading may be anything within so many metres, or dB
_EDGE_M, _BEYOND_COST = 0.3, 4.0  # the prior falls by so much over about this, beyond the survey
_COARSE_CELLS, _EDGE_CELLS, _SURVEY_CELLS = 2500, 400, 200


class Readings(NamedTuple):
    """In the order of their channels, so ranges come first."""

    channels: np.ndarray
    values: np.ndarray
    lag_m2: np.ndarray  # what the receiver's travel since a range adds to its variance
    powers: np.ndarray

    def select(self, rows: Union[np.ndarray, slice]) -> "Readings":
        return Readings(*[field[rows] for field in self])


class Expected(NamedTuple):
    mean: np.ndarray  # [channel, place], of one reading
    deviation: np.ndarray
    log_prior: np.ndarray  # [place]; 0 well within the survey


class RangeMap:
    """A channel is one quantity of one AP, in the GTCN's order. Units are metres and dBm.

    Each has a trend in the distance from its AP. The radio map is kept as corrections to that.
    """

    def __init__(self, spec: GtcnSpec, grid: GridMap, reach_m: float) -> None:
        """The corrections fade over `reach_m` beyond the survey."""
        self.nodes, self.grid, self._reach_m = len(spec.aps), grid, reach_m
        self.quantity = np.repeat([int(q.name != RANGE) for q in spec.quantities], self.nodes)
        self.mapped = ~np.isnan(grid.mean[:, 0])
        # Places are taken from the raster's corner, so that single precision will do.
        self._corner_m, self._cell_m = complex(*grid.grid_m[:2]), float(grid.grid_m[2])
        self.ap_m = np.tile(as_complex(spec.ap_xy_m), len(spec.quantities))
        self._aps_m, self._cells_m = self._local(self.ap_m), self._local(as_complex(grid.xy_m))
        self._raster = self._filled(grid.raster)

        centre, spread = np.repeat([[q.centre, q.spread] for q in spec.quantities], self.nodes, 0).T
        channels = np.arange(len(self.quantity))
        mean, basis = (
            centre[:, None] + spread[:, None] * grid.mean,
            self._basis(channels, self._cells_m),
        )
        centred, prior = basis - basis.mean(axis=1)[:, None], np.take(_SLOPE_PRIORS, self.quantity)
        pull = (centred * mean).mean(axis=1) + prior * np.take(_SLOPES, self.quantity)
        slope = pull / ((centred**2).mean(axis=1) + prior)
        intercept = (mean - slope[:, None] * basis).mean(axis=1)
        self._correction = (mean - intercept[:, None] - slope[:, None] * basis).astype(np.float32)
        self._trend = np.array([intercept, slope, self._correction.std(axis=1)], np.float32)
        self._unit = (spread * grid.widening(channels)).astype(np.float32)
        self.usual_log_density = grid.usual_log_density()
        self._log_wild = -np.log(np.take(_WILD_SPANS, self.quantity)).astype(np.float32)

        stride = math.ceil(math.sqrt(len(grid.xy_m) / _SURVEY_CELLS))
        cells = grid.raster[stride // 2 :: stride, stride // 2 :: stride]
        places_m = as_complex(grid.xy_m[np.union1d(cells[cells >= 0], [0])])
        self.over_survey = self.blurred(channels, places_m, stride * self._cell_m)

    def expect(self, channels: np.ndarray, places_m: np.ndarray) -> Expected:
        local_m = self._local(places_m)
        index = local_m / self._cell_m + (0.5 + 0.5j)
        x, y = index.real.astype(np.intp), index.imag.astype(np.intp)
        cells = self._raster.take(np.ravel_multi_index((x, y), self._raster.shape, "clip"))
        beyond_m2 = np.maximum(squared(local_m - self._cells_m.take(cells)) - self._cell_m**2, 0)
        kept = 1 / (1 + beyond_m2 / self._reach_m**2)
        flat = (channels * len(self._cells_m))[:, None] + cells
        intercept, slope, unmapped = self._trend[:, channels, None]
        mean = (
            intercept + slope * self._basis(channels, local_m) + kept * self._correction.take(flat)
        )
        deviation = (
            self._unit[channels, None] * self.grid.deviation.take(flat) + (1 - kept) * unmapped
        )
        log_prior = self.grid.log_prior.take(cells) - beyond_m2 / (2 * _EDGE_M**2)
        return Expected(mean, deviation, np.maximum(log_prior, -_BEYOND_COST))

    def compare(
        self, readings: Readings, mean: np.ndarray, deviation: np.ndarray
    ) -> Tuple[np.ndarray, np.ndarray]:
        """Each error's log density in deviations, and its log ratio against a wild reading."""
        channels, values, lag_m2, _ = readings
        deviation = np.sqrt(deviation * deviation + lag_m2[:, None])
        log_density = self.grid.log_densities(channels, (values[:, None] - mean) / deviation)
        return log_density, log_density - np.log(deviation) - self._log_wild[channels, None]

    def blurred(self, channels: np.ndarray, places_m: np.ndarray, spacing_m: float) -> Expected:
        """As `expect`, where each place stands for a square of that size."""
        mean, deviation, log_prior = self.expect(channels, places_m)
        blur_m2 = (self.quantity[channels, None] == 0) * np.float32(spacing_m**2 / 12)
        return Expected(mean, np.sqrt(deviation**2 + blur_m2), log_prior)

    def circle_m(self, channel: int, range_m: float) -> Tuple[float, float]:
        """The radius on which a range puts the receiver, and its deviation."""
        intercept, slope, unmapped = self._trend[:, channel].tolist()
        deviation_m = float(self._unit[channel] * self.grid.deviation[channel, 0])
        return max((range_m - intercept) / max(slope, 0.5), 0.0), unmapped + deviation_m

    def _local(self, places_m: np.ndarray) -> np.ndarray:
        return (places_m - self._corner_m).astype(np.complex64)

    def _basis(self, channels: np.ndarray, local_m: np.ndarray) -> np.ndarray:
        """Ranges are linear in distance, and levels in its logarithm. Ranges come first."""
        basis = np.sqrt(squared(local_m - self._aps_m[channels, None]) + _AP_HEIGHT_M**2)
        levels = basis[self.quantity[channels].searchsorted(1) :]
        np.log10(levels, levels)
        return basis

    def _filled(self, raster: np.ndarray) -> np.ndarray:
        """Each cell beyond the survey gets a surveyed one that is about the nearest."""
        inside = np.pad(raster >= 0, 1)
        within = inside[:-2, 1:-1] & inside[2:, 1:-1] & inside[1:-1, :-2] & inside[1:-1, 2:]
        edge = raster[(raster >= 0) & ~within]
        edge = edge[:: len(edge) // _EDGE_CELLS + 1]
        stride = math.ceil(math.sqrt(raster.size / _COARSE_CELLS))
        x, y = np.indices(raster[::stride, ::stride].shape) * stride + stride // 2
        coarse_m = np.array(self._cell_m * (x + 1j * y), np.complex64)
        nearest = edge[squared(coarse_m[..., None] - self._cells_m[edge]).argmin(axis=2)]
        columns, rows = (np.arange(size) // stride for size in raster.shape)
        return np.where(raster >= 0, raster, nearest[columns][:, rows])
