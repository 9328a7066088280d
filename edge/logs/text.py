"""The first step of reading a log: CSV text, as people save it, to columns of cells."""

import contextlib
import csv
import gzip
import itertools
import re
import zlib
from typing import IO, Dict, Iterator, List, Mapping, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.encoding import COLUMNS, ODOMETRY
from edge.logs.headers import Chosen, Found, find_columns, is_log_header, what_is_seen
from edge.logs.limits import MAX_LINE_BYTES, check_text_size

MAX_TITLE_LINES = 30
CUT_OFF = "the file ends in the middle of this row; remove the row, or end it with a line break"
_CONVERT = "`wifiloc convert` makes a log from a survey table, and takes --columns"
_BLOCK_CHARACTERS = 2**16
_LOUDER_THAN_REAL = re.compile(r"-1?\d?")  # what is left of -70 or -100


class Cells(NamedTuple):
    """A block of rows. Cells may have spaces around them, and a row may be empty."""

    lines: np.ndarray  # each row's line number
    columns: Dict[str, Sequence[str]]  # by our name
    decimal_comma: bool = False  # numbers may have one
    headers: Mapping[str, str] = {}  # the file's name for each column, which may state a unit


def csv_cells(
    path: str, chosen: Optional[Chosen] = None, needs_time: bool = True
) -> Iterator[Cells]:
    """In constant memory."""
    with opened(path) as stream:
        line, delimiter, header = _find_header(path, stream, chosen)
        found = find_columns(f"{path}, line {line}", header, chosen)
        if needs_time and "time_s" not in found:
            raise InputError(f"{path}: its header has no time_s; {_CONVERT}")
        theirs = {name: header[at] for name, at in found.items()}
        ours = {at: name for name, at in found.items()}
        names = [ours.get(at, "") for at in range(len(header))]
        earlier: List[str] = []
        for lines in iter(lambda: stream.readlines(_BLOCK_CHARACTERS), []):
            if lines[-1][-1] not in "\r\n" and _is_torn(earlier + lines, delimiter, names):
                if delimiter != "," or tuple(names) not in (COLUMNS, COLUMNS + ODOMETRY):
                    raise InputError(f"{path}, line {line + len(lines)}: {CUT_OFF}")
                lines.pop()  # a power cut ended the recording
            numbers, columns = _split(path, line, lines, stream, delimiter, len(names), found)
            if len(numbers):
                yield Cells(numbers, columns, delimiter == ";", theirs)
                line, earlier = int(numbers[-1]), lines


def is_cut_off(lines: Sequence[str], delimiter: str, width: int, last_is_read: bool) -> bool:
    """Whether the last of these rows, which has no line break, lacks something that others have.

    Many programs write no last line break, so that alone proves nothing.
    """
    *earlier, last = (next(csv.reader([line], delimiter=delimiter), []) for line in lines)
    if not "".join(last).strip():
        return False
    if len(last) < min(width, max(map(len, earlier), default=width)):
        return True
    at = len(last) - 1
    lengths = [len(row[at].strip()) for row in earlier if len(row) > at and row[at].strip()]
    return last_is_read and 0 < len(last[at].strip()) < min(lengths, default=0)


def _is_torn(lines: List[str], delimiter: str, names: List[str]) -> bool:
    last = lines[-1]
    if "\0" in last or (last.count('"') % 2 and f'{delimiter}"' in last):
        return True
    if names[-1] == "rss_dbm" and _LOUDER_THAN_REAL.fullmatch(last.split(delimiter)[-1].strip()):
        return True
    if names[-1] == "odom_frame" and last.endswith((f"{delimiter}e", f"{delimiter}en")):
        return True
    return is_cut_off(lines[-100:], delimiter, len(names), names[-1] in COLUMNS + ODOMETRY[:3])


@contextlib.contextmanager
def opened(path: str) -> Iterator[IO[str]]:
    opener = gzip.open if path.lower().endswith(".gz") else open
    try:
        check_text_size(path)
        # Bad bytes are refused later, and only in the cells that are read.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline="") as text:
            yield text
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _find_header(
    path: str, stream: IO[str], chosen: Optional[Chosen]
) -> Tuple[int, str, List[str]]:
    lines = []
    for text in itertools.islice(stream, MAX_TITLE_LINES):
        lines.append(text.replace("\0", "\ufffd"))
        for delimiter in ",;\t":
            header = [
                cell.strip() for cell in next(csv.reader(lines[-1:], delimiter=delimiter), [])
            ]
            if is_log_header(header, chosen) and "\0" not in text:
                return len(lines), delimiter, header
    raise InputError(
        f"{path}: not a scan log: {what_is_seen(lines)}; expected a header with time_s, bssid, "
        f"and rss_dbm or range_m ({_CONVERT})"
    )


def _split(
    path: str, line: int, lines: List[str], rest: IO[str], delimiter: str, width: int, wanted: Found
) -> Tuple[np.ndarray, Dict[str, Sequence[str]]]:
    """The line numbers and the columns of the lines that follow line number `line`."""
    text = delimiter.join(lines)
    if "\0" in text:
        damaged = line + 1 + next(at for at, one in enumerate(lines) if "\0" in one)
        raise InputError(f"{path}, line {damaged}: damaged; it holds zero bytes")
    if '"' not in text and set(map(str.count, lines, itertools.repeat(delimiter))) == {width - 1}:
        cells = text.split(delimiter)  # three times quicker than the csv module
        return np.arange(len(lines)) + line + 1, {n: cells[at::width] for n, at in wanted.items()}

    def continued() -> Iterator[str]:
        """A quoted cell may hold line breaks, and so reach past the block."""
        size = 0
        for more in rest:
            size += len(more)
            if size > MAX_LINE_BYTES:
                break
            yield more
        start = numbers[-1] if numbers else line
        raise InputError(f"{path}, line {start + 1}: a quote is opened and not closed")

    numbers: List[int] = []
    rows = []
    reader = csv.reader(itertools.chain(lines, continued()), delimiter=delimiter)
    while reader.line_num < len(lines):
        row = next(reader)
        numbers.append(line + reader.line_num)
        if "".join(row[width:]).strip():
            raise InputError(f"{path}, line {numbers[-1]}: more cells than the header has")
        rows.append([row[at] if at < len(row) else "" for at in wanted.values()])
    return np.array(numbers), dict(zip(wanted, zip(*rows)))
