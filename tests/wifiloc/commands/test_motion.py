"""The released simulated walk, with odometry made from its labels, through each command."""

import json
import os
import subprocess
import sys
import time

import pytest

import wifiloc
from edge.clock import SystemClock
from edge.logs.encoding import HEADER
from edge.logs.reader import read_labelled, read_scan_log
from edge.logs.writer import LogWriter
from edge.scan import Motion, retimed
from edge.sources.feeds import ReplayRadio
from tests.edge.sources.test_odometry import line
from tests.support import WIFILOC, without_runs
from tests.test_released import SITE, WALK
from tests.trained import ROOT
from wifiloc.cli import main

SCANS = [scan for _, scan in read_scan_log(str(WALK))][:60]
PLACES = {reading.time_s: place for place, reading in read_labelled(str(WALK))}
POSES = [Motion(s.time_s, -PLACES[s.time_s].y_m, PLACES[s.time_s].x_m, 0.0) for s in SCANS]


def write_log(path, moving, scans=SCANS):
    with LogWriter(str(path), sync=False) as log:
        for motion, scan in zip(POSES, scans):
            if moving:
                log.write_motion(motion)
            log.write(scan, PLACES[scan.time_s]._asdict())
    return path


def events(path):
    return [event for _, event in read_scan_log(str(path))]


def locate(log, *options, lines=b""):
    command = [*WIFILOC, *map(str, ["locate", SITE, "--replay", log, "--fast", *options])]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    done = subprocess.run(command, input=lines, cwd=str(ROOT), check=True, **pipes)
    return without_runs(done.stdout.decode()), done.stderr.decode()


@pytest.fixture
def plain(tmp_path):
    return write_log(tmp_path / "plain.csv", False)


@pytest.fixture
def moving(tmp_path):
    return write_log(tmp_path / "moving.csv", True)


def test_lines_rows_and_a_recording_give_the_same_fixes(tmp_path, plain, moving):
    lines, record = b"".join(line(*pose[:4]) for pose in POSES), ["--record", tmp_path / "r.csv"]
    alone, _ = locate(plain, *record, lines=lines)
    assert (tmp_path / "r.csv").read_bytes().startswith(HEADER)
    piped, said = locate(plain, "--odometry", "-", *record, lines=b"oops\n" + lines)
    assert "line 1" in said and piped != alone
    assert locate(moving, *record)[0] == piped
    assert locate(tmp_path / "r.csv")[0] == alone + piped + piped

    shifted = b"".join(line(pose.time_s + 1.7e9) for pose in POSES)
    fixes, said = locate(moving, "--odometry", "-", lines=shifted)
    assert fixes == alone and said.count("ahead of the log's clock") == 1


def test_silent_odometry_holds_no_tick_up(tmp_path):
    log = write_log(tmp_path / "short.csv", False, SCANS[:3])
    command = [*WIFILOC, "locate", str(SITE), "--replay", str(log), "--odometry", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=str(ROOT), **pipes) as process:
        assert process.wait(60) == 0 and process.stdout.read()


def test_a_live_run_records_odometry_and_outlasts_it(tmp_path, monkeypatch, capsys):
    (reading, writing), log, now_s = os.pipe(), tmp_path / "live.csv", SystemClock().now_s

    def heard():
        yield retimed(SCANS[0], now_s())
        os.write(writing, b"oops\n" + line(now_s()))
        os.close(writing)
        end_s = now_s() + 30
        while b",motion," not in log.read_bytes() and now_s() < end_s:
            time.sleep(0.01)
        yield retimed(SCANS[1], now_s())

    monkeypatch.setattr(
        "wifiloc.commands.device.radio_from_options", lambda *_: ReplayRadio(heard())
    )
    with open(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert main(["locate", str(SITE), "--odometry", "-", "--record", str(log)]) == 0
    first, motion, last = events(log)
    out, err = capsys.readouterr()
    assert motion[1:] == (1, 2, 3, None) and "line 1" in err
    assert json.loads(out.splitlines()[-1])["time_s"] == last.time_s > first.time_s


def test_a_tracker_gives_the_localizers_fixes_and_refuses_what_is_no_pose():
    with wifiloc.load(SITE) as site:
        tracker, localizer = site.tracker(), site.localizer()
        for bad in (1, 2), (1, 2, 3, 4), "123", 5, {"x_m": 1, "y_m": 2, "yaw_rad": 3}:
            with pytest.raises(wifiloc.InputError, match=r"expected \(x_m, y_m, yaw_rad\)"):
                tracker.update(1e6, odometry=bad)
        for value in None, float("nan"), "1", 1e300:
            with pytest.raises(wifiloc.InputError, match="odometry's y_m is"):
                tracker.update(1e6, odometry=[0, value, 0])
        for pose, scan in zip(POSES, SCANS):
            fix = tracker.update(
                scan[0], readings=scan.readings, kind=scan.kind, odometry=pose[1:4]
            )
            assert fix == localizer.update([pose, scan], scan.time_s)
        later_s = scan.time_s + 0.1
        fix = tracker.update(later_s, odometry=pose[1:4])
        assert (fix.time_s, fix.pose_time_s) == (scan.time_s, later_s)
