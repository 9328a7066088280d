"""However `survey` ends, `train` can read every scan that it finished."""

import random
import subprocess
import time

import pytest

from calibration.survey.read import read_survey
from edge.logs.reader import read_scan_log
from tests.support import WIFILOC, start


def survey_command(trained, log):
    replay = ["--replay", trained / "room_survey.csv", "--fast"]
    return ["survey", "-o", log, *replay, "--at", 1, 2, "--scans", 800]


def check_log(trained, log, runs):
    heard = [scan for _, scan in read_scan_log(str(trained / "room_survey.csv"))][1:]
    survey = read_survey([log])
    assert survey.scans["sequence"].nunique() == runs
    for run in range(runs):
        scans = list(survey.select((survey.scans["sequence"] == run).to_numpy()).radio_scans())
        assert scans[:-1] == heard[: len(scans) - 1]
    return len(survey.scans)


def test_killed_at_random_moments_and_resumed(trained, tmp_path):
    log, rng = tmp_path / "log.csv", random.Random(0)
    log.touch()
    for run in range(1, 5):
        wanted = log.stat().st_size + rng.randrange(2000, 40000)
        with start(*survey_command(trained, log)) as process:
            while log.stat().st_size < wanted:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.001)
            process.kill()
        written = {tuple(line.split(",")[1:13:11]) for line in log.read_text().splitlines()[1:-1]}
        assert check_log(trained, log, run) >= len(written)


@pytest.mark.parametrize("blocks", [7, 30])
def test_a_full_disk(trained, tmp_path, blocks, monkeypatch):
    monkeypatch.delenv("COVERAGE_PROCESS_CONFIG", raising=False)  # its file would hit the limit too
    # A file-size limit fails a write half-way, as a full disk does.
    limited = ["sh", "-c", f'ulimit -f {blocks}; exec "$@"', "sh", *WIFILOC]
    arguments = map(str, survey_command(trained, tmp_path / "log.csv"))
    result = subprocess.run([*limited, *arguments], capture_output=True, text=True)
    assert result.returncode == 2 and result.stderr.endswith("earlier scans are safe\n")
    assert check_log(trained, tmp_path / "log.csv", 1) >= blocks * 512 // 700
    assert (tmp_path / "log.csv").read_text().endswith("\n")
