"""The Survey and Typed tabs. They only show the survey's state, and queue what the user does."""

import functools
from typing import Any, List, Optional

import numpy as np
from kivy.app import App
from kivy.metrics import dp
from kivy.properties import BooleanProperty, ObjectProperty, StringProperty
from kivy.uix.boxlayout import BoxLayout

from android_bridge.app.floor_form import FloorForm, ask_to_remove
from android_bridge.app.forms import read_count, read_place
from android_bridge.app.map_view import Marks
from android_bridge.app.pictures import draft_plan
from android_bridge.app.survey_link import SurveyLink
from android_bridge.app.system import Copy
from android_bridge.app.widgets import Choice, choose
from android_bridge.jobs import spare_plans
from edge.display.words import floor_words
from edge.plans.plan import Plan
from edge.site import Floor
from edge.survey.actions import REDO, UNDO, as_logged, counted
from edge.survey.history import XY

_DOUBLE_TAP_DP = 24


class SurveyStatus(BoxLayout):
    page = ObjectProperty(None, rebind=True)


class LinkedPage(BoxLayout):
    """What both tabs show."""

    headline, message, footnote, way = (StringProperty() for _ in range(4))
    on, alarm, refused, doing, can_undo, can_redo = (BooleanProperty(False) for _ in range(6))

    @property
    def app(self) -> Any:
        return App.get_running_app()

    def refresh(self, link: SurveyLink) -> None:
        self.headline, self.alarm = link.headline()
        self.message, self.refused = link.message(), bool(link.refusal)
        self.footnote, self.way, self.on = link.footnote(), link.way, link.on
        self.doing = link.doing
        self.can_undo, self.can_redo = (link.on and bool(link.target(k)) for k in (UNDO, REDO))


class TypedPage(LinkedPage):
    def record(self) -> None:
        ids = self.ids
        place = read_place(ids.x.text, ids.y.text, ids.floor.text, ids.building.text)
        self.app.permitted(
            functools.partial(self.app.link.stand, place, read_count(ids.scans.text))
        )

    def refresh(self, link: SurveyLink) -> None:
        super().refresh(link)
        if not link.refusal and self.message.endswith(("tap where you are.", "to start a walk.")):
            self.message = ""  # this tab has no plan to tap
        self.message = self.message or "Enter x and y, or a floor alone, and stand still there."


class SurveyPage(LinkedPage):
    has_plan, has_offer = BooleanProperty(False), BooleanProperty(False)

    def on_kv_post(self, _: object) -> None:
        self._map = self.ids.area.map
        self._map.bind(on_touch=self._land, on_tap=lambda _, m: self.app.attempt(self._tap, m))
        self.set_site()

    def set_site(self) -> None:
        self.floor: Optional[Floor] = None  # the one wanted; the map's plan is the one drawn
        self._plan: Optional[Plan] = None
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
        self.has_plan, self.has_offer = bool(plan), bool(self._offer())
        if plan != self._plan:
            self._show_plan(plan)
        if plan:
            floor = as_logged(plan.label)
            self._map.set_coverage(link.coverage(floor))
            steps = link.pending_steps(), [last], [link.target(REDO)]
            self._map.mark(Marks(*(_places_m(some, floor) for some in steps)))
        if not (link.on or self.message):
            self.message = "Start to see what is covered, and to go on." * bool(plan)

    def _show_plan(self, plan: Optional[Plan]) -> None:
        self._plan, bundle = plan, self.app.bundle
        self.ids.area.floor = _name(plan) if plan else ""
        # The bundle's areas fit only the bundle's own plan.
        at = bundle.find_floor(plan.label) if plan and bundle else None
        theirs = None if at is None else bundle.plans[at]
        fits = plan and theirs and theirs.stamp() == plan.stamp()
        self._map.set_floor(plan, bundle.areas(at) if fits else ())

    def _offer(self) -> List[Plan]:
        return spare_plans(self.app.bundle, self.app.link.plans) if self.app.bundle else []

    def look_at(self, floor: Floor) -> None:
        self.floor = floor

    def pick_floor(self) -> None:
        plan, plans = self._plan, self.app.link.plans
        choices = [
            Choice(_name(p), functools.partial(self.look_at, as_logged(p.label)), p == plan)
            for p in plans
        ]
        choose("Floors", choices)

    def edit_floors(self) -> None:
        plan, choices = self._plan, [Choice("Add a floor", self.add_floor)]
        if self.has_offer:
            text = f"Add {counted(len(self._offer()), 'floor')} from the bundle"
            choices.append(Choice(text, self.take_offer))
        if plan:
            choices += [
                Choice(
                    "Rename or scale this floor", functools.partial(self._open_form, plan, False)
                ),
                Choice(
                    "Remove this floor", functools.partial(ask_to_remove, as_logged(plan.label))
                ),
            ]
        choose("Edit floors", choices)

    def take_offer(self) -> None:
        app = self.app
        start = functools.partial(app.link.start, plans_from=app.sites.chosen.bundle)
        app.leave_survey(lambda: app.permitted(start))

    def add_floor(self) -> None:
        def picked(copy: Copy) -> None:
            draft = draft_plan(copy, self.app.sites.chosen.folder)
            self._open_form(draft._replace(building=self._plan and self._plan.building), True)

        self.app.system.pick_source(functools.partial(self.app.attempt, picked))

    def _open_form(self, plan: Plan, is_new: bool) -> None:
        FloorForm(plan, is_new, self.look_at).open(animation=False)

    def _land(self, _: object) -> None:
        self._landed_s, self._landed_on = self.app.system.clock.now_s(), self._map.plan

    def _tap(self, xy_m: np.ndarray) -> None:
        if self._landed_on:
            slop_m = dp(_DOUBLE_TAP_DP) / self._map.view.px_per_m
            self.app.link.tap(self._landed_on, xy_m, self._landed_s, slop_m)

    def step(self, kind: str) -> None:
        """Undoes or redoes, in sight."""
        link = self.app.link
        step = link.step(kind)
        self.look_at(step.floor)
        self.refresh(link)
        if self._plan and _places_m([step], as_logged(self._plan.label)):
            self._map.bring_into_sight(np.array(step.xy_m))


def _name(plan: Plan) -> str:
    return floor_words(plan.label) or "The site"


def _places_m(steps: Any, floor: Floor) -> List[XY]:
    return [step.xy_m for step in steps if step and step.xy_m and step.floor == floor]
