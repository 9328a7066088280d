"""The sensor model for one floor's ranges, and the levels that come with them.

Each reading weighs the particles through the map. The GTCN proposes places, and is a prior on them.
"""

import collections
import math
from typing import AbstractSet, Dict, Optional

import numpy as np

from edge.bundle.grid_map import GridMap
from edge.cached import Fresh
from edge.constants import MIN_APS
from edge.estimator.evidence import (
    Draw,
    Evidence,
    LogLikelihood,
    Residuals,
    Suspect,
    Tempering,
    student_log_density,
    student_noise,
)
from edge.estimator.gtcn import GtcnStream
from edge.estimator.parameters import Parameters
from edge.estimator.particles import Noise, product
from edge.estimator.profile import Profile
from edge.estimator.range_map import RangeMap, Readings
from edge.estimator.range_residuals import compare_at, fit_offsets, surprise, swap_log_ratios
from edge.estimator.scan_pool import POOL_S
from edge.inference.backend import Backend
from edge.site import GtcnSpec

_GTCN_WIDENING = 1.5
_VISIT_M = 1.5


class RangeModel(Evidence):
    """It is itself the evidence of the last scan that was added."""

    def __init__(
        self,
        parameters: Parameters,
        spec: GtcnSpec,
        backend: Backend,
        grid_map: GridMap,
        physical_aps: np.ndarray,
    ) -> None:
        self._parameters, self.only_floor = parameters, spec.floor
        self.jump_cost, self.blur_m = parameters.range_jump_cost, parameters.range_blur_m
        self.misfit_blur_m = parameters.range_misfit_blur_m
        self.stream = GtcnStream(spec, backend)
        self._map = RangeMap(spec, grid_map, parameters.map_reach_m)
        self.has_ranges = not self._map.quantity[0]  # a small site's GTCN may have levels alone
        self._aps = np.tile(physical_aps[list(spec.aps)], len(spec.quantities))  # by channel
        beside_ranges = self.has_ranges & (self._map.quantity == 1)
        self._powers = np.where(beside_ranges, parameters.rss_power, 1).astype(np.float32)
        self.reset()

    def reset(self) -> None:
        given, channels = self._parameters, len(self._aps)
        self.stream.reset()
        self._tempering = Tempering(
            channels, given.range_power, given.range_spend, given.range_length_m
        )
        # Each channel's latest reading, its time, and how far the receiver had then travelled.
        self._value, self._read_s = np.zeros(channels, np.float32), np.full(channels, -np.inf)
        self._read_at_m, self._reported_s = np.zeros(channels), -math.inf
        self._offset_m = np.zeros(channels)  # that was taken from a range

    def add(
        self,
        fresh: Fresh,
        travelled_m: float,
        moved_m: float,
        offsets: Profile,
        left_out: AbstractSet[int],
    ) -> None:
        """The receiver may have `travelled_m` in all, and has probably `moved_m`."""
        self.seen_s = fresh.time_s
        channels, values = self.stream.add(fresh, offsets)
        self._value[channels], self._read_s[channels] = values, fresh.time_s
        self._offset_m[channels] = offsets.range_offset_m
        self._read_at_m[channels], powers = travelled_m, np.zeros(len(self._aps), np.float32)
        powers[channels] = self._tempering.powers(channels, moved_m)

        (heard,) = ((self._read_s > fresh.time_s - POOL_S) & self._map.mapped).nonzero()
        lag_m = (travelled_m - self._read_at_m[heard]) * (self._map.quantity[heard] == 0)
        lag_m2, aps = (lag_m**2 / 2).astype(np.float32), set(self._aps[heard].tolist())
        self._heard = Readings(heard, self._value[heard], lag_m2, self._powers[heard])
        self.aps, self._believed = aps, np.ones(len(heard), bool)
        # Without APs enough to place the receiver, doubtful ones are better than none.
        if left_out and len(aps - left_out) >= MIN_APS:
            faulty = np.array([ap in left_out for ap in self._aps.tolist()])
            self._believed = ~faulty[heard]
            self.stream.silence(faulty[: self._map.nodes])
        self._guess, self._recent = self.stream.run(), self._heard.select(self._believed)
        self._new_powers = powers[self._recent.channels] * self._recent.powers
        self._unreported = self._read_s[heard] > self._reported_s
        self.novelty = np.count_nonzero(self._unreported) / max(len(heard), 1)

    def weigh(self, floor: np.ndarray, place_m: np.ndarray, recent: bool) -> LogLikelihood:
        given, rows = self._parameters, slice(None) if recent else self._new_powers > 0
        readings, powers = self._recent.select(rows), self._recent.powers
        mean, deviation, log_prior = self._map.expect(readings.channels, place_m)
        log_ratios = np.maximum(self._map.compare(readings, mean, deviation)[1], -given.range_bound)
        distance = self._guess.squared_distance(place_m) / _GTCN_WIDENING**2
        prior = given.gtcn_power * student_log_density(distance) + given.surveyed_power * log_prior
        # The priors count for as much as this scan's share of the recent readings.
        new = given.range_map_power * product(self._new_powers[rows], log_ratios)
        new = new + self._new_powers.sum() / (powers.sum() or 1.0) * prior
        if not recent:
            return LogLikelihood(new)
        mapped = given.check_power * product(powers, np.maximum(log_ratios, -given.check_bound))
        return LogLikelihood(new, mapped, given.range_map_power * mapped + prior)

    def propose(self, count: int, noise: Noise) -> Draw:
        """Around the network's fix and, since that knows only the survey, on a range's circle."""
        guess, recent = self._guess, self._recent
        ranged = np.count_nonzero(self._map.quantity[recent.channels] == 0)
        circled = int(self._parameters.circle_share * count) if ranged else 0
        place_m, density = guess.shifted(_GTCN_WIDENING * student_noise(count, noise)), 0.0
        if circled:
            at = int(noise.one() * ranged)
            channel, range_m, lag_m2, _ = (field.item(at) for field in recent)
            radius_m, width_m = self._map.circle_m(channel, range_m)
            ap_m, width_m = self._map.ap_m[channel], math.sqrt(width_m**2 + lag_m2)
            turns = np.exp(1j * math.tau * (np.arange(circled) + noise.one()) / circled)
            place_m[:circled] = ap_m + turns * (radius_m + width_m * noise.normal(circled).real)
            apart_m = abs(place_m - ap_m) + 1e-9
            errors = (apart_m - [[radius_m], [-radius_m]]) / width_m  # a radius may be negative
            across = np.exp(-(errors**2) / 2).sum(axis=0) / (math.sqrt(math.tau) * width_m)
            density = circled * across / (math.tau * apart_m)
        near = np.exp(student_log_density(guess.squared_distance(place_m) / _GTCN_WIDENING**2))
        density += (count - circled) * near / (guess.area_m2 * _GTCN_WIDENING**2)
        return Draw(np.full(count, self.only_floor), place_m, np.log(density))

    def residuals(self, place_m: complex) -> Optional[Residuals]:
        given, heard, believed, new = (
            self._parameters,
            self._heard,
            self._believed,
            self._unreported,
        )
        self._reported_s, at_fix = self.seen_s, compare_at(self._map, heard, place_m)
        misfits: Dict[Suspect, float] = collections.defaultdict(float)
        for ap, log_ratio in zip(self._aps[heard.channels[new]].tolist(), at_fix.log_ratios[new]):
            misfits[ap,] -= float(log_ratio)
        swaps = swap_log_ratios(self._map, heard, at_fix)
        for nodes, log_ratio in swaps.items():
            misfits[tuple(self._aps[list(nodes)].tolist())] = log_ratio - given.swap_cost
        fit = given.range_surprise_limit - surprise(at_fix.shortfalls[believed])
        # A swap can pass for an offset, so an offset must fit as well as the best swap does.
        log_likelihood = at_fix.log_ratios[believed].sum() + at_fix.log_prior
        log_likelihood += max([0.0, *swaps.values()])
        offsets = fit_offsets(self._map, self._recent, self._guess.place_m, log_likelihood)
        ranged = heard.channels[self._map.quantity[heard.channels] == 0]
        ranges_m = dict(zip(ranged.tolist(), (self._value + self._offset_m)[ranged].tolist()))
        return Residuals(misfits, fit, offsets, _VISIT_M, self.novelty, ranges_m)
