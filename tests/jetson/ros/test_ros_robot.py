"""The antenna, odometry, seeds and settings of both nodes, without ROS."""

import cmath
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson.ros.bridge import Refusal, RosBridge
from jetson.ros.floor_frames import FloorFrame
from jetson.ros.geometry import PlanarPose, base_pose
from jetson.ros.settings import SETTINGS, Settings
from jetson.ros.wheels import Wheels
from tests.jetson.ros.test_ros_bridge import line

ANGLES, METRES = st.floats(-3.2, 3.2), st.floats(-2, 2)
HEADING = {"heading_rad": 1.0, "heading_var_rad2": 0.01, "motion": "used"}


@given(ANGLES, ANGLES, METRES, METRES, st.booleans())
def test_a_true_fix_of_the_antenna_places_the_base_and_its_odometry(
    yaw_rad, survey_rad, ahead_m, left_m, mirror
):
    frame, antenna_m = FloorFrame(5, 6, math.degrees(survey_rad), mirror), (ahead_m, left_m)
    bridge, wheels = RosBridge({(None, "2"): frame}, antenna_m=antenna_m), Wheels(antenna_m, 5)
    motion = json.loads(wheels.add(100, (3, 4, yaw_rad), bridge.mirrored).decode())
    # The localizer turns and shifts what it is given. Here it need do neither, so the odometry's
    # frame lies where the floor's does.
    fix = dict(HEADING, x_m=motion["odom_x_m"], y_m=motion["odom_y_m"])
    pose = bridge.accept(line(**dict(fix, heading_rad=motion["odom_yaw_rad"])), 100)
    assert complex(pose.base.x_m, pose.base.y_m) == pytest.approx(
        5 + 6j + (3 + 4j) * cmath.rect(1, survey_rad)
    )
    wheels.place(pose)
    x_m, y_m, turn_rad = wheels.odom_in_map(101)
    assert [x_m, y_m, math.cos(turn_rad - survey_rad)] == pytest.approx([5, 6, 1])
    assert wheels.odom_in_map(106) is None
    wheels.place(pose._replace(base=pose.base._replace(yaw_rad=None)))
    assert wheels.odom_in_map(101) is None


def test_odometry_is_interpolated_across_the_half_turn():
    wheels = Wheels((0, 0), 5)
    for time_s, pose in (99.9, (0, 0, 3)), (100.1, (2, 0, -3)), (100.2, (math.nan, 0, 0)):
        assert bool(wheels.add(time_s, pose, False)) == (time_s < 100.2)
    wheels.place(RosBridge().accept(line(**dict(HEADING, heading_rad=math.pi)), 100))
    assert wheels.odom_in_map(100) == pytest.approx((0, 2, 0), abs=1e-9)


@pytest.mark.parametrize("heading", [None, (2.0, 0.04)])
def test_the_bases_covariance_is_that_of_its_possible_places(heading):
    random, count = np.random.RandomState(0), 200000
    yaws_rad = random.normal(2, 0.2, count) if heading else random.uniform(0, 2 * math.pi, count)
    bases_m = random.normal(0, 0.1, (count, 2)) @ [1, 1j] - (1 + 0.5j) * np.exp(1j * yaws_rad)
    axes = [0, 1, 5] if heading else [0, 1]
    yaw_rad, yaw_var_rad2 = heading or (None, None)
    _, flat = base_pose(PlanarPose(0, 0, yaw_rad), (0.01, 0, 0.01), yaw_var_rad2, (1, 0.5))
    covariance = np.reshape(flat, (6, 6))
    expected = np.cov([bases_m.real, bases_m.imag, yaws_rad][: len(axes)])
    np.testing.assert_allclose(covariance[np.ix_(axes, axes)], expected, atol=0.004)


def on_floor(floor, **options):
    bridge = RosBridge(**options)
    bridge.map_labels["floor"] = floor
    return bridge


def test_a_seed_claims_a_heading_only_if_it_is_known():
    bridge = on_floor("2")
    bridge.accept(line(), 100)
    seed = bridge.seed(102)
    assert (seed.measured_s, seed.base.yaw_rad) == (102, None)
    # A correlation of 0.25 widens each axis by that share, and 2 s of waiting add 4.
    assert seed.covariance[::7] == pytest.approx([9, 5.25, 1e6, 1e6, 1e6, math.pi**2])
    bridge.accept(line(**HEADING), 100)
    seed = bridge.seed(102)
    assert (seed.measured_s, seed.base.yaw_rad, seed.covariance[35]) == (
        100,
        pytest.approx(1),
        0.01,
    )


@pytest.mark.parametrize(
    ("floor", "changes", "now_s", "cause"),
    [
        ("2", {"status": "degraded", "reason": "few APs"}, 100, "degraded: few APs"),
        ("2", {"status": "no_fix"}, 100, "no_fix"),
        ("2", {}, 106, "silent"),
        ("2", {"time_s": 90, "pose_time_s": 100}, 100, "reading is 10.0 s old"),
        ("2", {"x_m": None}, 100, "no positions"),
        ("2", {"floor": "3"}, 100, 'floor is "3", but map_floor is "2"'),
        ("2", {"floor": None}, 100, "floor is null"),
        ("2", {"building": "B"}, 100, "set map_building"),
        (None, {}, 100, "set map_floor"),
    ],
)
def test_a_seed_is_refused_with_the_reason(floor, changes, now_s, cause):
    bridge = on_floor(floor)
    bridge.accept(line(), 100)
    bridge.accept(line(**changes), 100)
    with pytest.raises(Refusal, match=cause):
        bridge.seed(now_s)


def test_a_floors_file_of_one_entry_says_which_map_is_loaded():
    bridge = RosBridge({(None, "2"): FloorFrame(10)})
    bridge.accept(line(), 100)
    assert bridge.seed(100).base.x_m == 11
    bridge.map_labels["floor"] = "3"
    with pytest.raises(Refusal):
        bridge.seed(100)


def test_what_is_withheld_is_counted_by_its_cause():
    bridge, degraded = on_floor("2"), line(status="degraded", code="few_aps")
    for text in line(), line(), degraded, degraded, line(floor="3"), line(time_s=9), b"?":
        bridge.accept(text, 100)
    bridge.accept(line(), 106)  # a slow radio's last fix, which was published
    counts = {name: int(value) for name, value in bridge.diagnostic_values() if "withheld" in name}
    causes = {"few_aps": 2, "another_map": 1, "too_old": 1, "bad_line": 1}
    assert counts == dict({"withheld_" + c: n for c, n in causes.items()}, fixes_withheld=5)


def settings(**given):
    return Settings(dict({name: default for name, default, _ in SETTINGS}, **given))


def test_the_localizers_command():
    made = settings(site="my site", command="sudo w", locate_args="--replay 'a b'", odometry="o")
    assert made.command == ["sudo", "w", "locate", "my site", "--replay", "a b", "--odometry", "-"]
    assert made.bridge.ros_on_log_clock and not settings().command


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"odometry": "/odom"}, "odometry needs site"),
        ({"publish_tf": True}, "publish_tf needs odometry"),
        ({"publish_tf": "no"}, "neither true nor false"),
        ({"antenna_x_m": math.nan}, "antenna_x_m is not a finite number"),
        ({"antenna_y_m": 250}, "within 100 m"),
        ({"map_floor": 1.5}, "map_floor is not text"),
        ({"max_age_s": 0}, "max_age_s must be above 0"),
    ],
)
def test_bad_settings_are_refused(given, cause):
    with pytest.raises(ValueError, match=cause):
        settings(**given)
