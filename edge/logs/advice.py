"""What to say of a table with no header that we know, and the `--columns` that would read it."""

import math
import re
from typing import Dict, Iterable, List, Sequence

from edge.errors import InputError
from edge.logs.chosen import NAMES, Chosen, column_text
from edge.logs.file_kinds import NOT_UTF8
from edge.logs.headers import candidate_columns, listed, stated_unit
from edge.logs.table import Table, by_shape, is_number
from edge.logs.times import is_date
from edge.scan import RANGE, RSS, is_address

_LOUDEST_DBM, _FAINTEST_DBM = -10, -120
_MAX_SPREAD_DEG = 0.05


def unknown_table(name: str, ways: Iterable[Table], chosen: Chosen, expected: str) -> InputError:
    """`expected` describes the header that was looked for."""
    ways = [way for way in ways if any(way.header)]
    if not ways:
        return InputError(f"{name}: is empty, with no header")
    if re.search("[\ufffd\udc80-\udcff]", "".join(ways[0].header)):
        return InputError(f"{name}: is {NOT_UTF8}")
    lines = by_shape(ways)
    if not lines:
        seen = f"begins {ways[0].header[0]!r:.60}, which is no header of columns"
        return InputError(f"{name}: {seen}; expected {expected}")
    table, known = lines[0], candidate_columns(lines[0].header, chosen)
    if table.is_named:
        given = ", ".join(one for one in known if one in NAMES)
        seen = f"its header has {listed(table.header)}" + f", which give only {given}" * bool(given)
    else:
        seen = f"has {len(table.header)} columns of values, with no header to name them"
    guess = guess_columns(table, [way.header for way in lines[1:]], chosen)
    if guess:
        return table.error(f"{seen}; give {chosen.remedy(guess)} if those are the right columns")
    return table.error(f"{seen}; expected {expected}")


def is_level(value: float) -> bool:
    return _FAINTEST_DBM < value <= _LOUDEST_DBM


def is_filler(value: float) -> bool:
    return value in (0, 100) or value <= _FAINTEST_DBM


def guess_columns(table: Table, rows: Sequence[List[str]], chosen: Chosen) -> str:
    """From the first rows' values, for the user to judge. Empty if they suggest nothing."""
    known = candidate_columns(table.header, chosen)
    taken = {columns[0] for columns in known.values()}
    free = {at: [c for c in cells if c] for at, cells in enumerate(zip(*rows)) if at not in taken}
    numbers = {
        at: [float(cell.replace(",", ".")) for cell in cells]
        for at, cells in free.items()
        if cells and all(is_number(c) and c.count(",") + c.count(".") < 2 for c in cells)
    }
    levels = [at for at, values in numbers.items() if _are_levels(values)]
    texts = [at for at, cells in free.items() if at not in numbers and len(set(cells)) > 1]
    addresses = [at for at in texts if all(map(is_address, free[at]))]
    others = [at for at in numbers if at not in levels and set(numbers[at]) - {100.0, -200.0}]
    guess: Dict[str, int] = {}
    if "bssid" in known or addresses or (len(levels) + (RSS in known) == 1 and texts):
        clocks = [at for at in others if _is_clock(numbers[at])]
        clocks.sort(key=lambda at: not stated_unit("time_s", table.header[at]))
        dates = [at for at in texts if is_date(free[at][0]) and at not in addresses]
        names = addresses or [at for at in texts if at not in dates]
        guess.update(zip(["time"] * ("time_s" not in known), dates + clocks))
        guess.update(zip(["bssid"] * ("bssid" not in known), names))
        guess.update(zip(["rssi"] * (not {RSS, RANGE} & set(known)), levels))
        if "bssid" not in {*guess, *known} or not {"rssi", RSS, RANGE} & {*guess, *known}:
            return ""
        # A position stays for a whole scan, as a counter or a second clock does not.
        others = [at for at in others if at != guess.get("time") and _stays(numbers[at])]
        labels = ["x", "y", "floor"] if len(others) in (2, 3) else []
    elif len(levels) > 1:
        labels = {1: ["floor"], 2: ["x", "y"], 3: ["x", "y", "floor"]}.get(len(others), [])
    else:
        return ""
    if not {"x_m", "y_m", "floor"} & set(known):
        guess.update(zip(labels, others))
    return ",".join(f"{name}={column_text(table.header[at], at)}" for name, at in guess.items())


def _are_levels(values: List[float]) -> bool:
    if max(values) - min(values) < _MAX_SPREAD_DEG and not values[0].is_integer():
        return False  # a western longitude
    return any(map(is_level, values)) and all(is_level(v) or is_filler(v) for v in values)


def _stays(values: List[float]) -> bool:
    return len(set(values)) <= (len(values) + 1) / 2


def _is_clock(values: List[float]) -> bool:
    return values == sorted(values) and values[0] < values[-1] < math.inf
