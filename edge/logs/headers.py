"""Recognises a table's columns, and their units, by the headers that people give them."""

import functools
import re
from typing import Dict, List, Mapping, Optional, Sequence

from edge.logs.chosen import DEGREES, KNOWN_COLUMNS, UNITS, ChosenColumns, column_reference
from edge.logs.encoding import ODOMETRY
from edge.logs.table import ColumnIndex, Table
from edge.scan import RANGE, RSS

_AXIS = "{0}m?|(pos|position|coord|coordinate|loc|location|pose|rp|ref|true|gt|map){0}m?|"
_AXIS += "{0}(pos|position|coord|coordinate|meters|metres)m?"
_LONGITUDE, _LATITUDE = "(gps)?(lon|lng|long|longitude)(deg)?", "(gps)?(lat|latitude)(deg)?"
_UNIT_WORDS = {
    "s": "s|secs?|seconds",
    "ms": "ms|msecs?|millis|milliseconds",
    "us": "us|usecs?|micros|microseconds",
    "ns": "ns|nsecs?|nanos|nanoseconds",
    "min": "mins?|minutes",
    "m": "m|meters|metres",
    "cm": "cm",
    "mm": "mm",
    "ft": "ft|feet",
}
_TIME_UNIT = f"({'|'.join(_UNIT_WORDS[unit] for unit in UNITS['time_s'])}|utc)?"
# Each column's patterns for a `squashed` header, the best first. wifiloc's own name beats them all.
_PATTERNS = {
    "time_s": (
        "(meas|measurement|scan|unix|epoch|wall)?(timestamp|datetime)" + _TIME_UNIT,
        "(scan|unix|epoch|wall)?time" + _TIME_UNIT,
        "(t|ts|epoch|stamp)" + _TIME_UNIT,
    ),
    "scan": ("(scan|fingerprint)(id|no|num|number|index|idx)",),
    "kind": (),
    "bssid": ("(wifi|ap)?bss?id", "(ap|wifi)?mac(addr|address|id)?", "(ap|accesspoint)(id|name)?"),
    RSS: ("(wifi|ap)?rssi?(dbm|value|level)?", "signal(strength|level)?(dbm)?|(level|power)?dbm"),
    RANGE: ("(est|rtt|ftm)?(range|distance)mm|rttmm", "(est|rtt|ftm)?range[cm]?m"),
    "range_std_m": ("(range|distance)?std(dev)?[cm]?m",),
    "freq_mhz": ("freq(uency)?(mhz)?",),
    "x_m": (_AXIS.format("x") + "|ecoord|easting", _LONGITUDE),
    "y_m": (_AXIS.format("y") + "|ncoord|northing", _LATITUDE),
    "building": ("(building|bldg)(id|no|number|labels?)?", "buildingname"),
    "floor": ("floor(id|no|num|number|level|labels?)?", "floorname|storey|level(id|no|number)"),
    "location": ("(location|rp)(id|labels?)?", "(point|referencepoint)(id|name)?|locationname"),
    "run": ("(run|session|walk)(id|name)?",),
    "device": ("(device|phone)(id)?", "(device|phone)(name|model|type)|smartphone|did"),
    **{name: (name.replace("_", ""),) for name in ODOMETRY},
}
# If two headers match one of these equally well, the user must choose.
_NEVER_GUESSED = ("bssid", RSS, RANGE, "x_m", "y_m", "building", "floor")
_DEGREES = {"x_m": _LONGITUDE, "y_m": _LATITUDE}
_ANY = re.compile("|".join(pattern for known in _PATTERNS.values() for pattern in known))
_MICRO = str.maketrans("\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}", "uu")
_MAX_LISTED = 12


@functools.lru_cache(maxsize=4096)
def squashed(header: str) -> str:
    """`Pos_X (m)` becomes `posxm`."""
    return re.sub(r"[\W_]", "", header.lower().translate(_MICRO))


def header_words(header: str) -> List[str]:
    """`posX (m)` becomes `pos`, `x` and `m`."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header.translate(_MICRO))
    return re.findall(r"[^\W\d_]+", parted.lower())


def named_degrees(headers: Mapping[str, str], chosen: ChosenColumns) -> bool:
    """Whether the headers or the user say that x_m and y_m are longitude and latitude."""
    return all(column_unit(axis, headers.get(axis, ""), chosen) == DEGREES for axis in _DEGREES)


def candidate_columns(header: Sequence[str], chosen: ChosenColumns) -> Dict[str, List[int]]:
    """For each of wifiloc's names that the header has, the columns that match it best."""
    given, lower = chosen.columns, [text.strip().lower() for text in header]
    picked = {
        name: _chosen_columns(lower, name, column) for name, column in given.items() if column
    }
    taken = {at for columns in picked.values() for at in columns}
    free = {at: squashed(text) for at, text in enumerate(lower) if at not in taken}
    known = {at: text for at, text in free.items() if _ANY.fullmatch(text)}
    best: Dict[str, List[int]] = {}
    for name, patterns in _PATTERNS.items():
        if given.get(name) != "":
            matches = [picked.get(name, []), [at for at in free if lower[at] == name]]
            matches += [[at for at in known if re.fullmatch(p, known[at])] for p in patterns]
            best[name] = next(filter(None, matches), [])
    # Beside an RSS, a plain distance is more often computed from it than measured.
    if best.get(RSS) == [] and best.get(RANGE) == []:
        best[RANGE] = [at for at in free if re.fullmatch("range|distancem?", free[at])]
    # `level` is Android's word for the RSS, and other people's word for the floor.
    lacks_readings = best.get("bssid") and not best.get(RSS) and not best.get(RANGE)
    level = RSS if lacks_readings else "floor"
    if best.get(level) == []:
        best[level] = [at for at in free if free[at] == "level"]
    return {name: columns for name, columns in best.items() if columns}


def _chosen_columns(lower: List[str], name: str, choice: str) -> List[int]:
    """The columns whose header is `choice`, or else the column with that number."""
    named = [at for at, text in enumerate(lower) if text == choice]
    # The option applies to all files, so a number must not override wifiloc's own header.
    reserved = set(KNOWN_COLUMNS) - {name} if "time_s" in lower else ()
    return named or [
        at for at, text in enumerate(lower) if str(at + 1) == choice and text not in reserved
    ]


def find_columns(table: Table, chosen: ChosenColumns) -> ColumnIndex:
    """Refuses a header in which the choice of a column would be a guess."""
    candidates = candidate_columns(table.header, chosen)
    for name, (first, *others) in candidates.items():
        if not others:
            continue
        one, other = table.header[first], table.header[others[-1]]
        if one.lower() == other.lower():
            remedy = chosen.remedy(f"{name}={first + 1}")
            raise table.error(f"two columns are named {one!r}; give {remedy} to use the first")
        if name in _NEVER_GUESSED:
            remedy = chosen.remedy(f"{name}={column_reference(one, first)}")
            raise table.error(
                f"both {one!r} and {other!r} could be {name}; give {remedy} to use the first"
            )
    return {name: columns[0] for name, columns in candidates.items()}


def is_log_header(header: Sequence[str], chosen: ChosenColumns) -> bool:
    found = candidate_columns(header, chosen)
    return "bssid" in found and (RSS in found or RANGE in found)


def stated_unit(name: str, header: str) -> Optional[str]:
    """The unit that a header states: `mm` for `Distance (mm)`, and `deg` for `longitude`."""
    if name in _DEGREES and re.fullmatch(_DEGREES[name], squashed(header)):
        return DEGREES
    bracketed = re.search(r"[(\[](\w+)[)\]]\W*$", header)
    # This matches `timems`, but not `timestamps`, whose s is a plural.
    attached = re.fullmatch(f"time(?:stamp)?(?!s$){_TIME_UNIT}", squashed(header))
    if bracketed:
        word = squashed(bracketed[1])
    elif attached and attached[1]:
        word = attached[1]
    else:
        word = "".join(header_words(header)[-1:])
    units = (unit for unit, spellings in _UNIT_WORDS.items() if re.fullmatch(spellings, word))
    return next((unit for unit in units if unit in UNITS.get(name, ())), None)


def column_unit(name: str, header: str, chosen: ChosenColumns) -> Optional[str]:
    """The unit that the user gave for this column, else its header's, else the user's default."""
    choice, stated = chosen.get(name), stated_unit(name, header)
    if not choice or not choice.unit:
        return stated
    if choice.column.isdecimal() or squashed(choice.column) == squashed(header):
        return choice.unit
    return stated if choice.column else stated or choice.unit


def quoted_list(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(f"{name.strip()!r:.40}" for name in names[:_MAX_LISTED]) + more
