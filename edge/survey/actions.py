"""The actions that a screen sends to the survey as JSON, and the answers that it gets.

Every action has an `id`, which the screen chooses; the `clock` name from the survey's state; and
`time_s`, the time on that clock at which the user acted. Below, "a floor" stands for the two fields
`building` and `floor`, and `plan` is the stamp of the plan that the screen was showing.
"""

from typing import Any, Dict, NamedTuple, Optional

from edge.errors import InputError
from edge.logs.cells import cell_name
from edge.logs.writer import checked_label
from edge.site import Floor

Json = Dict[str, Any]

TAP = "tap"  # starts a walk or adds a waypoint to it: a floor, `x_m`, `y_m` and `plan`
# Records a point: the fields of TAP, and optionally `scans`. A point that the user typed has no
# `plan`, and may have no position.
STAND = "stand"
END = "end"  # ends the walk or the point
WAY = "way"  # sets `way`, the action that every screen sends for a tap: TAP or STAND
UNDO = "undo"  # `target` is the name of the last step, or the id of the action that made it
REDO = "redo"  # `target` is the name of the step that was last undone
DROP = "drop"  # removes every scan with this label: a floor, `x_m` and `y_m`
# A floor, an uploaded `draft`, one line's `length_px` and `length_m`, and optionally `replace`.
ADD_FLOOR = "add_floor"
# A floor, `new_floor`, `new_building`, and optionally `whole_building`, `length_px` and `length_m`.
EDIT_FLOOR = "edit_floor"
REMOVE_FLOOR = "remove_floor"  # a floor, and optionally `whole_building`
# A floor, `plan`, `corners_m` as a list of [x, y], and `name` or `not_walkable` or both.
ADD_AREA = "add_area"
EDIT_AREA = "edit_area"  # a floor, the area's `key`, and `name` or `not_walkable` or both
REMOVE_AREA = "remove_area"  # a floor, and the area's `key`
PLAN_EDITS = ADD_FLOOR, EDIT_FLOOR, REMOVE_FLOOR, ADD_AREA, EDIT_AREA, REMOVE_AREA

_MAX_TEXT_CHARACTERS = 200


class Moment(NamedTuple):
    """A time on the device's clock. A restart may reset that clock, so launches are numbered."""

    launch: int
    time_s: float


class Action(NamedTuple):
    """An action whose id and time have been checked. Its other `fields` have not."""

    kind: str
    id: str
    when: Moment
    fields: Json


class Answer(NamedTuple):
    """The survey's reply to an action."""

    message: str
    refused: bool = False
    step: Optional[str] = None  # the name of the tap or point that the action made


class Unavailable(Exception):
    """The survey has stopped without answering, so the screen should send the action again."""


def number_in(fields: Json, name: str) -> float:
    value = fields.get(name)
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not abs(value) < 1e15:
        raise InputError(f"{name} must be a number")
    return float(value)


def text_in(fields: Json, name: str) -> str:
    """Returns an empty string for a missing field."""
    value = fields.get(name) or ""
    if not (isinstance(value, str) and len(value) <= _MAX_TEXT_CHARACTERS and value.isprintable()):
        raise InputError(f"{name} must be printable, and at most {_MAX_TEXT_CHARACTERS} characters")
    return value


def floor_in(fields: Json, prefix: str = "") -> Floor:
    return as_logged(Floor(text_in(fields, prefix + "building"), text_in(fields, prefix + "floor")))


def as_logged(floor: Floor) -> Floor:
    """Normalises the labels as a log's reader does, so that floor "2.0" equals floor "2"."""
    return Floor(*(cell_name(name or "") or None for name in floor))


def checked_floor(floor: Floor) -> Floor:
    for name in floor:
        checked_label(name or "")
    return floor


def counted(count: int, noun: str) -> str:
    """For example "no scans", "1 scan" or "1,200 scans"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s" if count else f"no {noun}s"
