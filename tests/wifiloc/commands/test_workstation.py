import shutil
import signal

import pytest

from calibration.simulated_office import DemoSite, write_labelled_log
from tests.support import refusal, run, start
from wifiloc.cli import main


@pytest.mark.slow
def test_training_is_repeatable(tmp_path):
    write_labelled_log(tmp_path / "survey.csv", DemoSite().survey(3.0, 6))
    train = ["train", str(tmp_path / "survey.csv"), "--steps", "6"]
    # Another process has other hashes, and no earlier training behind it.
    run(*train, "--seed", 1, "-o", tmp_path / "a")
    for name, seed in ("b", "1"), ("c", "2"):
        assert main([*train, "--seed", seed, "-o", str(tmp_path / name)]) == 0
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_train_leaves_the_previous_bundle(trained, tmp_path, ending):
    site = tmp_path / "site.wifiloc"
    shutil.copy(trained / "room.wifiloc", site)
    with start("train", trained / "room_survey.csv", "-o", site) as process:
        assert any("BSSIDs of" in line for line in process.stderr)  # training starts next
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
    assert "may be a survey" in refusal(capsys, "train", survey, "-o", trained / "room_walk.csv")
    (tmp_path / "few.csv").write_text("\n".join(survey.read_text().splitlines()[:200]))
    assert "places" in refusal(capsys, "train", tmp_path / "few.csv", "-o", site)


@pytest.mark.parametrize(
    "command, kept",
    [
        ("convert {log} -o", "survey.csv"),
        ("convert {log} -o", "site.wifiloc"),
        ("train {log} -o", "profile.json"),
        ("evaluate {site} {log} --report", "site.wifiloc"),
        ("calibrate {site} {log} -o", "site.wifiloc"),
        ("export {site} --target jetson -o", "survey.CSV"),
    ],
)
def test_no_output_replaces_a_file_of_another_kind(capsys, trained, tmp_path, command, kept):
    paths = {"site": trained / "room.wifiloc", "log": trained / "room_walk.csv"}
    (tmp_path / kept).write_text("a day's work")
    words = [word.format(**paths) for word in command.split()]
    assert "not overwritten" in refusal(capsys, *words, tmp_path / kept)
    assert (tmp_path / kept).read_text() == "a day's work"
