"""Reads the sheets of an xlsx workbook as tables of text."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import openpyxl

from edge.errors import InputError
from edge.logs.limits import MAX_COLUMNS, check_count
from edge.logs.table import MAX_TITLE_LINES, Block, Layouts, Table
from edge.logs.text import text_layouts

_MAX_WORKBOOK_BYTES = 2**30  # unpacked
_MAX_WORKBOOK_CELLS = 30_000_000  # including the empty ones between the others
_MIN_ROW_CELLS = 20  # even an empty row takes as long to read as this many cells


def sheet_layouts(path: Path) -> list[Layouts]:
    """The layouts of each sheet. A text file counts as a single sheet."""
    if path.suffix.lower() != ".xlsx":
        return [text_layouts(str(path), block_factor=2)]
    try:
        book = _read_sheets(path)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path}: damaged or cut short ({error})") from None
    except (ValueError, KeyError, SyntaxError) as error:
        raise InputError(f"{path}: cannot be read as a workbook ({error})") from None
    return [
        partial(_layouts, f"{path}, sheet {title!r}" if len(book) > 1 else str(path), rows)
        for title, rows in book.items()
    ]


def _layouts(name: str, rows: list[list[str]]) -> Iterator[Table]:
    def read(table: Table, names: list[str]) -> Iterator[Block]:
        if below := rows[table.header_line :]:
            yield np.arange(len(below)) + table.header_line + 1, [c for row in below for c in row]

    for line, row in enumerate(rows[:MAX_TITLE_LINES], 1):
        yield Table(name, [cell.strip() for cell in row], line, ",", read)


def _read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Counts cells while reading, since one stray cell in a far corner implies billions."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > _MAX_WORKBOOK_BYTES:
            limit = f"{_MAX_WORKBOOK_BYTES >> 20} MiB"
            raise InputError(f"{path}: unpacks to over the limit of {limit}; use CSV")
    tables, count = {}, 0
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows: list[list[str]] = []
            width = 0
            for row in sheet.iter_rows(values_only=True):
                rows.append(["" if cell is None else str(cell) for cell in row])
                width = max(width, len(row))
                cells = count + len(rows) * max(width, _MIN_ROW_CELLS)
                check_count(path, cells, _MAX_WORKBOOK_CELLS, "cells or more")
            check_count(path, width, MAX_COLUMNS, "columns")
            count += len(rows) * max(width, _MIN_ROW_CELLS)
            tables[sheet.title] = [row + [""] * (width - len(row)) for row in rows]
    return tables
