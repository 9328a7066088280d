"""Reads the floors file, which says where each floor of the survey lies in the robot's map."""

# Python 2.7 has no `raise ... from`.
# ruff: noqa: B904

import json
import math

from .parsing import coerce_label, coerce_number

MYPY = False
if MYPY:
    from typing import Any, Dict, Optional, Sequence, Tuple  # noqa: F401

    FloorLabels = Tuple[Optional[str], Optional[str]]  # the building and the floor

_FIELDS = ("building", "floor", "x_m", "y_m", "yaw_deg", "mirror")


class FloorFrame(object):
    """The transform from survey to map: it mirrors y if asked, then rotates, then translates."""

    def __init__(self, x_m=0.0, y_m=0.0, yaw_deg=0.0, mirror=False):
        # type: (float, float, float, bool) -> None
        cos, sin = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
        flip = -1 if mirror else 1
        self._matrix = (cos, -sin * flip, sin, cos * flip)  # 2 x 2, by rows
        self._x_m, self._y_m, self.mirror = x_m, y_m, mirror

    def yaw_rad(self, heading_rad):
        # type: (float) -> float
        a, b, c, d = self._matrix
        cos, sin = math.cos(heading_rad), math.sin(heading_rad)
        return math.atan2(c * cos + d * sin, a * cos + b * sin)

    def position_m(self, x_m, y_m):
        # type: (float, float) -> Tuple[float, float]
        a, b, c, d = self._matrix
        return a * x_m + b * y_m + self._x_m, c * x_m + d * y_m + self._y_m

    def in_survey(self, pose):
        # type: (Sequence[float]) -> Tuple[float, float, float]
        """The inverse transform: from a pose in the map to x, y and heading in the survey."""
        a, b, c, d = self._matrix
        map_x_m, map_y_m, yaw_rad = pose
        x_m, y_m = map_x_m - self._x_m, map_y_m - self._y_m
        cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
        heading_rad = math.atan2(b * cos + d * sin, a * cos + c * sin)
        return a * x_m + c * y_m, b * x_m + d * y_m, heading_rad

    def covariance_m2(self, cov_m2):
        # type: (Sequence[float]) -> Tuple[float, float, float]
        a, b, c, d = self._matrix
        xx, xy, yy = cov_m2
        return (
            a * a * xx + 2 * a * b * xy + b * b * yy,
            a * c * xx + (a * d + b * c) * xy + b * d * yy,
            c * c * xx + 2 * c * d * xy + d * d * yy,
        )


def _parse_entry(fields):
    # type: (Any) -> Tuple[FloorLabels, FloorFrame]
    if not isinstance(fields, dict):
        raise ValueError("it is not an object")
    # A misspelt field would otherwise count as zero, and misplace every pose.
    unknown = set(fields) - set(_FIELDS)
    if unknown:
        raise ValueError("{} is not one of {}".format(json.dumps(min(unknown)), ", ".join(_FIELDS)))
    mirror = fields.get("mirror", False)
    if not isinstance(mirror, bool):
        raise ValueError("mirror is neither true nor false")
    numbers = {key: coerce_number(fields.get(key, 0), key) for key in ("x_m", "y_m", "yaw_deg")}
    building, floor = (coerce_label(fields.get(key), key) for key in ("building", "floor"))
    return (building, floor), FloorFrame(mirror=mirror, **numbers)


def read_floor_frames(path):
    # type: (str) -> Dict[FloorLabels, FloorFrame]
    """Raises ValueError, naming the file, the entry and the cause."""
    try:
        with open(path, "rb") as stream:
            entries = json.loads(stream.read().decode("utf-8-sig"))
    except EnvironmentError as error:
        raise ValueError("{}: {}".format(path, error.strerror))
    except ValueError as error:
        raise ValueError("{}: not JSON: {}".format(path, error))
    if not isinstance(entries, list) or not entries:
        raise ValueError("{}: must hold a list, with one object for each floor".format(path))
    frames = {}  # type: Dict[FloorLabels, FloorFrame]
    for count, fields in enumerate(entries, 1):
        try:
            labels, frame = _parse_entry(fields)
            if labels in frames:
                raise ValueError("its floor is listed twice")
        except ValueError as error:
            raise ValueError("{}: entry {}: {}".format(path, count, error))
        frames[labels] = frame
    return frames
