"""Draws one floor: its plan and areas, a survey's coverage and the fix. Also the legends."""

from typing import Any, List, NamedTuple, Optional, Sequence

import numpy as np
from kivy.graphics import Color, Ellipse, Line, Mesh, Quad, Rectangle, RoundedRectangle
from kivy.metrics import dp
from kivy.properties import ColorProperty, ListProperty, NumericProperty, StringProperty
from kivy.uix.boxlayout import BoxLayout

from android_bridge.app import colours
from android_bridge.app.area_layer import AreaLayer, text_texture
from android_bridge.app.colours import AMBER, BLUE, COVERED, GREEN, GROUND, INK, RED, STATUS, WHITE
from android_bridge.app.geometry import View, heading_fan
from android_bridge.app.pan_zoom import PanZoom
from android_bridge.app.pictures import Picture, area_picture, plan_pictures
from android_bridge.app.widgets import BottomSheet
from edge.display.shapes import ellipse_m
from edge.fix import Fix
from edge.plans.areas import Area
from edge.plans.plan import Plan
from edge.survey.actions import Json
from edge.survey.history import XY

_SCALE_BARS_M = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
_PATCH_DP, _LINE_DP, _POINT_DP = (26, 16), (26, 3), (10, 10)  # the legends' symbols


class Marks(NamedTuple):
    """The places that the screen marks, on top of what the survey has saved."""

    pending_m: Sequence[XY] = ()  # taps that are not saved yet
    last_m: Sequence[XY] = ()  # what Undo would take
    undone_m: Sequence[XY] = ()  # what Redo would restore
    ruler_m: Sequence[XY] = ()  # the ends of the length that scales a plan


class MapView(PanZoom):
    """The map of the Map tab, the Survey tab and the floor form."""

    def __init__(self, **options: Any) -> None:
        self.plan: Optional[Plan] = None
        self.has_scale = True
        self.marks = Marks()
        self._tiles: List[Picture] = []
        self._covered: List[Picture] = []
        self._areas: Optional[AreaLayer] = None
        self._coverage: Json = {}
        self._fix: Optional[Fix] = None
        super().__init__(**options)

    def set_floor(
        self, plan: Optional[Plan], areas: Sequence[Area] = (), places_m: Sequence[XY] = ()
    ) -> None:
        """If the plan cannot be decoded, this raises InputError but still shows the rest."""
        self.plan, self._tiles, self._fix, self.marks = None, [], None, Marks()
        self._areas = AreaLayer(areas, bool(plan)) if areas else None
        self.set_coverage({"places_m": places_m})
        try:
            self.plan, self._tiles = plan, plan_pictures(plan) if plan else []
        finally:
            shown: List[Any] = [*self._tiles, *self._covered, *filter(None, [self._areas])]
            self.extent_m = np.vstack([part.corners_m for part in shown]) if shown else None
            self.show_all()

    def set_coverage(self, coverage: Json) -> None:
        """Takes the survey controller's coverage. Any of its keys may be missing."""
        if coverage is not self._coverage and (coverage or self._coverage):
            places_m, self._coverage = coverage.get("places_m", ()), coverage
            self._covered = [area_picture(np.asarray(places_m))] if len(places_m) else []
            self.draw()

    def mark(self, marks: Marks) -> None:
        if marks != self.marks:
            self.marks = marks
            self.draw()

    def set_fix(self, fix: Optional[Fix]) -> None:
        old, self._fix = self._fix, fix if fix and fix.cov_m2 else None
        if self._fix and self.following:
            self.scroll_to(_position_m(self._fix))
        if old != self._fix:
            self.draw()

    def draw(self, *_: object) -> None:
        self.canvas.clear()
        view = self.view
        with self.canvas:
            Color(*GROUND)
            Rectangle(pos=self.pos, size=self.size)
            if self.extent_m is None:
                return
            _draw_pictures(self._tiles, WHITE, view)
        if self._areas:
            self._areas.mark_zone(self._fix.zone if self._fix else None)
            self.canvas.add(self._areas.placed(view))
        with self.canvas:
            _draw_pictures(self._covered, COVERED, view)
            Color(*INK, 0.75)
            for texture, centre_px in self._areas.names(view, self.size) if self._areas else ():
                _draw_text(texture, centre_px)
            _draw_survey(self._coverage, view)
            _draw_marks(self.marks, view)
            if self._fix:
                _draw_fix(self._fix, view)
            if self.has_scale:
                self._draw_scale_bar(view)

    def _draw_scale_bar(self, view: View) -> None:
        fitting_m = [m for m in _SCALE_BARS_M if m * view.px_per_m < self.width / 3.5]
        if fitting_m:
            left, bottom = self.x + dp(12), self.y + dp(12)
            length_px = fitting_m[-1] * view.px_per_m
            Color(*INK)
            Rectangle(pos=(left, bottom), size=(length_px, dp(2)))
            centre_px = np.array([left + length_px / 2, bottom + dp(11)])
            _draw_text(text_texture(f"{fitting_m[-1]} m"), centre_px)


def _position_m(fix: Fix) -> np.ndarray:
    return np.array([fix.x_m, fix.y_m])


def _flat(xy_px: np.ndarray) -> List[float]:
    return xy_px.ravel().tolist()


def _px(xy_m: Any, view: View) -> np.ndarray:
    return view.to_px(np.reshape(xy_m, (-1, 2)))


def _draw_text(texture: Any, centre_px: np.ndarray) -> None:
    corner_px = (centre_px - np.divide(texture.size, 2)).round().tolist()
    Rectangle(texture=texture, pos=corner_px, size=texture.size)


def _draw_discs(centres_px: np.ndarray, colour: Sequence[float], radius_dp: float) -> None:
    Color(*colour)
    for corner_px in (np.reshape(centres_px, (-1, 2)) - dp(radius_dp)).tolist():
        Ellipse(pos=corner_px, size=(2 * dp(radius_dp),) * 2, segments=24)


def _draw_polygon(outline_px: np.ndarray) -> None:
    vertices = _flat(np.pad(outline_px, ((0, 0), (0, 2))))  # x, y, u, v
    Mesh(vertices=vertices, indices=list(range(len(outline_px))), mode="triangle_fan")


def _draw_pictures(pictures: List[Picture], colour: Sequence[float], view: View) -> None:
    Color(*colour)
    for texture, corners_m in pictures:
        Quad(texture=texture, points=_flat(view.to_px(corners_m)))


def _draw_survey(coverage: Json, view: View) -> None:
    for name, colour in ("legs_m", GREEN), ("missed_m", RED):
        Color(*colour)
        for ends_px in _px(coverage.get(name, ()), view).reshape(-1, 4).tolist():
            Line(points=ends_px, width=dp(1.5), cap="none")
    taps_px, points_px = (_px(coverage.get(name, ()), view) for name in ("taps_m", "points_m"))
    _draw_discs(taps_px, GREEN, 4.5)
    _draw_discs(taps_px, WHITE, 2.5)
    for xy_px, scans in zip(points_px, coverage.get("point_scans", ())):
        too_few = scans < coverage["wanted_scans"]
        _draw_discs(xy_px, AMBER if too_few else GREEN, 5)
        if too_few:
            count = text_texture(f"{scans} of {coverage['wanted_scans']}")
            centre_px, size_px = np.add(xy_px, (0, dp(21))), np.add(count.size, (dp(10), dp(2)))
            corner_px = centre_px - size_px / 2
            RoundedRectangle(pos=_flat(corner_px), size=_flat(size_px), radius=[dp(7)])
            Color(*WHITE)
            _draw_text(count, centre_px)


def _draw_marks(marks: Marks, view: View) -> None:
    pending_px, last_px, undone_px, ruler_px = (_px(xy_m, view) for xy_m in marks)
    Color(*RED)
    Line(points=_flat(ruler_px), width=dp(1.1))
    _draw_discs(ruler_px, RED, 2)
    for colour, centres_px, radius_dp in (RED, ruler_px, 8), (BLUE, last_px, 10):
        Color(*colour)
        for x_px, y_px in centres_px.tolist():
            Line(circle=(x_px, y_px, dp(radius_dp)), width=dp(1.3))
    _draw_discs(pending_px, AMBER, 7)
    _draw_discs(pending_px, WHITE, 4)
    Color(*INK)
    for xy_px in undone_px:
        for arm_px in dp(6) * np.array([(1, 1), (1, -1)]):
            Line(points=_flat(np.array([xy_px - arm_px, xy_px + arm_px])), width=dp(1.2))


def _draw_fix(fix: Fix, view: View) -> None:
    assert fix.cov_m2
    dot_px, colour = view.to_px(_position_m(fix)), STATUS[fix.status]
    outline_px = dot_px + view.px_per_m * ellipse_m(fix.cov_m2)
    Color(*colour, 0.16)
    _draw_polygon(outline_px)
    if fix.heading_rad is not None and fix.heading_var_rad2 is not None:
        Color(*colour, 0.55)
        _draw_polygon(dot_px + dp(32) * heading_fan(fix.heading_rad, fix.heading_var_rad2))
    Color(*colour)
    Line(points=_flat(outline_px), close=True)
    _draw_discs(dot_px, WHITE, 9)
    _draw_discs(dot_px, colour, 6.5)


class Symbol(BoxLayout):
    """One row of a legend: a shape or a `sign`, and what it means."""

    text, sign = StringProperty(), StringProperty()
    colour = ColorProperty(BLUE)
    size_dp = ListProperty((14, 14))
    hole_dp = NumericProperty(0)


def map_legend() -> None:
    BottomSheet(title="Legend", close_text="Close").show(
        Symbol(text="You. A fan shows which way you face"),
        Symbol(text="You, when the position is not sure", colour=AMBER),
        Symbol(text="The last position, now out of date", colour=colours.GREY),
        Symbol(text="Where you probably are", colour=(*BLUE, 0.25), size_dp=_PATCH_DP),
        Symbol(text="The zone that you are in", colour=colours.ZONE, size_dp=_PATCH_DP),
        Symbol(text="Surveyed", colour=COVERED, size_dp=_PATCH_DP),
        Symbol(text="Not walkable", colour=colours.BLOCKED, size_dp=_PATCH_DP),
    )


def survey_legend() -> None:
    BottomSheet(title="Legend", close_text="Close").show(
        Symbol(text="Covered by scans", colour=COVERED, size_dp=_PATCH_DP),
        Symbol(text="Walked, with scans", colour=GREEN, size_dp=_LINE_DP),
        Symbol(text="Walked with no scans: walk it again", colour=RED, size_dp=_LINE_DP),
        Symbol(text="A point with all its scans", colour=GREEN, size_dp=_POINT_DP),
        Symbol(text="A point with fewer, and their count", colour=AMBER, size_dp=_POINT_DP),
        Symbol(text="A tap that is not saved yet", colour=AMBER, hole_dp=8),
        Symbol(text="The last tap, which Undo takes", size_dp=(20, 20), hole_dp=15),
        Symbol(text="What Redo restores", size_dp=(0, 0), sign="\N{MULTIPLICATION SIGN}"),
    )
