"""A pose that the user knows, such as a dock's. The readings decide whether it is believed."""

import cmath
import math
from typing import List, NamedTuple, Optional, Sequence

from edge.bundle.archive import Bundle
from edge.constants import DRIFT_M_S
from edge.estimator.odometry import Odometry
from edge.fix import DEGRADED, UNCONFIRMED_POSE, Fix, Reason
from edge.motion.heading import wrapped
from edge.scan import Motion

HEADING_ERROR_RAD = 0.08  # of a dock, or of an arrow that was drawn with care
# However exact a pose is, readings at one place err by so much in a way that they cannot show.
MIN_DEVIATION_M = 0.5
_STILL_M, _DRIVE_M = 0.02, 0.3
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
        self.given, self._odometry, self.given_s = hint, odometry, math.inf
        self._starts: List[Motion] = []  # what the odometry's pose at the hint may have been
        self._breaks = 0

    def follow(self, now_s: float) -> None:
        """Before each event. A hint has no time of its own, so it counts from the first."""
        self.given_s = min(self.given_s, now_s)
        pose, newest = self._odometry.pose(now_s), self._odometry.newest
        if pose and newest and not self._starts:
            self._starts, self._breaks = _starts(self.given.odometry, newest), pose.breaks

    def at(self, now_s: float) -> List[Hint]:
        """Where it may have led by then. Only odometry can keep its heading."""
        self.follow(now_s)
        hint, newest, pose = self.given, self._odometry.newest, self._odometry.pose(now_s)
        if newest and pose and pose.breaks == self._breaks:
            return [_led(hint, start, newest) for start in self._starts]
        deviation_m = math.hypot(hint.deviation_m, DRIFT_M_S * (now_s - self.given_s))
        return [Hint(hint.floors, hint.place_m, None, deviation_m)]


def _starts(earlier: Optional[Motion], first: Motion) -> List[Motion]:
    """Since an earlier run, the odometry may have begun just now, run on, or begun at the hint."""
    if not earlier or abs(_place_m(first)) < _STILL_M:
        return [first]
    if abs(_place_m(first) - _place_m(earlier)) < _STILL_M:
        return [earlier]
    return [first, earlier, Motion(0.0, 0.0, 0.0, 0.0)]


def _led(hint: Hint, start: Motion, end: Motion) -> Hint:
    step_m = _place_m(end) - _place_m(start)
    if hint.heading_rad is None:
        return Hint(hint.floors, hint.place_m, None, math.hypot(hint.deviation_m, abs(step_m)))
    rotation_rad = hint.heading_rad - start.yaw_rad
    return Hint(
        hint.floors,
        hint.place_m + step_m * cmath.exp(1j * rotation_rad),
        wrapped(rotation_rad + end.yaw_rad),
        math.hypot(hint.deviation_m, HEADING_ERROR_RAD * abs(step_m)),
    )


def common_heading_rad(hints: Sequence[Hint]) -> Optional[float]:
    """The first one's, unless another differs from it."""
    first, *others = (hint.heading_rad for hint in hints)
    if first is None:
        return None
    apart_rad = [abs(wrapped(other - first)) for other in others if other is not None]
    return first if max(apart_rad, default=0.0) < 2 * HEADING_ERROR_RAD else None


class HeadingTrial:
    """A hint's heading is untested until scans have followed a drive along it."""

    def __init__(self) -> None:
        self._moved_m = self._scanned_m = 0j  # in the odometry's frame, since the hint
        self._started, self._tested_m = False, 0.0

    def starts_with(self, step_m: complex) -> bool:
        """Notes a move. True once, when the drive begins."""
        self._moved_m += step_m
        was, self._started = self._started, self._started or abs(self._moved_m) > _DRIVE_M
        return self._started and not was

    def note_scan(self) -> None:
        self._scanned_m, self._tested_m = self._moved_m, max(self._tested_m, abs(self._moved_m))

    def blind_m(self, ahead_m: complex, within_m: float) -> float:
        """How far it has led since the last scan, in a direction that may be any."""
        return abs(self._moved_m + ahead_m - self._scanned_m) * (self._tested_m < within_m)


def unconfirmed_fix(hint: Hint, bundle: Bundle) -> Fix:
    building, floor, zones = None, None, None
    if len(hint.floors) == 1:
        (building, floor), zones = bundle.floors[hint.floors[0]], bundle.zones[hint.floors[0]]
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
        zone=zones.name_at(hint.place_m) if zones else None,
    ).because(_UNCONFIRMED)


def _place_m(motion: Motion) -> complex:
    return complex(motion.x_m, motion.y_m)
