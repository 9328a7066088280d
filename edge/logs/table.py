"""A table of text cells from a file of any kind, and how its header line is found."""

import collections
import re
from typing import (
    Callable,
    Dict,
    Iterable,
    Iterator,
    List,
    Mapping,
    NamedTuple,
    Optional,
    Sequence,
    Tuple,
)

import numpy as np

from edge.errors import InputError
from edge.logs.chosen import ChosenColumns
from edge.logs.times import is_date
from edge.scan import is_address

MAX_TITLE_LINES = 30
SPACES = " "  # as a delimiter, this means any run of white space
_NUMBER = re.compile(r"[-+]?[\d.,]*\d\.?(e[-+]?\d+)?", re.IGNORECASE)

ColumnIndex = Dict[str, int]  # from wifiloc's name for a column to its position in the header
Block = Tuple[np.ndarray, List[str]]  # the rows' line numbers, and all of their cells, row by row


class Cells(NamedTuple):
    """A block of a table's rows. Cells may have spaces around them, and a row may be empty."""

    lines: np.ndarray  # each row's line number
    columns: Dict[str, Sequence[str]]  # keyed by wifiloc's name for the column
    decimal_comma: bool = False  # whether numbers may have a decimal comma
    headers: Mapping[str, str] = {}  # the file's name for each column, which may state a unit
    grid: Sequence[str] = ()  # the cells of a wide table's AP columns, row by row


class Table(NamedTuple):
    """A file or a sheet in one layout: with this line as its header, and with this delimiter."""

    name: str  # for messages
    header: List[str]
    header_line: int
    delimiter: str
    # Its second argument has wifiloc's name for each column, or "" if the column is not used.
    read: Callable[["Table", List[str]], Iterator[Block]]
    has_header: bool = True  # if False, `header` holds the columns' numbers

    def blocks(
        self, used: ColumnIndex, unused: Optional[ColumnIndex] = None, grid: Sequence[int] = ()
    ) -> Iterator[Cells]:
        """Reads these columns in constant memory. A cut-off cell in an `unused` one is no error."""
        wanted, width = {**(unused or {}), **used}, len(self.header)
        headers = {name: self.header[at] for name, at in wanted.items()}
        names = {**dict.fromkeys(grid, "ap"), **{at: name for name, at in used.items()}}
        outside_grid = sorted(set(range(width)) - set(grid), reverse=True) if grid else []
        for lines, flat in self.read(self, [names.get(at, "") for at in range(width)]):
            columns: Dict[str, Sequence[str]] = {n: flat[at::width] for n, at in wanted.items()}
            for deleted, at in enumerate(outside_grid):
                del flat[at :: width - deleted]
            yield Cells(lines, columns, self.delimiter == ";", headers, flat if grid else ())

    def error(self, cause: str) -> InputError:
        line = self.header_line if self.has_header else self.header_line + 1
        return InputError(f"{self.name}, line {line}: {cause}")


# Yields a Table for each line and delimiter that could be a file's header, the likeliest first.
Layouts = Callable[[], Iterable[Table]]


def find_table(
    layouts: Layouts, chosen: ChosenColumns, is_header: Callable[[List[str]], bool]
) -> Optional[Table]:
    """The first layout whose header passes the test."""
    candidates = layouts()
    if any(column.isdecimal() for column in chosen.columns.values()):
        candidates = layouts_by_width(candidates)[:1]  # any title line has a column number 1
    return next((table for table in candidates if is_header(table.header)), None)


def layouts_by_width(layouts: Iterable[Table]) -> List[Table]:
    """The lines that have the commonest number of cells. The first is the probable header."""
    by_delimiter: Dict[str, List[Table]] = collections.defaultdict(list)
    for layout in layouts:
        if any(layout.header):
            by_delimiter[layout.delimiter].append(layout)
    # Commas and spaces are tried last, since they also occur inside cells.
    for delimiter in sorted(by_delimiter, key=f"\t;,{SPACES}".find):
        lines = by_delimiter[delimiter]
        widths = collections.Counter(len(line.header) for line in reversed(lines))
        width = max(widths, key=widths.__getitem__)
        if width > 1:
            return _with_header(lines, width)
    return []


def _with_header(lines: List[Table], width: int) -> List[Table]:
    """The lines of this width. If the first holds values, a header of numbers is put before it."""
    rows = [line for line in lines if len(line.header) == width]
    if not _holds_values(rows[0].header):
        return rows
    first = next(line for line in lines if _holds_values(line.header))
    header, above = [str(at + 1) for at in range(width)], first.header_line - 1
    return [first._replace(header=header, header_line=above, has_header=False), *rows]


def _holds_values(cells: List[str]) -> bool:
    numbers = [cell for cell in cells if is_number(cell)]
    is_pandas_default_header = cells == [str(at) for at in range(len(cells))]
    if not numbers or len(cells) < 2 or is_pandas_default_header:
        return False
    values = sum(is_number(cell) or is_date(cell) or is_address(cell) for cell in cells)
    return values > len(cells) / 2 or any(cell.startswith("-") for cell in numbers)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))
