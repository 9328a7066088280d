"""Opens, locks and replaces files, so that a crash or a mistake loses no data."""

import contextlib
import fcntl
import functools
import glob
import gzip
import hashlib
import os
import stat
import uuid
from typing import IO, Iterator, NamedTuple

from edge.errors import DiskError, InputError

SURVEY_FILE, BUNDLE_FILE, PROFILE_FILE = "survey", "bundle", "profile"
_SUFFIXES = {
    SURVEY_FILE: (".csv", ".gz", ".xlsx"),
    BUNDLE_FILE: (".wifiloc",),
    PROFILE_FILE: (".json",),
}


def open_text(path: str) -> IO[str]:
    """Opens a UTF-8 text file, which is gzipped if its name ends in .gz."""
    if path.lower().endswith(".gz"):
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return open(path, encoding="utf-8-sig", newline="")


def check_output(path: str, *inputs: str, may_be: str = "") -> None:
    """Refuses an output path before the long work that would fill it.

    An existing survey, bundle or profile is refused too, unless it is of the kind `may_be`.
    """
    folder = os.path.dirname(os.path.abspath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{path}: is not a plain file, so it cannot be the output")
    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise InputError(f"{path}: is also an input or another output; choose another name")
    for kind, suffixes in _SUFFIXES.items():
        if kind != may_be and os.path.exists(path) and path.lower().endswith(suffixes):
            raise InputError(f"{path}: exists and may be a {kind}, so it is not overwritten")
    with _refusing_if_recorded(path):
        pass
    if not os.path.isdir(folder) or not os.access(folder, os.W_OK):
        error = DiskError if os.path.isdir(folder) else InputError
        raise error(f"{path}: its folder is missing or cannot be written to")


def lock(stream: IO[bytes], path: str, shared: bool = False) -> None:
    """Claims an open file, under all of its names, until it is closed or the process dies."""
    try:
        fcntl.flock(stream, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"{path}: another program is recording to it; stop that one, or choose another file"
        ) from None


@contextlib.contextmanager
def _refusing_if_recorded(path: str) -> Iterator[None]:
    """Raises if a program is recording to the file, and otherwise keeps one from starting."""
    with contextlib.ExitStack() as stack:
        # A file that is missing, unreadable or cannot be locked is not being recorded to.
        with contextlib.suppress(OSError):
            if os.path.isfile(path):
                lock(stack.enter_context(open(path, "rb")), path, shared=True)
        yield


@contextlib.contextmanager
def replacing(path: str, locked: bool = False) -> Iterator[IO[bytes]]:
    """A stream whose bytes become `path` only once they are all on the disk.

    An existing file keeps its mode and owner. One that is being recorded to is refused, unless the
    caller itself has `locked` it.
    """
    path = os.path.realpath(path)
    temporary = f"{path}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        old = os.stat(path) if os.path.exists(path) else None
        opener = functools.partial(os.open, mode=0o600 if old else 0o666)
        with open(temporary, "xb", opener=opener) as stream:
            if old:
                _copy_access(old, stream.fileno())
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with contextlib.ExitStack() if locked else _refusing_if_recorded(path):
            os.replace(temporary, path)
        sync_name(path)
    except OSError as error:
        raise DiskError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary)


def remove_unfinished(path: str) -> None:
    """Deletes the temporary files that a killed `replacing` left of a log or its removed rows."""
    name, end = glob.escape(os.path.realpath(path)), f"{'[0-9a-f]' * 8}.tmp"
    for copy in glob.glob(f"{name}.{end}") + glob.glob(f"{name}.removed-*.{end}"):
        os.unlink(copy)


class Snapshot(NamedTuple):
    """A digest of a file, to tell later whether it was replaced. Appending does not count."""

    path: str
    size_bytes: int
    sha256: str

    def was_replaced(self) -> bool:
        return os.path.exists(self.path) and _sha256(self.path, self.size_bytes) != self.sha256


def take_snapshot(path: str) -> Snapshot:
    size_bytes = os.path.getsize(path)
    return Snapshot(os.path.abspath(path), size_bytes, _sha256(path, size_bytes))


def _sha256(path: str, size_bytes: int) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as stream:
        for block in iter(lambda: stream.read(min(2**20, size_bytes - stream.tell())), b""):
            digest.update(block)
    return digest.hexdigest()


def _copy_access(old: os.stat_result, descriptor: int) -> None:
    # Only root may give a file away, and FAT has neither owners nor modes.
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    mode = stat.S_IMODE(old.st_mode)
    if os.fstat(descriptor).st_gid != old.st_gid:
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # the new group gets no more than others
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, mode)


def sync_name(path: str) -> None:
    """Makes a new file's name survive a power cut, on file systems that can."""
    with contextlib.suppress(OSError):
        folder = os.open(os.path.dirname(os.path.realpath(path)), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
