"""Detects odometry whose yaw runs clockwise or is in degrees, by comparing it with the track.

Only turns are compared, since a robot may face any way while it drives. A turn that fits neither
the yaw nor those two mistakes comes from a robot that drives sideways.
"""

import cmath
import math
from typing import NamedTuple, Optional

from edge.motion.heading import wrapped

_CHORD_M = 0.3  # the course is measured over this distance
_TURN_RAD = 0.7  # a change of course that starts a new leg
_TOLERANCE_RAD = 0.35
# A right-angle turn into reverse looks like a clockwise yaw, but robots seldom reverse for long.
_PROOF_M, _MAX_EVIDENCE_M = 3.0, 10.0
_MAX_CREDIT_M = 100.0  # a yaw that has long been right is not soon doubted


class _Chord(NamedTuple):
    """The direction of a short piece of the track, and the yaw at its end."""

    course_rad: float
    yaw_rad: float


def _verdict(before: _Chord, after: _Chord) -> int:
    """Returns 1 if only a mistaken yaw explains this turn, 0 if it cannot tell, or else -1."""
    turn_rad, yawed_rad = after.course_rad - before.course_rad, after.yaw_rad - before.yaw_rad
    error_rad = abs(wrapped(turn_rad - yawed_rad))
    if_clockwise_rad = abs(wrapped(turn_rad + yawed_rad))
    if_mistaken_rad = min(if_clockwise_rad, abs(wrapped(turn_rad - math.radians(yawed_rad))))
    if abs(error_rad - if_mistaken_rad) < _TOLERANCE_RAD:
        return 0
    return 1 if if_mistaken_rad < min(error_rad, _TOLERANCE_RAD) else -1


class YawCheck:
    """Splits the track into straight legs, and sums the evidence of the turns between them."""

    def __init__(self) -> None:
        self._evidence_m = 0.0  # the distance driven after wrong turns, less that after right ones
        self.restart()

    def restart(self) -> None:
        """Call this when the poses change frame, since they may now come from another source."""
        self._evidence_m = max(self._evidence_m, 0.0)
        self._from_m: Optional[complex] = None
        self._leg: Optional[_Chord] = None  # the first chord of this leg
        self._leg_m = self._counts_for_m = 0.0
        self._before: Optional[_Chord] = None  # the previous leg's, for one chord after a turn
        self._verdict = 0  # on the last turn

    @property
    def contradicted(self) -> bool:
        return self._evidence_m > _PROOF_M

    @property
    def doubtful(self) -> bool:
        """Whether the yaw is contradicted, or may be so after a few more metres."""
        return self.contradicted or (
            self._verdict > 0 and self._counts_for_m > 0 and self._evidence_m > 0
        )

    def add(self, place_m: complex, yaw_rad: float) -> None:
        self._from_m = place_m if self._from_m is None else self._from_m
        length_m, course_rad = cmath.polar(place_m - self._from_m)
        if length_m < _CHORD_M:
            return
        chord = _Chord(course_rad, yaw_rad)
        self._from_m, self._leg = place_m, self._leg or chord
        if self._before:  # the chord that showed this turn may have cut its corner
            self._leg = chord
            self._verdict, self._before = _verdict(self._before, chord), None
        elif abs(wrapped(course_rad - self._leg.course_rad)) > _TURN_RAD:
            self._verdict, self._before = _verdict(self._leg, chord), self._leg
            self._counts_for_m, self._leg_m = self._leg_m, 0.0
        # A turn counts for the shorter of its two legs.
        counted_m = min(length_m, self._counts_for_m)
        self._leg_m, self._counts_for_m = self._leg_m + length_m, self._counts_for_m - counted_m
        evidence_m = self._evidence_m + self._verdict * counted_m
        self._evidence_m = min(max(evidence_m, -_MAX_CREDIT_M), _MAX_EVIDENCE_M)
