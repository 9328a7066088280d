"""Pools scans into visits, and visits into places, so that evidence counts once for each place."""

import collections
import math
from typing import Any, Dict, Iterable, List, NamedTuple, Optional, Sequence, Set, Tuple

import numpy as np

from edge.bundle.archive import Bundle
from edge.cached import CacheFilter
from edge.constants import MIN_APS
from edge.fix import DEVICE_OFFSET, ELSEWHERE, FAULTY_AP, OK, Fix
from edge.health.runs import Run, is_placed
from edge.scan import FULL, MAX_SWEEP_S, RANGE, RSS, SANE, Reading, ap_key
from edge.site import Floor, ap_index

SPELL_S = 60.0  # a run is cut into spells this long
_CELL_M = 1.0
_BAND_EDGES_MHZ = (3000.0, 5935.0)  # between 2.4, 5 and 6 GHz
# A place reaches so many of its fixes' deviations, and at least so many metres.
_REACH_DEVIATIONS, _MIN_REACH_M = 0.6, 2.0
# The fixes of a parked device stray: a spot this much quieter is theirs, within so many reaches
# during a spell at the busy place, and within so many otherwise.
_STRAY_SHARE, _STRAY_REACHES = 0.05, (4.0, 1.5)


class Visit(NamedTuple):
    """The scans of one spell whose fixes fell on one spot."""

    spell: int
    floor: Optional[int]  # None if they could not be placed
    xy_m: Tuple[float, float]  # 0 in a survey of floors alone
    deviation_m: float
    scans: int
    ok: int
    placed: int  # fixes whose readings fitted one place, if only vaguely
    lost: int  # fixes that fitted no surveyed place
    sure: bool  # most fixes were good enough to judge levels and ranges by
    sweeps: int  # full scans
    bands: Set[int]  # in which its run heard anything
    # Each array has an entry for each AP that was heard or asked.
    aps: np.ndarray  # into `Visits.names`
    heard: np.ndarray  # scans
    asked: np.ndarray  # scans that named it, other than sweeps
    rss_dbm: np.ndarray  # means, or NaN
    range_m: np.ndarray


def band(freq_mhz: Optional[float]) -> Optional[int]:
    return sum(freq_mhz > edge for edge in _BAND_EDGES_MHZ) if freq_mhz else None


class Visits:
    def __init__(self, bundle: Bundle, runs: Iterable[Run]) -> None:
        self._bundle, self._numbers = bundle, ap_index(bundle.aps)
        self._floors = {floor: at for at, floor in enumerate(bundle.floors)}
        self.names = [ap.name for ap in bundle.aps]  # and after them, the APs that it lacks
        self.all: List[Visit] = []
        self.codes: Dict[str, int] = collections.Counter()  # of the fixes that were not `ok`
        self._spells = 0
        for run in runs:
            self._add(run)

    def _number(self, bssid: str) -> int:
        key = ap_key(bssid)
        if key not in self._numbers:
            self._numbers[key] = len(self.names)
            self.names.append(bssid)
        return self._numbers[key]

    def _add(self, run: Run) -> None:
        cache, scans, known = CacheFilter(), run.scans, self._bundle.aps
        groups: Dict[Tuple[Any, ...], List[Any]] = collections.defaultdict(list)
        frequencies: Set[Optional[float]] = set()
        for scan, fix in zip(scans, run.fixes):
            times_s = scan.time_s - MAX_SWEEP_S, scan.time_s + MAX_SWEEP_S
            fresh = cache.fresh(scan.kind, scan.readings, *times_s)
            if not fresh.readings:
                continue
            if fix.code:
                self.codes[fix.code] += 1
            rows = [self._row(reading) for reading in fresh.readings]
            for (ap, _, _), reading in zip(rows, fresh.readings):
                frequencies.add(
                    reading.freq_mhz or (known[ap].freq_mhz if known[ap : ap + 1] else None)
                )
            spell = self._spells + int((scan.time_s - scans[0].time_s) / SPELL_S)
            groups[(spell, *self._spot(fix))].append((fix, scan.kind == FULL, rows))
        bands = {one for one in map(band, frequencies) if one is not None}
        self.all += [_visit(key[0], key[1], bands, group) for key, group in groups.items()]
        self._spells = self.all[-1].spell + 1 if self.all else 0

    def _row(self, reading: Reading) -> Tuple[int, float, float]:
        rss_dbm, range_m = (
            value if value is not None and SANE[name][0] < value < SANE[name][1] else math.nan
            for name, value in ((RSS, reading.rss_dbm), (RANGE, reading.range_m))
        )
        return self._number(reading.bssid), rss_dbm, range_m

    def _spot(self, fix: Fix) -> Tuple[Optional[int], int, int]:
        if fix.aps < min(MIN_APS - 1, len(self._bundle.aps)):
            return None, 0, 0
        floor = self._floors[Floor(fix.building, fix.floor)]
        return floor, round((fix.x_m or 0.0) / _CELL_M), round((fix.y_m or 0.0) / _CELL_M)


def _visit(spell: int, floor: Optional[int], bands: Set[int], group: Sequence[Any]) -> Visit:
    fixes: List[Fix] = [fix for fix, _, _ in group]
    table = np.array([(*row, not swept) for _, swept, rows in group for row in rows])
    aps, ap = np.unique(table[:, 0].astype(np.int32), return_inverse=True)
    measured = ~np.isnan(table[:, 1:3])
    means = []
    for values, has in zip(np.nan_to_num(table[:, 1:3]).T, measured.T):
        counts = np.bincount(ap, has)
        means.append(np.bincount(ap, values) / np.where(counts, counts, np.nan))
    spots = [(f.x_m, f.y_m, f.cov_m2[0] + f.cov_m2[2]) for f in fixes if f.cov_m2]
    x_m, y_m, variance_m2 = np.array(spots or [(0, 0, 0)], float).mean(axis=0).tolist()
    return Visit(
        spell,
        floor,
        (x_m, y_m),
        math.sqrt(variance_m2),
        len(fixes),
        sum(fix.status == OK for fix in fixes),
        sum(map(is_placed, fixes)),
        sum(fix.code in (ELSEWHERE, DEVICE_OFFSET) for fix in fixes),
        2 * sum(is_placed(fix) or fix.code == FAULTY_AP for fix in fixes) > len(fixes),
        sum(swept for _, swept, _ in group),
        bands,
        aps,
        np.bincount(ap, measured.any(axis=1)).astype(np.float32),
        np.bincount(ap, table[:, 3]).astype(np.float32),
        means[0].astype(np.float32),
        means[1].astype(np.float32),
    )


def group_places(visits: Sequence[Visit]) -> List[List[Visit]]:
    """The placed visits, gathered around the busiest spots first."""
    placed = [visit for visit in visits if visit.floor is not None]
    if not placed:
        return []
    floor, spell, scans, deviation_m = np.array(
        [(v.floor, v.spell, v.scans, v.deviation_m) for v in placed], float
    ).T
    xy_m = np.array([visit.xy_m for visit in placed])
    keys = np.column_stack([floor, np.rint(xy_m / _CELL_M)])
    _, first, spot = np.unique(keys, return_index=True, return_inverse=True, axis=0)
    spot = spot.ravel()
    spot_scans = np.bincount(spot, scans)
    reach_m = max(_REACH_DEVIATIONS * float(np.median(deviation_m[first])), _MIN_REACH_M)
    places, free = [], np.ones(len(placed), bool)
    for centre in first[np.argsort(-spot_scans, kind="stable")]:
        if not free[centre]:
            continue
        reaches = np.hypot(*(keys[:, 1:] - keys[centre, 1:]).T) * _CELL_M / reach_m
        near = free & (floor == floor[centre]) & (reaches <= 1)
        if spot_scans[spot[centre]] * _STRAY_SHARE >= 1:
            quiet = free & (spot_scans[spot] < _STRAY_SHARE * scans[near].sum())
            meanwhile = np.isin(spell, spell[near])
            near |= quiet & (reaches <= np.where(meanwhile, *_STRAY_REACHES))
        members = np.flatnonzero(near)
        places.append([placed[at] for at in members[np.argsort(members != centre, kind="stable")]])
        free &= ~near
    return places
