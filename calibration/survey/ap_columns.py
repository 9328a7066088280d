"""Finds the columns of a wide table that hold APs' readings, by their headers or their values."""

import collections
import math
import re
import statistics
from collections.abc import Collection
from typing import NamedTuple

from edge.logs.advice import is_filler, is_level
from edge.logs.cells import BAD_BYTE, parse_number
from edge.logs.chosen import UNITS, ChosenColumns
from edge.logs.file_kinds import NOT_UTF8
from edge.logs.headers import candidate_columns, column_unit, squashed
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
# A statistic over all APs, such as mean_rssi or rssi_max.
_SUMMARY = re.compile(
    r"(mean|avg|average|max|min|best|median|strongest)?[ _]?rssi?[ _]?(?(1)|(mean|avg|max|min))"
)


class ApColumn(NamedTuple):
    """A column of one AP's levels or ranges."""

    at: int  # its position in the header
    header: str
    ap: str
    quantity: str  # RSS or RANGE
    per_m: float = 1.0  # how many of a range's units make one metre


class _CellCounts(NamedTuple):
    """How many of a column's cells hold each kind of value. Other fillers are not counted."""

    levels: int = 0
    zeros: int = 0
    others: int = 0

    @property
    def is_dbm(self) -> bool:
        return self.levels > 4 * self.others


def named_aps(header: list[str]) -> list[ApColumn]:
    """The columns whose header alone shows that they are an AP's."""
    found = []
    for at, name in enumerate(header):
        for quantity, pattern in _NAMED:
            if match := pattern.fullmatch(name):
                found.append(ApColumn(at, name, match[1], quantity))
                break
    return found


def suggests_ap(name: str) -> bool:
    """True of `RSSI_3` or `Lobby 02:00:00:00:00:01`, but not of a log's plain `rssi`."""
    hinted = _ADDRESS.search(name) or _RSS_WORD.search(name)
    return (
        bool(hinted)
        and not _SUMMARY.fullmatch(name.lower())
        and RSS not in candidate_columns([name], ChosenColumns())
    )


def ap_columns(table: Table, labels: Collection[int], chosen: ChosenColumns) -> list[ApColumn]:
    """`labels` are the positions of the columns that are known to hold something else."""
    rest = {at: name for at, name in enumerate(table.header) if at not in labels}
    if not table.has_header:
        return _numbered_aps(_count_cells(table, rest, whole_only=()))
    named = [one for one in named_aps(table.header) if one.at in rest]
    if RANGE not in chosen and any(one.quantity == RSS for one in named):
        # Beside an RSS, a plain distance is more often computed from it than measured.
        named = [one for one in named if one.quantity == RSS or not _DISTANCE.search(one.header)]
    named = [_with_unit(table, one, chosen) if one.quantity == RANGE else one for one in named]
    for one in named:
        del rest[one.at]
    if name := next(filter(_RTT_WORD.search, rest.values()), None):
        cause = f"{name!r} is not understood; such columns are 'AP RTT(mm)', or in cm or m"
        raise table.error(cause)
    found = named + _aps_by_values(table, rest, named)
    seen: dict[tuple[str, str], ApColumn] = {}
    for one in found:
        if BAD_BYTE.search(one.ap):
            raise table.error(f"{one.ap!r} is {NOT_UTF8}")
        if (other := seen.setdefault((ap_key(one.ap), one.quantity), one)) != one:
            raise table.error(f"the columns {other.header!r} and {one.header!r} are the same AP")
    return found


def _with_unit(table: Table, column: ApColumn, chosen: ChosenColumns) -> ApColumn:
    """Gives a column of ranges its unit, or refuses it if nothing states one."""
    if unit := column_unit(RANGE, column.header, chosen):
        return column._replace(per_m=UNITS[RANGE][unit])
    cells = next(table.blocks({RANGE: column.at}), None)
    values = list(_numbers(cells.columns[RANGE], cells.decimal_comma).elements()) if cells else []
    typical = statistics.median_high(values or [1.0])
    if is_level(typical):  # the header is a network's name, such as Lab_FTM
        return column._replace(ap=column.header, quantity=RSS)
    raise table.error(f"{column.header!r} states no unit; {range_remedies(chosen, '', typical)}")


def _aps_by_values(table: Table, rest: dict[int, str], named: list[ApColumn]) -> list[ApColumn]:
    """Those of the `rest` of the columns whose values are levels."""
    hinted = {at for at, name in rest.items() if suggests_ap(name)}
    possible = {
        at
        for at, name in rest.items()
        if not _NO_AP.search(name.lower()) and not _RSS_WORD.search(name)
    }
    # Beside named APs, a column of fractions is more likely another sensor's.
    counts = _count_cells(table, hinted | possible, possible - hinted if named or hinted else ())
    ranging_aps = {squashed(one.ap): one.ap for one in named if one.quantity == RANGE}
    return [
        ApColumn(at, rest[at], _ap_name(rest[at], ranging_aps), RSS)
        for at in counts
        if counts[at].is_dbm
    ]


def _ap_name(header: str, ranging_aps: dict[str, str]) -> str:
    """The name in the AP's range column, else the address that a radio reports, else the header."""
    if ap := ranging_aps.get(re.sub("rssi?|dbm", "", squashed(header))):
        return ap
    if match := _ADDRESS.search(header):
        return match[0].replace("_", ":")
    return re.sub(r"(?<=\w)[ _-]+rssi?$", "", header, flags=re.I)


def _numbers(texts: Collection[str], decimal_comma: bool) -> collections.Counter[float]:
    """Counts each value in a column, apart from missing ones."""
    numbers = collections.Counter[float]()
    for text, count in collections.Counter(texts).items():
        try:
            value = parse_number(text, decimal_comma)
        except ValueError:
            value = 1.0  # like text, this is neither a level nor a filler
        if not math.isnan(value):
            numbers[value] += count
    return numbers


def _count_cells(
    table: Table, columns: Collection[int], whole_only: Collection[int]
) -> dict[int, _CellCounts]:
    """Reads the whole table. In the `whole_only` columns, a fraction is not a level."""
    counts = {at: collections.Counter[str]() for at in sorted(columns)}
    for cells in table.blocks({}, {str(at): at for at in columns}) if columns else ():
        for at, kinds in counts.items():
            for value, count in _numbers(cells.columns[str(at)], cells.decimal_comma).items():
                if is_level(value) and (at not in whole_only or value.is_integer()):
                    kinds["levels"] += count
                elif value == 0:
                    kinds["zeros"] += count
                elif not is_filler(value):
                    kinds["others"] += count
    return {at: _CellCounts(**kinds) for at, kinds in counts.items()}


def _numbered_aps(counts: dict[int, _CellCounts]) -> list[ApColumn]:
    """Names the APs of a table without a header AP1, AP2 and so on.

    A column of fillers takes a number too, so that the numbers agree between files.
    """
    zero_is_filler = any(one.zeros for one in counts.values() if one.is_dbm)
    aps = [
        at
        for at, one in counts.items()
        if one.is_dbm or (not one.others and (zero_is_filler or not one.zeros))
    ]
    return [
        ApColumn(at, f"column {at + 1}", f"AP{number}", RSS)
        for number, at in enumerate(aps, 1)
        if counts[at].is_dbm
    ]
