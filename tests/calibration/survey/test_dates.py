import os

import pytest

from calibration.survey.dates import survey_dates
from calibration.survey.read import read_survey

DAY_S = 86400


@pytest.mark.parametrize(
    "start_s, run, expected",
    [
        (19783 * DAY_S, "a", ("2024-03-01", "2024-03-02", "scan times")),
        (5, "20230405T101500Z-0a1b2c3d", ("2023-04-05", "2023-04-05", "run names")),
        (5, "a", ("2022-01-08", "2022-01-08", "file times")),
    ],
)
def test_dates_come_from_the_best_source_there_is(tmp_path, start_s, run, expected):
    path = tmp_path / "s.csv"
    rows = [f"{start_s + at * DAY_S},ap,-50,{at},0,{run}\n" for at in range(2)]
    path.write_text("time_s,bssid,rss_dbm,x_m,y_m,run\n" + "".join(rows))
    os.utime(path, (0, 19000 * DAY_S))
    assert tuple(survey_dates(read_survey([path]), [str(path)]).values()) == expected
