"""Latitude and longitude to local metres and back. Points are rows of (longitude, latitude)."""

import numpy as np

from edge.errors import InputError
from edge.plans import earth
from edge.site import Georeference

# In degrees, most of a site lies this near its middle (5 km); in metres, no room is so small.
_MAX_SPREAD = 0.05
_MAX_FROM_ORIGIN_M = 50_000.0  # a distance there is out by 1 in 100,000
_ORIGIN_DECIMALS = 6


def are_degrees(points: np.ndarray, frame: Georeference | None = None) -> bool:
    """Some files give projected or local coordinates the names of degrees."""
    places = np.unique(points[np.isfinite(points).all(axis=1)], axis=0)
    if not len(places):
        return False
    middle = np.median(places, axis=0)
    if np.abs(middle).max() > 180 or np.median(np.abs(places - middle).max(axis=1)) > _MAX_SPREAD:
        return False
    if frame and np.abs(middle - (frame.lon_deg, frame.lat_deg)).max() < _MAX_SPREAD:
        return True
    # One place has no spread, but only degrees need more than three decimals.
    return len(places) > 1 or bool((middle.round(3) != middle).any())


def new_georeference(source: str, points: np.ndarray) -> Georeference:
    """Its origin is the south-west corner of the points."""
    lon_deg, lat_deg = np.nanmedian(points, axis=0).tolist()
    if abs(lat_deg) > 90:
        raise InputError(f"{source}: latitude {lat_deg:g} is over 90; is it the longitude?")
    points_to_metres(source, points, Georeference(lat_deg, lon_deg))
    lon_deg, lat_deg = np.nanmin(points, axis=0).round(_ORIGIN_DECIMALS).tolist()
    return Georeference(lat_deg, lon_deg)


def points_to_metres(source: str, points: np.ndarray, frame: Georeference) -> np.ndarray:
    """NaN stays NaN."""
    known = ~np.isnan(points).any(axis=1)
    xy_m = np.full(points.shape, np.nan)
    real = known & (np.abs(points) <= (360, 90)).all(axis=1)
    xy_m[real] = np.column_stack(earth.to_metres(frame, points[real, 1], points[real, 0]))
    for lon_deg, lat_deg in points[known & ~(np.hypot(*xy_m.T) <= _MAX_FROM_ORIGIN_M)][:1]:
        raise InputError(
            f"{source}: latitude {lat_deg:.9g}, longitude {lon_deg:.9g} is over "
            f"{_MAX_FROM_ORIGIN_M / 1000:g} km from the site, which is at latitude "
            f"{frame.lat_deg:.6f}, longitude {frame.lon_deg:.6f}"
        )
    return xy_m


def points_to_degrees(xy_m: np.ndarray, frame: Georeference) -> np.ndarray:
    """NaN stays NaN."""
    return np.column_stack(earth.to_degrees(frame, *xy_m.T)[::-1])
