"""Tables and logs as people keep them."""

import pandas as pd
import pytest

from calibration.survey.read import read_survey
from calibration.survey.tables import TableReader
from edge.errors import InputError
from edge.logs.chosen import parse_chosen
from wifiloc.cli import main

A, B = "02:00:00:00:00:0a", "02:00:00:00:00:0b"


def read(tmp_path, *texts, columns=""):
    """The survey, and what was said about it."""
    paths, said = [tmp_path / f"{at}.csv" for at in range(len(texts))], []
    for path, text in zip(paths, texts):
        path.write_bytes(text.encode("latin-1"))
    reader = TableReader(parse_chosen(columns) if columns else None, said.append)
    return read_survey(paths, reader=reader), [text.split(": ", 1)[1] for text in said]


def levels(survey):
    return [[reading.rss_dbm for reading in scan.readings] for scan in survey.radio_scans()]


@pytest.mark.parametrize(
    "header, aps",
    [
        (f"x,y,level,{A},Lobby-2 {B}", (A, B)),
        ("X (m),Y (m),Storey,RSSI_1,RSSI_2", ("RSSI_1", "RSSI_2")),
        ("Pos_x,Pos_y,Floor_ID,WAP001,WAP002", ("WAP001", "WAP002")),
        ("x_coord,y_coord,floor,door_rssi,Guest", ("door", "Guest")),
    ],
)
def test_a_column_for_each_ap(tmp_path, header, aps):
    survey, said = read(tmp_path, f"Floor,2,by,me,today\n{header}\n1,2,-1,-50,-60\n3,4,0,100,-70\n")
    assert (survey.aps, levels(survey), said) == (aps, [[-50, -60], [-70]], [])
    assert survey.xy_m.tolist() == [[1, 2], [3, 4]]
    assert survey.floors == ((None, "-1"), (None, "0"))


def test_columns_named_after_networks_are_told_from_other_sensors(tmp_path):
    header = "Position X,Position Y,magZ,Room,Guest,Staff,Printer\n"
    survey, said = read(tmp_path, header + "1,2,-41,7,-50,null,-80\n3,4,-43,8,-55,-60,null\n")
    assert survey.aps == ("Guest", "Staff", "Printer")
    assert said == ["columns not used: 'magZ', 'Room'"]


@pytest.mark.parametrize("label", ["Floor", "Building"])
def test_floors_without_locations(tmp_path, label):
    survey, _ = read(tmp_path, f"AP1,AP2,{label}\n-50,-60,1\n-70,-40,2\n")
    assert (len(survey.floors), survey.has_positions) == (2, False)


@pytest.mark.parametrize(
    "header, first, second",
    [
        ("time_s,bssid,rss_dbm,x,y,floor", 0, 3),
        ("timestamp,bssid,rssi,x,y,level", "2024-03-25T10:00:00", "2024-03-25T10:00:03"),
        ("time,mac,level,pos_x,pos_y,floor", 1700000000000, 1700000003000),
    ],
)
def test_a_row_for_each_reading(tmp_path, header, first, second):
    rows = f"{first},a,-50,1,2,G\n{first},b,-60,1,2,G\n{second},a,-70,3,4,G\n"
    survey, said = read(tmp_path, f"{header}\n{rows}")
    assert (levels(survey), said, survey.floors) == ([[-50, -60], [-70]], [], ((None, "G"),))
    assert survey.xy_m.tolist() == [[1, 2], [3, 4]] and survey.scans["time_s"].diff()[1] == 3


def test_readings_without_times(tmp_path):
    rows = "a,-50,1,2\nb,-60,1,2\na,-51,1,2\nb,-61,1,2\nc,-70,3,4\nb,-62,3,4\n"
    survey, _ = read(tmp_path, "BSSID,RSSI,X,Y\n" + rows)
    assert levels(survey) == [[-50, -60], [-51, -61], [-70, -62]]


@pytest.mark.parametrize(
    "times",
    [
        ("2024-03-25 23:59:59", "2024-03-26 00:00:01", "2024-03-27 10:00:00"),
        (1700000000000, 1700000002000, 1700000009000),
        ("8/03/2019 6:47:00", "8/03/2019 6:47:02", "9/03/2019 6:47:00"),
    ],
)
def test_a_table_s_times(tmp_path, times):
    rows = "".join(f"{x},0,2500,-50,{time}\n" for x, time in zip((0, 0, 5), times))
    survey, _ = read(tmp_path, "X,Y,AP1 RTT(mm),AP1 RSS(dBm),Timestamp\n" + rows)
    assert survey.scans["time_s"].tolist() == [0, 2, 0]


@pytest.mark.parametrize("filler", [-100, -110, 0, -999])
def test_a_filler_is_named_once(tmp_path, filler):
    header = "x,y,AP1,AP2\n"
    some, none = f"{header}0,0,-50,{filler}\n", f"{header}1,1,{filler},{filler}\n"
    survey, said = read(tmp_path, some, none)
    assert levels(survey) == [[-50], []] and said == [f'{filler} is the filler for "not heard"']
    assert read(tmp_path, none)[1] == said


@pytest.mark.parametrize("mark", ["", "100", "-110", "-200"])
def test_a_faint_reading_stays_beside_another_mark(tmp_path, mark):
    survey, _ = read(tmp_path, f"x,y,AP1,AP2\n0,0,-100,{mark}\n1,1,-50,{mark}\n")
    assert levels(survey) == [[-100], [-50]]


@pytest.mark.parametrize("block_characters", [1, 2**16])
def test_frozen_ranges_are_left_out_wherever_a_block_ends(tmp_path, monkeypatch, block_characters):
    monkeypatch.setattr("edge.logs.text._BLOCK_CHARACTERS", block_characters)
    text = "x,y,a RTT(m),b RTT(m),c RTT(m)\n0,0,1,2,3\n0,0,1,2,3\n0,0,4,5,6\n"
    assert read(tmp_path, text)[0].readings["range_m"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_filler_of_any_faint_level_in_a_table_or_a_filled_log(tmp_path):
    table = "x,y,AP1,AP2\n" + "".join(f"{n},0,{-50 - n},-95\n" for n in range(25))
    log = "t,ap,rssi,x,y\n" + "".join(
        f"{n},a,{-50 - n},{n},0\n{n},b,-95,{n},0\n" for n in range(25)
    )
    for text in table, log:
        assert levels(read(tmp_path, text)[0]) == [[-50 - n] for n in range(25)]


@pytest.mark.parametrize("header, row", [("AP1", "-50"), ("time,mac,rssi", "1,a,-50")])
def test_unused_columns_are_named_once_and_may_hold_any_bytes(tmp_path, header, row):
    text = f"{header},x,y,PHONEID,ssid\n{row},1,2,13,Gr\xfcn\n"
    survey, said = read(tmp_path, text, text)
    assert said == ["columns not used: 'ssid'"] and survey.scans["device"].tolist() == ["13"] * 2
    with pytest.raises(InputError, match=r"line 2: .* is not UTF-8"):
        read(tmp_path, text, columns="floor=ssid")


def test_convert_takes_columns(tmp_path, capsys):
    (tmp_path / "in.csv").write_text("Zeit,Sender,Pegel,Ost,Nord,x,Etage\n1,a,-50,3,4,9,EG\n")
    command = ["convert", str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv"), "--columns"]
    assert main([*command, "place=Ost"]) == 2 and "not NAME=HEADER" in capsys.readouterr().err
    assert main([*command, "time=zeit,bssid=Sender,rssi=Pegel,x=Ost,y=Nord,floor=Etage"]) == 0
    assert "columns not used: 'x'" in capsys.readouterr().err
    survey = read_survey([tmp_path / "out.csv"])
    assert (levels(survey), survey.xy_m.tolist()) == ([[-50]], [[3, 4]])
    assert survey.floors == ((None, "EG"),)


def test_heights_are_floors_only_when_asked(tmp_path):
    text = "x,y,z,AP1\n0,0,0,-50\n0,0,3.7,-60\n"
    assert len(read(tmp_path, text, columns="floor=z")[0].floors) == 2
    assert len(read(tmp_path, text, columns="floor=")[0].floors) == 1
    with pytest.raises(InputError, match="no file has a column 'Etage'"):
        read(tmp_path, text, columns="floor=Etage")


@pytest.mark.parametrize(
    "text, cause",
    [
        (
            "x,y,AP1,FloorID,BuildingID\n" + "".join(f"{n},0,-50,2,{n}\n" for n in range(12)),
            "the building differs on every row",
        ),
        ("#<Time(ms)>,<Est. Range(m)>,<RSSI(dBm)>,<AP-MAC>\n500, 6.4, -61, a\n", "no positions or"),
        ("Timestamp,AP MAC Address,Distance (mm)\n500,a,5000\n", "has readings, but no positions"),
        ("Cid,AP001,AP002\nL4-1-1,-50,-110\n", "has readings, but no positions"),
        (
            '{"t": 1, "l": "hall", "s": {"wifi": {}}}\n',
            "JSON with 's' nested",
        ),
        ('{"pose": {"x": 0, "y": 0}, "aps": []}\n', "JSON with 'pose' nested"),
        (
            "-50\t-60\t-70\t1\n",
            "4 columns of values, with no header to name them; give --columns floor=4",
        ),
        (f"BSS {A}(on wlan0)\n\tsignal: -50.00 dBm\n", "output of `iw scan`.*; record with"),
        ("x,y,ssid,rssi\n0,0,Guest,-50\n", "give only rss_dbm, x_m, y_m; expected .* bssid"),
        ("x,y,z,AP1\n0,0,0,-50\n0,0,3.7,-60\n", "'z' runs from 0 to 3.7"),
        ("t,mac,rssi,x,y,z\n1,a,-50,0,0,1\n2,a,-50,0,0,2\n", "'z' runs from 1 to 2"),
        ("t,mac,rssi,level,x,y\n1,a,-50,4,0,0\n1,b,-80,1,0,0\n", "line 3: level differs"),
        ("t,mac,rssi,x,y\n100,a,-50,0,0\n170,b,-60,0,0\n230,c,-70,0,0\n", "a time of its own"),
        (f"x,y,{A},Lobby {A}\n0,0,-50,-60\n", "are the same AP"),
        ("x;y;AP1 RTT(mm)\n0;0;2.500\n", "may be thousands"),
    ],
)
def test_a_refusal_says_what_was_seen(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_workbook_of_positive_levels(tmp_path):
    table = pd.DataFrame({"x": [0], "y": [0], "RSSI A": [71], "RSSI B": [60]})
    table.to_excel(tmp_path / "s.xlsx", index=False)
    with pytest.raises(InputError, match="no column holds dBm"):
        read_survey([tmp_path / "s.xlsx"])
