"""Keeps the device's recent poses, so that a late reading can be weighed where it was taken."""

import bisect
import math
from typing import List, NamedTuple, Optional

from edge.constants import MAX_SPEED_M_S, MOTION_SILENCE_S
from edge.estimator.yaw_check import YawCheck
from edge.scan import ENU, MAX_SWEEP_S, Motion

_JUMP_SLACK_M = 1.0  # a step may exceed the top speed's by this before it is a jump
_FUTURE_SLACK_S = 1.0
_SLOWEST_M_S = 0.2  # slower odometry counts in part as standing
_PAUSE_S = 1.0  # a shorter stop, as between two steps, does not count as standing


class Pose(NamedTuple):
    """The odometry's position at one time."""

    time_s: float
    place_m: complex
    path_m: float  # the distance travelled so far
    frame: int  # counts the jumps and long gaps, after each of which the frame may be another


class Odometry:
    """The last 20 to 30 s of poses, all in one frame."""

    def __init__(self) -> None:
        self.newest: Optional[Motion] = None
        self.yaw_check = YawCheck()
        self._poses: List[Pose] = []
        self._times_s: List[float] = []
        self._stood_s, self._moving_until_s = 0.0, -math.inf

    def add(self, motion: Motion, now_s: float) -> bool:
        """Returns False, and ignores the pose, if it is old, from the future, or not a number."""
        time_s, newest, poses, times_s = motion.time_s, self.newest, self._poses, self._times_s
        finite = math.isfinite(motion.x_m + motion.y_m + motion.yaw_rad)
        if not (finite and time_s <= now_s + _FUTURE_SLACK_S):
            return False
        if newest and time_s <= newest.time_s:
            return False
        path_m, frame = 0.0, 0
        if newest:
            path_m, frame = poses[-1].path_m, poses[-1].frame
            gap_s = time_s - newest.time_s
            step_m = math.hypot(motion.x_m - newest.x_m, motion.y_m - newest.y_m)
            jumped = step_m > MAX_SPEED_M_S * gap_s + _JUMP_SLACK_M
            if jumped or gap_s > MAX_SWEEP_S or motion.frame != newest.frame:
                frame += 1
                self.yaw_check.restart()
                del poses[:], times_s[:]
            else:
                path_m += step_m
                self._moving_until_s += step_m / _SLOWEST_M_S
                self._stood_s = self.stood_s(time_s)
        self._moving_until_s = min(max(self._moving_until_s, time_s), time_s + _PAUSE_S)
        self.newest = motion
        self.yaw_check.add(place_of(motion), motion.yaw_rad)
        poses.append(Pose(time_s, place_of(motion), path_m, frame))
        times_s.append(time_s)
        if time_s - times_s[0] > 3 * MAX_SWEEP_S:
            old = bisect.bisect(times_s, time_s - 2 * MAX_SWEEP_S)
            del poses[:old], times_s[:old]
        return True

    @property
    def has_compass(self) -> bool:
        return self.newest is not None and self.newest.frame == ENU

    def stood_s(self, time_s: float) -> float:
        """The total time for which the odometry has shown no travel, up to `time_s`."""
        return self._stood_s + max(time_s - self._moving_until_s, 0.0) if self.newest else 0.0

    def pose(self, time_s: float) -> Optional[Pose]:
        """The newest pose, or None if poses had stopped coming by `time_s`."""
        live = self._poses and time_s - self._times_s[-1] <= MOTION_SILENCE_S
        return self._poses[-1] if live else None

    def place_at_m(self, time_s: float) -> complex:
        """Interpolates between poses, and extrapolates after the last at its last second's pace."""
        poses, times_s = self._poses, self._times_s
        after = before = bisect.bisect_left(times_s, time_s)
        if after == len(poses):
            after, before = -1, bisect.bisect_left(times_s, times_s[-1] - 1)
        start, end = poses[max(before - 1, 0)], poses[after]
        if start is end:
            return start.place_m
        share = (time_s - start.time_s) / (end.time_s - start.time_s)
        return start.place_m + share * (end.place_m - start.place_m)


def place_of(motion: Motion) -> complex:
    return complex(motion.x_m, motion.y_m)
