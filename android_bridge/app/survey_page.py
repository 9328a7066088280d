"""The Survey and Coordinates tabs. They show the survey's state, and queue the user's actions."""

import functools
from typing import Any, Iterable, List, Optional

import numpy as np
from kivy.app import App
from kivy.metrics import dp
from kivy.properties import BooleanProperty, ObjectProperty, StringProperty
from kivy.uix.boxlayout import BoxLayout

from android_bridge.app.floor_form import FloorForm, ask_to_remove
from android_bridge.app.forms import floor_text, read_count, read_place
from android_bridge.app.map_view import Marks
from android_bridge.app.pictures import draft_plan
from android_bridge.app.survey_link import SurveyLink
from android_bridge.app.system import Copy
from android_bridge.app.widgets import Choice, choose
from android_bridge.jobs import importable_plans
from edge.plans.plan import Plan
from edge.site import Floor
from edge.survey.actions import REDO, UNDO, as_logged, counted
from edge.survey.history import XY, UndoStep

_DOUBLE_TAP_DP = 24


class PagePart(BoxLayout):
    """A group of widgets that both tabs have. screen.kv derives them from this."""

    page = ObjectProperty(None, rebind=True)


class LinkedPage(BoxLayout):
    """Copies the SurveyLink's state into the Kivy properties that both tabs show."""

    headline, message, footnote, way = (StringProperty() for _ in range(4))
    active, alarm, refused, recording = (BooleanProperty(False) for _ in range(4))
    can_undo, can_redo = BooleanProperty(False), BooleanProperty(False)

    @property
    def app(self) -> Any:
        return App.get_running_app()

    def refresh(self, link: SurveyLink) -> None:
        self.headline, self.alarm = link.headline(), link.alarm()
        self.footnote, self.refused = link.footnote(), bool(link.refusal)
        self.way, self.active, self.recording = link.way, link.active, link.recording
        self.can_undo = link.active and bool(link.target(UNDO))
        self.can_redo = link.active and bool(link.target(REDO))

    def undo_or_redo(self, kind: str) -> None:
        self.app.link.undo_or_redo(kind)


class CoordinatesPage(LinkedPage):
    """Records points at typed coordinates, for a site that has no plan."""

    def record(self) -> None:
        ids = self.ids
        place = read_place(ids.x.text, ids.y.text, ids.floor.text, ids.building.text)
        scans = read_count(ids.scans.text)
        self.app.permitted(lambda: self.app.link.stand(place, scans))

    def refresh(self, link: SurveyLink) -> None:
        super().refresh(link)
        hint = "Enter x and y, or a floor alone, and stand still there."
        self.message = link.message(hints=False) or hint


class SurveyPage(LinkedPage):
    """Records walks and points from taps on a floor's plan."""

    has_plan, can_import = BooleanProperty(False), BooleanProperty(False)

    def on_kv_post(self, _: object) -> None:
        self._map = self.ids.area.map
        self._map.bind(on_touch=self._note_touch)
        self._map.bind(on_tap=lambda _, xy_m: self.app.attempt(self._tap, xy_m))
        self.set_site()

    def set_site(self) -> None:
        self.floor: Optional[Floor] = None  # the floor to show, once it has a plan
        self._plan: Optional[Plan] = None  # the plan that is drawn
        self._map.set_floor(None)
        self.ids.area.floor = ""

    def refresh(self, link: SurveyLink) -> None:
        super().refresh(link)
        last = link.target(UNDO)
        if self.floor is None and last:
            self.floor = last.floor  # where the surveyor left off
        plans = {as_logged(plan.label): plan for plan in link.plans}
        drawn = self._plan and plans.get(as_logged(self._plan.label))
        plan = (self.floor and plans.get(self.floor)) or drawn or next(iter(link.plans), None)
        self.has_plan, self.can_import = bool(plan), bool(self._importable())
        if plan != self._plan:
            self._show_plan(plan)
        if plan:
            floor = as_logged(plan.label)
            self._map.set_coverage(link.coverage(floor))
            marks = Marks(
                pending_m=_places_m(link.pending_steps(), floor),
                last_m=_places_m([last], floor),
                undone_m=_places_m([link.target(REDO)], floor),
            )
            self._map.mark(marks)
        self.message = link.message()
        if plan and not link.active and not self.message:
            self.message = "Start surveying to see what is covered, and to add to it."

    def _show_plan(self, plan: Optional[Plan]) -> None:
        self._plan, bundle = plan, self.app.bundle
        self.ids.area.floor = floor_text(plan.label) if plan else ""
        # The bundle's areas fit only the bundle's own plan.
        at = bundle.find_floor(plan.label) if plan and bundle else None
        bundled = None if at is None else bundle.plans[at]
        fits = plan and bundled and bundled.stamp() == plan.stamp()
        self._map.set_floor(plan, bundle.areas(at) if fits else ())

    def _importable(self) -> List[Plan]:
        return importable_plans(self.app.bundle, self.app.link.plans) if self.app.bundle else []

    def look_at(self, floor: Floor) -> None:
        self.floor = floor

    def pick_floor(self) -> None:
        choices = []
        for plan in self.app.link.plans:
            show = functools.partial(self.look_at, as_logged(plan.label))
            choices.append(Choice(floor_text(plan.label), show, main=plan == self._plan))
        choose("Floors", choices)

    def edit_floors(self) -> None:
        plan, choices = self._plan, [Choice("Add a floor", self.add_floor)]
        if self.can_import:
            text = f"Add {counted(len(self._importable()), 'floor')} from the bundle"
            choices.append(Choice(text, self.import_plans))
        if plan:
            choices += [
                Choice("Rename or scale this floor", lambda: self._open_form(plan, is_new=False)),
                Choice("Remove this floor", lambda: ask_to_remove(as_logged(plan.label))),
            ]
        choose("Edit floors", choices)

    def import_plans(self) -> None:
        app = self.app
        start = functools.partial(app.link.start, plans_from=app.sites.chosen.bundle)
        app.leave_survey(lambda: app.permitted(start))

    def add_floor(self) -> None:
        def picked(copy: Copy) -> None:
            draft = draft_plan(copy, self.app.sites.chosen.folder)
            building = self._plan.building if self._plan else None
            self._open_form(draft._replace(building=building), is_new=True)

        self.app.system.pick_source(functools.partial(self.app.attempt, picked))

    def _open_form(self, plan: Plan, is_new: bool) -> None:
        FloorForm(plan, is_new, self.look_at).open(animation=False)

    def _note_touch(self, _: object) -> None:
        """A tap takes the time and the plan from when the finger landed, not when it lifts."""
        self._touched_s, self._touched_plan = self.app.system.clock.now_s(), self._map.plan

    def _tap(self, xy_m: np.ndarray) -> None:
        if self._touched_plan:
            slop_m = dp(_DOUBLE_TAP_DP) / self._map.view.px_per_m
            self.app.link.tap(self._touched_plan, xy_m, self._touched_s, slop_m)

    def undo_or_redo(self, kind: str) -> None:
        """Also brings the step's floor and place into view."""
        link = self.app.link
        step = link.undo_or_redo(kind)
        self.look_at(step.floor)
        self.refresh(link)
        if self._plan and _places_m([step], as_logged(self._plan.label)):
            self._map.scroll_to(np.array(step.xy_m))


def _places_m(steps: Iterable[Optional[UndoStep]], floor: Floor) -> List[XY]:
    return [step.xy_m for step in steps if step and step.xy_m and step.floor == floor]
