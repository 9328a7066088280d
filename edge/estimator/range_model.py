"""The sensor model for one floor's ranges, and the levels that come with them.

Each reading weighs the particles through the map. The GTCN proposes places, and is a prior on them.
"""

import collections
import math
from typing import AbstractSet, Dict, Optional

import numpy as np

from edge.bundle.grid_map import GridMap
from edge.cached import Fresh
from edge.estimator.evidence import (
    Draw,
    Evidence,
    LogLikelihood,
    Residuals,
    Suspect,
    Tempering,
    Travel,
    ignorable,
    student_log_density,
    student_noise,
)
from edge.estimator.gtcn import GtcnStream
from edge.estimator.parameters import Parameters
from edge.estimator.particles import Noise, product
from edge.estimator.profile import Profile
from edge.estimator.range_map import RangeMap, Readings
from edge.estimator.range_residuals import (
    BOUND,
    expect_around,
    fit_offsets,
    surprise,
    swap_log_ratios,
)
from edge.estimator.scan_pool import POOL_S
from edge.estimator.walls import Walls
from edge.inference.backend import Backend
from edge.site import GtcnSpec

_GTCN_WIDENING = 1.5
_VISIT_M = 1.5


class RangeModel(Evidence):
    """It is itself the evidence of the last scan that was added. Its arrays are by channel."""

    def __init__(
        self,
        parameters: Parameters,
        spec: GtcnSpec,
        backend: Backend,
        grid_map: GridMap,
        physical_aps: np.ndarray,
        surveyed: bool,
    ) -> None:
        self._surveyed = surveyed
        self._parameters, self.only_floor = parameters, spec.floor
        self.jump_cost, self.blur_m = parameters.range_jump_cost, parameters.range_blur_m
        self.misfit_blur_m = parameters.range_misfit_blur_m
        self.stream = GtcnStream(spec, backend)
        self._map = RangeMap(spec, grid_map, parameters.map_reach_m)
        self.has_ranges = self._map.ranges > 0  # a small site's GTCN may have levels alone
        self._aps = np.tile(physical_aps[list(spec.aps)], len(spec.quantities))
        beside_ranges = self.has_ranges & (self._map.quantity == 1)
        self._powers = np.float32(np.where(beside_ranges, parameters.rss_power, 1))
        self._powers *= self._map.mapped
        self.reset()

    def reset(self) -> None:
        given, channels = self._parameters, len(self._aps)
        self.stream.reset()
        self._tempering = Tempering(
            channels, given.range_power, given.range_spend, given.range_length_m
        )
        # The latest reading, its time, and how far the receiver had then travelled.
        self._value, self._read_s = np.zeros(channels, np.float32), np.full(channels, -np.inf)
        self._read_at_m, self._reported_s = np.zeros(channels), -math.inf
        self._offset_m = np.zeros(channels)  # that was taken from a range
        self._walls = None if self._surveyed else Walls(given, self._map)

    def add(
        self, fresh: Fresh, travel: Travel, offsets: Profile, left_out: AbstractSet[int]
    ) -> None:
        self.seen_s, self._travel = fresh.time_s, travel
        channels, values = self.stream.add(fresh, offsets)
        self._value[channels], self._read_s[channels] = values, fresh.time_s
        self._offset_m[channels] = offsets.range_offset_m
        self._read_at_m[channels], new = travel.at_most_m, np.zeros(len(self._aps), np.float32)
        new[channels] = self._tempering.powers(channels, travel.probable_m)

        # The powers of the recent readings, and of those among them that are believed.
        self._heard = self._believed = self._powers * (self._read_s > fresh.time_s - POOL_S)
        self.aps = set(self._aps[self._heard > 0].tolist())
        if ignorable(self.aps, left_out):
            faulty = np.array([ap in left_out for ap in self._aps.tolist()])
            self._believed = self._heard * ~faulty
            self.stream.silence(faulty[: self._map.nodes])
        self._guess, self._new = self.stream.run(_GTCN_WIDENING), new * self._believed
        if self._walls:
            self._new *= self._walls.trust

    def _lag_m2(self) -> np.ndarray:
        lag_m2 = (self._travel.at_most_m - self._read_at_m).astype(np.float32) ** 2 / 2
        lag_m2[self._map.ranges :] = 0
        return lag_m2

    @property
    def novelty(self) -> float:
        unreported = self._heard * (self._read_s > self._reported_s)
        return int(np.count_nonzero(unreported)) / (int(np.count_nonzero(self._heard)) or 1)

    def weigh(self, floor: np.ndarray, place_m: np.ndarray, recent: bool) -> LogLikelihood:
        given, powers = self._parameters, self._believed
        readings = Readings(
            self._value, self._lag_m2() if recent else None, powers, self._map.ranges
        )
        mean, deviation, log_prior = self._map.expect(place_m)
        log_ratios = self._log_ratios = self._map.compare(readings, mean, deviation)
        np.maximum(log_ratios, -given.range_bound, out=log_ratios)
        prior = given.gtcn_power * student_log_density(self._guess.squared_distance(place_m))
        prior += given.surveyed_power * log_prior
        # The priors count for as much as this scan's share of the recent readings.
        new = sum(self._new.tolist()) / (sum(powers.tolist()) or 1.0) * prior
        new += product(given.range_map_power * self._new, log_ratios)
        if not recent:
            return LogLikelihood(new)
        mapped = product(given.check_power * powers, np.maximum(log_ratios, -given.check_bound))
        return LogLikelihood(new, mapped, given.range_map_power * mapped + prior)

    def looks_wild(self, at: int) -> bool:
        first = slice(self._map.nodes)  # levels beside ranges often stray
        return bool(min((self._log_ratios[first, at] * self._new[first]).tolist()) < 0)

    def skip_residuals(self) -> None:
        self._reported_s = self.seen_s

    def propose(self, count: int, noise: Noise) -> Draw:
        """Around the network's fix and, since that knows only the survey, on a range's circle."""
        guess, (ranged,) = self._guess, self._believed[: self._map.ranges].nonzero()
        circled = int(self._parameters.circle_share * count) if len(ranged) else 0
        place_m, density = guess.shifted(student_noise(count, noise)), 0.0
        if circled:
            node = ranged.item(int(noise.one() * len(ranged)))
            radius_m, width_m = self._map.circle_m(node, self._value.item(node))
            lag_m = self._travel.at_most_m - self._read_at_m.item(node)
            ap_m, width_m = self._map.ap_m.item(node), math.sqrt(width_m**2 + lag_m**2 / 2)
            turns = np.exp((np.arange(circled) + noise.one()) * (1j * math.tau / circled))
            place_m[:circled] = ap_m + turns * (radius_m + width_m * noise.normal(circled).real)
            apart_m = abs(place_m - ap_m) + 1e-9
            # A drawn radius may be negative.
            across = sum(
                np.exp((apart_m - side * radius_m) ** 2 / (-2 * width_m**2)) for side in (1, -1)
            )
            density = circled / (math.tau**1.5 * width_m) * across / apart_m
        near = np.exp(student_log_density(guess.squared_distance(place_m)))
        density += (count - circled) / guess.area_m2 * near
        return Draw(np.full(count, self.only_floor), place_m, np.log(density))

    def residuals(self, place_m: complex) -> Optional[Residuals]:
        given, range_map, novelty = self._parameters, self._map, self.novelty
        lag_m2, believed = self._lag_m2(), self._believed
        heard = Readings(self._value, lag_m2, self._heard, range_map.ranges)
        mean, deviation, log_priors = expected = range_map.expect(np.array([place_m]))
        log_ratios, log_prior = range_map.compare(heard, mean, deviation)[:, 0], log_priors.item()
        log_deviations = np.log(deviation[:, 0] ** 2 + lag_m2) / 2
        shortfalls = (range_map.usual_log_ratios - log_ratios - log_deviations)[believed > 0]
        fit = given.range_surprise_limit - surprise(shortfalls.tolist())

        terms = self._heard * np.maximum(log_ratios, -BOUND)
        new = self._heard * (self._read_s > self._reported_s) > 0
        self._reported_s, aps = self.seen_s, self._aps.tolist()
        misfits: Dict[Suspect, float] = collections.defaultdict(float)
        blamed = terms
        if self._walls:
            self._walls.add(heard, new, expected, place_m, self._travel.led_m)
            self.blur_m = math.hypot(given.range_blur_m, self._walls.blur_m)
            # A wall may explain any long range, so only a short one accuses its AP.
            long = (self._value > mean[:, 0]) & (range_map.quantity == 0)
            blamed = np.where(long, np.maximum(terms, 0), terms)
        for ap, term in zip(self._aps[new].tolist(), blamed[new].tolist()):
            misfits[ap,] -= term
        # The fix may lie beyond the survey. That is unlikely, but a swap often puts it there.
        swaps = swap_log_ratios(range_map, heard, sum(terms.tolist()) + log_prior / 2)
        for (one, other), log_ratio in swaps.items():
            misfits[aps[one], aps[other]] = log_ratio - given.swap_cost

        # A swap can pass for an offset, so an offset must fit as well as the best swap does.
        at_fix = float(terms.dot(believed > 0)) + log_prior + max([0.0, *swaps.values()])
        around = expect_around(range_map, self._guess.place_m)
        sound = heard._replace(powers=believed)
        offsets = fit_offsets(range_map, sound, around, at_fix, not self._surveyed)
        (ranged,) = self._heard[: range_map.ranges].nonzero()
        ranges_m = dict(zip(ranged.tolist(), (self._value + self._offset_m)[ranged].tolist()))
        return Residuals(misfits, fit, offsets, _VISIT_M, novelty, ranges_m)
