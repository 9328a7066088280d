"""Trains the site's HeteroGNN."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.spatial import KDTree
from sklearn.cluster import KMeans
from torch import Tensor
from torch.nn import functional

from calibration.cores import Advance
from calibration.heterognn.network import Edges, HeteroGnn
from calibration.heterognn.sampler import FingerprintSampler, to_edges
from calibration.optimiser import fast_arithmetic, minimise, prefetched
from calibration.survey.fingerprints import Fingerprints
from calibration.survey.model import with_floor_axis_m
from edge.bundle.level_map import LevelMap
from edge.site import AccessPoint, Floor, HeteroGnnSpec

_BATCH = 256
_REFRESHES = 12  # calls of `pass_survey` in each stage
_PEAK_RATE = 0.006
_WEIGHT_POWER = 1.5  # with a higher power, one loud AP that was moved would decide the place
_BANDS_SPAN_DBM, _BANDS, _MAX_INPUTS = (-95.0, -39.0), (2, 8), 12_000
_WEIGHT_DECAY = 0.1
_LABEL_SMOOTHING = 0.02
_CELL_BLUR = 1.1  # of the cells' spacing
_WALKED_PLACE_M = 4.0  # a walk's scans count as one place for each square of this size
_MIN_CELL_BUDGET, _CELLS_PER_BUILDING, _PLACES_PER_CELL = 320, 64, 5


def default_updates(prints: Fingerprints) -> int:
    """The count grows with the square root of the places, so large surveys stay quick to train."""
    walked = with_floor_axis_m(prints.floor, prints.xy_m)[prints.moving] // _WALKED_PLACE_M
    places = len(np.unique(prints.place[~prints.moving])) + len(np.unique(walked, axis=0))
    return round(np.clip(150 * np.sqrt(places), 1500, 4500))


def _band_limits_dbm(bssids: int) -> list[float]:
    """A large site gets fewer bands of level: they cost memory, and its many BSSIDs suffice."""
    return np.linspace(*_BANDS_SPAN_DBM, np.clip(_MAX_INPUTS // bssids, *_BANDS) + 1)[1:-1].tolist()


def lay_cells(prints: Fingerprints, floors: Sequence[Floor]) -> HeteroGnnSpec:
    """Clusters each building's places into cells. A floor uses the cells near its own places."""
    edges = _band_limits_dbm(prints.rss_dbm.shape[1]), _WEIGHT_POWER
    if np.isnan(prints.xy_m).any():
        return HeteroGnnSpec([], [[] for _ in floors], 0.0, False, *edges)
    building = np.unique([floor.building or "" for floor in floors], return_inverse=True)[1]
    first = np.unique(prints.place, return_index=True)[1]
    budget = max(_MIN_CELL_BUDGET, _CELLS_PER_BUILDING * (building.max() + 1))
    budget = max(budget, len(first) // _PLACES_PER_CELL)
    floor, xy_m = prints.floor[first], prints.xy_m[first]
    floor_cells: list[list[int]] = [[] for _ in floors]
    cells_m, gaps_m = np.empty((0, 2)), []
    for one in np.unique(building[floor]):
        own_m = np.unique(xy_m[building[floor] == one], axis=0)
        count = min(len(own_m), max(2, round(budget * np.mean(building[floor] == one))))
        centres_m = KMeans(count, n_init=1, random_state=0).fit(own_m).cluster_centers_
        gap_m = KDTree(centres_m).query(centres_m, [min(3, count)])[0]
        gaps_m += gap_m.ravel().tolist()
        for level in np.unique(floor[building[floor] == one]):
            apart_m = KDTree(xy_m[floor == level]).query(centres_m)[0]
            near = apart_m <= max(2 * np.median(gap_m), apart_m.min())
            floor_cells[level] = (len(cells_m) + np.flatnonzero(near)).tolist()
        cells_m = np.vstack([cells_m, centres_m])
    cell_m = max(float(np.median(gaps_m)), 0.25)
    return HeteroGnnSpec(cells_m.tolist(), floor_cells, cell_m, True, *edges)


class HeteroGnnTrainer:
    """Trains one network over several calls, each of which may use other scans."""

    def __init__(self, aps: Sequence[AccessPoint], spec: HeteroGnnSpec, seed: int) -> None:
        torch.manual_seed(seed)
        self._rng = np.random.default_rng(seed)
        self._spec = spec
        self.physical_aps = np.array([ap.physical_ap for ap in aps])
        self._freq_mhz = np.array([ap.freq_mhz for ap in aps], float)
        self.network = HeteroGnn(len(aps), len(spec.floor_cells), len(spec.cells_m), spec.bands)
        self._cells_m = torch.tensor(spec.cells_m, dtype=torch.float64)
        # [floor, cell]: a logit that rules out the cells that a floor does not use.
        self._barred = torch.full((len(spec.floor_cells), len(spec.cells_m)), -30.0)
        for floor, cells in enumerate(spec.floor_cells):
            self._barred[floor, list(cells)] = 0

    def train(
        self,
        prints: Fingerprints,
        level_map: LevelMap,
        updates: int,
        advance: Advance,
        tuning_rate: float | None = None,
    ) -> None:
        """With a `tuning_rate`, AdamW trains every weight, since Muon's steps are too large."""
        rev_seen = to_edges(self._spec, self.physical_aps, prints.rss_dbm.tocoo())
        seen = rev_seen.reverse(len(self.physical_aps))
        sampler = FingerprintSampler(
            prints, level_map, self.physical_aps, self._freq_mhz, self._rng
        )

        def losses() -> Iterator[Tensor]:
            for update, batch in enumerate(prefetched(lambda: self._draw(sampler), updates)):
                if update % max(updates // _REFRESHES, 1) == 0:
                    self.network.pass_survey(rev_seen, seen)
                yield self._loss(*batch)

        hidden = [] if tuning_rate else self.network.hidden_weights()
        rate = tuning_rate or _PEAK_RATE
        minimise(self.network, losses(), updates, rate, _WEIGHT_DECAY, advance, hidden)
        self.network.pass_survey(rev_seen, seen)

    def _draw(self, sampler: FingerprintSampler) -> tuple[Edges, Tensor, Tensor | None]:
        """Returns a batch's edges, its true floors, and its target distribution over the cells."""
        rss_dbm, floor, xy_m = sampler.draw(_BATCH)
        edges, truth = to_edges(self._spec, self.physical_aps, rss_dbm), torch.from_numpy(floor)
        if not self._spec.cells_m:
            return edges, truth, None
        apart_m = torch.cdist(torch.from_numpy(xy_m), self._cells_m).float()
        closeness = -0.5 * (apart_m / (_CELL_BLUR * self._spec.cell_m)).square()
        nearness = (closeness + 1e4 * self._barred[truth]).softmax(dim=1)
        return edges, truth, nearness * (nearness > 1e-6)  # denormal numbers are very slow

    def _loss(self, edges: Edges, truth: Tensor, nearness: Tensor | None) -> Tensor:
        with fast_arithmetic():
            floor_logits, cell_logits = self.network(edges)
        loss = functional.cross_entropy(
            floor_logits.float(), truth, label_smoothing=_LABEL_SMOOTHING
        )
        if nearness is None:
            return loss
        return loss + functional.cross_entropy(cell_logits + self._barred[truth], nearness)
