"""Steps and heading, from simulated sensors."""

import math

import numpy as np
import pytest

from edge.motion.heading import wrapped
from edge.motion.pedometer import Pedometer
from edge.motion.samples import ACCELEROMETER, GAME_ROTATION_VECTOR, GYROSCOPE, ROTATION_VECTOR
from edge.scan import ENU
from tests.edge.motion.walker import STEP_HZ, USUAL, left_turn, sensed


def way(poses):
    return np.array([complex(pose.x_m, pose.y_m) for pose in poses])


def walked_m(samples):
    return np.abs(np.diff(way(Pedometer().add(samples)))).sum()


def test_each_step_gives_one_pose_a_stride_further():
    poses = Pedometer().add(sensed(20))[3:]
    assert np.diff([pose.time_s for pose in poses]) == pytest.approx(1 / STEP_HZ, abs=0.03)
    assert np.diff(way(poses)) == pytest.approx(0.7, abs=0.06)
    assert {pose.frame for pose in poses} == {ENU}


@pytest.mark.parametrize("seed", range(12))
def test_the_way_is_the_same_at_any_rate_tilt_and_direction(seed):
    rng = np.random.default_rng(seed)
    yaw_rad, pitch_rad = rng.uniform(-np.pi, np.pi), [0, 0.8, np.pi / 2][seed % 3]
    options = {"pitch_rad": pitch_rad, "rate_hz": [20, 50, 100, 200][seed % 4], "seed": seed}
    last = Pedometer().add(sensed(20, lambda t: yaw_rad + left_turn(t), **options))[-1]
    usual = way(Pedometer().add(sensed(20, left_turn)))[-1]
    assert abs(way([last])[0] - usual * np.exp(1j * yaw_rad)) < 0.8
    assert wrapped(last.yaw_rad - yaw_rad) == pytest.approx(np.pi / 2, abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_batches_make_no_difference(seed):
    samples, pedometer = sensed(15, left_turn, seed=seed), Pedometer()
    cuts = [0, *sorted(np.random.default_rng(seed).integers(0, len(samples), 60)), len(samples)]
    batched = [pose for a, b in zip(cuts, cuts[1:]) for pose in pedometer.add(samples[a:b])]
    assert len(batched) > 20 and batched == Pedometer().add(samples)


@pytest.mark.parametrize(
    "sensors, frame",
    [
        ([GYROSCOPE], None),
        ([GAME_ROTATION_VECTOR], None),
        ([GYROSCOPE, GAME_ROTATION_VECTOR], None),
        ([ROTATION_VECTOR], ENU),
        ([ROTATION_VECTOR, GAME_ROTATION_VECTOR, GYROSCOPE], ENU),
    ],
)
def test_any_sensor_of_turns_will_do(sensors, frame):
    poses = Pedometer().add(sensed(20, left_turn, sensors=[ACCELEROMETER, *sensors]))
    moves = np.diff(way(poses))
    assert np.angle(moves[-1] / moves[5]) == pytest.approx(np.pi / 2, abs=0.05)
    assert {pose.frame for pose in poses} == {frame}


@pytest.mark.parametrize("sensors", [USUAL[:1], USUAL[1:]])
def test_no_motion_is_made_up_without_both_steps_and_turns(sensors):
    assert Pedometer().add(sensed(5, sensors=sensors)) == []


def test_passing_steel_barely_bends_the_heading():
    poses = Pedometer().add(sensed(40, steel_rad=lambda t: 1.0 * (abs(t - 25) < 1.5)))
    assert max(abs(pose.yaw_rad) for pose in poses) < 0.16


def test_standing_gives_the_same_pose_twice_a_second():
    poses = Pedometer().add(sensed(10, bounce=lambda t: 0 * t))
    assert len(poses) >= 18 and not way(poses).any()


@pytest.mark.parametrize(
    "hz, up, across", [(3.5, 10, 0), (5, 25, 5), (2, 0, 12), (2, 3, 10), (2.5, 22, 0)]
)
def test_a_shaken_phone_goes_nowhere(hz, up, across):
    def wave(size):
        return lambda t: size * np.sin(2 * np.pi * hz * t)

    assert walked_m(sensed(20, bounce=wave(up), sideways=wave(across))) < 1.5


@pytest.mark.parametrize("seed", range(5))
def test_nor_does_one_that_is_shaken_unevenly(seed):
    rng = np.random.default_rng(seed)

    def shaking(t):
        return 6 * np.sin(np.outer(t, rng.uniform(15, 35, 5)) + rng.uniform(0, 6, 5)).sum(axis=1)

    assert walked_m(sensed(20, bounce=shaking, sideways=shaking)) < 0.2 * walked_m(sensed(20))


def test_turning_on_the_spot_goes_almost_nowhere():
    samples = sensed(8, lambda t: 2 * t, bounce=lambda t: 1.5 * np.sin(10 * t))
    assert walked_m(samples) < 1


def test_a_gap_gives_no_poses_and_the_compass_finds_the_turn_in_it():
    poses = Pedometer().add(s for s in sensed(20, left_turn) if not 9 < s.time_s < 12)
    assert not [pose for pose in poses if 9 < pose.time_s < 12]
    assert next(p.yaw_rad for p in poses if p.time_s > 12) == pytest.approx(np.pi / 2, abs=0.05)
    assert np.abs(np.diff(way(poses))).max() < 1


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e30])
@pytest.mark.parametrize("at", [600, 601, 602])
def test_a_wild_sample_costs_two_steps_at_most(bad, at):
    samples = sensed(10)
    clean = way(Pedometer().add(samples))[-1]
    for wild in samples[at]._replace(values=[bad, 0, 0]), samples[at]._replace(time_s=bad):
        poses = Pedometer().add([*samples[:at], wild, *samples[at + 1 :]])
        assert abs(way(poses)[-1] - clean) < 1.5 and poses[-1].time_s < 10
