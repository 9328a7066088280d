import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.clock import SystemClock
from edge.fix import Fix
from jetson.ros import node
from jetson.ros.bridge import ERROR, OK, WARN, RosBridge
from jetson.ros.floor_frames import FloorFrame, read_floor_frames
from jetson.ros.localizer import boot_time_s

FIX = Fix(100.0, "ok", None, 1.0, 2.0, (4.0, 0.5, 1.0), None, "2", 0.987, 6, 0.3, 50.0)


def line(**changes):
    return json.dumps(FIX._replace(**changes)._asdict()).encode()


def test_the_boot_clock_is_the_localizers():
    assert SystemClock().now_s() - 1e-6 <= boot_time_s() <= SystemClock().now_s() + 1e-6


def test_a_pose_and_its_covariance_are_moved_into_the_map():
    bridge = RosBridge({(None, "2"): FloorFrame(10, 20, 90)}, extra_std_m=0.5)
    pose = bridge.accept(line(), 101)
    assert (pose.base.x_m, pose.base.y_m) == pytest.approx((8, 21))
    expected = np.diag([1.25, 4.25, 1e6, 1e6, 1e6, 1e6])
    expected[0, 1] = expected[1, 0] = -0.5
    np.testing.assert_allclose(np.reshape(pose.covariance, (6, 6)), expected)


@given(st.floats(-720, 720), st.booleans(), st.integers(0, 1000))
def test_the_covariance_is_that_of_the_moved_points(yaw_deg, mirror, seed):
    random, frame = np.random.RandomState(seed), FloorFrame(3, -4, yaw_deg, mirror)
    points_m = random.randn(2, 2) @ random.randn(2, 20)
    moved_m = np.array(frame.position_m(*points_m))
    before, after = (np.cov(p)[np.triu_indices(2)] for p in (points_m, moved_m))
    np.testing.assert_allclose(frame.covariance_m2(before), after, atol=1e-9)
    assert FloorFrame(mirror=mirror).position_m(1, 2) == (1, -2 if mirror else 2)


def test_the_round_variance_covers_the_ellipse_and_the_antenna():
    bridge = RosBridge({(None, "2"): FloorFrame(yaw_deg=30)}, extra_std_m=0.5, antenna_m=(3, 4))
    major_m2 = np.linalg.eigvalsh([[4, 0.5], [0.5, 1]]).max()
    pose = bridge.accept(line(), 100)
    assert bridge.round_variance_m2(pose) == pytest.approx(major_m2 + 0.5**2 + 5**2)


def test_a_pose_is_timed_at_its_measurement():
    assert RosBridge().accept(line(), 103).measured_s == 100  # 2.65 s of that was in the pipe
    assert RosBridge(replay=True).accept(line(), 9000).measured_s == pytest.approx(9000 - 0.35)


@pytest.mark.parametrize("now_s", [99, 106])
def test_a_fix_from_another_time_is_withheld(now_s):
    bridge = RosBridge()
    assert bridge.accept(line(), now_s) is None
    level, text = bridge.health(now_s)
    assert level == ERROR and "--replay" in text


@pytest.mark.parametrize("replay", [False, True])
def test_only_new_ok_fixes_give_poses(replay):
    bridge = RosBridge(replay=replay)

    def hear(now_s, time_s, status="ok"):
        pose = bridge.accept(line(time_s=time_s, age_s=now_s - time_s, status=status), now_s)
        return bool(pose), bridge.health(now_s)[0]

    assert hear(100.1, 100) == (True, OK)
    assert hear(100.3, 100) == hear(100.5, 99.8) == (False, OK)
    assert hear(101, 101, "degraded") == hear(102, 101, "stale") == (False, WARN)
    assert hear(103, 101, "no_fix") == (False, ERROR)
    assert hear(104, 104) == (True, OK)


def test_a_floor_with_no_frame_or_no_position_gives_no_pose():
    bridge = RosBridge({(None, "1"): FloorFrame()})
    assert bridge.accept(line(), 100) is None
    assert bridge.health(100) == (
        ERROR,
        'the floors file has no entry for [building, floor] [null, "2"]',
    )
    assert bridge.accept(line(x_m=None, y_m=None, cov_m2=None), 100) is None
    assert json.loads(bridge.latched_json("floor_probability", 100))["floor"] == "2"


def test_the_floor_is_withdrawn_when_the_localizer_falls_silent():
    bridge = RosBridge()
    bridge.accept(line(), 100)
    known = {"building": None, "floor": "2", "floor_probability": 0.99, "status": "ok"}
    assert json.loads(bridge.latched_json("floor_probability", 101)) == known
    assert json.loads(bridge.latched_json("floor_probability", 106)) == dict(
        dict.fromkeys(known), status="no_fix"
    )
    assert bridge.health(106) == (ERROR, "the localizer is silent")


def test_being_in_no_zone_differs_from_having_no_fix():
    bridge, known = RosBridge(), {"building": None, "floor": "2", "zone": "Bay", "status": "ok"}
    lost = dict(dict.fromkeys(known), status="no_fix")
    assert json.loads(bridge.latched_json("zone", 100)) == lost
    bridge.accept(line(zone="Bay"), 100)
    assert [json.loads(bridge.latched_json("zone", now_s)) for now_s in (101, 106)] == [known, lost]
    bridge.accept(line(), 107)
    assert json.loads(bridge.latched_json("zone", 107)) == dict(known, zone=None)


@pytest.mark.parametrize(
    "bad",
    [
        line(x_m=float("nan")),
        line(cov_m2=(0, 0, 0)),
        line(cov_m2=(1, 2, 1)),
        line(cov_m2=(1, 1)),
        line(time_s=None),
        line()[:-9],
        b"\xff",
        b"[" * 60000,
    ],
    ids=range(8),
)
def test_a_bad_line_is_reported_and_passed_over(bad):
    bridge = RosBridge()
    assert bridge.accept(bad, 100) is None and bridge.health(100)[0] == ERROR
    assert bridge.accept(line(), 100)


VALUES = st.one_of(st.none(), st.booleans(), st.floats(), st.integers(), st.text())


@given(st.dictionaries(st.sampled_from(Fix._fields), VALUES | st.lists(VALUES), max_size=2))
def test_no_field_stops_the_bridge_or_gives_an_unsound_pose(changes):
    bridge = RosBridge()
    pose = bridge.accept(line(**changes), 100)
    assert (
        pose is None
        or np.isfinite([pose.measured_s, pose.base.x_m, pose.base.y_m, *pose.covariance]).all()
    )
    assert (
        json.loads(bridge.latched_json("floor_probability", 100))["status"]
        and bridge.latched_json("zone", 100)
        and bridge.diagnostic_values()
    )


def test_a_floors_file(tmp_path):
    path = tmp_path / "floors.json"
    path.write_text('[{"floor": 2, "x_m": 5}, {"building": "B", "floor": "2", "mirror": true}]')
    frames = read_floor_frames(str(path))
    assert frames[None, "2"].position_m(1, 1) == (6, 1)
    assert frames["B", "2"].position_m(1, 1) == (1, -1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("floor: 2", "not JSON"),
        ("[]", "one object for each floor"),
        ('[{"floor": "1", "yaw": 90}]', 'entry 1: "yaw" is not one of'),
        ('[{"x_m": NaN}]', "x_m is not a finite number"),
        ('[{"mirror": "no"}]', "mirror"),
        ('[{"floor": 1}, {"floor": "1"}]', "entry 2: its floor is listed twice"),
    ],
)
def test_a_bad_floors_file_gets_one_line(tmp_path, monkeypatch, capsys, text, cause):
    path = tmp_path / "floors.json"
    if text:
        path.write_text(text)
    monkeypatch.setattr(sys, "argv", ["node", "--floors", str(path)])
    with pytest.raises(SystemExit, match="2"):
        node.main()
    err = capsys.readouterr().err
    assert cause in err and str(path) in err and err.count("\n") == 1


def test_without_ros_the_node_says_so(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["node"])
    monkeypatch.setitem(sys.modules, "rospy", None)
    with pytest.raises(SystemExit, match="2"):
        node.main()
    assert "setup.bash" in capsys.readouterr().err


def test_diagnostics_carry_the_code():
    bridge = RosBridge()
    bridge.accept(line(status="degraded", reason="only 2 known APs heard", code="few_aps"), 101)
    assert dict(bridge.diagnostic_values())["code"] == "few_aps"


def test_a_pose_that_motion_carried_on_is_timed_there():
    bridge = RosBridge()
    poses = [bridge.accept(line(pose_time_s=time_s), 101) for time_s in (100.2, 100.2, 100.4)]
    assert [pose and pose.measured_s for pose in poses] == [100.2, None, 100.4]
    replayed = RosBridge(replay=True).accept(line(pose_time_s=100.2), 9000)
    assert replayed.measured_s == pytest.approx(9000 - 0.15)
