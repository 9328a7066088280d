"""Errors that reach the user as one line, without a traceback."""

from typing import Callable

Say = Callable[[str], None]


class InputError(Exception):
    """A file or an option cannot be used. The message names the file, the place and the cause."""


class BackendError(InputError):
    """An inference runtime is missing, refuses a graph, or computes it wrongly."""
