"""Errors that reach the user as one line, without a traceback."""

import contextlib
from typing import Callable, Iterator

Say = Callable[[str], None]  # shows the user one line


class InputError(Exception):
    """A file or an option cannot be used. The message names the file, the place and the cause."""


class NoScansError(InputError):
    """A log is sound, but holds no Wi-Fi scan."""


class DiskError(InputError):
    """A file cannot be written for now, as on a full disk."""


class BackendError(InputError):
    """An inference runtime is missing, refuses a graph, or computes it wrongly."""


@contextlib.contextmanager
def errors_at(place: str) -> Iterator[None]:
    """Puts `place` before the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
