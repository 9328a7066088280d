"""Writes one self-contained HTML page on a site's health, drawn on its plans."""

from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from calibration.report.floor_map import AMBER, BLUE, GREEN, PURPLE, RED, Drawn, FloorMap
from calibration.report.page import write_page
from edge.bundle.archive import Bundle
from edge.health.floors import MIN_OK_SHARE, OTHER_SITE, TOO_FEW_PLACES
from edge.health.text import CHANGE_WORDS, floor_of, order_text, when_text, worst_first
from edge.plans.plan import Plan

_GOOD_OK_SHARE = 0.8
_LISTED = 6  # further changes are folded away, and a crowded map does not number them
_MARKS: dict[str, dict[str, Any]] = {
    "vanished": {"marker": "x", "c": "#8e0000", "s": 70},
    "unheard": {"marker": "x", "c": "0.35", "s": 40},
    "moved": {"marker": "D", "fc": "none", "ec": PURPLE, "s": 90},
    "new": {"marker": "o", "c": GREEN, "s": 18},
}


def write_health_report(path: str, name: str, bundle: Bundle, health: dict[str, Any]) -> None:
    """`health` is from `site_health`."""
    floors = []
    numbered = [one | {"number": number} for number, one in enumerate(health["findings"], 1)]
    for plan, floor, figures in zip(bundle.plans, bundle.floors, health["floors"], strict=True):
        areas, findings = (
            [item for item in items if floor_of(item) == floor]
            for items in (health["areas"], numbered)
        )
        judged = bool(findings) or figures["verdict"] not in (TOO_FEW_PLACES, OTHER_SITE)
        drawn = judged and areas and _map(plan, areas, health["area_m"], findings)
        floors.append(figures | {"name": floor, "judged": judged, "map": drawn})
    words = {"floor_of": floor_of, "when": when_text, "change_words": CHANGE_WORDS}
    shown = {"health": health, "floors": worst_first(floors), "order": order_text(health)}
    limits = {"listed": _LISTED, "good_share": _GOOD_OK_SHARE, "poor_share": MIN_OK_SHARE}
    write_page(path, "health.html.jinja", name=name, findings=numbered, **shown, **words, **limits)


def _area_style(ok_share: float | None) -> dict[str, Any]:
    if ok_share is None:  # no log visited the area
        return {"fc": "none", "ec": "0.35", "hatch": "////", "lw": 0.5}
    colour = RED if ok_share < MIN_OK_SHARE else AMBER if ok_share <= _GOOD_OK_SHARE else BLUE
    return {"fc": colour, "ec": "white"}


def _map(
    plan: Plan | None, areas: list[dict[str, Any]], side_m: float, findings: list[dict[str, Any]]
) -> Drawn:
    corners_m = np.array([(area["x_m"], area["y_m"]) for area in areas]) - side_m / 2
    drawing = FloorMap(plan, np.vstack([corners_m, corners_m + side_m]))
    for corner_m, area in zip(corners_m, areas, strict=True):
        style = _area_style(area["ok_share"])
        drawing.axes.add_patch(Rectangle(corner_m, side_m, side_m, alpha=0.35, **style))
    for change, style in _MARKS.items():
        spots_m = [(one["x_m"], one["y_m"]) for one in findings if one["change"] == change]
        if spots_m:
            drawing.axes.scatter(*np.transpose(spots_m), zorder=4, **style)
    for one in findings:
        if len(findings) <= _LISTED or one["number"] <= _LISTED:
            drawing.pin(str(one["number"]), "ap", one["x_m"], one["y_m"])
    return drawing.finish()
