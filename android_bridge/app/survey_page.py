"""The Survey tab: floor plans and their scale, and taps on them for the service to record."""

import functools
from typing import Any, Dict, List, Optional

import numpy as np
from kivy.uix.boxlayout import BoxLayout
from kivy.uix.modalview import ModalView

from android_bridge.app.forms import scaled_plan
from android_bridge.app.storage import Storage
from android_bridge.app.system import Copy, System
from android_bridge.remote import Remote
from android_bridge.state import COVERAGE, END, STAND, TAP, State
from edge.display.words import floor_words
from edge.errors import InputError
from edge.plans.plan import Plan
from edge.site import Place
from edge.tools.survey_coverage import XY


class ScaleForm(ModalView):
    def __init__(self, draft: Plan, page: "SurveyPage") -> None:
        """The draft's pixel is one metre."""
        super().__init__()
        self._draft, self._page = draft, page
        self._ends: List[XY] = []
        self.ids.area.map.has_scale = False
        self.ids.area.map.set_floor(draft)
        self.ids.area.map.bind(on_tap=self._mark)

    def _mark(self, view: Any, xy: np.ndarray) -> None:
        self._ends = [*self._ends[: len(self._ends) % 2], (xy[0], xy[1])]
        view.mark(self._ends)

    def save(self) -> None:
        fields = (self.ids[name].text for name in ("length", "floor", "building"))
        try:
            self._page.add(scaled_plan(self._draft, self._ends, *fields))
        except (InputError, OSError) as error:
            self.ids.error.text = str(error)
        else:
            self.dismiss(animation=False)


class SurveyPage(BoxLayout):
    def connect(self, app: Any, remote: Remote, system: System, storage: Storage) -> None:
        self._app, self._remote, self._system, self._storage = app, remote, system, storage
        self._plans: Dict[str, Plan] = {}
        self._drawn: Optional[str] = None  # the revision of the survey that is on the map
        self._touched_s = 0.0
        self._map = self.ids.area.map
        self._map.bind(on_touch=self._note_time, on_tap=lambda _, xy: app.attempt(self._tap, xy))
        self._list_plans()
        self.choose(self.ids.floors.values[-1] if self._plans else "")

    def _list_plans(self) -> None:
        self._plans = {floor_words(plan.label): plan for plan in self._storage.plans()}
        self.ids.floors.values = list(self._plans)

    def choose(self, name: str) -> None:
        plan = self._plans.get(name)
        if plan and plan is not self._map.plan:
            if self._drawn:
                self._remote.ask(END)  # or a tap after the surveyor's return would continue it
            self._drawn = None
            self._map.set_floor(plan)
            self.ids.floors.text = name

    def pick_plan(self) -> None:
        self._system.pick_source(functools.partial(self._app.attempt, self._scale))

    def _scale(self, copy: Copy) -> None:
        ScaleForm(self._storage.draft_plan(copy), self).open(animation=False)

    def add(self, plan: Plan) -> None:
        self._storage.add_plan(plan)
        self._list_plans()
        self.choose(floor_words(plan.label))
        width_m, height_m = (side_px * plan.m_per_px for side_px in plan.size_px)
        self._app.notice = f"The plan is {width_m:.1f} by {height_m:.1f} m."

    def _note_time(self, _: object) -> None:
        self._touched_s = self._system.clock.now_s()

    def _tap(self, xy_m: np.ndarray) -> None:
        plan = self._map.plan
        at_px = np.array(plan.to_px(*xy_m))
        if not np.all((at_px >= 0) & (at_px <= plan.size_px)):
            raise InputError("that tap is off the plan")
        place = Place(float(xy_m[0]), float(xy_m[1]), plan.floor, plan.building)
        action = STAND if self.ids.stand.state == "down" else TAP
        self.act(action, place=place, clock_s=self._touched_s)

    def act(self, action: str, **arguments: Any) -> None:
        self._remote.ask(action, **arguments)
        self._app.refresh()

    def refresh(self, state: State) -> None:
        self.ids.start.disabled = bool(state.revision) or not self._map.plan
        if not state.revision and self._drawn:
            self._drawn = None
            self._map.mark([])
        elif state.revision != self._drawn and self._map.plan:
            seen = self._remote.ask(COVERAGE, floor=self._map.plan.label)
            self._map.set_survey(seen["heard_m"], seen["legs"], seen["points_m"])
            self._map.mark(seen["here_m"])
            self._drawn = state.revision
