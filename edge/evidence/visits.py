"""Pools each run's scans into visits, and tabulates their readings beside the expected ones."""

import collections
import math
from typing import Counter, Dict, List, NamedTuple, Optional, Sequence, Tuple, Union

import numpy as np

from edge.bundle.archive import Bundle
from edge.cached import CacheFilter
from edge.constants import MIN_APS, OK_PROBABILITY
from edge.evidence.expected import UNHEARD_DBM, RadioMaps
from edge.evidence.observed import Observed, pool_readings
from edge.evidence.runs import Run, Source, is_placed, variance_m2
from edge.fix import DEVICE_OFFSET, ELSEWHERE, FAULTY_AP, FEW_APS, OK, Fix
from edge.places import group_places
from edge.scan import FULL, MAX_SWEEP_S, RANGE, RSS, SANE, Reading, Scan, ap_key
from edge.site import Floor, ap_index

NOWHERE = -1
_MINUTE_S = 60.0
_VISIT_RADIUS_M = 0.7
_EXPECTED_SHARE = 0.15  # an AP that fewer scans should hear gets a row only where it is heard
_USUAL_SHARE = 0.3  # a rarer AP is heard only when it fades up, so its level is biased
# Readings fit a place if, once their common offset is removed, they are within these of the map.
_FIT_DB, _FIT_M = 4.0, 2.0
_MAX_FAINTER_DB = 8.0  # levels that are all fainter by more come from beyond the survey


class Visit(NamedTuple):
    """The scans of one minute of one run whose fixes fell on one spot."""

    source: int  # an index into the table's sources
    minute: int  # no two runs share a number
    elapsed_s: float  # since the run began
    floor: int  # or NOWHERE
    x_m: float  # 0 in a survey of floors alone
    y_m: float
    deviation_m: float  # the RMS of its fixes' deviations
    # The next five are numbers of scans.
    scans: int
    sweeps: int  # full scans
    ok: int
    placed: int  # see `is_placed`
    lost: int  # these fit no mapped place, even if the missing APs are ignored
    surveyed: bool  # the spot lies within the maps' reach
    well_placed: bool  # its position is sure enough to judge APs by


class ApRows(NamedTuple):
    """A table with one row for each AP that a visit heard, asked for, or should have heard."""

    visit: np.ndarray
    ap: np.ndarray
    scans: np.ndarray  # the number of scans that listened for the AP
    heard: np.ndarray  # the number that heard it
    rss_dbm: np.ndarray  # this and the next are medians, or NaN
    range_m: np.ndarray
    expected_share: np.ndarray  # the share of scans that should hear it
    expected_dbm: np.ndarray
    expected_m: np.ndarray

    def select(self, rows: Union[np.ndarray, slice]) -> "ApRows":
        return ApRows(*[column[rows] for column in self])


class VisitCollector:
    """Turns runs into visits one by one. It keeps no scans, so long logs fit in memory."""

    def __init__(self, bundle: Bundle, maps: RadioMaps) -> None:
        self._maps, self._ap_numbers, self._known_aps = maps, ap_index(bundle.aps), len(bundle.aps)
        self._floors = {floor: at for at, floor in enumerate(bundle.floors)}
        self.names = [ap.name for ap in bundle.aps]  # unknown APs are appended as they are heard
        self.freq_mhz = [ap.freq_mhz or math.nan for ap in bundle.aps]
        self.sources: Dict[Source, int] = {}
        self.visits: List[Visit] = []
        self.rows: List[ApRows] = []
        self.codes: Counter[str] = collections.Counter()  # counts the fixes that are not `ok`
        self._minutes: Dict[Tuple[int, float], int] = {}

    def add(self, run: Run) -> None:
        source = self.sources.setdefault(run.source, len(self.sources))
        cache = CacheFilter()
        by_minute: Dict[int, Run] = collections.defaultdict(lambda: Run(run.source, [], []))
        for scan, fix in zip(run.scans, run.fixes):
            earliest_s, latest_s = scan.time_s - MAX_SWEEP_S, scan.time_s + MAX_SWEEP_S
            fresh = cache.fresh(scan.kind, scan.readings, earliest_s, latest_s)
            # A sweep that heard nothing is evidence, but one that only repeats the cache is not.
            if fresh.readings or not scan.readings:
                key = source, (scan.time_s - run.source.start_s) // _MINUTE_S
                minute = self._minutes.setdefault(key, len(self._minutes))
                by_minute[minute].events.append(scan._replace(readings=fresh.readings))
                by_minute[minute].fixes.append(fix)
                if fix.code:
                    self.codes[fix.code] += 1
        for minute, own in by_minute.items():
            self._add_minute(minute, own)

    def _add_minute(self, minute: int, run: Run) -> None:
        scans, fixes = run.scans, run.fixes
        floors = np.array([self._floor(fix) for fix in fixes])
        xy_m = np.array([(fix.x_m or 0.0, fix.y_m or 0.0) for fix in fixes])
        xy_m[floors == NOWHERE] = 0
        spots = group_places(floors, xy_m, _VISIT_RADIUS_M)
        observed = self._pooled(scans, spots)
        visits, blocks = [], []
        for spot in range(spots.max() + 1):
            (members,) = np.nonzero(spots == spot)
            own = [fixes[at] for at in members]
            floor, centre_m = int(floors[members[0]]), xy_m[members].mean(axis=0)
            sweeps = sum(scans[at].kind == FULL for at in members)
            heard = Observed(*[column[observed.visit == spot] for column in observed])
            rows = self._rows(len(self.visits) + spot, heard, sweeps, floor, centre_m)
            levels_fit = _levels_fit(rows, own) if self._maps.has_rss else None
            lost = sum(fix.code in (ELSEWHERE, DEVICE_OFFSET) for fix in own)
            blocks.append(rows)
            visits.append(
                Visit(
                    source=self.sources[run.source],
                    minute=minute,
                    elapsed_s=scans[members[0]].time_s - run.source.start_s,
                    floor=floor,
                    x_m=centre_m.item(0),
                    y_m=centre_m.item(1),
                    deviation_m=_deviation_m(own),
                    scans=len(own),
                    sweeps=sweeps,
                    ok=sum(fix.status == OK for fix in own),
                    placed=sum(map(is_placed, own)),
                    lost=0 if levels_fit else lost,
                    surveyed=self._maps.nearest(floor, centre_m) is not None,
                    well_placed=floor != NOWHERE and _is_well_placed(rows, own, levels_fit),
                )
            )
        # If most of a minute's scans fit no place, the few that do probably fit by chance.
        if sum(visit.scans for visit in visits if visit.well_placed) <= len(scans) / 2:
            visits = [visit._replace(well_placed=False) for visit in visits]
        self.visits += visits
        self.rows.append(ApRows(*map(np.concatenate, zip(*blocks))))

    def _floor(self, fix: Fix) -> int:
        """Returns the fix's floor number, or NOWHERE if it rests on fewer than two APs."""
        labelled = fix.cov_m2 == (0, 0, 0)  # see `labelled_fix`
        if fix.aps < min(MIN_APS - 1, self._known_aps) and not labelled:
            return NOWHERE
        return self._floors[Floor(fix.building, fix.floor)]

    def _pooled(self, scans: Sequence[Scan], spots: np.ndarray) -> Observed:
        counts = [len(scan.readings) for scan in scans]
        readings = [reading for scan in scans for reading in scan.readings]
        ap = np.array([self._ap_number(one.bssid, one.freq_mhz) for one in readings], int)
        rss_dbm, range_m = _sane_values(readings, RSS), _sane_values(readings, RANGE)
        asked = np.repeat([scan.kind != FULL for scan in scans], counts)
        return pool_readings(spots.repeat(counts), ap, rss_dbm, range_m, asked)

    def _ap_number(self, bssid: str, freq_mhz: Optional[float]) -> int:
        """Gives an unknown AP the next number, and notes the AP's frequency."""
        number = self._ap_numbers.setdefault(ap_key(bssid), len(self.names))
        if number == len(self.names):
            self.names.append(bssid)
            self.freq_mhz.append(math.nan)
        self.freq_mhz[number] = freq_mhz or self.freq_mhz[number]
        return number

    def _rows(
        self, visit: int, heard: Observed, sweeps: int, floor: int, xy_m: np.ndarray
    ) -> ApRows:
        expected = self._maps.expected(floor, xy_m)
        # Only a full sweep can miss an AP that it did not ask for.
        (due,) = np.nonzero(expected.heard_share >= (_EXPECTED_SHARE if sweeps else np.inf))
        aps = np.union1d(heard.ap, due).astype(np.int32)
        listed, known = aps.searchsorted(heard.ap), aps < self._known_aps

        def column(default: float, where: np.ndarray, values: np.ndarray) -> np.ndarray:
            # Half precision lets a million readings fit a device's memory.
            result = np.full(len(aps), default, np.float16)
            result[where] = values
            return result

        return ApRows(
            visit=np.full(len(aps), visit, np.int32),
            ap=aps,
            scans=column(sweeps, listed, np.maximum(sweeps + heard.asked, heard.heard)),
            heard=column(0, listed, heard.heard),
            rss_dbm=column(np.nan, listed, heard.rss_dbm),
            range_m=column(np.nan, listed, heard.range_m),
            expected_share=column(0, known, expected.heard_share[aps[known]]),
            expected_dbm=column(UNHEARD_DBM, known, expected.rss_dbm[aps[known]]),
            expected_m=column(np.nan, known, expected.range_m[aps[known]]),
        )


def _sane_values(readings: Sequence[Reading], quantity: str) -> np.ndarray:
    """Returns the readings' levels or ranges, with NaN for missing and impossible values."""
    values = np.array([getattr(reading, quantity) for reading in readings], float)
    low, high = SANE[quantity]
    with np.errstate(invalid="ignore"):
        return np.where((low < values) & (values < high), values, np.nan)


def _deviation_m(fixes: Sequence[Fix]) -> float:
    variances_m2 = [variance_m2(fix) for fix in fixes if fix.cov_m2]
    return math.sqrt(sum(variances_m2) / (len(variances_m2) or 1))


def _is_well_placed(rows: ApRows, fixes: Sequence[Fix], levels_fit: Optional[bool]) -> bool:
    """A dead or moved AP degrades fixes that are right, so the readings get a second test."""
    placed = sum(map(is_placed, fixes))
    if placed > len(fixes) / 2:
        return True
    if levels_fit is None:
        faulty = sum(fix.code == FAULTY_AP for fix in fixes)
        return placed + faulty > len(fixes) / 2 and _ranges_fit(rows)
    return levels_fit and _ranges_fit(rows)


def _ranges_fit(rows: ApRows) -> bool:
    """Any three ranges fit some position, so more than three must fit, or else all but one."""
    errors_m = rows.range_m - rows.expected_m
    errors_m = errors_m[~np.isnan(errors_m)].astype(float)
    fitting = len(errors_m) and np.count_nonzero(np.abs(errors_m - np.median(errors_m)) <= _FIT_M)
    return bool(fitting > MIN_APS or fitting >= len(errors_m) - 1)


def _levels_fit(rows: ApRows, fixes: Sequence[Fix]) -> Optional[bool]:
    """Whether the levels that were heard fit the map, ignoring missing APs. None if too few."""
    errors_db = (rows.rss_dbm - rows.expected_dbm)[rows.expected_share > _USUAL_SHARE]
    errors_db = errors_db[~np.isnan(errors_db)].astype(float)
    # Two levels are too few to estimate an offset from, so each must fit as it is.
    if len(errors_db) == MIN_APS - 1 and all(fix.code == FEW_APS for fix in fixes):
        return bool(np.abs(errors_db).max() <= _MAX_FAINTER_DB)
    if len(errors_db) < MIN_APS:
        return None
    offset_db = np.median(errors_db)
    floor_is_sure = all((fix.floor_probability or 1.0) >= OK_PROBABILITY for fix in fixes)
    consistent = np.median(np.abs(errors_db - offset_db)) <= _FIT_DB
    return bool(floor_is_sure and consistent and offset_db > -_MAX_FAINTER_DB)
