import json
import shutil
import signal

import numpy as np
import pytest

from calibration.readers import read_survey
from tests.support import refusal, run, start


def test_a_real_room_from_end_to_end(data, tmp_path):
    rooms, site, log = data / "rtt-rooms", tmp_path / "office.wifiloc", tmp_path / "log.csv.gz"
    test, scale = rooms / "office_test.csv", ["--scale", 0.6]
    run("train", rooms / "office_train.csv", "--aps", rooms / "office_aps.csv", *scale, "-o", site)
    scores = json.loads(run("evaluate", site, test, *scale, "--json"))
    assert scores["rmse_m"] <= 0.80
    assert (scores["scans"], scores["fix_share"]) == (1620, 1.0)

    for target, precision, rise in ("jetson", "fp16", 1.01), ("android", "int8", 1.05):
        assert f"{precision} RMSE" in run("export", site, "--target", target, "-o", site)
        variant = json.loads(
            run("evaluate", site, test, *scale, "--precision", precision, "--json")
        )
        assert (
            variant["rmse_m"] != scores["rmse_m"] and variant["rmse_m"] <= rise * scores["rmse_m"]
        )

    run("convert", test, *scale, "-o", log)
    fixes = map(json.loads, run("locate", site, "--replay", log, "--fast").splitlines())
    offset_m = [[fix["x_m"], fix["y_m"]] for fix in fixes] - read_survey([test], 0.6).xy_m
    assert np.sqrt((offset_m**2).sum(axis=1).mean()) == pytest.approx(scores["rmse_m"], abs=1e-6)


def test_the_demo_says_that_it_is_simulated_and_follows_the_walk():
    out = run("demo")
    assert all(word in out for word in ("Simulated", "tick to fix", "parameters", "FLOPs"))
    assert float(out.split("2-D RMSE")[1].split()[0]) < 1.5


def test_training_is_repeatable(trained, tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        run(
            "train",
            trained / "room_survey.csv",
            "--steps",
            6,
            "--seed",
            seed,
            "-o",
            tmp_path / name,
        )
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_train_leaves_the_previous_bundle(trained, tmp_path, ending):
    site = tmp_path / "site.wifiloc"
    shutil.copy(trained / "room.wifiloc", site)
    with start("train", trained / "room_survey.csv", "-o", site) as process:
        assert any("%|" in line for line in process.stderr)
        process.send_signal(ending)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert site.read_bytes() == (trained / "room.wifiloc").read_bytes()
    assert list(tmp_path.iterdir()) == [site]


def test_bad_input_is_refused_before_training(capsys, trained, tmp_path):
    survey, site = trained / "room_survey.csv", tmp_path / "site"
    assert "No such file" in refusal(capsys, "train", "absent.csv", "-o", site)
    assert "folder is missing" in refusal(capsys, "train", survey, "-o", site / "deeper")
    assert "also an input" in refusal(capsys, "train", survey, "-o", survey)
    (tmp_path / "few.csv").write_text("\n".join(survey.read_text().splitlines()[:200]))
    assert "places" in refusal(capsys, "train", tmp_path / "few.csv", "-o", site)
