"""Draws a floor on its plan, for any report to put its marks on.

The picture holds no text, which would shrink with it on a phone. The page lays the text over it.
"""

import base64
import io
from typing import NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from calibration.plans import picture
from edge.plans.plan import Plan

BLUE, AMBER, RED, PURPLE, GREEN = "#1f6fb5", "#f0a81e", "#c62828", "#6a1b9a", "#1b7a3d"
_DPI = 220
_WIDTH_IN = 4.6
_MIN_ASPECT, _MAX_ASPECT = 0.25, 1.2  # height over width
_PLAN_ALPHA = 0.55  # so that marks stand out from the plan's own colours and names
_MIN_VIEW_SHARE = 0.5  # of the plan's side; marks on less of it get a closer view
_PIN_SHARE = 0.085  # a pin covers this share of the picture's width on the narrowest phone
# The directions in which a pin may lie from its spot, best first, as unit complex numbers.
_PIN_SIDES = np.exp(0.25j * np.pi * np.array([1, 3, 7, 5, 0, 4, 2, 6]))


class Pin(NamedTuple):
    """A text label that the page lays over the picture."""

    text: str
    kind: str  # its class on the page
    left: float  # as shares of the picture
    bottom: float


class Drawn(NamedTuple):
    """A finished map: its picture as a data URI, and its labels."""

    uri: str
    pins: list[Pin]


def data_uri(figure: Figure) -> str:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=_DPI, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(stream.getvalue()).decode()


class FloorMap:
    """Draw on `axes` in the survey's metres, `pin` what needs a name, and then `finish`."""

    def __init__(self, plan: Plan | None, shown_m: np.ndarray) -> None:
        """The view takes in `shown_m`, which is [point, 2], and never moves after that."""
        low_m, high_m = _view_m(plan, shown_m)
        width_m, height_m = high_m - low_m
        self._size_m = np.array(
            [max(width_m, height_m / _MAX_ASPECT), max(height_m, width_m * _MIN_ASPECT)]
        )
        self._low_m = low_m = (low_m + high_m - self._size_m) / 2
        high_m = low_m + self._size_m
        self.figure = Figure(figsize=_WIDTH_IN * self._size_m / self._size_m[0], dpi=_DPI)
        FigureCanvasAgg(self.figure)
        self.axes = axes = self.figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        if plan:
            placed = Affine2D().scale(plan.m_per_px).rotate(plan.yaw_rad).translate(*plan.origin_m)
            axes.imshow(
                np.asarray(picture(plan)),
                extent=(0, plan.size_px[0], 0, plan.size_px[1]),
                transform=placed + axes.transData,
                alpha=_PLAN_ALPHA,
            )
        axes.set(aspect="auto", xlim=(low_m[0], high_m[0]), ylim=(low_m[1], high_m[1]))
        self._pins: list[Pin] = []
        self._taken_m: list[complex] = []

    def pin(self, text: str, kind: str, x_m: float, y_m: float, clear_m: float = 0.0) -> None:
        """Puts a short label `clear_m` from a spot, unless other labels fill every side of it."""
        side_m = _PIN_SHARE * self._size_m[0]
        for at_m in x_m + 1j * y_m + max(clear_m, 0.6 * side_m) * _PIN_SIDES:
            from_low_m = np.array([at_m.real, at_m.imag]) - self._low_m
            inside = np.minimum(from_low_m, self._size_m - from_low_m).min() > 0
            if inside and all(abs(at_m - other_m) >= side_m for other_m in self._taken_m):
                self._taken_m.append(at_m)
                self._pins.append(Pin(text, kind, *from_low_m / self._size_m))
                return

    def finish(self) -> Drawn:
        ticks = []
        for axis, (low_m, size_m) in enumerate(zip(self._low_m, self._size_m, strict=True)):
            # A projected coordinate has seven digits, and few of those fit across a phone.
            locator = MaxNLocator(3 if abs(low_m) > 1e4 else 5, steps=[1, 2, 5, 10])
            for tick_m in locator.tick_values(low_m, low_m + size_m):
                if 0.02 < (share := (tick_m - low_m) / size_m) < 0.95:
                    text = f"{tick_m:.10g}"
                    ticks.append(Pin(text, "y", 0, share) if axis else Pin(text, "x", share, 0))
        return Drawn(data_uri(self.figure), self._pins + ticks)


def _view_m(plan: Plan | None, shown_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the view's lower left and upper right corners."""
    size_m = np.ptp(shown_m, axis=0).max()
    if plan and size_m >= _MIN_VIEW_SHARE * np.ptp(plan.corners_m(), axis=0).max():
        shown_m, margin_m = np.vstack([shown_m, plan.corners_m()]), 0.01 * size_m
    else:
        margin_m = max(2.0, 0.1 * size_m)
    return shown_m.min(axis=0) - margin_m, shown_m.max(axis=0) + margin_m
