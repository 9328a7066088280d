"""A verdict for each floor, from the newest logs that went there."""

from typing import Dict, List, NamedTuple, Optional

import numpy as np

from edge.evidence.table import VisitTable
from edge.evidence.visits import NOWHERE
from edge.health.findings import MIN_PLACES, MOVED, NEW, UNHEARD, VANISHED, Finding, Findings

TOO_FEW_PLACES, HEALTHY, INCONCLUSIVE = "too_few_places", "healthy", "inconclusive"
NEEDS_UPDATE, OTHER_SITE = "needs_update", "other_site"
WORST_LAST = TOO_FEW_PLACES, HEALTHY, INCONCLUSIVE, NEEDS_UPDATE, OTHER_SITE

MAX_CHANGED_SHARE, MIN_OK_SHARE = 0.25, 0.5
LOST_SHARE = 0.8  # of the fixes; beyond it, what the APs seem to have done means nothing
_NEWEST_SHARE = 0.25  # of a floor's places, that its newest days must cover to speak for it
_PLACE_SCANS = 3  # a place with fewer counts in part, since it may be of stray fixes
_SILENT_SHARE, _SILENT_MINUTES = 0.25, 3
_VOUCHING_S = 86400.0

_UPDATE = "Run `wifiloc update` with these logs, and copy the new bundle to the devices."
_POWER = (
    "See whether the vanished APs are on. If they have gone for good, run `wifiloc update` with "
    "these logs."
)
_DEAF = "the radio hears too little of what the survey's did"
_SURVEY = "Survey where the fixes are poor, and give that survey to `wifiloc update`."
_OTHER_DEVICE = (
    "Check again with a new log from a radio that hears all bands, or one with frequencies. "
    "If these APs are meant to be on, look at their power first."
)
_LOOK = (
    "See whether its APs are on. If they were replaced, give `wifiloc update` a new survey of it."
)


class Shares(NamedTuple):
    """Of some visits' fixes. Each place weighs the same."""

    places: int
    ok: float
    placed: float
    lost: float


class FloorHealth(NamedTuple):
    verdict: str
    reason: str
    next_step: Optional[str]
    changed_share: float
    visits: np.ndarray  # that speak for it


def shares(table: VisitTable, visit: np.ndarray) -> Shares:
    visits, place = table.visits, np.unique(table.place[visit], return_inverse=True)[1]
    scans = np.bincount(place, visits.scans[visit])
    counts = [np.bincount(place, one[visit]) for one in (visits.ok, visits.placed, visits.lost)]
    return Shares(len(scans), *[float((one / scans).sum()) / (len(scans) or 1) for one in counts])


def changed_text(share: float) -> str:
    """A few faint APs are not 0%."""
    return "under 1%" if 0 < share < 0.01 else f"{share:.0%}"


def state_text(changed_share: float, ok_share: float) -> str:
    changes = f"{changed_text(changed_share)} of what should be heard has vanished or moved, and "
    return changes * bool(changed_share) + f"{ok_share:.0%} of fixes are ok"


def judge_floors(table: VisitTable, found: Findings) -> List[FloorHealth]:
    floors = range(len(table.bundle.floors))
    current = [_current(table, found, floor) for floor in floors]
    # Walks that now and then leave the survey are no fault of the site's.
    excursions = shares(table, np.concatenate(current)).placed >= MIN_OK_SHARE
    return [_judge(table, found, floor, current[floor], excursions) for floor in floors]


def _current(table: VisitTable, found: Findings, floor: int) -> np.ndarray:
    """The visits that show a floor as it is now."""
    (visit,) = np.nonzero(table.visits.floor == floor)
    # A radio that lacks a band has poorer fixes on any site.
    broad = visit[~found.radios.narrow[table.device[visit]]]
    visit = broad if _count_places(table, broad) >= MIN_PLACES else visit
    if not len(visit):
        return visit
    needed = max(_NEWEST_SHARE * _count_places(table, visit), MIN_PLACES)
    changes = [one for one in found.of_kind(VANISHED, MOVED) if found.weight[floor, one.ap]]
    starts = [one.first for one in changes if one.before is not None]
    starts += visit[np.unique(table.day[visit], return_index=True)[1]].tolist()
    for start in sorted(set(starts), reverse=True):
        if _count_places(table, visit[visit >= start]) >= needed:
            visit = visit[visit >= start]
            break
    return visit[table.newest_at_each_place(visit)]


def _count_places(table: VisitTable, visit: np.ndarray) -> float:
    scans = np.bincount(table.place[visit], table.visits.scans[visit])
    return float(np.minimum(scans / _PLACE_SCANS, 1).sum())


def _judge(
    table: VisitTable, found: Findings, floor: int, visit: np.ndarray, excursions: bool
) -> FloorHealth:
    share, weight = shares(table, visit), found.weight[floor]
    by_kind: Dict[str, float] = {
        kind: weight[[one.ap for one in found.of_kind(kind)]].sum() / (weight.sum() or 1)
        for kind in (VANISHED, MOVED)
    }
    changed = float(sum(by_kind.values()))
    unheard = found.of_kind(UNHEARD)
    unheard_share = weight[[one.ap for one in unheard]].sum() / (weight.sum() or 1)
    doubted = weight[[one.ap for one in unheard if not _vouched_for(table, one)]].sum()
    state = state_text(changed, share.ok)

    def health(verdict: str, reason: str, next_step: Optional[str] = None) -> FloorHealth:
        return FloorHealth(verdict, reason, next_step, changed, visit)

    if _silent_since(table, floor):
        reason = "since it was last visited, many scans have heard too few of this site's APs"
        return health(INCONCLUSIVE, reason, _LOOK)
    if _count_places(table, visit) < MIN_PLACES:
        return health(TOO_FEW_PLACES, f"the logs cover {share.places} place(s)")
    if changed > MAX_CHANGED_SHARE:
        only_gone = not (by_kind[MOVED] or found.of_kind(NEW))
        return health(NEEDS_UPDATE, state, _POWER if only_gone else _UPDATE)
    unheard_text = f"{unheard_share:.0%} of what should be heard is unheard"
    poor = share.lost > LOST_SHARE or share.placed < MIN_OK_SHARE * (1 - excursions * share.lost)
    narrow = (found.radios.narrow | found.radios.deaf)[table.device[visit]].all()
    if changed + doubted / (weight.sum() or 1) > MAX_CHANGED_SHARE or (poor and narrow):
        reason = f"{unheard_text}. Those APs have gone, or the radio cannot hear them"
        return health(INCONCLUSIVE, reason if unheard else _DEAF, _OTHER_DEVICE)
    if share.lost > LOST_SHARE:
        return health(NEEDS_UPDATE, f"{share.lost:.0%} of fixes fit no surveyed place", _SURVEY)
    if poor:
        return health(NEEDS_UPDATE, state, _UPDATE if changed else _SURVEY)
    if unheard_share > MAX_CHANGED_SHARE:
        return health(HEALTHY, f"{state}; {unheard_text} by the newest device", _OTHER_DEVICE)
    if share.placed < MIN_OK_SHARE:
        beyond = f"{share.lost:.0%} fit no surveyed place, so the logs seem to leave the survey"
        return health(HEALTHY, f"{state}; {beyond}", _SURVEY)
    return health(HEALTHY, state)


def _vouched_for(table: VisitTable, unheard: Finding) -> bool:
    """A device that is known to be another has heard it, and no dates show that to be long ago."""
    if unheard.before is None or not all(source.device for source in table.sources):
        return False
    return not np.nanmax([table.date_s[-1] - table.date_s[unheard.before], 0]) > _VOUCHING_S


def _silent_since(table: VisitTable, floor: int) -> bool:
    """A floor whose APs have all failed gets no fixes, so it only seems to be left alone."""
    visits = table.visits
    totals = np.bincount(visits.minute, visits.scans)
    unplaced = np.bincount(visits.minute, visits.scans * (visits.floor == NOWHERE))
    silent = (2 * unplaced > totals)[visits.minute]
    last = np.flatnonzero((visits.floor == floor) & ~silent).max(initial=-1)
    minute, silent = visits.minute[last + 1 :], silent[last + 1 :]
    newest = table.log[last + 1 :] == table.log[-1:]
    if last >= 0 and table.log[last] != table.log[-1] and silent[newest].all():
        return True  # the whole of the newest log, however short
    minutes = len(set(minute.tolist()))
    return len(set(minute[silent].tolist())) >= max(_SILENT_SHARE * minutes, _SILENT_MINUTES)
