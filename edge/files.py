"""Opening and replacing files."""

import contextlib
import gzip
import os
import uuid
from typing import IO, Iterator

from edge.errors import InputError

SURVEY, BUNDLE, PROFILE = "survey", "bundle", "profile"
_SUFFIXES = {SURVEY: (".csv", ".gz", ".xlsx"), BUNDLE: (".wifiloc",), PROFILE: (".json",)}


def open_text(path: str) -> IO[str]:
    """A UTF-8 text file, gzipped if its name says so."""
    if path.lower().endswith(".gz"):
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return open(path, encoding="utf-8-sig", newline="")


def check_output(path: str, *inputs: str, may_be: str = "") -> None:
    """Refuses an output path before the long work that would fill it.

    Of the files that users keep, it spares all but the kind that it `may_be`.
    """
    folder = os.path.dirname(os.path.abspath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: is not a plain file, so it cannot be the output")
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: its folder is missing or cannot be written to")
    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise InputError(f"{path}: is also an input or another output; choose another name")
    for kind, suffixes in _SUFFIXES.items():
        if kind != may_be and os.path.exists(path) and path.lower().endswith(suffixes):
            raise InputError(f"{path}: exists and may be a {kind}, so it is not overwritten")


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A stream whose bytes become `path` only once they are all on the disk."""
    path = os.path.realpath(path)
    temporary = f"{path}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        with open(temporary, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, path)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)
