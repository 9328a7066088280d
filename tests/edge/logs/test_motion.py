import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.errors import InputError
from edge.logs.encoding import HEADER, MOTION_HEADER
from edge.logs.reader import read_labelled, read_scan_log
from edge.logs.writer import LogWriter
from edge.scan import Motion, Reading, Scan
from edge.sources.recording import Recorder
from tests.test_released import WALK

TOP = "time_s,kind,bssid,rss_dbm,odom_x_m,odom_y_m,odom_yaw_rad,odom_frame,run"
ROWS = [
    "0.5,motion,,,0,0,0,,r",
    "1,,a,-50,,,,,r",
    "1,motion,,,1.5,-2,0.25,enu,r",
    "1,,b,-60,,,,,r",
    "2,motion,,,3,4,-1,,r",
]


def sweep(time_s):
    return Scan(time_s, "full", [Reading(time_s, "a", -50), Reading(time_s, "b", -60)])


EVENTS = [Motion(0.5, 0, 0, 0), Motion(1, 1.5, -2, 0.25, "enu"), sweep(1), Motion(2, 3, 4, -1)]


def events(path):
    return [event for _, event in read_scan_log(str(path))]


def read(tmp_path, rows, top=TOP):
    (tmp_path / "log.csv").write_text("\n".join([top, *rows]) + "\n")
    return events(tmp_path / "log.csv")


@given(st.integers())
def test_motion_is_in_time_order_among_its_runs_scans(tmp_path, seed):
    rows = ROWS + [row[:-1] + "s" for row in ROWS]
    random.Random(seed).shuffle(rows)
    found = [
        e._replace(readings=sorted(e[2])) if e[1] == "full" else e for e in read(tmp_path, rows)
    ]
    assert found == EVENTS * 2


def test_only_whole_poses_on_motion_rows_count(tmp_path):
    others = ["1.5,motion,,,nan,0,0,,r", "1.6,motion,,,1e300,0,0,,r", "3,motion,,,0,0,0,,unheard"]
    rows = [row.replace("-50,,,,", "-50,x,y,z,map") for row in ROWS]
    assert read(tmp_path, rows + others) == EVENTS


def test_quick_motion_keeps_its_times_where_a_scans_rows_get_one(tmp_path):
    rows = [
        "1,,a,-50,,,,,",
        "1.002,motion,,,0,0,0,,",
        "1.004,,b,-60,,,,,",
        "1.006,motion,,,1,0,0,,",
    ]
    found = read(tmp_path, rows, TOP.replace("time_s", "timestamp"))
    assert found == [sweep(1), Motion(1.002, 0, 0, 0), Motion(1.006, 1, 0, 0)]


@pytest.mark.parametrize(
    "row, cause",
    [
        ("1,motion,,,1,2,,,r", "line 3: a motion row needs odom_x_m, odom_y_m and odom_yaw_rad"),
        ("1,motion,,,1,two,3,,r", "line 3: odom_y_m is 'two'"),
        ("1,motion,,,1,2,3,ned,r", "line 3: odom_frame must be one of enu, or empty"),
        ("1,motion,b,-60,1,2,3,,r", "line 3: a motion row cannot have a bssid"),
        (",motion,,,1,2,3,,r", "line 3: time_s needs seconds"),
    ],
)
def test_a_bad_motion_row_is_named(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, [ROWS[1], row])


def test_a_log_gains_the_columns_with_its_first_motion_and_loses_nothing(tmp_path):
    path = tmp_path / "log.csv"
    path.write_bytes(WALK.read_bytes().replace(b"\r", b""))
    before, labels = list(read_labelled(str(path))), {"x_m": 1, "y_m": 2, "floor": "1"}
    with LogWriter(str(path), sync=False) as log:
        log.write(sweep(0), labels)
        narrow = path.read_bytes()
        assert narrow.startswith(HEADER)
        log.write_motion(EVENTS[1])
        log.write(sweep(1), labels)
        with pytest.raises(InputError, match="another program"):
            LogWriter(str(path))
    wide = MOTION_HEADER + narrow[len(HEADER) :].replace(b"\n", b",,,,\n")
    assert path.read_bytes().startswith(wide)
    assert events(path)[-3:] == [sweep(0), EVENTS[1], sweep(1)]
    with LogWriter(str(path)) as resumed:
        resumed.rewrite(row.raw for row in resumed.rows() if row.run != log.run)
        resumed.write(sweep(5), labels)
    assert list(read_labelled(str(path)))[:-2] == before


@pytest.mark.parametrize("padding", [b"", b"\0" * 9])
def test_a_log_with_motion_survives_a_cut_anywhere(tmp_path, padding):
    path, written = tmp_path / "log.csv", [EVENTS[0], sweep(0.75), EVENTS[1], EVENTS[3]]
    with Recorder(lambda: LogWriter(str(path), "robot", sync=False), pytest.fail) as recorder:
        for event in written:
            recorder.write(event)
    content = path.read_bytes()
    for size in range(content.index(b"1,,motion"), len(content)):
        path.write_bytes(content[:size] + padding)
        cut = events(path)
        with LogWriter(str(path), sync=False) as resumed:
            resumed.write(sweep(9), {})
        assert events(path) == [*cut, sweep(9)] and len(cut) >= 2
        assert [event[:4] for event in cut] == [event[:4] for event in written[: len(cut)]]


def test_recording_leaves_a_survey_as_it_is(tmp_path):
    path, said = tmp_path / "log.csv", []
    with LogWriter(str(path), sync=False) as log:
        log.write(sweep(0), {"floor": "G"})
    before = path.read_bytes()
    with Recorder(lambda: LogWriter(str(path)), said.append, with_motion=True) as recorder:
        for event in EVENTS:
            recorder.write(event)
    assert path.read_bytes() == before and "its scans have floor" in said[0]
