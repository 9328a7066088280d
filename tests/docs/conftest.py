import glob
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.docs.pages import find
from tests.docs.replayed import wifiloc
from tests.trained import ROOT
from tests.wifiloc.page.conftest import serve  # noqa: F401

_PROGRAMS = f"""python() {{ {shlex.quote(sys.executable)} "$@"; }}
wifiloc() {{ python -m tests.docs.replayed "$@"; }}
"""


@pytest.fixture
def examples(request):
    """The text of each block that the test's `runs` names."""
    return [find(page, phrase).text for page, phrase in request.function.runs]


@pytest.fixture
def desk(trained, tmp_path):
    """A user's folder, with the simulated room's bundle, and a walk through it for a radio."""
    shutil.copy(trained / "room.wifiloc", tmp_path / "site.wifiloc")
    shutil.copy(trained / "room_walk.csv", tmp_path / "radio.csv")
    return tmp_path


@pytest.fixture
def commands(desk, monkeypatch, capsys):
    """Runs lines of plain `wifiloc` commands in this process, which so imports torch only once."""
    monkeypatch.chdir(desk)

    def commands(script, last_status=0):
        statuses = []
        for line in script.splitlines():
            program, *words = shlex.split(line, comments=True)
            assert program == "wifiloc"
            statuses.append(wifiloc(*(one for w in words for one in sorted(glob.glob(w)) or [w])))
        out, err = capsys.readouterr()
        assert not any(statuses[:-1]) and statuses[-1] == last_status, out[-1000:] + err
        return out

    return commands


@pytest.fixture
def shell(desk):
    def shell(script, typed=""):
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", _PROGRAMS + script],
            cwd=desk,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            input=typed,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-1000:] + done.stderr
        return done.stdout

    return shell
