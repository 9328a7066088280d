"""Puts a survey's coordinates in one frame, in metres. Degrees come as (longitude, latitude)."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from calibration.survey.model import XY, Survey
from edge.errors import InputError, Say
from edge.plans import earth
from edge.site import Georeference

# A site in degrees lies within this of its middle (5 km). No site in metres is so small.
_MAX_SPREAD = 0.05
_MAX_FROM_ORIGIN_M = 50_000.0  # there, the projection distorts distances by 1 in 100,000
_ORIGIN_DECIMALS = 6


class SurveyPart(NamedTuple):
    """The survey of one file or sheet, still in that file's coordinates."""

    name: str
    survey: Survey
    named_degrees: bool  # x and y were named longitude and latitude


def in_metres(
    parts: Sequence[SurveyPart],
    scale_m: float,
    frame: Georeference | None,
    say: Say,
    surely_degrees: bool = False,
) -> tuple[list[Survey], Georeference | None]:
    """Projects degrees into `frame`, or else into a new one. Returns the surveys and the frame.

    Unless the user said that they are `surely_degrees`, columns with such names may be x and y.
    """
    named = [part for part in parts if part.named_degrees and part.survey.has_positions]
    if not named:
        return _scaled(parts, scale_m), frame
    source = f"{named[0].name} and others" if len(named) > 1 else named[0].name
    tables = [table for part in named for table in (part.survey.scans, part.survey.waypoints)]
    points = np.vstack([table[XY].to_numpy(float) for table in tables])
    if not surely_degrees and not are_degrees(points, frame):
        not_degrees = f"{source}: longitude and latitude are not degrees"
        if frame:
            raise InputError(f"{not_degrees}, as the site's were")
        say(f"{not_degrees}, so they are taken as x and y")
        return _scaled(parts, scale_m), None
    if scale_m != 1:
        raise InputError(f"{source}: is in degrees, to which --scale does not apply")
    if not frame:
        for part in parts:
            if not part.named_degrees:
                raise InputError(f"{part.name}: has x and y, but {named[0].name} is in degrees")
        frame = _new_georeference(source, points)
        say(
            "Degrees were projected to metres east (x) and north (y) of latitude "
            f"{frame.lat_deg:.6f}, longitude {frame.lon_deg:.6f}"
        )
    surveys = [
        survey.moved(partial(points_to_metres, name, frame=frame)) if named_degrees else survey
        for name, survey, named_degrees in parts
    ]
    return surveys, frame


def _scaled(parts: Sequence[SurveyPart], scale_m: float) -> list[Survey]:
    if scale_m == 1:
        return [part.survey for part in parts]
    return [part.survey.moved(lambda xy: xy * scale_m) for part in parts]


def are_degrees(points: np.ndarray, frame: Georeference | None = None) -> bool:
    """Judges by the values, since some files name projected or local coordinates as degrees."""
    places = np.unique(points[np.isfinite(points).all(axis=1)], axis=0)
    if not len(places):
        return False
    middle = np.median(places, axis=0)
    if np.abs(middle).max() > 180 or np.median(np.abs(places - middle).max(axis=1)) > _MAX_SPREAD:
        return False
    if frame and np.abs(middle - (frame.lon_deg, frame.lat_deg)).max() < _MAX_SPREAD:
        return True
    # A single place has no spread to judge by, but only degrees need more than three decimals.
    return len(places) > 1 or bool((middle.round(3) != middle).any())


def _new_georeference(source: str, points: np.ndarray) -> Georeference:
    """A frame whose origin is the south-west corner of the points."""
    lon_deg, lat_deg = np.nanmedian(points, axis=0).tolist()
    if abs(lat_deg) > 90:
        raise InputError(f"{source}: latitude {lat_deg:g} is over 90; is it the longitude?")
    # This refuses a stray point, before that point can become the origin.
    points_to_metres(source, points, Georeference(lat_deg, lon_deg))
    lon_deg, lat_deg = np.nanmin(points, axis=0).round(_ORIGIN_DECIMALS).tolist()
    return Georeference(lat_deg, lon_deg)


def points_to_metres(source: str, points: np.ndarray, frame: Georeference) -> np.ndarray:
    """Refuses a point that is far from the frame's origin. NaN stays NaN."""
    known = ~np.isnan(points).any(axis=1)
    xy_m = np.full(points.shape, np.nan)
    valid = known & (np.abs(points) <= (360, 90)).all(axis=1)
    xy_m[valid] = np.column_stack(earth.to_metres(frame, points[valid, 1], points[valid, 0]))
    too_far = known & ~(np.hypot(*xy_m.T) <= _MAX_FROM_ORIGIN_M)
    if too_far.any():
        lon_deg, lat_deg = points[too_far.argmax()]
        raise InputError(
            f"{source}: latitude {lat_deg:.9g}, longitude {lon_deg:.9g} is over "
            f"{_MAX_FROM_ORIGIN_M / 1000:g} km from the site, which is at latitude "
            f"{frame.lat_deg:.6f}, longitude {frame.lon_deg:.6f}"
        )
    return xy_m


def points_to_degrees(xy_m: np.ndarray, frame: Georeference) -> np.ndarray:
    lat_deg, lon_deg = earth.to_degrees(frame, *xy_m.T)
    return np.column_stack([lon_deg, lat_deg])
