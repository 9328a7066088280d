"""Describes a fix in words, for a user who has not read the manual."""

from typing import NamedTuple, Optional

from edge import fix as fixes
from edge.display.shapes import reach_m
from edge.fix import Fix
from edge.site import Floor

STATUS_WORDS = {
    fixes.OK: "Located",
    fixes.DEGRADED: "Not sure",
    fixes.STALE: "Out of date",
    fixes.NO_FIX: "No position",
}
# For any other code the fix's own `reason` is shown, since it names the AP or the radio's fault.
_CODE_WORDS = {
    fixes.NO_READINGS: "Waiting for the first Wi-Fi scan.",
    fixes.NO_KNOWN_AP: "None of this site's access points can be heard.",
    fixes.FEW_APS: "Too few of this site's access points can be heard.",
    fixes.FAINT_APS: "This site's access points are all very faint here.",
    fixes.FLOOR_UNCERTAIN: "The floor is in doubt, or has just changed.",
    fixes.POSITION_UNCERTAIN: "The signals do not pin the position down.",
    fixes.REPLACED_APS: "Access points here seem to have been replaced.",
    fixes.DEVICE_OFFSET: "Still adjusting to this device, or outside the surveyed area.",
    fixes.ELSEWHERE: "This seems to be outside the surveyed area.",
}

_NEXT_STEPS = {
    fixes.NO_READINGS: "If none comes within a minute, check that Wi-Fi is on.",
    fixes.SILENCE: "Check that Wi-Fi is on. On Linux, wifiloc doctor tests the radio.",
    fixes.RADIO_OUTAGE: "Positions return once the radio works again.",
    fixes.STOPPED: "Start locating again.",
    fixes.NO_KNOWN_AP: "Check that this bundle is this site's, or go into the surveyed area.",
    fixes.UNSUPPORTED_READINGS: "Use a radio like the survey's, or survey again with this one.",
    fixes.FEW_APS: "Move towards the surveyed area. If this is in it, check its access points.",
    fixes.FAINT_APS: "Move towards the surveyed area, or check the antenna.",
    fixes.FLOOR_UNCERTAIN: "Move a few metres away from stairs and lifts.",
    fixes.POSITION_UNCERTAIN: "Wait for more scans. If it is always so here, survey more here.",
    fixes.FAULTY_AP: "If it has been moved, record a walk, and run wifiloc update.",
    fixes.REPLACED_APS: "Record a walk here, and run wifiloc update.",
    fixes.DEVICE_OFFSET: "Walk about the surveyed area for a minute, or run wifiloc calibrate.",
    fixes.ELSEWHERE: "Go back to the surveyed area, or survey here and run wifiloc update.",
    fixes.WRONG_YAW: "Make the odometry's yaw anticlockwise, and in radians.",
    fixes.UNCONFIRMED_POSE: "Wait for a Wi-Fi scan to confirm this position.",
}


class FixWords(NamedTuple):
    """The texts with which a screen shows a fix."""

    status: str
    floor: str  # empty where the site names none
    detail: str  # why the fix is not `ok`, or else its accuracy
    next_step: str  # empty if the fix is `ok`


def floor_words(floor: Floor) -> str:
    """A title such as "Floor 2", or "The site" if the floor has no labels."""
    return _capitalised(str(floor))


def fix_words(fix: Fix) -> FixWords:
    detail = _CODE_WORDS.get(fix.code or "") or sentence(fix.reason)
    if not detail and fix.cov_m2:
        within_m = reach_m(fix.cov_m2)
        decimals = 1 if within_m < 10 else 0
        detail = f"Probably within {within_m:.{decimals}f} m."
    floor = floor_words(Floor(fix.building, fix.floor)) if fix.building or fix.floor else ""
    return FixWords(STATUS_WORDS[fix.status], floor, detail, _NEXT_STEPS.get(fix.code or "", ""))


def _capitalised(text: str) -> str:
    """Capitalises the first word, unless it may be a name such as an AP's address."""
    return text[:1].upper() + text[1:] if text.split(" ")[0].isalpha() else text


def sentence(message: Optional[str]) -> str:
    """Gives a message a capital letter and a full stop."""
    if not message:
        return ""
    return _capitalised(message if message.endswith((".", "?", "!")) else message + ".")
