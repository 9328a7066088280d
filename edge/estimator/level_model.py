"""The sensor model for levels, which combines the HeteroGNN with the RSSI radio map."""

import math
from typing import AbstractSet, Dict, NamedTuple, Optional

import numpy as np

from edge.bundle.archive import Bundle
from edge.bundle.level_map import LEVEL_MAP, TILE, LevelMap, largest
from edge.bundle.level_smoothing import spacing_m
from edge.constants import MIN_APS, TILES_COMPARED
from edge.estimator.heterognn import run_heterognn
from edge.estimator.level_likelihood import Comparison, LevelLikelihood
from edge.estimator.parameters import Parameters
from edge.estimator.particles import Noise, as_complex, normalised, safe_dot, squared
from edge.estimator.replaced import replaced_share
from edge.estimator.scan_pool import PooledScan
from edge.estimator.sensor_model import (
    STUDENT_DEGREES,
    LogLikelihood,
    MeasuredOffsets,
    Offset,
    Proposal,
    Residuals,
    SensorModel,
    Suspect,
    Tempering,
    Travel,
    aps_to_ignore,
)
from edge.inference.backend import Backend

KERNELS = 48
_MAX_FLOORS = 3  # one scan's kernels lie on at most this many floors
_MAP_FLOOR_BOUND = 5.0  # limits the map's vote, since a gap in a survey favours the floor above
_REPLACED_GAIN = 0.3  # each scan's weight in the running mean of the share of replaced APs


class _Kernels(NamedTuple):
    """The likely places of one scan."""

    floor: np.ndarray
    place_m: np.ndarray
    weight: np.ndarray


class LevelModel(SensorModel):
    """Its likelihood is a sum of Student's t kernels, at the last scan's likely places."""

    def __init__(
        self, parameters: Parameters, bundle: Bundle, backend: Backend, physical_aps: np.ndarray
    ) -> None:
        network, spec = bundle.heterognn, bundle.levels
        assert network and spec
        self._parameters, self._network, self._spec = parameters, network, spec
        self._backend, self._ground, self._physical_aps = backend, bundle.ground, physical_aps
        level_map = bundle.arrays(LEVEL_MAP, LevelMap)
        self._likelihood = LevelLikelihood(level_map, physical_aps)
        self.has_positions = bool(network.cells_m)
        self._surveyed_levels = network.positions or not network.cells_m  # or else only ranges

        # The network scores cells, and the map scores places, which are grouped into tiles.
        self._floor_cells = [np.array(cells, np.intp) for cells in network.floor_cells]
        self._floor_tiles = [
            np.flatnonzero(level_map.floor == floor) for floor in range(len(network.floor_cells))
        ]
        self._cells_m = as_complex(np.reshape(network.cells_m, (-1, 2)))
        self._places_m = as_complex(np.nan_to_num(level_map.xy_m))  # [tile, place]
        if self.has_positions:
            by_tile = map(self._nearest_cells_of, level_map.floor, self._places_m)
            self._nearest_cells = np.array(list(by_tile))

        used = level_map.log_silence > -np.inf
        apart_m = spacing_m(level_map.floor.repeat(TILE)[used.ravel()], level_map.xy_m[used])
        smoothing_m = parameters.kernel_by_bandwidth * spec.bandwidth_m
        error_m = math.sqrt(spec.error_m2 + network.cell_m**2 / 12)
        self._proposal_m = math.hypot(smoothing_m, parameters.kernel_by_spacing * apart_m) or 1.0
        self._kernel_m = math.hypot(self._proposal_m, parameters.kernel_by_error * error_m)
        self.lead_s, self.blur_m = spec.lead_s, parameters.level_blur_m
        self.misfit_blur_m = parameters.level_misfit_blur * error_m
        self.reset()

    def _nearest_cells_of(self, floor: int, places_m: np.ndarray) -> np.ndarray:
        cells = self._floor_cells[floor]
        return cells[squared(places_m[:, None] - self._cells_m[cells]).argmin(axis=1)]

    def reset(self) -> None:
        parameters, aps = self._parameters, len(self._physical_aps)
        self._tempering = Tempering(
            aps, parameters.level_power, parameters.level_discount, parameters.level_correlation_m
        )
        self.replaced_share: Optional[float] = None  # a running mean over full scans

    def add(
        self,
        scan: PooledScan,
        travel: Travel,
        offset_db: float,
        faulty: AbstractSet[int],
        floor_only: bool,
    ) -> None:
        """With `floor_only`, as while ranges give the position, it will weigh only the floors."""
        parameters, physical_aps = self._parameters, self._physical_aps[scan.aps]
        self.seen_s, self.scans_s, self.aps = scan.seen_s, scan.scans_s, set(physical_aps.tolist())
        self._by_odometry_m = travel.by_odometry_m
        aided = travel.by_odometry_m and not floor_only
        self.jump_cost = parameters.aided_jump_cost if aided else parameters.level_jump_cost
        powers = self._tempering.take_powers(scan.aps[scan.new], travel.probable_m)
        self._power = powers.sum() / len(scan.aps)

        # The network searches the site, and the map scores only the tiles that it finds.
        rss_dbm, ignored = scan.rss_dbm - offset_db, aps_to_ignore(self.aps, faulty)
        sound = ~np.isin(physical_aps, list(ignored)) if ignored else slice(None)
        floor_logits, cell_logits = run_heterognn(
            self._network, self._backend, scan.aps[sound], physical_aps[sound], rss_dbm[sound]
        )
        searches = self.has_positions and parameters.heterognn_searches
        tiles = self._likely_tiles(floor_logits, cell_logits) if searches else None
        compared = self._likelihood.compare(scan.aps, rss_dbm, tiles)
        log_likelihood = compared.log_likelihood(scan.full and self._surveyed_levels, ignored)

        chance, share = normalised(log_likelihood), parameters.map_floor_share
        by_map = np.bincount(compared.floor, chance, len(self._floor_cells))
        map_logits = np.log(by_map + math.exp(-_MAP_FLOOR_BOUND))
        self.by_floor = normalised(share * map_logits + (1 - share) * floor_logits)
        self._kernels = self._likely_places(compared, log_likelihood, cell_logits)

        # Levels that were made up from ranges, here or in the survey, can only name a floor.
        real = scan.measured and self._surveyed_levels
        self.has_places = real and self.has_positions and not floor_only
        self._residuals = self._find_residuals(compared, log_likelihood, chance) if real else None
        if real and scan.full:
            share = replaced_share(self._likelihood, compared, self._spec.fit_limit, scan)
            before = share if self.replaced_share is None else self.replaced_share
            self.replaced_share = before + _REPLACED_GAIN * (share - before)

    def _likely_tiles(self, floor_logits: np.ndarray, cell_logits: np.ndarray) -> np.ndarray:
        tiles, scores = [], []
        for floor in largest(floor_logits, _MAX_FLOORS).tolist():
            own, best_cell = (
                self._floor_tiles[floor],
                cell_logits.take(self._floor_cells[floor]).max(),
            )
            by_tile = cell_logits.take(self._nearest_cells[own]).max(axis=1, initial=-np.inf)
            tiles.append(own)
            scores.append(by_tile + (floor_logits[floor] - best_cell))
        return np.concatenate(tiles)[largest(np.concatenate(scores), TILES_COMPARED)]

    def _likely_places(
        self, compared: Comparison, log_likelihood: np.ndarray, cell_logits: np.ndarray
    ) -> _Kernels:
        """Chooses KERNELS places from a mixture of the network's cells and the map's places."""
        parameters, floors = self._parameters, largest(self.by_floor, _MAX_FLOORS)
        if not self.has_positions:
            return _Kernels(floors, np.zeros(len(floors), complex), self.by_floor[floors])
        power, places_m = self._spec.position_power, self._places_m[compared.tiles].ravel()
        by_network = cell_logits[self._nearest_cells[compared.tiles].ravel()]
        log_weight = parameters.map_power * log_likelihood + parameters.heterognn_power * by_network
        parts = []
        for floor in floors.tolist():
            cells, chance = self._floor_cells[floor], self.by_floor[floor]
            own = compared.floor == floor
            share = parameters.map_share if own.any() else 0.0
            weight = normalised(power * parameters.cell_power * cell_logits[cells])
            weight *= chance * (1 - share)
            parts.append(_Kernels(np.full(len(cells), floor), self._cells_m[cells], weight))
            if share:
                weight = chance * share * normalised(power * log_weight[own])
                parts.append(_Kernels(compared.floor[own], places_m[own], weight))
        kernels = _thinned(_Kernels(*map(np.concatenate, zip(*parts))))
        # A power below 1 means that on held-out scans the mean of many places beat the likeliest.
        return _averaged(kernels, parameters.averaging_m) if power < 1 else kernels

    def _find_residuals(
        self, compared: Comparison, log_likelihood: np.ndarray, chance: np.ndarray
    ) -> Residuals:
        aps, log_ratios = compared.misfits(chance)
        pairs = zip(aps.tolist(), (log_ratios - self._spec.fault_slack).tolist())
        misfits: Dict[Suspect, float] = {(ap,): misfit for ap, misfit in pairs}
        fit = compared.fit_scale * float(log_likelihood.max()) - self._spec.fit_limit
        offset = Offset(*compared.offset_db(chance)) if len(compared.terms) > MIN_APS else None
        return Residuals(
            misfits, fit, MeasuredOffsets(levels=offset), self._parameters.visit_length_m
        )

    def residuals(self, place_m: complex) -> Optional[Residuals]:
        """The map has only surveyed places, so these are at the best of them and not at the fix."""
        return self._residuals

    def weigh(self, floor: np.ndarray, place_m: np.ndarray, recent: bool) -> LogLikelihood:
        least = math.exp(-self._parameters.level_bound)
        if self.has_places:
            likelihood = self._density(floor, place_m) + least * (0.1 + self.by_floor[floor])
        else:
            likelihood = self.by_floor[floor] / self.by_floor.max() + least
        log_likelihood = np.log(likelihood)
        return LogLikelihood(self._power * log_likelihood, log_likelihood)

    def _density(self, floor: np.ndarray, place_m: np.ndarray) -> np.ndarray:
        """The sum of the kernels at each place, divided by its mean at the kernels' own centres."""
        parameters, kernels, count = self._parameters, self._kernels, len(floor)
        unit_m = self._kernel_m * math.sqrt(STUDENT_DEGREES)
        # Coordinates are taken from the first kernel, so that single precision is enough.
        points = (np.append(place_m, kernels.place_m) - kernels.place_m[0]) / unit_m
        x, y = points.real.astype(np.float32), points.imag.astype(np.float32)
        apart = np.square(x - x[count:, None]) + np.square(y - y[count:, None])  # [kernel, point]
        lowering = 1.0
        if self._by_odometry_m:  # kernels are wider and lower for a place that is off the map
            unmapped_m = self.unmapped_m(floor, place_m)
            widening = 1 + (parameters.off_path_widening / unit_m * unmapped_m) ** 2
            apart[:, :count] /= widening.astype(np.float32)
            lowering = widening**parameters.widening_power
        near = (np.append(floor, kernels.floor) == kernels.floor[:, None]) / (1 + apart)
        student = near * near * np.sqrt(near)  # the power 2.5, for three degrees of freedom
        density = safe_dot(kernels.weight.astype(np.float32), student)
        return density[:count] / (lowering * kernels.weight.dot(density[count:]))

    def unmapped_m(self, floor: np.ndarray, place_m: np.ndarray) -> np.ndarray:
        """The map covers only the survey's paths, so it says less about a walker who is off them.

        The distance is limited to the odometry's travel. Otherwise particles could drift off the
        paths, where no scan would count against them.
        """
        _, off_path_m = self._ground.at(floor, place_m)
        off_path_m = np.minimum(off_path_m, self._by_odometry_m)
        return np.sqrt(np.maximum(off_path_m**2 - self._parameters.on_path_m**2, 0))

    def propose(self, count: int, noise: Noise) -> Proposal:
        """Draws close to the kernels' centres. Their wide tails are only there for robustness."""
        chosen = noise.choose(self._kernels.weight, count)
        place_m = self._kernels.place_m[chosen] + self._proposal_m * noise.normal(count)
        return Proposal(self._kernels.floor[chosen], place_m)


def _thinned(kernels: _Kernels) -> _Kernels:
    """Samples by the square root of the weight, so that less likely places are kept too."""
    root = np.sqrt(kernels.weight)
    total = root.cumsum()
    chosen = total.searchsorted((np.arange(KERNELS) + 0.5) * (total[-1] / KERNELS))
    weight = root[chosen] / root[chosen].sum()
    return _Kernels(kernels.floor[chosen], kernels.place_m[chosen], weight)


def _averaged(kernels: _Kernels, radius_m: float) -> _Kernels:
    """Moves each kernel to the mean around it, so that repeated scans do not settle on one."""
    floor, place_m, weight = kernels
    near = np.exp(-squared(place_m[:, None] - place_m) / (2 * radius_m**2))
    near *= weight * (floor[:, None] == floor)
    return _Kernels(floor, (near * place_m).sum(axis=1) / near.sum(axis=1), weight)
