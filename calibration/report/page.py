"""One self-contained HTML page on a bundle's accuracy and its survey's weak spots."""

import base64
import io
import math
import warnings
from pathlib import Path

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from calibration.report.scored_scans import ScoredScans
from calibration.report.tables import FloorReport, floor_reports
from calibration.survey.model import XY, Survey
from edge.bundle.archive import Bundle
from edge.files import replacing
from edge.site import Floor

_FIX = ["fix_x_m", "fix_y_m"]
_MAX_LABELLED_APS = 20
_MAX_DRAWN_SCANS = 5000
# AP names come from the air: a dollar sign in one must not start a formula.
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def write_report(path: str, name: str, bundle: Bundle, survey: Survey, scored: ScoredScans) -> None:
    floors = floor_reports(bundle, survey, scored.scans)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the tables have the names in full
        placed = [floor for floor in floors if len(floor.scans)]
        cdf = _png(_cdf(placed)) if placed else None
        pictures = [
            (_png(_map(floor)), _png(_track(floor))) if len(floor.scans) else None
            for floor in floors
        ]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["figure"] = _figure
    page = environment.get_template("report.html.jinja").render(
        name=name,
        method=scored.method,
        scores=scored.scores,
        floor_names=[
            str(Floor(f["building"], f["floor"])) for f in scored.scores.get("floors", [])
        ],
        cdf=cdf,
        floors=list(zip(floors, pictures, strict=True)),
        dropped=bundle.manifest["provenance"]["dropped_aps"],
    )
    with replacing(path) as stream:
        stream.write(page.encode())


def _figure(value: float | None, pattern: str) -> str:
    return "-" if value is None or math.isnan(value) else format(value, pattern)


def _png(figure: Figure) -> str:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=110, bbox_inches="tight", metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


def _plan(floor: FloorReport) -> tuple[Figure, Axes]:
    width_m, height_m = np.ptp(np.vstack([floor.surveyed_m, floor.scans[XY]]), axis=0) + 4
    figure = Figure(figsize=(9, float(np.clip(8 * height_m / width_m, 2.5, 8))))
    axes = figure.subplots(subplot_kw={"aspect": "equal", "xlabel": "x, m", "ylabel": "y, m"})
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.scatter(
        floor.surveyed_m[:, 0], floor.surveyed_m[:, 1], s=8, color="0.7", label="survey point"
    )
    return figure, axes


def _legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1.02), ncols=4, frameon=False)


def _map(floor: FloorReport) -> Figure:
    figure, axes = _plan(floor)
    places = floor.scans.groupby("place")[[*XY, "error_m"]].mean()
    dots = axes.scatter(
        places["x_m"],
        places["y_m"],
        c=places["error_m"],
        cmap="YlOrRd",
        vmin=0,
        s=55,
        edgecolors="0.3",
    )
    figure.colorbar(dots, ax=axes, label="mean error, m", shrink=0.7, pad=0.02)
    aps = floor.aps.dropna(subset=XY)
    axes.scatter(aps["x_m"], aps["y_m"], marker="^", s=60, color="tab:blue", label="AP")
    for ap in aps.head(_MAX_LABELLED_APS).itertuples():
        side = "right" if ap.x_m > np.mean(axes.get_xlim()) else "left"
        axes.annotate(
            ap.name[:20], (ap.x_m, ap.y_m), (0, 6), textcoords="offset points", size=7, ha=side
        )
    spots = floor.suggestions
    if len(spots):
        ring = {"s": 220, "facecolors": "none", "edgecolors": "tab:green", "linewidths": 1.8}
        axes.scatter(spots["x_m"], spots["y_m"], label="survey more here", **ring)  # type: ignore[arg-type]
    _legend(axes)
    return figure


def _track(floor: FloorReport) -> Figure:
    figure, axes = _plan(floor)
    scans = floor.scans.iloc[:: len(floor.scans) // _MAX_DRAWN_SCANS + 1]
    truth_m, fix_m = scans[XY].to_numpy(), scans[_FIX].to_numpy()
    links = list(np.stack([truth_m, fix_m], axis=1))
    axes.add_collection(LineCollection(links, colors="tab:orange", linewidths=0.4, alpha=0.3))
    axes.scatter(fix_m[:, 0], fix_m[:, 1], s=5, color="tab:orange", label="fix")
    axes.scatter(truth_m[:, 0], truth_m[:, 1], s=9, color="black", label="truth")
    _legend(axes)
    return figure


def _cdf(floors: list[FloorReport]) -> Figure:
    figure = Figure(figsize=(6, 3))
    axes = figure.subplots(subplot_kw={"xlabel": "error, m", "ylabel": "share of fixes"})
    errors_m = np.concatenate([floor.scans["error_m"] for floor in floors])
    for floor in floors if 1 < len(floors) <= 6 else []:
        axes.ecdf(floor.scans["error_m"], linewidth=1, label=str(floor.floor))
    axes.ecdf(errors_m, color="black", label="all")
    axes.set_xlim(0, 1.2 * np.percentile(errors_m, 99) + 0.01)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    return figure
