import os
import re
import signal
import subprocess
import sys

import pytest

from edge.estimator.localizer import Localizer
from edge.inference.onnx_backend import OnnxBackend
from edge.logs.loggers.read import logger_of
from edge.loop.statistics import LoopStatistics
from edge.loop.ticking import Loop
from edge.plans.file import stored_entry, write_entries
from tests.trained import ROOT

WIFILOC = [sys.executable, "-m", "wifiloc"]


def need(present, what):
    """Skips on a user's machine; in CI nothing may be missing."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def new_localizer(bundle, precision="fp32", **options):
    return Localizer(bundle, lambda name: OnnxBackend(bundle.graph(name, precision)), **options)


def follow(localizer, scans):
    return [localizer.update([scan], scan.time_s) for scan in scans]


def loop_fixes(localizer, feed, clock, rate_hz=5, statistics=None, **options):
    return Loop(localizer, feed, clock, rate_hz, statistics or LoopStatistics(20)).fixes(**options)


def start(*arguments, command=WIFILOC):
    return subprocess.Popen(
        [*command, *map(str, arguments)],
        cwd=str(ROOT),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        universal_newlines=True,
        # A shell's background jobs ignore SIGINT, and so would their children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def run(*arguments, command=WIFILOC):
    """Standard output of a command that must succeed."""
    process = start(*arguments, command=command)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out


def without_runs(fixes):
    """Lines of JSON as from a log that names no runs. A recording gives each run a new name."""
    return re.sub('"run": "[^"]*"', '"run": null', fixes)


def shell(script, folder, programs, status=0):
    """Standard output of a script that runs in `folder`, with `programs` first on its path."""
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-euc", script],
        cwd=folder,
        env={**os.environ, "PATH": path, "PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == status, result.stderr
    return result.stdout


def refusal(capsys, *arguments):
    """The one line with which the command line refuses these arguments."""
    from wifiloc.cli import main

    assert main([str(argument) for argument in arguments]) == 2
    out, err = capsys.readouterr()
    assert out == "" and err.count("\n") == 1, err
    return err


def save_plans(path, plans):
    write_entries(path, [stored_entry(path, plan) for plan in plans])


def read_inertial(path):
    """A walk's samples, run after run and in time order within each. Other files have none."""
    logger = logger_of(path)
    for recording in logger.recordings(path, False) if logger else ():
        yield from recording.samples
