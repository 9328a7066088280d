"""AP files that a spreadsheet has added to."""

import pytest

from calibration.survey.ap_file import read_ap_file, read_aps_alone
from tests.calibration.survey.test_read import read

APS = "ap,x,y,floor,bssid\nAP1,0,0,1,\nAP2,20,0,1,\nAP3,0,15,1,\n"


def read_alone(tmp_path, last_row):
    """The site's APs, and what was said."""
    said = []
    (tmp_path / "aps.csv").write_text(f"{APS}{last_row}\n", encoding="utf-8")
    site, ap_file = read_aps_alone(tmp_path / "aps.csv", 1.0, said.append)
    assert len(ap_file.xy_m) == len(site.aps)
    return site.aps, said


@pytest.mark.parametrize(
    "name", ["Total", "TOTAL:", "Grand Total", "1 Total", "Total (3 APs)", "Average", "Summe"]
)
@pytest.mark.parametrize("cells", ["20,15,1,", "20,15,3,", "20,,,"])
def test_a_summary_row_is_left_out_with_a_note(tmp_path, name, cells):
    aps, (note,) = read_alone(tmp_path, f"{name},{cells}")
    assert aps == ("AP1", "AP2", "AP3") and f"left out {name!r} on line 5" in note


@pytest.mark.parametrize(
    "row",
    [
        "AP4,20,15,1,",
        "Gym-Total-2,9,9,1,",
        "Total Wine,9,9,1,",
        "SUM-01,20,15,1,",
        "Max office,9,9,1,",
        "Total,9,9,1,02:00:00:00:00:01",
    ],
)
def test_an_ap_that_only_resembles_a_summary_stays(tmp_path, row):
    assert read_alone(tmp_path, row) == (("AP1", "AP2", "AP3", row.split(",")[0]), [])


def test_beside_a_survey_such_a_name_is_an_ap_only_if_the_survey_heard_it(tmp_path):
    survey = read(tmp_path, "x,y,AP1 RSS(dBm),Max RSS(dBm)\n0,0,-50,-60\n")
    (tmp_path / "aps.csv").write_text("ap,x,y\nAP1,1,2\nMax,3,4\nTotal,4,\n")
    assert set(read_ap_file(tmp_path / "aps.csv", survey).xy_m) == {"ap1", "max"}
