import json

import pytest

from calibration.evaluation.held_out import Fold
from calibration.evaluation.validation import validate
from calibration.simulated_office import DemoSite, write_labelled_log
from calibration.survey.read import read_survey
from wifiloc.cli import main


@pytest.mark.parametrize("points", [9, 10, 19, 20])
def test_evaluate_counts_points_and_not_scans(capsys, trained, tmp_path, points):
    write_labelled_log(tmp_path / "test.csv", list(DemoSite().survey(2.0, 3))[: 3 * points])
    command = ["evaluate", f"{trained}/room.wifiloc", f"{tmp_path}/test.csv", "--target-m", "30"]
    assert main([*command, "--json"]) == 0
    out, err = capsys.readouterr()
    scores = json.loads(out)
    found = scores | scores["verdict"]
    assert scores["points"] == points and (f"only {points} point" in err) == (points < 20)
    for key in "median_m", "within_share", "ok_but_wrong_share":
        assert (found[key] is None) == (points < 10), key
    assert (scores["floors"][0]["recall"] is None) == (points < 10)
    for key in "p90_m", "p95_m", "met", "reached_m":
        assert (found[key] is None) == (points < 20), key
    assert main(command) == 0
    assert ("cannot be judged" in capsys.readouterr().out) == (points < 20)


@pytest.mark.parametrize("points", [9, 10])
def test_train_prints_no_score_from_a_few_points(trained, localizer, points):
    survey = read_survey([trained / "room_survey.csv"])
    held = survey.scans.index.to_numpy() < 12 * points
    text = validate(localizer, survey, Fold(held, held, "places")).text()
    assert ("mean error" in text) == (points == 10) == ("at only 9 point" not in text)
