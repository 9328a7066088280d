"""Groups points into places, so that evidence counts once however long one stood there."""

from typing import Optional

import numpy as np


def group_places(
    floor: np.ndarray, xy_m: np.ndarray, radius_m: float, weight: Optional[np.ndarray] = None
) -> np.ndarray:
    """Gives each point a place number, counted from 0. All NaN positions count as one.

    Points are visited by falling weight, and then by floor, x and y. One that has no place yet
    starts a place, which takes every point without one within the radius on its floor.
    """
    if not len(floor):
        return np.zeros(0, np.intp)
    x_m, y_m = np.nan_to_num(xy_m).T
    # Floors lie side by side along x, so that the points near one are in one slice.
    along_m = x_m - x_m.min() + floor * (np.ptp(x_m) + 2 * radius_m + 1)
    # As complex numbers, the points sort by x and then by y.
    points_m, point = np.unique(along_m + 1j * y_m, return_inverse=True)
    starts = np.searchsorted(points_m.real, points_m.real - radius_m, "left")
    ends = np.searchsorted(points_m.real, points_m.real + radius_m, "right")
    weights = np.zeros(len(points_m)) if weight is None else np.bincount(point, weight)
    place, count = np.full(len(points_m), -1), 0
    for one in np.argsort(-weights, kind="stable").tolist():
        if place[one] < 0:
            span = slice(starts[one], ends[one])
            near = (place[span] < 0) & (abs(points_m[span] - points_m[one]) <= radius_m)
            place[span][near], count = count, count + 1
    return place[point]
