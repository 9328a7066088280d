"""Formats the robot's odometry for the localizer, and works out the `map` to `odom` transform."""

import collections
import json
import math

from .geometry import PlanarPose, offset_pose

MYPY = False
if MYPY:
    from typing import Deque, Optional, Sequence, Tuple  # noqa: F401

    from .bridge import MapPose  # noqa: F401

_HISTORY_LENGTH = 2000  # 10 s at 200 Hz
_MAX_GAP_S = 1.0  # odometry that is older than a fix by more than this is not matched with it


class Wheels(object):
    """Holds recent odometry, and its frame's pose in the map. Times are on the readings' clock."""

    def __init__(self, antenna_m, max_age_s):
        # type: (Sequence[float], float) -> None
        self._antenna_m, self._max_age_s = antenna_m, max_age_s
        self._history = collections.deque(maxlen=_HISTORY_LENGTH)  # type: Deque[Tuple]
        self._odom_in_map = None  # type: Optional[PlanarPose]
        self._reading_s = 0.0  # the time of the newest Wi-Fi reading behind that transform

    def add(self, time_s, pose, mirrored):
        # type: (float, Sequence[float], bool) -> bytes
        """Stores a pose of the base. Returns the antenna's as a line for `locate --odometry`."""
        if math.isnan(sum(pose)) or math.isinf(sum(pose)):
            return b""
        self._history.append((time_s, PlanarPose(*pose)))
        x_m, y_m, yaw_rad = offset_pose(pose, *self._antenna_m)
        flip = -1 if mirrored else 1  # in a mirrored survey, left turns are right turns
        fields = {"odom_x_m": x_m, "odom_y_m": flip * y_m, "odom_yaw_rad": flip * yaw_rad}
        return (json.dumps(dict(fields, time_s=time_s)) + "\n").encode()

    def _pose_at(self, time_s):
        # type: (float) -> Optional[PlanarPose]
        """Interpolates the odometry. After its newest sample, that sample is used."""
        after_s, after = time_s, None
        for before_s, before in reversed(self._history):
            if before_s <= time_s:
                break
            after_s, after = before_s, before
        else:
            return None
        if time_s - before_s > _MAX_GAP_S:
            return None
        if after is None:
            return before
        share = (time_s - before_s) / (after_s - before_s)
        turn_rad = (after.yaw_rad - before.yaw_rad + math.pi) % (2 * math.pi) - math.pi
        return PlanarPose(
            before.x_m + share * (after.x_m - before.x_m),
            before.y_m + share * (after.y_m - before.y_m),
            before.yaw_rad + share * turn_rad,
        )

    def place(self, pose):
        # type: (Optional[MapPose]) -> None
        """Places the odometry's frame in the map. Without a pose and a yaw, it becomes unknown."""
        self._odom_in_map = None
        if pose is None or pose.base.yaw_rad is None:
            return
        in_odom = self._pose_at(pose.time_s)
        if in_odom:
            turned = pose.base._replace(yaw_rad=pose.base.yaw_rad - in_odom.yaw_rad)
            self._odom_in_map = offset_pose(turned, -in_odom.x_m, -in_odom.y_m)
            self._reading_s = pose.fix.time_s

    def odom_in_map(self, time_s):
        # type: (float) -> Optional[PlanarPose]
        """The transform expires with its readings, since tf cannot express growing uncertainty."""
        return self._odom_in_map if abs(time_s - self._reading_s) <= self._max_age_s else None
