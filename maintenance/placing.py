"""Whether the logs show where an AP hangs. Along one line, its mirror image reads the same."""

import numpy as np

from calibration.radio_map.ap_positions import (
    LOSS_DB_PER_DECADE,
    RANGE_OFFSET_DEVIATION_M,
    RSS_AT_1M_DBM,
    RSS_AT_1M_DEVIATION_DB,
    SHADOWING_DB,
    distance_m,
)
from edge.evidence.expected import RadioMaps
from edge.evidence.observed import medians
from maintenance.spots import Spots

_RANGE_STEPS, _LEVEL_STEPS = 161, 31  # of the grid of guesses, on each axis
_MAX_PLACES, _MAX_POINTS = 40, 60
_RANGE_ERROR_M = 0.6  # of a place's median, from geometry
_FAINT_DBM = -85.0  # below it, a wrong level moves no fix
# The guesses that are left may differ by so much in what they predict, over the AP's floor.
_MAX_DOUBT_M, _MAX_DOUBT_DB = 1.0, 3.0


def is_located(spots: Spots, column: int, maps: RadioMaps) -> bool:
    """True if all the positions that fit its readings would read alike wherever it is heard."""
    heard = spots.heard_share[:, column] > 0
    if not heard.any():
        return False
    ranged = ~np.isnan(spots.range_m[:, column])
    by_range = 2 * ranged.sum() > np.count_nonzero(
        heard & np.isin(spots.floor, spots.floor[ranged])
    )
    values = -spots.range_m[:, column] if by_range else spots.rss_dbm[:, column]
    told = ranged if by_range else heard
    floor = spots.floor[told][values[told].argmax()]
    own = told & (spots.floor == floor)
    places, at = np.unique(spots.place[own], return_inverse=True)
    *xy_m, values = (medians(at, one, len(places)) for one in (*spots.xy_m[own].T, values[own]))
    stride = len(places) // _MAX_PLACES + 1
    places_m, values = np.column_stack(xy_m)[::stride], values[::stride]

    ground_m = maps.xy_m[maps.floor == floor]
    reach_m = max(np.ptp(places_m, axis=0).max(), 10.0) + (abs(values).min() if by_range else 0)
    steps_m = np.linspace(-reach_m, reach_m, _RANGE_STEPS if by_range else _LEVEL_STEPS)
    guesses_m = places_m[values.argmax()] + np.dstack(np.meshgrid(steps_m, steps_m)).reshape(-1, 2)
    ground_m = ground_m[np.linalg.norm(ground_m - places_m[values.argmax()], axis=1) < 2 * reach_m]
    points_m = np.vstack([places_m, ground_m[:: len(ground_m) // _MAX_POINTS + 1]])
    if by_range:
        error, offset, most = _RANGE_ERROR_M, RANGE_OFFSET_DEVIATION_M, _MAX_DOUBT_M
    else:
        error, offset, most = SHADOWING_DB, RSS_AT_1M_DEVIATION_DB, _MAX_DOUBT_DB
    apart_m = distance_m(points_m, guesses_m[:, None])
    read = -apart_m if by_range else RSS_AT_1M_DBM - LOSS_DB_PER_DECADE * np.log10(apart_m)
    errors = values - read[:, : len(values)]
    shift = errors.sum(axis=1) / (len(values) + (error / offset) ** 2)
    cost = np.square(errors - shift[:, None]).sum(axis=1) / error**2 + (shift / offset) ** 2
    # Behind walls, readings stray further than those errors allow.
    chance = np.exp((cost.min() - cost) / (2 * max(cost.min() / len(values), 1)))
    predicted = (read + shift[:, None])[:, len(values) :]
    predicted = predicted if by_range else np.maximum(predicted, _FAINT_DBM)
    mean = np.average(predicted, 0, chance)
    variance = np.average(np.square(predicted - mean), 0, chance)
    matters = np.ones(len(mean)) if by_range else mean - _FAINT_DBM + 1e-3
    return bool(np.average(variance, weights=matters) <= most**2)
