"""Estimates where an AP is from the survey's own readings."""

import numpy as np
from scipy.optimize import least_squares

from edge.scan import RANGE

# APs hang above the receiver. This also keeps log-distance finite beneath one.
_HEIGHT_M = 1.0
# A wide prior on path loss, without which a far, loud AP explains the same RSS as a near one.
RSS_AT_1M_DBM, RSS_AT_1M_DEVIATION_DB = -42.0, 8.0
LOSS_DB_PER_DECADE, _LOSS_DEVIATION_DB = 27.0, 6.0
SHADOWING_DB = 4.0
RANGE_OFFSET_DEVIATION_M = 2.0


def distance_m(xy_m: np.ndarray, ap_xy_m: np.ndarray) -> np.ndarray:
    return np.sqrt(((xy_m - ap_xy_m) ** 2).sum(axis=-1) + _HEIGHT_M**2)


def estimate_ap_position_m(xy_m: np.ndarray, medians: np.ndarray, quantity: str) -> np.ndarray:
    """Fits a position to the median range or RSS at each place that heard the AP."""

    def misfit(guess: np.ndarray) -> np.ndarray:
        x_m, y_m, offset, slope = guess  # the last two are in deviations of their priors
        distances_m = distance_m(xy_m, np.array([x_m, y_m]))
        if quantity == RANGE:
            expected = distances_m * (1 + 0.05 * slope) + offset * RANGE_OFFSET_DEVIATION_M
            return np.append(expected - medians, [offset, slope])
        loss_db = (LOSS_DB_PER_DECADE + slope * _LOSS_DEVIATION_DB) * np.log10(distances_m)
        expected = RSS_AT_1M_DBM + offset * RSS_AT_1M_DEVIATION_DB - loss_db
        return np.append((expected - medians) / SHADOWING_DB, [offset, slope])

    nearest = xy_m[medians.argmin() if quantity == RANGE else medians.argmax()]
    # Several starts, because a survey along a corridor has a minimum on each side.
    fits = [
        least_squares(misfit, np.append(nearest + shift_m, [0, 0]), loss="soft_l1")
        for shift_m in np.array([[3, 1], [-1, 3], [-3, -1], [1, -3]])
    ]
    return min(fits, key=lambda fit: fit.cost).x[:2]
