"""Assembles `check`'s result: the verdict, the changed APs, and the fixes by floor and area."""

import collections
import math
from typing import Any, Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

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
    Verdict,
    judge_floors,
    shares,
    state_text,
)
from edge.health.misplaced import MisplacedAps
from edge.report_text import shortened
from edge.site import GEOMETRY

# The squares have the smallest of these sides with which this many span the largest floor.
_AREA_SIDES_M, _AREAS_ACROSS = (5, 10, 20, 50, 100, 200, 500), 20
_VISITED_SHARE = 0.1  # a square with less than this share of a place's scans had only strays
_HEADLINES = {
    HEALTHY: "The site is healthy where the logs went",
    INCONCLUSIVE: "The logs cannot show that the site is healthy",
    NEEDS_UPDATE: "The site needs an update",
}
_MORE_LOGS = "Record while the device moves about the site, and check again."
_RIGHT_SITE = "See that the bundle is this site's. If it is, give `wifiloc train` a new survey."
_MAY_UPDATE = "`wifiloc update` can take in these changes, though the fixes do not need it yet."


class _GridSquare(NamedTuple):
    """One square of the grid on which fixes are summarised."""

    floor: int
    column: int
    row: int


def site_health(bundle: Bundle, runs: Iterable[Run]) -> Dict[str, Any]:
    """Returns what `check --json` prints. docs/maintenance.md describes the fields."""
    misplaced = MisplacedAps(bundle)
    table = VisitTable(bundle, map(misplaced.count, runs) if bundle.basis == GEOMETRY else runs)
    found, visits = Findings(table), table.visits
    floors = judge_floors(table, found, misplaced)
    current = np.concatenate([floor.visits for floor in floors])
    changed = [one.ap for one in found.of_kind(VANISHED, MOVED)]
    changed_share = float(found.weight[:, changed].sum() / (found.weight.sum() or 1))
    verdict, reason, next_step = _site_verdict(table, floors, current, changed_share)
    findings = [] if verdict == OTHER_SITE else found.of_kind(*KINDS)
    findings.sort(key=lambda one: KINDS.index(one.kind))
    if not next_step and any(one.kind != UNHEARD for one in findings):
        next_step = _MAY_UPDATE
    side_m, areas = _areas(table, current) if table.maps.has_positions else (None, [])
    newest_logs_first = dict.fromkeys(table.sources[at].log for at in visits.source[::-1])
    return dict(
        verdict=verdict,
        passed=verdict in (HEALTHY, TOO_FEW_PLACES),
        reason=reason,
        next_step=next_step,
        **{kind: [table.names[one.ap] for one in findings if one.kind == kind] for kind in KINDS},
        changed_share=changed_share if findings else 0.0,
        ok_share=None if verdict == TOO_FEW_PLACES else shares(table, current).ok,
        scans=int(visits.scans.sum()),
        unplaced_scans=int(visits.scans[visits.floor == NOWHERE].sum()),
        places=int(table.place.max(initial=NOWHERE)) + 1,
        aps=len(bundle.aps) - len(bundle.retired),
        judged_aps=int(found.judged.sum()),
        undated_logs=list(dict.fromkeys(one.log for one in table.sources if one.date_s is None)),
        logs=list(newest_logs_first)[::-1],
        codes=dict(table.codes.most_common()),
        floors=[_floor_entry(table, at, floor, verdict) for at, floor in enumerate(floors)],
        area_m=side_m,
        areas=areas,
        findings=[_finding_entry(table, one) for one in findings],
    )


def _site_verdict(
    table: VisitTable, floors: Sequence[FloorHealth], current: np.ndarray, changed_share: float
) -> Verdict:
    """The site gets its worst floor's verdict, unless the logs seem to be of another site."""
    site = shares(table, current)
    if not site.places and table.bundle.basis == GEOMETRY:
        reason = "No scan ranged to two of this site's APs. With no survey, levels give no fix."
        return Verdict(OTHER_SITE, reason, "Give this site's logs from a device that ranges.")
    if not site.places:
        reason = "These logs seem to be of another site: no scan heard two of this site's APs."
        return Verdict(OTHER_SITE, reason, _RIGHT_SITE)
    if site.places >= MIN_PLACES and site.lost > LOST_SHARE:
        reason = (
            "These logs seem to be of another site, or of a part that the bundle does not cover: "
            "they fit no mapped place."
        )
        return Verdict(OTHER_SITE, reason, _RIGHT_SITE)
    by_label = dict(zip(table.bundle.floors, floors))
    label = max(by_label, key=lambda one: _severity(by_label[one]))
    worst = by_label.pop(label).verdict
    if worst.name == TOO_FEW_PLACES:
        reason = f"The logs cover {site.places} place(s), too few to judge the site."
        return Verdict(TOO_FEW_PLACES, reason, _MORE_LOGS)
    detail = worst.reason
    if not worst.next_step:
        detail = state_text(changed_share, site.ok)
    elif len(floors) > 1:
        detail = f"on {label}, {detail}"
        alike = [other for other, floor in by_label.items() if floor.verdict.name == worst.name]
        if alike and worst.name != HEALTHY:
            detail += f". The same verdict holds on {shortened(alike, separator='; ')}"
    return worst._replace(reason=f"{_HEADLINES[worst.name]}: {detail}.")


def _severity(floor: FloorHealth) -> Tuple[int, bool, float]:
    return WORST_LAST.index(floor.verdict.name), bool(floor.verdict.next_step), floor.changed_share


def _floor_entry(
    table: VisitTable, at: int, floor: FloorHealth, site_verdict: str
) -> Dict[str, Any]:
    fixes, elsewhere = shares(table, floor.visits), site_verdict == OTHER_SITE
    judged = fixes.places and floor.verdict.name != TOO_FEW_PLACES
    return dict(
        plain(table.bundle.floors[at]),
        verdict=OTHER_SITE if elsewhere else floor.verdict.name,
        reason="the logs fit no mapped place" if elsewhere else floor.verdict.reason,
        places=len(set(table.place[table.visits.floor == at].tolist())),
        ok_share=fixes.ok if judged else None,
        changed_share=floor.changed_share if judged and not elsewhere else None,
    )


def _areas(table: VisitTable, current: np.ndarray) -> Tuple[int, List[Dict[str, Any]]]:
    """Returns the squares' side in metres, and an entry for each square with a surveyed place.

    A square that the `current` visits missed gets its share from the last log that went there.
    """
    maps, visits = table.maps, table.visits
    size_m = max(np.ptp(maps.xy_m[maps.floor == at], axis=0).max() for at in set(maps.floor))
    side_m = next((m for m in _AREA_SIDES_M if m * _AREAS_ACROSS >= size_m), _AREA_SIDES_M[-1])
    area_of = [
        _GridSquare(floor, math.floor(x_m / side_m), math.floor(y_m / side_m))
        for floor, (x_m, y_m) in zip(maps.floor.tolist(), maps.xy_m.tolist())
    ]
    ok_share: Dict[_GridSquare, float] = {}
    (placed,) = np.nonzero(table.place != NOWHERE)
    for own in placed[table.newest_at_each_place(placed)], current:
        totals = np.bincount(table.place[own], visits.scans[own])
        sums: Dict[_GridSquare, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))
        for visit in own.tolist():
            nearest = maps.nearest(visits.floor[visit], table.xy_m[visit])
            if nearest is not None:
                counts = np.array([visits.ok[visit], visits.scans[visit]])
                sums[area_of[nearest]] += counts / totals[table.place[visit]]
        ok_share.update({at: float(ok / n) for at, (ok, n) in sums.items() if n >= _VISITED_SHARE})
    return side_m, [
        dict(
            plain(table.bundle.floors[area.floor]),
            x_m=(area.column + 0.5) * side_m,
            y_m=(area.row + 0.5) * side_m,
            ok_share=ok_share.get(area),
        )
        for area in sorted(set(area_of))
    ]


def _finding_entry(table: VisitTable, found: Finding) -> Dict[str, Any]:
    def rounded(value: Optional[float]) -> Optional[float]:
        return None if value is None else round(float(value), 1)

    x_m, y_m = table.xy_m[found.loudest_visit] if table.maps.has_positions else (None, None)
    return dict(
        name=table.names[found.ap],
        change=found.kind,
        changed_after=None if found.visit_before is None else table.when(found.visit_before),
        changed_by=table.when(found.first_visit),
        places=found.places,
        **plain(table.bundle.floors[table.visits.floor[found.loudest_visit]]),
        x_m=rounded(x_m),
        y_m=rounded(y_m),
        error_db=rounded(found.error_db),
        error_m=rounded(found.error_m),
    )
