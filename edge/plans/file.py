"""Reads and writes the plans file: a JSON list with an entry for each floor (docs/formats.md)."""

import contextlib
import hashlib
import itertools
import json
import math
import os
import re
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

from edge.errors import InputError, Say, errors_at
from edge.files import Snapshot, replacing, take_snapshot
from edge.plans.control_points import fit_georeference
from edge.plans.image import MAX_PIXELS, SUFFIXES, inspect_image, pgm_to_png
from edge.plans.plan import ControlPoint, Occupancy, Plan
from edge.plans.ros_map import parse_map_yaml
from edge.site import Floor

MAX_FILE_BYTES = 2**20
MAX_TOTAL_IMAGE_BYTES = 256 * 2**20  # half of a bundle
MAX_CONTROL_POINTS = 100
_MAX_YAML_BYTES = 2**16
_MAX_PGM_BYTES = MAX_PIXELS + 2**12
_M_PER_PX = 1e-4, 100.0
MAX_COORDINATE_M = 1e8
_MIN_YAW_RAD = 1e-4  # a smaller yaw moves a point 100 m away by under a centimetre
_IMAGE_KEYS = ("image", "m_per_px", "origin_m")
_PLAN_KEYS = ("control_points", "map", "yaw_rad", *_IMAGE_KEYS)
_STAGED = ".wifiloc-staged"

# Map savers give unknown cells an occupancy just above this, whatever their free_thresh is.
_UNKNOWN_OCCUPANCY = 0.196

Entry = Dict[str, Any]


class AreasFile(NamedTuple):
    """The GeoJSON file that an entry names for its floor."""

    label: Floor
    path: str
    in_degrees: bool


def read_plans(path: str, say: Optional[Say] = None) -> List[Plan]:
    return plans_of(path, read_entries(path), say)


def plans_of(path: str, entries: List[Entry], say: Optional[Say] = None) -> List[Plan]:
    """Checks the entries of the plans file at `path`, and loads their images."""
    plans: List[Plan] = []
    for number, entry in enumerate(entries, 1):
        with errors_at(f"{path}: entry {number}"):
            label = entry_label(entry)
        if has_only_areas(entry):
            continue
        with errors_at(f"{path}: the plan of {label}"):
            if any(label == other.label for other in plans):
                raise InputError("it is listed twice")
            plan = _read_plan(entry, os.path.dirname(path))
        if say and "yaw_rad" not in entry and abs(plan.yaw_rad) > _MIN_YAW_RAD:
            say(
                f"{path}: the plan of {label} is turned by its map's yaw, which AMCL and ROS's "
                'costmaps ignore; add "yaw_rad": 0 if the survey\'s poses come from AMCL, or '
                f'"yaw_rad": {plan.yaw_rad} to keep the turn'
            )
        plans.append(plan)
        if sum(len(one.image) for one in plans) > MAX_TOTAL_IMAGE_BYTES:
            raise InputError(f"{path}: its images are over {MAX_TOTAL_IMAGE_BYTES >> 20} MiB")
    return plans


def has_only_areas(entry: Entry) -> bool:
    """Whether the entry has areas and no picture."""
    return "areas" in entry and not any(key in entry for key in _PLAN_KEYS)


def list_areas(path: str) -> List[AreasFile]:
    """The areas files that a plans file names. Call `read_plans` first, to check the labels."""
    found = []
    for entry in read_entries(path):
        with errors_at(f"{path}: the plan of {entry_label(entry)}"):
            found.append(areas_file(entry, os.path.dirname(path)))
    return [one for one in found if one]


def areas_file(entry: Entry, folder: str) -> Optional[AreasFile]:
    unit = entry.get("areas_unit") or "deg"
    if not isinstance(unit, str) or unit.lower() not in ("m", "deg"):
        raise InputError(f'areas_unit must be "m", or be left out for degrees, not {unit!r:.40}')
    if entry.get("areas") is None:
        return None
    return AreasFile(entry_label(entry), _path(entry, "areas", folder), unit.lower() == "deg")


def stored_entry(path: str, plan: Plan) -> Entry:
    """Stores the plan's image beside the plans file at `path`, and returns the plan's entry."""
    entry: Entry = {key: text for key, text in plan.label._asdict().items() if text}
    entry.update(m_per_px=plan.m_per_px, origin_m=list(plan.origin_m))
    if plan.yaw_rad:
        entry["yaw_rad"] = plan.yaw_rad
    if plan.control_points:
        entry["control_points"] = [dict(point._asdict()) for point in plan.control_points]
    stem = f"{file_stem('plan', plan.label)}-{hashlib.sha256(plan.image).hexdigest()[:8]}"
    suffix = SUFFIXES[inspect_image(plan.image).media_type]
    return dict(entry, image=store_file(os.path.dirname(path), stem, suffix, plan.image))


def write_entries(path: str, entries: Any) -> None:
    text = json.dumps(entries, indent=1, ensure_ascii=False) + "\n"
    with replacing(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))


def stage_plans(path: str, entries: List[Entry], log_path: str) -> None:
    """Stores entries that take effect when the log is replaced, so that both change atomically."""
    folder = os.path.realpath(os.path.dirname(path))
    log = take_snapshot(log_path)._replace(path=os.path.relpath(os.path.realpath(log_path), folder))
    write_entries(path + _STAGED, {"log": log, "entries": entries})


def settle_plans(path: str) -> None:
    """Creates a missing plans file. Applies staged entries that took effect, and drops others."""
    if not os.path.exists(path):
        write_entries(path, [])
    if os.path.exists(path + _STAGED):
        write_entries(path, read_entries(path))
        os.unlink(path + _STAGED)


def file_stem(kind: str, label: Floor) -> str:
    return "-".join([kind, *re.findall(r"[A-Za-z0-9]+", " ".join(filter(None, label))[:40])])


def store_file(folder: str, stem: str, suffix: str, content: bytes) -> str:
    """Returns the file's name. That gets a number, if it would overwrite other content."""
    name, numbers = stem + suffix, itertools.count(2)
    while os.path.lexists(os.path.join(folder, name)):
        with contextlib.suppress(InputError):
            if read_whole(os.path.join(folder, name), len(content)) == content:
                return name
        name = f"{stem}_{next(numbers)}{suffix}"
    with replacing(os.path.join(folder, name)) as stream:
        stream.write(content)
    return name


def read_whole(path: str, max_bytes: int) -> bytes:
    if not os.path.isfile(path):
        raise InputError(f"{path}: is missing, or is not a plain file")
    try:
        if os.path.getsize(path) > max_bytes:
            raise InputError(f"{path}: is over {max_bytes:,} bytes")
        with open(path, "rb") as stream:
            return stream.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_entries(path: str) -> List[Entry]:
    """The file's entries, or the staged ones if those have taken effect."""
    entries = _read_json(path)
    if os.path.exists(path + _STAGED):
        staged = _read_json(path + _STAGED)
        try:
            name, *content = staged["log"]
            if Snapshot(os.path.join(os.path.dirname(path), name), *content).was_replaced():
                entries = staged["entries"]
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{path}{_STAGED}: is not one that wifiloc wrote; move it") from None
    if not isinstance(entries, list) or not all(isinstance(one, dict) for one in entries):
        raise InputError(f"{path}: must be a JSON list, with an object for each floor")
    return entries


def _read_json(path: str) -> Any:
    try:
        return json.loads(read_whole(path, MAX_FILE_BYTES), object_pairs_hook=_with_unique_keys)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON: {error}") from None


def _with_unique_keys(pairs: List[Tuple[str, Any]]) -> Entry:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return dict(pairs)


def _read_plan(entry: Entry, folder: str) -> Plan:
    if "map" not in entry:
        return _placed_plan(entry, _read_image(_path(entry, "image", folder)))
    if any(key in entry for key in _IMAGE_KEYS):
        raise InputError("give either map, or image with m_per_px and origin_m")
    path = _path(entry, "map", folder)
    fields = parse_map_yaml(read_whole(path, _MAX_YAML_BYTES).decode("utf-8-sig", "replace"))
    with errors_at(path):
        *origin_m, yaw_rad = _numbers(fields, "origin", 3)
        m_per_px = _number(fields.get("resolution"), "resolution", *_M_PER_PX)
        image = _read_image(_path(fields, "image", os.path.dirname(path)))
        occupancy = _occupancy(fields)
    plan = _placed_plan(
        {"yaw_rad": yaw_rad, **entry, "m_per_px": m_per_px, "origin_m": origin_m}, image
    )
    return plan._replace(occupancy=occupancy)


def _occupancy(fields: Entry) -> Occupancy:
    """The free grey levels, as in ROS's map server, except that unknown cells are never free."""
    free = _number(fields.get("free_thresh", _UNKNOWN_OCCUPANCY), "free_thresh", 0, 1)
    if str(fields.get("mode")).lower() == "raw":  # grey levels are percentages
        return Occupancy(0, 100 * free)
    if str(fields.get("negate", 0)).lower() in ("1", "true"):
        return Occupancy(0, 255 * free)
    return Occupancy(255 * (1 - min(free, _UNKNOWN_OCCUPANCY)), 255)


def _path(fields: Entry, key: str, folder: str) -> str:
    name = fields.get(key)
    if not isinstance(name, str) or not name or not name.isprintable():
        raise InputError(f"{key} must be the name of a file")
    return os.path.join(folder, name.replace("\\", "/"))


def _read_image(path: str) -> bytes:
    data = read_whole(path, _MAX_PGM_BYTES)
    with errors_at(path):
        image = pgm_to_png(data)
        inspect_image(image)
    return image


def _placed_plan(entry: Entry, image: bytes) -> Plan:
    x_m, y_m = _numbers(entry, "origin_m", 2)
    return Plan(
        *entry_label(entry),
        image,
        *inspect_image(image),
        _number(entry.get("m_per_px"), "m_per_px", *_M_PER_PX),
        (x_m, y_m),
        _number(entry.get("yaw_rad", 0.0), "yaw_rad", -2 * math.pi, 2 * math.pi),
        _control_points(entry.get("control_points") or []),
    )


def entry_label(entry: Entry) -> Floor:
    return Floor(*(_label_text(entry.get(key), key) for key in Floor._fields))


def _label_text(value: Any, key: str) -> Optional[str]:
    if isinstance(value, (list, dict, bool)):
        raise InputError(f"{key} must be a name or a number")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value).strip() or None


def _control_points(points: Any) -> Tuple[ControlPoint, ...]:
    if not isinstance(points, list) or not all(isinstance(point, dict) for point in points):
        raise InputError(
            "control_points must be a list of objects with x_m, y_m, lat_deg and lon_deg"
        )
    if len(points) == 1 or len(points) > MAX_CONTROL_POINTS:
        raise InputError(f"give from 2 to {MAX_CONTROL_POINTS} control points, or none")
    limits = list(zip(ControlPoint._fields, (MAX_COORDINATE_M, MAX_COORDINATE_M, 90, 180)))
    checked = tuple(
        ControlPoint._make(
            _number(point.get(key), f"{key} of control point {number}", -limit, limit)
            for key, limit in limits
        )
        for number, point in enumerate(points, 1)
    )
    if checked:
        fit_georeference(checked)
    return checked


def _numbers(fields: Entry, key: str, count: int) -> List[float]:
    values = fields.get(key)
    if not isinstance(values, list) or len(values) != count:
        raise InputError(f"{key} must be a list of {count} numbers")
    return [_number(value, key, -MAX_COORDINATE_M, MAX_COORDINATE_M) for value in values]


def _number(value: Any, name: str, low: float, high: float) -> float:
    if value is None:
        raise InputError(f"{name} is missing")
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and low <= float(value) <= high:
            return float(value)
    raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r:.40}")
