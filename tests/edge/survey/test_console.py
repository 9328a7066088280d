import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.clock import VirtualClock
from edge.errors import InputError
from edge.logs.reader import read_labelled, read_scan_log
from edge.logs.writer import LogWriter
from edge.scan import FULL, RANGING, Reading, Scan
from edge.site import Place
from edge.sources.feeds import Replay, ReplayRadio
from edge.survey.console import Console
from edge.survey.controller import Controller
from edge.survey.labelling import PointRecorder
from edge.survey.poses import PoseRecorder, follow_poses


def sweep(time_s, *times_s):
    readings = [Reading(t, f"ap{at}", -50.0 - at) for at, t in enumerate(times_s or [time_s] * 3)]
    return Scan(time_s, FULL, readings)


@pytest.fixture
def log(tmp_path):
    with LogWriter(str(tmp_path / "log.csv"), "phone") as writer:
        yield writer


def logged(log):
    return [scan for _, scan in read_scan_log(log.path)]


def places(log):
    return [place for place, reading in read_labelled(log.path) if reading.bssid == "ap0"]


def test_a_point_takes_only_scans_that_are_fresh_and_heard_something(log):
    point = PointRecorder(log, Place(1.0, 2.0, "3"), 2, start_s=10)
    on_the_way = sweep(11)._replace(duration_s=4.0)
    point.add([sweep(9), on_the_way, sweep(12), sweep(13, 12, 12), Scan(14, FULL, [])], 14)
    assert (point.count, point.done) == (1, False)
    point.add([sweep(15, 15, 12), sweep(16)], 16)
    assert point.done and logged(log) == [sweep(12), sweep(15, 15)]


def test_bursts_alone_do_not_finish_a_point_on_a_radio_that_sweeps(log):
    point = PointRecorder(log, Place(0.0, 0.0), 2, start_s=0)
    point.add([sweep(t)._replace(kind=RANGING) for t in (1, 2, 3)], 3, needs_sweep=True)
    assert not point.done
    point.add([sweep(4)], 4, needs_sweep=True)
    assert point.done and [scan.time_s for scan in logged(log)] == [1, 2, 4]


def test_poses_are_interpolated_at_each_reading_and_never_across_a_gap(log):
    recorder = PoseRecorder(log)
    recorder.add([sweep(0.5), sweep(1.75, 1.25, 1.75), sweep(3), sweep(5.5)])
    for time_s, x_m, floor in (1, 0, "1"), (2, 4, "1"), (5, 9, "1"), (6, 9, "2"):
        recorder.add_pose(time_s, Place(x_m, 0.0, floor))
    assert [place.x_m for place, _ in read_labelled(log.path)] == [1, 3]
    assert recorder.unplaced == 3


def session(log, scans):
    survey = Controller(log, Replay(ReplayRadio(scans)), VirtualClock(), scans_per_point=1)
    return Console(survey, Place(), print, print)


def test_a_mislabelled_point_can_be_redone_in_this_run_or_a_later_one(log):
    first = session(log, map(sweep, range(100)))
    for line in "building North", "1 2 G", "3,5 4,0", "9 9", "undo", "undo", "redo", "-5, 6 1":
        first.run_command(line)
    assert [place[:3] for place in places(log)] == [(1, 2, "G"), (3.5, 4, "G"), (-5, 6, "1")]
    log.close()
    with LogWriter(log.path) as resumed:
        second = session(resumed, map(sweep, range(9)))
        for line in "undo", "building North", "drop 3.5 4 G", "undo", "7 7 G":
            second.run_command(line)
    assert [place.x_m for place in places(log)] == [1, -5, 7]
    assert len({run for run, _ in read_scan_log(log.path)}) == 2


@pytest.mark.parametrize(
    "line", ["1", "1 nan", "1,2 3", "a b", "1 2 3 4", "here", "1 2 =A1", '1 2 "x']
)
def test_a_slip_records_nothing(log, line):
    with pytest.raises(ValueError):
        session(log, map(sweep, range(9))).run_command(line)
    assert log.scans == 0


def test_a_bad_pose_is_named(log):
    lines = [json.dumps({"time_s": 1, "x_m": 0, "y_m": 0}), '{"time_s": 2}']
    endless = (sweep(time_s) for time_s in range(10**9))
    with pytest.raises(InputError, match="line 2"):
        follow_poses(Replay(ReplayRadio(endless)), VirtualClock(), lines, log, Place(), print)


@given(st.floats(0, 1), st.sampled_from([b"", b"\0" * 40]))
def test_a_power_cut_loses_at_most_the_last_scan(tmp_path, share, padding):
    path = tmp_path / "cut.csv"
    path.write_bytes(b"")
    with LogWriter(str(path), sync=False) as log:
        for time_s in range(3):
            size = path.stat().st_size
            log.write(sweep(time_s), Place(1.5, 2.5)._asdict())
    content = path.read_bytes()
    path.write_bytes(content[: size + int(share * (len(content) - size))] + padding)
    for _ in range(2):
        scans = logged(log)
        assert scans[:2] == [sweep(0), sweep(1)]
        assert {reading for scan in scans[2:3] for reading in scan.readings} <= set(
            sweep(2).readings
        )
        with LogWriter(str(path), sync=False) as resumed:
            resumed.write(sweep(2), Place(1.5, 2.5)._asdict())
    assert set(places(log)) == {Place(1.5, 2.5)}


def test_someone_else_s_file_is_left_alone(tmp_path):
    (tmp_path / "notes.csv").write_text("a,b\n1,2")
    with pytest.raises(InputError, match="not a log that wifiloc recorded"):
        LogWriter(str(tmp_path / "notes.csv"))
    assert (tmp_path / "notes.csv").read_text() == "a,b\n1,2"


def test_a_scan_with_other_labels_cannot_spoil_a_survey(log):
    log.write(sweep(0), Place(1.0, 2.0, "G")._asdict())
    log.close()
    with LogWriter(log.path) as resumed:
        for labels in {}, Place(1.0, 2.0)._asdict():
            with pytest.raises(InputError, match="its scans have x_m, y_m, floor"):
                resumed.write(sweep(1), labels)
    assert logged(log) == [sweep(0)]
