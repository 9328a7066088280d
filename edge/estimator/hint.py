"""A pose that the user gives, such as a dock's. It is used only if the readings agree with it."""

import cmath
import math
from typing import List, NamedTuple, Optional, Sequence

import numpy as np

from edge.bundle.archive import Bundle
from edge.constants import DRIFT_M_S
from edge.estimator.odometry import Odometry, place_of
from edge.estimator.particles import Particles, squared
from edge.fix import DEGRADED, UNCONFIRMED_POSE, Fix, Reason
from edge.motion.heading import wrapped
from edge.scan import Motion

HEADING_ERROR_RAD = 0.08  # the deviation of a dock's heading, or of a carefully drawn arrow
# Readings at any one place have a bias of about this size, so no pose counts as more exact.
MIN_DEVIATION_M = 0.5
_STILL_M = 0.02  # a device whose odometry moved less has stood still
_DRIVE_M = 0.3  # a device whose odometry moved more has begun to drive
# The odds of a hint that agrees fully. They are below 9, so a hint alone cannot make a fix `ok`.
_MAX_ODDS = 3.0
_MIN_AGREEMENT = 0.04  # this is also about how often a correct hint is rejected
_UNCONFIRMED = Reason(UNCONFIRMED_POSE, "no readings have confirmed the given pose yet")


class Hint(NamedTuple):
    """A given pose and its uncertainty."""

    floors: Sequence[int]  # the receiver is on one of these
    place_m: complex
    heading_rad: Optional[float]
    deviation_m: float  # on each axis
    # The odometry's pose when the hint was saved. It applies if the odometry has not restarted.
    odometry: Optional[Motion] = None


class PendingHint:
    """Moves a hint along with the odometry until there are readings to judge it."""

    def __init__(self, hint: Hint, odometry: Odometry) -> None:
        self.given, self._odometry = hint, odometry
        self.given_s = math.inf
        self.offer_until_s = math.inf  # later readings may no longer accept the hint
        self._starts: List[Motion] = []  # the odometry's possible poses at the hint
        self._frame = 0

    def follow(self, now_s: float) -> None:
        """Call this before each event. A hint has no time, so it takes the first event's."""
        self.given_s = min(self.given_s, now_s)
        pose, newest = self._odometry.pose(now_s), self._odometry.newest
        if pose and newest and not self._starts:
            self._starts, self._frame = _possible_starts(self.given.odometry, newest), pose.frame

    def at(self, now_s: float) -> List[Hint]:
        """The poses that the receiver may have reached. Without odometry the heading is lost."""
        self.follow(now_s)
        hint, newest, pose = self.given, self._odometry.newest, self._odometry.pose(now_s)
        if newest and pose and pose.frame == self._frame:
            return [_moved(hint, start, newest) for start in self._starts]
        deviation_m = math.hypot(hint.deviation_m, DRIFT_M_S * (now_s - self.given_s))
        return [Hint(hint.floors, hint.place_m, None, deviation_m)]


def _possible_starts(earlier: Optional[Motion], first: Motion) -> List[Motion]:
    """Since an earlier run, the odometry may have restarted now, run on, or begun at the hint."""
    if not earlier or abs(place_of(first)) < _STILL_M:
        return [first]
    if abs(place_of(first) - place_of(earlier)) < _STILL_M:
        return [earlier]
    return [first, earlier, Motion(0.0, 0.0, 0.0, 0.0)]


def _moved(hint: Hint, start: Motion, end: Motion) -> Hint:
    step_m = place_of(end) - place_of(start)
    if hint.heading_rad is None:
        return Hint(hint.floors, hint.place_m, None, math.hypot(hint.deviation_m, abs(step_m)))
    rotation_rad = hint.heading_rad - start.yaw_rad
    return Hint(
        hint.floors,
        hint.place_m + step_m * cmath.exp(1j * rotation_rad),
        wrapped(rotation_rad + end.yaw_rad),
        math.hypot(hint.deviation_m, HEADING_ERROR_RAD * abs(step_m)),
    )


class HintMatch(NamedTuple):
    """The hint that agrees best with the particles."""

    hint: Hint  # has a heading only if every hint that agrees has about the same one
    floor: int
    odds: float  # that a particle moves towards the hint
    gain: float  # the Kalman gain of that move


def match_hints(
    hints: Sequence[Hint], particles: Particles, weight: np.ndarray, blur_m: float
) -> Optional[HintMatch]:
    """Compares the result of `PendingHint.at` with the particles. Returns None if none agrees."""
    floor = max(hints[0].floors, key=lambda one: weight.dot(particles.floor == one))
    weight = weight * (particles.floor == floor)
    chance = float(weight.sum()) + 1e-30
    mean_m = complex(weight.dot(particles.place_m)) / chance
    spread_m2 = float(weight.dot(squared(particles.place_m - mean_m))) / chance / 2 + blur_m**2

    def agreement(hint: Hint) -> float:
        variance_m2 = spread_m2 + hint.deviation_m**2
        return chance * math.exp(-(abs(hint.place_m - mean_m) ** 2) / variance_m2 / 2)

    agreeing = [hint for hint in hints if agreement(hint) >= _MIN_AGREEMENT]
    if not agreeing:
        return None
    best = max(agreeing, key=agreement)._replace(heading_rad=_common_heading_rad(agreeing))
    gain = spread_m2 / (spread_m2 + best.deviation_m**2)
    return HintMatch(best, floor, _MAX_ODDS * agreement(best), gain)


def _common_heading_rad(hints: Sequence[Hint]) -> Optional[float]:
    first, *others = (hint.heading_rad for hint in hints)
    if first is None:
        return None
    apart_rad = [abs(wrapped(other - first)) for other in others if other is not None]
    return first if max(apart_rad, default=0.0) < 2 * HEADING_ERROR_RAD else None


class HeadingTrial:
    """Tracks how far scans have followed a drive along a hint's heading, which tests it."""

    def __init__(self) -> None:
        self._moved_m = self._at_last_scan_m = 0j  # from the hint, in the odometry's frame
        self._driving, self._tested_m = False, 0.0

    def add_step(self, step_m: complex) -> bool:
        """Returns True for the one step with which the drive begins."""
        self._moved_m += step_m
        begins = not self._driving and abs(self._moved_m) > _DRIVE_M
        self._driving = self._driving or begins
        return begins

    def note_scan(self) -> None:
        self._at_last_scan_m = self._moved_m
        self._tested_m = max(self._tested_m, abs(self._moved_m))

    def untested_m(self, ahead_m: complex, within_m: float) -> float:
        """The travel since the last scan, which may be in any direction until the trial is over."""
        if self._tested_m >= within_m:
            return 0.0
        return abs(self._moved_m + ahead_m - self._at_last_scan_m)


def unconfirmed_fix(hint: Hint, bundle: Bundle) -> Fix:
    """The `degraded` fix that shows a hint before any readings have come."""
    building, floor, zones = None, None, None
    if len(hint.floors) == 1:
        (index,) = hint.floors
        (building, floor), zones = bundle.floors[index], bundle.zones[index]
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
