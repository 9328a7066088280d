"""The names that people give to columns, and the units that those state."""

import functools
import re
from typing import Dict, List, Mapping, Optional, Sequence

from edge.logs.chosen import DEGREES, NAMES, UNITS, Chosen, column_text
from edge.logs.encoding import ODOMETRY
from edge.logs.table import Found, Table
from edge.scan import RANGE, RSS

_AXIS = "{0}m?|(pos|position|coord|coordinate|loc|location|pose|rp|ref|true|gt|map){0}m?|"
_AXIS += "{0}(pos|position|coord|coordinate|meters|metres)m?"
LONGITUDE, LATITUDE = "(gps)?(lon|lng|long|longitude)(deg)?", "(gps)?(lat|latitude)(deg)?"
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
# Patterns for a header's letters and digits, the surest first. Our own name beats them all.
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
    "x_m": (_AXIS.format("x") + "|ecoord|easting", LONGITUDE),
    "y_m": (_AXIS.format("y") + "|ncoord|northing", LATITUDE),
    "building": ("(building|bldg)(id|no|number|labels?)?", "buildingname"),
    "floor": ("floor(id|no|num|number|level|labels?)?", "floorname|storey|level(id|no|number)"),
    "location": ("(location|rp)(id|labels?)?", "(point|referencepoint)(id|name)?|locationname"),
    "run": ("(run|session|walk)(id|name)?",),
    "device": ("(device|phone)(id)?", "(device|phone)(name|model|type)|smartphone|did"),
    **{name: (name.replace("_", ""),) for name in ODOMETRY},
}
_MUST_BE_SURE = ("bssid", RSS, RANGE, "x_m", "y_m", "building", "floor")
_DEGREES = {"x_m": LONGITUDE, "y_m": LATITUDE}
_ANY = re.compile("|".join(pattern for known in _PATTERNS.values() for pattern in known))
_MICRO = dict.fromkeys([0xB5, 0x3BC], "u")
_MAX_LISTED = 12


@functools.lru_cache(maxsize=4096)
def bare(header: str) -> str:
    """`Pos_X (m)` becomes `posxm`."""
    return re.sub(r"[\W_]", "", header.lower().translate(_MICRO))


def words(header: str) -> List[str]:
    """`posX (m)` has `pos`, `x` and `m`."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header.translate(_MICRO))
    return re.findall(r"[^\W\d_]+", parted.lower())


def named_degrees(headers: Mapping[str, str], chosen: Chosen) -> bool:
    """Whether the file's x_m and y_m are said to be longitude and latitude."""
    return all(unit_of(axis, headers.get(axis, ""), chosen) == DEGREES for axis in _DEGREES)


def candidate_columns(header: Sequence[str], chosen: Chosen) -> Dict[str, List[int]]:
    """For each of our names that the header has, the columns with the best claim to it."""
    given, lower = chosen.columns, [text.strip().lower() for text in header]
    picked = {name: _picked(lower, name, column) for name, column in given.items() if column}
    taken = {at for columns in picked.values() for at in columns}
    free = {at: bare(text) for at, text in enumerate(lower) if at not in taken}
    known = {at: text for at, text in free.items() if _ANY.fullmatch(text)}
    claims: Dict[str, List[int]] = {}
    for name, patterns in _PATTERNS.items():
        if given.get(name) != "":
            ranks = [picked.get(name, [])]
            ranks += [[at for at in free if lower[at] == name]]
            ranks += [[at for at in known if re.fullmatch(p, known[at])] for p in patterns]
            claims[name] = next(filter(None, ranks), [])
    # Beside an RSS, a plain distance is more often computed from it than measured.
    if claims.get(RSS) == [] and claims.get(RANGE) == []:
        claims[RANGE] = [at for at in free if re.fullmatch("range|distancem?", free[at])]
    # Android calls the RSS `level`; other people call the floor that.
    unmeasured = claims.get("bssid") and not claims.get(RSS) and not claims.get(RANGE)
    level = RSS if unmeasured else "floor"
    if claims.get(level) == []:
        claims[level] = [at for at in free if free[at] == "level"]
    return {name: columns for name, columns in claims.items() if columns}


def _picked(lower: List[str], name: str, column: str) -> List[int]:
    """By its header, or else by its number. A number is meant for no other column of our own."""
    named = [at for at, text in enumerate(lower) if text == column]
    own = set(NAMES) - {name} if "time_s" in lower else ()
    return named or [
        at for at, text in enumerate(lower) if str(at + 1) == column and text not in own
    ]


def find_columns(table: Table, chosen: Chosen) -> Found:
    claims = candidate_columns(table.header, chosen)
    for name, (first, *others) in claims.items():
        one, other = table.header[first], table.header[(others or [first])[-1]]
        if others and one.lower() == other.lower():
            remedy = chosen.remedy(f"{name}={first + 1}")
            raise table.error(f"two columns are named {one!r}; give {remedy} to use the first")
        if others and name in _MUST_BE_SURE:
            remedy = chosen.remedy(f"{name}={column_text(one, first)}")
            raise table.error(
                f"both {one!r} and {other!r} could be {name}; give {remedy} to use the first"
            )
    return {name: columns[0] for name, columns in claims.items()}


def is_log_header(header: Sequence[str], chosen: Chosen) -> bool:
    claims = candidate_columns(header, chosen)
    return "bssid" in claims and (RSS in claims or RANGE in claims)


def stated_unit(name: str, header: str) -> Optional[str]:
    """`mm` for `Distance (mm)`, and `deg` for a longitude."""
    if name in _DEGREES and re.fullmatch(_DEGREES[name], bare(header)):
        return DEGREES
    # The s of `timestamps` is a plural's.
    glued = re.fullmatch(f"time(?:stamp)?(?!s$){_TIME_UNIT}", bare(header))
    bracketed = re.search(r"[(\[](\w+)[)\]]\W*$", header)
    last = bare(bracketed[1]) if bracketed else (glued and glued[1]) or "".join(words(header)[-1:])
    unit = next((unit for unit, word in _UNIT_WORDS.items() if re.fullmatch(word, last)), None)
    return unit if unit in UNITS.get(name, ()) else None


def unit_of(name: str, header: str, chosen: Chosen) -> Optional[str]:
    """A unit that the user gave for no one column does not overrule a header's."""
    choice, stated = chosen.get(name), stated_unit(name, header)
    if (
        choice
        and choice.unit
        and (choice.column.isdecimal() or bare(choice.column) == bare(header))
    ):
        return choice.unit
    return stated or (choice.unit if choice and not choice.column else None) or None


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(f"{name.strip()!r:.40}" for name in names[:_MAX_LISTED]) + more
