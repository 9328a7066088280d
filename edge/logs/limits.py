"""The largest log, table or capture that is read. Each limit is far above real use."""

import contextlib
import csv
import gzip
import os
import zlib
from typing import IO, Iterator

import numpy as np

from edge.errors import InputError

MAX_ROWS = 20_000_000
MAX_FILE_BYTES = 4 * 2**30  # unpacked
MAX_LINE_BYTES = 4 * 2**20  # the header of a table of 20,000 APs fits
MAX_COLUMNS = 50_000
MAX_SCAN_ROWS = 100_000
# Unpacking 4 GiB takes too long for a refusal. Real logs pack about 10 to 1.
MAX_DENSE_BYTES, MAX_PACKING = 2**29, 100
_BLOCK_BYTES = 2**18


def check_count(source: object, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{source}: has {count:,} {what}; the limit is {limit:,}")


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


@contextlib.contextmanager
def opened(path: str) -> Iterator[IO[str]]:
    """After `check_text_size`. Bad bytes are refused later, and only in cells that are read."""
    opener = gzip.open if path.lower().endswith(".gz") else open
    with _naming(path):  # noqa: SIM117
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline="") as text:
            yield text


def unpacked_blocks(path: str) -> Iterator[bytes]:
    """The file's content, for as long as it is within the limits on size."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: is not a plain file")
    stored = os.path.getsize(path)
    size = 0
    with gzip.open(path) if path.lower().endswith(".gz") else open(path, "rb") as stream:
        for block in iter(lambda: stream.read(_BLOCK_BYTES), b""):
            size += len(block)
            if max(size, stored) > MAX_FILE_BYTES:
                raise InputError(f"{path}: is over the limit of {MAX_FILE_BYTES >> 30} GiB")
            if size > max(MAX_DENSE_BYTES, MAX_PACKING * stored):
                raise InputError(
                    f"{path}: unpacks to over the limit of {MAX_DENSE_BYTES >> 20} MiB and "
                    f"{MAX_PACKING} times its size; if that is right, unpack it first"
                )
            yield block


def check_text_size(path: str) -> None:
    """Counts lines, which is some hundred times quicker than parsing them."""
    with _naming(path):
        _count_lines(path)


def _count_lines(path: str) -> None:
    rows = line_bytes = 0
    for block in unpacked_blocks(path):
        ends = [end for end in b"\n\r" if end in block]
        line_bytes += min(map(block.find, ends), default=len(block))
        if line_bytes > MAX_LINE_BYTES:
            limit = f"{MAX_LINE_BYTES >> 20} MiB"
            raise InputError(f"{path}, line {rows + 1}: is longer than the limit of {limit}")
        if ends:
            line_bytes = len(block) - 1 - max(map(block.rfind, ends))
            rows += max(int(np.count_nonzero(np.frombuffer(block, "u1") == end)) for end in ends)
        if rows > MAX_ROWS:
            raise InputError(f"{path}: is over the limit of {MAX_ROWS:,} rows")
