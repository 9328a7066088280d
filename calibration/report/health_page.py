"""One self-contained HTML page on a site's health, drawn on its plans."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from calibration.report.floor_map import FloorMap, data_uri, report_style
from calibration.report.page import write_page
from edge.bundle.archive import Bundle
from edge.health.floors import MIN_OK_SHARE
from edge.health.text import CHANGE_WORDS, floor_of, order_text, when_text, worst_first
from edge.plans.plan import Plan

_GOOD_OK_SHARE = 0.8
_MAX_LABELS = 12  # on one floor; the table has every name
_BANDS: dict[str, dict[str, Any]] = {
    f"ok over {_GOOD_OK_SHARE:.0%}": {"fc": "#1f6fb5", "ec": "white"},
    f"{MIN_OK_SHARE:.0%} to {_GOOD_OK_SHARE:.0%}": {"fc": "#f0a81e", "ec": "white"},
    f"under {MIN_OK_SHARE:.0%}": {"fc": "#c62828", "ec": "white"},
    "not visited": {"fc": "none", "ec": "0.35", "hatch": "////", "lw": 0.5},
}
_MARKS: dict[str, dict[str, Any]] = {
    "vanished": {"marker": "x", "c": "#8e0000", "s": 70},
    "unheard": {"marker": "x", "c": "0.35", "s": 40},
    "moved": {"marker": "D", "fc": "none", "ec": "#6a1b9a", "s": 90},
    "new": {"marker": "o", "c": "#1b7a3d", "s": 18},
}


def write_health_report(path: str, name: str, bundle: Bundle, health: dict[str, Any]) -> None:
    """`health` is from `site_health`."""
    floors = []
    with report_style():
        for at, (floor, figures) in enumerate(zip(bundle.floors, health["floors"], strict=True)):
            areas, findings = (
                [item for item in health[key] if floor_of(item) == floor]
                for key in ("areas", "findings")
            )
            drawn = areas and data_uri(_map(bundle.plans[at], areas, health["area_m"], findings))
            floors.append(figures | {"name": floor, "map": drawn})
    words = {"floor_of": floor_of, "when": when_text, "change_words": CHANGE_WORDS}
    shown = {"health": health, "floors": worst_first(floors), "order": order_text(health)}
    write_page(path, "health.html.jinja", name=name, **shown, **words)


def _band(ok_share: float | None) -> str:
    at = -1 if ok_share is None else (ok_share <= _GOOD_OK_SHARE) + (ok_share < MIN_OK_SHARE)
    return list(_BANDS)[at]


def _map(
    plan: Plan | None, areas: list[dict[str, Any]], side_m: float, findings: list[dict[str, Any]]
) -> Figure:
    corners_m = np.array([(area["x_m"], area["y_m"]) for area in areas]) - side_m / 2
    drawing = FloorMap(plan, np.vstack([corners_m, corners_m + side_m]))
    bands = np.array([_band(area["ok_share"]) for area in areas])
    for band, style in _BANDS.items():
        for count, (x_m, y_m) in enumerate(corners_m[bands == band]):
            label = None if count else band
            square = Rectangle((x_m, y_m), side_m, side_m, alpha=0.35, label=label, **style)
            drawing.axes.add_patch(square)
    for change, style in _MARKS.items():
        spots_m = [(one["x_m"], one["y_m"]) for one in findings if one["change"] == change]
        if spots_m:
            drawing.axes.scatter(*np.transpose(spots_m), label=f"{change} AP", zorder=4, **style)
    if len(findings) <= _MAX_LABELS:
        for one in findings:
            drawing.label(one["name"][:20], one["x_m"], one["y_m"])
    return drawing.finish()
