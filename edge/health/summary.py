"""A site's health: its verdict, what has changed, and the share of `ok` fixes by floor and area."""

import collections
import math
from typing import Any, Dict, Iterable, List, Optional, Sequence, Tuple

import numpy as np

from edge.bundle.archive import Bundle, plain
from edge.evidence.runs import Run
from edge.evidence.table import VisitTable
from edge.evidence.visits import NOWHERE
from edge.health.findings import KINDS, MIN_PLACES, MOVED, UNHEARD, VANISHED, Finding, Findings
from edge.health.floors import (
    HEALTHY,
    INCONCLUSIVE,
    LOST_SHARE,
    NEEDS_UPDATE,
    OTHER_SITE,
    TOO_FEW_PLACES,
    WORST_LAST,
    FloorHealth,
    judge_floors,
    shares,
    state_text,
)
from edge.report_text import shortened
from edge.site import GEOMETRY

_AREA_SIDES_M, _AREAS_ACROSS = (5, 10, 20, 50, 100, 200, 500), 20
_VISITED_SHARE = 0.1  # of one place's scans; fewer are stray fixes
_HEADLINES = {
    HEALTHY: "The site is healthy where the logs went",
    INCONCLUSIVE: "The logs cannot show that the site is healthy",
    NEEDS_UPDATE: "The site needs an update",
}
_MORE_LOGS = "Record while the device moves about the site, and check again."
_RIGHT_SITE = "See that the bundle is this site's. If it is, survey again."
_MAY_UPDATE = "`wifiloc update` can take in these changes, though the fixes do not need it yet."

_Area = Tuple[int, int, int]  # floor, column, row


def site_health(bundle: Bundle, runs: Iterable[Run]) -> Dict[str, Any]:
    """docs/maintenance.md describes the fields."""
    table = VisitTable(bundle, runs)
    found, visits = Findings(table), table.visits
    floors = judge_floors(table, found)
    current = np.concatenate([floor.visits for floor in floors])
    changed = [one.ap for one in found.of_kind(VANISHED, MOVED)]
    changed_share = float(found.weight[:, changed].sum() / (found.weight.sum() or 1))
    verdict, reason, next_step = _verdict(table, floors, current, changed_share)
    findings = [] if verdict == OTHER_SITE else found.of_kind(*KINDS)
    findings.sort(key=lambda one: KINDS.index(one.kind))
    side_m, areas = _areas(table, current) if table.maps.has_positions else (None, [])
    return dict(
        verdict=verdict,
        passed=verdict in (HEALTHY, TOO_FEW_PLACES),
        reason=reason,
        next_step=next_step
        or (_MAY_UPDATE if any(one.kind != UNHEARD for one in findings) else None),
        **{kind: [table.names[one.ap] for one in findings if one.kind == kind] for kind in KINDS},
        changed_share=changed_share if findings else 0.0,
        ok_share=None if verdict == TOO_FEW_PLACES else shares(table, current).ok,
        scans=int(visits.scans.sum()),
        unplaced_scans=int(visits.scans[visits.floor == NOWHERE].sum()),
        places=int(table.place.max(initial=NOWHERE)) + 1,
        aps=len(bundle.aps) - len(bundle.retired),
        judged_aps=int(found.judged.sum()),
        undated_logs=list(dict.fromkeys(one.log for one in table.sources if one.date_s is None)),
        logs=list(dict.fromkeys(table.sources[at].log for at in visits.source[::-1]))[::-1],
        codes=dict(sorted(table.codes.items(), key=lambda item: -item[1])),
        floors=[_floor(table, at, floor, verdict) for at, floor in enumerate(floors)],
        area_m=side_m,
        areas=areas,
        findings=[_evidence(table, one) for one in findings],
    )


def _verdict(
    table: VisitTable, floors: Sequence[FloorHealth], current: np.ndarray, changed_share: float
) -> Tuple[str, str, Optional[str]]:
    """The worst floor's, with its reason and the next step."""
    site = shares(table, current)
    if not site.places and table.bundle.basis == GEOMETRY:
        reason = "No scan ranged to two of this site's APs. With no survey, levels place nothing."
        return OTHER_SITE, reason, "Give this site's logs from a device that ranges."
    if not site.places:
        reason = "These logs seem to be of another site: no scan heard two of this site's APs."
        return OTHER_SITE, reason, _RIGHT_SITE
    if site.places >= MIN_PLACES and site.lost > LOST_SHARE:
        reason = (
            "These logs seem to be of another site, or of a part that was never surveyed: "
            "they fit no surveyed place."
        )
        return OTHER_SITE, reason, _RIGHT_SITE
    worst = max(
        floors,
        key=lambda floor: (
            WORST_LAST.index(floor.verdict),
            bool(floor.next_step),
            floor.changed_share,
        ),
    )
    if worst.verdict == TOO_FEW_PLACES:
        reason = f"The logs cover {site.places} place(s), too few to judge the site."
        return TOO_FEW_PLACES, reason, _MORE_LOGS
    detail = worst.reason
    if not worst.next_step:
        detail = state_text(changed_share, site.ok)
    elif len(floors) > 1:
        labels = dict(zip(table.bundle.floors, floors))
        (label,) = [label for label, floor in labels.items() if floor is worst]
        alike = [one for one, f in labels.items() if f.verdict == worst.verdict and one != label]
        detail = f"on {label}, {detail}"
        detail += f". So too: {shortened(alike, separator='; ')}" * (
            bool(alike) and worst.verdict != HEALTHY
        )
    return worst.verdict, f"{_HEADLINES[worst.verdict]}: {detail}.", worst.next_step


def _floor(table: VisitTable, at: int, floor: FloorHealth, site_verdict: str) -> Dict[str, Any]:
    share, elsewhere = shares(table, floor.visits), site_verdict == OTHER_SITE
    judged = share.places and floor.verdict != TOO_FEW_PLACES
    return dict(
        plain(table.bundle.floors[at]),
        verdict=OTHER_SITE if elsewhere else floor.verdict,
        reason="the logs fit no surveyed place" if elsewhere else floor.reason,
        places=len(set(table.place[table.visits.floor == at].tolist())),
        ok_share=share.ok if judged else None,
        changed_share=floor.changed_share if judged and not elsewhere else None,
    )


def _areas(table: VisitTable, current: np.ndarray) -> Tuple[int, List[Dict[str, Any]]]:
    """The side of a grid's squares, and each square that the survey touched.

    One that the newest logs missed is as the last ones to go there found it.
    """
    maps, visits = table.maps, table.visits
    size_m = max(np.ptp(maps.xy_m[maps.floor == at], axis=0).max() for at in set(maps.floor))
    side_m = next((m for m in _AREA_SIDES_M if m * _AREAS_ACROSS >= size_m), _AREA_SIDES_M[-1])
    area_of: List[_Area] = [
        (floor, math.floor(x_m / side_m), math.floor(y_m / side_m))
        for floor, (x_m, y_m) in zip(maps.floor.tolist(), maps.xy_m.tolist())
    ]
    ok_share: Dict[_Area, float] = {}
    (placed,) = np.nonzero(table.place != NOWHERE)
    for own in placed[table.newest_at_each_place(placed)], current:
        totals = np.bincount(table.place[own], visits.scans[own])
        sums: Dict[_Area, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        for visit in own.tolist():
            nearest = maps.nearest(visits.floor[visit], table.xy_m[visit])
            if nearest is not None:
                counts = np.array([visits.ok[visit], visits.scans[visit]])
                sums[area_of[nearest]] += counts / totals[table.place[visit]]
        ok_share.update({at: float(ok / n) for at, (ok, n) in sums.items() if n >= _VISITED_SHARE})
    return side_m, [
        dict(
            plain(table.bundle.floors[area[0]]),
            x_m=(area[1] + 0.5) * side_m,
            y_m=(area[2] + 0.5) * side_m,
            ok_share=ok_share.get(area),
        )
        for area in sorted(set(area_of))
    ]


def _evidence(table: VisitTable, found: Finding) -> Dict[str, Any]:
    def rounded(value: Optional[float]) -> Optional[float]:
        return None if value is None else round(float(value), 1)

    x_m, y_m = table.xy_m[found.loudest] if table.maps.has_positions else (None, None)
    return dict(
        name=table.names[found.ap],
        change=found.kind,
        changed_after=None if found.before is None else table.when(found.before),
        changed_by=table.when(found.first),
        places=found.places,
        **plain(table.bundle.floors[table.visits.floor[found.loudest]]),
        x_m=rounded(x_m),
        y_m=rounded(y_m),
        error_db=rounded(found.error_db),
        error_m=rounded(found.error_m),
    )
