"""Draws a floor on its plan, for any report to put its marks on."""

import base64
import contextlib
import io
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D, Bbox

from calibration.plans import picture
from edge.plans.plan import Plan

_DPI = 170
_WIDTH_IN, _MAX_HEIGHT_IN = 5.2, 5.6
_PLAN_ALPHA = 0.55  # so that marks stand out from the plan's own colours and names
_MIN_VIEW_SHARE = 0.5  # of the plan's side; marks on less of it get a closer view
_LABEL_PT, _MARK_PT = 7.5, 4
_LABEL_OFFSETS_PT = (7, 18, 30)
_LABEL_SIDES = (1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)
# AP names come from the air: a dollar sign in one must not start a formula.
_STYLE: Any = {
    "text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False,
    "axes.edgecolor": "0.7", "xtick.color": "0.4", "ytick.color": "0.4", "axes.labelcolor": "0.4",
}  # fmt: skip


@contextlib.contextmanager
def report_style() -> Iterator[None]:
    """Make and save figures inside this."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the tables have the names in full
        yield


def data_uri(figure: Figure) -> str:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=_DPI, bbox_inches="tight", metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


class FloorMap:
    """Draw on `axes` in the survey's metres, `label` what needs a name, and then `finish`."""

    def __init__(self, plan: Plan | None, shown_m: np.ndarray) -> None:
        """The view takes in `shown_m`, which is [point, 2], and never moves after that."""
        low_m, high_m = _view_m(plan, shown_m)
        width_m, height_m = high_m - low_m
        height_in = float(np.clip(_WIDTH_IN * height_m / width_m, 1.0, _MAX_HEIGHT_IN))
        self.figure = Figure(figsize=(_WIDTH_IN, height_in), dpi=_DPI)
        FigureCanvasAgg(self.figure)
        self.axes = axes = self.figure.add_axes((0, 0, 1, 1), xlabel="x, m", ylabel="y, m")
        axes.ticklabel_format(useOffset=False, style="plain")
        if plan:
            placed = Affine2D().scale(plan.m_per_px).rotate(plan.yaw_rad).translate(*plan.origin_m)
            axes.imshow(
                np.asarray(picture(plan)),
                extent=(0, plan.size_px[0], 0, plan.size_px[1]),
                transform=placed + axes.transData,
                alpha=_PLAN_ALPHA,
            )
        axes.set(aspect="equal", xlim=(low_m[0], high_m[0]), ylim=(low_m[1], high_m[1]))
        self._labels: list[tuple[str, float, float, str]] = []

    def label(self, text: str, x_m: float, y_m: float, colour: str = "0.15") -> None:
        """Earlier labels get the better spots. One that finds no free spot is left out."""
        self._labels.append((text, x_m, y_m, colour))

    def finish(self) -> Figure:
        """Places the labels, and a legend of all that was drawn with a `label=`."""
        axes = self.axes
        if axes.get_legend_handles_labels()[0]:
            axes.legend(
                loc="lower left",
                bbox_to_anchor=(0, 1),
                ncols=4,
                frameon=False,
                handletextpad=0.1,
                columnspacing=0.8,
                fontsize=8,
            )
        axes.apply_aspect()
        mark_px = _MARK_PT * _DPI / 72
        spots_px = [axes.transData.transform((x_m, y_m)) for _, x_m, y_m, _ in self._labels]
        taken = [Bbox([spot_px - mark_px, spot_px + mark_px]) for spot_px in spots_px]
        for label in self._labels:
            self._place(*label, taken)
        return self.figure

    def _place(self, text: str, x_m: float, y_m: float, colour: str, taken: list[Bbox]) -> None:
        box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.85}
        note = self.axes.text(x_m, y_m, text, size=_LABEL_PT, color=colour, bbox=box, zorder=9)
        spot_px, view = self.axes.transData.transform((x_m, y_m)), self.axes.get_window_extent()
        for offset_pt, (right, up) in itertools.product(_LABEL_OFFSETS_PT, _LABEL_SIDES):
            offset_px = np.array([right, up]) * offset_pt * _DPI / 72 / math.hypot(right, up)
            at_m = self.axes.transData.inverted().transform(spot_px + offset_px)
            note.set(
                position=at_m,
                ha=("right", "center", "left")[right + 1],
                va=("top", "center", "bottom")[up + 1],
            )
            extent = note.get_window_extent().padded(3)
            inside = view.contains(*extent.min) and view.contains(*extent.max)
            if inside and not extent.count_overlaps(taken):
                taken.append(extent)
                if offset_pt > _LABEL_OFFSETS_PT[0]:
                    self.axes.plot([x_m, at_m[0]], [y_m, at_m[1]], color=colour, linewidth=0.5)
                return
        note.remove()


def _view_m(plan: Plan | None, shown_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower left and upper right corners."""
    size_m = np.ptp(shown_m, axis=0).max()
    if plan and size_m >= _MIN_VIEW_SHARE * np.ptp(plan.corners_m(), axis=0).max():
        shown_m, margin_m = np.vstack([shown_m, plan.corners_m()]), 0.01 * size_m
    else:
        margin_m = max(2.0, 0.1 * size_m)
    return shown_m.min(axis=0) - margin_m, shown_m.max(axis=0) + margin_m
