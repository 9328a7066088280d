"""One hypothesis of the floor and the place, and of whether the device's motion can be believed.

A filter that ignores motion always runs. Beside it, filters that follow the motion compete with it
for the measurements. So bad motion can do little harm: the fix falls back on Wi-Fi's own.
"""

import math
from typing import List, NamedTuple, Optional, Tuple

from edge.constants import (
    COMPASS_NOISE,
    LOOSE_NOISE,
    MOTION_FAULTS_PER_S,
    MOTION_LOG_ODDS,
    MOTION_SCRUTINY,
    OUTLIER_BOUND,
    TAIL_DEGREES,
    USUAL_INNOVATION,
    WHEEL_NOISE,
    MotionNoise,
)
from edge.estimator.kalman import FreeKalman, Innovation, OdometryKalman
from edge.estimator.odometry import Odometry, Pose
from edge.estimator.position import Position, blend
from edge.features.rolling import MIN_STEP_S
from edge.scan import ENU

_GATE = USUAL_INNOVATION + OUTLIER_BOUND


class Measurement(NamedTuple):
    source: int
    position: Position
    time_s: float  # when its readings were taken
    lead_s: float = 0.0  # they are those of where a walker will be this much later


class Reckoned(NamedTuple):
    position: Position
    rotation_rad: float  # from the odometry's frame to the floor's
    rotation_var_rad2: float


def _log_density(source: int, innovation: Innovation) -> float:
    """Student's t. A Gaussian wide enough for the tails would forgive a drift of metres."""
    spread = 2 * MOTION_SCRUTINY[source] * innovation.distance / TAIL_DEGREES
    return innovation.log_height - (TAIL_DEGREES / 2 + 1) * math.log1p(spread)


class Track:
    def __init__(
        self, floor: int, charge: float, odometry: Odometry, east_rad: Optional[float]
    ) -> None:
        self.floor, self.weight, self.charge = floor, 0.0, charge
        self._odometry, self._east_rad = odometry, east_rad
        self._free: Optional[FreeKalman] = None  # until a measurement has a position
        self._followers: List[OdometryKalman] = []
        self._log_odds: List[float] = []  # of each, against the free filter
        self._pose, self._breaks = Pose(0, 0, 0, 0), odometry.breaks
        self._judged_s = 0.0

    def position(self, time_s: float) -> Optional[Position]:
        """By Wi-Fi alone."""
        if not self._free:
            return None
        self._free.predict(time_s)
        return self._free.position

    def see(self, time_s: float, seen: Measurement) -> float:
        """Returns what the measurement costs this track; at the bound, it was ignored."""
        source, position, seen_s, _ = seen
        gate = _GATE if self._free else math.inf
        free = self._free = self._free or FreeKalman(time_s, position)
        free.predict(time_s)
        moving = self._odometry.newest is not None
        following = moving and self._follow(time_s)
        innovation = free.correct(source, position, seen_s - time_s, gate)
        if innovation.distance > gate:
            return OUTLIER_BOUND
        if following:
            self._judge_motion(time_s, seen, innovation)
        elif moving:
            self._follow(time_s)
        excess = innovation.distance - USUAL_INNOVATION
        return excess if excess > 0 and gate < math.inf else 0.0

    def _judge_motion(self, time_s: float, seen: Measurement, free: Innovation) -> None:
        source, position, seen_s, lead_s = seen
        # However well it has done, motion may have gone wrong since it was last judged.
        gap_s, self._judged_s = time_s - self._judged_s, time_s
        bound = max(-math.log(MOTION_FAULTS_PER_S * max(gap_s, MIN_STEP_S)), MOTION_LOG_ODDS)
        excess = max(max(self._log_odds) - bound, 0) + _log_density(source, free)
        then, now, newest = (
            self._odometry.pose_at(seen_s + lead_s),
            self._pose,
            self._odometry.newest,
        )
        assert newest
        step_m = complex(then.x_m - now.x_m, then.y_m - now.y_m)
        for at, follower in enumerate(self._followers):
            follower.face(newest.yaw_rad)
            innovation = follower.correct(source, position, step_m, _GATE)
            self._log_odds[at] += _log_density(source, innovation) - excess
        if max(self._log_odds) < -bound:
            self._start(-MOTION_LOG_ODDS)

    def reckon(self, now_s: float) -> Optional[Reckoned]:
        """At the odometry's newest pose, while that can be believed."""
        if not self._follow(now_s) or max(self._log_odds) < 0:
            return None
        (one, other), (odds, other_odds) = self._followers, self._log_odds
        share = 1 / (1 + math.exp(min(odds - other_odds, 50)))
        return Reckoned(
            blend(one.position, other.position, share), *(other if share > 0.5 else one).rotation
        )

    def _follow(self, time_s: float) -> bool:
        """Moves the followers to the newest pose, and starts them if need be."""
        odometry = self._odometry
        if not odometry.live(time_s) or not self._free or not self._free.placed:
            return False
        if not self._followers or self._breaks != odometry.breaks:
            self._start(MOTION_LOG_ODDS if self._breaks == odometry.breaks else -MOTION_LOG_ODDS)
        old, new = self._pose, odometry.pose
        if new != old:
            for follower in self._followers:
                follower.predict(
                    complex(new.x_m - old.x_m, new.y_m - old.y_m), abs(new.path_m - old.path_m)
                )
            self._pose = new
        return True

    def _start(self, log_odds: float) -> None:
        free, odometry = self._free, self._odometry
        assert free and odometry.newest
        kinds: Tuple[Tuple[MotionNoise, Optional[float]], ...] = (
            (WHEEL_NOISE, None),
            (LOOSE_NOISE, None),
        )
        if odometry.newest.frame == ENU and self._east_rad is not None:
            kinds = (COMPASS_NOISE, self._east_rad), (LOOSE_NOISE, None)
        self._followers = [OdometryKalman(free, *kind) for kind in kinds]
        self._log_odds, self._judged_s = [log_odds, log_odds - MOTION_LOG_ODDS], free.time_s
        self._pose, self._breaks = odometry.pose_at(free.time_s), odometry.breaks
