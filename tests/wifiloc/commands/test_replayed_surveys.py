"""`survey --replay` uses every scan of its log, or says why not."""

import json
import subprocess

import pytest

from edge.logs.reader import read_labelled, read_scan_log
from edge.sources.feeds import end_to_end, replay_radios
from tests.support import WIFILOC, run
from tests.trained import ROOT


def two_runs(folder, second_start_s):
    """Of 400 scans each, one a second."""
    rows = ["time_s,bssid,rss_dbm,run"]
    for name, start_s in ("a", 100), ("b", second_start_s):
        rows += [f"{start_s + at},ap,-{40 + at % 50},{name}" for at in range(400)]
    (folder / "heard.csv").write_text("\n".join(rows) + "\n")
    return str(folder / "heard.csv")


def with_poses(folder, second_start_s, end_s):
    poses = [json.dumps({"time_s": at / 2, "x_m": at, "y_m": 0}) for at in range(2 * end_s)]
    replay = ["--replay", two_runs(folder, second_start_s), "--fast"]
    command = [*WIFILOC, "survey", "--poses", *replay, "-o", str(folder / "out.csv")]
    lines = "\n".join(poses).encode()
    done = subprocess.run(command, input=lines, stderr=subprocess.PIPE, cwd=str(ROOT))
    return done.returncode, done.stderr.decode()


@pytest.mark.parametrize("end_s, placed", [(1400, 800), (200, 100)])
def test_every_scan_gets_its_pose_or_is_counted(tmp_path, end_s, placed):
    said = f"recorded {placed} scans; {800 - placed} had no pose\n"
    assert with_poses(tmp_path, 900, end_s) == (0, said)
    rows = list(read_labelled(str(tmp_path / "out.csv")))
    assert len(rows) == placed and all(place.x_m == 2 * row.time_s for place, row in rows)


def test_poses_are_not_guessed_for_runs_that_share_times(tmp_path):
    status, said = with_poses(tmp_path, 0, 600)
    assert status == 2 and "time goes back at run 'b'" in said
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("second_start_s", [0, 10**6])
def test_a_point_goes_on_into_the_next_run(tmp_path, second_start_s):
    heard, out = two_runs(tmp_path, second_start_s), str(tmp_path / "out.csv")
    run("survey", "--replay", heard, "--fast", "--at", 1, 2, "--scans", 799, "-o", out)
    assert len(list(read_scan_log(out))) == 799
    times_s = [scan.time_s for scan in end_to_end(replay_radios(heard)).scans()]
    assert times_s == sorted(set(times_s)) and len(times_s) == 800 and times_s[-1] < 1000
