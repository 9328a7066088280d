"""Fits a floor's georeference to its control points, and refuses points that disagree.

Positions here are complex numbers, x + iy, so a rotation and a scaling are one multiplication.
"""

from typing import NamedTuple, Sequence

import numpy as np

from edge.errors import InputError
from edge.plans.earth import to_metres
from edge.plans.plan import ControlPoint
from edge.site import Georeference

# Points disagree if they are out by more than both of these.
_MAX_SHARE, _MAX_ERROR_M = 0.02, 2.0


class _Fit(NamedTuple):
    """A mapping from metres east and north of an origin on the Earth to the plan's metres."""

    origin_m: complex
    east: complex  # one metre east, on the plan
    errors_m: np.ndarray  # of each control point


def fit_georeference(points: Sequence[ControlPoint]) -> Georeference:
    """Finds the shift, rotation and slight scaling that fit best, by least squares."""
    x_m, y_m, lat_deg, lon_deg = np.array(points, float).T
    frame = Georeference(points[0].lat_deg, points[0].lon_deg)
    east_m, north_m = to_metres(frame, lat_deg, lon_deg)
    plan_m, earth_m = x_m + 1j * y_m, east_m + 1j * north_m
    span_m = _check_distances(plan_m, earth_m)
    origin_m, east, errors_m = _fit(plan_m, earth_m)
    limit_m = max(_MAX_ERROR_M, _MAX_SHARE * span_m)
    if errors_m.max() > limit_m:
        if _fit(plan_m.conj(), earth_m).errors_m.max() <= limit_m:
            raise InputError(
                "the control points are a mirror image of the Earth; y must point up the plan, "
                "and latitude and longitude must have their signs"
            )
        raise InputError(
            f"control point {errors_m.argmax() + 1} is {errors_m.max():.1f} m from where the "
            "others put it"
        )
    return frame._replace(
        x_m=origin_m.real, y_m=origin_m.imag, east_rad=float(np.angle(east)), scale=abs(east)
    )


def _check_distances(plan_m: np.ndarray, earth_m: np.ndarray) -> float:
    """Checks that each pair is as far apart on the plan as on the Earth. Returns the longest."""
    on_plan_m, on_earth_m = (abs(one_m[:, None] - one_m) for one_m in (plan_m, earth_m))
    excess = abs(on_plan_m - on_earth_m) / np.maximum(_MAX_ERROR_M, _MAX_SHARE * on_earth_m)
    one, other = divmod(int(excess.argmax()), len(plan_m))
    if excess[one, other] > 1:
        raise InputError(
            f"control points {one + 1} and {other + 1} are {on_plan_m[one, other]:,.1f} m apart "
            f"by x_m and y_m, but {on_earth_m[one, other]:,.1f} m by latitude and longitude; "
            "check them, and the plan's scale"
        )
    if min(on_plan_m.max(), on_earth_m.max()) <= _MAX_ERROR_M:
        raise InputError("the control points are too close together to show where north is")
    return float(on_earth_m.max())


def _fit(plan_m: np.ndarray, earth_m: np.ndarray) -> _Fit:
    centred_m = earth_m - earth_m.mean()
    east = np.vdot(centred_m, plan_m - plan_m.mean()) / np.vdot(centred_m, centred_m)
    # Only points that are close together can ask for more scaling, and then it is just their error.
    east = np.clip(abs(east), 1 - _MAX_SHARE, 1 + _MAX_SHARE) * np.exp(1j * np.angle(east))
    origin_m = (plan_m - east * earth_m).mean()
    return _Fit(complex(origin_m), complex(east), abs(origin_m + east * earth_m - plan_m))
