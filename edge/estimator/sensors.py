"""Decides which of the site's sensor models see a scan."""

from typing import List, Optional

import numpy as np

from edge.bundle.archive import HETEROGNN, Bundle
from edge.bundle.grid_map import read_grid_map
from edge.bundle.level_map import LEVEL_MAP, LevelMap
from edge.cached import Fresh
from edge.constants import MIN_APS, OK_PROBABILITY
from edge.estimator.diagnosis import Diagnosis
from edge.estimator.evidence import Evidence, Travel
from edge.estimator.filter import Estimate
from edge.estimator.level_model import LevelModel
from edge.estimator.parameters import Parameters
from edge.estimator.range_model import RangeModel
from edge.estimator.scan_pool import POOL_S, ScanPool
from edge.inference.backend import NetworkLoader
from edge.scan import PARTIAL
from edge.site import SURVEY

_REPLACED_GAIN = 0.3  # of each scan, in the running mean of that share


class Sensors:
    def __init__(self, bundle: Bundle, load: NetworkLoader, parameters: Parameters) -> None:
        self._physical_aps = [ap.physical_ap for ap in bundle.aps]
        physical_aps, self._floors = np.array(self._physical_aps), len(bundle.floors)
        surveyed = bundle.basis == SURVEY
        self._range_models = {
            spec.floor: RangeModel(
                parameters, spec, load(name), read_grid_map(bundle, name), physical_aps, surveyed
            )
            for name, spec in bundle.gtcns.items()
        }
        self._levels: Optional[LevelModel] = None
        if bundle.heterognn and bundle.levels:
            level_map = bundle.arrays(LEVEL_MAP, LevelMap)
            self._levels = LevelModel(
                parameters,
                bundle.heterognn,
                load(HETEROGNN),
                bundle.levels,
                level_map,
                physical_aps,
                bundle.ground,
            )
        self.has_positions = not self._levels or self._levels.has_positions
        self.reset()

    def reset(self) -> None:
        self.pool = ScanPool()
        self.replaced: Optional[float] = None  # the share of the APs around here that seem so
        self.ranges_hold = False  # enough of them have come lately to place the receiver
        self._ranges: Optional[RangeModel] = None
        self._held_s = -np.inf
        if self._levels:
            self._levels.reset()

    def hear(self, fresh: Fresh) -> bool:
        """False for a few channels of a sweep, which do not show that the other APs have gone."""
        self.pool.add(fresh)
        return (
            fresh.kind != PARTIAL
            or len({self._physical_aps[ap] for ap in self.pool.aps()}) >= MIN_APS
        )

    def see(
        self,
        fresh: Fresh,
        last: Optional[Estimate],
        check: bool,
        travel: Travel,
        diagnosis: Diagnosis,
    ) -> List[Evidence]:
        """The first one proposes places. `last` is the last scan's fix, or None at the start.

        While ranges hold the fix, the levels only watch the floor, and only at a `check`.
        """

        def see_ranges(floor: Optional[int]) -> Optional[RangeModel]:
            model = None if floor is None else self._range_models.get(floor)
            if not model or not model.stream.takes(fresh):
                return None
            if model is not self._ranges:
                model.reset()
                self._ranges = model
            model.add(fresh, travel, diagnosis.applied, diagnosis.left_out)
            return model

        floor = last.floor if last else None
        ranges, levels = see_ranges(floor if self._floors > 1 else 0), self._levels
        enough = bool(ranges and len(ranges.aps) >= MIN_APS)
        if levels and (not ranges or (check and (self._floors > 1 or not enough))):
            offset_db = diagnosis.applied.rss_offset_db
            levels.add(self.pool.scan(), travel, offset_db, diagnosis.left_out, enough)
            if levels.replaced is not None:
                before = levels.replaced if self.replaced is None else self.replaced
                self.replaced = before + _REPLACED_GAIN * (levels.replaced - before)
            if floor is None and not ranges:
                ranges = see_ranges(int(levels.by_floor.argmax()))
        else:
            levels = None
        if ranges and ranges.has_ranges and len(ranges.aps) >= MIN_APS:
            self._held_s = fresh.time_s
        self.ranges_hold = fresh.time_s - self._held_s <= POOL_S
        if not (ranges and levels):
            return [model for model in (ranges, levels) if model]
        # Ranges propose places on one floor alone, so the levels must agree that it is this one.
        agreed = levels.by_floor[ranges.only_floor] > (OK_PROBABILITY if floor is None else 0.5)
        leads = agreed and (len(ranges.aps) >= MIN_APS or not levels.has_places)
        return [ranges, levels] if leads else [levels, ranges]
