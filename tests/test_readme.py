"""The README's commands on a real room."""

import json
import os
import re
import sys

import numpy as np
import pytest

from benchmarks.scenarios import outcomes_text, run_scenarios
from calibration.survey.read import read_survey
from edge.bundle.archive import load_bundle
from tests.jetson import boards
from tests.support import run, shell
from tests.trained import ROOT

# Rounding sends the filter down another path, as another seed does. Over ten seeds this room's RMSE
# and share of `ok` vary by under 0.6%, so two runs may differ by four times 1.4 times that.
FILTER_NOISE = 0.035


@pytest.fixture(scope="module")
def office(data, tmp_path_factory):
    """The folder in which the README's real-data commands ran, and what they printed."""
    folder = tmp_path_factory.mktemp("readme")
    (folder / "data").symlink_to(data)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (script,) = (block for block in blocks if "office_train.csv" in block)
    return folder, shell(script, folder, os.path.dirname(sys.executable))


@pytest.fixture(scope="module")
def every_precision(office):
    site = office[0] / "both.wifiloc"
    run("export", office[0] / "office.wifiloc", "--target", "jetson", "-o", site)
    run("export", site, "--target", "android", "-o", site)
    return site


def test_a_real_room_from_end_to_end(office, every_precision, data):
    folder, printed = office
    test = [data / "rtt-rooms/office_test.csv", "--scale", 0.6, "--json"]
    scores = json.loads(run("evaluate", folder / "office.wifiloc", *test))
    assert scores["rmse_m"] <= 0.80 and f"{scores['rmse_m']:.3f} m" in printed
    assert (scores["scans"], scores["fix_share"]) == (1620, 1.0)
    # About 95% are inside. The test has 27 places, so this lets one or two more fall outside.
    assert 0.88 <= scores["ellipse_share"] <= 0.99

    fixes = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    offset_m = [[fix["x_m"], fix["y_m"]] for fix in fixes] - read_survey(test[:1], 0.6).xy_m
    assert np.sqrt((offset_m**2).sum(axis=1).mean()) == pytest.approx(scores["rmse_m"], abs=1e-6)

    for precision, rise in ("fp16", 1.01), ("int8", 1.05):
        variant = json.loads(run("evaluate", every_precision, *test, "--precision", precision))
        assert scores["rmse_m"] != variant["rmse_m"] <= (rise + FILTER_NOISE) * scores["rmse_m"]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_nanos_cpu_gives_as_good_fixes_in_that_room(
    office, every_precision, precision, data, tmp_path
):
    replay = [every_precision, "--replay", office[0] / "office_log.csv", "--fast"]
    replay += ["--precision", precision]
    nano = boards.nano(tmp_path)
    assert run("-c", boards.VERSIONS, command=[nano]).split() == ["aarch64", "1.19.4", "1.10.0"]
    here, there = (
        [json.loads(line) for line in run(*replay, command=command).splitlines()]
        for command in ([python, "jetson/run_localizer.py"] for python in (sys.executable, nano))
    )
    true_m = read_survey([data / "rtt-rooms/office_test.csv"], 0.6).xy_m
    (here_m, here_ok), (there_m, there_ok) = (
        (
            np.sqrt(np.mean(([[f["x_m"], f["y_m"]] for f in fixes] - true_m) ** 2) * 2),
            np.mean([fix["status"] == "ok" for fix in fixes]),
        )
        for fixes in (here, there)
    )
    assert there_m == pytest.approx(here_m, rel=FILTER_NOISE)
    assert there_ok == pytest.approx(here_ok, abs=FILTER_NOISE)


def test_the_field_scenarios_on_that_room(office, data):
    test, survey = (
        read_survey([data / f"rtt-rooms/office_{n}.csv"], 0.6) for n in ("test", "train")
    )
    outcomes = list(run_scenarios(load_bundle(str(office[0] / "office.wifiloc")), test, survey))
    assert all(outcome.passed for outcome in outcomes), outcomes_text(outcomes)
