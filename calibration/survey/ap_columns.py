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
from edge.logs.headers import bare, candidate_columns, unit_of
from edge.logs.table import Table
from edge.logs.units import range_remedies
from edge.scan import ADDRESS_PATTERN, RANGE, RSS, ap_key

_AP = rf"((?:WAP|MAC|AP)[ _-]?\d+|{ADDRESS_PATTERN})"
_LENGTH = r"[ _]*(?:[(\[]?(?:[cm]?m|ft)[)\]]?)?"
_NAMED = (
    (RANGE, re.compile(rf"(.+?)[ _-]*(?:RTT|FTM){_LENGTH}", re.I)),
    (RANGE, re.compile(rf"{_AP}[ _-]*(?:range|dist|distance){_LENGTH}", re.I)),
    (RSS, re.compile(r"(.+?)[ _]*RSSI?[ _]*[(\[]dBm[)\]]", re.I)),
    (RSS, re.compile(_AP, re.I)),
)
_ADDRESS = re.compile(r"(?<![0-9a-f])(?:[0-9a-f]{2}[:._-]){5}[0-9a-f]{2}(?![:-]?[0-9a-f])", re.I)
_RSS_WORD = re.compile(r"(?<![a-z])(rssi?|dbm)(?![a-z])", re.I)
_DISTANCE = re.compile("dist", re.I)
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
    return found


def suggests_ap(name: str) -> bool:
    """Such as `RSSI_3`, or `Lobby 02:00:00:00:00:01`; but `rssi` alone is a log's column."""
    hinted = _ADDRESS.search(name) or _RSS_WORD.search(name)
    return (
        bool(hinted)
        and not _SUMMARY.fullmatch(name.lower())
        and RSS not in candidate_columns([name], Chosen())
    )


def ap_columns(table: Table, labels: Collection[int], chosen: Chosen) -> list[ApColumn]:
    """`labels` are the columns that are known to hold something else."""
    rest = {at: name for at, name in enumerate(table.header) if at not in labels}
    if not table.is_named:
        return _numbered_aps(_tallies(table, rest, ()))
    named = [one for one in named_aps(table.header) if one.at in rest]
    if RANGE not in chosen and any(one.quantity == RSS for one in named):
        # Beside an RSS, a plain distance is more often computed from it than measured.
        named = [one for one in named if one.quantity == RSS or not _DISTANCE.search(one.column)]
    found = [_with_unit(table, one, chosen) for one in named]
    for one in found:
        del rest[one.at]
    for name in filter(_RTT_WORD.search, rest.values()):
        cause = f"{name!r} is not understood; such columns are 'AP RTT(mm)', or in cm or m"
        raise table.error(cause)
    ranging = {bare(one.ap): one.ap for one in found if one.quantity == RANGE}
    hinted = {at for at, name in rest.items() if suggests_ap(name)}
    plain = {
        at for at, n in rest.items() if not _NO_AP.search(n.lower()) and not _RSS_WORD.search(n)
    }
    # Beside named APs, a column of fractions is more likely some other sensor's.
    tallies = _tallies(table, hinted | plain, whole=plain - hinted if found or hinted else ())
    found += [
        ApColumn(at, rest[at], _ap_name(rest[at], ranging), RSS)
        for at, t in tallies.items()
        if _is_dbm(t)
    ]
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
        if values and is_level(values[len(values) // 2]):  # a network's name, such as Lab_FTM
            return one._replace(ap=one.column, quantity=RSS)
        remedies = range_remedies(chosen, "", values[len(values) // 2] if values else 1)
        raise table.error(f"{one.column!r} states no unit; {remedies}")
    return one._replace(per_m=UNITS[RANGE][unit])


def _ap_name(header: str, ranging: dict[str, str]) -> str:
    """An address, where there is one, because that is what a live radio reports."""
    if ap := ranging.get(re.sub("rssi?|dbm", "", bare(header))):
        return ap  # however its level's header is spelt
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


def _tallies(
    table: Table, columns: Collection[int], whole: Collection[int]
) -> dict[int, collections.Counter[str]]:
    """How many of each column's cells are a level, a zero, another filler, or none of those."""
    tallies = {at: collections.Counter[str]() for at in sorted(columns)}
    for cells in table.blocks({}, {str(at): at for at in columns}) if columns else ():
        for at, tally in tallies.items():
            for value, count in _numbers(cells.columns[str(at)], cells.decimal_comma).items():
                level = is_level(value) and (at not in whole or value.is_integer())
                other = "zero" if value == 0 else "filler" if is_filler(value) else "other"
                tally["level" if level else other] += count
    return tallies


def _is_dbm(tally: collections.Counter[str]) -> bool:
    return tally["level"] > 4 * tally["other"]


def _numbered_aps(tallies: dict[int, collections.Counter[str]]) -> list[ApColumn]:
    """An AP keeps its number in a file that never heard another, or that has other labels."""
    zero_fills = any(tally["zero"] for tally in tallies.values() if _is_dbm(tally))
    aps = [
        at
        for at, tally in tallies.items()
        if _is_dbm(tally) or not (tally["other"] or (tally["zero"] and not zero_fills))
    ]
    numbered = enumerate(aps, 1)
    return [
        ApColumn(at, f"column {at + 1}", f"AP{n}", RSS)
        for n, at in numbered
        if _is_dbm(tallies[at])
    ]
