"""Opens a log, table or capture, within limits on its size that are far above real use."""

import contextlib
import csv
import gzip
import os
import zlib
from typing import IO, Any, Callable, Iterator

import numpy as np

from edge.errors import InputError

MAX_ROWS = 20_000_000
MAX_FILE_BYTES = 4 * 2**30  # unpacked
MAX_LINE_BYTES = 4 * 2**20  # enough for the header of a table of 20,000 APs
MAX_COLUMNS = 50_000
MAX_SCAN_ROWS = 100_000
# A gzip file that exceeds both is refused without unpacking 4 GiB. Real logs compress 10 to 1.
_ALWAYS_UNPACKED_BYTES, _MAX_COMPRESSION = 2**29, 100
_BLOCK_BYTES = 2**18


def check_count(source: object, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{source}: has {count:,} {what}; the limit is {limit:,}")


def is_gzipped(path: str) -> bool:
    return path.lower().endswith(".gz")


def _opener(path: str) -> Callable[..., Any]:
    return gzip.open if is_gzipped(path) else open


@contextlib.contextmanager
def _as_input_error(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


@contextlib.contextmanager
def text_stream(path: str) -> Iterator[IO[str]]:
    """Call `check_text_size` first. Bytes that are not UTF-8 pass here, as surrogates."""
    options = {"encoding": "utf-8-sig", "errors": "surrogateescape", "newline": ""}
    with _as_input_error(path), _opener(path)(path, "rt", **options) as stream:
        yield stream


def first_bytes(path: str, count: int = 2**16) -> bytes:
    """The start of the unpacked file, or nothing if it cannot be read. Its reader reports why."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError, EOFError, zlib.error), _opener(path)(path, "rb") as file:
            return bytes(file.read(count))
    return b""


def unpacked_blocks(path: str) -> Iterator[bytes]:
    """Yields the file's content, and raises InputError once that exceeds a limit."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: is not a plain file")
    stored_bytes, unpacked_bytes = os.path.getsize(path), 0
    with _opener(path)(path, "rb") as stream:
        for block in iter(lambda: stream.read(_BLOCK_BYTES), b""):
            unpacked_bytes += len(block)
            if max(unpacked_bytes, stored_bytes) > MAX_FILE_BYTES:
                raise InputError(f"{path}: is over the limit of {MAX_FILE_BYTES >> 30} GiB")
            if unpacked_bytes > max(_ALWAYS_UNPACKED_BYTES, _MAX_COMPRESSION * stored_bytes):
                raise InputError(
                    f"{path}: unpacks to over the limit of {_ALWAYS_UNPACKED_BYTES >> 20} MiB and "
                    f"{_MAX_COMPRESSION} times its size; if that is right, unpack it first"
                )
            yield block


def check_text_size(path: str) -> None:
    """Refuses too many lines, or too long a line, in a hundredth of the time that parsing takes."""
    rows = line_bytes = 0
    with _as_input_error(path):
        for block in unpacked_blocks(path):
            breaks = [byte for byte in b"\n\r" if byte in block]
            # Only a line that began in an earlier block can be too long.
            line_bytes += min(map(block.find, breaks), default=len(block))
            if line_bytes > MAX_LINE_BYTES:
                limit = f"{MAX_LINE_BYTES >> 20} MiB"
                raise InputError(f"{path}, line {rows + 1}: is longer than the limit of {limit}")
            if breaks:
                line_bytes = len(block) - 1 - max(map(block.rfind, breaks))
                content = np.frombuffer(block, np.uint8)
                rows += max(int(np.count_nonzero(content == byte)) for byte in breaks)
            if rows > MAX_ROWS:
                raise InputError(f"{path}: is over the limit of {MAX_ROWS:,} rows")
