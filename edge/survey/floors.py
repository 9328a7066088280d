"""A survey's floors: adding, renaming, scaling and removing them, in the plans file and the log."""

import hashlib
import itertools
import os
from datetime import datetime, timezone
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from edge.errors import InputError, Say
from edge.files import replacing
from edge.logs.writer import LogWriter, Row
from edge.plans import file as plans_file
from edge.plans.file import Entry, entry_label
from edge.plans.image import inspect_image
from edge.plans.plan import Plan
from edge.scan import WAYPOINT
from edge.site import Floor
from edge.survey.actions import Json, as_logged, checked_floor, floor_in, number_in, text_in
from edge.survey.areas import FloorAreas
from edge.survey.history import XY, History, floor_of_row, position_m

_MIN_LENGTH_PX = 20  # one pixel off is then 5% at worst
_MIN_PLAN_M, _MAX_PLAN_M = 2, 10_000
_MAX_FLOORS = 200
_MAX_DRAFTS = 2


class FloorEdit(NamedTuple):
    message: str
    entries: List[Entry]  # of the plans file
    rows: Optional[Iterator[bytes]] = None  # of the log, if it changes
    areas: Optional[Tuple[str, bytes]] = None  # a file and its content, if nothing else changes


class Floors:
    """Its edits change nothing yet, or raise InputError. The controller carries them out."""

    def __init__(self, path: str, say: Say) -> None:
        self.path, self.revision = path, 0
        self.drafts: Dict[str, bytes] = {}  # pictures that have no scale and no floor yet
        self._take(plans_file.read_plans(path, say) if os.path.exists(path) else [])

    def _take(self, plans: List[Plan]) -> None:
        self.stamps, self.plans = [plan.stamp() for plan in plans], plans
        self.labels = [as_logged(plan.label) for plan in plans]
        self.revision += 1

    def settle(self) -> None:
        """Creates the file, or brings it in line with the log after an edit, and reads it."""
        plans_file.settle_plans(self.path)
        self._take(plans_file.read_plans(self.path))

    def number(self, floor: Floor) -> Optional[int]:
        return next((at for at, label in enumerate(self.labels) if label.matches(floor)), None)

    def upload(self, image: bytes) -> str:
        """Returns the draft's name."""
        inspect_image(image)
        name = hashlib.sha256(image).hexdigest()[:32]
        self.drafts = dict([*list(self.drafts.items())[1 - _MAX_DRAFTS :], (name, image)])
        return name

    def check_tap(self, floor: Floor, xy_m: XY, stamp: str) -> None:
        if (floor, stamp) not in zip(self.labels, self.stamps):
            raise InputError(f"the plan of {floor} has changed since that tap, so it is not saved")
        if not self.plans[self.labels.index(floor)].holds(*xy_m):
            raise InputError("that tap is off the plan")

    def add(self, action: Json, history: History) -> FloorEdit:
        """A floor of that name keeps all but its picture and its scale."""
        image, floor = self.drafts.get(text_in(action, "draft")), _named(floor_in(action))
        if not image:
            raise InputError("the device no longer has that picture; choose it again")
        plan = Plan(*floor, image, *inspect_image(image), 1.0)
        plan = plan._replace(m_per_px=_scale(action, plan))
        if any(_alike(floor, piece.floor) for piece in history.pieces):
            raise InputError(
                f"{floor} already has readings, which would not fit another picture; "
                "edit or remove that floor, or use another name"
            )
        others = [label for label in self.labels if label != floor]
        _check_labels([floor, *others], _surveyed(history))
        if any(_alike(floor, other) for other in others):
            raise InputError(f"another floor's name differs from {floor} only in letter case")
        if len(others) >= _MAX_FLOORS:
            raise InputError(f"a site has at most {_MAX_FLOORS} floors")
        if floor in self.labels and action.get("replace") is not True:
            raise InputError(f"{floor} already has a plan, which was not replaced")
        new = plans_file.stored_entry(self.path, plan)
        entries = plans_file.read_entries(self.path)
        old = _entry_of(floor, entries)
        if old is None:
            entries.append(new)
        else:
            kept = self.plans[self.labels.index(floor)] if floor in self.labels else plan
            old.pop("map", None)
            old.update(new, origin_m=list(kept.origin_m))
            old.update({"yaw_rad": kept.yaw_rad} if kept.yaw_rad else {})
        return FloorEdit(f"The plan of {floor} is {_size_words(plan)}.", entries)

    def edit(self, action: Json, history: History, log: LogWriter) -> FloorEdit:
        """Renames a floor, or its whole building, and scales it about its origin."""
        old, new = self._known(action, history), _named(floor_in(action, "new_"))
        plan, in_building = self._plan(old), _chosen(old, action)
        factor = _scale(action, plan) / plan.m_per_px if "length_m" in action else 1.0

        def renamed(label: Floor) -> Floor:
            return Floor(
                new.building if new.building != old.building and in_building(label) else label[0],
                new.floor if new.floor != old.floor and old.matches(label) else label[1],
            )

        def scaled(xy_m: XY) -> XY:
            x_m, y_m = (start + factor * (m - start) for m, start in zip(xy_m, plan.origin_m))
            return round(x_m, 4), round(y_m, 4)

        def edited(row: Row) -> bytes:
            label, xy_m, cells = floor_of_row(row), position_m(row), {}
            if (xy_m or any(label)) and renamed(label) != label:
                cells.update(renamed(label)._asdict())
            if xy_m and factor != 1 and old.matches(label):
                cells.update(zip(("x_m", "y_m"), scaled(xy_m)))
            return row.edited(cells) if cells else row.raw

        surveyed = _surveyed(history)
        _check_labels([*map(renamed, self.labels)], {*map(renamed, surveyed)})
        for one, other in itertools.combinations({*self.labels, *surveyed}, 2):
            if _alike(renamed(one), renamed(other)) and not _alike(one, other):
                raise InputError(f"there is already a {renamed(one)}; use another name")
        entries, message = plans_file.read_entries(self.path), f"Saved {new}."
        if factor != 1:
            message = self._scale_entries(entries, plan, factor, scaled)
        for entry in entries:
            label = _label(entry)
            for key, before, after in zip(Floor._fields, label, renamed(label)):
                if before != after:
                    entry[key] = after
        changes = any(renamed(f) != f or (factor != 1 and old.matches(f)) for f in surveyed)
        return FloorEdit(message, entries, map(edited, log.rows()) if changes else None)

    def _scale_entries(
        self, entries: List[Entry], plan: Plan, factor: float, scaled: Callable[[XY], XY]
    ) -> str:
        """Control points and areas keep their places on the picture, as taps do."""
        entry = _entry_of(as_logged(plan.label), entries) or {}
        if "map" in entry:
            raise InputError("this floor is a robot's map, whose own file gives its scale")
        areas = FloorAreas(self.path, entries, plan)
        entry["m_per_px"] = factor * plan.m_per_px
        for written, point in zip(entry.get("control_points") or [], plan.control_points):
            written["x_m"], written["y_m"] = scaled((point.x_m, point.y_m))
        size = _size_words(plan._replace(m_per_px=entry["m_per_px"]))
        what = "taps and areas" if areas.path else "taps"
        message = f"The plan is now {size}, and its {what} kept their places on it."
        if areas.path and not areas.in_degrees:  # degrees follow the control points
            areas.move(scaled)
            # A new file changes together with the plans file and the log.
            message += f" {areas.store_anew()}"
        return message

    def areas(self, plan: Plan) -> FloorAreas:
        """As the disk has them now."""
        return FloorAreas(self.path, plans_file.read_entries(self.path), plan)

    def edit_areas(self, action: Json, change: Callable[[FloorAreas, Json], str]) -> FloorEdit:
        areas = self.areas(self._plan(floor_in(action)))
        message, replacement = change(areas, action), areas.replacement()
        if not replacement:
            message += f" {areas.store_anew()}"
        return FloorEdit(message, areas.entries, areas=replacement)

    def remove(self, action: Json, history: History, log: LogWriter) -> FloorEdit:
        """Its rows move to a file beside the log, and its picture and its areas file stay."""
        floor = self._known(action, history)
        removed, whole = _chosen(floor, action), action.get("whole_building") is True
        entries = [e for e in plans_file.read_entries(self.path) if not removed(_label(e))]
        message = f"Removed {floor._replace(floor=None) if whole else floor}."
        if not any(map(removed, _surveyed(history))):
            return FloorEdit(message, entries)
        spare = f"{log.path}.removed-{datetime.now(timezone.utc):%Y%m%dT%H%M%S%fZ}"

        def kept_rows() -> Iterator[bytes]:
            walks: Dict[str, Floor] = {}  # a walk's scans have no labels of their own
            log.create_beside(spare)
            with replacing(spare) as stream:
                stream.write(log.header)
                for row in log.rows():
                    label = floor_of_row(row) if row.x_m or row.floor else walks.get(row.run)
                    if row.kind == WAYPOINT and label is not None:
                        walks[row.run] = label
                    if label is not None and removed(label):
                        stream.write(row.raw)
                    else:
                        yield row.raw

        message += f" Its readings are kept in {os.path.basename(spare)}."
        return FloorEdit(message, entries, kept_rows())

    def _plan(self, floor: Floor) -> Plan:
        if floor not in self.labels:
            raise InputError(f"there is no plan of {floor} any more")
        return self.plans[self.labels.index(floor)]

    def _known(self, action: Json, history: History) -> Floor:
        floor = as_logged(self._plan(floor_in(action)).label)
        if sum(map(floor.matches, _surveyed(history))) > 1:
            raise InputError(
                f"the log has several floors that could be {floor}; "
                "name its floor and building in the plans file"
            )
        return floor


def _label(entry: Entry) -> Floor:
    return as_logged(entry_label(entry))


def _entry_of(floor: Floor, entries: List[Entry]) -> Optional[Entry]:
    """The one with its picture, or else one with its areas alone."""
    own = (entry for entry in entries if _label(entry) == floor)
    return min(own, key=plans_file.has_only_areas, default=None)


def _surveyed(history: History) -> Set[Floor]:
    return {piece.floor for piece in history.pieces}


def _chosen(floor: Floor, action: Json) -> Callable[[Floor], bool]:
    whole = action.get("whole_building") is True
    return lambda other: floor.matches(other) or (whole and other.building == floor.building)


def _named(floor: Floor) -> Floor:
    if not floor.floor:
        raise InputError("the floor needs a name")
    return checked_floor(floor)


def _alike(one: Floor, other: Floor) -> bool:
    """`train` refuses names that differ only in letter case."""
    folded = [Floor(*(name and name.casefold() for name in floor)) for floor in (one, other)]
    return folded[0].matches(folded[1])


def _check_labels(planned: List[Floor], surveyed: Set[Floor]) -> None:
    if len(planned) > 1 and not all(label.floor for label in planned):
        raise InputError("another floor has no name; edit that floor first, and name it")
    if any(len({bool(label.building) for label in labels}) > 1 for labels in (planned, surveyed)):
        raise InputError("name the building for every floor, or for none")


def _scale(action: Json, plan: Plan) -> float:
    """In metres to a pixel."""
    length_px = number_in(action, "length_px")
    if length_px < _MIN_LENGTH_PX:
        raise InputError("those two points are too close to give a scale; choose a longer line")
    plan = plan._replace(m_per_px=number_in(action, "length_m") / length_px)
    if not _MIN_PLAN_M <= max(plan.size_px) * plan.m_per_px <= _MAX_PLAN_M:
        raise InputError(
            f"with that length the whole picture would be {_size_words(plan)}; "
            "give the real length in the building, in metres"
        )
    return plan.m_per_px


def _size_words(plan: Plan) -> str:
    width_m, height_m = (side_px * plan.m_per_px for side_px in plan.size_px)
    decimals = 1 if width_m >= 1 else 3
    return f"{width_m:,.{decimals}f} by {height_m:,.{decimals}f} m"
