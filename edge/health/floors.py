"""Gives each floor a verdict, from the newest logs that visited it."""

from typing import List, NamedTuple, Optional, Sequence

import numpy as np

from edge.evidence.table import VisitTable
from edge.evidence.visits import NOWHERE
from edge.health.findings import MIN_PLACES, MOVED, NEW, UNHEARD, VANISHED, Finding, Findings
from edge.health.misplaced import MisplacedAps, misplaced_text

TOO_FEW_PLACES, HEALTHY, INCONCLUSIVE = "too_few_places", "healthy", "inconclusive"
NEEDS_UPDATE, OTHER_SITE = "needs_update", "other_site"
WORST_LAST = TOO_FEW_PLACES, HEALTHY, INCONCLUSIVE, NEEDS_UPDATE, OTHER_SITE

MAX_CHANGED_SHARE, MIN_OK_SHARE = 0.25, 0.5
LOST_SHARE = 0.8  # if more of the fixes fit no place, the findings on APs are meaningless
_NEWEST_SHARE = 0.25  # the newest days stand for a floor once they cover this share of its places
_PLACE_SCANS = 3  # a place with fewer scans counts in part, since its fixes may be strays
# A floor may be dead if this share of the minutes since its last visit, and this many, had no fix.
_SILENT_SHARE, _SILENT_MINUTES = 0.25, 3
_RECENT_S = 86400.0

_UPDATE = "Run `wifiloc update` with these logs, and copy the new bundle to the devices."
_CHECK_POWER = (
    "See whether the vanished APs are on. If they have gone for good, run `wifiloc update` with "
    "these logs."
)
_FIX_AP_FILE = "Correct the positions in the AP file, and run `wifiloc train --aps` again."
_SURVEY = "Survey where the fixes are poor, and give that survey to `wifiloc update`."
_OTHER_DEVICE = (
    "Check again with a new log from a radio that hears all bands, or one with frequencies. "
    "If these APs are meant to be on, look at their power first."
)
_CHECK_FLOOR = (
    "See whether its APs are on. If they were replaced, give `wifiloc update` a new survey of it."
)


class Shares(NamedTuple):
    """The shares of some visits' fixes that are ok, placed and lost. Each place weighs the same."""

    places: int
    ok: float
    placed: float
    lost: float


class Verdict(NamedTuple):
    """A judgement of a floor, or of the site."""

    name: str  # one of WORST_LAST
    reason: str
    next_step: Optional[str] = None


class FloorHealth(NamedTuple):
    """A floor's verdict, with what it rests on."""

    verdict: Verdict
    changed_share: float  # of what should be heard, the share that has vanished or moved
    visits: np.ndarray  # the visits that show the floor as it is now


def shares(table: VisitTable, visit: np.ndarray) -> Shares:
    visits, (_, place) = table.visits, np.unique(table.place[visit], return_inverse=True)
    scans = np.bincount(place, visits.scans[visit])
    counts = [np.bincount(place, one[visit]) for one in (visits.ok, visits.placed, visits.lost)]
    return Shares(len(scans), *[float((one / scans).sum()) / (len(scans) or 1) for one in counts])


def changed_text(share: float) -> str:
    """Formats a share so that a small change does not read as 0%."""
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"


def state_text(changed_share: float, ok_share: float) -> str:
    ok = f"{ok_share:.0%} of fixes are ok"
    if not changed_share:
        return ok
    return f"{changed_text(changed_share)} of what should be heard has vanished or moved, and {ok}"


def judge_floors(table: VisitTable, found: Findings, misplaced: MisplacedAps) -> List[FloorHealth]:
    floors = table.bundle.floors
    current = [_current_visits(table, found, floor) for floor in range(len(floors))]
    site_fits = shares(table, np.concatenate(current)).placed >= MIN_OK_SHARE
    result = []
    for floor, visit in enumerate(current):
        changed = sum(_share(found, floor, found.of_kind(kind)) for kind in (VANISHED, MOVED))
        verdict = _before_scoring(table, floor, visit, misplaced.on(floors[floor]))
        verdict = verdict or _scored(table, found, floor, visit, changed, site_fits)
        result.append(FloorHealth(verdict, changed, visit))
    return result


def _current_visits(table: VisitTable, found: Findings, floor: int) -> np.ndarray:
    """Returns a floor's visits since the latest day or change that leaves enough places."""
    (visit,) = np.nonzero(table.visits.floor == floor)
    # A radio that lacks a band has poorer fixes on any site, so other radios are preferred.
    all_bands = visit[~found.radios.may_lack_band[table.device[visit]]]
    if _count_places(table, all_bands) >= MIN_PLACES:
        visit = all_bands
    if not len(visit):
        return visit
    needed = max(_NEWEST_SHARE * _count_places(table, visit), MIN_PLACES)
    changes = [one for one in found.of_kind(VANISHED, MOVED) if found.weight[floor, one.ap]]
    starts = [one.first_visit for one in changes if one.visit_before is not None]
    _, first_of_day = np.unique(table.day[visit], return_index=True)
    for start in sorted({*starts, *visit[first_of_day].tolist()}, reverse=True):
        if _count_places(table, visit[visit >= start]) >= needed:
            visit = visit[visit >= start]
            break
    return visit[table.newest_at_each_place(visit)]


def _count_places(table: VisitTable, visit: np.ndarray) -> float:
    scans = np.bincount(table.place[visit], table.visits.scans[visit])
    return float(np.minimum(scans / _PLACE_SCANS, 1).sum())


def _share(found: Findings, floor: int, findings: Sequence[Finding]) -> float:
    """Returns these APs' share of what should be heard on the floor."""
    weight = found.weight[floor]
    return float(weight[[one.ap for one in findings]].sum() / (weight.sum() or 1))


def _before_scoring(
    table: VisitTable, floor: int, visit: np.ndarray, misplaced: Sequence[str]
) -> Optional[Verdict]:
    """Returns a verdict if the floor may be dead, has too few places, or has a misplaced AP."""
    if _may_be_dead(table, floor):
        reason = "since it was last visited, many scans have heard too few of this site's APs"
        return Verdict(INCONCLUSIVE, reason, _CHECK_FLOOR)
    if _count_places(table, visit) < MIN_PLACES:
        return Verdict(TOO_FEW_PLACES, f"the logs cover {shares(table, visit).places} place(s)")
    if misplaced:
        return Verdict(NEEDS_UPDATE, misplaced_text(misplaced), _FIX_AP_FILE)
    return None


def _scored(
    table: VisitTable,
    found: Findings,
    floor: int,
    visit: np.ndarray,
    changed_share: float,
    site_fits: bool,
) -> Verdict:
    """Judges a floor by its changed APs and by its fixes."""
    fixes = shares(table, visit)
    state = state_text(changed_share, fixes.ok)
    if changed_share > MAX_CHANGED_SHARE:
        only_vanished = not (_share(found, floor, found.of_kind(MOVED)) or found.of_kind(NEW))
        return Verdict(NEEDS_UPDATE, state, _CHECK_POWER if only_vanished else _UPDATE)

    unheard = found.of_kind(UNHEARD)
    unheard_share = _share(found, floor, unheard)
    unheard_text = f"{unheard_share:.0%} of what should be heard is unheard"
    maybe_gone = _share(found, floor, [one for one in unheard if not _heard_by_another(table, one)])
    # While most of the site's fixes fit, the lost ones are taken for walks beyond the survey.
    excused = fixes.lost if site_fits else 0.0
    poor_fixes = fixes.lost > LOST_SHARE or fixes.placed < MIN_OK_SHARE * (1 - excused)
    poor_radios = (found.radios.may_lack_band | found.radios.insensitive)[table.device[visit]].all()
    if changed_share + maybe_gone > MAX_CHANGED_SHARE or (poor_fixes and poor_radios):
        reason = "the radio hears much less than the maps expect"
        if unheard:
            reason = f"{unheard_text}. Those APs have gone, or the radio cannot hear them"
        return Verdict(INCONCLUSIVE, reason, _OTHER_DEVICE)
    if fixes.lost > LOST_SHARE:
        return Verdict(NEEDS_UPDATE, f"{fixes.lost:.0%} of fixes fit no mapped place", _SURVEY)
    if poor_fixes:
        return Verdict(NEEDS_UPDATE, state, _UPDATE if changed_share else _SURVEY)
    if unheard_share > MAX_CHANGED_SHARE:
        return Verdict(HEALTHY, f"{state}; {unheard_text} by the newest device", _OTHER_DEVICE)
    if fixes.placed < MIN_OK_SHARE:
        beyond = f"{fixes.lost:.0%} fit no mapped place, so the logs seem to leave the mapped area"
        return Verdict(HEALTHY, f"{state}; {beyond}", _SURVEY)
    return Verdict(HEALTHY, state)


def _heard_by_another(table: VisitTable, unheard: Finding) -> bool:
    """Whether another named device heard the AP: within the last day, if the logs have dates."""
    if unheard.visit_before is None or not all(source.device for source in table.sources):
        return False
    age_s = table.date_s[-1] - table.date_s[unheard.visit_before]
    return bool(np.isnan(age_s) or age_s <= _RECENT_S)


def _may_be_dead(table: VisitTable, floor: int) -> bool:
    """A floor whose APs have all failed gets no fixes, so it looks as if nobody went there.

    The sign of that is many scans without a place since the floor's last visit.
    """
    visits = table.visits
    totals = np.bincount(visits.minute, visits.scans)
    unplaced = np.bincount(visits.minute, visits.scans * (visits.floor == NOWHERE))
    silent = (unplaced > totals / 2)[visits.minute]
    last = np.flatnonzero((visits.floor == floor) & ~silent).max(initial=-1)
    minute, silent = visits.minute[last + 1 :], silent[last + 1 :]
    in_newest_log = table.log[last + 1 :] == table.log[-1:]
    if last >= 0 and table.log[last] != table.log[-1] and silent[in_newest_log].all():
        return True  # a newest log that is wholly silent is enough, however short
    minutes = len(set(minute.tolist()))
    return len(set(minute[silent].tolist())) >= max(_SILENT_SHARE * minutes, _SILENT_MINUTES)
