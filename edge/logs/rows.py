"""The second step of reading a log: cells of text to checked rows of numbers and names."""

import collections
import functools
import itertools
import math
import re
from typing import Dict, Iterable, Iterator, List, Sequence, Set, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.encoding import unescaped
from edge.logs.text import Cells
from edge.scan import KINDS, MAX_RANGE_M, RANGE, RSS, Reading

# Columns of equal length: "line", numbers with NaN for none, and names with "" for none.
Rows = Dict[str, np.ndarray]

MEASUREMENTS = Reading._fields[2:]
NOT_MEASURED = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
MAX_TIME_S = 1e11  # beyond this, the column holds milliseconds or worse
_NUMBERS, _NAMES = ("time_s", *MEASUREMENTS), ("scan", "kind", "bssid", "run")
_LABEL_NUMBERS, _LABEL_NAMES = ("x_m", "y_m"), ("building", "floor", "device")
_SAMPLE = 50  # cells
_MIN_UNIT_EVIDENCE = 10  # different values
_WRONG_UNITS = {
    RANGE: (MAX_RANGE_M, 1000 * MAX_RANGE_M, "seems to be in cm or mm; expected metres"),
    RSS: (1, 120, "is positive; expected dBm, which is negative"),
}
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")


def whole_label(text: str) -> str:
    """Spreadsheets save floor 2 as 2.0."""
    match = _WHOLE.fullmatch(text)
    return match.group(1) if match else text


@functools.lru_cache(maxsize=2048)
def cell_name(cell: str) -> str:
    return whole_label(unescaped(cell.strip()))


def taken(rows: Rows, which: object) -> Rows:
    return {name: column[which] for name, column in rows.items()}  # type: ignore[call-overload]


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
    parser, units, found = _Parser(source, labels), _UnitCheck(), False
    for cells in blocks:
        rows = parser.parse(cells)
        if len(rows["line"]):
            found = True
            units.count(rows)
            yield rows
    if not found:
        raise InputError(f"{source}: no rows below the header")
    units.check(source)


class _Parser:
    """Parses each different cell of a column once, since most repeat."""

    def __init__(self, source: str, labels: bool) -> None:
        self._source = source
        self._number_columns = _NUMBERS + _LABEL_NUMBERS * labels
        self._name_columns = _NAMES + _LABEL_NAMES * labels
        self._has_comma, self._dotted = False, ""

    def parse(self, cells: Cells) -> Rows:
        rows = {name: self._numbers(cells, name) for name in self._number_columns}
        rows.update({name: self._names(cells, name) for name in self._name_columns})
        rows["line"] = cells.lines
        if self._has_comma and self._dotted:  # beside decimal commas, 12.285 may be thousands
            raise InputError(f"{self._dotted}, but other numbers have a decimal comma")
        untimed = np.flatnonzero(np.isnan(rows["time_s"])).tolist()
        if untimed:
            columns = cells.columns.values()
            empty = [at for at in untimed if not "".join([c[at] for c in columns]).strip()]
            rows = {name: np.delete(column, empty) for name, column in rows.items()}
        measured = ~np.isnan(rows[RSS]) | ~np.isnan(rows[RANGE])
        for wrong, cause in (
            (~(np.abs(rows["time_s"]) < MAX_TIME_S), "time_s needs a number of seconds"),
            (measured & (rows["bssid"] == ""), "bssid is missing"),
        ):
            refuse_rows(self._source, rows, wrong, cause)
        return rows

    def _place(self, cells: Cells, name: str, cell: str) -> str:
        return f"{self._source}, line {cells.lines[cells.columns[name].index(cell)]}: {name}"

    def _names(self, cells: Cells, name: str) -> np.ndarray:
        if name not in cells.columns:
            return np.full(len(cells.lines), "", object)
        codes, texts = numbered(cells.columns[name])
        names = [cell_name(text) for text in texts]
        if name == "kind":
            names = [kind.lower() for kind in names]
            for text, kind in zip(texts, names):
                if kind and kind not in KINDS:
                    place = self._place(cells, name, text)
                    raise InputError(f"{place} must be one of {', '.join(KINDS)}")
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
                    break
            plain = [text.replace(",", ".") for text in texts]
        try:
            if "_" in together:  # Python would take 1_0 for ten
                raise ValueError
            values = np.fromiter(map(float, [text or "nan" for text in plain]), float)
        except ValueError:
            values = np.array([self._number(cells, name, *pair) for pair in zip(texts, plain)])
        values[np.isinf(values)] = np.nan
        return values[codes]

    def _number(self, cells: Cells, name: str, cell: str, plain: str) -> float:
        if plain.strip().lower() in NOT_MEASURED:
            return math.nan
        try:
            return float(plain.replace("\u2212", "-").replace("_", "?"))
        except ValueError:
            place = self._place(cells, name, cell)
            raise InputError(f"{place} is {cell.strip()!r:.40}, not a plain number") from None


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
