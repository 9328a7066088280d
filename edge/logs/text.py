"""The first step of reading a log: CSV text, as people save it, to columns of cells."""

import contextlib
import csv
import gzip
import itertools
import re
import zlib
from typing import IO, Dict, Iterator, List, NamedTuple, Sequence, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.encoding import COLUMNS
from edge.logs.limits import MAX_LINE_BYTES, check_text_size

MAX_TITLE_LINES = 30
CUT_OFF = "the file ends in the middle of this row; remove the row, or end it with a line break"
_BLOCK_CHARACTERS = 2**16
_LOUDER_THAN_REAL = re.compile(r"-1?\d?")  # what is left of -70 or -100


class Cells(NamedTuple):
    """A block of rows. Cells may have spaces around them, and a row may be empty."""

    lines: np.ndarray  # each row's line number
    columns: Dict[str, Sequence[str]]  # by lower-case name
    decimal_comma: bool = False  # numbers may have one


def is_log_header(names: List[str]) -> bool:
    return "time_s" in names and "bssid" in names and ("rss_dbm" in names or "range_m" in names)


def csv_cells(path: str) -> Iterator[Cells]:
    """In constant memory."""
    with _opened(path) as stream:
        line, delimiter, names = _find_header(path, stream)
        earlier: List[str] = []
        for lines in iter(lambda: stream.readlines(_BLOCK_CHARACTERS), []):
            if lines[-1][-1] not in "\r\n" and _is_torn(earlier + lines, delimiter, names):
                if (tuple(names), delimiter) != (COLUMNS, ","):
                    raise InputError(f"{path}, line {line + len(lines)}: {CUT_OFF}")
                lines.pop()  # a power cut ended the recording
            numbers, columns = _split(path, line, lines, stream, delimiter, names)
            if len(numbers):
                yield Cells(numbers, columns, delimiter == ";")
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
    return is_cut_off(lines[-100:], delimiter, len(names), names[-1] in COLUMNS)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[IO[str]]:
    opener = gzip.open if path.lower().endswith(".gz") else open
    try:
        check_text_size(path)
        # Bad bytes are refused later, because a power cut may split the last character.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline="") as text:
            yield text
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def is_csv_log(path: str) -> bool:
    with _opened(path) as stream:
        return any(_headers(stream))


def _headers(stream: IO[str]) -> Iterator[Tuple[int, str, List[str]]]:
    for line, text in enumerate(itertools.islice(stream, MAX_TITLE_LINES), 1):
        text.encode()
        for delimiter in ",;\t" if "bssid" in text.lower() else "":
            cells = next(csv.reader([text], delimiter=delimiter), [])
            names = [cell.strip().lower() for cell in cells]
            if is_log_header(names):
                yield line, delimiter, names


def _find_header(path: str, stream: IO[str]) -> Tuple[int, str, List[str]]:
    for line, delimiter, names in _headers(stream):
        for name in COLUMNS:
            if names.count(name) > 1:
                raise InputError(f"{path}, line {line}: two columns are named {name!r}")
        return line, delimiter, names
    raise InputError(
        f"{path}: not a scan log: no header has time_s, bssid, and rss_dbm or range_m "
        "(`wifiloc convert` makes a log from a survey table)"
    )


def _split(
    path: str, line: int, lines: List[str], rest: IO[str], delimiter: str, names: List[str]
) -> Tuple[np.ndarray, Dict[str, Sequence[str]]]:
    """The line numbers and the columns of the lines that follow line number `line`."""
    text, width = delimiter.join(lines), len(names)
    wanted = {name: names.index(name) for name in COLUMNS if name in names}
    if b"\0" in text.encode():
        damaged = line + 1 + next(at for at, one in enumerate(lines) if "\0" in one)
        raise InputError(f"{path}, line {damaged}: damaged; it holds zero bytes")
    if '"' not in text and set(map(str.count, lines, itertools.repeat(delimiter))) == {width - 1}:
        cells = text.split(delimiter)  # three times quicker than the csv module
        return np.arange(len(lines)) + line + 1, {n: cells[at::width] for n, at in wanted.items()}

    def continued() -> Iterator[str]:
        """A quoted cell may hold line breaks, and so reach past the block."""
        size = 0
        for more in rest:
            size += len(more.encode())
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
