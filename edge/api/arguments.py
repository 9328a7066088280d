"""Checks what a program passes in, and turns it into a scan, a motion or a hint."""

import contextlib
import itertools
import math
import os
from numbers import Integral
from typing import Any, Dict, Iterable, List, Mapping, Optional, Sequence, SupportsFloat, Union

from edge.bundle.archive import Bundle
from edge.errors import InputError
from edge.estimator.hint import MIN_DEVIATION_M, Hint
from edge.scan import FULL, KINDS, MAX_ODOMETRY, MAX_RANGE_M, RANGING, Motion, Reading, Scan
from edge.site import Floor

FilePath = Union[str, "os.PathLike[str]"]
ByAp = Mapping[str, Optional[SupportsFloat]]

# Times taken on different threads, or by a driver, may be out of order by this much.
CLOCK_SLACK_S = 1.0

_NOT_AN_AP = "{!r:.40} is not an AP's name or address; expected a string"
_PLAIN_NUMBERS = {float, int, type(None)}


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
    """Returns None if there was no scan, which differs from a scan that heard nothing."""
    levels, ranges = _by_ap(rss_dbm, "rss_dbm"), _by_ap(ranges_m, "ranges_m")
    heard = [Reading(time_s, ap, levels.get(ap), ranges.get(ap)) for ap in {**levels, **ranges}]
    if readings is not None:
        heard += _checked_readings(list(readings), time_s)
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
    names = "x_m", "y_m", "yaw_rad"
    values = []
    # A dictionary would give its keys, and a set would give any order.
    if not isinstance(odometry, (Mapping, set, str, bytes)):
        with contextlib.suppress(TypeError):
            values = list(itertools.islice(odometry, len(names) + 1))
    if len(values) != len(names):
        raise InputError(f"odometry is {odometry!r:.40}; expected ({', '.join(names)})")
    x_m, y_m, yaw_rad = map(_coordinate, values, (f"odometry's {name}" for name in names))
    return Motion(time_s, x_m, y_m, yaw_rad)


def make_hint(
    bundle: Bundle,
    x_m: object,
    y_m: object,
    heading_rad: object = None,
    floor: object = None,
    building: object = None,
    deviation_m: object = 1.0,
) -> Hint:
    """If the floor or the building is left out, the readings choose among those that match."""
    if bundle.heterognn and not bundle.heterognn.cells_m:
        raise InputError("this site has floors but no positions, so it takes no pose")
    place_m = complex(_coordinate(x_m, "x_m"), _coordinate(y_m, "y_m"))
    heading = None if heading_rad is None else _coordinate(heading_rad, "heading_rad")
    deviation = _coordinate(deviation_m, "deviation_m")
    if deviation < 0:
        raise InputError(f"deviation_m is {deviation:g}; expected 0 or more")
    label = Floor(_label(building, "building"), _label(floor, "floor"))
    floors = [at for at, one in enumerate(bundle.floors) if one.matches(label)]
    if not floors:
        raise InputError(f"the site has no {label}; it has {'; '.join(map(str, bundle.floors))}")
    return Hint(floors, place_m, heading, max(deviation, MIN_DEVIATION_M))


def _coordinate(value: object, name: str) -> float:
    number = _number(value, name)
    if number is None or abs(number) >= MAX_ODOMETRY:
        raise InputError(f"{name} is {value}; expected a number within +/-{MAX_ODOMETRY:g}")
    return number


def _label(value: object, name: str) -> Optional[str]:
    if value is not None and (isinstance(value, bool) or not isinstance(value, (str, Integral))):
        raise InputError(f"{name} is {value!r:.40}; expected the survey's label, as text")
    return None if value is None else str(value)


def _number(value: Any, name: str) -> Optional[float]:
    """Returns None for None, NaN and infinity, which mean "not measured"."""
    if value is None:
        return None
    try:
        if isinstance(value, (str, bytes, bool)):
            raise TypeError
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} is {value!r:.40}; expected a number") from None
    return number if math.isfinite(number) else None


def _numbers(values: Sequence[Any], name: str, aps: Sequence[str]) -> Sequence[Any]:
    """Applies `_number` to each AP's value. `name` is a format string that takes the AP."""
    # A scan may have hundreds of readings, so the usual case is checked for a whole column at once.
    with contextlib.suppress(OverflowError):
        if set(map(type, values)) <= _PLAIN_NUMBERS and math.isfinite(sum(filter(None, values))):
            return values
    return [_number(value, name.format(ap)) for ap, value in zip(aps, values)]


def _check_each(values: Sequence[Any], kind: type, message: str) -> None:
    """`message` is a format string that takes the first value of another type."""
    if not all(issubclass(one, kind) for one in set(map(type, values))):
        raise InputError(message.format(next(one for one in values if not isinstance(one, kind))))


def _by_ap(values: Optional[ByAp], name: str) -> Dict[str, float]:
    if values is None:
        return {}
    if not hasattr(values, "items"):
        raise InputError(f"{name} is a {type(values).__name__}; expected a dictionary by AP")
    items = list(values.items())
    aps, numbers = [ap for ap, _ in items], [number for _, number in items]
    _check_each(aps, str, _NOT_AN_AP)
    pairs = zip(aps, _numbers(numbers, name + "[{!r}]", aps))
    return {ap: number for ap, number in pairs if number is not None}


def _checked_readings(readings: List[Any], now_s: float) -> Iterable[Reading]:
    if not readings:
        return []
    _check_each(readings, Reading, "readings holds {!r:.40}; expected a Reading")
    columns = dict(zip(Reading._fields, zip(*readings)))
    aps = columns.pop("bssid")
    _check_each(aps, str, _NOT_AN_AP)
    times_s, *measured = (_numbers(one, name + " of {!r}", aps) for name, one in columns.items())
    if None in times_s:
        at = times_s.index(None)
        checked_time_s(readings[at].time_s, f"time_s of {aps[at]!r}")  # raises
    times_s = list(map(float, times_s))
    newest_s = max(times_s)
    if newest_s > now_s + CLOCK_SLACK_S:
        raise InputError(
            f"the reading of {aps[times_s.index(newest_s)]!r} is {newest_s - now_s:g} s later "
            "than time_s; both must be in seconds, on one clock"
        )
    return map(Reading._make, zip(times_s, aps, *measured))


def _check_units(levels_dbm: List[float], ranges_m: List[float]) -> None:
    """A wrong unit shows in the whole scan. One absurd value only counts as missing."""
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
