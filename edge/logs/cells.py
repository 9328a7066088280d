"""Cells of text to numbers, names and times, for every table that wifiloc reads."""

import collections
import contextlib
import functools
import itertools
import math
import re
from typing import Dict, List, Optional, Sequence, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.chosen import UNITS, Chosen
from edge.logs.encoding import unescaped
from edge.logs.file_kinds import NOT_UTF8
from edge.logs.headers import unit_of
from edge.logs.table import Cells
from edge.logs.times import Dates, epoch_seconds, is_date, spreadsheet_damage

NOT_MEASURED = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
BAD_BYTE = re.compile("[\udc80-\udcff]")
_SAMPLE = 50  # cells
_UNIT = re.compile(r"(?<=\d) ?(dbm|mhz)$")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_SCIENTIFIC = re.compile(r"-?\d\.\d+e[+-]0\d", re.IGNORECASE)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")


def whole_label(text: str) -> str:
    """Spreadsheets save floor 2 as 2.0, and NumPy as 2.000e+00."""
    if _SCIENTIFIC.fullmatch(text):
        text = str(float(text))
    match = _WHOLE.fullmatch(text)
    return match.group(1) if match else text


@functools.lru_cache(maxsize=2048)
def cell_name(cell: str) -> str:
    return cell if cell.isalnum() else whole_label(unescaped(cell.strip()))


def numbered(texts: Sequence[str]) -> Tuple[np.ndarray, List[str]]:
    """Each text's number, and the different texts, in order of first appearance."""
    if len(set(texts[:: 1 + len(texts) // _SAMPLE])) == 1 and texts.count(texts[0]) == len(texts):
        return np.zeros(len(texts), int), [texts[0]]
    numbers: Dict[str, int] = collections.defaultdict(itertools.count().__next__)
    return np.fromiter(map(numbers.__getitem__, texts), int, len(texts)), list(numbers)


def plain_number(cell: str, decimal_comma: bool = False) -> float:
    """NaN for a mark of "not measured". Raises ValueError for what is neither."""
    text = (cell.replace(",", ".") if decimal_comma else cell).strip().lower()
    if text in NOT_MEASURED:
        return math.nan
    # Python would take 1_0 for ten.
    return float(_UNIT.sub("", text).replace("\u2212", "-").replace("_", "?"))


class CellParser:
    """For the blocks of one table. It parses each different cell once, since most repeat."""

    def __init__(self, source: str, chosen: Chosen, dates: Optional[Dates] = None) -> None:
        self._source, self._chosen, self._dates = source, chosen, dates or Dates()
        self._has_comma, self._dotted = False, ""

    def unit(self, cells: Cells, name: str) -> Optional[str]:
        """None unless the header or the user has stated it."""
        return unit_of(name, cells.headers.get(name, name), self._chosen)

    def place(self, cells: Cells, name: str, cell: str) -> str:
        return f"{self._source}, line {cells.lines[cells.columns[name].index(cell)]}: {name}"

    def names(self, cells: Cells, name: str, choices: Sequence[str] = ()) -> np.ndarray:
        """Empty where there is none, or no such column. `choices` are in lower case."""
        if name not in cells.columns:
            return np.full(len(cells.lines), "", object)
        codes, texts = numbered(cells.columns[name])
        for text in filter(BAD_BYTE.search, texts if BAD_BYTE.search("".join(texts)) else ()):
            raise InputError(f"{self.place(cells, name, text)} is {NOT_UTF8}")
        names = [cell_name(text).lower() if choices else cell_name(text) for text in texts]
        for text, word in zip(texts, names) if choices else ():
            if word and word not in choices:
                place = self.place(cells, name, text)
                raise InputError(f"{place} must be one of {', '.join(choices)}, or empty")
        return np.array(names, object)[codes]

    def numbers(self, cells: Cells, name: str, is_whole: bool = False) -> np.ndarray:
        """NaN where there is none. A unit as fine as millimetres `is_whole` in most files."""
        if name not in cells.columns:
            return np.full(len(cells.lines), np.nan)
        texts, codes = cells.columns[name], None
        if len(set(texts[:_SAMPLE])) < _SAMPLE * 0.3:  # else looking for repeats costs more
            codes, texts = numbered(texts)
        plain = texts
        if cells.decimal_comma:
            self._check_marks(cells, name, texts, is_whole)
            plain = [text.replace(",", ".") for text in texts]
        try:
            if "_" in "".join(plain):
                raise ValueError
            plain = plain if all(plain) else [text or "nan" for text in plain]
            values = np.fromiter(map(float, plain), float, len(plain))
        except ValueError:
            if codes is None:
                codes, texts = numbered(texts)
            if name == "time_s":
                self._dates.learn(texts)
            values = np.array([self._number(cells, name, text) for text in texts])
        values[np.isinf(values)] = np.nan
        return values if codes is None else values[codes]

    def grid(self, cells: Cells, names: Sequence[str], are_whole: Sequence[bool]) -> np.ndarray:
        """[row, column], for columns with these names. Row after row is several times quicker."""
        if not cells.decimal_comma:
            lines = np.repeat(cells.lines, len(names))
            with contextlib.suppress(InputError):  # which is raised again below, with its column
                return self.numbers(Cells(lines, {"": cells.grid}), "").reshape(-1, len(names))
        columns = [{name: cells.grid[at :: len(names)]} for at, name in enumerate(names)]
        parts = zip((cells._replace(columns=one) for one in columns), names, are_whole)
        return np.column_stack([self.numbers(*part) for part in parts])

    def _check_marks(self, cells: Cells, name: str, texts: Sequence[str], is_whole: bool) -> None:
        """Where commas may be decimal ones, 12.285 may be twelve thousand."""
        together = "".join(texts)
        self._has_comma |= "," in together
        for text in texts if "." in together and (is_whole or not self._dotted) else ():
            if _THOUSANDS.fullmatch(text.strip()):
                self._dotted = f"{self.place(cells, name, text)} is {text.strip()}"
                if is_whole and not self._has_comma:
                    raise InputError(f"{self._dotted}, which may be thousands; drop the point")
                break
        if self._has_comma and self._dotted:
            raise InputError(f"{self._dotted}, but other numbers have a decimal comma")

    def _number(self, cells: Cells, name: str, cell: str) -> float:
        try:
            if name == "time_s" and is_date(cell):
                return self._dates.seconds(cell)
            return plain_number(cell, cells.decimal_comma)
        except ValueError as error:
            cause = "not a plain number" if str(error).startswith("could not") else str(error)
            cause = NOT_UTF8 if BAD_BYTE.search(cell) else cause
            place = self.place(cells, name, cell)
            raise InputError(f"{place} is {cell.strip()!r:.40}, {cause}") from None

    def times(self, cells: Cells) -> np.ndarray:
        """In seconds, and NaN where there is none."""
        times, unit = self.numbers(cells, "time_s"), self.unit(cells, "time_s")
        first = next(filter(str.strip, cells.columns.get("time_s", ())), "")
        per_s = 1.0 if is_date(first) or not unit else UNITS["time_s"][unit]
        times_s = epoch_seconds(times) if per_s == 1 else times / per_s
        damage = spreadsheet_damage(first, times_s, may_be_days=not (unit or is_date(first)))
        if damage:
            raise InputError(f"{self.place(cells, 'time_s', first)} {damage}")
        return times_s
