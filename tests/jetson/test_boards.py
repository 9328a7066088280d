"""Boards with cores switched off, on the real aarch64 builds of ONNX Runtime."""

import json
import signal

import pytest

from edge.inference import onnx_backend
from tests.jetson import boards
from tests.support import refusal, run, start
from tests.test_released import SITE, WALK

pytestmark = pytest.mark.slow

UNGUARDED = (
    "import sys, edge.inference.onnx_backend as ours; ours.cores_are_off = lambda: False; "
    "from wifiloc.cli import main; main(sys.argv[1:])"
)


@pytest.fixture
def locate(tmp_path):
    short = tmp_path / "short.csv"
    short.write_text("".join(WALK.read_text().splitlines(True)[:200]))
    return ["locate", SITE, "--replay", short, "--fast"]


def outcome(python, *arguments):
    process = start(*arguments, command=[python])
    return (*process.communicate(), process.returncode)


def test_an_orin_with_cores_off_gets_the_remedy_where_it_would_abort(tmp_path, locate):
    orin = boards.orin(tmp_path, online=4)
    assert outcome(orin, "-c", UNGUARDED, *locate)[2] == -signal.SIGABRT
    for command in locate, ["bench", *locate[1:4]]:
        out, err, status = outcome(orin, "-m", "wifiloc", *command)
        assert (out, status, err.count("\n")) == ("", 2, 1) and "sudo nvpmodel -m 0" in err
    checks = json.loads(run("-m", "wifiloc", "doctor", SITE, "--json", command=[orin]))["checks"]
    assert "nvpmodel" in next(c["finding"] for c in checks if c["topic"] == "onnxruntime")


@pytest.mark.parametrize("board, online", [(boards.orin, 6), (boards.nano, 2)])
def test_a_board_that_would_not_abort_gets_fixes(tmp_path, locate, board, online):
    assert '"status": "ok"' in run("-m", "wifiloc", *locate, command=[board(tmp_path, online)])


def test_training_commands_get_the_remedy_too(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(onnx_backend, "cores_are_off", lambda: True)
    monkeypatch.setattr(onnx_backend, "_trial_aborts", lambda: True)
    export = ["export", SITE, "--target", "jetson", "-o", tmp_path / "site.wifiloc"]
    assert "nvpmodel" in refusal(capsys, *export)
