"""Pools each run's scans into visits, and sets what each heard beside what the maps expect."""

import collections
import math
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from edge.bundle.archive import Bundle
from edge.cached import CacheFilter
from edge.constants import MIN_APS, OK_PROBABILITY
from edge.evidence.expected import UNHEARD_DBM, RadioMaps
from edge.evidence.observed import Observed, pool_readings
from edge.evidence.runs import Run, Source, is_placed
from edge.fix import DEVICE_OFFSET, ELSEWHERE, FAULTY_AP, FEW_APS, OK, Fix
from edge.places import group_places
from edge.scan import FULL, MAX_SWEEP_S, RANGE, RSS, SANE, ap_key
from edge.site import Floor, ap_index

NOWHERE = -1
_MINUTE_S = 60.0
_RADIUS_M = 0.7
_EXPECTED_SHARE = 0.15  # of scans; a rarer AP gets a row only where it is heard
_USUAL_SHARE = 0.3  # a rarer AP is only heard when it fades up
# Levels fit a place if their median error is within this, and they are not this much fainter.
_FIT_DB, _FAINTER_DB = 4.0, 8.0
_FIT_M = 2.0


class Visit(NamedTuple):
    """One run's scans of one minute, whose fixes fell on one spot. A table has arrays of these."""

    source: int
    minute: int  # each run's have numbers of their own
    elapsed_s: float  # since its run began
    floor: int  # or NOWHERE
    x_m: float  # 0 in a survey of floors alone
    y_m: float
    deviation_m: float
    scans: int
    sweeps: int  # of those, the full ones
    ok: int
    placed: int  # fixes whose readings fitted one place, if only vaguely
    lost: int  # fixes that fitted no surveyed place, even by the APs that they heard
    surveyed: bool  # it lies within the survey
    well_placed: bool  # so well that it may accuse an AP


class ApRows(NamedTuple):
    """One for each AP that a visit heard, asked for, or should have heard."""

    visit: np.ndarray
    ap: np.ndarray
    scans: np.ndarray  # that would have named it, if it was heard
    heard: np.ndarray  # of those
    rss_dbm: np.ndarray  # or NaN
    range_m: np.ndarray
    expected_share: np.ndarray
    expected_dbm: np.ndarray
    expected_m: np.ndarray


def chosen(rows: ApRows, mask: np.ndarray) -> ApRows:
    return ApRows(*[field[mask] for field in rows])


class VisitLog:
    """Takes runs one by one, and keeps none of their scans."""

    def __init__(self, bundle: Bundle, maps: RadioMaps) -> None:
        self._maps, self._numbers, self._known = maps, ap_index(bundle.aps), len(bundle.aps)
        self._floors = {floor: at for at, floor in enumerate(bundle.floors)}
        self.names = [ap.name for ap in bundle.aps]  # and after them, the APs that it lacks
        self.freq_mhz = [ap.freq_mhz or math.nan for ap in bundle.aps]
        self.sources: Dict[Source, int] = {}
        self.visits: List[Visit] = []
        self.rows: List[ApRows] = []
        self.codes: Dict[str, int] = collections.Counter()  # of the fixes that were not `ok`
        self._minutes: Dict[Tuple[int, float], int] = {}

    def add(self, run: Run) -> None:
        source = self.sources.setdefault(run.source, len(self.sources))
        cache, by_minute = CacheFilter(), collections.defaultdict(list)
        for scan, fix in zip(run.scans, run.fixes):
            times_s = scan.time_s - MAX_SWEEP_S, scan.time_s + MAX_SWEEP_S
            fresh = cache.fresh(scan.kind, scan.readings, *times_s)
            # A sweep that heard nothing at all counts too, but one that was cached does not.
            if fresh.readings or not scan.readings:
                key = source, (scan.time_s - run.source.start_s) // _MINUTE_S
                by_minute[key].append((scan._replace(readings=fresh.readings), fix))
        for key, own in by_minute.items():
            minute = self._minutes.setdefault(key, len(self._minutes))
            self._add_minute(source, minute, Run(run.source, *map(list, zip(*own))))

    def _add_minute(self, source: int, minute: int, run: Run) -> None:
        scans, fixes = run.scans, run.fixes
        floor = np.array([self._floor(fix) for fix in fixes])
        xy_m = np.array([(fix.x_m or 0.0, fix.y_m or 0.0) for fix in fixes])
        xy_m[floor == NOWHERE] = 0
        spot = group_places(floor, xy_m, _RADIUS_M)
        observed, visits, rows = self._observed(run, spot), [], []
        bounds = np.searchsorted(observed.visit, np.arange(spot.max() + 2))
        for one in range(spot.max() + 1):
            (members,) = np.nonzero(spot == one)
            own, centre_m = [fixes[at] for at in members], xy_m[members].mean(axis=0)
            at_floor, sweeps = int(floor[members[0]]), sum(scans[at].kind == FULL for at in members)
            heard = Observed(*[field[bounds[one] : bounds[one + 1]] for field in observed])
            rows.append(self._rows(len(self.visits) + one, heard, sweeps, at_floor, centre_m))
            surveyed = self._maps.nearest(at_floor, centre_m) is not None
            fits = _levels_fit(rows[-1], own) if self._maps.has_rss else None
            codes = collections.Counter(fix.code for fix in own)
            placed = sum(map(is_placed, own))
            vouched = 2 * (placed + codes[FAULTY_AP]) > len(own) if fits is None else fits
            vouched = vouched and _ranges_fit(rows[-1])
            visits.append(
                Visit(
                    source,
                    minute,
                    scans[members[0]].time_s - run.source.start_s,
                    at_floor,
                    centre_m.item(0),
                    centre_m.item(1),
                    _deviation_m(own),
                    len(own),
                    sweeps,
                    sum(fix.status == OK for fix in own),
                    placed,
                    0 if fits else codes[ELSEWHERE] + codes[DEVICE_OFFSET],
                    surveyed,
                    at_floor != NOWHERE and (2 * placed > len(own) or vouched),
                )
            )
        # On a walk that mostly fits nowhere, the good fixes are luck.
        mostly = 2 * sum(visit.scans * visit.well_placed for visit in visits) > len(scans)
        self.visits += [one._replace(well_placed=one.well_placed and mostly) for one in visits]
        self.rows.append(ApRows(*map(np.concatenate, zip(*rows))))
        for code in filter(None, (fix.code for fix in fixes)):
            self.codes[code] += 1

    def _floor(self, fix: Fix) -> int:
        """A fix from one AP alone says too little. A label has no APs, and no error."""
        labelled = fix.cov_m2 == (0, 0, 0)
        if fix.aps < min(MIN_APS - 1, self._known) and not labelled:
            return NOWHERE
        return self._floors[Floor(fix.building, fix.floor)]

    def _observed(self, run: Run, spot: np.ndarray) -> Observed:
        scans = run.scans
        counts = [len(scan.readings) for scan in scans]
        readings = [reading for scan in scans for reading in scan.readings]
        ap = np.array([self._number(one.bssid, one.freq_mhz) for one in readings], int)
        values = []
        for name in RSS, RANGE:
            given = np.array([getattr(one, name) for one in readings], float)
            with np.errstate(invalid="ignore"):
                sane = (SANE[name][0] < given) & (given < SANE[name][1])
            values.append(np.where(sane, given, np.nan))
        asked = np.repeat([scan.kind != FULL for scan in scans], counts)
        return pool_readings(spot.repeat(counts), ap, values[0], values[1], asked)

    def _number(self, bssid: str, freq_mhz: Optional[float]) -> int:
        number = self._numbers.setdefault(ap_key(bssid), len(self.names))
        if number == len(self.names):
            self.names.append(bssid)
            self.freq_mhz.append(math.nan)
        self.freq_mhz[number] = freq_mhz or self.freq_mhz[number]
        return number

    def _rows(
        self, visit: int, heard: Observed, sweeps: int, floor: int, xy_m: np.ndarray
    ) -> ApRows:
        expected = self._maps.expected(floor, xy_m)
        (due,) = np.nonzero(expected.heard_share >= (_EXPECTED_SHARE if sweeps else np.inf))
        aps = np.union1d(heard.ap, due).astype(np.int32)
        # Half precision, since a million readings must fit a device's memory.
        unheard = [[sweeps], [0], [np.nan], [np.nan], [0], [UNHEARD_DBM], [np.nan]]
        table = np.array(unheard, np.float16).repeat(len(aps), axis=1)
        listened = np.maximum(sweeps + heard.asked, heard.heard)
        table[:4, aps.searchsorted(heard.ap)] = listened, heard.heard, heard.rss_dbm, heard.range_m
        known = aps[aps < self._known]
        mapped = expected.heard_share, expected.rss_dbm, expected.range_m
        table[4:, : len(known)] = [values[known] for values in mapped]
        return ApRows(np.full(len(aps), visit, np.int32), aps, *table)


def _deviation_m(fixes: Sequence[Fix]) -> float:
    variances_m2 = [fix.cov_m2[0] + fix.cov_m2[2] for fix in fixes if fix.cov_m2]
    return math.sqrt(sum(variances_m2) / (len(variances_m2) or 1))


def _ranges_fit(rows: ApRows) -> bool:
    """Some place fits three of any ranges, so more must fit, or all but one."""
    errors_m = rows.range_m - rows.expected_m
    errors_m = errors_m[~np.isnan(errors_m)].astype(float)
    fitting = len(errors_m) and np.count_nonzero(np.abs(errors_m - np.median(errors_m)) <= _FIT_M)
    return bool(fitting > MIN_APS or fitting >= len(errors_m) - 1)


def _levels_fit(rows: ApRows, fixes: Sequence[Fix]) -> Optional[bool]:
    """Whether the APs that were heard fit the place, whatever is missing. None with too few.

    Dead or moved APs make a fix `degraded` where it is right. Beyond the survey the rest misfit.
    """
    errors_db = (rows.rss_dbm - rows.expected_dbm)[rows.expected_share > _USUAL_SHARE]
    errors_db = errors_db[~np.isnan(errors_db)].astype(float)
    # Two alone show no offset, so each must be right by itself.
    if len(errors_db) == MIN_APS - 1 and all(fix.code == FEW_APS for fix in fixes):
        return bool(np.abs(errors_db).max() <= _FAINTER_DB)
    if len(errors_db) < MIN_APS:
        return None
    shared_db = np.median(errors_db)
    on_this_floor = all((fix.floor_probability or 1.0) >= OK_PROBABILITY for fix in fixes)
    alike = np.median(np.abs(errors_db - shared_db)) <= _FIT_DB
    return bool(on_this_floor and alike and shared_db > -_FAINTER_DB)
