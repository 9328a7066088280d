"""What the residuals at the fix show: the device's offsets, faulty APs, and being elsewhere.

At one place none of these can be told from that place's own error. So what is kept for later is
counted once for each place that is visited, and no one place can decide it.
"""

import collections
import math
import statistics
from typing import Deque, Dict, FrozenSet, Mapping, NamedTuple, Optional, Sequence

import numpy as np

from edge.estimator.evidence import Offset, Residuals, Suspect
from edge.estimator.filter import Estimate
from edge.estimator.parameters import Parameters
from edge.estimator.profile import Profile

# Each is for ranges in metres, and for levels in dB.
_DEVICE_DEVIATION = (2.5, 6.0)  # between one device and another
_MAX_OFFSET = (6.5, 12.0)  # more is another floor's doing, or the outdoors'
_PLACE_DEVIATION = (0.3, 1.5)  # of an error that all APs share around one place
# A deviation that says little of being elsewhere. Ranges that fit leave levels less to say.
_HARMLESS, _HARMLESS_BESIDE_RANGES = (0.7, 2.5), (0.7, 4.0)
_SAME_SHARE = 0.3  # of other devices, that have one of the two offsets in common
_BINS = (65, 25)
_TRUSTED_CHANCE = 0.9
_MAX_UNTRUSTED_M = 2.0  # a larger offset of ranges may be a faulty AP's, with the fix far off
_PRESENT_BOUND = 12.0  # on what a place says of the offsets while the receiver is still there

# Bounds on what one check says, since any one may be wild.
_MIN_FIT, _MAX_FIT = -8.0, 3.0
_MISFIT_LIMITS = (-3.0, 4.5)
# Suspicion of an AP grows by place, where its misfit is above the usual, and no place adds much.
_MAX_SUSPICION, _SUSPICION_STEP, _USUAL_MISFIT, _FADING = 5.0, 1.5, 0.5, 0.9
_VISITS = 4  # that are remembered
_MIN_VISIT_M = 1.0  # a fix that stands wanders by less
_MOVE_PER_RANGE = 2.0  # a move is seldom longer than this times the ranges' median change

Shown = Sequence[Optional[Offset]]  # of ranges, and of levels


class _PlaceResiduals(NamedTuple):
    floor: int
    place_m: complex
    ranges_m: Mapping[int, float]

    def apart_m(self, other: "_PlaceResiduals") -> float:
        """A fault can move the fix, so its ranges must show the move too."""
        if self.floor != other.floor:
            return math.inf
        both = self.ranges_m.keys() & other.ranges_m.keys()
        changes_m = [abs(self.ranges_m[at] - other.ranges_m[at]) for at in both] or [math.inf]
        return min(
            abs(self.place_m - other.place_m), _MOVE_PER_RANGE * statistics.median(changes_m)
        )


def offset_doubt(shown: Shown) -> float:
    """The log ratio for being elsewhere, where ranges may be anything but levels are fainter."""
    doubt = 0.0
    sizes = _HARMLESS_BESIDE_RANGES if shown[0] else _HARMLESS
    for offset, harmless, most in zip(shown, sizes, (math.inf, 0.0)):
        if offset:
            doubt += max(min(offset.mean, most) ** 2 / (offset.variance + harmless**2) / 2 - 1, 0)
    return doubt


def running_gain(parameters: Parameters, moved_m: float) -> float:
    """Of a check in the running means, when the receiver has moved so far since the last."""
    return max(parameters.residual_gain, -math.expm1(-moved_m / parameters.visit_length_m))


def bounded_fit(fit: float, doubt: float) -> float:
    return max(min(fit, _MAX_FIT) - doubt, _MIN_FIT)


def _other_device(changes: np.ndarray, deviation: float) -> np.ndarray:
    """The chance of each change in one offset."""
    chance = np.exp(-((changes / deviation) ** 2) / 2)
    return (1 - _SAME_SHARE) * chance / chance.sum() + _SAME_SHARE * (changes == 0)


class _OffsetFilter:
    """A histogram over both of a device's offsets. Most of its prior is on the profile's."""

    def __init__(self, parameters: Parameters, profile: Profile) -> None:
        self._parameters, self._profile = parameters, profile
        self._changes = [np.linspace(-most, most, bins) for most, bins in zip(_MAX_OFFSET, _BINS)]
        others = list(map(_other_device, self._changes, _DEVICE_DEVIATION))
        self._prior = parameters.other_device_chance * np.outer(*others)
        self._prior[_BINS[0] // 2, _BINS[1] // 2] += 1 - parameters.other_device_chance
        self._chance = self._prior

    def keep(self, shown: Shown, weight: float) -> Profile:
        """Ends a visit, and returns the offsets that can be trusted."""
        given = self._parameters
        chance = self._posterior(shown, given.offset_bound, weight)
        self._chance = chance + given.other_device_chance * (self._prior - chance)
        return self._decide(self._chance, _TRUSTED_CHANCE)

    def here(self, shown: Shown) -> Profile:
        return self._decide(self._posterior(shown, _PRESENT_BOUND, 1.0), 0.5)

    def possible(self, shown: Shown) -> bool:
        limits = zip(shown, self._profile, _MAX_OFFSET)
        return all(not one or abs(one.mean - known) <= most for one, known, most in limits)

    def _posterior(self, shown: Shown, bound: float, weight: float) -> np.ndarray:
        fits = [np.ones(bins) for bins in _BINS]
        for at, one in enumerate(shown):
            if one:
                errors = self._profile[at] + self._changes[at] - one.mean
                fits[at] = np.exp(-(errors**2) / (one.variance + _PLACE_DEVIATION[at] ** 2) / 2)
        chance = self._chance * (np.outer(*fits) + math.exp(-bound)) ** weight
        return chance / chance.sum()

    def _decide(self, chance: np.ndarray, needed: float) -> Profile:
        """Each offset is exactly the profile's, unless another has the chance that is needed."""
        found = []
        for axis, (known, changes) in enumerate(zip(self._profile, self._changes)):
            other = chance.sum(axis=1 - axis) * (changes != 0)
            found.append(
                known + float(other.dot(changes) / other.sum()) if other.sum() > needed else known
            )
        return Profile(*found)


class Diagnosis:
    def __init__(self, parameters: Parameters, profile: Profile) -> None:
        self._parameters, self._offsets = parameters, _OffsetFilter(parameters, profile)
        self.trusted = profile  # the offsets that have held at several places
        self._suspicion: Dict[Suspect, float] = {}  # from the places before this one
        # Where the last visits began. A fix that hops between a few places has not travelled.
        self._visits: Deque[_PlaceResiduals] = collections.deque(maxlen=_VISITS)
        self._weight = 0.0  # how new a place it is, until it has been counted
        self.reset()

    def reset(self) -> None:
        """The receiver may now be anywhere. Trusted offsets and suspicions are kept."""
        self._leave()
        self._shown: Shown = (None, None)
        self.applied = self._offsets.here(self._shown)  # what is subtracted from readings
        # Running means. The second fit is less the doubt from offsets that are not trusted.
        self._misfit: Dict[Suspect, float] = {}
        self._fit = self._doubted_fit = 2 * _MAX_FIT
        self._moved_m = -math.inf
        self.left_out: FrozenSet[int] = frozenset()  # physical APs
        self.calm = False  # the last residuals showed nothing amiss

    def add(self, found: Residuals, fix: Estimate, moved_m: float) -> None:
        """The receiver has `moved_m` since the reset."""
        given, here = self._parameters, _PlaceResiduals(fix.floor, fix.place_m, found.ranges_m)
        apart_m = min(map(here.apart_m, self._visits), default=math.inf)
        spread_m = math.sqrt(fix.cov_m2[0] + fix.cov_m2[2]) / 2
        if apart_m > max(spread_m, _MIN_VISIT_M):
            self._leave()
            self._visits.append(here)
            self._weight = min(apart_m / max(found.visit_m, spread_m), 1.0)

        gain, self._moved_m = found.novelty * running_gain(given, moved_m - self._moved_m), moved_m
        self._accuse(found.misfits, gain)
        shown = _shifted(found.offsets, self.applied, 1)
        self._shown = [_blended(old, new, gain) for old, new in zip(self._shown, shown)]
        doubt = offset_doubt(_shifted(self._shown, self.trusted, -1))
        self._fit += gain * (max(found.fit, _MIN_FIT) - self._fit)
        self._doubted_fit += gain * (bounded_fit(found.fit, doubt) - self._doubted_fit)
        # Levels that fit no place show no offset, and nor does more than a device could have.
        if (found.fit < 0 and not found.offsets[0]) or not self._offsets.possible(self._shown):
            self._shown = (None, None)
        self.applied = self._offsets.here(self._shown)
        worst = max([0.0, *found.misfits.values(), *self._misfit.values()])
        fit = min(found.fit, self._doubted_fit)
        settled = self.applied == self.trusted and not doubt
        self.calm = settled and worst < _USUAL_MISFIT and fit > given.doubtful_fit

    @property
    def elsewhere(self) -> bool:
        return self._doubted_fit < 0

    def unlearned(self, ranges_hold: bool) -> Optional[Profile]:
        """Offsets that make the readings fit, and that are too large to take on trust."""
        untrusted_m = abs(self.applied.range_offset_m - self.trusted.range_offset_m)
        if ranges_hold and untrusted_m > _MAX_UNTRUSTED_M:
            return self.applied
        if not (self.elsewhere and offset_doubt(_shifted(self._shown, self.trusted, -1))):
            return None
        return Profile(
            *[one.mean if one else known for one, known in zip(self._shown, self.trusted)]
        )

    @property
    def misfit_share(self) -> float:
        """From 0 where the readings fit well, to 1 where they fit badly."""
        return (1 - math.tanh((self._fit - self._parameters.doubtful_fit) / 2)) / 2

    def _leave(self) -> None:
        weight, self._weight = self._weight, 0.0
        if weight:
            learned, of_ranges = self._offsets.keep(self._shown, weight), self._shown[0]
            # Until it is checked an offset is applied, but it still casts doubt on the fix.
            range_from = learned if of_ranges and of_ranges.checked else self.trusted
            self.trusted = Profile(range_from.range_offset_m, learned.rss_offset_db)
            gain = self._parameters.suspicion_gain * weight
            for suspect, misfit in self._misfit.items():
                step = gain * min(max(misfit - _USUAL_MISFIT, -_SUSPICION_STEP), _SUSPICION_STEP)
                suspicion = min(self._suspicion.pop(suspect, 0.0) + step, _MAX_SUSPICION)
                if suspicion > 0:
                    self._suspicion[suspect] = suspicion

    def _accuse(self, misfits: Mapping[Suspect, float], gain: float) -> None:
        """A suspect that is no longer heard fades, so the table stays small."""
        (least, most), means = _MISFIT_LIMITS, self._misfit
        self._misfit = {
            one: mean * _FADING for one, mean in means.items() if abs(mean) > _USUAL_MISFIT
        }
        for suspect, misfit in misfits.items():
            mean = means.get(suspect, 0.0)
            self._misfit[suspect] = mean + gain * (min(max(misfit, least), most) - mean)
        limit, suspicion = self._parameters.fault_limit, self._suspicion
        self.left_out = frozenset(
            ap
            for suspect, mean in self._misfit.items()
            if mean + suspicion.get(suspect, 0.0) > limit
            for ap in suspect
        )


def _blended(old: Optional[Offset], new: Optional[Offset], gain: float) -> Optional[Offset]:
    """The mixture of the two, which is wide where one wild reading has made them disagree."""
    if not (old and new) or old.checked != new.checked:
        return new
    change = new.mean - old.mean
    variance = (1 - gain) * (old.variance + gain * change**2) + gain * new.variance
    return Offset(old.mean + gain * change, variance, new.checked)


def _shifted(shown: Shown, by: Profile, sign: int) -> Shown:
    return [one and one._replace(mean=one.mean + sign * shift) for one, shift in zip(shown, by)]
