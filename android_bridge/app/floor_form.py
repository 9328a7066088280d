"""The dialogs that add, rename, scale and remove a floor."""

import functools
from typing import Any, Callable, List

import numpy as np
from kivy.app import App
from kivy.properties import BooleanProperty
from kivy.uix.modalview import ModalView

from android_bridge.app.forms import read_floor, read_scale
from android_bridge.app.map_view import Marks
from android_bridge.app.widgets import Choice, choose, confirm, prompt
from edge.errors import InputError
from edge.plans.plan import Plan
from edge.site import Floor
from edge.survey.actions import ADD_FLOOR, EDIT_FLOOR, REMOVE_FLOOR, Answer, Json, as_logged
from edge.survey.history import XY


class FloorForm(ModalView):
    """Names and scales a plan. It stays open until the survey accepts, so no typing is lost."""

    is_new = BooleanProperty()
    saving = BooleanProperty(False)

    def __init__(self, plan: Plan, is_new: bool, saved: Callable[[Floor], None]) -> None:
        super().__init__(is_new=is_new)
        self._app, self._plan, self._saved = App.get_running_app(), plan, saved
        self._old = as_logged(plan.label)
        self._ends_m: List[XY] = []  # of the ruler
        self.ids.building.text = self._old.building or ""
        self.ids.floor.text = self._old.floor or ""
        view = self.ids.area.map
        view.has_scale = not is_new
        view.set_floor(plan)
        view.bind(on_tap=lambda _, xy_m: self._app.attempt(self._mark, xy_m))

    def _mark(self, xy_m: np.ndarray) -> None:
        x_m, y_m = xy_m
        if not self._plan.holds(x_m, y_m):
            raise InputError("that tap is off the picture")
        kept = self._ends_m if len(self._ends_m) == 1 else []  # a third tap starts a new ruler
        self._ends_m = [*kept, (x_m, y_m)]
        self.ids.area.map.mark(Marks(ruler_m=self._ends_m))

    def save(self) -> None:
        ids, scale = self.ids, {}
        if self.is_new or self._ends_m or ids.length.text.strip():
            scale = read_scale([self._plan.to_px(*end) for end in self._ends_m], ids.length.text)
        new = read_floor(ids.floor.text, ids.building.text)
        if not new.floor:
            raise InputError("name the floor")
        if self.is_new:
            self._add(new, scale)
        else:
            self._edit(new, scale)

    def _add(self, new: Floor, scale: Json) -> None:
        fields = dict(scale, picture=self._plan.image, **new._asdict())
        add = functools.partial(self._send, new, ADD_FLOOR, **fields)
        floors = _surveyed_floors()

        def name_first_building(building: str) -> None:
            named = read_floor(floors[0].floor or "", building)
            if not named.building:
                raise InputError("with two buildings, each needs a name")

            def rename_and_add() -> None:
                self._app.link.act(EDIT_FLOOR, whole_building=True, **_renaming(floors[0], named))
                add()

            self._app.permitted(rename_and_add)

        if new in floors:
            text = "It has a plan already. Only the picture and its scale are replaced."
            confirm(f"Replace the plan of {new}?", text, "Replace", lambda: add(replace=True))
        elif new.building and floors and not floors[0].building:
            prompt("Name the building of the existing floors", "", name_first_building)
        else:
            add()

    def _edit(self, new: Floor, scale: Json) -> None:
        old = self._old
        edit = functools.partial(self._send, new, EDIT_FLOOR, **_renaming(old, new), **scale)
        whole = functools.partial(edit, whole_building=True)
        if new.building == old.building:
            edit()
        elif old.building and new.building and _shares_building(old):
            choices = [Choice("Rename the building", whole), Choice("Move this floor alone", edit)]
            choose(f"Building {old.building} has other floors", choices)
        else:
            whole()

    def _send(self, new: Floor, kind: str, **fields: Any) -> None:
        def answered(answer: Answer) -> None:
            self.saving = False
            if answer.refused:
                self._app.show_error(self._app.link.refusal)
            else:
                self.dismiss(animation=False)
                self._saved(new)

        def send() -> None:
            self._app.link.act(kind, then=answered, **fields)
            self.saving = True

        self._app.permitted(send)


def ask_to_remove(floor: Floor) -> None:
    app = App.get_running_app()

    def remove(whole: bool) -> None:
        app.permitted(lambda: app.link.act(REMOVE_FLOOR, whole_building=whole, **floor._asdict()))

    choices = [Choice("Remove this floor", lambda: remove(False), drastic=True)]
    if floor.building and _shares_building(floor):
        whole = f"Remove all of building {floor.building}"
        choices.append(Choice(whole, lambda: remove(True), drastic=True))
    text = "Undo cannot bring it back. Its readings are kept in a file, which Share includes."
    choose(f"Remove {floor}?", choices, text)


def _renaming(old: Floor, new: Floor) -> Json:
    return dict(old._asdict(), new_building=new.building, new_floor=new.floor)


def _surveyed_floors() -> List[Floor]:
    return [as_logged(plan.label) for plan in App.get_running_app().link.plans]


def _shares_building(floor: Floor) -> bool:
    return any(other != floor and other.building == floor.building for other in _surveyed_floors())
