"""Parses cells of text as numbers, names and times, for every table that wifiloc reads."""

import collections
import contextlib
import functools
import itertools
import math
import re
from typing import Dict, Hashable, List, Optional, Sequence, Tuple, TypeVar

import numpy as np

from edge.errors import InputError
from edge.logs.chosen import UNITS, ChosenColumns
from edge.logs.encoding import unescaped
from edge.logs.file_kinds import NOT_UTF8
from edge.logs.headers import column_unit
from edge.logs.table import Cells
from edge.logs.times import DateParser, epoch_seconds, is_date, spreadsheet_damage

BAD_BYTE = re.compile("[\udc80-\udcff]")  # how `text_stream` decodes a byte that is not UTF-8
_NOT_MEASURED = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")
_SAMPLE_CELLS = 50
_UNIT_SUFFIX = re.compile(r"(?<=\d) ?(dbm|mhz)$")
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_SCIENTIFIC = re.compile(r"-?\d\.\d+e[+-]0\d", re.IGNORECASE)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")

_Key = TypeVar("_Key", bound=Hashable)


def whole_label(text: str) -> str:
    """Restores floor 2 from the 2.0 that a spreadsheet saves, or the 2.000e+00 that NumPy does."""
    if _SCIENTIFIC.fullmatch(text):
        text = str(float(text))
    match = _WHOLE.fullmatch(text)
    return match.group(1) if match else text


@functools.lru_cache(maxsize=2048)
def cell_name(cell: str) -> str:
    return cell if cell.isalnum() else whole_label(unescaped(cell.strip()))


def factorize(keys: Sequence[_Key]) -> Tuple[np.ndarray, List[_Key]]:
    """Like pandas.factorize: a code for each key, and the distinct keys in order of appearance."""
    sample = keys[:: 1 + len(keys) // _SAMPLE_CELLS]
    if len(set(sample)) == 1 and keys.count(keys[0]) == len(keys):  # many columns are constant
        return np.zeros(len(keys), int), [keys[0]]
    codes: Dict[_Key, int] = collections.defaultdict(itertools.count().__next__)
    return np.fromiter(map(codes.__getitem__, keys), int, len(keys)), list(codes)


def parse_number(cell: str, decimal_comma: bool = False) -> float:
    """Returns NaN for a mark that means "not measured", and raises ValueError for other text."""
    text = (cell.replace(",", ".") if decimal_comma else cell).strip().lower()
    if text in _NOT_MEASURED:
        return math.nan
    # Python would read 1_0 as ten.
    return float(_UNIT_SUFFIX.sub("", text).replace("\N{MINUS SIGN}", "-").replace("_", "?"))


def _plain_floats(texts: Sequence[str], decimal_comma: bool) -> Optional[np.ndarray]:
    """The fast path of `parse_number`. Returns None unless each cell is a bare number or empty."""
    if "_" in "".join(texts):
        return None
    if decimal_comma:
        texts = [text.replace(",", ".") for text in texts]
    if not all(texts):
        texts = [text or "nan" for text in texts]
    try:
        return np.fromiter(map(float, texts), float, len(texts))
    except ValueError:
        return None


class CellParser:
    """Parses the blocks of one table. Most cells repeat, so each distinct one is parsed once."""

    def __init__(
        self, source: str, chosen: ChosenColumns, dates: Optional[DateParser] = None
    ) -> None:
        self._source, self._chosen, self._dates = source, chosen, dates or DateParser()
        self._has_decimal_comma = False
        self._dotted_number = ""  # describes a cell such as 12.285, once one has been seen

    def unit(self, cells: Cells, name: str) -> Optional[str]:
        return column_unit(name, cells.headers.get(name, name), self._chosen)

    def _locate(self, cells: Cells, name: str, cell: str) -> str:
        """The file, line and column of a cell, to begin a message."""
        return f"{self._source}, line {cells.lines[cells.columns[name].index(cell)]}: {name}"

    def names(self, cells: Cells, name: str, choices: Sequence[str] = ()) -> np.ndarray:
        """A missing name is "". Given `choices`, in lower case, any other name is refused."""
        if name not in cells.columns:
            return np.full(len(cells.lines), "", object)
        codes, texts = factorize(cells.columns[name])
        if BAD_BYTE.search("".join(texts)):
            text = next(filter(BAD_BYTE.search, texts))
            raise InputError(f"{self._locate(cells, name, text)} is {NOT_UTF8}")
        names = list(map(cell_name, texts))
        if choices:
            names = [word.lower() for word in names]
            for text, word in zip(texts, names):
                if word and word not in choices:
                    cause = f"must be one of {', '.join(choices)}, or empty"
                    raise InputError(f"{self._locate(cells, name, text)} {cause}")
        return np.array(names, object)[codes]

    def numbers(self, cells: Cells, name: str, usually_whole: bool = False) -> np.ndarray:
        """A missing or infinite number is NaN. A length in millimetres is `usually_whole`."""
        if name not in cells.columns:
            return np.full(len(cells.lines), np.nan)
        texts, codes = cells.columns[name], None
        if len(set(texts[:_SAMPLE_CELLS])) < _SAMPLE_CELLS * 0.3:  # otherwise too few cells repeat
            codes, texts = factorize(texts)
        if cells.decimal_comma:
            self._check_decimal_marks(cells, name, texts, usually_whole)
        values = _plain_floats(texts, cells.decimal_comma)
        if values is None:
            if codes is None:
                codes, texts = factorize(texts)
            if name == "time_s":
                self._dates.learn_order(texts)
            values = np.array([self._number(cells, name, text) for text in texts])
        values[np.isinf(values)] = np.nan
        return values if codes is None else values[codes]

    def grid(self, cells: Cells, names: Sequence[str], usually_whole: Sequence[bool]) -> np.ndarray:
        """Parses `cells.grid`, whose columns have these names, as [row, column]."""
        width = len(names)
        if not cells.decimal_comma:
            # Parsing all cells as one column is several times faster. If that fails, parsing
            # column by column fails again, with a message that names the column.
            with contextlib.suppress(InputError):
                as_one = Cells(np.repeat(cells.lines, width), {"": cells.grid})
                return self.numbers(as_one, "").reshape(-1, width)
        columns = [
            self.numbers(cells._replace(columns={name: cells.grid[at::width]}), name, whole)
            for at, (name, whole) in enumerate(zip(names, usually_whole))
        ]
        return np.column_stack(columns)

    def _check_decimal_marks(
        self, cells: Cells, name: str, texts: Sequence[str], usually_whole: bool
    ) -> None:
        """In a file that may have decimal commas, 12.285 could mean twelve thousand."""
        together = "".join(texts)
        self._has_decimal_comma |= "," in together
        if "." in together and (usually_whole or not self._dotted_number):
            text = next((text for text in texts if _THOUSANDS.fullmatch(text.strip())), None)
            if text:
                self._dotted_number = f"{self._locate(cells, name, text)} is {text.strip()}"
            if text and usually_whole and not self._has_decimal_comma:
                raise InputError(f"{self._dotted_number}, which may be thousands; drop the point")
        if self._has_decimal_comma and self._dotted_number:
            raise InputError(f"{self._dotted_number}, but other numbers have a decimal comma")

    def _number(self, cells: Cells, name: str, cell: str) -> float:
        try:
            if name == "time_s" and is_date(cell):
                return self._dates.seconds(cell)
            return parse_number(cell, cells.decimal_comma)
        except ValueError as error:
            cause = "not a plain number" if str(error).startswith("could not") else str(error)
            cause = NOT_UTF8 if BAD_BYTE.search(cell) else cause
            where = self._locate(cells, name, cell)
            raise InputError(f"{where} is {cell.strip()!r:.40}, {cause}") from None

    def times_s(self, cells: Cells) -> np.ndarray:
        """A missing time is NaN."""
        times, unit = self.numbers(cells, "time_s"), self.unit(cells, "time_s")
        first = next(filter(str.strip, cells.columns.get("time_s", ())), "")
        per_s = 1.0 if is_date(first) or not unit else UNITS["time_s"][unit]
        times_s = epoch_seconds(times) if per_s == 1 else times / per_s
        damage = spreadsheet_damage(first, times_s, may_be_days=not (unit or is_date(first)))
        if damage:
            raise InputError(f"{self._locate(cells, 'time_s', first)} {damage}")
        return times_s
