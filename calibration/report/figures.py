"""Draws the pictures of the accuracy report."""

from string import ascii_uppercase

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import PercentFormatter

from calibration.evaluation.verdict import FIX_XY, TARGET_SHARE, point_errors_m
from calibration.report.floor_map import AMBER, BLUE, GREEN, PURPLE, RED, Drawn, FloorMap
from calibration.report.tables import FloorReport
from calibration.survey.model import XY

_MAX_DRAWN_APS = 20  # more would bury the errors
_MAX_DRAWN_SCANS = 2000
_GAP_COLOUR = "#f3b9d3"
_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def ap_letters(floor: FloorReport) -> dict[int, str]:
    """Gives a letter to each AP that the map shows, keyed by its row in `floor.aps`."""
    rows = floor.aps.dropna(subset=XY).index
    return dict(zip(rows, ascii_uppercase, strict=False)) if len(rows) <= _MAX_DRAWN_APS else {}


def error_map(floor: FloorReport, limit_m: float) -> Drawn:
    """Each test point is coloured by its error against `limit_m`, and joined to its fix."""
    scans, letters = floor.scans.dropna(subset=XY), ap_letters(floor)
    aps = floor.aps.loc[list(letters)]
    rings_m = [ring.xy_m + 2 * ring.radius_m * _SQUARE for ring in floor.rings]
    shown_m = np.vstack([floor.surveyed_m, scans[XY], aps[XY], *rings_m]).astype(float)
    drawing = FloorMap(floor.plan, shown_m)
    axes = drawing.axes
    cells_m = floor.gaps.xy_m[:, None] + floor.gaps.cell_m * _SQUARE
    axes.add_collection(PolyCollection(cells_m, fc=_GAP_COLOUR, lw=0, antialiased=False))
    _mark(axes, pd.DataFrame(floor.surveyed_m, columns=XY), s=3, c="0.5", lw=0)
    placed = scans.dropna(subset="error_m")
    drawn = placed.iloc[:: len(placed) // _MAX_DRAWN_SCANS + 1]
    links = list(np.stack([drawn[XY], drawn[FIX_XY]], axis=1))
    faint = float(np.clip(200 / (len(links) + 1), 0.15, 0.8))
    axes.add_collection(LineCollection(links, colors="0.15", linewidths=0.7, alpha=faint))
    # Many scans at one point would hide each other, so it shows their error at the target's share.
    points = point_errors_m(placed)
    bands = np.searchsorted([limit_m, 2 * limit_m], points["error_m"])
    for band, colour in enumerate((BLUE, AMBER, RED)):
        _mark(axes, points[bands == band], s=26, c=colour, ec="white", lw=0.6, zorder=3)
    astray = scans["answered"] & ~scans["right_floor"]
    _mark(axes, scans[astray], s=22, c=PURPLE, marker="x", zorder=4)
    _mark(axes, scans[~scans["answered"]], s=40, c="black", marker="+", zorder=4)
    _mark(axes, aps, s=35, c="0.2", marker="^", zorder=5)
    for number, ring in enumerate(floor.rings, 1):
        x_m, y_m = ring.xy_m
        axes.add_patch(Circle((x_m, y_m), ring.radius_m, fc="none", ec=GREEN, lw=1.6, zorder=6))
        drawing.pin(str(number), "ring", x_m, y_m, 1.3 * ring.radius_m)
    for ap in aps.itertuples():
        drawing.pin(letters[ap.Index], "ap", ap.x_m, ap.y_m)
    return drawing.finish()


def _mark(axes: Axes, points: pd.DataFrame, **style: object) -> None:
    axes.scatter(points["x_m"], points["y_m"], **style)  # type: ignore[arg-type]


def error_curve(errors_m: pd.Series, target_m: float | None) -> Figure:
    """Plots the errors' distribution. Missing fixes and wrong floors keep it below 100%."""
    figure = Figure(figsize=(3.8, 2.5), layout="constrained")  # small, so its text is large
    axes = figure.subplots(subplot_kw={"xlabel": "error, m", "ylabel": "share of all scored"})
    known_m = np.sort(errors_m.dropna())
    right_m = 1.2 * max(np.percentile(known_m, 99), target_m or 0.01)
    shares = np.r_[0 : len(known_m) + 1, len(known_m)] / len(errors_m)
    axes.step(np.r_[0, known_m, max(right_m, known_m[-1])], shares, where="post", color=BLUE)
    axes.axhline(TARGET_SHARE, color="0.4", ls=":", lw=1, label=f"{TARGET_SHARE:.0%}")
    if target_m:
        axes.axvline(target_m, color=RED, ls="--", lw=1, label=f"target, {target_m:g} m")
    axes.set(xlim=(0, right_m), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return figure
