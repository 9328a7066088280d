"""Builds a site's sensor models, and decides which of them take each scan."""

import math
from typing import List, Optional

import numpy as np

from edge.bundle.archive import HETEROGNN, Bundle
from edge.bundle.grid_map import read_grid_map
from edge.cached import Fresh
from edge.constants import MIN_APS, OK_PROBABILITY
from edge.estimator.diagnosis import Diagnosis
from edge.estimator.level_model import LevelModel
from edge.estimator.parameters import Parameters
from edge.estimator.range_model import RangeModel
from edge.estimator.scan_pool import POOL_S, ScanPool
from edge.estimator.sensor_model import SensorModel, Travel
from edge.inference.backend import NetworkLoader
from edge.scan import PARTIAL
from edge.site import SURVEY


class Sensors:
    """A range model for each floor that has a GTCN, and one level model for the whole site."""

    def __init__(self, bundle: Bundle, load: NetworkLoader, parameters: Parameters) -> None:
        self._physical_aps = physical_aps = np.array([ap.physical_ap for ap in bundle.aps])
        self._several_floors = len(bundle.floors) > 1
        surveyed = bundle.basis == SURVEY
        self._range_models = {
            spec.floor: RangeModel(
                parameters, spec, load(name), read_grid_map(bundle, name), physical_aps, surveyed
            )
            for name, spec in bundle.gtcns.items()
        }
        self._levels: Optional[LevelModel] = None
        if bundle.heterognn and bundle.levels:
            self._levels = LevelModel(parameters, bundle, load(HETEROGNN), physical_aps)
        self.has_positions = not self._levels or self._levels.has_positions
        self.reset()

    def reset(self) -> None:
        self.pool = ScanPool()
        self.ranges_hold = False  # recent ranges are enough to place the receiver
        self._ranged_s = -math.inf  # when they last were
        self._last_range_model: Optional[RangeModel] = None
        if self._levels:
            self._levels.reset()

    @property
    def replaced_share(self) -> float:
        """The share of the APs nearby that seem to have been replaced."""
        return (self._levels and self._levels.replaced_share) or 0.0

    def is_too_partial(self, fresh: Fresh) -> bool:
        """True for a partial sweep with few APs, which does not show that the others have gone."""
        return fresh.kind == PARTIAL and len(set(self._physical_aps[self.pool.aps()])) < MIN_APS

    def take(
        self, fresh: Fresh, floor: Optional[int], check: bool, travel: Travel, diagnosis: Diagnosis
    ) -> List[SensorModel]:
        """Gives a pooled scan to the models that suit it, and returns them with the proposer first.

        `floor` is the last fix's, or None at the start. If a range model takes the scan, levels are
        used only at a `check`, and only to test the floor or to make up for too few ranges.
        """
        ranges = self._take_ranges(fresh, floor if self._several_floors else 0, travel, diagnosis)
        enough = bool(ranges and len(ranges.aps) >= MIN_APS)
        needs_levels = not ranges or (check and (self._several_floors or not enough))
        levels = self._levels if needs_levels else None
        if levels:
            offset_db = diagnosis.applied.rss_offset_db
            levels.add(self.pool.scan(), travel, offset_db, diagnosis.left_out, floor_only=enough)
            if floor is None and not ranges:
                ranges = self._take_ranges(fresh, int(levels.by_floor.argmax()), travel, diagnosis)

        if ranges and ranges.has_ranges and len(ranges.aps) >= MIN_APS:
            self._ranged_s = fresh.time_s
        self.ranges_hold = fresh.time_s - self._ranged_s <= POOL_S
        if not (ranges and levels):
            return [model for model in (ranges, levels) if model]
        # Ranges propose places on their own floor alone, so the levels must agree with that floor.
        agreed = levels.by_floor[ranges.only_floor] > (OK_PROBABILITY if floor is None else 0.5)
        ranges_lead = agreed and (len(ranges.aps) >= MIN_APS or not levels.has_places)
        return [ranges, levels] if ranges_lead else [levels, ranges]

    def _take_ranges(
        self, fresh: Fresh, floor: Optional[int], travel: Travel, diagnosis: Diagnosis
    ) -> Optional[RangeModel]:
        model = None if floor is None else self._range_models.get(floor)
        if not model or not model.stream.takes(fresh):
            return None
        if model is not self._last_range_model:
            model.reset()
            self._last_range_model = model
        model.add(fresh, travel, diagnosis.applied, diagnosis.left_out)
        return model
