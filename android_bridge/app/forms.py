"""Between the screen's text and the bridge's values."""

import math
import os
import re
from typing import List, Optional, Sequence, Tuple

from edge.display.words import fix_words
from edge.errors import InputError
from edge.fix import MOTION_REJECTED, MOTION_STOPPED, OK, STALE, Fix
from edge.report_text import Section
from edge.site import Floor, Place
from edge.survey.actions import Json, as_logged, checked_floor
from edge.survey.history import XY

_MOTION_NOTES = {
    MOTION_REJECTED: "Steps are left out: Wi-Fi does not bear them out.",
    MOTION_STOPPED: "Steps are left out: the sensors have stopped.",
}
# Anticlockwise from x, which the map always draws to the right. Degrees would read as a bearing.
_SIDES = "right,top right,top,top left,left,bottom left,bottom,bottom right"
_ZONE_WORDS = {OK: "In", STALE: "Last in"}
# Kivy's own font lacks Chinese, Japanese and Korean. Android has this one.
_CJK_FONT, _CJK = "/system/fonts/NotoSansCJK-Regular.ttc", re.compile("[\u2e80-\ud7af]")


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


def read_floor(floor: str, building: str) -> Floor:
    return checked_floor(as_logged(Floor(building.strip(), floor.strip())))


def read_place(x: str, y: str, floor: str, building: str) -> Place:
    x_m, y_m = _metres("x", x), _metres("y", y)
    place = Place(x_m, y_m, **read_floor(floor, building)._asdict())
    if (x_m is None) != (y_m is None) or (x_m is None and not place.floor):
        raise InputError("a point needs both x and y, or a floor alone")
    return place


def read_count(text: str) -> int:
    if not (text.strip().isdecimal() and len(text) < 7 and int(text) > 0):
        raise InputError(f"scans is {text!r}, not a whole number from 1 to 999999")
    return int(text)


def read_scale(ends_px: Sequence[XY], length: str) -> Json:
    """`length` is the metres between the two ends."""
    if len(ends_px) != 2:
        raise InputError("tap two points on the picture")
    length_m = _metres("the length", length)
    if length_m is None or length_m <= 0:
        raise InputError("enter the length between the two points, in metres")
    return {"length_px": abs(complex(*ends_px[1]) - complex(*ends_px[0])), "length_m": length_m}


def place_text(xy_m: Sequence[float]) -> str:
    return f"x\xa0{xy_m[0]:.1f}\xa0m, y\xa0{xy_m[1]:.1f}\xa0m"


def fix_labels(fix: Fix) -> Tuple[str, str]:
    """How near it is or what to do about it, and where it is."""
    words = fix_words(fix)
    where = [words.floor, fix.cov_m2 and place_text([fix.x_m or 0, fix.y_m or 0])]
    if fix.cov_m2 and fix.heading_rad is not None:
        side = _SIDES.split(",")[round(fix.heading_rad / (math.pi / 4)) % 8]
        where.append(f"facing the {side} of the map")
    advice = words.detail, words.next_step, _MOTION_NOTES.get(fix.motion or "")
    return " ".join(filter(None, advice)), " · ".join(filter(None, where))


def zone_text(fix: Fix) -> str:
    """On one line, and no surer than the fix."""
    name = "".join(c if c.isprintable() else " " for c in fix.zone or "")
    return name and f"{_ZONE_WORDS.get(fix.status, 'Perhaps in')} {name}"


def font_for(text: str) -> str:
    return _CJK_FONT if _CJK.search(text) and os.path.exists(_CJK_FONT) else "Roboto"


def section_rows(section: Section) -> List[Tuple[str, str]]:
    """A name and a text that wraps, for each row of a table too wide for a phone."""
    if len(section.header) <= 2:
        rows = [section.header] * bool(section.header) + list(section.rows)
        return [(str(name), str(text)) for name, text in rows]
    unit, *columns = section.header
    return [
        (f"{name} ({unit})", "   ".join(f"{c}\xa0{cell}" for c, cell in zip(columns, cells)))
        for name, *cells in section.rows
    ]
