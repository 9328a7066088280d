"""Draws one floor: its plan, the surveyed area, a survey's legs and marks, and the fix."""

from typing import Any, List, Optional, Sequence

import numpy as np
from kivy.graphics import Color, Ellipse, Line, Mesh, Quad, Rectangle
from kivy.metrics import dp
from kivy.properties import StringProperty

from android_bridge.app.geometry import View, heading_fan
from android_bridge.app.pan_zoom import PanZoom
from android_bridge.app.pictures import Picture, area_picture, plan_pictures
from edge.display.shapes import ellipse_m
from edge.fix import DEGRADED, NO_FIX, OK, STALE, Fix
from edge.plans.plan import Plan
from edge.tools.survey_coverage import XY, Leg

COLOURS = {
    OK: (0.1, 0.7, 0.4),
    DEGRADED: (0.95, 0.6, 0.1),
    STALE: (0.55, 0.55, 0.6),
    NO_FIX: (0.95, 0.3, 0.3),
}
SURVEYED = (0.1, 0.4, 0.85)
_PAPER, _INK = (0.93, 0.93, 0.95), (0.15, 0.15, 0.2)
_SCALE_BARS_M = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


class MapView(PanZoom):
    legend = StringProperty()

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.plan: Optional[Plan] = None
        self.has_scale = True
        self._tiles: List[Picture] = []
        self._area: List[Picture] = []
        self._legs: Sequence[Leg] = ()
        self._points_m: Sequence[XY] = ()
        self._marks_m: Sequence[XY] = ()
        self._fix: Optional[Fix] = None

    def set_floor(self, plan: Optional[Plan], area_m: Sequence[XY] = ()) -> None:
        """Either may be missing. A plan that cannot be decoded raises, and leaves the area."""
        self.plan, self._tiles, self._fix = None, [], None
        self.set_survey(area_m)
        try:
            self.plan, self._tiles = plan, plan_pictures(plan) if plan else []
        finally:
            shown = [picture.corners_m for picture in self._tiles + self._area]
            self.extent_m = np.vstack(shown) if shown else None
            self.show_all()

    def set_survey(
        self, area_m: Sequence[XY], legs: Sequence[Leg] = (), points_m: Sequence[XY] = ()
    ) -> None:
        self._area = [area_picture(np.asarray(area_m))] if len(area_m) else []
        self._legs, self._points_m = legs, points_m
        self.mark([])

    def mark(self, marks_m: Sequence[XY]) -> None:
        """Rings, with a line between them."""
        self._marks_m = marks_m
        self.draw()

    def show(self, fix: Optional[Fix]) -> None:
        old, self._fix = self._fix, fix if fix and fix.cov_m2 else None
        if old and self._fix:
            self.follow(_position_m(old), _position_m(self._fix))
        if old != self._fix:
            self.draw()

    def draw(self, *_: object) -> None:
        self.canvas.clear()
        view, self.legend = self.view, ""
        with self.canvas:
            Color(*_PAPER)
            Rectangle(pos=self.pos, size=self.size)
            if self.extent_m is None:
                return
            for colour, pictures in ((1, 1, 1), self._tiles), ((*SURVEYED, 0.2), self._area):
                Color(*colour)
                for texture, corners_m in pictures:
                    Quad(texture=texture, points=_flat(view.to_px(corners_m)))
            self._draw_survey(view)
            if self._fix:
                _draw_fix(self._fix, view)
            if self.has_scale:
                self._draw_scale_bar(view)

    def _draw_survey(self, view: View) -> None:
        for start_m, end_m, scans in self._legs:
            Color(*(SURVEYED if scans else COLOURS[NO_FIX]))
            Line(points=_flat(view.to_px(np.array([start_m, end_m]))), width=dp(1.3))
        Color(*SURVEYED)
        for xy_m in self._points_m:
            _disc(view.to_px(np.array(xy_m)), dp(4))
        marks_px = view.to_px(np.reshape(self._marks_m, (-1, 2)))
        Color(*COLOURS[DEGRADED])
        Line(points=_flat(marks_px), width=dp(1.1))
        for x_px, y_px in marks_px.tolist():
            Line(circle=(x_px, y_px, dp(8)), width=dp(1.6))
            _disc(np.array([x_px, y_px]), dp(2))

    def _draw_scale_bar(self, view: View) -> None:
        fitting_m = [m for m in _SCALE_BARS_M if m * view.px_per_m < self.width / 3]
        if fitting_m:
            self.legend = f"{fitting_m[-1]} m"
            Color(*_INK)
            size_px = fitting_m[-1] * view.px_per_m, dp(3)
            Rectangle(pos=(self.x + dp(8), self.y + dp(8)), size=size_px)


def _position_m(fix: Fix) -> np.ndarray:
    return np.array([fix.x_m, fix.y_m])


def _flat(xy_px: np.ndarray) -> List[float]:
    return xy_px.ravel().tolist()


def _disc(centre_px: np.ndarray, radius_px: float) -> None:
    Ellipse(pos=(centre_px - radius_px).tolist(), size=(2 * radius_px, 2 * radius_px), segments=24)


def _fill(outline_px: np.ndarray) -> None:
    vertices = _flat(np.pad(outline_px, ((0, 0), (0, 2))))  # x, y, u, v
    Mesh(vertices=vertices, indices=list(range(len(outline_px))), mode="triangle_fan")


def _draw_fix(fix: Fix, view: View) -> None:
    assert fix.cov_m2
    dot_px = view.to_px(_position_m(fix))
    outline_px = dot_px + view.px_per_m * ellipse_m(fix.cov_m2)
    Color(*COLOURS[fix.status], 0.25)
    _fill(outline_px)
    if fix.heading_rad is not None and fix.heading_var_rad2 is not None:
        Color(*COLOURS[fix.status], 0.7)
        _fill(dot_px + dp(32) * heading_fan(fix.heading_rad, fix.heading_var_rad2))
    Color(*COLOURS[fix.status])
    Line(points=_flat(outline_px), close=True)
    for colour, radius_dp in ((1, 1, 1), 8), (COLOURS[fix.status], 6):
        Color(*colour)
        _disc(dot_px, dp(radius_dp))
