"""Converts a floor's metres to WGS 84 and back. Both directions take numbers or arrays.

The azimuthal equidistant projection is worked out on the sphere that fits the ellipsoid best at
the origin. That is within a centimetre of the exact one up to 50 km away.
"""

import functools
import math
from typing import Any, NamedTuple, Tuple

import numpy as np

from edge.site import Georeference

_EQUATOR_RADIUS_M = 6_378_137.0
_ECCENTRICITY2 = 6.694_379_990_14e-3


class _Origin(NamedTuple):
    """The constants of the projection about one georeference."""

    sin_lat: float
    cos_lat: float
    axis_m: float  # from the Earth's axis
    z_m: float  # from the plane of the equator
    radius_m: float  # of the sphere that fits best here
    east: complex  # one metre east, as the floor's x + iy


def to_degrees(frame: Georeference, x_m: Any, y_m: Any) -> Tuple[Any, Any]:
    """Returns latitude and longitude."""
    origin = _origin(frame)
    arc_m = (x_m - frame.x_m + 1j * (y_m - frame.y_m)) / origin.east
    # The arc's parts in the tangent plane and above it, from the series for sine and cosine.
    angle2 = abs(arc_m / origin.radius_m) ** 2
    tangent_m, up_m = arc_m * (1 - angle2 / 6), -origin.radius_m * angle2 / 2
    axis_m = origin.axis_m + up_m * origin.cos_lat - tangent_m.imag * origin.sin_lat
    z_m = origin.z_m + up_m * origin.sin_lat + tangent_m.imag * origin.cos_lat
    lat_rad = np.arctan2(z_m, (1 - _ECCENTRICITY2) * abs(axis_m + 1j * tangent_m.real))
    lon_deg = frame.lon_deg + np.arctan2(tangent_m.real, axis_m) * (180 / math.pi)
    return lat_rad * (180 / math.pi), (lon_deg + 180) % 360 - 180


def to_metres(frame: Georeference, lat_deg: Any, lon_deg: Any) -> Tuple[Any, Any]:
    """Returns x and y."""
    origin, lon_rad = _origin(frame), np.radians(lon_deg - frame.lon_deg)
    axis_m, z_m = _on_meridian(np.radians(lat_deg))
    east_m, axis_m = axis_m * np.sin(lon_rad), axis_m * np.cos(lon_rad) - origin.axis_m
    north_m = (z_m - origin.z_m) * origin.cos_lat - axis_m * origin.sin_lat
    up_m = (z_m - origin.z_m) * origin.sin_lat + axis_m * origin.cos_lat
    distance_m = origin.radius_m * np.arctan2(np.hypot(east_m, north_m), origin.radius_m + up_m)
    offset_m = distance_m * np.exp(1j * np.arctan2(north_m, east_m)) * origin.east
    return frame.x_m + offset_m.real, frame.y_m + offset_m.imag


def _on_meridian(lat_rad: Any) -> Tuple[Any, Any]:
    """A point's distances from the Earth's axis and from the plane of the equator."""
    normal_m = _EQUATOR_RADIUS_M / np.sqrt(1 - _ECCENTRICITY2 * np.sin(lat_rad) ** 2)
    return normal_m * np.cos(lat_rad), normal_m * (1 - _ECCENTRICITY2) * np.sin(lat_rad)


@functools.lru_cache(maxsize=64)
def _origin(frame: Georeference) -> _Origin:
    lat_rad = math.radians(frame.lat_deg)
    sin, cos = math.sin(lat_rad), math.cos(lat_rad)
    axis_m, z_m = map(float, _on_meridian(lat_rad))
    radius_m = _EQUATOR_RADIUS_M * math.sqrt(1 - _ECCENTRICITY2) / (1 - _ECCENTRICITY2 * sin**2)
    east = frame.scale * complex(math.cos(frame.east_rad), math.sin(frame.east_rad))
    return _Origin(sin, cos, axis_m, z_m, radius_m, east)
