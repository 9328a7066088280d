import pytest

from calibration.evaluation.scores import localize, score
from calibration.survey.read import read_survey
from edge.fix import Fix
from tests.calibration.survey.test_read import TABLE, read


def test_rmse_is_two_dimensional_and_a_missing_fix_is_counted(tmp_path):
    fixes = [
        Fix(0.0, "ok", None, 3.0, 5.5, (1.0, 0.0, 1.0)),
        Fix(0.2, "degraded", "few APs", 0.0, 2.5, (1.0, 0.0, 1.0)),
        Fix(0.0, "no_fix", "nothing heard"),
    ]
    scores = score(fixes, read(tmp_path, TABLE))
    expected = {"rmse_m": 13**0.5, "mean_m": 3, "median_m": 3, "p90_m": 4.6, "p95_m": 4.8}
    expected.update(fix_share=2 / 3, ok_share=1 / 3, ellipse_share=0.5, scans=3)
    assert {key: scores[key] for key in expected} == pytest.approx(expected)


def test_each_sequence_starts_from_a_reset(trained, localizer):
    fixes = localize(localizer, read_survey([trained / "room_walk.csv"] * 2))
    assert fixes[: len(fixes) // 2] == fixes[len(fixes) // 2 :]


def test_floor_scores_count_a_missing_fix_as_wrong(tmp_path):
    rows = "".join(f"{n},a,-50,A,{floor}\n" for n, floor in enumerate("1112"))
    survey = read(tmp_path, "time_s,bssid,rss_dbm,building,floor\n" + rows)
    fixes = [Fix(0.0, "ok", building="A", floor=floor) for floor in "122"]
    scores = score([Fix(None, "no_fix"), *fixes], survey)
    assert (scores["building_accuracy"], scores["floor_accuracy"]) == (0.75, 0.5)
    assert scores["confusion"] == [[1, 1, 1], [0, 1, 0]]
    rates = [floor[key] for floor in scores["floors"] for key in ("precision", "recall", "f1")]
    assert rates == pytest.approx([1, 1 / 3, 0.5, 0.5, 1, 2 / 3])
