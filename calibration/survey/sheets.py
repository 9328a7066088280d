"""CSV files and workbooks as people save them, as tables whose rows know their line."""

import csv
import gzip
import itertools
import warnings
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np
import openpyxl
import pandas as pd

from calibration.survey import limits
from edge.errors import InputError, NoScansError
from edge.logs.headers import NOT_UTF8, Found, what_is_seen
from edge.logs.limits import check_text_size
from edge.logs.rows import NOT_MEASURED, cell_name
from edge.logs.text import CUT_OFF, MAX_TITLE_LINES, Cells, is_cut_off

_CHUNK_CELLS = 4_000_000
_MIN_ROW_CELLS = 20  # even an empty row costs about this much


@dataclass(frozen=True)
class Sheet:
    """A file whose header was found. Columns are addressed by their lower-case name."""

    path: Path
    name: str  # the path, and the sheet's title in a workbook of several
    header: list[str]  # as spelt in the file
    header_line: int
    delimiter: str
    cells: pd.DataFrame | None  # a workbook's, which cannot be read in pieces

    @cached_property
    def columns(self) -> list[str]:
        return [name.lower() or f"column {at + 1}" for at, name in enumerate(self.header)]

    def error(self, line: object, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def chunks(
        self, text_columns: Sequence[str] = (), number_columns: Sequence[str] = ()
    ) -> Iterator[pd.DataFrame]:
        """The rows below the header that hold anything, indexed by line number."""
        repeated = pd.Index(self.columns).duplicated()
        if repeated.any():
            name = self.header[repeated.argmax()]
            raise self.error(self.header_line, f"two columns are named {name!r}")
        found = False
        with _reading(self.path):
            if self.cells is None:
                self._check_last_row(self.columns[-1] in [*text_columns, *number_columns])
            # pandas would read 2.500 as 2.5 before it could be doubted.
            in_mm = [
                name for name in self.columns if name.endswith("(mm)") and self.delimiter == ";"
            ]
            for chunk in self._raw_chunks([*text_columns, *in_mm]):
                for name in chunk.select_dtypes(exclude="number"):
                    text = chunk[name].astype("str").str.strip()
                    chunk[name] = text.mask(text == "")
                chunk = chunk.dropna(how="all")
                self._check_decimal_marks(chunk, text_columns)
                if len(chunk):
                    found = True
                    yield chunk
        if not found:
            raise NoScansError(f"{self.name}: no rows below the header")

    def _check_decimal_marks(self, chunk: pd.DataFrame, text_columns: Sequence[str]) -> None:
        """Beside decimal commas, 12.285 may be twelve thousand."""
        if self.delimiter != ";":
            return
        cells = chunk.drop(columns=list(text_columns), errors="ignore").astype("str").stack()
        dotted = cells.str.fullmatch(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
        if dotted.any() and cells.str.fullmatch(r"-?\d+,\d+").any():
            (line, name), value = dotted.idxmax(), cells[dotted].iloc[0]
            raise self.error(line, f"{name} is {value}, but other numbers have a decimal comma")
        for line, name in dotted.index[dotted]:
            if name.endswith("(mm)"):
                cause = f"{name} is {cells[line, name]}, which may be thousands; drop the point"
                raise self.error(line, cause)

    def _check_last_row(self, last_is_read: bool) -> None:
        """pandas fills a short row with blanks, which would hide a file that was cut off."""
        with _open(self.path) as stream:
            rows = deque(itertools.islice(enumerate(stream, 1), self.header_line, None), maxlen=100)
        texts = [text for _, text in rows]
        unended = bool(texts) and texts[-1][-1] not in "\r\n"
        if unended and is_cut_off(texts, self.delimiter, len(self.header), last_is_read):
            raise self.error(rows[-1][0], CUT_OFF)

    def log_cells(self, found: Found) -> Iterator[Cells]:
        """A workbook's cells, as the reader of scan logs takes them."""
        if self.cells is not None and len(self.cells):
            table = self.cells.to_numpy()
            texts: dict[str, Sequence[str]] = {
                n: list(map(str, table[:, at])) for n, at in found.items()
            }
            theirs = {name: self.header[at] for name, at in found.items()}
            yield Cells(self.cells.index.to_numpy(), texts, headers=theirs)

    def time_cells(self, chunk: pd.DataFrame, name: str) -> Cells:
        """One column of times, likewise."""
        if name not in chunk:
            return Cells(chunk.index.to_numpy(), {})
        texts, header = (
            chunk[name].astype("str").fillna("").tolist(),
            self.header[self.columns.index(name)],
        )
        return Cells(
            chunk.index.to_numpy(), {"time_s": texts}, self.delimiter == ";", {"time_s": header}
        )

    def plain_numbers(self, cells: pd.Series) -> pd.Series:
        """Text as Python would write the numbers in it."""
        cells = cells.str.replace("\u2212", "-").str.replace(r"(?i) ?dbm$", "", regex=True)
        return cells.str.replace(",", ".") if self.delimiter == ";" else cells

    def _raw_chunks(self, text_columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        if self.cells is not None:
            yield self.cells.mask(self.cells == "").set_axis(self.columns, axis=1).infer_objects()
            return
        with _open(self.path) as stream:
            for _ in range(self.header_line):
                stream.readline()
            for chunk in pd.read_csv(
                stream,
                sep=self.delimiter,
                names=self.columns,
                index_col=False,
                dtype=dict.fromkeys(text_columns, "str"),
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                low_memory=False,
                chunksize=max(1, _CHUNK_CELLS // max(len(self.header), _MIN_ROW_CELLS)),
            ):
                yield chunk.set_axis(chunk.index + self.header_line + 1)

    def numbers(self, chunk: pd.DataFrame, name: str, required: bool = False) -> np.ndarray:
        """One column as floats; NaN where it is empty or the file has no such column."""
        if name not in chunk:
            return np.full(len(chunk), np.nan)
        column = chunk[name]
        if not pd.api.types.is_numeric_dtype(column):
            text = self.plain_numbers(column.mask(column.str.lower().isin(NOT_MEASURED)))
            column = pd.to_numeric(text, errors="coerce")
            wrong = column.isna() & text.notna()
            if wrong.any():
                line = wrong.idxmax()
                cause = NOT_UTF8 if "\ufffd" in text[line] else "not a plain number"
                raise self.error(line, f"{name} is {chunk[name][line]!r:.40}, {cause}")
        values = column.to_numpy(float)
        if required and not np.isfinite(values).all():
            raise self.error(chunk.index[np.isfinite(values).argmin()], f"{name} needs a number")
        return values

    def labels(self, chunk: pd.DataFrame, name: str) -> np.ndarray:
        """One column as text, "2" for "2.0"; empty where there is none."""
        if name not in chunk:
            return np.full(len(chunk), "", object)
        codes, texts = pd.factorize(chunk[name].astype("str").fillna(""))
        for code, text in enumerate(texts):
            if "\ufffd" in text:
                raise self.error(chunk.index[(codes == code).argmax()], f"{name} is {NOT_UTF8}")
        return np.array([cell_name(text) for text in texts], object)[codes]


def open_sheets(
    path: Path,
    is_header: Callable[[list[str]], bool],
    expected: str,
    may_be_header: Callable[[list[str]], bool] = lambda names: False,
) -> list[Sheet]:
    """The file's table, or each in a workbook, from the first line that `is_header` accepts.

    `may_be_header` is asked only if there is none, since a title can look like a poor header.
    """
    sheets, doubtful, top = list[Sheet](), list[Sheet](), dict[int, list[str]]()
    with _reading(path):
        for candidates in _candidates(path):
            first = None
            for sheet in candidates:
                if is_header(sheet.columns):
                    sheets.append(sheet)
                    break
                if not first and may_be_header(sheet.columns):
                    first = sheet
                top.setdefault(sheet.header_line, sheet.header)
            doubtful += filter(None, [first])
        if sheets or doubtful:
            return sheets or doubtful
        if path.suffix.lower() == ".xlsx":
            lines = ["\t".join(header) for header in top.values()]
        else:
            with _open(path) as stream:
                lines = list(itertools.islice(stream, MAX_TITLE_LINES))
        raise InputError(f"{path}: {what_is_seen(lines)}; expected {expected}")


def _open(path: Path) -> IO[str]:
    """A bad byte is refused later, and only in a cell that is read."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", errors="replace", newline="")


def _candidates(path: Path) -> Iterator[Iterator[Sheet]]:
    """For each table of the file, every way in which it might begin."""
    if path.suffix.lower() != ".xlsx":
        check_text_size(str(path))
        with _open(path) as stream:
            yield (
                Sheet(path, str(path), _header(path, text, mark), line, mark, None)
                for line, text in enumerate(itertools.islice(stream, MAX_TITLE_LINES), 1)
                for mark in ",;\t"
            )
        return
    book = _workbook(path)
    for title, cells in book.items():
        name = f"{path}, sheet {title!r}" if len(book) > 1 else str(path)
        cells = cells.set_axis(cells.index + 1)
        yield iter(
            [
                Sheet(path, name, _stripped([cells.loc[line]]), line, ",", cells.iloc[line:])
                for line in cells.index[:MAX_TITLE_LINES]
            ]
        )


def _header(path: Path, text: str, delimiter: str) -> list[str]:
    limits.check_count(path, text.count(delimiter) + 1, limits.MAX_COLUMNS, "columns")
    return _stripped(csv.reader([text], delimiter=delimiter))


def _workbook(path: Path) -> dict[str, pd.DataFrame]:
    """Counts as it reads: one stray cell in a far corner makes a table of billions."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > limits.MAX_WORKBOOK_BYTES:
            limit = f"{limits.MAX_WORKBOOK_BYTES >> 20} MiB"
            raise InputError(f"{path}: unpacks to over the limit of {limit}; use CSV")
    tables, count = {}, 0
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows: list[Sequence[object]] = []
            width = _MIN_ROW_CELLS
            for row in sheet.iter_rows(values_only=True):
                rows.append(row)
                width = max(width, len(row))
                cells = count + len(rows) * width
                limits.check_count(path, cells, limits.MAX_WORKBOOK_CELLS, "cells or more")
            count += len(rows) * width
            longest = max(map(len, rows), default=0)
            table = pd.DataFrame(
                [[*row, *[None] * (longest - len(row))] for row in rows], dtype=object
            )
            tables[sheet.title] = table.mask(table.isna(), "")
    return tables


def _stripped(rows: Iterable[Iterable[object]]) -> list[str]:
    return [str(cell).strip() for row in rows for cell in row]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # pandas only warns when it cuts cells off a row, which would shift columns unseen.
            warnings.simplefilter("error", pd.errors.ParserWarning)
            yield
    except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
        raise InputError(f"{path}: its rows do not fit its header ({str(error).strip()})") from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, csv.Error) as error:
        raise InputError(f"{path}: damaged or cut short ({error})") from None
    except (ValueError, KeyError, SyntaxError) as error:  # the last two from a broken workbook
        raise InputError(f"{path}: cannot be read as a table ({error})") from None
