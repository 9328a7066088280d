"""What a screen asks of the survey, as JSON, and what it is answered.

Every action has an `id` of the screen's choosing, the `clock` that the survey's state named, and
`time_s`, when the finger landed by that clock. A floor is its `building` and its `floor`.
"""

from typing import Any, Dict, NamedTuple, Optional

from edge.errors import InputError
from edge.logs.cells import cell_name
from edge.logs.writer import checked_label
from edge.site import Floor

Json = Dict[str, Any]

# A floor, `x_m` and `y_m`, and as `plan` the stamp of the plan that was drawn.
TAP = "tap"
# The same, and optionally `scans`. A typed point has no `plan`, and may have no position.
STAND = "stand"
END = "end"
WAY = "way"  # `way`, which is TAP or STAND: what the screens' next taps do
UNDO = "undo"  # `target`: the name of the last step, or the id of the action that made it
REDO = "redo"  # `target`: the name of the step that was last undone
DROP = "drop"  # a place: removes all that has this label
# A floor, an uploaded `draft`, `length_px` and `length_m`, and `replace` if the name is in use.
ADD_FLOOR = "add_floor"
# A floor, `new_floor` and `new_building`, and optionally `whole_building`, and the two lengths.
EDIT_FLOOR = "edit_floor"
REMOVE_FLOOR = "remove_floor"  # a floor, and optionally `whole_building`
# A floor, its `plan`, `corners_m` as a list of [x, y], and a `name` or `not_walkable` or both.
ADD_AREA = "add_area"
EDIT_AREA = "edit_area"  # a floor, the area's `key`, and whichever of those two is to change
REMOVE_AREA = "remove_area"  # a floor, and the area's `key`

_MAX_NAME = 200


class Moment(NamedTuple):
    """The device's clock may be another after a restart, so its starts are counted."""

    start: int
    time_s: float


class Answer(NamedTuple):
    message: str
    refused: bool = False
    step: Optional[str] = None  # the name of the tap or point that it made


class Unavailable(Exception):
    """The survey has stopped. That is no answer, so the action should be sent again."""


def number_in(action: Json, name: str) -> float:
    value = action.get(name)
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not abs(value) < 1e15:
        raise InputError(f"{name} must be a number")
    return float(value)


def text_in(action: Json, name: str) -> str:
    """Empty if it is missing."""
    value = action.get(name) or ""
    if not (isinstance(value, str) and len(value) <= _MAX_NAME and value.isprintable()):
        raise InputError(f"{name} must be printable text, of at most {_MAX_NAME} letters")
    return value


def floor_in(action: Json, prefix: str = "") -> Floor:
    return as_logged(Floor(*(text_in(action, prefix + name) for name in Floor._fields)))


def as_logged(floor: Floor) -> Floor:
    """As it is read back from a log, where floor 2.0 is floor 2."""
    return Floor(*(cell_name(name or "") or None for name in floor))


def checked_floor(floor: Floor) -> Floor:
    for name in floor:
        checked_label(name or "")
    return floor


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}" if count else f"no {noun}s"
