"""Estimates a device's offsets from the survey's device, with a histogram filter."""

import math
from typing import NamedTuple

import numpy as np

from edge.estimator.parameters import Parameters
from edge.estimator.sensor_model import MeasuredOffsets
from edge.profile import Profile

_SAME_OFFSET_SHARE = 0.3  # the chance that another device has the same value for one offset
_TRUSTED_CHANCE = 0.9
# The most that a place may lower an offset's log likelihood while the receiver is still there.
_PRESENT_BOUND = 12.0


class _Axis(NamedTuple):
    """One axis of the histogram, in metres or dB. Its bins are changes from the profile."""

    changes: np.ndarray  # a larger change is caused by another floor, or by being outdoors
    device_deviation: float  # between one device and another
    place_deviation: float  # of the bias that all APs share around one place

    def other_device_prior(self) -> np.ndarray:
        chance = np.exp(-((self.changes / self.device_deviation) ** 2) / 2)
        unchanged = self.changes == 0
        return (1 - _SAME_OFFSET_SHARE) * chance / chance.sum() + _SAME_OFFSET_SHARE * unchanged


_RANGES = _Axis(np.linspace(-6.5, 6.5, 65), device_deviation=2.5, place_deviation=0.3)
_LEVELS = _Axis(np.linspace(-12.0, 12.0, 25), device_deviation=6.0, place_deviation=1.5)
_AXES = _RANGES, _LEVELS  # in the order of `Profile` and `MeasuredOffsets`


class OffsetFilter:
    """A histogram over both offsets. Most of its prior is on the profile's values."""

    def __init__(self, parameters: Parameters, profile: Profile) -> None:
        self._parameters, self._profile = parameters, profile
        other_device = np.outer(_RANGES.other_device_prior(), _LEVELS.other_device_prior())
        self._prior = parameters.other_device_chance * other_device
        unchanged = len(_RANGES.changes) // 2, len(_LEVELS.changes) // 2
        self._prior[unchanged] += 1 - parameters.other_device_chance
        self._chance = self._prior

    def add_place(self, measured: MeasuredOffsets, weight: float) -> Profile:
        """Counts one place's measurement for good, and returns the offsets that can be trusted."""
        chance = self._posterior(measured, self._parameters.offset_bound, weight)
        self._chance = chance + self._parameters.other_device_chance * (self._prior - chance)
        return self._decide(self._chance, _TRUSTED_CHANCE)

    def likely_here(self, measured: MeasuredOffsets) -> Profile:
        """The offsets to apply at the present place, whose measurement is not counted yet."""
        return self._decide(self._posterior(measured, _PRESENT_BOUND, 1.0), 0.5)

    def is_possible(self, measured: MeasuredOffsets) -> bool:
        """Whether the offsets are small enough to be a device's."""
        return all(
            not offset or abs(offset.mean - known) <= axis.changes[-1]
            for offset, known, axis in zip(measured, self._profile, _AXES)
        )

    def _posterior(self, measured: MeasuredOffsets, bound: float, weight: float) -> np.ndarray:
        likelihoods = []
        for offset, known, axis in zip(measured, self._profile, _AXES):
            if offset:
                errors = known + axis.changes - offset.mean
                variance = offset.variance + axis.place_deviation**2
                likelihoods.append(np.exp(-(errors**2) / variance / 2))
            else:
                likelihoods.append(np.ones(len(axis.changes)))
        chance = self._chance * (np.outer(*likelihoods) + math.exp(-bound)) ** weight
        return chance / chance.sum()

    def _decide(self, chance: np.ndarray, threshold: float) -> Profile:
        """Each offset stays exactly the profile's, unless a change is likelier than `threshold`."""
        offsets, marginals = [], (chance.sum(axis=1), chance.sum(axis=0))
        for known, axis, marginal in zip(self._profile, _AXES, marginals):
            changed = marginal * (axis.changes != 0)
            if changed.sum() > threshold:
                known += float(changed.dot(axis.changes) / changed.sum())
            offsets.append(known)
        return Profile(*offsets)
