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
    if side == "workstation":
        if sys.version_info < _TRAINING_PYTHON:
            raise InputError("this command needs Python 3.11 or later; run it on a workstation")
        prepare_import()  # `export` imports ONNX Runtime's tools directly
    try:
        return importlib.import_module(f"wifiloc.commands.{side}")
    except ModuleNotFoundError as error:
        extra = "[train]" if side == "workstation" else ""
        raise InputError(f"{error}; in the checkout, run: pip install '.{extra}'") from None
