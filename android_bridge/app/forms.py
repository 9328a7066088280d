"""Between the screen's text and the bridge's values."""

import math
from typing import Optional, Sequence, Tuple

from edge.display.words import fix_words
from edge.errors import InputError
from edge.fix import MOTION_REJECTED, MOTION_STOPPED, Fix
from edge.logs.rows import cell_name
from edge.logs.writer import checked_label
from edge.plans.plan import Plan
from edge.site import Place
from edge.tools.survey_coverage import XY

_LEAST_SPAN_PX = 20  # below it, one pixel is over 5% of the scale
_MOTION_NOTES = {
    MOTION_REJECTED: "Steps are left out: Wi-Fi does not bear them out.",
    MOTION_STOPPED: "Steps are left out: the sensors have stopped.",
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


def scaled_plan(draft: Plan, ends_px: Sequence[XY], length: str, floor: str, building: str) -> Plan:
    """`length` is the metres between the two ends."""
    if len(ends_px) != 2:
        raise InputError("tap two points on the plan")
    (x0_px, y0_px), (x1_px, y1_px) = ends_px
    span_px, length_m = math.hypot(x1_px - x0_px, y1_px - y0_px), _metres("the length", length)
    if span_px < _LEAST_SPAN_PX:
        raise InputError("the two points are too close together; choose a longer length")
    if length_m is None or length_m <= 0:
        raise InputError("enter the length between the two points, in metres")
    floor, building = (checked_label(cell_name(label.strip())) for label in (floor, building))
    if not floor:
        raise InputError("name the floor")
    return draft._replace(floor=floor, building=building or None, m_per_px=length_m / span_px)


def fix_text(fix: Fix) -> Tuple[str, str]:
    """A headline, and the detail below it."""
    words = fix_words(fix)
    where = f"x {fix.x_m:.1f} m, y {fix.y_m:.1f} m" if fix.cov_m2 else ""
    if where and fix.heading_rad is not None:
        where += f", heading {round(math.degrees(fix.heading_rad)) % 360}°"
    lines = words.detail, where, _MOTION_NOTES.get(fix.motion or "")
    return ": ".join(filter(None, (words.floor, words.status))), "\n".join(filter(None, lines))
