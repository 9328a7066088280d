import numpy as np
import pytest

from benchmarks.damage import shifted
from calibration.report.page import write_report
from calibration.report.tables import floor_reports
from calibration.survey.read import read_survey
from tests.calibration.report.scenes import near, scored


@pytest.fixture(scope="module")
def room_survey(trained):
    return read_survey([trained / "room_survey.csv"])


def reports(bundle, survey, errors_m=0.5):
    return floor_reports(bundle, survey, scored(survey, errors_m).scans, 2.0)


def test_only_a_changed_ap_differs_from_the_map(room, room_survey):
    (floor,) = reports(room, shifted(room_survey, 3, -8, ap=2))
    shifts = floor.aps.set_index("name")[["range_shift_m", "rss_shift_db"]]
    changed = shifts.index == room_survey.aps[2]
    assert (np.abs(shifts - np.outer(changed, [3, -8])) < [0.3, 1.5]).all(axis=None)


def test_a_bundle_with_no_survey_shows_no_surveyed_points(unsurveyed, room_survey, tmp_path):
    errors_m = 0.5 + 5 * near(room_survey, 19, 7, 2.1)
    (floor,) = reports(unsurveyed, room_survey, errors_m)
    assert not len(floor.surveyed_m) and not len(floor.gaps.xy_m) and len(floor.rings) == 1
    assert floor.aps["range_shift_m"].notna().all() and floor.aps["rss_shift_db"].isna().all()
    page = tmp_path / "report.html"
    write_report(str(page), "site", unsurveyed, room_survey, scored(room_survey, errors_m))
    assert "had no survey" in page.read_text() and "surveyed" not in page.read_text()
