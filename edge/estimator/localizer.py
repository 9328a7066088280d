"""Scans in, a fix out. No I/O, threads or clock: evaluation and every device run this class."""

import math
from typing import Dict, List, Optional, Sequence

import numpy as np

from edge.bundle.archive import HETEROGNN, Bundle
from edge.bundle.grid_map import read_grid_map
from edge.bundle.level_map import LEVEL_MAP, LevelMap
from edge.cached import CacheFilter, Fresh
from edge.constants import (
    FIT_BOUNDS,
    FORGET_S,
    LEVEL_MAP_PERIOD_S,
    MAP_SHARE,
    MIN_APS,
    PATIENCE_S,
    REPLACED_GAIN,
    TRUSTED_SPAN,
    VISIT_M,
)
from edge.estimator.belief import Belief
from edge.estimator.cadence import Silence
from edge.estimator.faults import Faults
from edge.estimator.kalman import LEVELS, RANGES
from edge.estimator.level_model import LevelModel
from edge.estimator.odometry import Odometry
from edge.estimator.offsets import RSS_DB, DeviceOffsets, Spot, apart_m
from edge.estimator.patience import Patience
from edge.estimator.profile import Profile
from edge.estimator.range_model import RangeModel
from edge.estimator.scan_pool import POOL_S, ScanPool
from edge.estimator.status import aged, carried, read_belief
from edge.features.rolling import MIN_STEP_S
from edge.fix import NO_FIX, NO_KNOWN_AP, NO_READINGS, SILENCE, UNSUPPORTED_READINGS, Fix, Reason
from edge.inference.backend import NetworkLoader
from edge.plans.earth import to_degrees
from edge.scan import FULL, MAX_SWEEP_S, PARTIAL, Event, Scan
from edge.site import Floor, ap_index

_UNSUPPORTED = "the survey has no readings of the kind that this radio gives"


class Localizer:
    """Hands each scan to the measurement models, and what they make of it to the belief."""

    def __init__(
        self,
        bundle: Bundle,
        load: NetworkLoader,
        profile: Optional[Profile] = None,
        map_share: float = MAP_SHARE,
    ) -> None:
        """With a `map_share` of 0 the networks alone place the fix, and with 1 the radio maps."""
        self._bundle, self._profile = bundle, profile or Profile()
        self._georeferences = {f: g for f, g in zip(bundle.floors, bundle.georeferences) if g}
        self._ap_numbers = ap_index(bundle.aps)
        self._physical_aps = [ap.physical_ap for ap in bundle.aps]
        physical_aps = np.array(self._physical_aps)
        self._range_models = {
            spec.floor: RangeModel(
                spec, load(name), read_grid_map(bundle, name), physical_aps, map_share
            )
            for name, spec in bundle.gtcns.items()
        }
        spots_m = [np.array(spec.anchors_m) for spec in bundle.gtcns.values()]
        self._level_model = None
        if bundle.heterognn and bundle.levels:
            level_map = bundle.arrays(LEVEL_MAP, LevelMap)
            self._level_model = LevelModel(
                bundle.heterognn, load(HETEROGNN), bundle.levels, level_map, physical_aps, map_share
            )
            spots_m.append(np.nan_to_num(level_map.xy_m.reshape(-1, 2)))
        size_m = max(math.hypot(*np.ptp(one_m, axis=0)) for one_m in spots_m)
        self._span_m = min(TRUSTED_SPAN[0] * size_m, TRUSTED_SPAN[1])
        self.start_over()

    def start_over(self) -> None:
        """Becomes as new, without reading the maps again: all that it has learned is forgotten."""
        self.offsets = DeviceOffsets(self._profile, self._span_m)
        self._faults = Faults(max(self._physical_aps) + 1)
        self._patience = Patience()
        self._visited: Optional[Spot] = None
        self.reset()

    def reset(self) -> None:
        """Starts afresh, on a clock that may be a new one. Offsets and suspicions are kept."""
        self._cache, self._silence = CacheFilter(self._ap_numbers), Silence()
        self._odometry = Odometry()
        self._forget(Reason(NO_READINGS, "no readings yet"))

    def _forget(self, reason: Reason) -> None:
        self.offsets.look_away()
        for source in RANGES, LEVELS:
            self._faults.release(source)
        self._belief, self._pool = Belief(self._odometry, self._bundle.east_rad), ScanPool()
        self._fits: Dict[int, float] = {}  # the latest of each source
        self._range_model: Optional[RangeModel] = None
        self._offset_doubt: Optional[Profile] = None
        self._replaced: Optional[float] = None  # the share of the APs around here
        self._levels_s = self._ranges_s = -math.inf
        self._fix = Fix(None, NO_FIX).because(reason)

    def update(self, events: Sequence[Event], now_s: float) -> Fix:
        """`events` are those since the last call, as they came. `now_s` is on their clock."""
        scans = []
        for event in events:
            if isinstance(event, Scan):
                scans.append(event)
            else:
                self._odometry.add(event, now_s)
        if self._fix.time_s is not None and now_s - self._fix.time_s > FORGET_S:
            self._forget(Reason(SILENCE, f"no readings for over {FORGET_S:g} s"))
        heard: List[Fresh] = []
        swept = known = False
        for scan in scans:
            earliest_s, latest_s = scan.time_s - MAX_SWEEP_S, now_s + MAX_SWEEP_S
            fresh = self._cache.fresh(scan.kind, scan.readings, earliest_s, latest_s)
            swept, known = swept or scan.kind == FULL, known or fresh.known
            if fresh.ranges_m or fresh.rss_dbm:
                # Scans are taken one by one, so that the tick rate does not change a fix.
                if heard and abs(fresh.time_s - heard[0].time_s) >= MIN_STEP_S:
                    self._observe(heard)
                    heard = []
                heard.append(fresh)
        if swept and not known:
            self._forget(Reason(NO_KNOWN_AP, "no known AP was heard"))
            return self._fix._replace(time_s=scans[-1].time_s)
        if heard:
            self._observe(heard)
        fix, motion = self._fix, self._odometry.newest
        if motion and fix.x_m is not None:
            fix = carried(fix, self._belief.reckon(now_s), self._odometry, self._silence, now_s)
        else:
            fix = aged(fix, self._silence, now_s)
        return self._on_earth(fix) if self._georeferences else fix

    def _on_earth(self, fix: Fix) -> Fix:
        frame = self._georeferences.get(Floor(fix.building, fix.floor))
        if not frame or fix.x_m is None:
            return fix
        lat_deg, lon_deg = to_degrees(frame, fix.x_m, fix.y_m)
        return fix._replace(lat_deg=float(lat_deg), lon_deg=float(lon_deg))

    def _observe(self, heard: Sequence[Fresh]) -> None:
        belief, pool, time_s, ranged = self._belief, self._pool, -math.inf, False
        for fresh in heard:
            pool.add(fresh)
            time_s = fresh.time_s if fresh.time_s > time_s else time_s
            ranged = ranged or bool(fresh.ranges_m)
        aps = set(map(self._physical_aps.__getitem__, pool.aps()))
        if heard[-1].kind == PARTIAL and len(aps) < MIN_APS and belief.tracks:
            return  # the APs on the other channels have not gone
        self._consulted = placed = False
        model = self._model_for(heard)
        settled = model and belief.settled()
        all_well = self._patience.wait_s and not self._faults.left_out
        period_s = PATIENCE_S[1] if all_well else LEVEL_MAP_PERIOD_S
        if not settled or time_s - self._levels_s >= period_s:
            placed = self._see_levels(time_s, heard)
            model = self._model_for(heard)
        if model:
            self._see_ranges(model, heard)
        elif not placed:
            if self._fix.time_s is None:
                self._fix = self._fix.because(Reason(UNSUPPORTED_READINGS, _UNSUPPORTED))
            return
        if self._consulted:
            self._see_fit(time_s)
        self._silence.end(time_s, ranged)
        if self._fix.time_s and self._fix.time_s > time_s:
            time_s = self._fix.time_s
        causes = self._faults.left_out, self._offset_doubt, self._replaced or 0.0
        self._fix = read_belief(belief, self._bundle, time_s, aps, pool, causes)

    def _model_for(self, heard: Sequence[Fresh]) -> Optional[RangeModel]:
        """The likeliest floor's, if these scans hold anything for it."""
        floor = self._belief.floor if len(self._bundle.floors) > 1 else 0
        model = None if floor is None else self._range_models.get(floor)
        for fresh in heard:
            if model and model.stream.takes(fresh):
                return model
        return None

    def _see_levels(self, time_s: float, heard: Sequence[Fresh]) -> bool:
        """True if they gave all that the site has to give: a position, or else a floor."""
        model, belief = self._level_model, self._belief
        if not model:
            return False
        if time_s - self._ranges_s > POOL_S:
            self._faults.release(RANGES)
            self._fits.pop(RANGES, None)
        scan, applied_db = self._pool.scan(), self.offsets.applied[RSS_DB]
        floors, fit, left_db, replaced = model.measure(scan, applied_db, self._faults)
        belief.see_levels(time_s, floors, scan.seen_s, model.lead_s)
        self._levels_s = time_s
        if replaced is not None:
            before = replaced if self._replaced is None else self._replaced
            self._replaced = before + REPLACED_GAIN * (replaced - before)
        if fit is None:
            return not model.places
        # Ranges pin the place down, so with them that floor's radio map measures the offset better.
        if left_db and time_s - self._ranges_s > POOL_S and not self._model_for(heard):
            self.offsets.observe((None, left_db), self._spot())
        self._fits[LEVELS], self._consulted = min(fit, FIT_BOUNDS[1]), True
        return True

    def _see_ranges(self, model: RangeModel, heard: Sequence[Fresh]) -> None:
        if model is not self._range_model:
            model.reset()
            if self._range_model:  # another floor's
                self._patience.note(False)
            self._range_model = model
        for fresh in heard:
            if model.stream.takes(fresh):
                position, fit = model.measure(fresh, self.offsets, self._faults, self._patience)
                self._belief.see_ranges(fresh.time_s, model.floor, position, model.widening)
                self._ranges_s = fresh.time_s
                if fit is not None:
                    self._fits[RANGES], self._consulted = fit, True

    def _see_fit(self, time_s: float) -> None:
        fit, doubt = sum(self._fits.values()), self.offsets.doubt()
        self._belief.see_fit(time_s, fit - doubt)
        self._offset_doubt = self.offsets.unproven() if fit > 0 and doubt else None
        # Evidence on offsets and faults counts once for each place, not for each scan.
        spot, position = self._spot(), self._belief.position()
        reach_m = max(VISIT_M, math.sqrt(position.xx_m2 + position.yy_m2) / 2) if position else 0.0
        if not self._visited or apart_m(self._visited, spot) > reach_m:
            self._visited = spot
            self.offsets.leave(fit > 0)
            self._faults.leave()

    def _spot(self) -> Spot:
        position = self._belief.position()
        x_m, y_m = position[:2] if position else (math.nan, math.nan)
        return self._belief.tracks[0].floor, x_m, y_m
