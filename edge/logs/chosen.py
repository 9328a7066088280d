"""`--columns`: which of a file's columns is which, and in what unit."""

import shlex
from typing import Dict, NamedTuple

from edge.errors import InputError
from edge.logs.encoding import COLUMNS, ODOMETRY
from edge.scan import RANGE, RSS

DEGREES = "deg"
_LENGTHS = {"m": 1.0, "cm": 1e2, "mm": 1e3, "ft": 1 / 0.3048}
# How many of each make one of ours.
UNITS = {
    "time_s": {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9, "min": 1 / 60},
    RANGE: _LENGTHS,
    "range_std_m": _LENGTHS,
    "x_m": {**_LENGTHS, DEGREES: 1.0},
    "y_m": {**_LENGTHS, DEGREES: 1.0},
}
FINE_PER_M = 100  # a length in so fine a unit is a whole number in most files
NAMES = (*COLUMNS, "location", *ODOMETRY)
_SHORT = {"time": "time_s", "x": "x_m", "y": "y_m", "rssi": RSS, "range": RANGE}
_IN_DEGREES = {"lon": "x_m", "lat": "y_m", "longitude": "x_m", "latitude": "y_m"}
_ALIASES = {**_SHORT, **_IN_DEGREES, "rss": RSS}


class ColumnChoice(NamedTuple):
    column: str  # a header, a number from 1, or nothing
    unit: str
    text: str  # as it was written


class Chosen(Dict[str, ColumnChoice]):
    """By our name for the column."""

    is_offered = True  # by the command that is reading

    @property
    def columns(self) -> Dict[str, str]:
        """In lower case; empty for no column. A unit alone leaves the column to be found."""
        return {name: c.column.lower() for name, c in self.items() if c.column or not c.unit}

    def remedy(self, more: str) -> str:
        """The option that says this too. Follow it with a space, so that it can be copied."""
        merged = {**self, **parse_chosen(more)}
        option = f"--columns {shlex.quote(','.join(choice.text for choice in merged.values()))}"
        return option if self.is_offered else f"the file to wifiloc convert with {option}"


class NotOffered(Chosen):
    """For the commands of a device, which read what `convert` writes."""

    is_offered = False


def parse_chosen(text: str) -> Chosen:
    """From `NAME=COLUMN:UNIT,...`."""
    chosen = Chosen()
    for pair in filter(None, map(str.strip, text.split(","))):
        word, equals, column = (part.strip() for part in pair.partition("="))
        name = _ALIASES.get(word.lower(), word.lower())
        if not equals or name not in NAMES:
            names = ", ".join(
                [*_SHORT, "lat", "lon", *(n for n in NAMES if n not in _SHORT.values())]
            )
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


def can_name(header: str) -> bool:
    return bool(header) and header.isprintable() and "," not in header and "  " not in header


def column_text(header: str, at: int) -> str:
    """How the option names this column: by its number, if its header would not do."""
    return header if can_name(header) else str(at + 1)
