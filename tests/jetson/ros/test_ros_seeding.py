"""Relocalizing and known poses, with a real localizer on a virtual clock and without ROS."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson.ros.bridge import ERROR, Refusal, RosBridge
from jetson.ros.floor_frames import FloorFrame
from jetson.ros.geometry import diagonal_cover
from jetson.ros.seeding import Seeding
from jetson.ros.wheels import Wheels
from tests.jetson.ros.test_ros_bridge import line
from tests.jetson.ros.test_ros_robot import ANGLES, HEADING, METRES, on_floor
from tests.support import new_localizer
from tests.yard import INTERVAL_S, path_m, ranges, wheels

WAIT_S = 20


@pytest.mark.parametrize("own", [True, False], ids=["own localizer", "piped"])
@pytest.mark.parametrize("silent_s", [0, 3, 12])
def test_a_robot_that_was_carried_is_never_seeded_at_its_old_place(yard, silent_s, own):
    driven_m, carried_at = path_m([0, 20]), len(path_m([0, 20])) + 8
    still_m = np.append(driven_m, [driven_m[-1]] * 130)
    true_m = np.where(np.arange(len(still_m)) < carried_at, still_m, still_m + 20)
    for called_at in range(carried_at - 6, carried_at + 20, 6):
        localizer, bridge, seeds, answers = new_localizer(yard), RosBridge(), [], []
        seeding = Seeding(bridge, WAIT_S, seeds.append)
        for at, (motion, scan) in enumerate(zip(wheels(still_m), ranges(true_m))):
            if at == called_at:
                seeding.begin(lambda *given, to=answers: to.append(given), scan.time_s)
                if own:
                    localizer.relocate(None, scan.time_s)
            heard = not 0 <= at - carried_at < silent_s / INTERVAL_S
            fix = localizer.update([motion, scan] if heard else [motion], scan.time_s)
            bridge.accept(fix.to_json().encode(), scan.time_s)
            seeding.advance(scan.time_s)
            if answers:
                break
        ((success, text),), (seed,) = answers, seeds
        assert success and abs(complex(seed.base.x_m, seed.base.y_m) - true_m[-1]) < 3, text


def answer_to(lines, bridge):
    """A call at 100 s, and then a line each second."""
    answers = []
    seeding = Seeding(bridge, WAIT_S, lambda pose: None)
    seeding.begin(lambda *given: answers.append(given), 100)
    for now_s in itertools.takewhile(lambda _: not answers, itertools.count(100)):
        bridge.accept(lines(now_s), now_s)
        seeding.advance(now_s)
    return (now_s - 100, *answers[0])


@pytest.mark.parametrize("replay", [False, True])
@pytest.mark.parametrize(
    ("read_s", "status", "waited_s", "text"),
    [
        (lambda now_s: now_s, lambda now_s: "ok", 4, "published"),
        (lambda now_s: now_s - now_s % 4, lambda now_s: "ok", 12, "published"),
        (lambda now_s: 99.5, lambda now_s: "ok", WAIT_S, "(relocalize_s), the newest Wi-Fi"),
        (lambda now_s: now_s, lambda now_s: "degraded", WAIT_S, "the fix is degraded"),
        (lambda now_s: now_s, lambda now_s: "ok" if now_s % 3 else "degraded", WAIT_S, "too few"),
    ],
)
def test_a_call_waits_for_three_ok_scans_in_a_row(read_s, status, waited_s, text, replay):
    def lines(now_s):
        time_s = read_s(now_s)
        return line(time_s=time_s - 50 * replay, age_s=now_s - time_s, status=status(now_s + 2))

    found = answer_to(lines, on_floor("2", replay=replay))
    assert found[:2] == (waited_s, text == "published") and text in found[2]


@pytest.mark.parametrize("replay", [False, True])
def test_a_fix_that_was_in_the_pipe_does_not_undo_a_known_pose(replay):
    bridge = RosBridge(replay=replay)
    assert bridge.accept(line(pose_time_s=100.3), 100.4)
    bridge.note_relocation(100.4)
    assert not bridge.accept(line(pose_time_s=100.5, age_s=0.5), 100.6)
    assert bridge.accept(line(time_s=100.7, age_s=0), 100.8)


def test_calls_are_answered_when_the_node_ends():
    seeding, answers = Seeding(RosBridge(), WAIT_S, None), []
    for _ in range(2):
        seeding.begin(lambda *given: answers.append(given), 100)
        seeding.close("ended")
    assert answers == [(False, "ended")] * 2


@pytest.mark.parametrize("replay", [False, True])
def test_poses_and_the_transform_end_max_age_after_the_last_reading(replay):
    bridge, placed, poses_s, links_s = RosBridge(replay=replay), Wheels((0, 0), 5), [], []
    for now_s in range(100, 112):
        placed.add(now_s, (0, 0, 0), False)
        fix = dict(HEADING, pose_time_s=now_s, age_s=now_s - 100, latency_ms=0)
        pose = bridge.accept(line(**fix), now_s)
        if pose:
            placed.place(pose)
        poses_s += [now_s] * bool(pose)
        links_s += [now_s] * bool(placed.odom_in_map(now_s))
    assert poses_s == links_s == list(range(100, 106))
    assert "over max_age_s" in bridge.health(111)[1]


@pytest.mark.parametrize(
    ("told", "floors"), [(None, set()), ("1", {"1"}), ("2", {"2"}), ("*", {"1", "2"})]
)
def test_a_lift_ride_puts_no_pose_in_a_map_that_may_be_wrong(office, office_walk, told, floors):
    localizer, bridge, published = new_localizer(office), on_floor(told), set()
    for scan in office_walk:
        fix = localizer.update([scan], scan.time_s)
        if bridge.accept(fix.to_json().encode(), scan.time_s):
            published.add(fix.floor)
    assert published == floors
    if told is None:
        cause = 'the fix\'s floor is "2"; set map_floor to say which map is loaded'
        assert bridge.health(scan.time_s) == (ERROR, cause)


def test_a_site_of_one_floor_needs_no_map_floor(localizer, walk):
    bridge = RosBridge()
    for scan in walk[:10]:
        pose = bridge.accept(localizer.update([scan], scan.time_s).to_json().encode(), scan.time_s)
    assert pose and bridge.seed(scan.time_s)


@given(st.integers(0, 1000))
def test_a_seeds_covariance_is_diagonal_and_covers_the_poses(seed):
    root = np.random.RandomState(seed).randn(6, 6) * [0.1, 1, 1e3, 1e3, 1e3, 0.01]
    covariance = root.T @ root
    cover = np.reshape(diagonal_cover(covariance.ravel().tolist()), (6, 6))
    assert np.count_nonzero(cover) == np.count_nonzero(np.diag(cover) > 0) == 6
    assert np.linalg.eigvals(np.linalg.solve(cover, covariance)).real.max() <= 1 + 1e-9


def test_a_seed_has_no_negative_element():
    bridge = on_floor("2", antenna_m=(0.5, 0.3))
    assert min(bridge.accept(line(cov_m2=(4, -0.5, 1), **HEADING), 100).covariance) < 0
    assert min(bridge.seed(100).covariance) == 0


@given(ANGLES, ANGLES, METRES, METRES, st.booleans())
def test_a_known_pose_comes_back_as_it_was_given(yaw_rad, survey_rad, ahead_m, left_m, mirror):
    frames = {(None, "1"): FloorFrame(), (None, "2"): FloorFrame(5, 6, survey_rad * 57, mirror)}
    bridge = on_floor("2", frames=frames, antenna_m=(ahead_m, left_m))
    hint = bridge.hint((3, 4, yaw_rad), [0.25] * 35 + [0.07])
    assert (hint.pop("deviation_m"), hint["floor"]) == (0.5, "2")
    pose = bridge.accept(line(**dict(HEADING, **hint)), 100)
    assert [pose.base.x_m, pose.base.y_m, math.cos(pose.base.yaw_rad - yaw_rad)] == pytest.approx(
        [3, 4, 1]
    )
    assert bridge.hint((3, 4, yaw_rad), [10] * 36)["heading_rad"] is None
    with pytest.raises(Refusal, match="set map_floor"):
        RosBridge(frames).hint((3, 4, yaw_rad), [0] * 36)
