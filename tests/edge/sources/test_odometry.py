import json
import os
import queue

import pytest

from edge.errors import InputError
from edge.scan import Motion, Scan
from edge.sources.feeds import Capture, ReplayRadio, end_to_end
from edge.sources.odometry import (
    MAX_LINE_BYTES,
    ClockCheck,
    follow_hints,
    follow_live,
    read_odometry,
)


def line(time_s, x_m=1, y_m=2, yaw_rad=3, **more):
    fields = dict(time_s=time_s, odom_x_m=x_m, odom_y_m=y_m, odom_yaw_rad=yaw_rad, **more)
    return json.dumps(fields).encode() + b"\n"


@pytest.mark.parametrize(
    "bad, cause",
    [
        (b"oops\n", "expected JSON"),
        (b"\xff\0\n", "expected JSON"),
        (b"[1, 2]\n", "expected JSON"),
        (b'{"time_s": 1, "x_m": 2, "y_m": 3}\n', "odom_x_m"),
        (b"[" * 9000 + b"\n", "expected JSON"),
        (b"x" * 5 * MAX_LINE_BYTES + line(1), "longer than the limit"),
        (line("1"), "time_s is '1'"),
        (line(1, float("nan")), "x_m is nan"),
        (line(1, 1, True), "y_m is True"),
        (line(1, odom_frame="ned"), "odom_frame"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_named_once_and_left_out(tmp_path, bad, cause):
    path, said = tmp_path / "lines", []
    path.write_bytes(line(0) + bad + bad + b"\r\n" + line(2, odom_frame="enu", other=0).strip())
    with path.open("rb") as stream:
        poses = list(read_odometry(stream.fileno(), said.append))
    assert poses == [Motion(0, 1, 2, 3), Motion(2, 1, 2, 3, "enu")]
    assert len(said) == 2 and "line 2" in said[0] and cause in said[0] and "ended" in said[1]


def test_a_backlog_is_not_taken_for_another_clock():
    said = []
    check = ClockCheck("the clock", said.append)
    assert [check.passes(Motion(t, 0, 0, 0), 500) for t in (300, 400, 499)] == [False, False, True]
    check.report()
    assert said == []
    assert not any(check.passes(Motion(t, 0, 0, 0), 500 + t) for t in range(9))
    assert len(said) == 1 and "500.0 s behind the clock" in said[0]


def test_live_lines_come_on_a_thread_and_must_be_on_the_boot_clock():
    (reading, writing), got = os.pipe(), queue.Queue()
    follow_live(read_odometry(reading, got.put), lambda: 100.0, got.put, got.put)
    os.write(writing, line(1.7e9) * 2 + line(99.9))
    assert "ahead of the boot clock" in got.get(timeout=30)
    assert got.get(timeout=30) == Motion(99.9, 1, 2, 3)
    os.close(writing)
    assert "ended" in got.get(timeout=30)
    os.close(reading)


def test_hints_are_passed_on_and_each_other_line_is_reported():
    (reading, writing), got = os.pipe(), queue.Queue()

    def hint(pose):
        if pose == 5:
            raise InputError("it is no pose")
        got.put(pose)

    follow_hints(reading, got.put, hint)
    os.write(writing, b'oops\n\n{"set_pose": 5}\n' + line(1) + b'{"set_pose": null}')
    os.close(writing)
    oops, refused, odometry, pose = (got.get(timeout=30) for _ in range(4))
    assert "line 1" in oops and "it is no pose" in refused and "line 4" in odometry
    assert pose is None
    os.close(reading)


def test_motion_pushes_no_scan_out_and_ends_no_outage():
    capture, scans = Capture(ReplayRadio([])), [Scan(0, "full", []), Scan(9999.5, "full", [])]
    poses = [Motion(time_s, 0, 0, 0) for time_s in range(1, 10001)]
    for event in [scans[0], *poses[:-1], scans[1]]:
        capture.add(event)
    capture.outage = "off"
    capture.add(poses[-1])
    _, events = capture.take(0, 0)
    assert len(events) < 2000 and capture.outage == "off"
    assert [events[0], *events[-3:]] == [scans[0], poses[-2], scans[1], poses[-1]]


def test_runs_end_to_end_keep_their_motion():
    run = [Motion(5, 1, 2, 3), Scan(6, "full", [])]
    joined = list(end_to_end([ReplayRadio(run), ReplayRadio(run)]).scans())
    assert [event.time_s for event in joined] == pytest.approx([5, 6, 6.2, 7.2])
    assert joined[2][1:] == run[0][1:]
