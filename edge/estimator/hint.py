"""A pose that the user knows, such as a dock's. The readings decide whether it is believed."""

import cmath
import math
from typing import NamedTuple, Optional, Sequence

from edge.constants import DRIFT_M_S
from edge.estimator.odometry import Odometry
from edge.fix import DEGRADED, UNCONFIRMED_POSE, Fix, Reason
from edge.motion.heading import wrapped
from edge.scan import Motion
from edge.site import Floor

HEADING_ERROR_RAD = 0.08  # of a dock, or of an arrow that was drawn with care
# However exact a pose is, readings at one place err by so much in a way that they cannot show.
MIN_DEVIATION_M = 0.5
_UNCONFIRMED = Reason(UNCONFIRMED_POSE, "no readings have confirmed the given pose yet")


class Hint(NamedTuple):
    floors: Sequence[int]  # it is on one of these
    place_m: complex
    heading_rad: Optional[float]
    deviation_m: float  # on each axis
    odometry: Optional[Motion] = None  # an earlier run's pose there, whose frame may live on


class PendingHint:
    """Follows the receiver from the hint until readings can judge it."""

    def __init__(self, hint: Hint, odometry: Odometry) -> None:
        self._hint, self._odometry, self.given_s = hint, odometry, math.inf
        self._start: Optional[Motion] = None  # the odometry's pose at the hint
        self._breaks = 0

    def follow(self, now_s: float) -> None:
        """Before each event. A hint has no time of its own, so it counts from the first."""
        self.given_s = min(self.given_s, now_s)
        pose, newest = self._odometry.pose(now_s), self._odometry.newest
        if pose and newest and not self._start:
            self._start, self._breaks = newest, pose.breaks
            earlier = self._hint.odometry
            # Odometry that has restarted lies near its origin, and knows nothing of the past.
            if earlier and 2 * abs(_place_m(newest) - _place_m(earlier)) < abs(_place_m(newest)):
                self._start = earlier

    def at(self, now_s: float) -> Hint:
        """Where it has led by then. Only odometry can keep its heading."""
        self.follow(now_s)
        hint, start, newest = self._hint, self._start, self._odometry.newest
        pose = self._odometry.pose(now_s)
        if not (start and newest and pose and pose.breaks == self._breaks):
            deviation_m = math.hypot(hint.deviation_m, DRIFT_M_S * (now_s - self.given_s))
            return Hint(hint.floors, hint.place_m, None, deviation_m)
        step_m = _place_m(newest) - _place_m(start)
        if hint.heading_rad is None:
            return Hint(hint.floors, hint.place_m, None, math.hypot(hint.deviation_m, abs(step_m)))
        rotation_rad = hint.heading_rad - start.yaw_rad
        return Hint(
            hint.floors,
            hint.place_m + step_m * cmath.exp(1j * rotation_rad),
            wrapped(rotation_rad + newest.yaw_rad),
            math.hypot(hint.deviation_m, HEADING_ERROR_RAD * abs(step_m)),
        )


def unconfirmed_fix(hint: Hint, floors: Sequence[Floor]) -> Fix:
    building, floor = floors[hint.floors[0]] if len(hint.floors) == 1 else (None, None)
    return Fix(
        None,
        DEGRADED,
        x_m=hint.place_m.real,
        y_m=hint.place_m.imag,
        cov_m2=(hint.deviation_m**2, 0.0, hint.deviation_m**2),
        building=building,
        floor=floor,
        heading_rad=hint.heading_rad,
        heading_var_rad2=None if hint.heading_rad is None else HEADING_ERROR_RAD**2,
    ).because(_UNCONFIRMED)


def _place_m(motion: Motion) -> complex:
    return complex(motion.x_m, motion.y_m)
