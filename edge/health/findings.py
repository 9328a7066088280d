"""Finds the APs that have vanished, moved or appeared. Every test counts places, not scans."""

import itertools
import math
from typing import Callable, List, NamedTuple, Optional, Tuple

import numpy as np

from edge.evidence.expected import UNHEARD_DBM
from edge.evidence.observed import medians
from edge.evidence.table import VisitTable
from edge.evidence.visits import ApRows
from edge.health.radios import CAN, CANNOT, Radios, loudness
from edge.scan import ap_key

VANISHED, UNHEARD, MOVED, NEW = KINDS = "vanished", "unheard", "moved", "new"
MIN_PLACES = 3  # with fewer, a shelf or a parked van explains anything

_MAX_SCANS = 12  # more scans at one place add no evidence, since they share its obstacles
_SHADOW_CHANCE = 0.15  # the chance that a working AP is never heard at a place
_MIN_EVIDENCE = 3.3  # minus the log chance of a working AP's silence; that chance is under 4%

# A residual is far off if it exceeds these, and also this many times the other APs' median one.
_FAR_DB, _FAR_M, _FAR_TIMES = 10.0, 2.0, 3.0
_FAINT_DBM = -85.0  # receivers cut off fainter levels
_MOVED_SHARE = 0.35  # an AP has moved if it is far off at this share of its places
_MOVED_LEVEL_PLACES = 4  # levels are noisier than ranges, so they need more than MIN_PLACES
# A move during the logs could be at any of many moments, so it needs a larger share of the places
# after it, and this many times as many of them.
_MIDWAY_SHARE, _MIDWAY_TIMES = 0.5, 2

_NEW_MINUTES = 3
_NEW_HEARD_SHARE = 0.5  # of the minutes spent at the places where the new AP is loudest
_CARRIED_DBM, _CARRIED_SPREAD_DB = -55.0, 4.0
_NEVER_NEW = ("excluded", "travelled with the surveyor")  # reasons for which `train` drops an AP


class Finding(NamedTuple):
    """One AP's change, with the evidence for it."""

    kind: str
    ap: int  # an index into the table's names
    places: int  # the number of places that show the change
    loudest_visit: int  # where the AP is or was loudest
    first_visit: int  # the first one that shows the change
    visit_before: Optional[int]  # the last one that shows the AP unchanged, if any does
    # A moved AP's median residuals at those places, for each quantity that shows the move.
    error_db: Optional[float] = None
    error_m: Optional[float] = None


class _FarOff(NamedTuple):
    """The evidence of an AP's levels, or of its ranges, that it has moved."""

    places: int
    first_visit: int
    error: float  # in dB or metres


class Findings:
    """Judges every AP, by the newest visits that could have heard it."""

    def __init__(self, table: VisitTable) -> None:
        self._table, self.radios = table, Radios(table)
        bundle, visits, known = table.bundle, table.visits, len(table.bundle.aps)
        self._trusted = visits.well_placed & visits.surveyed
        # [floor, AP]: the AP's part of what should be heard at the visited places.
        self.weight = np.zeros((len(bundle.floors), known))
        self.judged = np.zeros(known, bool)  # whether the logs would show the AP's loss
        self.last_heard = np.full(len(table.names), -1)  # the last visit that heard each AP
        self._unlearned = bundle.is_unlearned(visits.floor, table.xy_m)
        self._far_db = self._far_limits(self._level_errors_db, _FAR_DB)
        self._far_m = self._far_limits(self._range_errors_m, _FAR_M)
        self._silences: List[Tuple[float, Finding]] = []  # each with its evidence
        by_ap = [self._judge_known(ap) for ap in range(known)]
        needed = self._needed_evidence()
        for evidence, silent in self._silences:
            if evidence >= needed:
                by_ap[silent.ap] = silent
        dropped = bundle.manifest["provenance"].get("dropped_aps", {})
        ignored = {ap_key(name) for reason in _NEVER_NEW for name in dropped.get(reason, [])}
        unknown = range(known, len(table.names))
        by_ap += [self._new(ap) for ap in unknown if ap_key(table.names[ap]) not in ignored]
        self.all = list(filter(None, by_ap))

    def of_kind(self, *kinds: str) -> List[Finding]:
        """Returns the findings of these kinds, except the silences of APs that are retired."""
        retired = self._table.bundle.retired
        own = [one for one in self.all if one.kind in kinds]
        return [one for one in own if one.kind == MOVED or one.ap not in retired]

    def _needed_evidence(self) -> float:
        """Among many APs some are silent by chance, so this limits the false discovery rate.

        The threshold falls as more APs are silent (Benjamini and Hochberg).
        """
        by_ap = {silent.ap: evidence for evidence, silent in self._silences}
        strongest = np.sort(list(by_ap.values()))[::-1]
        limits = np.log((self.judged.sum() + 1) / np.arange(1, len(strongest) + 1)) + 1
        passed = limits[strongest >= limits]
        return max(passed.min(initial=math.inf), _MIN_EVIDENCE)

    def _judge_known(self, ap: int) -> Optional[Finding]:
        """Records the AP's weight and any silence, and returns a finding if it has moved."""
        table = self._table
        every = table.of_ap(ap)
        self.last_heard[ap] = last = every.visit[every.heard > 0].max(initial=-1)
        could = self.radios.could_hear(ap, every)[table.device[every.visit]]
        usable = self._trusted[every.visit] & (every.scans > 0) & (could != CANNOT)
        if not usable.any():
            return None
        rows, can_hear = every.select(usable), could[usable] == CAN
        place, due = table.place[rows.visit], self.radios.due_share(rows)
        weight = due * loudness(rows.expected_dbm)
        loudest = int(rows.visit[weight.argmax()])
        if ap not in table.bundle.retired:
            weight_by_place = weight / np.bincount(place)[place]
            np.add.at(self.weight[:, ap], table.visits.floor[rows.visit], weight_by_place)
            if_lost, _ = _silence(place[can_hear], rows.scans[can_hear], due[can_hear])
            self.judged[ap] = if_lost >= _MIN_EVIDENCE

        since, penalty = rows.visit > last, 0.0
        if last >= 0:
            # The AP may be heard less often than the map says.
            due *= min((rows.heard / rows.scans).sum() / (due[~since].sum() + 1e-6), 1)
            # A chance silence could have begun at any of the places.
            penalty = math.log(len(set(place.tolist())))
        # VANISHED comes second, so that it overrides UNHEARD if both have enough evidence.
        for kind, own in (UNHEARD, since), (VANISHED, since & can_hear):
            evidence, places = _silence(place[own], rows.scans[own], due[own])
            if evidence:
                first, before = int(rows.visit[own][0]), int(last) if last >= 0 else None
                silent = Finding(kind, ap, places, loudest, first, before)
                self._silences.append((evidence - penalty, silent))
        return self._moved(ap, rows, loudest)

    def _far_limits(self, errors_of: Callable[[ApRows], np.ndarray], least: float) -> np.ndarray:
        """Returns for each visit the residual beyond which a reading is far off.

        Where a fix is wrong most APs seem off, so the limit grows with their median residual.
        """
        table, parts = self._table, [np.zeros((2, 0))]
        for ap in range(len(table.bundle.aps)):
            rows = table.of_ap(ap)
            errors = errors_of(rows)
            usable = ~np.isnan(errors) & self._trusted[rows.visit]
            parts.append(np.array([rows.visit[usable], np.abs(errors[usable])], np.float32))
        visit, sizes = np.concatenate(parts, axis=1)
        usual = medians(visit.astype(int), sizes, len(table.place))
        usual = np.fmax(usual, np.median(sizes) if len(sizes) else 0)
        return np.maximum(least, _FAR_TIMES * usual)

    def _level_errors_db(self, rows: ApRows) -> np.ndarray:
        """Returns the levels' residuals, with NaN where they are too faint to show a move."""
        heard_dbm, mapped_dbm = np.maximum([rows.rss_dbm, rows.expected_dbm], _FAINT_DBM)
        loud = np.fmax(heard_dbm, mapped_dbm) >= _FAINT_DBM + _FAR_DB
        return np.where(loud & self._table.maps.has_rss, heard_dbm - mapped_dbm, np.nan)

    def _range_errors_m(self, rows: ApRows) -> np.ndarray:
        """Returns the ranges' residuals, with NaN where an unmapped wall could explain them."""
        errors_m = rows.range_m - rows.expected_m
        return np.where(self._unlearned[rows.visit] & (errors_m > 0), np.nan, errors_m)

    def _moved(self, ap: int, rows: ApRows, loudest: int) -> Optional[Finding]:
        errors_db, errors_m = self._level_errors_db(rows), self._range_errors_m(rows)
        by_level = self._far_off(rows.visit, errors_db, self._far_db, _MOVED_LEVEL_PLACES)
        by_range = self._far_off(rows.visit, errors_m, self._far_m, MIN_PLACES)
        best = by_range or by_level
        if not best:
            return None
        earlier = rows.visit[(rows.visit < best.first_visit) & (rows.heard > 0)]
        before = int(earlier[-1]) if len(earlier) else None
        error_db, error_m = (one.error if one else None for one in (by_level, by_range))
        return Finding(MOVED, ap, best.places, loudest, best.first_visit, before, error_db, error_m)

    def _far_off(
        self, visit: np.ndarray, errors: np.ndarray, limits: np.ndarray, min_places: int
    ) -> Optional[_FarOff]:
        """Tests whether one AP's residuals exceed their visits' `limits` at many places."""
        table, known = self._table, ~np.isnan(errors)
        visit, errors = visit[known], errors[known]
        off = np.abs(errors) > limits[visit]
        if off.sum() < min_places:
            return None
        place, newest = table.place[visit], table.newest_at_each_place(visit)
        # The change point is the row from which the far residuals outweigh the others the most.
        gains = (off - _MOVED_SHARE / 2) / np.bincount(place)[place]
        change = int(gains[::-1].cumsum()[::-1].argmax())
        after_change = np.arange(len(visit)) >= change
        for own, share, least in (
            (newest, _MOVED_SHARE, min_places),
            (newest & after_change, _MIDWAY_SHARE, _MIDWAY_TIMES * min_places),
        ):
            places, at = np.unique(place[own], return_inverse=True)
            sizes, limit = (medians(at, one[own], len(places)) for one in (errors, limits[visit]))
            far = np.abs(sizes) > limit
            if far.sum() >= max(share * len(places), least):
                # A few good readings at the start may come from places that do not show the move.
                midway = len(set(place[:change].tolist())) >= _MIDWAY_TIMES * min_places
                first = visit[change] if midway else visit[0]
                return _FarOff(int(far.sum()), int(first), float(np.median(np.abs(sizes[far]))))
        return None

    def _new(self, ap: int) -> Optional[Finding]:
        """Returns a finding for an unknown AP, unless it seems to be a hotspot."""
        table, visits = self._table, self._table.visits
        every = table.of_ap(ap)
        self.last_heard[ap] = every.visit[every.heard > 0].max(initial=-1)
        rows = every.select((every.heard > 0) & visits.well_placed[every.visit])
        if len(set(visits.minute[rows.visit].tolist())) < _NEW_MINUTES:
            return None
        places, at = np.unique(table.place[rows.visit], return_inverse=True)
        level_dbm = medians(at, np.fmax(rows.rss_dbm, UNHEARD_DBM), len(places))
        # A hotspot that travels with the device is equally loud everywhere.
        low_dbm, usual_dbm, high_dbm = np.percentile(level_dbm, [25, 50, 75])
        carried = usual_dbm > _CARRIED_DBM and high_dbm - low_dbm < _CARRIED_SPREAD_DB
        if len(places) < MIN_PLACES or carried:
            return None
        loudest = places[np.argsort(-level_dbm, kind="stable")[: 2 * MIN_PLACES]]
        can_hear = self.radios.could_hear(ap, every)[table.device] == CAN
        (near,) = np.nonzero(np.isin(table.place, loudest) & visits.well_placed & can_hear)
        if not self._is_lasting(rows.visit, near):
            return None
        first = int(rows.visit[0])
        earlier, at_loudest = near[near < first], rows.visit[places[at] == loudest[0]]
        before = int(earlier[-1]) if len(earlier) >= MIN_PLACES else None
        return Finding(NEW, ap, len(places), int(at_loudest[0]), first, before)

    def _is_lasting(self, heard: np.ndarray, near: np.ndarray) -> bool:
        """Whether the newest of the visits `near` an AP `heard` it. A passing hotspot is gone."""
        table = self._table
        near = near[table.newest_at_each_place(near)]
        # Logs before the first one that heard the AP may predate its installation.
        near = near[near >= np.argmax(table.log == table.log[heard[0]])]
        stops = list(zip(table.place[near].tolist(), table.visits.minute[near].tolist()))
        hearing = set(itertools.compress(stops, np.isin(near, heard)))
        return len(hearing) >= _NEW_HEARD_SHARE * len(set(stops))


def _silence(place: np.ndarray, scans: np.ndarray, due: np.ndarray) -> Tuple[float, int]:
    """Returns minus the log chance that these rows all miss a working AP.

    The second value is the expected number of places that would have heard it.
    """
    places, at = np.unique(place, return_inverse=True)
    if len(places) < MIN_PLACES:
        return 0.0, 0
    total = np.bincount(at, scans)
    chance = 1 - (1 - np.bincount(at, scans * due) / total) ** np.minimum(total, _MAX_SCANS)
    return float(-np.log1p(-(1 - _SHADOW_CHANCE) * chance).sum()), round(float(chance.sum()))
