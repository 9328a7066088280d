"""Converts between the screen's text and values: parses the forms, and words a fix."""

import math
import os
import re
from typing import Optional, Sequence

from edge.display.words import fix_words, floor_words
from edge.errors import InputError
from edge.fix import MOTION_REJECTED, MOTION_STOPPED, OK, STALE, Fix
from edge.site import Floor, Place
from edge.survey.actions import Json, as_logged, checked_floor
from edge.survey.history import XY

_MOTION_NOTES = {
    MOTION_REJECTED: "Steps are ignored: they disagree with Wi-Fi.",
    MOTION_STOPPED: "Steps are ignored: the sensors have stopped.",
}
# Anticlockwise from the x axis, which points right. Degrees would be mistaken for a bearing.
_SIDES = ("right", "top right", "top", "top left", "left", "bottom left", "bottom", "bottom right")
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
    """Returns an action's scale fields. `length` is the typed distance between the two ends."""
    if len(ends_px) != 2:
        raise InputError("tap two points on the picture")
    length_m = _metres("the length", length)
    if length_m is None or length_m <= 0:
        raise InputError("enter the length between the two points, in metres")
    (x0_px, y0_px), (x1_px, y1_px) = ends_px
    return {"length_px": math.hypot(x1_px - x0_px, y1_px - y0_px), "length_m": length_m}


def floor_text(floor: Floor) -> str:
    return floor_words(floor)


def place_text(xy_m: XY) -> str:
    x_m, y_m = xy_m
    return f"x\xa0{x_m:.1f}\xa0m, y\xa0{y_m:.1f}\xa0m"


def advice_text(fix: Fix) -> str:
    """Says how accurate the fix is, or why it is not `ok` and what to do."""
    words = fix_words(fix)
    parts = words.detail, words.next_step, _MOTION_NOTES.get(fix.motion or "")
    return " ".join(filter(None, parts))


def where_text(fix: Fix) -> str:
    """Gives the fix's floor, position and heading, as far as they are known."""
    parts = [fix_words(fix).floor]
    if fix.cov_m2:
        parts.append(place_text((fix.x_m or 0, fix.y_m or 0)))
        if fix.heading_rad is not None:
            side = _SIDES[round(fix.heading_rad / (math.pi / 4)) % len(_SIDES)]
            parts.append(f"facing the {side} of the map")
    return " · ".join(filter(None, parts))


def zone_text(fix: Fix) -> str:
    """Names the zone on one line, and hedges unless the fix is `ok`."""
    name = "".join(c if c.isprintable() else " " for c in fix.zone or "")
    return f"{_ZONE_WORDS.get(fix.status, 'Perhaps in')} {name}" if name else ""


def font_for(text: str) -> str:
    return _CJK_FONT if _CJK.search(text) and os.path.exists(_CJK_FONT) else "Roboto"
