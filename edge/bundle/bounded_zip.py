"""A bundle's limits, and a zip reader that keeps to them whatever the file's headers claim."""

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


def over_limit(sizes: Mapping[str, int]) -> Optional[str]:
    """Why entries of these sizes, in bytes, are too much for one bundle."""
    if len(sizes) > MAX_ENTRIES:
        return f"has more than {MAX_ENTRIES:,} entries"
    if sum(sizes.values()) > MAX_UNPACKED_BYTES:
        return f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB"
    if sizes.get(MANIFEST, 0) > MAX_MANIFEST_BYTES:
        return f"has a manifest of more than {MAX_MANIFEST_BYTES >> 20} MiB"
    return None


class _ShortReads(io.BufferedReader):
    """zipfile reads and parses the whole directory before its entries can be counted."""

    def read(self, size: Optional[int] = -1) -> bytes:
        if (size or 0) > _MAX_DIRECTORY_BYTES:
            raise InputError(f"{self.name}: has more than {MAX_ENTRIES:,} entries, or is damaged")
        return super().read(size)


@contextlib.contextmanager
def open_zip(path: str) -> Iterator[zipfile.ZipFile]:
    """An archive within the limits. Read its entries with `blocks` or `content`."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: a bundle must be a plain file")
    try:
        stream = _ShortReads(io.FileIO(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        with stream, zipfile.ZipFile(stream) as archive:
            entries = archive.infolist()
            cause = over_limit({entry.filename: entry.file_size for entry in entries})
            if cause:
                raise InputError(f"{path}: {cause}")
            if not all(map(_is_plain, entries)):
                raise zipfile.BadZipFile
            yield archive
    except _ZIP_ERRORS:
        raise InputError(f"{path}: not a wifiloc bundle, or damaged or cut short") from None


def _is_plain(entry: zipfile.ZipInfo) -> bool:
    """zipfile unpacks other methods without a bound, and deflate barely lengthens anything."""
    known = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    return known and entry.compress_size <= 1.1 * entry.file_size + 1024


def blocks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Stops at the declared size, whereas `ZipFile.read` unpacks all that there is first."""
    with archive.open(name) as stream:
        yield from iter(lambda: stream.read(_BLOCK_BYTES), b"")


def content(archive: zipfile.ZipFile, name: str) -> bytes:
    whole = io.BytesIO()
    whole.writelines(blocks(archive, name))
    return whole.getvalue()
