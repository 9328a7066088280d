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
from edge.estimator.particles import Noise
from edge.estimator.profile import Profile
from edge.estimator.range_faults import fit_offsets, swap_log_ratios
from edge.estimator.range_map import RangeMap, Readings
from edge.estimator.scan_pool import POOL_S
from edge.inference.backend import Backend
from edge.site import GtcnSpec

_CIRCLE_SHARE = 0.3  # of the proposals
_GTCN_WIDENING = 1.5
_VISIT_M = 1.5
_MAX_SHORTFALL = 6.0  # of one reading's log density, so that one wild reading is not "elsewhere"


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
        self._nodes = len(spec.aps)
        self._aps = np.tile(physical_aps[list(spec.aps)], len(spec.quantities))  # by channel
        self._powers = np.where(
            self._map.quantity & self.has_ranges, parameters.rss_power, 1
        ).astype(np.float32)
        self._usual = grid_map.usual_log_density()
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
        self._read_at_m[channels] = travelled_m
        self._travelled_m = travelled_m
        heard = (self._read_s > fresh.time_s - POOL_S) & self._map.mapped
        self._heard = believed = heard.nonzero()[0]
        self.aps, self._left_out = len(set(self._aps[believed].tolist())), False
        if left_out:
            faulty = np.array([ap in left_out for ap in self._aps.tolist()])
            # Without APs enough to place the receiver, doubtful ones are better than none.
            if len(set(self._aps[heard & ~faulty].tolist())) >= MIN_APS:
                believed, self._left_out = (heard & ~faulty).nonzero()[0], True
                self.stream.silence(faulty[: self._nodes])
        self.novelty = np.mean(self._read_s[believed] > self._reported_s) if len(believed) else 0.0
        self._guess, self._recent = self.stream.run(), self._readings(believed)
        new = np.zeros(len(self._aps), np.float32)
        new[channels] = self._tempering.powers(channels, moved_m)
        self._new_powers = new[believed] * self._recent.powers

    def _readings(self, channels: np.ndarray) -> Readings:
        lag_m = (self._travelled_m - self._read_at_m[channels]) * (
            self._map.quantity[channels] == 0
        )
        lag_m2 = (lag_m**2 / 2).astype(np.float32)
        return Readings(channels, self._value[channels], lag_m2, self._powers[channels])

    def weigh(self, floor: np.ndarray, place_m: np.ndarray, recent: bool) -> LogLikelihood:
        given, rows = self._parameters, slice(None) if recent else self._new_powers > 0
        readings, powers = Readings(*[field[rows] for field in self._recent]), self._recent.powers
        mean, deviation, log_prior = self._map.expect(readings.channels, place_m)
        log_ratios = np.maximum(self._map.compare(readings, mean, deviation)[1], -given.range_bound)
        distance = self._guess.squared_distance(place_m) / _GTCN_WIDENING**2
        prior = given.gtcn_power * student_log_density(distance) + given.surveyed_power * log_prior
        # The priors count for as much as this scan's share of the recent readings.
        new = given.range_map_power * self._new_powers[rows].dot(log_ratios)
        new = new + self._new_powers.sum() / (powers.sum() or 1.0) * prior
        if not recent:
            return LogLikelihood(new)
        mapped = given.check_power * powers.dot(np.maximum(log_ratios, -given.check_bound))
        return LogLikelihood(new, mapped, given.range_map_power * mapped + prior)

    def propose(self, count: int, noise: Noise) -> Draw:
        """Around the network's fix and, since that knows only the survey, on a range's circle."""
        guess, recent = self._guess, self._recent
        ranged = np.count_nonzero(self._map.quantity[recent.channels] == 0)
        circled = int(_CIRCLE_SHARE * count) if ranged else 0
        place_m, density = guess.shifted(_GTCN_WIDENING * student_noise(count, noise)), 0.0
        if circled:
            at = int(noise.one() * ranged)
            channel, range_m, lag_m2, _ = (field.item(at) for field in recent)
            radius_m, width_m = self._map.circle_m(channel, range_m)
            ap_m, width_m = self._map.ap_m[channel], math.sqrt(width_m**2 + lag_m2)
            turns = np.exp(1j * math.tau * (np.arange(circled) + noise.one()) / circled)
            place_m[:circled] = ap_m + turns * (radius_m + width_m * noise.normal(circled).real)
            apart_m = abs(place_m - ap_m) + 1e-9
            across = np.exp(-(((apart_m - [[radius_m], [-radius_m]]) / width_m) ** 2) / 2).sum(
                axis=0
            )
            density = circled * across / (math.tau**1.5 * width_m * apart_m)
        near = np.exp(student_log_density(guess.squared_distance(place_m) / _GTCN_WIDENING**2))
        density += (count - circled) * near / (guess.area_m2 * _GTCN_WIDENING**2)
        return Draw(np.full(count, self.only_floor), place_m, np.log(density))

    def residuals(self, place_m: complex) -> Optional[Residuals]:
        given, heard, readings = self._parameters, self._readings(self._heard), self._recent
        mean, deviation, log_prior = self._map.expect(heard.channels, np.array([place_m]))
        log_density, log_ratios = (one[:, 0] for one in self._map.compare(heard, mean, deviation))
        log_ratios = heard.powers * np.maximum(log_ratios, -_MAX_SHORTFALL)
        believed = np.isin(heard.channels, readings.channels) if self._left_out else slice(None)
        shortfall = np.minimum(self._usual[heard.channels] - log_density, _MAX_SHORTFALL)[believed]
        # The worst reading is left to the test of its own AP.
        shortfall = np.sort(shortfall)[: max(len(shortfall) - 1, MIN_APS)]
        fit = given.range_surprise_limit - shortfall.sum() / math.sqrt(len(shortfall) or 1)

        misfits: Dict[Suspect, float] = collections.defaultdict(float)
        new, self._reported_s = self._read_s[heard.channels] > self._reported_s, self.seen_s
        for ap, log_ratio in zip(self._aps[heard.channels[new]].tolist(), log_ratios[new].tolist()):
            misfits[ap,] -= log_ratio
        at_fix = log_ratios.sum() + given.swap_prior * log_prior[0]
        for nodes, log_ratio in swap_log_ratios(self._map, heard, at_fix).items():
            misfits[tuple(self._aps[list(nodes)].tolist())] = log_ratio - given.swap_cost
        at_fix = log_ratios[believed].sum() + log_prior[0]
        return Residuals(
            misfits,
            fit,
            fit_offsets(self._map, readings, self._guess.place_m, at_fix),
            _VISIT_M,
            self.novelty,
        )
