"""Checks what a program passes in, and turns it into a scan or motion."""

import contextlib
import itertools
import math
import os
from typing import Any, Dict, Iterable, List, Mapping, Optional, Sequence, SupportsFloat, Union

from edge.errors import InputError
from edge.scan import FULL, KINDS, MAX_ODOMETRY, MAX_RANGE_M, RANGING, Motion, Reading, Scan, ap_key

FilePath = Union[str, "os.PathLike[str]"]
ByAp = Mapping[str, Optional[SupportsFloat]]

# Times taken on different threads, or by a driver, may be out of order by this much.
CLOCK_SLACK_S = 1.0


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"no {name} is named {value!r:.40}; choose from {', '.join(choices)}")


def checked_time_s(value: object, name: str) -> float:
    time_s = _number(value, name)
    if time_s is None:
        raise InputError(f"{name} is {value}; expected a time in seconds")
    return time_s


def make_scan(
    time_s: float,
    rss_dbm: Optional[ByAp],
    ranges_m: Optional[ByAp],
    readings: Optional[Iterable[Reading]],
    kind: Optional[str],
) -> Optional[Scan]:
    """None if there was no scan, which differs from a scan that heard nothing."""
    levels, ranges = _by_ap(rss_dbm, "rss_dbm"), _by_ap(ranges_m, "ranges_m")
    heard = [Reading(time_s, ap, levels.get(ap), ranges.get(ap)) for ap in {**levels, **ranges}]
    if readings is not None:
        heard += [_checked_reading(reading, time_s) for reading in readings]
    heard_dbm = [reading.rss_dbm for reading in heard if reading.rss_dbm is not None]
    heard_m = [reading.range_m for reading in heard if reading.range_m is not None]
    _check_units(heard_dbm, heard_m)
    if kind is not None:
        check_choice("kind of scan", kind, KINDS)
    elif heard_dbm or (rss_dbm is not None and not heard_m):
        kind = FULL
    elif heard_m:
        kind = RANGING
    else:
        return None
    return Scan(max((reading.time_s for reading in heard), default=time_s), kind, heard)


def make_motion(time_s: float, odometry: Any) -> Motion:
    names = Motion._fields[1:4]
    values = []
    # A dictionary would give its keys, and a set would give any order.
    if not isinstance(odometry, (Mapping, set, str, bytes)):
        with contextlib.suppress(TypeError):
            values = list(itertools.islice(odometry, len(names) + 1))
    if len(values) != len(names):
        raise InputError(f"odometry is {odometry!r:.40}; expected ({', '.join(names)})")
    pose = []
    for name, value in zip(names, values):
        number = _number(value, f"odometry's {name}")
        if number is None or abs(number) >= MAX_ODOMETRY:
            raise InputError(
                f"odometry's {name} is {value}; expected a number within +/-{MAX_ODOMETRY:g}"
            )
        pose.append(number)
    return Motion(time_s, pose[0], pose[1], pose[2])


def _number(value: Any, name: str) -> Optional[float]:
    """None for "not measured"."""
    if value is None:
        return None
    try:
        if isinstance(value, (str, bytes, bool)):
            raise TypeError
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} is {value!r:.40}; expected a number") from None
    return number if math.isfinite(number) else None


def _ap(name: object) -> str:
    if not isinstance(name, str):
        raise InputError(f"{name!r:.40} is not an AP's name or address; expected a string")
    return ap_key(name)


def _by_ap(values: Optional[ByAp], name: str) -> Dict[str, float]:
    if values is None:
        return {}
    if not hasattr(values, "items"):
        raise InputError(f"{name} is a {type(values).__name__}; expected a dictionary by AP")
    numbers = ((_ap(ap), _number(value, f"{name}[{ap!r}]")) for ap, value in values.items())
    return {ap: number for ap, number in numbers if number is not None}


def _checked_reading(reading: object, now_s: float) -> Reading:
    if not isinstance(reading, Reading):
        raise InputError(f"readings holds {reading!r:.40}; expected a Reading")
    ap = _ap(reading.bssid)
    time_s = checked_time_s(reading.time_s, f"time_s of {ap!r}")
    if time_s > now_s + CLOCK_SLACK_S:
        raise InputError(
            f"the reading of {ap!r} is {time_s - now_s:g} s later than time_s; "
            "both must be in seconds, on one clock"
        )
    measured = zip(Reading._fields[2:], reading[2:])
    return Reading(time_s, ap, *(_number(value, f"{name} of {ap!r}") for name, value in measured))


def _check_units(levels_dbm: List[float], ranges_m: List[float]) -> None:
    """A wrong unit shows in the whole scan. An absurd value among sane ones counts as missing."""
    if levels_dbm and min(levels_dbm) >= 0 and max(levels_dbm) > 0:
        raise InputError(
            f"rss_dbm holds positive levels, such as {max(levels_dbm):g}; "
            "they must be in dBm, such as -61, and not in percent"
        )
    if 2 * sum(range_m >= MAX_RANGE_M for range_m in ranges_m) > len(ranges_m):
        raise InputError(
            f"ranges_m holds ranges such as {max(ranges_m):g}; "
            "they must be in metres, and not in millimetres (mm)"
        )
