"""Which APs have vanished, moved or appeared, and when. Every test counts places, not scans."""

import math
from typing import Dict, List, NamedTuple, Optional, Tuple

import numpy as np

from edge.evidence.expected import UNHEARD_DBM
from edge.evidence.observed import medians
from edge.evidence.table import VisitTable
from edge.evidence.visits import ApRows, chosen
from edge.health.radios import CAN, CANNOT, Radios, loudness
from edge.scan import ap_key

VANISHED, UNHEARD, MOVED, NEW = KINDS = "vanished", "unheard", "moved", "new"
MIN_PLACES = 3  # with fewer, a shelf or a parked van explains anything

_MAX_SCANS = 12  # at one place; more share its shadows
_SHADOW_CHANCE = 0.15  # that a sound AP is not heard at all at a place
_MIN_EVIDENCE = 3.3  # minus the log chance of a silence

# A reading is far off beyond these, and beyond so many times the other APs' usual error.
_FAR_DB, _FAR_M, _FAR_TIMES = 10.0, 2.0, 3.0
_FAINT_DBM = -85.0  # below it levels are cut off by the receiver
_MOVED_SHARE = 0.35  # of the places that could tell
_MOVED_LEVEL_PLACES = 4  # levels are noisier than ranges
# A move amid the logs may be at any of many moments, so it needs more to bear it out.
_LATER_SHARE, _LATER_TIMES = 0.5, 2

_NEW_MINUTES = 3
_NEW_HEARD_SHARE = 0.5  # of the minutes at the places where it is loudest
_CARRIED_DBM, _CARRIED_SPREAD_DB = -55.0, 4.0
_UNWANTED = ("excluded", "travelled with the surveyor")  # of the reasons why `train` drops an AP


class Finding(NamedTuple):
    kind: str
    ap: int  # into the table's names
    places: int  # that bear it out
    loudest: int  # the visit at which it is or was so
    first: int  # the first visit to show the change
    before: Optional[int]  # the last one to show the AP as it was, if any does
    error_db: Optional[float] = None  # typical of those places, if a moved AP's levels show it
    error_m: Optional[float] = None  # or its ranges


class Findings:
    """Each AP's state is what the newest visits that could have heard it say."""

    def __init__(self, table: VisitTable) -> None:
        self._table, self.radios = table, Radios(table)
        bundle, visits = table.bundle, table.visits
        known, self._trusted = len(bundle.aps), visits.well_placed & visits.surveyed
        # [floor, AP]: how much of what should be heard at the visited places is that AP's.
        self.weight = np.zeros((len(bundle.floors), known))
        self.judged = np.zeros(known, bool)  # enough of those were visited to miss it
        self.last_heard = np.full(len(table.names), -1)  # a visit
        self._unlearned = bundle.is_unlearned(table.visits.floor, table.xy_m)
        self._far_db, self._far_m = self._limits()
        self._silences: List[Tuple[float, Finding]] = []
        found = [self._judge(ap) for ap in range(known)]
        needed = self._needed_evidence()
        for evidence, silent in self._silences:
            if evidence >= needed:
                found[silent.ap] = silent
        dropped = bundle.manifest["provenance"].get("dropped_aps", {})
        unwanted = {ap_key(name) for reason in _UNWANTED for name in dropped.get(reason, [])}
        others = range(known, len(table.names))
        found += [self._new(ap) for ap in others if ap_key(table.names[ap]) not in unwanted]
        self.all = list(filter(None, found))

    def of_kind(self, *kinds: str) -> List[Finding]:
        """An AP that was retired is no longer missed."""
        retired = self._table.bundle.retired
        own = [one for one in self.all if one.kind in kinds]
        return [one for one in own if one.kind == MOVED or one.ap not in retired]

    def _needed_evidence(self) -> float:
        """Among many APs, some are silent for a while by chance.

        The more are silent, the fewer of them chance explains (Benjamini and Hochberg).
        """
        by_ap = {silent.ap: evidence for evidence, silent in self._silences}
        strongest = np.sort(list(by_ap.values()))[::-1]
        limits = np.log((self.judged.sum() + 1) / np.arange(1, len(strongest) + 1)) + 1
        passed = limits[strongest >= limits]
        return max(passed.min(initial=math.inf), _MIN_EVIDENCE)

    def _judge(self, ap: int) -> Optional[Finding]:
        """Gives a move, and notes a silence."""
        table = self._table
        every = table.of_ap(ap)
        self.last_heard[ap] = last = every.visit[every.heard > 0].max(initial=-1)
        could = self.radios.could_hear(ap, every)[table.device[every.visit]]
        counts = self._trusted[every.visit] & (every.scans > 0) & (could != CANNOT)
        rows, can = chosen(every, counts), could[counts] == CAN
        if not counts.any():
            return None
        place, due = table.place[rows.visit], self.radios.due_share(rows)
        weight = due * loudness(rows.expected_dbm)
        loudest = int(rows.visit[weight.argmax()])
        if ap not in table.bundle.retired:
            each_once = weight / np.bincount(place)[place]
            np.add.at(self.weight[:, ap], table.visits.floor[rows.visit], each_once)
            self.judged[ap] = _silence(place[can], rows.scans[can], due[can])[0] >= _MIN_EVIDENCE

        since, doubt = rows.visit > last, 0.0
        if last >= 0:
            # It may be rarer than the map says, and any visit may be the last to hear it.
            due *= min((rows.heard / rows.scans).sum() / (due[~since].sum() + 1e-6), 1)
            doubt = math.log(len(set(place.tolist())))
        for kind, own in (UNHEARD, since), (VANISHED, since & can):
            evidence, places = _silence(place[own], rows.scans[own], due[own])
            if evidence:
                first, before = int(rows.visit[own][0]), int(last) if last >= 0 else None
                silent = Finding(kind, ap, places, loudest, first, before)
                self._silences.append((evidence - doubt, silent))
        return self._moved(ap, rows, loudest)

    def _limits(self) -> Tuple[np.ndarray, np.ndarray]:
        """By visit, the errors beyond which a level and a range are far off.

        Where a fix is wrong, most APs seem off.
        """
        table, limits = self._table, []
        parts: Tuple[List[np.ndarray], ...] = ([np.zeros((2, 0))], [np.zeros((2, 0))])
        for ap in range(len(table.bundle.aps)):
            rows = table.of_ap(ap)
            for part, errors in zip(parts, self._errors(rows)):
                told = ~np.isnan(errors) & self._trusted[rows.visit]
                part.append(np.array([rows.visit[told], np.abs(errors[told])], np.float32))
        for part, far in zip(parts, (_FAR_DB, _FAR_M)):
            visit, sizes = np.concatenate(part, axis=1)
            usual = medians(visit.astype(int), sizes, len(table.place))
            usual = np.fmax(usual, np.median(sizes) if len(sizes) else 0)
            limits.append(np.maximum(far, _FAR_TIMES * usual))
        return limits[0], limits[1]

    def _errors(self, rows: ApRows) -> Tuple[np.ndarray, np.ndarray]:
        """Of levels and of ranges; NaN where they cannot be told."""
        heard_dbm, mapped_dbm = np.maximum([rows.rss_dbm, rows.expected_dbm], _FAINT_DBM)
        loud = np.fmax(heard_dbm, mapped_dbm) >= _FAINT_DBM + _FAR_DB
        errors_db = np.where(loud & self._table.maps.has_rss, heard_dbm - mapped_dbm, np.nan)
        errors_m = rows.range_m - rows.expected_m
        # Where no map knows the walls, they may explain any long range.
        return errors_db, np.where(self._unlearned[rows.visit] & (errors_m > 0), np.nan, errors_m)

    def _moved(self, ap: int, rows: ApRows, loudest: int) -> Optional[Finding]:
        errors_db, errors_m = self._errors(rows)
        by_level = self._far_off(rows.visit, errors_db, self._far_db, _MOVED_LEVEL_PLACES)
        by_range = self._far_off(rows.visit, errors_m, self._far_m, MIN_PLACES)
        shown = by_range or by_level
        if not shown:
            return None
        places, first, _ = shown
        sizes = [one and one[2] for one in (by_level, by_range)]
        earlier = rows.visit[(rows.visit < first) & (rows.heard > 0)]
        before = int(earlier[-1]) if len(earlier) else None
        return Finding(MOVED, ap, places, loudest, first, before, *sizes)

    def _far_off(
        self, visit: np.ndarray, errors: np.ndarray, limits: np.ndarray, needed: int
    ) -> Optional[Tuple[int, int, float]]:
        """If they are far off at many places: how many, since which visit, and how far."""
        table, told = self._table, ~np.isnan(errors)
        visit, errors = visit[told], errors[told]
        off = np.abs(errors) > limits[visit]
        if off.sum() < needed:
            return None
        place, newest = table.place[visit], table.newest_at_each_place(visit)
        # The likeliest moment of a move is that after which most is off.
        gains = (off - _MOVED_SHARE / 2) / np.bincount(place)[place]
        cut = int(gains[::-1].cumsum()[::-1].argmax())
        later = np.arange(len(visit)) >= cut
        for own, share, least in (
            (newest, _MOVED_SHARE, needed),
            (newest & later, _LATER_SHARE, _LATER_TIMES * needed),
        ):
            places, at = np.unique(place[own], return_inverse=True)
            sizes, limit = (medians(at, one[own], len(places)) for one in (errors, limits[visit]))
            far = np.abs(sizes) > limit
            if far.sum() >= max(share * len(places), least):
                # A few sound readings at the start may be from places where the move does not show.
                amid = len(set(place[:cut].tolist())) >= _LATER_TIMES * needed
                first = visit[cut] if amid else visit[0]
                return int(far.sum()), int(first), float(np.median(np.abs(sizes[far])))
        return None

    def _new(self, ap: int) -> Optional[Finding]:
        """A passing hotspot is gone the next time, and a carried one is equally loud all over."""
        table, visits = self._table, self._table.visits
        every = table.of_ap(ap)
        self.last_heard[ap] = every.visit[every.heard > 0].max(initial=-1)
        rows = chosen(every, (every.heard > 0) & visits.well_placed[every.visit])
        if len(set(visits.minute[rows.visit].tolist())) < _NEW_MINUTES:
            return None
        places, at = np.unique(table.place[rows.visit], return_inverse=True)
        level_dbm = medians(at, np.fmax(rows.rss_dbm, UNHEARD_DBM), len(places))
        low_dbm, usual_dbm, high_dbm = np.percentile(level_dbm, [25, 50, 75])
        carried = usual_dbm > _CARRIED_DBM and high_dbm - low_dbm < _CARRIED_SPREAD_DB
        if len(places) < MIN_PLACES or carried:
            return None
        loudest = places[np.argsort(-level_dbm, kind="stable")[: 2 * MIN_PLACES]]
        can = self.radios.could_hear(ap, every)[table.device] == CAN
        (near,) = np.nonzero(np.isin(table.place, loudest) & visits.well_placed & can)
        first = int(rows.visit[0])
        # Logs from before it was put up say nothing against it, nor do older ones for it.
        counted = near[table.newest_at_each_place(near)]
        counted = counted[counted >= np.argmax(table.log == table.log[first])]
        stays: Dict[Tuple[int, int], bool] = {}
        for visit, heard in zip(counted.tolist(), np.isin(counted, rows.visit).tolist()):
            key = table.place[visit], visits.minute[visit]
            stays[key] = stays.get(key, False) or heard
        if sum(stays.values()) < _NEW_HEARD_SHARE * len(stays):
            return None
        earlier, at_loudest = near[near < first], rows.visit[places[at] == loudest[0]]
        before = int(earlier[-1]) if len(earlier) >= MIN_PLACES else None
        return Finding(NEW, ap, len(places), int(at_loudest[0]), first, before)


def _silence(place: np.ndarray, scans: np.ndarray, due: np.ndarray) -> Tuple[float, int]:
    """Minus the log chance that a sound AP is unheard in these rows; and how many missed it."""
    places, at = np.unique(place, return_inverse=True)
    if len(places) < MIN_PLACES:
        return 0.0, 0
    total = np.bincount(at, scans)
    chance = 1 - (1 - np.bincount(at, scans * due) / total) ** np.minimum(total, _MAX_SCANS)
    return float(-np.log1p(-(1 - _SHADOW_CHANCE) * chance).sum()), round(float(chance.sum()))
