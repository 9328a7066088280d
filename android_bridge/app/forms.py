"""Between the screen's text and the bridge's values."""

import math
from typing import Optional, Tuple

from android_bridge.app.plan import reach_m
from edge.errors import InputError
from edge.fix import MOTION_REJECTED, MOTION_STOPPED, NO_FIX, Fix
from edge.logs.writer import checked_label
from edge.site import Floor
from edge.tools.survey_recorder import Place

_MOTION_NOTES = {
    MOTION_REJECTED: "steps left out: Wi-Fi does not bear them out",
    MOTION_STOPPED: "steps left out: the sensors have stopped",
}


def _metres(name: str, text: str) -> Optional[float]:
    if not text.strip():
        return None
    try:
        value_m = float(text.replace(",", "."))  # some keyboards have only the comma
    except ValueError:
        value_m = math.nan
    if not math.isfinite(value_m):
        raise InputError(f"{name} is {text!r}, not a number of metres")
    return value_m


def read_place(x: str, y: str, floor: str, building: str) -> Place:
    x_m, y_m = _metres("x", x), _metres("y", y)
    place = Place(x_m, y_m, *(checked_label(label.strip()) or None for label in (floor, building)))
    if (x_m is None) != (y_m is None) or (x_m is None and not place.floor):
        raise InputError("a point needs both x and y, or a floor alone")
    return place


def read_count(text: str) -> int:
    if not (text.strip().isdecimal() and len(text) < 7 and int(text) > 0):
        raise InputError(f"scans is {text!r}, not a whole number from 1 to 999999")
    return int(text)


def fix_text(fix: Fix) -> Tuple[str, str]:
    """A headline, and the detail below it."""
    if fix.status == NO_FIX:
        return "no fix", fix.reason or ""
    where = f"{Floor(fix.building, fix.floor)}: " if fix.building or fix.floor else ""
    lines = [fix.reason or f"{fix.aps} APs"]
    if fix.heading_rad is not None:
        lines[0] += f"; heading {round(math.degrees(fix.heading_rad)) % 360}°"
    if fix.motion in _MOTION_NOTES:
        lines.append(_MOTION_NOTES[fix.motion])
    if fix.cov_m2:
        lines.insert(0, f"x {fix.x_m:.1f} m, y {fix.y_m:.1f} m, ±{reach_m(fix.cov_m2):.1f} m (95%)")
    return where + fix.status, "\n".join(lines)
