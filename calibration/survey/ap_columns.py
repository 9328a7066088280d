"""Which columns of a table hold an AP's readings: by their names, or else by their values."""

import collections
import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from edge.logs.advice import is_filler, is_level
from edge.logs.cells import BAD_BYTE, plain_number
from edge.logs.chosen import UNITS, Chosen
from edge.logs.file_kinds import NOT_UTF8
from edge.logs.headers import candidates, unit_of
from edge.logs.table import Table
from edge.logs.units import range_remedies
from edge.scan import ADDRESS_PATTERN, RANGE, RSS, ap_key

_NAMED = (
    (
        RANGE,
        re.compile(
            r"(.+?)(?:[ _-]*(?:RTT|FTM)|[ _-]+(?:range|dist|distance))[ _]*(?:[(\[]?[cm]?m[)\]]?)?",
            re.I,
        ),
    ),
    (RSS, re.compile(r"(.+?)[ _]*RSSI?[ _]*[(\[]dBm[)\]]", re.I)),
    (RSS, re.compile(rf"((?:WAP|MAC|AP)[ _-]?\d+|{ADDRESS_PATTERN})", re.I)),
)
_ADDRESS = re.compile(r"(?<![0-9a-f])(?:[0-9a-f]{2}[:._-]){5}[0-9a-f]{2}(?![:-]?[0-9a-f])", re.I)
_RSS_WORD = re.compile(r"(?<![a-z])(rssi?|dbm)(?![a-z])", re.I)
_RTT_WORD = re.compile(r"(?<![a-z])rtt(?![a-z])", re.I)
# Other things that a survey records, some of which can look like dBm.
_NO_AP = re.compile(
    r"^(mag|acc(el)?[^a-z]|gyr|ori|odom|grav|gps|los |sample|noise|temp|unnamed|$)|"
    r"azimuth|heading|yaw|pitch|angle|position|coord|^(roll|alt|altitude|lat|lon|lng|long)$|"
    r"itude$|level$|floor$|(^|[^a-z])[xyz]([^a-z]|$)|^.[xyz]$|(space|user|scene|phone)_?id$"
)
_SUMMARY = re.compile(
    r"(mean|avg|average|max|min|best|median|strongest)?[ _]?rssi?[ _]?(?(1)|(mean|avg|max|min))"
)


class ApColumn(NamedTuple):
    at: int  # its place in the header
    column: str  # its header
    ap: str
    quantity: str
    per_m: float = 1.0  # of a range


def named_aps(header: list[str]) -> list[ApColumn]:
    found = []
    for at, name in enumerate(header):
        for quantity, pattern in _NAMED:
            if match := pattern.fullmatch(name):
                found.append(ApColumn(at, name, match[1], quantity))
                break
    # Such as "total distance", unless other columns are of the same AP or of the same kind.
    aps, ranges = [one.ap for one in found], sum(one.quantity == RANGE for one in found)
    return [
        one
        for one in found
        if one.quantity == RSS
        or _RTT_WORD.search(one.column)
        or ranges > 2
        or aps.count(one.ap) > 1
    ]


def suggests_ap(name: str) -> bool:
    """Such as `RSSI_3`, or `Lobby 02:00:00:00:00:01`; but `rssi` alone is a log's column."""
    hinted = _ADDRESS.search(name) or _RSS_WORD.search(name)
    return (
        bool(hinted)
        and not _SUMMARY.fullmatch(name.lower())
        and RSS not in candidates([name], Chosen())
    )


def ap_columns(table: Table, labels: Collection[int], chosen: Chosen) -> list[ApColumn]:
    """`labels` are the columns that are known to hold something else."""
    rest = {at: name for at, name in enumerate(table.header) if at not in labels}
    if not table.is_named:  # so that a file without the labels has the same APs
        names = {at: f"AP{number}" for number, at in enumerate(rest, 1)}
        return [ApColumn(at, f"column {at + 1}", names[at], RSS) for at in _in_dbm(table, rest, ())]
    found = [_with_unit(table, one, chosen) for one in named_aps(table.header) if one.at in rest]
    for one in found:
        del rest[one.at]
    for name in filter(_RTT_WORD.search, rest.values()):
        cause = f"{name!r} is not understood; such columns are 'AP RTT(mm)', or in cm or m"
        raise table.error(cause)
    hinted = {at for at, name in rest.items() if suggests_ap(name)}
    plain = {
        at for at, n in rest.items() if not _NO_AP.search(n.lower()) and not _RSS_WORD.search(n)
    }
    # Beside named APs, a column of fractions is more likely some other sensor's.
    in_dbm = _in_dbm(table, hinted | plain, whole=plain - hinted if found or hinted else ())
    found += [ApColumn(at, rest[at], _ap_name(rest[at]), RSS) for at in in_dbm]
    seen: dict[tuple[str, str], ApColumn] = {}
    for one in found:
        if BAD_BYTE.search(one.ap):
            raise table.error(f"{one.ap!r} is {NOT_UTF8}")
        if (other := seen.setdefault((ap_key(one.ap), one.quantity), one)) != one:
            raise table.error(f"the columns {other.column!r} and {one.column!r} are the same AP")
    return found


def _with_unit(table: Table, one: ApColumn, chosen: Chosen) -> ApColumn:
    if one.quantity != RANGE:
        return one
    if not (unit := unit_of(RANGE, one.column, chosen)):
        cells = next(table.blocks({RANGE: one.at}), None)
        values = sorted(
            _numbers(cells.columns[RANGE], cells.decimal_comma).elements() if cells else ()
        )
        remedies = range_remedies(chosen, "", values[len(values) // 2] if values else 1)
        raise table.error(f"{one.column!r} states no unit; {remedies}")
    return one._replace(per_m=UNITS[RANGE][unit])


def _ap_name(header: str) -> str:
    """An address, where there is one, because that is what a live radio reports."""
    if match := _ADDRESS.search(header):
        return match[0].replace("_", ":")
    return re.sub(r"(?<=\w)[ _-]+rssi?$", "", header, flags=re.I)


def _numbers(texts: Collection[str], decimal_comma: bool) -> collections.Counter[float]:
    """Text counts as 1, which is no level."""
    numbers = collections.Counter[float]()
    for text, count in collections.Counter(texts).items():
        value = 1.0
        with suppress(ValueError):
            value = plain_number(text, decimal_comma)
        numbers[value] += count * (value == value)
    return +numbers


def _in_dbm(table: Table, columns: Collection[int], whole: Collection[int]) -> list[int]:
    """Those in which nearly every cell is a level or a filler."""
    levels, others = dict.fromkeys(columns, 0), dict.fromkeys(columns, 0)
    for cells in table.blocks({}, {str(at): at for at in columns}) if columns else ():
        for at in columns:
            for value, count in _numbers(cells.columns[str(at)], cells.decimal_comma).items():
                level = is_level(value) and (at not in whole or value.is_integer())
                levels[at] += count * level
                others[at] += count * (not level and not is_filler(value))
    return [at for at in sorted(columns) if levels[at] > 4 * others[at]]
