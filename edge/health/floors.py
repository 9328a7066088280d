"""A verdict for each floor, from the newest logs that went there."""

from typing import Dict, List, NamedTuple, Optional

import numpy as np

from edge.evidence.table import Table
from edge.evidence.visits import NOWHERE
from edge.health.findings import MIN_PLACES, MOVED, UNHEARD, VANISHED, Findings

TOO_FEW_PLACES, HEALTHY, INCONCLUSIVE = "too_few_places", "healthy", "inconclusive"
NEEDS_UPDATE, OTHER_SITE = "needs_update", "other_site"
WORST_LAST = TOO_FEW_PLACES, HEALTHY, INCONCLUSIVE, NEEDS_UPDATE, OTHER_SITE

MAX_CHANGED_SHARE, MIN_OK_SHARE = 0.25, 0.5
LOST_SHARE = 0.8  # of the fixes; beyond it, what the APs seem to have done means nothing
_NEWEST_SHARE = 0.25  # of a floor's places, that its newest days must cover to speak for it
_PLACE_SCANS = 3  # a place with fewer counts in part, since it may be of stray fixes
_SILENT_SHARE, _SILENT_MINUTES = 0.25, 3

_UPDATE = "Run `wifiloc update` with these logs, and copy the new bundle to the devices."
_SURVEY = "Survey where the fixes are poor, and give that survey to `wifiloc update`."
_OTHER_DEVICE = (
    "Check again with a log that has frequencies, or with an older one of the same named device. "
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


def shares(table: Table, visit: np.ndarray) -> Shares:
    visits, place = table.visits, np.unique(table.place[visit], return_inverse=True)[1]
    scans = np.bincount(place, visits.scans[visit])
    counts = [np.bincount(place, one[visit]) for one in (visits.ok, visits.placed, visits.lost)]
    return Shares(len(scans), *[float((one / scans).sum()) / (len(scans) or 1) for one in counts])


def judge_floors(table: Table, found: Findings) -> List[FloorHealth]:
    floors = range(len(table.bundle.floors))
    current = [_current(table, found, floor) for floor in floors]
    # Walks that now and then leave the survey are no fault of the site's.
    excursions = shares(table, np.concatenate(current)).placed >= MIN_OK_SHARE
    return [_judge(table, found, floor, current[floor], excursions) for floor in floors]


def _current(table: Table, found: Findings, floor: int) -> np.ndarray:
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


def _count_places(table: Table, visit: np.ndarray) -> float:
    scans = np.bincount(table.place[visit], table.visits.scans[visit])
    return float(np.minimum(scans / _PLACE_SCANS, 1).sum())


def _judge(
    table: Table, found: Findings, floor: int, visit: np.ndarray, excursions: bool
) -> FloorHealth:
    share, weight = shares(table, visit), found.weight[floor]
    by_kind: Dict[str, float] = {
        kind: weight[[one.ap for one in found.of_kind(kind)]].sum() / (weight.sum() or 1)
        for kind in (VANISHED, MOVED)
    }
    changed = float(sum(by_kind.values()))
    # An AP that another device heard stands as that one found it.
    named = all(source.device for source in table.sources)
    unheard = [one.ap for one in found.of_kind(UNHEARD) if not named or one.before is None]
    unheard_share = weight[unheard].sum() / (weight.sum() or 1)
    state = (
        f"{changed:.0%} of what should be heard has vanished or moved, "
        f"and {share.ok:.0%} of fixes are ok"
    )

    def health(verdict: str, reason: str, next_step: Optional[str] = None) -> FloorHealth:
        return FloorHealth(verdict, reason, next_step, changed, visit)

    if _silent_since(table, floor):
        reason = "since it was last visited, many scans have heard too few of this site's APs"
        return health(INCONCLUSIVE, reason, _LOOK)
    if _count_places(table, visit) < MIN_PLACES:
        return health(TOO_FEW_PLACES, f"the logs cover {share.places} place(s)")
    if changed > MAX_CHANGED_SHARE:
        return health(NEEDS_UPDATE, state, _UPDATE)
    if changed + unheard_share > MAX_CHANGED_SHARE:
        reason = (
            f"{unheard_share:.0%} of what should be heard is unheard. "
            "Those APs have gone, or they are in a band that the radio lacks"
        )
        return health(INCONCLUSIVE, reason, _OTHER_DEVICE)
    if share.lost > LOST_SHARE:
        return health(NEEDS_UPDATE, f"{share.lost:.0%} of fixes fit no surveyed place", _SURVEY)
    if share.placed < MIN_OK_SHARE * (1 - excursions * share.lost):
        return health(NEEDS_UPDATE, state, _UPDATE if changed else _SURVEY)
    if share.placed < MIN_OK_SHARE:
        reason = (
            f"{state}; {share.lost:.0%} fit no surveyed place, so the logs seem to leave the survey"
        )
        return health(HEALTHY, reason, _SURVEY)
    return health(HEALTHY, state)


def _silent_since(table: Table, floor: int) -> bool:
    """A floor whose APs have all failed gets no fixes, so it only seems to be left alone."""
    visits = table.visits
    since = np.arange(len(visits.floor)) > np.flatnonzero(visits.floor == floor).max(initial=-1)
    minute, scans = visits.minute[since], visits.scans[since]
    totals = np.bincount(minute, scans)
    silent = np.count_nonzero(
        2 * np.bincount(minute, scans * (visits.floor[since] == NOWHERE)) > totals
    )
    return bool(silent >= max(_SILENT_SHARE * np.count_nonzero(totals), _SILENT_MINUTES))
