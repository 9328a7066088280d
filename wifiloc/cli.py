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


def main(argv: Optional[Sequence[str]] = None) -> int:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options = build_parser().parse_args(argv)
        status = getattr(_commands(options.side), options.command)(options)
        sys.stdout.flush()
        return int(status or 0)
    except InputError as error:
        say("wifiloc: " + " ".join(str(error).split()))
        return _BAD_INPUT
    except BrokenPipeError:
        # Python would otherwise complain while it flushes at exit.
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


def _commands(side: str) -> ModuleType:
    if side != "workstation":
        return _imported(f"wifiloc.commands.{side}", "")
    return workstation_module("wifiloc.commands.workstation", "this command")


def workstation_module(name: str, wanted_by: str) -> ModuleType:
    if sys.version_info < _TRAINING_PYTHON:
        raise InputError(f"{wanted_by} needs Python 3.11 or later; run it on a workstation")
    prepare_import()  # `export` imports ONNX Runtime's tools directly
    return _imported(name, "[train]")


def _imported(name: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InputError(f"{error}; in the checkout, run: pip install '.{extra}'") from None
