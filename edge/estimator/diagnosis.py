"""Learns from the residuals at the fix: the device's offsets, faulty APs, and being elsewhere.

At a single place, none of these can be told from the map's own error there. So lasting evidence is
counted once per *visit* to a place, and is bounded, so that no single place can decide.
"""

import collections
import math
import statistics
from typing import Deque, Dict, FrozenSet, Mapping, NamedTuple, Optional, Tuple

from edge.estimator.estimate import Estimate
from edge.estimator.offsets import OffsetFilter
from edge.estimator.parameters import Parameters
from edge.estimator.sensor_model import MeasuredOffsets, Offset, Residuals, Suspect
from edge.profile import Profile

# Offsets of about this size are no sign of being elsewhere. Levels get more room beside ranges.
_HARMLESS_M, _HARMLESS_DB, _HARMLESS_BESIDE_RANGES_DB = 0.7, 2.5, 4.0
_MAX_UNTRUSTED_M = 2.0  # a larger offset of ranges may come from a faulty AP and a wrong fix

# Any one check may be an outlier, so its fit and misfits are clipped to these.
_MIN_FIT, _MAX_FIT = -8.0, 3.0
_MIN_MISFIT, _MAX_MISFIT = -3.0, 4.5
_USUAL_MISFIT = 0.5  # a visit with a larger misfit raises an AP's suspicion
_MAX_SUSPICION, _MAX_SUSPICION_STEP = 5.0, 1.5
_UNHEARD_DECAY = 0.9  # each check multiplies the misfit of an unheard AP by this

_REMEMBERED_VISITS = 4
_MIN_VISIT_M = 1.0  # the fix of a standing receiver wanders by less
_MOVE_PER_RANGE = 2.0  # a move is seldom longer than this times the ranges' median change


class _VisitStart(NamedTuple):
    """The fix and the ranges with which a visit began."""

    floor: int
    place_m: complex
    ranges_m: Mapping[int, float]

    def apart_m(self, other: "_VisitStart") -> float:
        """A fault can move the fix, so a move counts only as far as the ranges show it too."""
        if self.floor != other.floor:
            return math.inf
        both = self.ranges_m.keys() & other.ranges_m.keys()
        changes_m = [abs(self.ranges_m[at] - other.ranges_m[at]) for at in both] or [math.inf]
        by_ranges_m = _MOVE_PER_RANGE * statistics.median(changes_m)
        return min(abs(self.place_m - other.place_m), by_ranges_m)


class _FaultTest:
    """Finds faulty APs, by their recent misfit plus a suspicion from earlier visits."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.misfits: Dict[Suspect, float] = {}  # running means
        self._suspicions: Dict[Suspect, float] = {}

    def add(self, misfits: Mapping[Suspect, float], gain: float) -> None:
        before = self.misfits
        # Suspects that are no longer heard decay and are dropped, which keeps the table small.
        self.misfits = {
            one: mean * _UNHEARD_DECAY for one, mean in before.items() if abs(mean) > _USUAL_MISFIT
        }
        for suspect, misfit in misfits.items():
            mean, clipped = before.get(suspect, 0.0), min(max(misfit, _MIN_MISFIT), _MAX_MISFIT)
            self.misfits[suspect] = mean + gain * (clipped - mean)

    def end_visit(self, weight: float) -> None:
        gain = self._parameters.suspicion_gain * weight
        for suspect, misfit in self.misfits.items():
            step = min(max(misfit - _USUAL_MISFIT, -_MAX_SUSPICION_STEP), _MAX_SUSPICION_STEP)
            suspicion = min(self._suspicions.pop(suspect, 0.0) + gain * step, _MAX_SUSPICION)
            if suspicion > 0:
                self._suspicions[suspect] = suspicion

    def faulty_aps(self) -> FrozenSet[int]:
        return frozenset(
            ap
            for suspect, misfit in self.misfits.items()
            if misfit + self._suspicions.get(suspect, 0.0) > self._parameters.fault_limit
            for ap in suspect
        )


class Diagnosis:
    """What the checks so far show of the device and the site. It acts from the next scan."""

    def __init__(self, parameters: Parameters, profile: Profile) -> None:
        self._parameters = parameters
        self._offset_filter, self._faults = (
            OffsetFilter(parameters, profile),
            _FaultTest(parameters),
        )
        self.trusted = profile  # the offsets that have held at several places
        # Several are kept, so that a fix that hops between a few places does not count as travel.
        self._visits: Deque[_VisitStart] = collections.deque(maxlen=_REMEMBERED_VISITS)
        self._visit_weight = 0.0  # from 0 to 1, by how far this visit is from the last ones
        self.reset()

    def reset(self) -> None:
        """Forgets the present place, but keeps the trusted offsets and the suspicions."""
        self._end_visit()
        self._measured = MeasuredOffsets()  # running means of the whole offsets
        self.applied = self._offset_filter.likely_here(self._measured)  # is taken off the readings
        self._faults.misfits = {}
        self.left_out: FrozenSet[int] = frozenset()  # the physical APs that seem faulty
        # Running means. The second is lowered by a penalty for offsets that are not yet trusted.
        self._fit = self._penalised_fit = 2 * _MAX_FIT
        self._travel_m = -math.inf
        self.all_clear = False  # the last residuals showed nothing wrong

    def add(self, residuals: Residuals, fix: Estimate, travel_m: float) -> None:
        """Takes the residuals of one check. `travel_m` is the total travel since the reset."""
        self._track_visit(residuals, fix)
        gain = residuals.novelty * running_gain(self._parameters, travel_m - self._travel_m)
        self._travel_m = travel_m

        self._faults.add(residuals.misfits, gain)
        self.left_out = self._faults.faulty_aps()

        pairs = zip(self._measured, _shifted(residuals.offsets, self.applied, +1))
        self._measured = MeasuredOffsets(*(_blended(old, new, gain) for old, new in pairs))
        penalty = self._offset_penalty()
        self._fit += gain * (max(residuals.fit, _MIN_FIT) - self._fit)
        self._penalised_fit += gain * (bounded_fit(residuals.fit, penalty) - self._penalised_fit)
        levels_fit_nowhere = residuals.fit < 0 and not residuals.offsets.ranges
        if levels_fit_nowhere or not self._offset_filter.is_possible(self._measured):
            self._measured = MeasuredOffsets()
        self.applied = self._offset_filter.likely_here(self._measured)

        worst_misfit = max([0.0, *residuals.misfits.values(), *self._faults.misfits.values()])
        self.all_clear = (
            self.applied == self.trusted
            and not penalty
            and worst_misfit < _USUAL_MISFIT
            and min(residuals.fit, self._penalised_fit) > self._parameters.half_blur_fit
        )

    @property
    def elsewhere(self) -> bool:
        """Whether the receiver is probably outside the surveyed area."""
        return self._penalised_fit < 0

    @property
    def misfit_share(self) -> float:
        """Goes from 0 where the readings fit well, to 1 where they fit badly."""
        return (1 - math.tanh((self._fit - self._parameters.half_blur_fit) / 2)) / 2

    def untrusted_offsets(self, ranges_hold: bool) -> Optional[Profile]:
        """The offsets that make the readings fit, if they are too large to be trusted yet."""
        untrusted_m = abs(self.applied.range_offset_m - self.trusted.range_offset_m)
        if ranges_hold and untrusted_m > _MAX_UNTRUSTED_M:
            return self.applied
        if not (self.elsewhere and self._offset_penalty()):
            return None
        pairs = zip(self._measured, self.trusted)
        return Profile(*(offset.mean if offset else trusted for offset, trusted in pairs))

    def _offset_penalty(self) -> float:
        return offset_penalty(_shifted(self._measured, self.trusted, -1))

    def _track_visit(self, residuals: Residuals, fix: Estimate) -> None:
        """Starts a new visit if the fix is clearly away from where the last ones began."""
        here = _VisitStart(fix.floor, fix.place_m, residuals.ranges_m)
        apart_m = min(map(here.apart_m, self._visits), default=math.inf)
        xx_m2, _, yy_m2 = fix.cov_m2
        spread_m = math.sqrt(xx_m2 + yy_m2) / 2
        if apart_m > max(spread_m, _MIN_VISIT_M):
            self._end_visit()
            self._visits.append(here)
            self._visit_weight = min(apart_m / max(residuals.visit_m, spread_m), 1.0)

    def _end_visit(self) -> None:
        weight, self._visit_weight = self._visit_weight, 0.0
        if not weight:
            return
        learned = self._offset_filter.add_place(self._measured, weight)
        # An offset from only three ranges is applied, but is not trusted.
        if not (self._measured.ranges and self._measured.ranges.checked):
            learned = learned._replace(range_offset_m=self.trusted.range_offset_m)
        self.trusted = learned
        self._faults.end_visit(weight)


def offset_penalty(offsets: Tuple[Optional[Offset], Optional[Offset]]) -> float:
    """The log likelihood ratio for being outside the survey, from offsets that are unexplained."""
    ranges, levels = offsets
    log_ratio = 0.0
    if ranges:
        log_ratio += max(ranges.mean**2 / (ranges.variance + _HARMLESS_M**2) / 2 - 1, 0)
    if levels and levels.mean < 0:  # outside the survey, levels are fainter and never louder
        harmless_db = _HARMLESS_BESIDE_RANGES_DB if ranges else _HARMLESS_DB
        log_ratio += max(levels.mean**2 / (levels.variance + harmless_db**2) / 2 - 1, 0)
    return log_ratio


def running_gain(parameters: Parameters, moved_m: float) -> float:
    """A check's weight in the running means, after moving this far since the last check."""
    return max(parameters.residual_gain, -math.expm1(-moved_m / parameters.visit_length_m))


def bounded_fit(fit: float, penalty: float) -> float:
    return max(min(fit, _MAX_FIT) - penalty, _MIN_FIT)


def _blended(old: Optional[Offset], new: Optional[Offset], gain: float) -> Optional[Offset]:
    """The moments of a mixture of the two, whose variance is large if they disagree."""
    if not (old and new) or old.checked != new.checked:
        return new
    change = new.mean - old.mean
    variance = (1 - gain) * (old.variance + gain * change**2) + gain * new.variance
    return Offset(old.mean + gain * change, variance, new.checked)


def _shifted(offsets: MeasuredOffsets, by: Profile, sign: int) -> MeasuredOffsets:
    pairs = zip(offsets, by)
    return MeasuredOffsets(
        *(one and one._replace(mean=one.mean + sign * shift) for one, shift in pairs)
    )
