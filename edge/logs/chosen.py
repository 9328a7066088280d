"""Parses `--columns`, by which the user says which of a file's columns is which, and its unit."""

import shlex
from typing import Dict, NamedTuple

from edge.errors import InputError
from edge.logs.encoding import COLUMNS, ODOMETRY
from edge.scan import RANGE, RSS

DEGREES = "deg"
_LENGTHS = {"m": 1.0, "cm": 1e2, "mm": 1e3, "ft": 1 / 0.3048}
# For each column, how many of each unit make one second or one metre.
UNITS = {
    "time_s": {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9, "min": 1 / 60},
    RANGE: _LENGTHS,
    "range_std_m": _LENGTHS,
    "x_m": {**_LENGTHS, DEGREES: 1.0},
    "y_m": {**_LENGTHS, DEGREES: 1.0},
}
CM_PER_M = 100  # lengths in centimetres or a finer unit are whole numbers in most files
KNOWN_COLUMNS = (*COLUMNS, "location", *ODOMETRY)
_SHORT = {"time": "time_s", "x": "x_m", "y": "y_m", "rssi": RSS, "range": RANGE}
_IN_DEGREES = {"lon": "x_m", "lat": "y_m", "longitude": "x_m", "latitude": "y_m"}
_ALIASES = {**_SHORT, **_IN_DEGREES, "rss": RSS}


class ColumnChoice(NamedTuple):
    """One `NAME=COLUMN:UNIT` of the option."""

    column: str  # a header, a column number from 1, or ""
    unit: str
    text: str  # the whole of it, as the user wrote it


class ChosenColumns(Dict[str, ColumnChoice]):
    """The value of `--columns`, keyed by wifiloc's name for each column."""

    command_has_option = True

    @property
    def columns(self) -> Dict[str, str]:
        """Each chosen column in lower case, or "" for "use none". A bare unit chooses nothing."""
        return {name: c.column.lower() for name, c in self.items() if c.column or not c.unit}

    def remedy(self, more: str) -> str:
        """The option with `more` added, to follow "give" in a message.

        Put a space after it, and no punctuation, so that the user can copy it.
        """
        merged = {**self, **parse_chosen(more)}
        option = f"--columns {shlex.quote(','.join(choice.text for choice in merged.values()))}"
        return option if self.command_has_option else f"the file to wifiloc convert with {option}"


class NoColumnsOption(ChosenColumns):
    """Stands in for the option in a device's commands, whose messages point to `convert`."""

    command_has_option = False


def parse_chosen(text: str) -> ChosenColumns:
    """Parses `NAME=COLUMN:UNIT,...`."""
    chosen = ChosenColumns()
    for pair in filter(None, map(str.strip, text.split(","))):
        word, equals, column = (part.strip() for part in pair.partition("="))
        name = _ALIASES.get(word.lower(), word.lower())
        if not equals or name not in KNOWN_COLUMNS:
            others = [name for name in KNOWN_COLUMNS if name not in _SHORT.values()]
            names = ", ".join([*_SHORT, "lat", "lon", *others])
            raise InputError(f"--columns: {pair!r} is not NAME=HEADER; names: {names}")
        header, colon, unit = (part.strip() for part in column.rpartition(":"))
        if colon and unit.lower() in UNITS.get(name, ()):
            column, unit = header, unit.lower()
        else:
            unit = DEGREES if word.lower() in _IN_DEGREES and column else ""
        if name in chosen or (column and column.lower() in chosen.columns.values()):
            raise InputError(f"--columns: {pair!r} repeats a name or a header")
        chosen[name] = ColumnChoice(column, unit, pair)
    return chosen


def fits_in_option(header: str) -> bool:
    return bool(header) and header.isprintable() and "," not in header and "  " not in header


def column_reference(header: str, at: int) -> str:
    """How `--columns` can refer to this column: by its header, or else by its number."""
    return header if fits_in_option(header) else str(at + 1)
