"""A site's health as plain text, for a terminal or a phone's screen."""

from typing import Any, Dict, List, Optional, Sequence

from edge.health.summary import MIN_OK_SHARE, OTHER_SITE
from edge.report_text import number, shortened, table
from edge.site import Floor

_ALL = "--json lists all"
_MAX_FLOORS, _MAX_NAMES = 16, 6


def floor_of(item: Dict[str, Any]) -> Floor:
    """Of a floor, an area or a finding."""
    return Floor(item["building"], item["floor"])


def health_text(health: Dict[str, Any]) -> str:
    """From `site_health`."""
    scans = f"{health['scans']:,} scans at {health['places']:,} place(s)"
    if health["unplaced_scans"]:
        scans += f"; {health['unplaced_scans']:,} heard too few of this site's APs to be placed"
    if health["verdict"] == OTHER_SITE:
        return f"{scans}\n\n{health['reason']}"
    lines = [scans, f"{health['judged_aps']:,} of {health['aps']:,} APs would be missed there"]
    for kind in "vanished", "moved", "new":
        names = [_named(one) for one in health["findings"] if one["change"] == kind]
        lines.append(f"{kind}: {shortened(names, _ALL, most=_MAX_NAMES) or 'none'}")
    codes = [f"{code} {count:,}" for code, count in health["codes"].items()]
    lines += [f"not ok: {', '.join(codes)}"] * bool(codes)
    parts = ["\n".join(lines), _floors_text(health), _areas_text(health), health["reason"]]
    return "\n\n".join(filter(None, parts))


def _named(finding: Dict[str, Any]) -> str:
    errors = [(finding["error_m"], "{:.1f} m"), (finding["error_db"], "{:.0f} dB")]
    off = ", ".join(number(error, pattern) for error, pattern in errors if error is not None)
    return f"{finding['name']} (off by {off})" if off else str(finding["name"])


def _floors_text(health: Dict[str, Any]) -> str:
    rows: List[List[object]] = [["", "places", "ok", "areas visited"]]
    for floor in health["floors"][:_MAX_FLOORS]:
        shares = [area["ok_share"] for area in health["areas"] if floor_of(area) == floor_of(floor)]
        visited = f"{len(shares) - shares.count(None)} of {len(shares)}" if shares else "-"
        rows.append(
            [floor_of(floor), floor["places"], number(floor["ok_share"], "{:.0%}"), visited]
        )
    more = len(health["floors"]) - _MAX_FLOORS
    return table(rows) + f"\nand {more:,} more floors ({_ALL})" * (more > 0)


def _areas_text(health: Dict[str, Any]) -> Optional[str]:
    def listed(what: str, areas: Sequence[Dict[str, Any]]) -> List[str]:
        names = [
            f"{floor_of(area)} at " * any(floor_of(area)) + f"({area['x_m']:g}, {area['y_m']:g})"
            for area in areas
        ]
        text = f"{health['area_m']} m squares {what}: {shortened(names, _ALL, '; ')}"
        return [text] if areas else []

    visited = [area for area in health["areas"] if area["ok_share"] is not None]
    poor = [area for area in visited if area["ok_share"] < MIN_OK_SHARE]
    return "\n".join(
        listed("where ok is rare", sorted(poor, key=lambda area: area["ok_share"]))
        + listed("never visited", [area for area in health["areas"] if area["ok_share"] is None])
    )
