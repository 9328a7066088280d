"""Reads a bundle's zip file within size limits, even if its headers are false."""

import contextlib
import io
import os
import zipfile
import zlib
from typing import Iterator, Mapping, Optional

from edge.errors import InputError

MANIFEST = "manifest.json"
MAX_UNPACKED_BYTES = 512 * 2**20
MAX_ENTRIES = 10_000  # a floor takes 26
MAX_MANIFEST_BYTES = 16 * 2**20
_MAX_DIRECTORY_BYTES = 200 * MAX_ENTRIES
_BLOCK_BYTES = 2**19
# What zipfile raises, depending on which byte of the archive is wrong.
_ZIP_ERRORS = (
    zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError, OSError,
)  # fmt: skip


def exceeded_limit(sizes: Mapping[str, int]) -> Optional[str]:
    """Says which limit a bundle exceeds, if any, given the size of each entry in bytes."""
    if len(sizes) > MAX_ENTRIES:
        return f"has more than {MAX_ENTRIES:,} entries"
    if sum(sizes.values()) > MAX_UNPACKED_BYTES:
        return f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB"
    if sizes.get(MANIFEST, 0) > MAX_MANIFEST_BYTES:
        return f"has a manifest of more than {MAX_MANIFEST_BYTES >> 20} MiB"
    return None


class _LimitedReader(io.BufferedReader):
    """Refuses a huge zip directory, which zipfile parses before we can count its entries."""

    def read(self, size: Optional[int] = -1) -> bytes:
        if (size or 0) > _MAX_DIRECTORY_BYTES:
            raise InputError(f"{self.name}: has more than {MAX_ENTRIES:,} entries, or is damaged")
        return super().read(size)


@contextlib.contextmanager
def open_zip(path: str) -> Iterator[zipfile.ZipFile]:
    """Opens an archive that is within the limits. Read it with `read_blocks` or `read_entry`."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: a bundle must be a plain file")
    try:
        stream = _LimitedReader(io.FileIO(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        with stream, zipfile.ZipFile(stream) as archive:
            entries = archive.infolist()
            cause = exceeded_limit({entry.filename: entry.file_size for entry in entries})
            if cause:
                raise InputError(f"{path}: {cause}")
            if not all(map(_unpacks_safely, entries)):
                raise zipfile.BadZipFile
            yield archive
    except _ZIP_ERRORS:
        raise InputError(f"{path}: not a wifiloc bundle, or damaged or cut short") from None


def _unpacks_safely(entry: zipfile.ZipInfo) -> bool:
    """zipfile bounds only stored and deflated entries. Neither is much larger than its content."""
    known = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    return known and entry.compress_size <= 1.1 * entry.file_size + 1024


def read_blocks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Stops at the entry's declared size, whereas `ZipFile.read` first unpacks all of its data."""
    with archive.open(name) as stream:
        yield from iter(lambda: stream.read(_BLOCK_BYTES), b"")


def read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    whole = io.BytesIO()  # joining a list of blocks would take twice the memory
    whole.writelines(read_blocks(archive, name))
    return whole.getvalue()
