"""CSV files and workbooks as people save them, as tables whose rows know their line."""

import csv
import gzip
import itertools
import warnings
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey.limits import check_file_size
from edge.errors import InputError
from edge.logs.reader import MAX_TITLE_LINES, NOT_MEASURED, open_log, whole_label

_CHUNK_CELLS = 4_000_000


@dataclass(frozen=True)
class Sheet:
    """A file whose header was found. Columns are addressed by their lower-case name."""

    path: Path
    name: str  # the path, and the sheet's title in a workbook of several
    header: list[str]  # as spelt in the file
    header_line: int
    delimiter: str
    cells: pd.DataFrame | None  # a workbook's, which cannot be read in pieces

    @property
    def columns(self) -> list[str]:
        return [name.lower() or f"column {at + 1}" for at, name in enumerate(self.header)]

    def error(self, line: object, cause: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {cause}")

    def chunks(self, text_columns: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """The rows below the header that hold anything, indexed by line number."""
        found = False
        with _reading(self.path):
            for chunk in self._raw_chunks(text_columns):
                for name in chunk.select_dtypes(exclude="number"):
                    text = chunk[name].astype("str").str.strip()
                    chunk[name] = text.mask(text == "")
                chunk = chunk.dropna(how="all")
                self._check_decimal_marks(chunk, text_columns)
                if len(chunk):
                    found = True
                    yield chunk
        if not found:
            raise InputError(f"{self.name}: no rows below the header")

    def _check_decimal_marks(self, chunk: pd.DataFrame, text_columns: Sequence[str]) -> None:
        """Beside decimal commas, 12.285 may be twelve thousand."""
        if self.delimiter != ";":
            return
        cells = chunk.drop(columns=list(text_columns), errors="ignore").astype("str").stack()
        dotted = cells.str.fullmatch(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
        if dotted.any() and cells.str.fullmatch(r"-?\d+,\d+").any():
            (line, name), value = dotted.idxmax(), cells[dotted].iloc[0]
            raise self.error(line, f"{name} is {value}, but other numbers have a decimal comma")

    def _check_last_row(self) -> None:
        """pandas fills a short row with blanks, which would hide a file that was cut off."""
        with open_log(str(self.path)) as stream:
            ((line, text),) = deque(enumerate(stream, 1), maxlen=1)
        cells = next(csv.reader([text], delimiter=self.delimiter), [])
        if text.strip() and text[-1] not in "\r\n" and len(cells) < len(self.header) - 1:
            raise self.error(line, "the file ends in the middle of this row")

    def _raw_chunks(self, text_columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        if self.cells is not None:
            yield self.cells.mask(self.cells == "").set_axis(self.columns, axis=1).infer_objects()
            return
        self._check_last_row()
        with open_log(str(self.path)) as stream:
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
                chunksize=max(1, _CHUNK_CELLS // max(len(self.header), 20)),
            ):
                yield chunk.set_axis(chunk.index + self.header_line + 1)

    def numbers(self, chunk: pd.DataFrame, name: str, required: bool = False) -> np.ndarray:
        """One column as floats; NaN where it is empty or the file has no such column."""
        if name not in chunk:
            return np.full(len(chunk), np.nan)
        column = chunk[name]
        if not pd.api.types.is_numeric_dtype(column):
            text = column.mask(column.str.lower().isin(NOT_MEASURED)).str.replace("\u2212", "-")
            if self.delimiter == ";":
                text = text.str.replace(",", ".")
            column = pd.to_numeric(text, errors="coerce")
            wrong = column.isna() & text.notna()
            if wrong.any():
                line = wrong.idxmax()
                raise self.error(line, f"{name} is {chunk[name][line]!r:.40}, not a plain number")
        values = column.to_numpy(float)
        if required and not np.isfinite(values).all():
            raise self.error(chunk.index[np.isfinite(values).argmin()], f"{name} needs a number")
        return values

    def labels(self, chunk: pd.DataFrame, name: str) -> np.ndarray:
        """One column as text, "2" for "2.0"; empty where there is none."""
        if name not in chunk:
            return np.full(len(chunk), "", object)
        codes, texts = pd.factorize(chunk[name].astype("str").fillna(""))
        return np.array([whole_label(text) for text in texts], object)[codes]


def open_sheets(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> list[Sheet]:
    """The file's table, or each in a workbook, from the first line that `is_header` accepts."""
    sheets = []
    with _reading(path):
        check_file_size(path)
        for candidates in _candidates(path):
            sheet = next((one for one in candidates if is_header(one.columns)), None)
            if sheet:
                repeated = pd.Index(sheet.columns).duplicated()
                if repeated.any():
                    name = sheet.header[repeated.argmax()]
                    raise sheet.error(sheet.header_line, f"two columns are named {name!r}")
                sheets.append(sheet)
    if not sheets:
        raise InputError(f"{path}: no header found; expected {expected}")
    return sheets


def _candidates(path: Path) -> Iterator[Iterator[Sheet]]:
    """For each table of the file, every way in which it might begin."""
    if path.suffix.lower() != ".xlsx":
        with open_log(str(path)) as stream:
            yield (
                Sheet(
                    path, str(path), _stripped(csv.reader([text], delimiter=mark)), line, mark, None
                )
                for line, text in enumerate(itertools.islice(stream, MAX_TITLE_LINES), 1)
                for mark in ",;\t"
            )
        return
    book = pd.read_excel(path, None, header=None, keep_default_na=False)
    for title, cells in book.items():
        name = f"{path}, sheet {title!r}" if len(book) > 1 else str(path)
        cells = cells.set_axis(cells.index + 1)
        yield iter(
            [
                Sheet(path, name, _stripped([cells.loc[line]]), line, ",", cells.iloc[line:])
                for line in cells.index[:MAX_TITLE_LINES]
            ]
        )


def _stripped(rows: Iterable[Iterable[object]]) -> list[str]:
    return [str(cell).strip() for row in rows for cell in row]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # pandas only warns when it cuts cells off a row, which would shift columns unseen.
            warnings.simplefilter("error", pd.errors.ParserWarning)
            yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8 or as xlsx") from None
    except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
        raise InputError(f"{path}: its rows do not fit its header ({str(error).strip()})") from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, csv.Error) as error:
        raise InputError(f"{path}: damaged or cut short ({error})") from None
    except ValueError as error:
        raise InputError(f"{path}: cannot be read as a table ({error})") from None
