"""Builds the radio map of a floor that has no survey, from the positions of its APs."""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from calibration.radio_map.ap_positions import distance_m
from calibration.radio_map.area import SurveyedArea
from calibration.radio_map.fit import NOISE_STEPS, MapErrors, RadioMap, fit_radio_map
from calibration.radio_map.steps import Steps
from calibration.raster import Raster
from edge.constants import LEARNED_REACH_M

MAP_ERROR_M = 0.2  # the error on each axis that the APs' positions and own offsets add to a fix
# The likeliest range and the scale of its error are linear in distance: (intercept, slope).
_RANGE_M, _SCALE_M = (-0.6, 1.075), (0.55, 0.025)
_DEGREES_OF_FREEDOM = 5.0  # that error follows Student's t
# Walls lengthen this share of the ranges, by an exponential whose mean is this many scales.
_BLOCKED_SHARE, _BLOCKED_SCALES = 0.35, 8.0
_ERROR_LENGTH_M = 4.0  # the same walls stay in the way over this distance
_SCAN_NOISE_SCALES = 0.3
_ERROR_SAMPLES = 1000
_HALF_HEARD_M = 50.0  # at this distance, an AP answers half of the time
# The map extends beyond the APs' hull by this share of their spacing, and by at least this much.
_MARGIN_SPACINGS, _MIN_MARGIN_M = 0.5, 5.0
_MARGIN_COST = 2.0  # the log prior falls by this much across that margin
_MIN_CELL_M, _MAX_CELLS = 0.2, 20_000


def ap_spacing_m(ap_xy_m: np.ndarray) -> float:
    """Returns the median distance to the nearest other AP. APs at one spot count as one."""
    spots_m = np.unique(ap_xy_m, axis=0)
    return float(np.median(KDTree(spots_m).query(spots_m, [2])[0]))


def open_area(ap_xy_m: np.ndarray, more_m: np.ndarray | None = None) -> SurveyedArea:
    """Covers the convex hull of the APs, with a margin, and of any points `more_m`."""
    spacing_m = ap_spacing_m(ap_xy_m)
    margin_m = max(_MARGIN_SPACINGS * spacing_m, _MIN_MARGIN_M)
    angles_rad = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    ring_m = margin_m * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
    points_m = (ap_xy_m[:, None] + ring_m).reshape(-1, 2)
    points_m = points_m if more_m is None else np.vstack([points_m, more_m])
    raster = Raster.covering(points_m, _MIN_CELL_M, _MAX_CELLS)
    xy_m = raster.centres_m().reshape(2, -1).T
    inside = _beyond_hull_m(points_m, xy_m) <= raster.cell_m
    cells = np.where(inside, inside.cumsum() - 1, -1).reshape(raster.shape)
    likely_m = ap_xy_m if more_m is None else np.vstack([ap_xy_m, more_m])
    beyond = np.maximum(_beyond_hull_m(likely_m, xy_m[inside]), 0) / margin_m
    weight = np.exp(-_MARGIN_COST * beyond**2)
    return SurveyedArea(raster.corner_m, raster.cell_m, cells, xy_m[inside], weight, raster.cell_m)


def _beyond_hull_m(points_m: np.ndarray, xy_m: np.ndarray) -> np.ndarray:
    """Returns how far each of `xy_m` lies outside the points' convex hull; negative inside it."""
    sides = ConvexHull(points_m - points_m[0]).equations
    return ((xy_m - points_m[0]) @ sides[:, :2].T + sides[:, 2]).max(axis=1)


def geometry_map(ap_xy_m: np.ndarray, area: SurveyedArea) -> RadioMap:
    """Maps ranges from distance alone. Each cell counts as a place."""
    apart_m = distance_m(area.xy_m[:, None, None], ap_xy_m)
    mean, deviation = ((a + b * apart_m).astype(np.float32) for a, b in (_RANGE_M, _SCALE_M))
    heard_share = 1 / (1 + (apart_m / _HALF_HEARD_M) ** 2)
    place, errors = np.arange(len(area.xy_m)), (_range_errors(),)
    return RadioMap(
        area, ap_xy_m, mean, deviation, place, heard_share, errors, error_length_m=_ERROR_LENGTH_M
    )


def _range_errors() -> MapErrors:
    """Takes evenly spaced quantiles of the error model, so that the device's table is smooth."""
    rng, draws = np.random.default_rng(0), _ERROR_SAMPLES * 200
    errors = rng.standard_t(_DEGREES_OF_FREEDOM, draws)
    errors += (rng.random(draws) < _BLOCKED_SHARE) * rng.exponential(_BLOCKED_SCALES, draws)
    noise = rng.normal(0, _SCAN_NOISE_SCALES, (_ERROR_SAMPLES, NOISE_STEPS))
    shares = (np.arange(_ERROR_SAMPLES) + 0.5) / _ERROR_SAMPLES
    return MapErrors(np.quantile(errors, shares), noise.astype(np.float32))


def unsurveyed_map(steps: Steps, ap_xy_m: np.ndarray, earlier: RadioMap | None = None) -> RadioMap:
    """Stands in for `fit_radio_map` when the steps are simulated, and so ignores them."""
    return earlier or geometry_map(ap_xy_m, open_area(ap_xy_m))


def learned_map(steps: Steps, ap_xy_m: np.ndarray, earlier: RadioMap | None = None) -> RadioMap:
    """Uses `fit_radio_map` near where the steps ranged to an AP, and fades to geometry beyond."""
    area = open_area(ap_xy_m, steps.place_xy_m())
    fitted = fit_radio_map(steps, ap_xy_m, earlier, area)
    prior, places_m = geometry_map(fitted.ap_xy_m, area), steps.place_xy_m()
    # Shift the geometry by this device's offset, so that the two parts of the map agree.
    usual_m = prior.mean[KDTree(area.xy_m).query(steps.xy_m)[1], 0]
    prior.mean[...] += np.nanmedian(steps.values[:, 0] - usual_m)
    for ap, heard in enumerate((fitted.heard_share[:, 0] > 0).T):
        apart_m = KDTree(places_m[heard]).query(area.xy_m)[0]
        share = np.exp(-((apart_m / LEARNED_REACH_M) ** 2)) * ~np.isnan(fitted.mean[:, 0, ap])
        for own, usual in (fitted.mean, prior.mean), (fitted.deviation, prior.deviation):
            own[:, 0, ap] = share * np.nan_to_num(own[:, 0, ap]) + (1 - share) * usual[:, 0, ap]
    visited = KDTree(places_m).query(area.xy_m)[0] <= LEARNED_REACH_M
    beyond = np.broadcast_to(prior.heard_share, fitted.mean.shape)
    return replace(
        fitted,
        nearest_place=np.where(visited, fitted.nearest_place, len(places_m) + prior.nearest_place),
        heard_share=np.vstack([fitted.heard_share, beyond]),
        errors=(*prior.errors, *fitted.errors[1:]),
    )
