"""Draws the surveyed area of the fix's floor, and the fix with its 95% ellipse and its heading."""

from typing import Any, Dict, Optional

import numpy as np
from kivy.graphics import Color, Ellipse, Line, Mesh, Point
from kivy.metrics import dp
from kivy.properties import StringProperty
from kivy.uix.stencilview import StencilView

from android_bridge.app.plan import View, ellipse_m, fit, heading_fan
from edge.fix import DEGRADED, NO_FIX, OK, STALE, Fix
from edge.site import Floor

COLOURS = {
    OK: (0.2, 0.8, 0.5),
    DEGRADED: (1.0, 0.7, 0.2),
    STALE: (0.65, 0.65, 0.7),
    NO_FIX: (1.0, 0.45, 0.45),
}
_MAX_DOTS = 4000  # Kivy's Point takes about 16,000
_SCALE_BARS_M = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)


class MapView(StencilView):
    legend = StringProperty()

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.set_site({})

    def set_site(self, areas_m: Dict[Floor, np.ndarray]) -> None:
        self._areas_m, self._floor = areas_m, next(iter(areas_m), None)

    def show(self, fix: Optional[Fix]) -> None:
        self.canvas.clear()
        if fix and fix.status != NO_FIX:
            self._floor = Floor(fix.building, fix.floor)
        area_m = self._areas_m.get(self._floor) if self._floor else None
        if area_m is None:
            self.legend = ""
            return
        view = fit(area_m, tuple(self.center), self.size)
        bar_m = max((m for m in _SCALE_BARS_M if m * view.px_per_m < self.width / 3), default=1)
        self.legend = f"bar: {bar_m} m    dots: survey of {self._floor}"
        dots_px = view.to_px(area_m[:: len(area_m) // _MAX_DOTS + 1])
        left_px, bottom_px = self.x + dp(4), self.y + dp(4)
        with self.canvas:
            Color(0.45, 0.5, 0.6)
            Point(points=dots_px.ravel().tolist(), pointsize=dp(1.5))
            Line(points=[left_px, bottom_px, left_px + bar_m * view.px_per_m, bottom_px], width=1.5)
            if fix:
                _draw_fix(fix, view)


def _fill(outline_px: np.ndarray) -> None:
    vertices = np.pad(outline_px, ((0, 0), (0, 2))).ravel().tolist()  # x, y, u, v
    Mesh(vertices=vertices, indices=list(range(len(outline_px))), mode="triangle_fan")


def _draw_fix(fix: Fix, view: View) -> None:
    if fix.cov_m2 is None:
        return
    xy_m = np.array([fix.x_m, fix.y_m])
    outline_px, radius_px = view.to_px(xy_m + ellipse_m(fix.cov_m2)), dp(5)
    Color(*COLOURS[fix.status], 0.25)
    _fill(outline_px)
    if fix.heading_rad is not None and fix.heading_var_rad2 is not None:
        Color(*COLOURS[fix.status], 0.7)
        _fill(view.to_px(xy_m) + dp(28) * heading_fan(fix.heading_rad, fix.heading_var_rad2))
    Color(*COLOURS[fix.status])
    Line(points=outline_px.ravel().tolist(), close=True)
    Ellipse(pos=(view.to_px(xy_m) - radius_px).tolist(), size=(2 * radius_px, 2 * radius_px))
