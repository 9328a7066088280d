"""Puts the coordinates of a survey's files in one frame, in metres."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from calibration.survey.degrees import are_degrees, new_georeference, points_to_metres
from calibration.survey.model import XY, Survey
from edge.errors import InputError, Say
from edge.site import Georeference


class Part(NamedTuple):
    """A file or a sheet, in its own coordinates."""

    name: str
    survey: Survey
    lon_lat: bool  # x and y were named longitude and latitude


def in_metres(
    parts: Sequence[Part], scale_m: float, frame: Georeference | None, say: Say, is_sure: bool
) -> tuple[list[Survey], Georeference | None]:
    """Degrees land in `frame` if there is one, and else in a new one, which is returned.

    Unless the user `is_sure`, columns that are named as degrees may hold something else.
    """
    named = [part for part in parts if part.lon_lat and part.survey.has_positions]
    source = named[0].name + " and others" * (len(named) > 1) if named else ""
    tables = [table for part in named for table in (part.survey.scans, part.survey.waypoints)]
    points = np.vstack([np.empty((0, 2)), *(table[XY].to_numpy(float) for table in tables)])
    if not ((is_sure and named) or are_degrees(points, frame)):
        if named and frame:
            raise InputError(
                f"{source}: longitude and latitude are not degrees, as the site's were"
            )
        if named:
            say(f"{source}: longitude and latitude are not degrees, so they are taken as x and y")
        surveys = [part.survey for part in parts]
        return surveys if scale_m == 1 else [
            s.moved(lambda xy: xy * scale_m) for s in surveys
        ], frame
    if scale_m != 1:
        raise InputError(f"{source}: is in degrees, to which --scale does not apply")
    if not frame:
        for part in parts:
            if not part.lon_lat:
                raise InputError(f"{part.name}: has x and y, but {named[0].name} is in degrees")
        frame = new_georeference(source, points)
        say(
            "Degrees were projected to metres east (x) and north (y) of latitude "
            f"{frame.lat_deg:.6f}, longitude {frame.lon_deg:.6f}"
        )
    surveys = [
        survey.moved(partial(points_to_metres, name, frame=frame)) if lon_lat else survey
        for name, survey, lon_lat in parts
    ]
    return surveys, frame
