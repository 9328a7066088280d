"""How likely the ranging APs' readings are over one floor, by its radio map."""

import collections
import functools
import itertools
import math
from typing import Dict, List, NamedTuple, Optional, Tuple

import numpy as np

from edge.bundle.grid_map import GridMap
from edge.constants import ANY_SPAN, CLEAR_LOG_RATIO, DEVICE_DEVIATION, USUAL_SURPRISE
from edge.estimator.faults import MAX_SUSPECTS, Swaps
from edge.estimator.position import Position, moments, posterior, softmax
from edge.scan import RANGE
from edge.site import GtcnSpec

_CELLS = 500  # over the whole floor
_REACH = 5  # cells on each side of a fix
# The network has seen the same readings, so its estimate is only a wide prior for the map's.
_PRIOR_DEVIATIONS = 3.0


class Comparison(NamedTuple):
    channels: np.ndarray
    errors: np.ndarray  # [channel, cell], in deviations
    sharpness: np.ndarray  # [channel, cell], one over the deviation
    log_density: np.ndarray  # [channel, cell], of those errors
    terms: np.ndarray  # [channel, cell], log ratios against reading anything at all

    def select(self, keep: np.ndarray) -> "Comparison":
        return Comparison(*(field[keep] for field in self))


class OffsetFit(NamedTuple):
    log_evidence: float  # for a device with new offsets
    shifts: List[Optional[Tuple[float, float]]]  # in m and in dB, each with its variance
    surprise: float  # how many deviations less likely than the survey's own the readings then are


class Nearby(NamedTuple):
    position: Position
    usual: bool  # the readings are as the map expects there


class RangeLikelihood:
    """Channels and their units are the GTCN's: a normalised quantity of one AP."""

    def __init__(self, spec: GtcnSpec, grid_map: GridMap, node_aps: np.ndarray) -> None:
        """`node_aps` is the physical AP of each of the GTCN's nodes."""
        self._map, self._node_aps, aps = grid_map, node_aps, len(spec.aps)
        self._exchanges = functools.lru_cache(64)(self._list_exchanges)
        stride = math.ceil(math.sqrt(len(grid_map.xy_m) / _CELLS))
        cells = grid_map.raster[::stride, ::stride]
        cells = cells[cells >= 0]
        self.xy_m, self.log_prior = grid_map.xy_m[cells], grid_map.log_prior[cells]
        self.mapped = ~np.isnan(grid_map.mean[:, 0])
        # For each channel: 0 for a range and 1 for RSS, and its unit in metres or dB.
        self.quantity = np.repeat([int(q.name != RANGE) for q in spec.quantities], aps)
        self.spread = np.repeat([q.spread for q in spec.quantities], aps)
        self._member = ((self.quantity == [[0], [1]]) / self.spread).astype(np.float32)
        # The receiver is somewhere within a cell, which blurs its ranges.
        blur = (self.quantity == 0) * stride * grid_map.grid_m[2] / math.sqrt(12) / self.spread
        sharpness = 1 / np.hypot(grid_map.deviation[:, cells], blur[:, None])
        self._log_any = log_any = np.log(self.spread / np.array(ANY_SPAN)[self.quantity])
        planes = [grid_map.mean[:, cells], sharpness, np.log(sharpness) - log_any[:, None]]
        self._planes = np.ascontiguousarray(planes, np.float32)
        density = np.array([softmax(row) for row in grid_map.log_density])
        usual = (density * grid_map.log_density).sum(axis=1)
        variance = (density * grid_map.log_density**2).sum(axis=1) - usual**2
        self._usual, self._variance = np.repeat(usual, aps), np.repeat(variance, aps)

    def compare(self, channels: np.ndarray, medians: np.ndarray, counts: np.ndarray) -> Comparison:
        """Each median is of so many readings."""
        mean, sharpness, log_height = self._planes.take(channels, axis=1)
        widening = self._map.widening(channels, counts).astype(np.float32)[:, None]
        sharpness /= widening
        errors = (medians[:, None] - mean) * sharpness
        log_density = self._map.log_densities(channels, errors)
        log_height += log_density - np.log(widening)
        return Comparison(channels, errors, sharpness, log_density, log_height)

    def swaps(
        self,
        channels: np.ndarray,
        medians: np.ndarray,
        counts: np.ndarray,
        level_shift: Optional[Tuple[float, float]],
    ) -> Swaps:
        """Only among a few APs can two change places and still fit somewhere."""
        pairs, reading, compared, member = self._exchanges(tuple(channels.tolist()))
        if not pairs:
            return {}
        if level_shift:  # or else it would pass for a swap
            medians = medians - level_shift[0] * self._member[1, channels]
        terms = self.compare(compared, medians[reading], counts[reading]).terms
        # The best cell stands for each sum over cells, whose peaks are about equally wide.
        peaks = (member.dot(terms) + self.log_prior).max(axis=1)
        return dict(zip(pairs, (peaks[1:] - peaks[0]).tolist()))

    def _list_exchanges(
        self, channels: Tuple[int, ...]
    ) -> Tuple[List[Tuple[int, int]], np.ndarray, np.ndarray, np.ndarray]:
        """Pairs of APs, and rows that each compare a reading with a channel.

        The last array is [hypothesis, row]: no swap, and then each pair's.
        """
        count, aps = len(self._node_aps), self._node_aps.tolist()
        nodes = sorted({channel % count for channel in channels}, key=aps.__getitem__)
        if not len({aps[node] for node in nodes}) == len(nodes) <= MAX_SUSPECTS:
            nodes = []
        pairs = list(itertools.combinations(nodes, 2))
        rows: Dict[Tuple[int, int], List[int]] = collections.defaultdict(list)
        for hypothesis, (one, other) in enumerate([(0, 0), *pairs]):
            shifts = {one: other - one, other: one - other}
            for reading, channel in enumerate(channels):
                compared = channel + shifts.get(channel % count, 0)
                rows[reading, compared if self.mapped[compared] else channel].append(hypothesis)
        member = np.zeros((1 + len(pairs), len(rows)), np.float32)
        for row, hypotheses in enumerate(rows.values()):
            member[hypotheses, row] = 1
        readings, others = np.array(list(rows)).T
        return [(aps[one], aps[other]) for one, other in pairs], readings, others, member

    def fit_offsets(self, found: Comparison) -> OffsetFit:
        """One Gauss-Newton step at every cell, then the mean over cells."""
        channels, errors, sharpness, log_density, terms = found
        member = self._member[:, channels]
        prior = np.array(DEVICE_DEVIATION, np.float32)[:, None] ** -2
        precision = (member * member).dot(sharpness * sharpness) + prior
        shifts = member.dot(errors * sharpness) / precision
        rest = errors - member.T.dot(shifts) * sharpness
        shifted = self._map.log_densities(channels, rest)
        cost = 0.5 * (prior * shifts * shifts + np.log(precision / prior)).sum(axis=0)
        chance, evidence = posterior(
            (terms + shifted - log_density).sum(axis=0) - cost + self.log_prior
        )
        shift = shifts.dot(chance)
        variance = (1 / precision + shifts * shifts).dot(chance) - shift * shift
        fitted: List[Optional[Tuple[float, float]]] = []
        for mean, spread, before in zip(shift.tolist(), variance.tolist(), prior[:, 0].tolist()):
            # The prior is taken out again, so that visits can be added up.
            own = 1 / spread - before
            fitted.append((mean * (1 + before / own), 1 / own) if own > before else None)
        return OffsetFit(evidence, fitted, self._surprise(channels, shifted[:, chance.argmax()]))

    def _surprise(self, channels: np.ndarray, log_density: np.ndarray) -> float:
        shortfall = sum((self._usual[channels] - log_density).tolist())
        return shortfall / math.sqrt(sum(self._variance[channels].tolist()))

    def near(self, guess: Position, channels: np.ndarray, medians: np.ndarray) -> Optional[Nearby]:
        """The posterior around the network's fix, on the map's finest cells."""
        grid_map, cell_m = self._map, float(self._map.grid_m[2])
        deviation_m = _PRIOR_DEVIATIONS * math.sqrt(max(guess.xx_m2, guess.yy_m2))
        stride = math.ceil(deviation_m / _REACH / cell_m)
        cells = grid_map.cells_at(guess.x_m, guess.y_m, _REACH, stride)
        if not len(cells):
            return None
        flat = (channels * len(grid_map.xy_m))[:, None] + cells
        deviation = grid_map.deviation.take(flat)
        errors = (medians[:, None] - grid_map.mean.take(flat)) / deviation
        log_density = grid_map.log_densities(channels, errors)
        xy_m = grid_map.xy_m.take(cells, axis=0)
        log_prior = np.square(xy_m - guess[:2]).dot((-0.5 / deviation_m**2,) * 2)
        log_prior += grid_map.log_prior.take(cells)
        heights = log_density - np.log(deviation)
        chance = softmax(heights.sum(axis=0) + log_prior)
        best = chance.argmax()
        worst = min((heights[:, best] - self._log_any[channels]).tolist())
        surprise = self._surprise(channels, log_density[:, best])
        usual = worst > -CLEAR_LOG_RATIO and surprise < USUAL_SURPRISE
        return Nearby(moments(chance, xy_m, (stride * cell_m) ** 2 / 12), usual)
