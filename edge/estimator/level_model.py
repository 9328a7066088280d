"""The sensor model for levels: the HeteroGNN, and the RSSI radio map beside it."""

import math
from typing import AbstractSet, Dict, NamedTuple, Optional

import numpy as np

from edge.bundle.ground import Ground
from edge.bundle.level_map import TILE, LevelMap, largest
from edge.bundle.level_smoothing import spacing_m
from edge.constants import MAP_FLOOR_BOUND, MIN_APS, TILES_COMPARED
from edge.estimator.evidence import (
    DEGREES,
    Draw,
    Evidence,
    LogLikelihood,
    Offset,
    Residuals,
    Suspect,
    Tempering,
    Travel,
    ignorable,
)
from edge.estimator.heterognn import run_heterognn
from edge.estimator.level_likelihood import Comparison, LevelLikelihood
from edge.estimator.parameters import Parameters
from edge.estimator.particles import Noise, as_complex, normalised, product, squared
from edge.estimator.replaced import replaced_share
from edge.estimator.scan_pool import PooledScan
from edge.inference.backend import Backend
from edge.site import HeteroGnnSpec, LevelMapSpec

KERNELS = 48
_MAX_FLOORS = 3  # on which one scan may have kernels


class _Kernels(NamedTuple):
    floor: np.ndarray
    place_m: np.ndarray
    weight: np.ndarray


class LevelModel(Evidence):
    """It is itself the evidence of the last scan: a sum of kernels at that scan's likely places."""

    def __init__(
        self,
        parameters: Parameters,
        network: HeteroGnnSpec,
        backend: Backend,
        spec: LevelMapSpec,
        level_map: LevelMap,
        physical_aps: np.ndarray,
        ground: Ground,
    ) -> None:
        self._parameters = given = parameters
        self._ground, self._network = ground, network
        self._backend, self._spec, self._physical_aps = backend, spec, physical_aps
        self._likelihood = LevelLikelihood(level_map, physical_aps)
        self._tiles = [
            np.flatnonzero(level_map.floor == at) for at in range(len(network.floor_cells))
        ]
        self.has_positions = bool(network.cells_m)
        self._searches = self.has_positions and given.heterognn_searches
        self._has_rss = network.positions or not network.cells_m
        self._cells = [np.array(cells, np.intp) for cells in network.floor_cells]
        self._cells_m = as_complex(np.reshape(network.cells_m, (-1, 2)))
        self._places_m = as_complex(np.nan_to_num(level_map.xy_m))  # [tile, place]
        if self.has_positions:
            tiles = map(self._nearest_cells_of, level_map.floor, self._places_m)
            self._nearest_cells = np.array(list(tiles))
        used = level_map.log_silence > -np.inf
        apart_m = spacing_m(level_map.floor.repeat(TILE)[used.ravel()], level_map.xy_m[used])
        smoothing_m = given.kernel_bandwidths * spec.bandwidth_m
        self._scale_m = math.hypot(smoothing_m, given.kernel_spacings * apart_m) or 1.0
        self.lead_s = spec.lead_s
        error_m = math.sqrt(spec.error_m2 + network.cell_m**2 / 12)
        self._width_m = math.hypot(self._scale_m, given.kernel_errors * error_m)
        self.blur_m = given.level_blur_m
        self.misfit_blur_m = given.level_misfit_blur * error_m
        self.reset()

    def _nearest_cells_of(self, floor: int, places_m: np.ndarray) -> np.ndarray:
        cells = self._cells[floor]
        return cells[squared(places_m[:, None] - self._cells_m[cells]).argmin(axis=1)]

    def reset(self) -> None:
        given, aps = self._parameters, len(self._physical_aps)
        self._tempering = Tempering(aps, given.level_power, given.level_spend, given.level_length_m)

    def add(
        self,
        scan: PooledScan,
        travel: Travel,
        offset_db: float,
        left_out: AbstractSet[int],
        floor_only: bool,
    ) -> None:
        """With `floor_only`, as while ranges hold the fix, it will say nothing of the place."""
        self._led_m = travel.led_m
        given, physical_aps = self._parameters, self._physical_aps[scan.aps]
        self.jump_cost = (
            given.led_jump_cost if travel.led_m and not floor_only else given.level_jump_cost
        )
        rss_dbm, self.aps = scan.rss_dbm - offset_db, set(physical_aps.tolist())
        left_out = ignorable(self.aps, left_out)
        believed = ~np.isin(physical_aps, list(left_out)) if left_out else slice(None)
        floor_logits, cell_logits = run_heterognn(
            self._network,
            self._backend,
            scan.aps[believed],
            physical_aps[believed],
            rss_dbm[believed],
        )
        tiles = self._likely_tiles(floor_logits, cell_logits) if self._searches else None
        found = self._likelihood.compare(scan.aps, rss_dbm, tiles)
        log_likelihood = found.log_likelihood(scan.full and self._has_rss, left_out)
        chance, share = normalised(log_likelihood), given.map_floor_share
        mapped = np.bincount(found.floor, chance, len(self._cells)) + math.exp(-MAP_FLOOR_BOUND)
        self.by_floor = normalised(share * np.log(mapped) + (1 - share) * floor_logits)
        self._kernels = self._likely_places(found, log_likelihood, cell_logits)
        powers = self._tempering.powers(scan.aps[scan.new], travel.probable_m)
        self._power = powers.sum() / len(scan.aps)
        self.seen_s, self.scans_s = scan.seen_s, scan.scans_s
        # Ranges that stand in for levels, here or in the survey, can name a floor and no more.
        exact = scan.measured and self._has_rss
        self.has_places = exact and self.has_positions and not floor_only
        self._residuals, self.replaced = None, None
        if exact:
            self._residuals = self._at_best_place(found, log_likelihood, chance)
        if exact and scan.full:
            self.replaced = replaced_share(self._likelihood, found, self._spec.fit_limit, scan)

    def _likely_tiles(self, floor_logits: np.ndarray, cell_logits: np.ndarray) -> np.ndarray:
        """The network searches the site, and the map is only asked about what it finds."""
        tiles, scores = [], []
        for floor in largest(floor_logits, _MAX_FLOORS).tolist():
            tiles.append(self._tiles[floor])
            best = cell_logits.take(self._nearest_cells[tiles[-1]]).max(axis=1, initial=-np.inf)
            scores.append(best + (floor_logits[floor] - cell_logits.take(self._cells[floor]).max()))
        return np.concatenate(tiles)[largest(np.concatenate(scores), TILES_COMPARED)]

    def _likely_places(
        self, found: Comparison, log_likelihood: np.ndarray, cell_logits: np.ndarray
    ) -> _Kernels:
        given, floors = self._parameters, largest(self.by_floor, _MAX_FLOORS)
        if not self.has_positions:
            return _Kernels(floors, np.zeros(len(floors), complex), self.by_floor[floors])
        power, places_m = self._spec.position_power, self._places_m[found.tiles].ravel()
        nearest, parts = self._nearest_cells[found.tiles].ravel(), []
        log_weight = given.map_power * log_likelihood + given.heterognn_power * cell_logits[nearest]
        for floor in floors.tolist():
            cells, own, chance = self._cells[floor], found.floor == floor, self.by_floor[floor]
            share = given.map_share * own.any()
            weight = (
                chance * (1 - share) * normalised(power * given.cell_power * cell_logits[cells])
            )
            parts.append((np.full(len(cells), floor), self._cells_m[cells], weight))
            if share:
                weight = normalised(power * log_weight[own])
                parts.append((found.floor[own], places_m[own], chance * share * weight))
        floor, place_m, weight = map(np.concatenate, zip(*parts))
        # They are chosen by the roots of their weights, so that less likely places are kept too.
        root = np.sqrt(weight)
        total = root.cumsum()
        chosen = total.searchsorted((np.arange(KERNELS) + 0.5) * (total[-1] / KERNELS))
        floor, place_m, weight = floor[chosen], place_m[chosen], root[chosen] / root[chosen].sum()
        if power < 1:
            # Held-out scans showed that the mean of many places is nearer than the likeliest. So
            # each kernel moves to the mean around it, or repeated scans would settle on one place.
            near = np.exp(-squared(place_m[:, None] - place_m) / (2 * given.gather_m**2))
            near *= weight * (floor[:, None] == floor)
            place_m = (near * place_m).sum(axis=1) / near.sum(axis=1)
        return _Kernels(floor, place_m, weight)

    def _at_best_place(
        self,
        found: Comparison,
        log_likelihood: np.ndarray,
        chance: np.ndarray,
    ) -> Residuals:
        aps, misfit = found.misfits(chance)
        fit = found.fit_scale * float(log_likelihood.max()) - self._spec.fit_limit
        offset = Offset(*found.offset_db(chance)) if len(found.terms) > MIN_APS else None
        misfits: Dict[Suspect, float]
        misfits = dict(zip(zip(aps.tolist()), (misfit - self._spec.fault_slack).tolist()))
        return Residuals(misfits, fit, (None, offset), self._parameters.visit_length_m)

    def weigh(self, floor: np.ndarray, place_m: np.ndarray, recent: bool) -> LogLikelihood:
        least = math.exp(-self._parameters.level_bound)
        if self.has_places:
            found = np.log(self._density(floor, place_m) + least * (0.1 + self.by_floor[floor]))
        else:
            found = np.log(self.by_floor[floor] / self.by_floor.max() + least)
        return LogLikelihood(self._power * found, found)

    def _density(self, floor: np.ndarray, place_m: np.ndarray) -> np.ndarray:
        """Of the kernels, against their mean at their own centres. They widen off the map."""
        given, kernels, count = self._parameters, self._kernels, len(floor)
        unit_m = self._width_m * math.sqrt(DEGREES)
        places = (np.append(place_m, kernels.place_m) - kernels.place_m[0]) / unit_m
        x, y = places.real.astype(np.float32), places.imag.astype(np.float32)
        apart, lower = np.square(x - x[count:, None]) + np.square(y - y[count:, None]), 1.0
        if self._led_m:
            widening = 1 + (given.off_path_widening / unit_m * self.unmapped_m(floor, place_m)) ** 2
            apart[:, :count] /= widening.astype(np.float32)
            lower = widening**given.widening_power
        near = (np.append(floor, kernels.floor) == kernels.floor[:, None]) / (1 + apart)
        density = product(kernels.weight.astype(np.float32), near * near * np.sqrt(near))
        return density[:count] / (lower * kernels.weight.dot(density[count:]))

    def unmapped_m(self, floor: np.ndarray, place_m: np.ndarray) -> np.ndarray:
        """The map has only the survey's paths, so it says less of a walker who has left them.

        Only odometry can lead there. Otherwise particles could hide off the paths from every scan.
        """
        off_path_m = np.minimum(self._ground.at(floor, place_m)[1], self._led_m)
        return np.sqrt(np.maximum(off_path_m**2 - self._parameters.on_path_m**2, 0))

    def propose(self, count: int, noise: Noise) -> Draw:
        """Closely: the kernels are wide and heavy-tailed only so that no scan rules out much."""
        chosen = noise.choose(self._kernels.weight, count)
        place_m = self._kernels.place_m[chosen] + self._scale_m * noise.normal(count)
        return Draw(self._kernels.floor[chosen], place_m)

    def residuals(self, place_m: complex) -> Optional[Residuals]:
        """The map has surveyed places alone, so they are taken at the one that fits best."""
        return self._residuals
