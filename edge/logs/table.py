"""A table in a file of any kind: where its header is, and its cells as text."""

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
from edge.logs.chosen import Chosen
from edge.logs.times import is_date
from edge.scan import is_address

MAX_TITLE_LINES = 30
SPACES = " "  # as a delimiter, any number of them
_NUMBER = re.compile(r"[-+]?[\d.,]*\d\.?(e[-+]?\d+)?", re.IGNORECASE)

Found = Dict[str, int]  # our name for a column, to its place in the header
Block = Tuple[np.ndarray, List[str]]  # rows' line numbers, and all their cells, row after row


class Cells(NamedTuple):
    """A block of rows. Cells may have spaces around them, and a row may be empty."""

    lines: np.ndarray  # each row's line number
    columns: Dict[str, Sequence[str]]  # by our name
    decimal_comma: bool = False  # numbers may have one
    headers: Mapping[str, str] = {}  # the file's name for each column, which may state a unit
    grid: Sequence[str] = ()  # the APs' columns of a wide table, row after row


class Table(NamedTuple):
    """One way to read a file or a sheet: from this line on, and with this delimiter."""

    name: str  # for messages
    header: List[str]
    header_line: int
    delimiter: str
    read: Callable[["Table", List[str]], Iterator[Block]]  # is told our name for each column
    is_named: bool = True  # if not, the file has no header, and `header` has the columns' numbers

    def blocks(
        self, found: Found, spare: Optional[Found] = None, grid: Sequence[int] = ()
    ) -> Iterator[Cells]:
        """In constant memory. The `spare` columns come too, but nothing will be made of them."""
        wanted, width = {**(spare or {}), **found}, len(self.header)
        headers = {name: self.header[at] for name, at in wanted.items()}
        ours = {**dict.fromkeys(grid, "ap"), **{at: name for name, at in found.items()}}
        others = sorted(set(range(width)) - set(grid), reverse=True) if grid else []
        for lines, flat in self.read(self, [ours.get(at, "") for at in range(width)]):
            columns: Dict[str, Sequence[str]] = {n: flat[at::width] for n, at in wanted.items()}
            for removed, at in enumerate(others):
                del flat[at :: width - removed]
            yield Cells(lines, columns, self.delimiter == ";", headers, flat if grid else ())

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.name}, line {self.header_line + (not self.is_named)}: {cause}")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def by_shape(ways: Iterable[Table]) -> List[Table]:
    """Without regard to names: the first line that is as wide as most, and those below it."""
    by_delimiter: Dict[str, List[Table]] = collections.defaultdict(list)
    for way in ways:
        if any(way.header):
            by_delimiter[way.delimiter].append(way)
    # A comma may be a decimal one, and a space may be in any text.
    for delimiter in sorted(by_delimiter, key=f"\t;,{SPACES}".find):
        lines = by_delimiter[delimiter]
        widths = collections.Counter(len(way.header) for way in reversed(lines))
        width = max(widths, key=widths.__getitem__)
        if width > 1:
            return _headed(lines, width)
    return []


def _headed(lines: List[Table], width: int) -> List[Table]:
    """If the first that is so wide holds values, the columns' numbers go above all values."""
    rows = [way for way in lines if len(way.header) == width]
    if not _holds_values(rows[0].header):
        return rows
    first = next(way for way in lines if _holds_values(way.header))
    header, above = [str(at + 1) for at in range(width)], first.header_line - 1
    return [first._replace(header=header, header_line=above, is_named=False), *rows]


def _holds_values(cells: List[str]) -> bool:
    numbers = [cell for cell in cells if is_number(cell)]
    if not numbers or len(cells) < 2 or cells == [str(at) for at in range(len(cells))]:
        return False  # the last is the header that pandas makes up
    values = sum(is_number(cell) or is_date(cell) or is_address(cell) for cell in cells)
    return values > len(cells) / 2 or any(cell[0] == "-" for cell in numbers)


def find_table(
    ways: Callable[[], Iterable[Table]], chosen: Chosen, *tests: Callable[[List[str]], bool]
) -> Optional[Table]:
    """The first of the `ways` whose header passes a test. A title may pass a later, laxer test."""
    if any(column.isdecimal() for column in chosen.columns.values()):
        shaped = by_shape(ways())[:1]  # every line has a first column, so names cannot tell
        return next((way for way in shaped if any(test(way.header) for test in tests)), None)
    passing = (way for test in tests for way in ways() if test(way.header))
    return next(passing, None)
