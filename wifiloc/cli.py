"""Runs one command, and turns each way that it can end into an exit status."""

import importlib
import os
import signal
import sys
from types import ModuleType
from typing import Optional, Sequence

from edge.errors import InputError
from edge.inference.onnx_backend import prepare_import
from wifiloc.options import build_parser
from wifiloc.printing import say

_BAD_INPUT = 2
_INTERRUPTED = 130
_TRAINING_PYTHON = (3, 11)
_WORKSTATION_MODULES = ("demo", "workstation")


def main(argv: Optional[Sequence[str]] = None) -> int:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options = build_parser().parse_args(argv)
        status = getattr(_command_module(options.module), options.command)(options)
        sys.stdout.flush()
        return int(status or 0)
    except InputError as error:
        say("wifiloc: " + " ".join(str(error).split()))
        return _BAD_INPUT
    except BrokenPipeError:
        # Otherwise Python would report the same error when it flushes the output at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        say(f"wifiloc: {error.filename or 'output'}: {error.strerror or error}")
        return _BAD_INPUT
    except KeyboardInterrupt:
        say("wifiloc: interrupted")
        return _INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)


def _command_module(name: str) -> ModuleType:
    """Imports only the module that the command needs, since a device cannot import them all."""
    if name in _WORKSTATION_MODULES:
        return workstation_module(f"wifiloc.commands.{name}", "this command")
    return _imported(f"wifiloc.commands.{name}", "")


def workstation_module(name: str, wanted_by: str) -> ModuleType:
    """Imports a module that needs the training extra, or says what is missing."""
    if sys.version_info < _TRAINING_PYTHON:
        raise InputError(f"{wanted_by} needs Python 3.11 or later; run it on a workstation")
    prepare_import()  # `export` imports ONNX Runtime's tools directly
    return _imported(name, "[train]")


def _imported(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"{error}; in the checkout, run: pip install '.{extra}'") from None
