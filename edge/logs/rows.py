"""The second step of reading a log: cells of text to checked rows of numbers and names."""

import collections
import functools
import itertools
import math
import re
from typing import Dict, Iterable, Iterator, List, Optional, Sequence, Set, Tuple

import numpy as np

from edge.errors import InputError, NoScansError
from edge.logs.encoding import ODOMETRY, unescaped
from edge.logs.headers import NOT_UTF8, bare, named_degrees, per_unit
from edge.logs.text import Cells
from edge.logs.times import MAX_TIME_S, Dates, epoch_seconds, spreadsheet_damage
from edge.scan import ENU, KINDS, MAX_RANGE_M, MOTION, RANGE, RSS, WAYPOINT, Reading

# Columns of equal length: "line", numbers with NaN for none, and names with "" for none.
Rows = Dict[str, np.ndarray]

MEASUREMENTS = Reading._fields[2:]
NOT_MEASURED = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
_NAMES = ("scan", "kind", "bssid", "run")
_LABEL_NUMBERS, _LABEL_NAMES = ("x_m", "y_m"), ("building", "floor", "device")
_CHOICES = {"kind": (*KINDS, WAYPOINT, MOTION), "odom_frame": (ENU,)}
_SAMPLE = 50  # cells
_SLICE_ROWS = 4096
_MIN_UNIT_EVIDENCE = 10  # different values
_WRONG_UNITS = {
    RANGE: (MAX_RANGE_M, 1000 * MAX_RANGE_M, "seems to be in cm or mm; expected metres"),
    RSS: (1, 120, "is positive; expected dBm, which is negative"),
}
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_UNIT = re.compile(r"(?<=\d) ?(dbm|mhz)$")
_SAME_TIME_S = 0.01
_NO_TIME = (
    "time_s needs seconds, an epoch time or a date; to train without times, give --columns time="
)
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")


def whole_label(text: str) -> str:
    """Spreadsheets save floor 2 as 2.0."""
    match = _WHOLE.fullmatch(text)
    return match.group(1) if match else text


@functools.lru_cache(maxsize=2048)
def cell_name(cell: str) -> str:
    return cell if cell.isalnum() else whole_label(unescaped(cell.strip()))


def taken(rows: Rows, which: object) -> Rows:
    return {name: column[which] for name, column in rows.items()}  # type: ignore[call-overload]


def slices(rows: Rows) -> Iterator[Rows]:
    """Short blocks, since a row is many times larger as Python's objects."""
    for start in range(0, len(rows["time_s"]), _SLICE_ROWS):
        yield taken(rows, slice(start, start + _SLICE_ROWS))


def joined(blocks: Sequence[Rows]) -> Rows:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def numbered(texts: Sequence[str]) -> Tuple[np.ndarray, List[str]]:
    """Each text's number, and the different texts, in order of first appearance."""
    if texts[0] == texts[-1] and texts.count(texts[0]) == len(texts):
        return np.zeros(len(texts), int), [texts[0]]
    numbers: Dict[str, int] = collections.defaultdict(itertools.count().__next__)
    return np.fromiter(map(numbers.__getitem__, texts), int, len(texts)), list(numbers)


def refuse_rows(source: str, rows: Rows, wrong: np.ndarray, cause: str) -> None:
    if wrong.any():
        raise InputError(f"{source}, line {rows['line'][wrong].min()}: {cause}")


def parse_rows(source: str, blocks: Iterable[Cells], labels: bool) -> Iterator[Rows]:
    """Without `labels`, their columns are not even looked at. Some faults show only at the end."""
    parser, units, found = CellParser(source, labels), _UnitCheck(), False
    for cells in blocks:
        rows = parser.parse(cells)
        if len(rows["line"]):
            found = True
            units.count(rows)
            yield rows
    if not found:
        raise NoScansError(f"{source}: no rows below the header")
    units.check(source)


class CellParser:
    """Parses each different cell of a column once, since most repeat."""

    def __init__(self, source: str, labels: bool, dates: Optional[Dates] = None) -> None:
        self._source = source
        self._number_columns = MEASUREMENTS + _LABEL_NUMBERS * labels
        self._name_columns = _NAMES + _LABEL_NAMES * labels
        self._has_comma, self._dotted = False, ""
        self._dates, self._last_s = dates or Dates(), (math.nan, math.nan)

    def parse(self, cells: Cells) -> Rows:
        rows = {name: self._numbers(cells, name) for name in self._number_columns}
        rows.update({name: self._names(cells, name) for name in self._name_columns})
        rows["line"], rows["time_s"] = cells.lines, self.times(cells)
        moving = rows["kind"] == MOTION
        if moving.any():
            rows.update(self._odometry(cells, moving))
        if "x_m" in rows and named_degrees(cells.headers):
            rows["named_degrees"] = np.ones(len(cells.lines), bool)
        for name in RANGE, "range_std_m":
            per_m = per_unit(name, cells.headers.get(name, ""))
            if per_m != 1:  # Android's loggers write 0 mm for a range that failed
                rows[name] = np.where(rows[name] == 0, np.nan, rows[name] / per_m)
        rows["freq_mhz"][rows["freq_mhz"] < 1000] = np.nan  # a band or a channel
        if cells.headers.get("time_s", "time_s").lower() != "time_s" and not (
            {"scan", RANGE} & set(cells.columns)
        ):
            rows["time_s"][~moving] = self._stamped_once(rows["time_s"][~moving])
        if "floor" in rows and bare(cells.headers.get("floor", "")) == "level":
            differs = (np.diff(rows["time_s"]) == 0) & (rows["floor"][1:] != rows["floor"][:-1])
            differs &= ~moving[1:] & ~moving[:-1]
            cause = "level differs within a scan, so it is no floor; give --columns floor="
            same_run = rows["run"][1:] == rows["run"][:-1]
            refuse_rows(self._source, rows, np.r_[False, differs & same_run], cause)
        if self._has_comma and self._dotted:  # beside decimal commas, 12.285 may be thousands
            raise InputError(f"{self._dotted}, but other numbers have a decimal comma")
        empty = np.isnan(rows["time_s"]) & np.isnan(rows[RSS]) & np.isnan(rows[RANGE])
        empty &= (rows["kind"] != WAYPOINT) & ~moving
        if empty.any():
            rows = taken(rows, ~empty)
        measured = ~np.isnan(rows[RSS]) | ~np.isnan(rows[RANGE])
        for wrong, cause in (
            (~(np.abs(rows["time_s"]) < MAX_TIME_S), _NO_TIME),
            (measured & (rows["bssid"] == ""), "bssid is missing"),
        ):
            refuse_rows(self._source, rows, wrong, cause)
        return rows

    def times(self, cells: Cells) -> np.ndarray:
        """In seconds, and NaN where there is none."""
        per_s = per_unit("time_s", cells.headers.get("time_s", ""))
        times_s = self._numbers(cells, "time_s")
        first = next(iter(cells.columns.get("time_s", ())), "")
        if per_s != 1 and ":" not in first:  # a date is in seconds already
            times_s = times_s / per_s
        times_s = epoch_seconds(times_s)
        damage = spreadsheet_damage(
            first, times_s, cells.headers.get("time_s", "time_s") == "time_s"
        )
        if damage:
            raise InputError(f"{self._place(cells, 'time_s', first)} {damage}")
        return times_s

    def _odometry(self, cells: Cells, moving: np.ndarray) -> Rows:
        """On other rows than those of motion, these columns are not looked at."""
        columns: Dict[str, Sequence[str]] = {
            name: [cell if wanted else "" for cell, wanted in zip(texts, moving.tolist())]
            for name, texts in cells.columns.items()
            if name in ODOMETRY
        }
        cells = cells._replace(columns=columns)
        rows = {name: self._numbers(cells, name) for name in ODOMETRY[:3]}
        return dict(rows, odom_frame=self._names(cells, "odom_frame"))

    def _stamped_once(self, times_s: np.ndarray) -> np.ndarray:
        """Scripts often read the clock anew for each row of a scan, as they write it."""
        row_s, scan_s = self._last_s
        step_s = np.diff(np.r_[row_s, times_s])
        new = ~((step_s >= 0) & (step_s < _SAME_TIME_S))
        stamps_s: np.ndarray = np.r_[scan_s, times_s[new]][np.cumsum(new)]
        if len(times_s):
            self._last_s = (times_s[-1], stamps_s[-1])
        return stamps_s

    def _place(self, cells: Cells, name: str, cell: str) -> str:
        return f"{self._source}, line {cells.lines[cells.columns[name].index(cell)]}: {name}"

    def _names(self, cells: Cells, name: str) -> np.ndarray:
        if name not in cells.columns:
            return np.full(len(cells.lines), "", object)
        codes, texts = numbered(cells.columns[name])
        for text in filter(_BAD_BYTE.search, texts if _BAD_BYTE.search("".join(texts)) else ()):
            raise InputError(f"{self._place(cells, name, text)} is {NOT_UTF8}")
        names = [cell_name(text) for text in texts]
        if name in _CHOICES:
            names = [word.lower() for word in names]
            for text, word in zip(texts, names):
                if word and word not in _CHOICES[name]:
                    place = self._place(cells, name, text)
                    raise InputError(
                        f"{place} must be one of {', '.join(_CHOICES[name])}, or empty"
                    )
        return np.array(names, object)[codes]

    def _numbers(self, cells: Cells, name: str) -> np.ndarray:
        if name not in cells.columns:
            return np.full(len(cells.lines), np.nan)
        texts = cells.columns[name]
        codes = np.arange(len(texts))
        if len(set(texts[:_SAMPLE])) < _SAMPLE * 0.7:  # else looking for repeats costs more
            codes, texts = numbered(texts)
        plain: Sequence[str]
        plain, together = texts, "".join(texts)
        if cells.decimal_comma:
            self._has_comma |= "," in together
            for text in texts if "." in together and not self._dotted else ():
                if _THOUSANDS.fullmatch(text.strip()):
                    self._dotted = f"{self._place(cells, name, text)} is {text.strip()}"
                    if per_unit(name, cells.headers.get(name, "")) != 1 and name != "time_s":
                        raise InputError(f"{self._dotted}, which may be thousands; drop the point")
                    break
            plain = [text.replace(",", ".") for text in texts]
        try:
            if "_" in together:  # Python would take 1_0 for ten
                raise ValueError
            values = np.fromiter(map(float, [text or "nan" for text in plain]), float)
        except ValueError:
            if name == "time_s":
                self._dates.learn(texts)
            values = np.array([self._number(cells, name, *pair) for pair in zip(texts, plain)])
        values[np.isinf(values)] = np.nan
        return values[codes]

    def _number(self, cells: Cells, name: str, cell: str, plain: str) -> float:
        if plain.strip().lower() in NOT_MEASURED:
            return math.nan
        try:
            if name == "time_s" and re.search(r"\d[-/:]\d", cell):
                return self._dates.seconds(cell)
            return float(
                _UNIT.sub("", plain.strip().lower()).replace("\u2212", "-").replace("_", "?")
            )
        except ValueError as error:
            cause = "not a plain number" if str(error).startswith("could not") else str(error)
            cause = NOT_UTF8 if _BAD_BYTE.search(cell) else cause
            place = self._place(cells, name, cell)
            raise InputError(f"{place} is {cell.strip()!r:.40}, {cause}") from None


class _UnitCheck:
    """A few absurd readings are missing ones. Nearly all, and of every size, is a wrong unit."""

    def __init__(self) -> None:
        self._measured = dict.fromkeys(_WRONG_UNITS, 0)
        self._wrong = dict.fromkeys(_WRONG_UNITS, 0)
        self._values: Dict[str, Set[float]] = {name: set() for name in _WRONG_UNITS}

    def count(self, rows: Rows) -> None:
        for name, (low, high, _) in _WRONG_UNITS.items():
            values = rows[name][~np.isnan(rows[name])]
            wrong = values[(low <= values) & (values < high)]
            self._measured[name] += len(values)
            self._wrong[name] += len(wrong)
            if len(self._values[name]) < _MIN_UNIT_EVIDENCE:
                self._values[name].update(wrong.tolist())

    def check(self, source: str) -> None:
        for name, (_, _, cause) in _WRONG_UNITS.items():
            varied = len(self._values[name]) >= _MIN_UNIT_EVIDENCE
            if varied and self._wrong[name] > 0.8 * self._measured[name]:
                raise InputError(f"{source}: {name} {cause}")
