import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from edge.clock import VirtualClock
from edge.fix import Fix
from edge.logs.reader import read_labelled, read_scan_log
from tests.edge.inference.fake_runtime import FakeRuntime
from tests.support import WIFILOC, refusal, run, start, without_runs
from tests.trained import ROOT
from wifiloc import wiring
from wifiloc.cli import main

# Under the default budget, a slow machine defers the first scan, which changes the first fix.
NOTHING_DEFERRED = "--budget-ms", "200"


@pytest.fixture
def locate(trained):
    return ["locate", trained / "room.wifiloc", "--replay", trained / "room_walk.csv"]


def fixes_in(text):
    return [dict(json.loads(line), latency_ms=None) for line in text.splitlines()]


def test_fast_replay_gives_the_fixes_of_a_paced_one(trained, tmp_path, locate):
    lines = (trained / "room_walk.csv").read_text().splitlines()
    (tmp_path / "short.csv").write_text("\n".join(lines[:40]))
    short = [*locate[:3], tmp_path / "short.csv"]
    fast = {fix["time_s"]: fix for fix in fixes_in(run(*short, "--fast"))}
    # A busy machine may skip a tick of the paced run, but cannot change the others.
    paced = fixes_in(run(*short, *NOTHING_DEFERRED))
    assert paced == [fast[fix["time_s"]] for fix in paced]
    assert len(fast) >= 7 and list(paced[0]) == list(Fix._fields)


def test_locate_imports_nothing_of_the_workstation(locate):
    script = (
        "import sys; from wifiloc.cli import main; assert main(sys.argv[1:]) == 0; "
        "print(sorted({'torch', 'pandas', 'scipy', 'onnx', 'calibration'} & set(sys.modules)))"
    )
    assert run(*locate, "--fast", command=[sys.executable, "-c", script]).endswith("\n[]\n")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, "closed pipe"])
def test_the_loop_ends_cleanly(locate, ending):
    with start(*locate, "--rate", 50) as process:
        # On a busy machine the first scan may be deferred, and the first fix is then `no_fix`.
        assert any(json.loads(line)["status"] == "ok" for line in process.stdout)
        if ending == "closed pipe":
            process.stdout.close()
        else:
            process.send_signal(ending)
            assert len(fixes_in(process.stdout.read())) < 1000
        errors = process.stderr.read()
    assert process.returncode == 0
    assert "Traceback" not in errors and "Exception" not in errors


@pytest.mark.parametrize("pace, chosen", [([], "int8"), (["--fast"], "fp32")])
def test_locate_takes_the_faster_precision_unless_it_must_repeat(
    trained, tmp_path, monkeypatch, capsys, pace, chosen
):
    clock, log = VirtualClock(), tmp_path / "log.csv"
    cpu = FakeRuntime("cpu", clock, 1.0, accelerator=False)
    cpu.costs_ms = {"int8": 0.5}
    monkeypatch.setattr(wiring, "MonotonicClock", lambda: clock)
    monkeypatch.setattr(wiring, "OnnxRuntime", lambda: cpu)
    log.write_text("".join((trained / "room_walk.csv").read_text().splitlines(True)[:13]))
    assert main(["locate", str(trained / "room.wifiloc"), "--replay", str(log), *pace]) == 0
    assert f"backend: cpu in {chosen};" in capsys.readouterr().err
    with wiring.load(trained / "room.wifiloc") as site:
        assert site.precision == "int8"


def test_info(trained, room):
    info = json.loads(run("info", trained / "room.wifiloc", "--json"))
    assert info["bytes"] == (trained / "room.wifiloc").stat().st_size
    assert info["networks"]["gtcn-0"]["graph_bytes"]["fp32"] == len(room.graph("gtcn-0", "fp32"))
    assert f"{info['networks']['gtcn-0']['parameters']:,}" in run("info", trained / "room.wifiloc")


def test_bad_input_gets_one_line(capsys, trained, locate):
    assert "absent.wifiloc: No such file" in refusal(capsys, "info", "absent.wifiloc")
    assert "not a wifiloc bundle" in refusal(capsys, "info", trained / "room_walk.csv")
    assert "absent.csv: No such file" in refusal(capsys, *locate[:3], "absent.csv")
    assert "--rate" in refusal(capsys, *locate, "--rate", "nan")
    assert "abacus" in refusal(capsys, *locate, "--backend", "abacus")


def test_onnx_runtime_keeps_no_telemetry(tmp_path, monkeypatch, locate):
    for name in "ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    run(*locate, "--fast")
    assert list(tmp_path.iterdir()) == []


def test_a_recorded_run_replays_to_the_same_fixes(tmp_path, locate):
    first = run(*locate, "--fast", "--record", tmp_path / "run.csv")
    assert without_runs(run(*locate[:3], tmp_path / "run.csv", "--fast")) == first


def test_a_terminal_gets_a_status_line(locate):
    ours, theirs = pty.openpty()
    command = [*WIFILOC, *map(str, locate), *NOTHING_DEFERRED]
    with subprocess.Popen(command, stdout=theirs, cwd=str(ROOT)) as process:
        shown = os.read(ours, 60).decode()
        process.terminate()
    os.close(ours)
    os.close(theirs)
    assert shown.startswith("\r\x1b[KOK | x ") and "floor 1" in shown


def test_survey_takes_points_from_a_script(trained, tmp_path):
    survey = ["survey", "-o", tmp_path / "log.csv", "--replay", trained / "room_walk.csv", "--fast"]
    run(*survey, "--at", -1, 2, "--floor", "G", "--scans", 3)
    command = [*WIFILOC, *map(str, survey), "--scans", "2"]
    script = subprocess.run(
        command, input=b"3 4 G\noops\n5 6\n", cwd=str(ROOT), stderr=subprocess.PIPE
    )
    assert script.returncode == 2 and b"line 2" in script.stderr
    labels = {place[:3] for place, _ in read_labelled(str(tmp_path / "log.csv"))}
    assert labels == {(-1, 2, "G"), (3, 4, "G")}
    assert len(list(read_scan_log(str(tmp_path / "log.csv")))) == 5


def test_doctor_gives_each_problem_a_remedy(trained):
    checks = json.loads(run("doctor", trained / "room.wifiloc", "--json", "--interface", "none0"))
    by_topic = {check["topic"]: check for check in checks["checks"]}
    assert "known answers" in by_topic["onnxruntime"]["finding"]
    assert by_topic["onnxruntime"]["remedy"] is None and by_topic["interfaces"]["remedy"]


def test_a_fast_replays_statistics_follow_its_last_fix(trained):
    replay = [trained / "room.wifiloc", "--replay", trained / "room_walk.csv", "--fast"]
    printed = subprocess.check_output(
        [*WIFILOC, "locate", *map(str, replay)],
        cwd=str(ROOT),
        stderr=subprocess.STDOUT,
        env=dict(os.environ, PYTHONUNBUFFERED=""),
    )
    assert printed.rindex(b'{"time_s"') < printed.index(b" ticks, ")
