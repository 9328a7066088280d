"""Adds, renames, rescales and removes a survey's floors, in the plans file and in the log."""

import hashlib
import itertools
import os
from datetime import datetime, timezone
from typing import Dict, Iterator, List, NamedTuple, Optional, Set

from edge.errors import InputError, Say
from edge.files import replacing
from edge.logs.writer import LogWriter, RecordedRow
from edge.plans import file as plans_file
from edge.plans.file import Entry, entry_label
from edge.plans.image import inspect_image
from edge.plans.plan import Plan
from edge.scan import WAYPOINT
from edge.site import Floor
from edge.survey import actions
from edge.survey.actions import Action, Json, as_logged, checked_floor, floor_in, number_in, text_in
from edge.survey.areas import FloorAreas, NewContent
from edge.survey.history import XY, History, floor_of_row, position_m

_MIN_LENGTH_PX = 20  # so that an error of one pixel changes the scale by 5% at most
_MIN_PLAN_M, _MAX_PLAN_M = 2, 10_000
_MAX_FLOORS = 200
_MAX_DRAFTS = 2


class PlanEdit(NamedTuple):
    """A checked change to the floors or their areas, which the controller has yet to save."""

    message: str
    entries: List[Entry]  # the new content of the plans file
    rows: Optional[Iterator[bytes]] = None  # the log's new rows, if the log changes too
    areas: Optional[NewContent] = None  # set if only an areas file changes


class _FloorChange(NamedTuple):
    """Renames a floor or its whole building, and scales the floor about its plan's origin."""

    old: Floor
    new: Floor
    whole_building: bool
    factor: float
    origin_m: XY

    def renamed(self, label: Floor) -> Floor:
        old, new = self.old, self.new
        if new.building != old.building and _is_selected(label, old, self.whole_building):
            building = new.building
        else:
            building = label.building
        is_renamed = new.floor != old.floor and old.matches(label)
        return Floor(building, new.floor if is_renamed else label.floor)

    def scales(self, label: Floor) -> bool:
        return self.factor != 1 and self.old.matches(label)

    def scaled(self, xy_m: XY) -> XY:
        x_m, y_m = (start + self.factor * (m - start) for m, start in zip(xy_m, self.origin_m))
        return round(x_m, 4), round(y_m, 4)

    def edited_row(self, row: RecordedRow) -> bytes:
        label, xy_m, cells = floor_of_row(row), position_m(row), {}
        if (xy_m or any(label)) and self.renamed(label) != label:
            cells.update(self.renamed(label)._asdict())
        if xy_m and self.scales(label):
            cells["x_m"], cells["y_m"] = self.scaled(xy_m)
        return row.edited(cells) if cells else row.raw


class Floors:
    """The plans file, with each plan's label and stamp. It prepares edits, but saves none."""

    def __init__(self, path: str, say: Say) -> None:
        self.path, self.revision = path, 0
        self._drafts: Dict[str, bytes] = {}  # uploaded pictures that have no scale or floor yet
        self._load(plans_file.read_entries(path) if os.path.exists(path) else [], say)

    def _load(self, entries: List[Entry], say: Optional[Say] = None) -> None:
        plans = plans_file.plans_of(self.path, entries, say)
        self.stamps, self.plans = [plan.stamp() for plan in plans], plans
        self.labels = [as_logged(plan.label) for plan in plans]
        self._loaded_entries = entries

    def settle(self) -> None:
        """Creates the file or finishes a staged edit of it, and reloads the plans if it changed."""
        plans_file.settle_plans(self.path)
        entries = plans_file.read_entries(self.path)
        if entries != self._loaded_entries:
            self._load(entries)
        self.revision += 1  # an areas file may have changed even if no entry has

    def number(self, floor: Floor) -> Optional[int]:
        """The index of the floor's plan."""
        return next((at for at, label in enumerate(self.labels) if label.matches(floor)), None)

    def upload(self, image: bytes) -> str:
        """Keeps a picture as a draft, and returns its name. Only the newest drafts are kept."""
        inspect_image(image)
        name = hashlib.sha256(image).hexdigest()[:32]
        self._drafts.pop(name, None)
        self._drafts[name] = image
        if len(self._drafts) > _MAX_DRAFTS:
            del self._drafts[next(iter(self._drafts))]
        return name

    def check_tap(self, floor: Floor, xy_m: XY, stamp: str) -> None:
        if (floor, stamp) not in zip(self.labels, self.stamps):
            raise InputError(f"the plan of {floor} has changed since that tap, so it is not saved")
        if not self.plans[self.labels.index(floor)].holds(*xy_m):
            raise InputError("that tap is off the plan")

    def prepare(self, action: Action, history: History, log: LogWriter) -> PlanEdit:
        """Checks one of PLAN_EDITS, and works out its result. Raises InputError to refuse it."""
        surveyed = {segment.floor for segment in history.segments}
        if action.kind == actions.ADD_FLOOR:
            return self._add(action.fields, surveyed)
        if action.kind == actions.EDIT_FLOOR:
            return self._edit(action.fields, surveyed, log)
        if action.kind == actions.REMOVE_FLOOR:
            return self._remove(action.fields, surveyed, log)
        return self._edit_areas(action)

    def _add(self, fields: Json, surveyed: Set[Floor]) -> PlanEdit:
        """Adds a floor, or replaces only the picture and the scale of an existing one."""
        image, floor = self._drafts.get(text_in(fields, "draft")), _named(floor_in(fields))
        if not image:
            raise InputError("the device no longer has that picture; choose it again")
        plan = Plan(*floor, image, *inspect_image(image), 1.0)
        plan = plan._replace(m_per_px=_m_per_px(fields, plan))
        if any(_alike(floor, other) for other in surveyed):
            raise InputError(
                f"{floor} already has readings, which would not fit another picture; "
                "edit or remove that floor, or use another name"
            )
        others = [label for label in self.labels if label != floor]
        _check_labels([floor, *others], surveyed)
        if any(_alike(floor, other) for other in others):
            raise InputError(f"another floor's name differs from {floor} only in letter case")
        if len(others) >= _MAX_FLOORS:
            raise InputError(f"a site has at most {_MAX_FLOORS} floors")
        if floor in self.labels and fields.get("replace") is not True:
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
            if kept.yaw_rad:
                old["yaw_rad"] = kept.yaw_rad
        return PlanEdit(f"The plan of {floor} is {_size_words(plan)}.", entries)

    def _edit(self, fields: Json, surveyed: Set[Floor], log: LogWriter) -> PlanEdit:
        old, new = self._unambiguous_floor(fields, surveyed), _named(floor_in(fields, "new_"))
        plan = self._plan(old)
        factor = _m_per_px(fields, plan) / plan.m_per_px if "length_m" in fields else 1.0
        change = _FloorChange(old, new, fields.get("whole_building") is True, factor, plan.origin_m)
        renamed = change.renamed
        _check_labels([*map(renamed, self.labels)], {*map(renamed, surveyed)})
        for one, other in itertools.combinations({*self.labels, *surveyed}, 2):
            if _alike(renamed(one), renamed(other)) and not _alike(one, other):
                raise InputError(f"there is already a {renamed(one)}; use another name")
        entries = plans_file.read_entries(self.path)
        message = f"Saved {new}." if factor == 1 else self._scale_entry(entries, plan, change)
        for entry in entries:
            label = _label(entry)
            for key, before, after in zip(Floor._fields, label, renamed(label)):
                if before != after:
                    entry[key] = after
        changes_log = any(renamed(label) != label or change.scales(label) for label in surveyed)
        return PlanEdit(
            message, entries, map(change.edited_row, log.rows()) if changes_log else None
        )

    def _scale_entry(self, entries: List[Entry], plan: Plan, change: _FloorChange) -> str:
        """Scales the plan. Its control points and areas keep their places on the picture."""
        entry = _entry_of(change.old, entries) or {}
        if "map" in entry:
            raise InputError("this floor is a robot's map, whose own file gives its scale")
        areas = FloorAreas(self.path, entries, plan)
        entry["m_per_px"] = change.factor * plan.m_per_px
        for written, point in zip(entry.get("control_points") or [], plan.control_points):
            written["x_m"], written["y_m"] = change.scaled((point.x_m, point.y_m))
        size = _size_words(plan._replace(m_per_px=entry["m_per_px"]))
        what = "taps and areas" if areas.path else "taps"
        message = f"The plan is now {size}, and its {what} kept their places on it."
        if areas.path and not areas.in_degrees:  # areas in degrees move with the control points
            areas.move(change.scaled)
            # Only a new file can take effect at the same moment as the plans file and the log.
            message += f" {areas.store_as_new_file()}"
        return message

    def areas(self, plan: Plan) -> FloorAreas:
        """Reads a floor's areas from the disk."""
        return FloorAreas(self.path, plans_file.read_entries(self.path), plan)

    def _edit_areas(self, action: Action) -> PlanEdit:
        areas = self.areas(self._plan(floor_in(action.fields)))
        edits = {
            actions.ADD_AREA: areas.add,
            actions.EDIT_AREA: areas.edit,
            actions.REMOVE_AREA: areas.remove,
        }
        message = edits[action.kind](action.fields)
        replacement = areas.replacement()
        if not replacement:
            message += f" {areas.store_as_new_file()}"
        return PlanEdit(message, areas.entries, areas=replacement)

    def _remove(self, fields: Json, surveyed: Set[Floor], log: LogWriter) -> PlanEdit:
        """Moves the floor's rows to a file beside the log. Its picture and areas file stay."""
        floor = self._unambiguous_floor(fields, surveyed)
        whole_building = fields.get("whole_building") is True

        def is_removed(label: Floor) -> bool:
            return _is_selected(label, floor, whole_building)

        entries = [e for e in plans_file.read_entries(self.path) if not is_removed(_label(e))]
        message = f"Removed {floor._replace(floor=None) if whole_building else floor}."
        if not any(map(is_removed, surveyed)):
            return PlanEdit(message, entries)
        removed_path = f"{log.path}.removed-{datetime.now(timezone.utc):%Y%m%dT%H%M%S%fZ}"

        def kept_rows() -> Iterator[bytes]:
            walks: Dict[str, Floor] = {}  # by run, since a walk's scans have no labels of their own
            log.create_beside(removed_path)
            with replacing(removed_path) as stream:
                stream.write(log.header)
                for row in log.rows():
                    label = floor_of_row(row) if row.x_m or row.floor else walks.get(row.run)
                    if row.kind == WAYPOINT and label is not None:
                        walks[row.run] = label
                    if label is not None and is_removed(label):
                        stream.write(row.raw)
                    else:
                        yield row.raw

        message += f" Its readings are kept in {os.path.basename(removed_path)}."
        return PlanEdit(message, entries, kept_rows())

    def _plan(self, floor: Floor) -> Plan:
        if floor not in self.labels:
            raise InputError(f"there is no plan of {floor} any more")
        return self.plans[self.labels.index(floor)]

    def _unambiguous_floor(self, fields: Json, surveyed: Set[Floor]) -> Floor:
        floor = as_logged(self._plan(floor_in(fields)).label)
        if sum(map(floor.matches, surveyed)) > 1:
            raise InputError(
                f"the log has several floors that could be {floor}; "
                "name its floor and building in the plans file"
            )
        return floor


def _label(entry: Entry) -> Floor:
    return as_logged(entry_label(entry))


def _entry_of(floor: Floor, entries: List[Entry]) -> Optional[Entry]:
    """The entry with the floor's picture, or else one with only its areas."""
    own = (entry for entry in entries if _label(entry) == floor)
    return min(own, key=plans_file.has_only_areas, default=None)


def _is_selected(label: Floor, floor: Floor, whole_building: bool) -> bool:
    return floor.matches(label) or (whole_building and label.building == floor.building)


def _named(floor: Floor) -> Floor:
    if not floor.floor:
        raise InputError("the floor needs a name")
    return checked_floor(floor)


def _alike(one: Floor, other: Floor) -> bool:
    """Whether the floors match, ignoring letter case. `train` refuses two such floors."""
    one, other = (Floor(*(name and name.casefold() for name in floor)) for floor in (one, other))
    return one.matches(other)


def _check_labels(planned: List[Floor], surveyed: Set[Floor]) -> None:
    if len(planned) > 1 and not all(label.floor for label in planned):
        raise InputError("another floor has no name; edit that floor first, and name it")
    if any(len({bool(label.building) for label in labels}) > 1 for labels in (planned, surveyed)):
        raise InputError("name the building for every floor, or for none")


def _m_per_px(fields: Json, plan: Plan) -> float:
    """The scale, from the length of one line in pixels and in metres."""
    length_px = number_in(fields, "length_px")
    if length_px < _MIN_LENGTH_PX:
        raise InputError("those two points are too close to give a scale; choose a longer line")
    plan = plan._replace(m_per_px=number_in(fields, "length_m") / length_px)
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
