"""The measurement model for levels: the HeteroGNN, and the RSSI radio map beside it."""

import math
from typing import NamedTuple, Optional, Tuple

import numpy as np

from edge.bundle.level_map import LevelMap
from edge.constants import FLOOR_BOUND, MAP_FLOOR_BOUND, MAP_SHARE, MIN_APS
from edge.estimator.belief import Floors
from edge.estimator.faults import Faults
from edge.estimator.heterognn import Cells, run_heterognn
from edge.estimator.kalman import LEVELS
from edge.estimator.level_likelihood import compare
from edge.estimator.position import blend, moments, softmax
from edge.estimator.replaced import replaced_share
from edge.estimator.scan_pool import PooledScan
from edge.inference.backend import Backend
from edge.site import HeteroGnnSpec, LevelMapSpec

_MAX_FLOORS = 3  # that one scan may support


class LevelReport(NamedTuple):
    floors: Floors
    fit: Optional[float]  # the log ratio against being elsewhere, if the levels can tell
    offset_db: Optional[Tuple[float, float]]  # what is left of the device's, and its variance
    replaced: Optional[float] = None  # the share of the APs here that seem so, after a full scan


class LevelModel:
    def __init__(
        self,
        network: HeteroGnnSpec,
        backend: Backend,
        spec: LevelMapSpec,
        level_map: LevelMap,
        physical_aps: np.ndarray,
        map_share: float = MAP_SHARE,
    ) -> None:
        self._cells = Cells(network) if network.positions else None
        self._backend, self._spec, self._map = backend, spec, level_map
        self._physical_aps, self._map_share = physical_aps, map_share
        self._floors = len(network.floor_cells)
        self.lead_s = spec.lead_s
        self.places = bool(network.cells_m)  # the survey has positions
        self._has_rss = network.positions or not network.cells_m

    def measure(self, scan: PooledScan, offset_db: float, faults: Faults) -> LevelReport:
        aps, rss_dbm = scan.aps, scan.rss_dbm - offset_db
        physical_aps, share = self._physical_aps[aps], self._map_share
        found = compare(self._map, aps, physical_aps, rss_dbm, scan.full and self._has_rss)
        # Ranges that stand in for levels, here or in the survey, can name a floor and no more.
        exact = scan.measured and self._has_rss
        if exact:
            believed, chance, peak, _, _ = faults.test(
                LEVELS, physical_aps, found.terms, found.rest, slack=self._spec.fault_slack
            )
            if believed is not None:
                aps, physical_aps, rss_dbm = (a[believed] for a in (aps, physical_aps, rss_dbm))
        else:
            chance = softmax(found.terms.sum(axis=0) + found.rest)
        floor_logits, cell_logits = run_heterognn(self._backend, aps, physical_aps, rss_dbm)

        by_floor = np.bincount(found.floor, chance, self._floors)
        votes = share * np.log(by_floor + math.exp(-MAP_FLOOR_BOUND))
        votes += np.multiply(floor_logits, 1 - share)
        votes -= votes.max()
        floors: Floors = {}
        for floor in np.argsort(-votes)[:_MAX_FLOORS].tolist():
            if votes[floor] <= -FLOOR_BOUND:
                break
            position = self._cells.position(cell_logits, floor) if exact and self._cells else None
            if position and by_floor[floor]:
                on_floor = chance * (found.floor == floor) / by_floor[floor]
                if self._spec.position_power != 1:
                    on_floor **= self._spec.position_power
                    on_floor /= on_floor.sum()
                position = blend(
                    position, moments(on_floor, found.xy_m, self._spec.error_m2), share
                )
            floors[floor] = float(votes[floor]), position
        if not exact:
            return LevelReport(floors, None, None)

        fit = found.fit_scale * peak - self._spec.fit_limit
        left_db = found.offset_db(chance) if len(aps) > MIN_APS else None
        if not scan.full:
            return LevelReport(floors, fit, left_db)
        replaced = replaced_share(self._map, self._spec, self._physical_aps, scan, offset_db)
        return LevelReport(floors, fit, left_db, replaced)
