"""Explains why a table has no known header, and suggests the `--columns` that would read it."""

import math
import re
from typing import Collection, Dict, Iterable, List, Sequence

from edge.errors import InputError
from edge.logs.chosen import ChosenColumns, column_reference
from edge.logs.file_kinds import NOT_UTF8
from edge.logs.headers import candidate_columns, quoted_list, stated_unit
from edge.logs.table import ColumnIndex, Table, is_number, layouts_by_width
from edge.logs.times import is_date
from edge.scan import RANGE, RSS, is_address

_LOUDEST_DBM, _FAINTEST_DBM = -10, -120
_MAX_SPREAD_DEG = 0.05
# What the leftover numeric columns probably are, by how many there are.
_LIKELY_LABELS = {1: ["floor"], 2: ["x", "y"], 3: ["x", "y", "floor"]}


def unknown_table(
    name: str, layouts: Iterable[Table], chosen: ChosenColumns, expected: str
) -> InputError:
    """The error for a file in which no line is the header that `expected` describes."""
    layouts = [layout for layout in layouts if any(layout.header)]
    if not layouts:
        return InputError(f"{name}: is empty, with no header")
    if re.search("[\ufffd\udc80-\udcff]", "".join(layouts[0].header)):
        return InputError(f"{name}: is {NOT_UTF8}")
    lines = layouts_by_width(layouts)
    if not lines:
        seen = f"begins {layouts[0].header[0]!r:.60}, which is no header of columns"
        return InputError(f"{name}: {seen}; expected {expected}")
    table, *below = lines
    if table.has_header:
        seen = f"its header has {quoted_list(table.header)}"
        if candidate_columns(table.header, chosen):
            seen += f", which give only {', '.join(candidate_columns(table.header, chosen))}"
    else:
        seen = f"has {len(table.header)} columns of values, with no header to name them"
    guess = guess_columns(table, [line.header for line in below], chosen)
    if guess:
        return table.error(f"{seen}; give {chosen.remedy(guess)} if those are the right columns")
    return table.error(f"{seen}; expected {expected}")


def is_level(value: float) -> bool:
    return _FAINTEST_DBM < value <= _LOUDEST_DBM


def is_filler(value: float) -> bool:
    """Whether a table might write this value for an AP that was not heard."""
    return value in (0, 100) or value <= _FAINTEST_DBM


def guess_columns(table: Table, rows: Sequence[List[str]], chosen: ChosenColumns) -> str:
    """A value for `--columns`, guessed from the first rows. It is empty if they suggest none."""
    known = candidate_columns(table.header, chosen)
    claimed = {columns[0] for columns in known.values()}
    unknown = _UnknownColumns(rows, claimed)
    level_columns = len(unknown.levels) + (RSS in known)
    if "bssid" in known or unknown.addresses or (level_columns == 1 and unknown.texts):
        guess = _guess_log_columns(table, known, unknown)
        if "bssid" not in {*guess, *known} or not {"rssi", RSS, RANGE} & {*guess, *known}:
            return ""
        # A position repeats on each row of a scan, unlike a counter or a second clock.
        others = [
            at for at in unknown.others if at != guess.get("time") and _repeats(unknown.numbers[at])
        ]
        labels = _LIKELY_LABELS.get(len(others), []) if len(others) > 1 else []
    elif len(unknown.levels) > 1:
        guess, others = {}, unknown.others
        labels = _LIKELY_LABELS.get(len(others), [])
    else:
        return ""
    if not {"x_m", "y_m", "floor"} & set(known):
        guess.update(zip(labels, others))
    return ",".join(
        f"{name}={column_reference(table.header[at], at)}" for name, at in guess.items()
    )


class _UnknownColumns:
    """The positions of the columns whose headers are not known, sorted by what they hold."""

    def __init__(self, rows: Sequence[List[str]], claimed: Collection[int]) -> None:
        cells = {
            at: list(filter(None, column))
            for at, column in enumerate(zip(*rows))
            if at not in claimed
        }
        self.numbers = {
            at: [float(cell.replace(",", ".")) for cell in column]
            for at, column in cells.items()
            if column and all(is_number(c) and c.count(",") + c.count(".") < 2 for c in column)
        }
        self.levels = [at for at, values in self.numbers.items() if _are_levels(values)]
        self.others = [
            at
            for at, values in self.numbers.items()
            if at not in self.levels and set(values) - {100.0, -200.0}  # an AP that was never heard
        ]
        self.texts = [at for at in cells if at not in self.numbers and len(set(cells[at])) > 1]
        self.addresses = [at for at in self.texts if all(map(is_address, cells[at]))]
        self.dates = [at for at in self.texts if is_date(cells[at][0]) and at not in self.addresses]


def _guess_log_columns(
    table: Table, known: Collection[str], unknown: _UnknownColumns
) -> ColumnIndex:
    clocks = [at for at in unknown.others if _is_clock(unknown.numbers[at])]
    clocks.sort(key=lambda at: not stated_unit("time_s", table.header[at]))
    candidates: Dict[str, List[int]] = {}
    if "time_s" not in known:
        candidates["time"] = unknown.dates + clocks
    if "bssid" not in known:
        names = [at for at in unknown.texts if at not in unknown.dates]
        candidates["bssid"] = unknown.addresses or names
    if RSS not in known and RANGE not in known:
        candidates["rssi"] = unknown.levels
    return {name: columns[0] for name, columns in candidates.items() if columns}


def _are_levels(values: List[float]) -> bool:
    if max(values) - min(values) < _MAX_SPREAD_DEG and not values[0].is_integer():
        return False  # probably a western longitude
    return any(map(is_level, values)) and all(is_level(v) or is_filler(v) for v in values)


def _repeats(values: List[float]) -> bool:
    return len(set(values)) <= (len(values) + 1) / 2


def _is_clock(values: List[float]) -> bool:
    return values == sorted(values) and values[0] < values[-1] < math.inf
