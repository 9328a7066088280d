"""The device's recent poses, so that a late reading can be put where it was taken."""

import bisect
import math
from typing import List, NamedTuple, Optional

from edge.constants import MAX_SPEED_M_S, MOTION_SILENCE_S
from edge.scan import MAX_SWEEP_S, Motion

_SLACK_M, _SLACK_S = 1.0, 1.0


class Pose(NamedTuple):
    time_s: float
    x_m: float
    y_m: float
    path_m: float  # the distance travelled


class Odometry:
    def __init__(self) -> None:
        self.newest: Optional[Motion] = None
        self.breaks = 0  # jumps and long gaps, after each of which the frame may be another
        self._poses: List[Pose] = []

    def add(self, motion: Motion, now_s: float) -> None:
        """Ignores a pose that is old, from the future, or not a number."""
        time_s, x_m, y_m, yaw_rad, frame = motion
        newest, poses = self.newest, self._poses
        if not math.isfinite(x_m + y_m + yaw_rad) or not time_s <= now_s + _SLACK_S:
            return
        if newest and time_s <= newest.time_s:
            return
        path_m = poses[-1].path_m if poses else 0.0
        if newest:
            gap_s, step_m = time_s - newest.time_s, math.hypot(x_m - newest.x_m, y_m - newest.y_m)
            jumped = step_m > MAX_SPEED_M_S * gap_s + _SLACK_M
            if jumped or gap_s > MAX_SWEEP_S or frame != newest.frame:
                self.breaks += 1
                poses.clear()
            else:
                path_m += step_m
        self.newest = motion
        poses.append(Pose(time_s, x_m, y_m, path_m))
        if time_s - poses[0].time_s > 3 * MAX_SWEEP_S:
            del poses[: bisect.bisect(poses, (time_s - 2 * MAX_SWEEP_S,))]

    def live(self, time_s: float) -> bool:
        return bool(self._poses) and time_s - self._poses[-1].time_s <= MOTION_SILENCE_S

    @property
    def pose(self) -> Pose:
        return self._poses[-1]

    def pose_at(self, time_s: float) -> Pose:
        """Before the first pose it is that one. After the last, the last second's pace goes on."""
        poses = self._poses
        at = bisect.bisect(poses, (time_s,))
        if at == len(poses):
            one, other = poses[max(bisect.bisect(poses, (poses[-1].time_s - 1,)) - 1, 0)], poses[-1]
        else:
            one, other = poses[max(at - 1, 0)], poses[at]
        if one is other:
            return one
        share = (time_s - one.time_s) / (other.time_s - one.time_s)
        return Pose(*[a + share * (b - a) for a, b in zip(one, other)])
