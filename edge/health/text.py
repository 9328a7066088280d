"""Formats the result of `site_health` as plain text."""

import collections
from typing import Any, Dict, List, Optional, Sequence

from edge.health.findings import KINDS, UNHEARD
from edge.health.floors import MIN_OK_SHARE, OTHER_SITE, WORST_LAST, changed_text
from edge.report_text import number, shortened, table
from edge.site import Floor

CHANGE_WORDS = {kind: kind for kind in KINDS}
CHANGE_WORDS[UNHEARD] = "unheard, by a radio that may lack their band"
_ALL = "--json lists all"
_MAX_FLOORS, _MAX_NAMES = 16, 6


def floor_of(item: Dict[str, Any]) -> Floor:
    """Returns the floor of an entry in `floors`, `areas` or `findings`."""
    return Floor(item["building"], item["floor"])


def health_text(health: Dict[str, Any]) -> str:
    """The verdict, the changes and the next step come first, and the details follow."""
    scans = f"{health['scans']:,} scans at {health['places']:,} place(s)"
    if health["unplaced_scans"]:
        scans += f"; {health['unplaced_scans']:,} heard too few of this site's APs to be placed"
    step = health["next_step"] and f"Next: {health['next_step']}"
    if health["verdict"] == OTHER_SITE:
        return "\n\n".join([health["reason"], step, scans])
    judged = f"{health['judged_aps']:,} of the site's {health['aps']:,} APs"
    codes = ", ".join(f"{code} {count:,}" for code, count in health["codes"].items())
    lines = [
        scans,
        f"The logs would show the loss of {judged}",
        codes and f"not ok: {codes}",
        order_text(health),
    ]
    details = "\n".join(filter(None, lines))
    parts = [health["reason"], _changes_text(health), step, _floors_text(health), details]
    return "\n\n".join(filter(None, [*parts, _areas_text(health)]))


def order_text(health: Dict[str, Any]) -> Optional[str]:
    """Says how the logs were put in order. Returns None if there is only one."""
    undated, logs = health["undated_logs"], health["logs"]
    if len(logs) < 2:
        return None
    if undated:
        return f"Logs with no dates count in the order given, oldest first: {shortened(undated)}"
    return f"By their dates, the newest log is {logs[-1]}"


def when_text(finding: Dict[str, Any]) -> str:
    after, by = finding["changed_after"], finding["changed_by"]
    if after == by:
        return f"during {by}"
    return f"between {after} and {by}" if after else f"by {by}"


def _changes_text(health: Dict[str, Any]) -> str:
    lines = []
    for kind in KINDS:
        own = [one for one in health["findings"] if one["change"] == kind]
        names = shortened([_name_and_error(one) for one in own], _ALL, most=_MAX_NAMES)
        if own:
            times = collections.Counter(map(when_text, own))
            ((usual, count),) = times.most_common(1)
            names += f"; {count:,} of them {usual}" if len(times) > 1 else f"; {usual}"
        if own or kind != UNHEARD:
            lines.append(f"{CHANGE_WORDS[kind]}: {names or 'none'}")
    return "\n".join(lines)


def _name_and_error(finding: Dict[str, Any]) -> str:
    errors = [(finding["error_m"], "{:.1f} m"), (finding["error_db"], "{:.0f} dB")]
    off = ", ".join(number(error, pattern) for error, pattern in errors if error is not None)
    return f"{finding['name']} (off by {off})" if off else str(finding["name"])


def worst_first(floors: Sequence[Dict[str, Any]]) -> List[Dict[str, Any]]:
    return sorted(floors, key=lambda floor: -WORST_LAST.index(floor["verdict"]))


def _floors_text(health: Dict[str, Any]) -> str:
    rows: List[List[object]] = [["", "verdict", "changed", "ok", "places", "areas visited"]]
    for floor in worst_first(health["floors"])[:_MAX_FLOORS]:
        shares = [area["ok_share"] for area in health["areas"] if floor_of(area) == floor_of(floor)]
        visited = f"{len(shares) - shares.count(None)} of {len(shares)}" if shares else "-"
        changed = "-" if floor["changed_share"] is None else changed_text(floor["changed_share"])
        figures = [changed, number(floor["ok_share"], "{:.0%}")]
        rows.append([floor_of(floor), floor["verdict"], *figures, floor["places"], visited])
    more = len(health["floors"]) - _MAX_FLOORS
    return f"{table(rows)}\nand {more:,} more floors ({_ALL})" if more > 0 else table(rows)


def _areas_text(health: Dict[str, Any]) -> str:
    unvisited = [area for area in health["areas"] if area["ok_share"] is None]
    visited = [area for area in health["areas"] if area["ok_share"] is not None]
    poor = [area for area in visited if area["ok_share"] < MIN_OK_SHARE]
    poor.sort(key=lambda area: area["ok_share"])
    lines = []
    for what, areas in ("where ok is rare", poor), ("never visited", unvisited):
        if areas:
            names = shortened([_area_name(area) for area in areas], _ALL, "; ")
            lines.append(f"{health['area_m']} m squares {what}: {names}")
    return "\n".join(lines)


def _area_name(area: Dict[str, Any]) -> str:
    centre = f"({area['x_m']:g}, {area['y_m']:g})"
    return f"{floor_of(area)} at {centre}" if any(floor_of(area)) else centre
