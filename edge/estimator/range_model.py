"""The sensor model for one floor's ranges, and the levels that come with them.

Each reading weighs the particles through the radio map. The GTCN proposes places, and its output
is also a prior on them.
"""

import collections
import math
from typing import AbstractSet, Dict, Optional, Tuple

import numpy as np

from edge.bundle.grid_map import GridMap
from edge.cached import Fresh
from edge.estimator.gtcn import GtcnStream
from edge.estimator.parameters import Parameters
from edge.estimator.particles import Noise, safe_dot
from edge.estimator.range_map import RangeMap, Readings
from edge.estimator.range_residuals import MAX_READING_COST, fit_offsets, surprise, swap_log_ratios
from edge.estimator.scan_pool import POOL_S
from edge.estimator.sensor_model import (
    LogLikelihood,
    Proposal,
    Residuals,
    SensorModel,
    Suspect,
    Tempering,
    Travel,
    aps_to_ignore,
    student_log_density,
    student_noise,
)
from edge.estimator.walls import Walls
from edge.inference.backend import Backend
from edge.profile import Profile
from edge.site import GtcnSpec

_GTCN_WIDENING = 1.5
_VISIT_M = 1.5  # the residuals of ranges this far apart are independent


class RangeModel(SensorModel):
    """Keeps the latest reading of each *channel*, which is one AP's range or level."""

    def __init__(
        self,
        parameters: Parameters,
        spec: GtcnSpec,
        backend: Backend,
        grid_map: GridMap,
        physical_aps: np.ndarray,
        surveyed: bool,
    ) -> None:
        self._parameters, self._surveyed, self.only_floor = parameters, surveyed, spec.floor
        self.jump_cost, self.blur_m = parameters.range_jump_cost, parameters.range_blur_m
        self.misfit_blur_m = parameters.range_misfit_blur_m
        self.stream = GtcnStream(spec, backend)
        self._map = RangeMap(spec, grid_map, parameters.map_reach_m)
        self.has_ranges = self._map.ranges > 0  # a small site's GTCN may have levels alone
        self._channel_aps = np.tile(physical_aps[list(spec.aps)], len(spec.quantities))
        beside_ranges = self.has_ranges & ~self._map.is_range
        self._full_powers = np.float32(np.where(beside_ranges, parameters.rss_power, 1))
        self._full_powers *= self._map.mapped
        self.reset()

    def reset(self) -> None:
        parameters, channels = self._parameters, len(self._channel_aps)
        self.stream.reset()
        self._tempering = Tempering(
            channels,
            parameters.range_power,
            parameters.range_discount,
            parameters.range_correlation_m,
        )
        # Each channel's latest value, the offset taken from it, its time, and the travel by then.
        self._values, self._offsets_m = np.zeros(channels, np.float32), np.zeros(channels)
        self._read_s, self._read_at_m = np.full(channels, -np.inf), np.zeros(channels)
        self._residuals_s = -math.inf  # readings up to this time have been in some residuals
        self._walls = None if self._surveyed else Walls(parameters, self._map)

    def add(self, fresh: Fresh, travel: Travel, offsets: Profile, faulty: AbstractSet[int]) -> None:
        self.seen_s, self._travel = fresh.time_s, travel
        channels, values = self.stream.add(fresh, offsets)
        self._values[channels], self._offsets_m[channels] = values, offsets.range_offset_m
        self._read_s[channels], self._read_at_m[channels] = fresh.time_s, travel.at_most_m

        # These are powers by channel: of the recent readings, of those among them from sound APs,
        # and of this scan's readings alone.
        self._heard = self._sound = self._full_powers * (self._read_s > fresh.time_s - POOL_S)
        self.aps = set(self._channel_aps[self._heard > 0].tolist())
        if aps_to_ignore(self.aps, faulty):
            ignored = np.array([ap in faulty for ap in self._channel_aps.tolist()])
            self._sound = self._heard * ~ignored
            self.stream.silence(ignored[: self._map.nodes])
        self._new = np.zeros(len(self._channel_aps), np.float32)
        self._new[channels] = self._tempering.take_powers(channels, travel.probable_m)
        self._new *= self._sound
        if self._walls:
            self._new *= self._walls.trust
        self._guess = self.stream.run(_GTCN_WIDENING)

    def weigh(self, floor: np.ndarray, place_m: np.ndarray, recent: bool) -> LogLikelihood:
        parameters, powers = self._parameters, self._sound
        readings = Readings(
            self._values, self._lag_m2() if recent else None, powers, self._map.ranges
        )
        expected = self._map.expect(place_m)
        log_ratios = self._map.compare(readings, expected.mean, expected.deviation)
        self._log_ratios = np.maximum(log_ratios, -parameters.range_bound, out=log_ratios)
        prior = parameters.gtcn_power * student_log_density(self._guess.squared_distance(place_m))
        prior += parameters.surveyed_power * expected.log_prior
        # The priors count in proportion to this scan's share of the recent readings.
        new = sum(self._new.tolist()) / (sum(powers.tolist()) or 1.0) * prior
        new += safe_dot(parameters.range_map_power * self._new, log_ratios)
        if not recent:
            return LogLikelihood(new)
        bounded = np.maximum(log_ratios, -parameters.check_bound)
        by_map = safe_dot(parameters.check_power * powers, bounded)
        return LogLikelihood(new, by_map, parameters.range_map_power * by_map + prior)

    def propose(self, count: int, noise: Noise) -> Proposal:
        """Draws around the GTCN's fix and, as that knows only the survey, on one range's circle."""
        guess, (ranged,) = self._guess, self._sound[: self._map.ranges].nonzero()
        on_circle = int(self._parameters.circle_share * count) if len(ranged) else 0
        place_m, density = guess.shifted(student_noise(count, noise)), 0.0
        if on_circle:
            node = ranged.item(int(noise.random() * len(ranged)))
            radius_m, width_m = self._map.circle_m(node, self._values.item(node))
            lag_m = self._travel.at_most_m - self._read_at_m.item(node)
            ap_m, width_m = self._map.ap_m.item(node), math.sqrt(width_m**2 + lag_m**2 / 2)
            bearings = np.exp((np.arange(on_circle) + noise.random()) * (1j * math.tau / on_circle))
            radii_m = radius_m + width_m * noise.normal(on_circle).real
            place_m[:on_circle] = ap_m + bearings * radii_m
            apart_m = abs(place_m - ap_m) + 1e-9
            # A drawn radius may be negative, so each place can be reached in two ways.
            across = sum(
                np.exp((apart_m - side * radius_m) ** 2 / (-2 * width_m**2)) for side in (1, -1)
            )
            density = on_circle / (math.tau**1.5 * width_m) * across / apart_m
        near_guess = np.exp(student_log_density(guess.squared_distance(place_m)))
        density += (count - on_circle) / guess.area_m2 * near_guess
        return Proposal(np.full(count, self.only_floor), place_m, np.log(density))

    def residuals(self, place_m: complex) -> Optional[Residuals]:
        parameters, range_map, novelty = self._parameters, self._map, self.novelty
        is_new, lag_m2, self._residuals_s = self._is_new(), self._lag_m2(), self.seen_s
        heard = Readings(self._values, lag_m2, self._heard, range_map.ranges)
        expected = range_map.expect(np.array([place_m]))
        log_ratios = range_map.compare(heard, expected.mean, expected.deviation).ravel()
        log_prior = expected.log_prior.item()

        log_deviations = np.log(expected.deviation.ravel() ** 2 + lag_m2) / 2
        shortfalls = (range_map.usual_log_ratios - log_ratios - log_deviations)[self._sound > 0]
        fit = parameters.range_surprise_limit - surprise(shortfalls.tolist())

        terms = blamed = self._heard * np.maximum(log_ratios, -MAX_READING_COST)
        if self._walls:
            self._walls.add(heard, is_new, expected, place_m, self._travel.by_odometry_m)
            self.blur_m = math.hypot(parameters.range_blur_m, self._walls.blur_m)
            # A wall may explain any long range, so only a short one counts against its AP.
            is_long = (self._values > expected.mean.ravel()) & range_map.is_range
            blamed = np.where(is_long, np.maximum(terms, 0), terms)
        # A fix beyond the survey is unlikely, but a swap often causes one, so the prior is halved.
        swaps = swap_log_ratios(range_map, heard, sum(terms.tolist()) + log_prior / 2)
        misfits = self._misfits(blamed, is_new, swaps)

        # A swap can look like an offset, so an offset must fit as well as the best swap does.
        to_match = float(terms.dot(self._sound > 0)) + log_prior + max([0.0, *swaps.values()])
        sound = heard._replace(powers=self._sound)
        offsets = fit_offsets(range_map, sound, self._guess.place_m, to_match, not self._surveyed)

        (ranged,) = self._heard[: range_map.ranges].nonzero()
        ranges_m = dict(zip(ranged.tolist(), (self._values + self._offsets_m)[ranged].tolist()))
        return Residuals(misfits, fit, offsets, _VISIT_M, novelty, ranges_m)

    def _misfits(
        self, log_ratios: np.ndarray, is_new: np.ndarray, swaps: Dict[Tuple[int, int], float]
    ) -> Dict[Suspect, float]:
        misfits: Dict[Suspect, float] = collections.defaultdict(float)
        for ap, log_ratio in zip(self._channel_aps[is_new].tolist(), log_ratios[is_new].tolist()):
            misfits[(ap,)] -= log_ratio
        aps = self._channel_aps.tolist()
        for (one, other), log_ratio in swaps.items():
            misfits[aps[one], aps[other]] = log_ratio - self._parameters.swap_cost
        return misfits

    @property
    def novelty(self) -> float:
        return int(np.count_nonzero(self._is_new())) / (int(np.count_nonzero(self._heard)) or 1)

    def has_outlier(self, at: int) -> bool:
        first = slice(self._map.nodes)  # levels beside ranges often stray, so they do not count
        return bool(min((self._log_ratios[first, at] * self._new[first]).tolist()) < 0)

    def skip_residuals(self) -> None:
        self._residuals_s = self.seen_s

    def _is_new(self) -> np.ndarray:
        """Marks the recent readings that no residuals have had yet."""
        return (self._heard > 0) & (self._read_s > self._residuals_s)

    def _lag_m2(self) -> np.ndarray:
        lag_m2 = (self._travel.at_most_m - self._read_at_m).astype(np.float32) ** 2 / 2
        lag_m2[self._map.ranges :] = 0
        return lag_m2
