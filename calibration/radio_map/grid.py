"""Converts a floor's radio map to the coarser, normalised form that the device reads."""

import math

import numpy as np
from scipy import stats

from calibration.radio_map.area import SurveyedArea
from calibration.radio_map.fit import MapErrors, RadioMap
from edge.bundle.grid_map import ERROR_SPAN, ERROR_TABLE, MEDIAN_READINGS, GridMap
from edge.site import GtcnSpec

_CELL_M = 0.2
_BANDWIDTH = 0.35  # of the kernel density estimate of errors, in the map's deviations
_OUTLIER_SHARE = 0.02
_MAX_SAMPLES = 3000


def _stride(area: SurveyedArea) -> int:
    return max(1, math.floor(_CELL_M / area.cell_m + 1e-6))


def map_bytes(area: SurveyedArea, channels: int) -> int:
    """Predicts the size of `device_map`'s arrays, before any training."""
    raster = area.raster[:: _stride(area), :: _stride(area)]
    return 4 * raster.size + int((raster >= 0).sum()) * (18 + 4 * channels)


def device_map(radio_map: RadioMap, spec: GtcnSpec) -> GridMap:
    area = radio_map.area
    stride = _stride(area)
    raster = area.raster[::stride, ::stride]
    cells = raster[raster >= 0]
    centre, spread = (np.array([[q.centre, q.spread] for q in spec.quantities]).T)[..., None]
    mean, deviation = (radio_map.mean[cells] - centre) / spread, radio_map.deviation[cells] / spread
    renumbered = np.where(raster >= 0, np.cumsum(raster >= 0).reshape(raster.shape) - 1, -1)
    return GridMap(
        np.append(area.corner_m, stride * area.cell_m),
        renumbered.astype(np.int32),
        area.xy_m[cells],
        np.log(area.weight[cells]).astype(np.float16),
        np.ascontiguousarray(mean.reshape(len(cells), -1).T, np.float16),
        np.ascontiguousarray(deviation.reshape(len(cells), -1).T, np.float16),
        np.array([_log_density(errors) for errors in radio_map.errors], np.float32),
        np.array([np.median(errors.of_scan.var(axis=1)) for errors in radio_map.errors]),
    )


def _log_density(errors: MapErrors) -> np.ndarray:
    """Tabulates a rolling median's error: the survey's errors, smoothed, plus heavy tails."""
    step = len(errors.of_place) // _MAX_SAMPLES + 1
    samples = (errors.of_place + np.median(errors.of_scan[:, :MEDIAN_READINGS], axis=1))[::step]
    grid = np.linspace(-ERROR_SPAN, ERROR_SPAN, ERROR_TABLE)
    seen = stats.norm.pdf(grid[:, None], np.sqrt(1 - _BANDWIDTH**2) * samples, _BANDWIDTH)
    return np.log((1 - _OUTLIER_SHARE) * seen.mean(axis=1) + _OUTLIER_SHARE * stats.t.pdf(grid, 3))
