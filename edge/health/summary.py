"""A site's health: the findings, the share of `ok` fixes by floor and area, and a verdict."""

import collections
import math
from typing import Any, Dict, Iterable, List, Optional, Sequence, Tuple

import numpy as np

from edge.bundle.archive import Bundle, plain
from edge.health.expectation import SiteMaps
from edge.health.findings import MIN_PLACES, Finding, judge
from edge.health.runs import Run
from edge.health.visits import Visit, Visits, group_places

HEALTHY, TOO_FEW_PLACES = "healthy", "too_few_places"
NEEDS_UPDATE, OTHER_SITE = "needs_update", "other_site"
MAX_CHANGED_SHARE, MIN_OK_SHARE = 0.25, 0.5
_LOST_SHARE = 0.8  # of the fixes; beyond it, what the APs seem to have done means nothing
_AREA_SIDES_M, _AREAS_ACROSS = (5, 10, 20, 50, 100, 200, 500), 20
_VISITED_SHARE = 0.1  # of one place's scans; fewer are stray fixes
_KINDS = ("vanished", "moved", "new")

_Area = Tuple[int, int, int]  # floor, column, row


def site_health(bundle: Bundle, runs: Iterable[Run]) -> Dict[str, Any]:
    """docs/maintenance.md describes the fields. In every share, each place weighs the same."""
    maps, visits = SiteMaps(bundle), Visits(bundle, runs)
    places = group_places(visits.all)
    lost = not places or _mean_share(places, "lost") > _LOST_SHARE
    found = judge(bundle, maps, visits.names, [] if lost else places)
    changed = [one.ap for one in found.vanished + found.moved if one.ap is not None]
    changed_share = float(found.expected[changed].sum() / max(found.expected.sum(), 1e-9))
    ok_share = _mean_share(places, "ok") if places else 0.0
    verdict, reason = _verdict(places, lost, changed_share, ok_share)
    has_positions = bool(maps.xy_m.any())
    side_m, areas = _areas(bundle, maps, places) if has_positions else (None, [])
    floors = []
    for at, floor in enumerate(bundle.floors):
        own = [place for place in places if place[0].floor == at]
        share = _mean_share(own, "ok") if own else None
        floors.append(dict(plain(floor), places=len(own), ok_share=share))
    return dict(
        verdict=verdict,
        passed=verdict in (HEALTHY, TOO_FEW_PLACES),
        reason=reason,
        **{kind: [one.name for one in getattr(found, kind)] for kind in _KINDS},
        changed_share=changed_share,
        ok_share=ok_share,
        scans=sum(visit.scans for visit in visits.all),
        unplaced_scans=sum(visit.scans for visit in visits.all if visit.floor is None),
        places=len(places),
        aps=len(bundle.aps),
        judged_aps=int(found.judged.sum()),
        codes=dict(sorted(visits.codes.items(), key=lambda item: -item[1])),
        floors=floors,
        area_m=side_m,
        areas=areas,
        findings=[
            _evidence(bundle, kind, one, has_positions)
            for kind in _KINDS
            for one in getattr(found, kind)
        ],
    )


def _mean_share(places: Sequence[Sequence[Visit]], count: str) -> float:
    shares = [sum(getattr(v, count) for v in own) / sum(v.scans for v in own) for own in places]
    return sum(shares) / len(shares)


def _verdict(
    places: Sequence[Sequence[Visit]], lost: bool, changed_share: float, ok_share: float
) -> Tuple[str, str]:
    if not places:
        return OTHER_SITE, (
            "These logs seem to be of another site: no scan heard two of this site's APs. "
            "If every AP was replaced, survey again."
        )
    if len(places) < MIN_PLACES:
        return TOO_FEW_PLACES, (
            f"The logs cover {len(places)} place(s), too few to judge the site. "
            f"There, {ok_share:.0%} of fixes are ok."
        )
    if lost:
        return OTHER_SITE, (
            "These logs seem to be of another site, or of a part that was never surveyed: "
            "they fit no surveyed place. If they are of this site, survey again."
        )
    state = (
        f"{changed_share:.0%} of what should be heard has vanished or moved, "
        f"and {ok_share:.0%} of fixes are ok."
    )
    if changed_share > MAX_CHANGED_SHARE:
        return NEEDS_UPDATE, f"The site needs an update: {state}"
    if _mean_share(places, "placed") < MIN_OK_SHARE:
        return (
            NEEDS_UPDATE,
            f"The site needs an update, unless the logs are of another site: {state}",
        )
    return HEALTHY, f"The site is healthy where the logs went: {state}"


def _areas(
    bundle: Bundle, maps: SiteMaps, places: Sequence[Sequence[Visit]]
) -> Tuple[int, List[Dict[str, Any]]]:
    """The side of a grid's squares, and each square that the survey touched."""
    size_m = max(np.ptp(maps.xy_m[maps.floor == at], axis=0).max() for at in set(maps.floor))
    side_m = next((m for m in _AREA_SIDES_M if m * _AREAS_ACROSS >= size_m), _AREA_SIDES_M[-1])
    area_of: List[_Area] = [
        (floor, math.floor(x_m / side_m), math.floor(y_m / side_m))
        for floor, (x_m, y_m) in zip(maps.floor.tolist(), maps.xy_m.tolist())
    ]
    weight: Dict[_Area, float] = collections.defaultdict(float)
    ok: Dict[_Area, float] = collections.defaultdict(float)
    for place in places:
        scans = sum(visit.scans for visit in place)
        for visit in place:
            nearest = maps.nearest(visit)
            if nearest is not None:
                weight[area_of[nearest]] += visit.scans / scans
                ok[area_of[nearest]] += visit.ok / scans
    return side_m, [
        dict(
            plain(bundle.floors[area[0]]),
            x_m=(area[1] + 0.5) * side_m,
            y_m=(area[2] + 0.5) * side_m,
            ok_share=ok[area] / weight[area] if weight[area] >= _VISITED_SHARE else None,
        )
        for area in sorted(set(area_of))
    ]


def _evidence(bundle: Bundle, kind: str, found: Finding, has_positions: bool) -> Dict[str, Any]:
    def rounded(value: Optional[float]) -> Optional[float]:
        return None if value is None else round(value, 1)

    return dict(
        name=found.name,
        change=kind,
        places=found.places,
        **plain(bundle.floors[found.floor]),
        x_m=rounded(found.x_m) if has_positions else None,
        y_m=rounded(found.y_m) if has_positions else None,
        error_db=rounded(found.error_db),
        error_m=rounded(found.error_m),
    )
