"""Where each floor of the survey lies in the robot's map frame."""

# Python 2.7 has no `raise ... from`.
# ruff: noqa: B904

import json
import math

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Dict, Optional, Sequence, Tuple  # noqa: F401

_TEXT = type(json.loads('"text"'))  # unicode on Python 2.7
_FIELDS = ("building", "floor", "x_m", "y_m", "yaw_deg", "mirror")


def number(value, name):
    # type: (Any, str) -> float
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not abs(value) < 1e15:
        raise ValueError("{} is not a finite number".format(name))
    return float(value)


def label(value, name):
    # type: (Any, str) -> Optional[str]
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, bytes):  # Python 2.7's options and parameters
        value = value.decode("utf-8")
    if value is not None and not isinstance(value, _TEXT):
        raise ValueError("{} is not text".format(name))
    return value or None


class FloorFrame(object):
    """Mirrors the survey's y axis if asked, then turns by the yaw, then shifts."""

    def __init__(self, x_m=0.0, y_m=0.0, yaw_deg=0.0, mirror=False):
        # type: (float, float, float, bool) -> None
        cos, sin = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
        flip = -1 if mirror else 1
        self._matrix = (cos, -sin * flip, sin, cos * flip)
        self._origin_m, self.mirror = (x_m, y_m), mirror

    def yaw_rad(self, heading_rad):
        # type: (float) -> float
        (a, b, c, d), cos, sin = self._matrix, math.cos(heading_rad), math.sin(heading_rad)
        return math.atan2(c * cos + d * sin, a * cos + b * sin)

    def position_m(self, x_m, y_m):
        # type: (float, float) -> Tuple[float, float]
        a, b, c, d = self._matrix
        return a * x_m + b * y_m + self._origin_m[0], c * x_m + d * y_m + self._origin_m[1]

    def in_survey(self, pose):
        # type: (Sequence[float]) -> Tuple[float, float, float]
        """A pose in the map, as x, y and heading in the survey."""
        (a, b, c, d), cos, sin = self._matrix, math.cos(pose[2]), math.sin(pose[2])
        x_m, y_m = pose[0] - self._origin_m[0], pose[1] - self._origin_m[1]
        heading_rad = math.atan2(b * cos + d * sin, a * cos + c * sin)
        return a * x_m + c * y_m, b * x_m + d * y_m, heading_rad

    def covariance_m2(self, cov_m2):
        # type: (Sequence[float]) -> Tuple[float, float, float]
        (a, b, c, d), (xx, xy, yy) = self._matrix, cov_m2
        return (
            a * a * xx + 2 * a * b * xy + b * b * yy,
            a * c * xx + (a * d + b * c) * xy + b * d * yy,
            c * c * xx + 2 * c * d * xy + d * d * yy,
        )


def _entry(fields):
    # type: (Any) -> Tuple[Tuple[Optional[str], Optional[str]], FloorFrame]
    if not isinstance(fields, dict):
        raise ValueError("it is not an object")
    # A misspelt field would otherwise count as zero, and misplace every pose.
    for name in sorted(set(fields) - set(_FIELDS)):
        raise ValueError("{} is not one of {}".format(json.dumps(name), ", ".join(_FIELDS)))
    mirror = fields.get("mirror", False)
    if not isinstance(mirror, bool):
        raise ValueError("mirror is neither true nor false")
    x_m, y_m, yaw_deg = (number(fields.get(name, 0), name) for name in ("x_m", "y_m", "yaw_deg"))
    place = label(fields.get("building"), "building"), label(fields.get("floor"), "floor")
    return place, FloorFrame(x_m, y_m, yaw_deg, mirror)


def read_floor_frames(path):
    # type: (str) -> Dict[Tuple[Optional[str], Optional[str]], FloorFrame]
    """By building and floor. Raises ValueError, naming the file, the entry and the cause."""
    try:
        with open(path, "rb") as stream:
            entries = json.loads(stream.read().decode("utf-8-sig"))
    except EnvironmentError as error:
        raise ValueError("{}: {}".format(path, error.strerror))
    except ValueError as error:
        raise ValueError("{}: not JSON: {}".format(path, error))
    if not isinstance(entries, list) or not entries:
        raise ValueError("{}: must hold a list, with one object for each floor".format(path))
    frames = {}  # type: Dict[Tuple[Optional[str], Optional[str]], FloorFrame]
    for count, fields in enumerate(entries, 1):
        try:
            place, frame = _entry(fields)
            if place in frames:
                raise ValueError("its floor is listed twice")
        except ValueError as error:
            raise ValueError("{}: entry {}: {}".format(path, count, error))
        frames[place] = frame
    return frames
