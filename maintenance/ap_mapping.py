"""Maps a moved or new AP from the logs, and tests whether the logs are enough to do so."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from calibration.radio_map.ap_positions import (
    LOSS_DB_PER_DECADE,
    RANGE_OFFSET_DEVIATION_M,
    RSS_AT_1M_DBM,
    RSS_AT_1M_DEVIATION_DB,
    SHADOWING_DB,
    distance_m,
    estimate_ap_position_m,
)
from calibration.radio_map.gaussian_process import Samples, fit_fields
from calibration.survey.model import with_floor_axis_m
from edge.bundle.level_map import PlaceLevels, strengths
from edge.bundle.level_smoothing import spacing_m
from edge.constants import FAINT_DBM
from edge.evidence.expected import UNHEARD_DBM, RadioMaps
from edge.evidence.observed import medians
from edge.scan import RANGE, RSS
from maintenance.level_table import GUESSED_VARIANCE_DB2, ApLevels
from maintenance.spots import MIN_SPOTS, Spots

# A fitted deviation is widened by these factors, at these distances from the nearest spot.
_WIDENINGS, _WIDENING_AT_M = (1.3, 4.0), (0.0, 5.0)

# The smoothing kernel's width is the largest of these shares of the fixes' deviation and of the
# places' spacing, and this many metres.
_WIDTH_DEVIATIONS, _WIDTH_SPACINGS, _MIN_WIDTH_M = 0.3, 0.25, 0.5
_REACH_WIDTHS = 6.0
_PRIOR_WEIGHT = 0.03  # a place whose spots weigh less than the prior counts as unvisited
_MIN_HEARD_SHARE = 0.03
_USUAL_VARIANCE_DB2 = 9.0

_RANGE_STEPS, _LEVEL_STEPS = 161, 31  # of the grid of candidate AP positions, on each axis
_MAX_PLACES, _MAX_TEST_POINTS = 40, 60
_RANGE_ERROR_M = 0.6  # between a place's median range and the true distance
_NEGLIGIBLE_DBM = -85.0  # an error in a fainter level moves no fix
# An AP counts as located if its predicted readings have at most this posterior deviation.
_MAX_DEVIATION_M, _MAX_DEVIATION_DB = 1.0, 3.0


class FittedAp(NamedTuple):
    """An AP's estimated position, and its predicted readings at some points."""

    ap_xy_m: np.ndarray
    mean: np.ndarray  # [quantity, point]
    deviation: np.ndarray


def fit_ap(
    xy_m: np.ndarray, values: np.ndarray, quantities: Sequence[str], points_m: np.ndarray
) -> FittedAp | None:
    """Fits Gaussian processes to an AP's readings, as training does. None if there are too few.

    `values` is [quantity, spot], and its first quantity locates the AP.
    """
    heard = ~np.isnan(values)
    if heard[0].sum() < MIN_SPOTS or len(points_m) < MIN_SPOTS:
        return None
    ap_xy_m = estimate_ap_position_m(xy_m[heard[0]], values[0, heard[0]], quantities[0])
    fields = [
        fit_fields(quantity, [Samples(ap_xy_m, xy_m[rows], own[rows])], points_m)[0]
        for quantity, own, rows in zip(quantities, values, heard, strict=True)
    ]
    mean, deviation = np.array([(field.mean, field.deviation) for field in fields]).swapaxes(0, 1)
    # The spots' positions are estimates themselves, so the fit is less sure than it claims.
    apart_m, _ = KDTree(xy_m[heard[0]]).query(points_m)
    return FittedAp(ap_xy_m, mean, deviation * np.interp(apart_m, _WIDENING_AT_M, _WIDENINGS))


class LevelMapper:
    """Estimates an AP's levels at the survey's places, by smoothing what nearby spots heard.

    An AP that is missing from a place would push fixes away from there. So where the logs never
    went a prior fills in: a fit to the AP's ranges and levels, or else a similar surveyed AP.
    """

    def __init__(self, places: PlaceLevels, spots: Spots, maps: RadioMaps) -> None:
        self._places, self._spots = places, spots
        width_m = max(
            _WIDTH_DEVIATIONS * spots.deviation_m,
            _WIDTH_SPACINGS * spacing_m(places.floor, places.xy_m),
            _MIN_WIDTH_M,
        )
        rows, columns = (KDTree(with_floor_axis_m(one.floor, one.xy_m)) for one in (places, spots))
        near = rows.sparse_distance_matrix(columns, _REACH_WIDTHS * width_m, output_type="ndarray")
        weights = np.exp(-near["v"] / width_m) * spots.weight[near["j"]]
        self._kernel = sparse.csr_array((weights, (near["i"], near["j"])), (rows.n, columns.n))
        self._surveyed = maps.at_each(places.floor, places.xy_m)

    def levels(self, column: int, similar_ap: int, gain_db: float) -> ApLevels:
        """Maps the AP in the spots' `column`, which is `gain_db` louder than `similar_ap`."""
        spots, quantities = self._spots, (RANGE, RSS)
        listened, heard = self._kernel @ spots.listened[:, column], spots.heard_share[:, column]
        prior_share = self._surveyed.heard_share[:, similar_ap].copy()
        prior_dbm = self._surveyed.rss_dbm[:, similar_ap] + gain_db
        measured = listened > _PRIOR_WEIGHT
        for floor in np.unique(spots.floor[~np.isnan(spots.range_m[:, column])]):
            own = self._places.floor == floor
            xy_m, values = spots.readings(column, floor, quantities)
            if fitted := fit_ap(xy_m, values, quantities, self._places.xy_m[own]):
                _, fitted_dbm = fitted.mean
                prior_dbm[own], measured[own] = fitted_dbm, True
                prior_share[own] = np.median(heard[heard > 0]) * (fitted_dbm > FAINT_DBM)
        prior = _PRIOR_WEIGHT * prior_share
        count = self._kernel @ heard + prior
        total_dbm = self._kernel @ (heard * spots.rss_dbm[:, column])
        total_dbm += prior * prior_dbm
        share = count / (listened + _PRIOR_WEIGHT)
        share[share < _MIN_HEARD_SHARE] = 0
        mean_dbm = np.where(share > 0, total_dbm / (count + 1e-12), UNHEARD_DBM)
        variance_db2 = np.where(measured, _USUAL_VARIANCE_DB2, GUESSED_VARIANCE_DB2)
        strength = share * strengths(mean_dbm)
        covered_share = float(strength[measured].sum() / (strength.sum() + 1e-12))
        return ApLevels(share, mean_dbm, variance_db2, covered_share)


def is_located(spots: Spots, column: int, maps: RadioMaps) -> bool:
    """Whether all the AP positions that fit the readings predict about the same over the floor.

    That fails for logs along one line, since the AP's mirror image fits them equally well.
    """
    heard, ranged = spots.heard_share[:, column] > 0, ~np.isnan(spots.range_m[:, column])
    if not heard.any():
        return False
    by_range = ranged.sum() > (heard & np.isin(spots.floor, spots.floor[ranged])).sum() / 2
    # Ranges are negated, so that for either quantity the largest value is nearest to the AP.
    values = -spots.range_m[:, column] if by_range else spots.rss_dbm[:, column]
    usable = ranged if by_range else heard
    floor = spots.floor[usable][values[usable].argmax()]
    own = usable & (spots.floor == floor)
    places, at = np.unique(spots.place[own], return_inverse=True)
    x_m, y_m, values = (medians(at, one, len(places)) for one in (*spots.xy_m[own].T, values[own]))
    stride = len(places) // _MAX_PLACES + 1
    places_m, values = np.column_stack([x_m, y_m])[::stride], values[::stride]

    centre_m = places_m[values.argmax()]
    reach_m = max(np.ptp(places_m, axis=0).max(), 10.0) + (abs(values).min() if by_range else 0)
    steps_m = np.linspace(-reach_m, reach_m, _RANGE_STEPS if by_range else _LEVEL_STEPS)
    candidates_m = centre_m + np.dstack(np.meshgrid(steps_m, steps_m)).reshape(-1, 2)
    tests_m = maps.xy_m[maps.floor == floor]
    tests_m = tests_m[np.linalg.norm(tests_m - centre_m, axis=1) < 2 * reach_m]
    points_m = np.vstack([places_m, tests_m[:: len(tests_m) // _MAX_TEST_POINTS + 1]])
    apart_m = distance_m(points_m, candidates_m[:, None])

    if by_range:
        chance, predicted = _posterior(values, -apart_m, _RANGE_ERROR_M, RANGE_OFFSET_DEVIATION_M)
        importance, limit = np.ones(predicted.shape[1]), _MAX_DEVIATION_M
    else:
        modelled_dbm = RSS_AT_1M_DBM - LOSS_DB_PER_DECADE * np.log10(apart_m)
        chance, predicted = _posterior(values, modelled_dbm, SHADOWING_DB, RSS_AT_1M_DEVIATION_DB)
        predicted = np.maximum(predicted, _NEGLIGIBLE_DBM)
        importance = np.average(predicted, 0, chance) - _NEGLIGIBLE_DBM + 1e-3
        limit = _MAX_DEVIATION_DB
    variance = np.average(np.square(predicted - np.average(predicted, 0, chance)), 0, chance)
    return bool(np.average(variance, weights=importance) <= limit**2)


def _posterior(
    values: np.ndarray, modelled: np.ndarray, deviation: float, bias_deviation: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each candidate position's weight, and its predictions at the test points.

    `modelled` is [candidate, point]: first the places of `values`, and then the test points.
    Each candidate gets the bias that fits it best.
    """
    count = len(values)
    errors = values - modelled[:, :count]
    bias = errors.sum(axis=1) / (count + (deviation / bias_deviation) ** 2)
    cost = np.square(errors - bias[:, None]).sum(axis=1) / deviation**2
    cost += (bias / bias_deviation) ** 2
    # Walls can make the residuals larger than `deviation`, so the best fit sets their scale.
    chance = np.exp((cost.min() - cost) / (2 * max(cost.min() / count, 1)))
    return chance, modelled[:, count:] + bias[:, None]
