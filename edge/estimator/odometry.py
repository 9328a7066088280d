"""The device's recent poses, so that a late reading can be put where it was taken."""

import bisect
import math
from typing import List, NamedTuple, Optional

from edge.constants import MAX_SPEED_M_S, MOTION_SILENCE_S
from edge.estimator.yaw_check import YawCheck
from edge.scan import ENU, MAX_SWEEP_S, Motion

_SLACK_M, _SLACK_S = 1.0, 1.0
_SLOWEST_M_S = 0.2  # slower odometry counts in part as standing
_PAUSE_S = 1.0  # that is not yet standing, as between two steps


class Pose(NamedTuple):
    time_s: float
    place_m: complex
    path_m: float  # the distance travelled
    breaks: int  # jumps and long gaps so far, after each of which the frame may be another


class Odometry:
    def __init__(self) -> None:
        self.newest: Optional[Motion] = None
        self.yaw = YawCheck()
        self._poses: List[Pose] = []
        self._times_s: List[float] = []
        self._stood_s, self._moving_until_s = 0.0, -math.inf

    def add(self, motion: Motion, now_s: float) -> bool:
        """False for a pose that is old, from the future, or not a number."""
        time_s, x_m, y_m, yaw_rad, frame = motion
        newest, poses, times_s = self.newest, self._poses, self._times_s
        if not math.isfinite(x_m + y_m + yaw_rad) or not time_s <= now_s + _SLACK_S:
            return False
        if newest and time_s <= newest.time_s:
            return False
        path_m, breaks = poses[-1][2:] if poses else (0.0, 0)
        if newest:
            gap_s, step_m = time_s - newest.time_s, math.hypot(x_m - newest.x_m, y_m - newest.y_m)
            jumped = step_m > MAX_SPEED_M_S * gap_s + _SLACK_M
            if jumped or gap_s > MAX_SWEEP_S or frame != newest.frame:
                breaks += 1
                self.yaw.restart()
                del poses[:], times_s[:]
            else:
                path_m += step_m
                self._moving_until_s += step_m / _SLOWEST_M_S
                self._stood_s = self.stood_s(time_s)
        self._moving_until_s = min(max(self._moving_until_s, time_s), time_s + _PAUSE_S)
        self.newest = motion
        self.yaw.add(complex(x_m, y_m), yaw_rad)
        poses.append(Pose(time_s, complex(x_m, y_m), path_m, breaks))
        times_s.append(time_s)
        if time_s - times_s[0] > 3 * MAX_SWEEP_S:
            old = bisect.bisect(times_s, time_s - 2 * MAX_SWEEP_S)
            del poses[:old], times_s[:old]
        return True

    @property
    def compass(self) -> bool:
        return self.newest is not None and self.newest.frame == ENU

    def stood_s(self, time_s: float) -> float:
        """For how long in all it has shown no travel by then."""
        return self._stood_s + max(time_s - self._moving_until_s, 0.0) if self.newest else 0.0

    def pose(self, time_s: float) -> Optional[Pose]:
        """The newest, unless the poses had stopped by then."""
        live = self._poses and time_s - self._times_s[-1] <= MOTION_SILENCE_S
        return self._poses[-1] if live else None

    def place_at_m(self, time_s: float) -> complex:
        """Before the first pose it is that one. After the last, the last second's pace goes on."""
        poses, times_s = self._poses, self._times_s
        at = bisect.bisect_left(times_s, time_s)
        if at == len(poses):
            one, other = poses[max(bisect.bisect_left(times_s, times_s[-1] - 1) - 1, 0)], poses[-1]
        else:
            one, other = poses[max(at - 1, 0)], poses[at]
        if one is other:
            return one.place_m
        share = (time_s - one.time_s) / (other.time_s - one.time_s)
        return one.place_m + share * (other.place_m - one.place_m)
