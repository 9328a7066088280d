from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from calibration.survey.ap_file import read_ap_file
from calibration.survey.read import read_survey
from calibration.survey.write import write_scan_log
from edge.errors import InputError
from edge.logs.reader import read_scan_log
from edge.scan import Reading, Scan
from edge.site import Floor
from tests.edge.logs.test_reader import AS_SAVED, FAULTS, HEADER, SCANS

TABLE = """X,Y,AP1 RTT(mm),AP2 RTT(mm),AP1 RSS(dBm),AP2 RSS(dBm),LOS APs
0.0,1.5,2500.0,100000.0,-50.0,-200.0,1
0.0,1.5,-300.0,4000.0,-51.0,-70.0,1 2
2.0,1.5,100000.0,100000.0,-200.0,-200.0,
"""
TABLE_SCANS = [
    Scan(0.0, "full", [Reading(0.0, "AP1", -50, 2.5)]),
    Scan(0.2, "full", [Reading(0.2, "AP1", -51, -0.3), Reading(0.2, "AP2", -70, 4.0)]),
    Scan(0.0, "full", []),
]


def read(tmp_path, text, scale_m=1.0):
    (tmp_path / "survey.csv").write_bytes(text.encode())
    return read_survey([tmp_path / "survey.csv"], scale_m)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", "\t"),
        "Office, second floor\n\n" + TABLE.replace("\n", "\n,,,,,,\n\n"),
        TABLE.replace("X,Y", "x, y").replace("RTT(mm)", "rtt (MM)"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    survey = read(tmp_path, text, 2.0)
    assert list(survey.radio_scans()) == TABLE_SCANS
    assert survey.xy_m.tolist() == [[0, 3], [0, 3], [4, 3]]
    assert survey.scans["sequence"].tolist() == [0, 0, 1]


def test_a_workbook_with_a_sheet_for_each_floor(tmp_path):
    with pd.ExcelWriter(tmp_path / "s.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="Notes")
        for floor in 1, 2:
            row = {"Floor": floor, "Location": 1, "X": 3, "Y": 4, "MAC1": 40}
            pd.DataFrame([row]).to_excel(book, sheet_name=f"F{floor}", index=False)
    survey = read_survey([tmp_path / "s.xlsx"])
    assert survey.floors == ((None, "1"), (None, "2")) and survey.xy_m.tolist() == [[3, 4]] * 2
    assert survey.readings["rss_dbm"].tolist() == [-60, -60]


def test_a_workbook(tmp_path):
    read(tmp_path, TABLE)
    pd.read_csv(tmp_path / "survey.csv").to_excel(tmp_path / "s.xlsx", index=False, startrow=2)
    assert list(read_survey([tmp_path / "s.xlsx"]).radio_scans()) == TABLE_SCANS


@pytest.mark.parametrize("form", sorted(AS_SAVED))
def test_logs_read_as_on_the_device(tmp_path, form):
    text = AS_SAVED[form].replace("run", "floor").replace("RUN", "FLOOR")
    assert list(read(tmp_path, text).radio_scans()) == SCANS


@pytest.mark.parametrize(
    "text, cause",
    [
        (TABLE.replace("2.0,1.5", "2.0,"), "line 4: y_m is missing"),
        (TABLE.replace("-51.0", "weak"), r"line 3: AP1 RSS\(dBm\) is 'weak'"),
        (TABLE.replace("-5", "5").replace("-7", "7"), "expected dBm"),
        ("time_s,bssid,range_m,x_m,y_m\n1,a,5300,0,0\n", "expected metres"),
        (TABLE.replace("AP1 RTT(mm)", "AP1 RTT(ns)"), "not understood"),
        (TABLE + "1.0,0.0,22", "line 5: the file ends"),
        (TABLE.replace(",", ";").replace(".", ",").replace("2500,0", "2.500"), "decimal comma"),
        ("time_s,bssid,rss_dbm,floor\n1,a,-50,G\n2,a,-50,g\n", "letter case"),
        (HEADER + "\n1,1,,a,-50,,r\n", "not a survey"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("text, cause", FAULTS)
def test_a_log_s_faults_are_named_as_on_the_device(tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_survey([tmp_path / "log.csv"], needs_labels=False)


def test_files_keep_their_clocks_and_share_their_aps(tmp_path):
    for name, bssid in ("a.csv", "AA-BB-CC-00-11-22"), ("b.csv", "aa:bb:cc:00:11:22"):
        (tmp_path / name).write_text(f"time_s,bssid,rss_dbm,floor\n5,{bssid},-50,2.0\n")
    survey = read_survey([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert (len(survey.aps), survey.floors) == (1, ((None, "2"),))
    assert survey.scans["sequence"].tolist() == [0, 1]


def test_a_converted_table_replays_the_same_scans(tmp_path):
    write_scan_log(read(tmp_path, TABLE), str(tmp_path / "log.csv"))
    assert list(read_scan_log(str(tmp_path / "log.csv"))) == list(zip("001", TABLE_SCANS))


def read_aps(tmp_path, text):
    (tmp_path / "aps.csv").write_text(text)
    return read_ap_file(tmp_path / "aps.csv", read(tmp_path, TABLE), 0.5)


def test_the_ap_file_gives_positions_and_addresses(tmp_path):
    aps = read_aps(tmp_path, "AP,X,Y,bssid\nap1,2,4,AA-BB-CC-00-11-22\nAP2,,,\n")
    assert aps.position_m("AP1") == (1, 2) and np.isnan(aps.position_m("AP2")).all()
    assert aps.address == {"ap1": "aa:bb:cc:00:11:22"}


def read_floor_aps(tmp_path, rows):
    (tmp_path / "aps.csv").write_text("ap,x,y,building,floor,bssid\n" + rows)
    floors = (Floor("A", "1"), Floor("A", "2"), Floor("B", "1"))
    return read_ap_file(tmp_path / "aps.csv", replace(read(tmp_path, TABLE), floors=floors))


def test_an_ap_s_position_holds_only_in_the_frame_that_it_was_given_in(tmp_path):
    aps = read_floor_aps(tmp_path, "AP1,1,2,A,1.0,\nAP1,31,42,A,2,\nAP2,5,6,A,,\n")
    assert aps.position_m("AP1", Floor("A", "1")) == (1, 2)
    assert aps.position_m("AP1", Floor("A", "2")) == (31, 42)
    assert aps.position_m("AP2", Floor("A", "2")) == (5, 6)
    assert np.isnan(aps.position_m("AP1", Floor("A", "3"))).all()
    assert np.isnan(aps.position_m("AP2", Floor("B", "1"))).all()


@pytest.mark.parametrize(
    "rows, cause",
    [
        ("AP1,1,1,A,1,\nAP1,2,2,A,,", "line 3: 'ap1' is listed twice"),
        ("AP1,1,1,A,1,aa:bb:cc:00:11:22\nAP1,2,2,B,1,aa:bb:cc:00:11:33", "line 3: .* two addr"),
        ("AP1,1,1,A,1,aa:bb:cc:00:11:22\nAP2,2,2,B,1,aa:bb:cc:00:11:22", "line 3: .* twice"),
        ("AP1,1,1,A,Ground,", "no AP is on a surveyed floor, such as 'building A, floor 1'"),
    ],
)
def test_faults_in_the_ap_file_s_floors(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_floor_aps(tmp_path, rows)


def test_rows_for_two_floors_are_ambiguous_in_a_survey_without_floors(tmp_path):
    with pytest.raises(InputError, match="line 3: 'ap1' is listed twice"):
        read_aps(tmp_path, "ap,x,y,floor\nAP1,1,1,1\nAP1,2,2,2")


@pytest.mark.parametrize(
    "rows, cause",
    [
        ("AP1,1,1,\nap1,2,2,", "line 3: 'ap1' is listed twice"),
        ("AP1,1,,", "line 2: x and y"),
        ("AP1,1,1,\nAP2,500000,5400000,", "line 3: 'AP2' is 2,711,5.. m from the survey"),
        ("AP1,1,1,router", "not a MAC address"),
        ("AP9,1,1,", "none of the survey's APs"),
    ],
)
def test_faults_in_the_ap_file(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_aps(tmp_path, "ap,x,y,bssid\n" + rows)


@pytest.mark.parametrize(
    "text, floor, xy_m",
    [
        (
            "WAP001,WAP002,LONGITUDE,LATITUDE,FLOOR,BUILDINGID,PHONEID,TIMESTAMP\n"
            + "-64,100,-7541.25,4864920.75,2,0,23,1371713733\n" * 2,
            ("0", "2"),
            [-7541.25, 4864920.75],
        ),
        (
            "MAC1,MAC2,ECoord,NCoord,FloorID,BuildingID,SampleTimes\n"
            + "-64,100,46,18,1,1,1\n" * 2,
            ("1", "1"),
            [46, 18],
        ),
        ("Floor,Location,aa:bb:cc:00:11:22,MAC2\n7.0,3,36,0\n7,3,36,\n", (None, "7"), None),
    ],
)
def test_rssi_layouts(tmp_path, text, floor, xy_m):
    survey = read(tmp_path, text)
    heard = [[(r.time_s, r.rss_dbm) for r in scan.readings] for scan in survey.radio_scans()]
    assert heard == [[(0, -64)], [(0.2, -64)]]
    assert (survey.floors, len(survey.aps)) == ((floor,), 2)
    assert (survey.xy_m[0].tolist() if survey.has_positions else None) == xy_m
