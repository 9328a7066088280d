"""CSV files and workbooks as people save them, as tables whose rows know their line."""

import csv
import gzip
import itertools
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.limits import check_file_size
from edge.errors import InputError
from edge.scan_log import MAX_TITLE_LINES, NOT_MEASURED, open_log, whole_label

_CHUNK_CELLS = 4_000_000


@dataclass(frozen=True)
class Sheet:
    """A file whose header was found. Columns are addressed by their lower-case name."""

    path: Path
    header: list[str]  # as spelt in the file
    header_line: int
    delimiter: str
    cells: pd.DataFrame | None  # a workbook's, which cannot be read in pieces

    @property
    def columns(self) -> list[str]:
        return [name.lower() or f"column {at + 1}" for at, name in enumerate(self.header)]

    def error(self, line: object, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}")

    def chunks(self, text_columns: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """The rows below the header that hold anything, indexed by line number."""
        found = False
        with _reading(self.path):
            for chunk in self._raw_chunks(text_columns):
                for name in chunk.select_dtypes(exclude="number"):
                    text = chunk[name].astype("str").str.strip()
                    chunk[name] = text.mask(text == "")
                chunk = chunk.dropna(how="all")
                if len(chunk):
                    found = True
                    yield chunk
        if not found:
            raise InputError(f"{self.path}: no rows below the header")

    def _raw_chunks(self, text_columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        if self.cells is not None:
            yield self.cells.set_axis(self.columns, axis=1).infer_objects()
            return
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


def open_sheet(path: Path, is_header: Callable[[list[str]], bool], expected: str) -> Sheet:
    """Finds the first line that `is_header` accepts, given its cells in lower case."""
    with _reading(path):
        check_file_size(path)
        for line, delimiter, cells, below in _first_rows(path):
            header = [cell.strip() for cell in cells]
            if is_header([name.lower() for name in header]):
                sheet = Sheet(path, header, line, delimiter, below)
                repeated = pd.Index(sheet.columns).duplicated()
                if repeated.any():
                    raise sheet.error(line, f"two columns are named {header[repeated.argmax()]!r}")
                return sheet
    raise InputError(f"{path}: no header found; expected {expected}")


def _first_rows(path: Path) -> Iterator[tuple[int, str, list[str], pd.DataFrame | None]]:
    if path.suffix.lower() == ".xlsx":
        for cells in pd.read_excel(path, None, header=None, keep_default_na=False).values():
            cells = cells.set_axis(cells.index + 1).mask(lambda frame: frame == "")
            for line in cells.index[:MAX_TITLE_LINES]:
                yield line, ",", list(cells.loc[line].fillna("").astype("str")), cells.iloc[line:]
        return
    with open_log(str(path)) as stream:
        for line, text in enumerate(itertools.islice(stream, MAX_TITLE_LINES), 1):
            for delimiter in ",;\t":
                yield line, delimiter, next(csv.reader([text], delimiter=delimiter), []), None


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
