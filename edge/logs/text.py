"""Tables in text files, as people save them: the ways in which one may begin, and its cells."""

import csv
import functools
import itertools
import re
from typing import IO, Callable, Iterable, Iterator, List, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.encoding import COLUMNS, ODOMETRY
from edge.logs.file_kinds import refuse_other_kinds
from edge.logs.json_lines import json_table
from edge.logs.limits import MAX_COLUMNS, MAX_LINE_BYTES, check_count, check_text_size, opened
from edge.logs.table import MAX_TITLE_LINES, SPACES, Block, Table

CUT_OFF = "the file ends in the middle of this row; remove the row, or end it with a line break"
_BLOCK_CHARACTERS = 2**16
_LOUDER_THAN_REAL = re.compile(r"-1?\d?")  # what is left of -70 or -100
_JSON = re.compile(r'\s*(\[\s*)*(\{\s*"|\[\s*-?\d[\d.]*\s*,)')


def text_ways(path: str, block_times: int = 1) -> Callable[[], Iterable[Table]]:
    """For `find_table`. Spaces come last, since any title has them.

    Larger blocks are quicker in all, but a replay must read each one between two ticks.
    """
    refuse_other_kinds(path)
    check_text_size(path)
    with opened(path) as stream:
        lines = [text.replace("\0", "\ufffd") for text in itertools.islice(stream, MAX_TITLE_LINES)]
    if _JSON.match("".join(text[:100] for text in lines)):
        table = json_table(path)
        return lambda: [table]

    read = functools.partial(_read, block_times * _BLOCK_CHARACTERS)

    def ways() -> Iterator[Table]:
        for delimiters in ",;\t", SPACES:
            for (line, text), delimiter in itertools.product(enumerate(lines, 1), delimiters):
                header = [cell.strip() for cell in _cells(text, delimiter)]
                check_count(path, len(header), MAX_COLUMNS, "columns")
                # NumPy's savetxt writes its header as a comment.
                header = header[header[:1] == ["#"] and delimiter == SPACES :]
                yield Table(path, header, line, delimiter, read)

    return ways


def _cells(text: str, delimiter: str) -> List[str]:
    if delimiter == SPACES:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', text)]
    try:
        return next(csv.reader([text], delimiter=delimiter), [])
    except csv.Error:  # with another delimiter than the file's, a wide line is one huge cell
        return []


def _read(block_characters: int, table: Table, names: List[str]) -> Iterator[Block]:
    path, line, delimiter = table.name, table.header_line, table.delimiter
    with opened(path) as stream:
        earlier: List[str] = []
        for _ in range(line):
            stream.readline()
        for lines in iter(lambda: stream.readlines(block_characters), []):
            if lines[-1][-1] not in "\r\n" and _is_torn(earlier + lines, delimiter, names):
                if delimiter != "," or tuple(names) not in (COLUMNS, COLUMNS + ODOMETRY):
                    raise InputError(f"{path}, line {line + len(lines)}: {CUT_OFF}")
                lines.pop()  # a power cut ended the recording
            numbers, flat = _split(table, line, lines, stream)
            line, earlier = max([line + len(lines), *numbers[-1:].tolist()]), lines
            if len(numbers):
                yield numbers, flat


def _is_torn(lines: List[str], delimiter: str, names: List[str]) -> bool:
    """Whether the last of these rows, which has no line break, lacks something that others have.

    Many programs write no last line break, so that alone proves nothing.
    """
    if "\0" in lines[-1] or (lines[-1].count('"') % 2 and f'{delimiter}"' in lines[-1]):
        return True
    *earlier, last = ([c.strip() for c in _cells(text, delimiter)] for text in lines[-100:])
    if not any(last):
        return False
    if len(last) < min(len(names), max(map(len, earlier), default=len(names))):
        return True
    if names[-1] == "odom_frame":
        return last[-1] in ("e", "en")
    if names[-1] == "rss_dbm" and _LOUDER_THAN_REAL.fullmatch(last[-1]):
        return True
    at = len(last) - 1
    lengths = [len(row[at]) for row in earlier if len(row) > at and row[at]]
    return bool(names[-1]) and 0 < len(last[at]) < min(lengths, default=0)


def _split(table: Table, line: int, lines: List[str], rest: IO[str]) -> Block:
    """The lines that follow line number `line`."""
    path, delimiter, width = table.name, table.delimiter, len(table.header)
    text = delimiter.join(lines)
    if "\0" in text:
        damaged = line + 1 + next(at for at, one in enumerate(lines) if "\0" in one)
        raise InputError(f"{path}, line {damaged}: damaged; it holds zero bytes")
    if lines and delimiter != SPACES and '"' not in text:
        flat = text.split(delimiter)  # three times quicker than the csv module
        # Each row is as wide as the header if each line break is in the last column.
        ends = "".join(flat[width - 1 :: width])
        if len(flat) == width * len(lines) and ends.count("\n") == len(lines):
            return np.arange(len(lines)) + line + 1, flat
    numbers, flat = [], []
    for number, row in _rows(table, line, lines, rest):
        if "".join(row[width:]).strip():
            raise InputError(f"{path}, line {number}: more cells than the header has")
        numbers.append(number)
        flat += row[:width] + [""] * (width - len(row))
    return np.array(numbers), flat


def _rows(
    table: Table, line: int, lines: List[str], rest: IO[str]
) -> Iterator[Tuple[int, List[str]]]:
    """Each with the number of its last line."""
    if table.delimiter == SPACES:
        for number, text in enumerate(lines, line + 1):
            row = _cells(text, SPACES) if '"' in text else text.split()
            if 0 < len(row) < len(table.header):
                raise InputError(
                    f"{table.name}, line {number}: has {len(row)} of {len(table.header)} cells, "
                    "and spaces cannot show which are missing; write nan in their places"
                )
            yield number, row
        return

    def continued() -> Iterator[str]:
        """A quoted cell may hold line breaks, and so reach past the block."""
        size = 0
        for more in rest:
            size += len(more)
            if size > MAX_LINE_BYTES:
                break
            yield more
        raise InputError(f"{table.name}, line {number + 1}: a quote is opened and not closed")

    number = line
    reader = csv.reader(itertools.chain(lines, continued()), delimiter=table.delimiter)
    while reader.line_num < len(lines):
        row = next(reader)
        number = line + reader.line_num
        yield number, row
