"""The robot's odometry: what the localizer is given of it, and where its frame lies in the map."""

import collections
import json
import math

from .geometry import frame_between, moved

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Deque, Optional, Sequence, Tuple  # noqa: F401

    from .bridge import Pose  # noqa: F401
    from .geometry import Planar  # noqa: F401

_KEPT = 2000  # 10 s at 200 Hz
_MAX_GAP_S = 1.0


class Wheels(object):
    """Every time is on the readings' clock."""

    def __init__(self, antenna_m, hold_s):
        # type: (Sequence[float], float) -> None
        self._antenna_m, self._hold_s = antenna_m, hold_s
        self._poses = collections.deque(maxlen=_KEPT)  # type: Deque[Tuple[float, Planar]]
        self._in_map = None  # type: Optional[Planar]
        self._read_s = 0.0  # of the newest reading behind that

    def add(self, time_s, pose, mirrored):
        # type: (float, Planar, bool) -> bytes
        """The line for `locate --odometry`, which follows the point whose motion it is given."""
        if not abs(sum(pose)) < float("inf"):
            return b""
        self._poses.append((time_s, pose))
        x_m, y_m, yaw_rad = moved(pose, self._antenna_m)
        flip = -1 if mirrored else 1  # in a mirrored survey, left turns are right turns
        fields = {"odom_x_m": x_m, "odom_y_m": flip * y_m, "odom_yaw_rad": flip * yaw_rad}
        return (json.dumps(dict(fields, time_s=time_s)) + "\n").encode()

    def _pose_at(self, time_s):
        # type: (float) -> Optional[Planar]
        later = None
        for earlier in reversed(self._poses):
            if earlier[0] <= time_s:
                break
            later = earlier
        else:
            return None
        if time_s - earlier[0] > _MAX_GAP_S:
            return None
        if later is None:
            return earlier[1]
        share = (time_s - earlier[0]) / (later[0] - earlier[0])
        (x_m, y_m, yaw_rad), (next_x_m, next_y_m, next_rad) = earlier[1], later[1]
        turn_rad = (next_rad - yaw_rad + math.pi) % (2 * math.pi) - math.pi
        x_m, y_m = x_m + share * (next_x_m - x_m), y_m + share * (next_y_m - y_m)
        return x_m, y_m, yaw_rad + share * turn_rad

    def place(self, pose):
        # type: (Optional[Pose]) -> None
        """Places the odometry's frame by this pose. Without a heading, its place is unknown."""
        self._in_map = None
        if pose and pose.yaw_rad is not None:
            driven = self._pose_at(pose.time_s)
            if driven:
                self._in_map = frame_between((pose.x_m, pose.y_m, pose.yaw_rad), driven)
                self._read_s = pose.read_s

    def in_map(self, time_s):
        # type: (float) -> Optional[Planar]
        """`map` to `odom`. It lapses, since a transform cannot say how unsure it is."""
        return self._in_map if abs(time_s - self._read_s) <= self._hold_s else None
