"""Fits one AP's readings over a floor, as training does, from the spots that heard it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from calibration.radio_map.ap_positions import estimate_ap_position_m
from calibration.radio_map.gaussian_process import Samples, fit_fields
from edge.scan import RANGE
from maintenance.spots import Spots

MIN_SPOTS, _MAX_SPOTS = 10, 400  # fitting a Gaussian process is cubic in their number
_BEYOND_M, _WIDENINGS = (0.0, 5.0), (1.3, 4.0)  # of its deviation, by the nearest spot's distance
_MIN_WEIGHT = 0.1  # of a spot; less is a stray fix from a dock


class Fitted(NamedTuple):
    ap_xy_m: np.ndarray
    mean: np.ndarray  # [quantity, point]
    deviation: np.ndarray


def readings(
    spots: Spots, column: int, floor: int, quantities: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The floor's spots that heard the AP, and [quantity, spot]."""
    heard = (spots.floor == floor) & (spots.heard_share[:, column] > 0)
    rows = np.flatnonzero(heard & (spots.weight >= _MIN_WEIGHT))
    rows = rows[:: len(rows) // _MAX_SPOTS + 1]
    tables = [spots.range_m if quantity == RANGE else spots.rss_dbm for quantity in quantities]
    return spots.xy_m[rows], np.array([table[rows, column] for table in tables], float)


def fit_ap(
    xy_m: np.ndarray, values: np.ndarray, quantities: Sequence[str], points_m: np.ndarray
) -> Fitted | None:
    """The first quantity locates the AP. None with too few spots."""
    heard = ~np.isnan(values)
    if heard[0].sum() < MIN_SPOTS or len(points_m) < MIN_SPOTS:
        return None
    ap_xy_m = estimate_ap_position_m(xy_m[heard[0]], values[0, heard[0]], quantities[0])
    fields = [
        fit_fields(quantity, [Samples(ap_xy_m, xy_m[rows], own[rows])], points_m)[0]
        for quantity, own, rows in zip(quantities, values, heard, strict=True)
    ]
    mean, deviation = np.array([(field.mean, field.deviation) for field in fields]).swapaxes(0, 1)
    # The other APs placed the spots, so it knows no more than they do, and less farther off.
    beyond_m = KDTree(xy_m[heard[0]]).query(points_m)[0]
    return Fitted(ap_xy_m, mean, deviation * np.interp(beyond_m, _BEYOND_M, _WIDENINGS))
