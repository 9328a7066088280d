"""The names that people give to columns, and what to say of a file with none that we know."""

import csv
import functools
import json
import re
from typing import Dict, List, Mapping, Optional, Sequence

from edge.errors import InputError
from edge.logs.encoding import ODOMETRY
from edge.scan import RANGE, RSS

Chosen = Mapping[str, str]  # our name to the file's header, or to "" for no column
Found = Dict[str, int]  # our name to the column's number

_AXIS = "{0}m?|(pos|position|coord|coordinate|loc|location|pose|rp|ref|true|gt|map){0}m?|"
_AXIS += "{0}(pos|position|coord|coordinate|meters|metres)m?"
LONGITUDE, LATITUDE = "(gps)?(lon|lng|long|longitude)(deg)?", "(gps)?(lat|latitude)(deg)?"
_TIME_UNIT = "(s|sec|secs|seconds|ms|millis|us|ns|utc)?"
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
    "z": (_AXIS.format("z"),),  # read only to see that floors are not being merged
}
NAMES = tuple(name for name in _PATTERNS if name != "z")
_SHORT = {"time": "time_s", "x": "x_m", "y": "y_m", "rss": RSS, "rssi": RSS, "range": RANGE}
_MUST_BE_SURE = ("bssid", RSS, RANGE, "x_m", "y_m", "building", "floor")
_TIME_UNITS = {"ms": 1e3, "millis": 1e3, "us": 1e6, "ns": 1e9}
_LENGTH_UNITS = {"mm": 1e3, "cm": 1e2}
_UNITS = {"time_s": _TIME_UNITS, RANGE: _LENGTH_UNITS, "range_std_m": _LENGTH_UNITS}
_ANY = re.compile("|".join(pattern for known in _PATTERNS.values() for pattern in known))
_MAX_LISTED = 12
NOT_UTF8 = "not UTF-8 text; save it as CSV UTF-8"


@functools.lru_cache(maxsize=4096)
def bare(header: str) -> str:
    """`Pos_X (m)` becomes `posxm`."""
    return re.sub(r"[\W_]", "", header.lower().replace("\u00b5", "u"))


def named_degrees(headers: Mapping[str, str]) -> bool:
    """Whether the file's names for x_m and y_m are longitude and latitude."""
    patterns = {"x_m": LONGITUDE, "y_m": LATITUDE}
    return all(re.fullmatch(patterns[axis], bare(headers.get(axis, ""))) for axis in patterns)


def parse_chosen(text: str) -> Dict[str, str]:
    """From `NAME=HEADER,...`."""
    chosen: Dict[str, str] = {}
    for pair in text.split(","):
        name, equals, header = (part.strip() for part in pair.partition("="))
        name = _SHORT.get(name.lower(), name.lower())
        if not equals or name not in NAMES:
            raise InputError(f"--columns: {pair!r} is not NAME=HEADER; names: {', '.join(NAMES)}")
        if name in chosen or (header and header.lower() in map(str.lower, chosen.values())):
            raise InputError(f"--columns: {pair!r} repeats a name or a header")
        chosen[name] = header
    return chosen


def candidates(header: Sequence[str], chosen: Optional[Chosen] = None) -> Dict[str, List[int]]:
    """For each of our names that the header has, the columns with the best claim to it."""
    given = {name: text.lower() for name, text in (chosen or {}).items()}
    lower = [text.strip().lower() for text in header]
    free = {at: bare(text) for at, text in enumerate(lower) if text not in given.values()}
    known = {at: text for at, text in free.items() if _ANY.fullmatch(text)}
    claims: Dict[str, List[int]] = {}
    for name, patterns in _PATTERNS.items():
        if given.get(name) != "":
            ranks = [[at for at, text in enumerate(lower) if text == given.get(name)]]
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


def find_columns(where: str, header: Sequence[str], chosen: Optional[Chosen] = None) -> Found:
    claims = candidates(header, chosen)
    for name, columns in claims.items():
        one, other = (header[at].strip() for at in (columns[0], columns[-1]))
        if len(columns) > 1 and one.lower() == other.lower():
            raise InputError(f"{where}: two columns are named {one.lower()!r}")
        if len(columns) > 1 and name in _MUST_BE_SURE:
            raise InputError(
                f"{where}: both {one!r} and {other!r} could be {name}; "
                f"rename one, or choose with --columns {name}=HEADER"
            )
    return {name: columns[0] for name, columns in claims.items()}


def is_log_header(header: Sequence[str], chosen: Optional[Chosen] = None) -> bool:
    claims = candidates(header, chosen)
    return "bssid" in claims and (RSS in claims or RANGE in claims)


def per_unit(name: str, header: str) -> float:
    """How many of the header's units make one of ours: 1000 for `Distance (mm)`."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", header.replace("\u00b5", "u"))
    return _UNITS.get(name, {}).get(words[-1].lower(), 1.0) if words else 1.0


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(f"{name.strip()!r:.40}" for name in names[:_MAX_LISTED]) + more


def what_is_seen(lines: Sequence[str]) -> str:
    """Describes the first lines of a file that has no header that we know."""
    lines = [line.strip() for line in lines if line.strip()]
    if not lines:
        return "it is empty, with no header"
    if re.search("[\0\ufffd\udc80-\udcff]", lines[0]):
        return f"it is {NOT_UTF8}"
    if lines[0][0] in "{[":
        try:
            return f"it holds JSON with the keys {listed(list(json.loads(lines[0]).keys()))}"
        except (ValueError, AttributeError, RecursionError):
            return f"it seems to hold JSON, and begins {lines[0]!r:.60}"
    if re.match(r"BSS [0-9a-f:]{17}", lines[0]):
        return "it holds the output of `iw scan`, which does not say where it was taken"
    rows = [row for mark in ",;\t" for row in csv.reader(lines[:1], delimiter=mark)]
    cells = max([*rows, lines[0].split()], key=len)
    if (
        len(cells) > 1
        and sum(bool(re.fullmatch(r"[-+\d., e]+", c)) for c in cells) > len(cells) / 2
    ):
        return f"it has {len(cells)} columns of values, with no header to name them"
    rows += [row for mark in ",;\t" for line in lines for row in csv.reader([line], delimiter=mark)]
    header = max(rows, key=lambda row: (len(candidates(row)), len(row) * (row in rows[:3])))
    if len(header) < 2:
        return f"it begins {lines[0]!r:.60}, which is no header of comma-separated columns"
    known = ", ".join(name for name in candidates(header) if name in NAMES)
    return f"its header has {listed(header)}" + (f", which give only {known}" if known else "")
