"""The pictures of the accuracy report."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from calibration.evaluation.verdict import FIX_XY, TARGET_SHARE
from calibration.report.floor_map import FloorMap
from calibration.report.tables import FloorReport
from calibration.survey.model import XY

_MAX_DRAWN_APS = 20  # more would bury the errors
_MAX_DRAWN_SCANS = 2000
_BLUE, _AMBER, _RED, _PURPLE = "#1f6fb5", "#f0a81e", "#c62828", "#6a1b9a"


def error_map(floor: FloorReport, limit_m: float) -> Figure:
    """Each test point is coloured by its error against `limit_m`, and joined to its fix."""
    scans, aps = floor.scans.dropna(subset=XY), floor.aps.dropna(subset=XY)
    aps = aps if len(aps) <= _MAX_DRAWN_APS else aps[:0]
    drawing = FloorMap(floor.plan, np.vstack([floor.surveyed_m, scans[XY], aps[XY]]).astype(float))
    axes = drawing.axes
    _mark(axes, pd.DataFrame(floor.surveyed_m, columns=XY), "surveyed", s=3, c="0.55", lw=0)
    placed = scans.dropna(subset="error_m")
    drawn = placed.iloc[:: len(placed) // _MAX_DRAWN_SCANS + 1]
    links = list(np.stack([drawn[XY], drawn[FIX_XY]], axis=1))
    faint = float(np.clip(200 / (len(links) + 1), 0.15, 0.8))
    axes.add_collection(LineCollection(links, colors="0.15", linewidths=0.7, alpha=faint))
    # Many scans at one point would hide each other, so it shows their error at the target's share.
    points = placed.groupby(XY)["error_m"].quantile(TARGET_SHARE).reset_index()
    bands = np.searchsorted([limit_m, 2 * limit_m], points["error_m"])
    names = f"within {limit_m:g} m", f"{limit_m:g} to {2 * limit_m:g} m", f"over {2 * limit_m:g} m"
    for band, (name, colour) in enumerate(zip(names, (_BLUE, _AMBER, _RED), strict=True)):
        _mark(axes, points[bands == band], name, s=26, c=colour, ec="white", lw=0.6, zorder=3)
    astray = scans["answered"] & ~scans["right_floor"]
    _mark(axes, scans[astray], "wrong floor", s=22, c=_PURPLE, marker="x", zorder=4)
    _mark(axes, scans[~scans["answered"]], "no fix", s=40, c="black", marker="+", zorder=4)
    _mark(axes, aps, "AP", s=35, c="0.2", marker="^", zorder=5)
    _mark(axes, floor.suggestions, "survey more here", s=120, fc="none", ec="#1b7a3d", lw=1.4)
    for number, spot in enumerate(floor.suggestions.itertuples(), 1):
        drawing.label(str(number), spot.x_m, spot.y_m, "#1b7a3d")
    for ap in aps.itertuples():
        drawing.label(ap.name[:20], ap.x_m, ap.y_m)
    return drawing.finish()


def _mark(axes: Axes, points: pd.DataFrame, label: str, **style: object) -> None:
    if len(points):
        axes.scatter(points["x_m"], points["y_m"], label=label, **style)  # type: ignore[arg-type]


def error_curve(errors_m: pd.Series, target_m: float | None) -> Figure:
    """A scan with no error, as it has no fix or the wrong floor, keeps the curve below 100%."""
    figure = Figure(figsize=(7, 2.6))
    axes = figure.subplots(subplot_kw={"xlabel": "error, m", "ylabel": "share of all scored"})
    known_m = np.sort(errors_m.dropna())
    right_m = 1.2 * max(np.percentile(known_m, 99), target_m or 0.01)
    shares = np.r_[0 : len(known_m) + 1, len(known_m)] / len(errors_m)
    axes.step(np.r_[0, known_m, max(right_m, known_m[-1])], shares, where="post", color=_BLUE)
    axes.axhline(TARGET_SHARE, color="0.4", ls=":", lw=1, label=f"{TARGET_SHARE:.0%}")
    if target_m:
        axes.axvline(target_m, color=_RED, ls="--", lw=1, label=f"target, {target_m:g} m")
    axes.set(xlim=(0, right_m), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return figure
