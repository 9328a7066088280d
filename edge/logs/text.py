"""Splits a text file into a table's cells, whatever its delimiter and title lines."""

import csv
import functools
import itertools
import re
from typing import IO, Iterator, List, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.encoding import COLUMNS, ODOMETRY
from edge.logs.file_kinds import refuse_other_kinds
from edge.logs.json_lines import json_table
from edge.logs.limits import MAX_COLUMNS, MAX_LINE_BYTES, check_count, check_text_size, text_stream
from edge.logs.table import MAX_TITLE_LINES, SPACES, Block, Layouts, Table

_CUT_OFF = "the file ends in the middle of this row; remove the row, or end it with a line break"
_BLOCK_CHARACTERS = 2**16
_CUT_OFF_DBM = re.compile(r"-1?\d?")  # the start of a level such as -70 or -100
_JSON = re.compile(r'\s*(\[\s*)*(\{\s*"|\[\s*-?\d[\d.]*\s*,)')


def text_layouts(path: str, block_factor: int = 1) -> Layouts:
    """Layouts that are separated by spaces come last, since any title has spaces.

    A `block_factor` above 1 reads faster, but a replay must read each block between two ticks.
    """
    refuse_other_kinds(path)
    check_text_size(path)
    with text_stream(path) as stream:
        lines = [text.replace("\0", "\ufffd") for text in itertools.islice(stream, MAX_TITLE_LINES)]
    if _JSON.match("".join(text[:100] for text in lines)):
        table = json_table(path)
        return lambda: [table]

    read = functools.partial(_read_blocks, block_factor * _BLOCK_CHARACTERS)

    def layouts() -> Iterator[Table]:
        for delimiters in ",;\t", SPACES:
            for (line, text), delimiter in itertools.product(enumerate(lines, 1), delimiters):
                header = [cell.strip() for cell in _split_line(text, delimiter)]
                check_count(path, len(header), MAX_COLUMNS, "columns")
                if delimiter == SPACES and header[:1] == ["#"]:
                    del header[0]  # NumPy's savetxt writes its header as a comment
                yield Table(path, header, line, delimiter, read)

    return layouts


def _split_line(text: str, delimiter: str) -> List[str]:
    if delimiter == SPACES:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', text)]
    try:
        return next(csv.reader([text], delimiter=delimiter), [])
    except csv.Error:  # with the wrong delimiter, a wide line is one cell that is too large
        return []


def _read_blocks(block_characters: int, table: Table, names: List[str]) -> Iterator[Block]:
    path, line, delimiter = table.name, table.header_line, table.delimiter
    with text_stream(path) as stream:
        earlier: List[str] = []
        for _ in range(line):
            stream.readline()
        for lines in iter(lambda: stream.readlines(block_characters), []):
            if lines[-1][-1] not in "\r\n" and _is_cut_off(earlier + lines, delimiter, names):
                is_recorded = delimiter == "," and tuple(names) in (COLUMNS, COLUMNS + ODOMETRY)
                if not is_recorded:
                    raise InputError(f"{path}, line {line + len(lines)}: {_CUT_OFF}")
                lines.pop()  # a power cut ended the recording
            numbers, flat = _split_block(table, line, lines, stream)
            line, earlier = line + len(lines), lines
            if len(numbers):
                line = max(line, int(numbers[-1]))  # a quoted cell may have run past the block
                yield numbers, flat


def _is_cut_off(lines: List[str], delimiter: str, names: List[str]) -> bool:
    """Whether the last line, which has no line break, lacks something that the others have.

    The missing line break proves nothing by itself, since many programs omit the last one.
    """
    if "\0" in lines[-1] or (lines[-1].count('"') % 2 and f'{delimiter}"' in lines[-1]):
        return True
    *earlier, last = ([c.strip() for c in _split_line(text, delimiter)] for text in lines[-100:])
    if not any(last):
        return False
    if len(last) < min(len(names), max(map(len, earlier), default=len(names))):
        return True
    if names[-1] == "odom_frame":
        return last[-1] in ("e", "en")  # the start of "enu"
    if names[-1] == "rss_dbm" and _CUT_OFF_DBM.fullmatch(last[-1]):
        return True
    at = len(last) - 1
    lengths = [len(row[at]) for row in earlier if len(row) > at and row[at]]
    return bool(names[-1]) and 0 < len(last[at]) < min(lengths, default=0)


def _split_block(table: Table, line: int, lines: List[str], rest: IO[str]) -> Block:
    """Splits `lines`, which follow line number `line`. `rest` is the remainder of the file."""
    path, delimiter, width = table.name, table.delimiter, len(table.header)
    text = delimiter.join(lines)
    if "\0" in text:
        damaged = line + 1 + next(at for at, one in enumerate(lines) if "\0" in one)
        raise InputError(f"{path}, line {damaged}: damaged; it holds zero bytes")
    if lines and delimiter != SPACES and '"' not in text:
        flat = text.split(delimiter)  # three times quicker than the csv module
        # If every line break is in the last column, every row is as wide as the header.
        ends = "".join(flat[width - 1 :: width])
        if len(flat) == width * len(lines) and ends.count("\n") == len(lines):
            return np.arange(len(lines)) + line + 1, flat
    numbers, flat = [], []
    for number, row in _parse_rows(table, line, lines, rest):
        if "".join(row[width:]).strip():
            raise InputError(f"{path}, line {number}: more cells than the header has")
        numbers.append(number)
        flat += row[:width] + [""] * (width - len(row))
    return np.array(numbers), flat


def _parse_rows(
    table: Table, line: int, lines: List[str], rest: IO[str]
) -> Iterator[Tuple[int, List[str]]]:
    """The slow path. Yields the number of each row's last line, and the row's cells."""
    if table.delimiter == SPACES:
        for number, text in enumerate(lines, line + 1):
            row = _split_line(text, SPACES) if '"' in text else text.split()
            if 0 < len(row) < len(table.header):
                raise InputError(
                    f"{table.name}, line {number}: has {len(row)} of {len(table.header)} cells, "
                    "and spaces cannot show which are missing; write nan in their places"
                )
            yield number, row
        return

    def continued() -> Iterator[str]:
        """Lines after the block, which are read only while a quoted cell is still open."""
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
