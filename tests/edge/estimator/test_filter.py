"""The filter alone, with a sensor that is simple enough to have an exact answer."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.bundle.ground import FloorGround, Ground
from edge.estimator.filter import ParticleFilter
from edge.estimator.motion_model import Control, MotionModel
from edge.estimator.parameters import DEFAULTS
from edge.estimator.particles import Noise, jittered
from edge.estimator.sensor_model import LogLikelihood, Proposal, SensorModel, Tempering

CLOCK_S = itertools.count()
NOW = Control(0.0)
WANDER_M2_S, ERROR_M2 = 0.5, 1.0
RANDOM_WALK = DEFAULTS._replace(particles=8000, speed_m_s=0.0, wander_m2_s=WANDER_M2_S)


class Gaussian(SensorModel):
    jump_cost = 3.0

    def __init__(self, place_m, floor=0):
        self.place_m, self.floor = place_m, floor

    def propose(self, count, noise):
        places_m = self.place_m + ERROR_M2**0.5 * noise.normal(count)
        return Proposal(np.full(count, self.floor), places_m)

    def weigh(self, floor, place_m, recent):
        self.scans_s = {next(CLOCK_S)}  # each weighing is of a new scan
        found = -(abs(place_m - self.place_m) ** 2) / ERROR_M2 / 2 - 50 * (floor != self.floor)
        return LogLikelihood(found, found)

    def residuals(self, place_m):
        return None


def started(sensor, parameters=RANDOM_WALK):
    motion = MotionModel(parameters, [None, None])
    return ParticleFilter(parameters, motion, Ground({}, 2), False, sensor, NOW)


def estimate_of(found, within_m=3):
    return found.estimate(found.cluster(None, within_m), NOW, 0, 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_gaussian_case_has_kalman_s_posterior(seed):
    rng, within_m = np.random.RandomState(seed), 1.5
    true_m = (WANDER_M2_S**0.5 * rng.standard_normal(80).view(complex)).cumsum()
    seen_m = true_m + ERROR_M2**0.5 * rng.standard_normal(80).view(complex)
    found, mean_m, variance_m2 = started(Gaussian(seen_m[0])), seen_m[0], ERROR_M2
    errors = []
    for place_m in seen_m[1:]:
        found.move(Control(1.0))
        found.weigh(Gaussian(place_m), NOW)
        gain = (variance_m2 + WANDER_M2_S) / (variance_m2 + WANDER_M2_S + ERROR_M2)
        mean_m, variance_m2 = mean_m + gain * (place_m - mean_m), gain * ERROR_M2

        estimate = estimate_of(found, within_m)
        (xx_m2, xy_m2, yy_m2), off_m = estimate.cov_m2, estimate.place_m - mean_m
        inside = 1 - np.exp(-(within_m**2) / variance_m2 / 2)
        # Each error, over its deviation for one sample, and times the root of the samples.
        errors.append(
            np.divide(
                [
                    off_m.real,
                    off_m.imag,
                    xx_m2 - variance_m2,
                    yy_m2 - variance_m2,
                    xy_m2,
                    estimate.probability - inside,
                ],
                [variance_m2**0.5] * 2
                + [2**0.5 * variance_m2] * 2
                + [variance_m2, (inside - inside**2) ** 0.5],
            )
            / found.weight.dot(found.weight) ** 0.5
        )
        found.resample(estimate, within_m)
    # Earlier steps about double one step's variance, which makes each median 0.95. A median of 39
    # varies by 0.18, and this allows four times that.
    assert np.median(np.abs(errors), axis=0).max() < 0.95 + 4 * 0.18


@pytest.mark.parametrize("elsewhere", [Gaussian(30), Gaussian(0, floor=1)])
def test_one_wild_scan_raises_doubt_and_a_second_is_followed(elsewhere):
    found = started(Gaussian(0), DEFAULTS)
    found.weigh_and_check(elsewhere, NOW, 0.2)
    first = estimate_of(found)
    assert first.floor == 0 and abs(first.place_m) < 5 and first.probability < 0.9
    found.weigh_and_check(elsewhere, NOW, 0.2)
    second = estimate_of(found)
    assert second.floor == elsewhere.floor and abs(second.place_m - elsewhere.place_m) < 1


@given(st.integers(1, 50))
def test_a_few_particles_on_a_wild_scan_s_floor_do_not_change_the_floor(strays):
    found = started(Gaussian(0), DEFAULTS)
    found.particles.floor[:strays] = 1
    found.weigh_and_check(Gaussian(0, floor=1), NOW, 30.0)
    after = estimate_of(found)
    assert after.floor == 0 and after.floor_probability < 0.9


def test_a_sensor_of_one_floor_leaves_each_floor_its_probability():
    found, ranges = started(Gaussian(0), DEFAULTS), Gaussian(2)
    found.weigh_and_check(Gaussian(0, floor=1), NOW, 0.2)
    before, ranges.only_floor = estimate_of(found), 0
    found.weigh(ranges, NOW)
    after = estimate_of(found)
    assert after.floor_probability == pytest.approx(before.floor_probability) != 1
    assert after.place_m.real > before.place_m.real + 0.5


def test_the_ground_moves_no_weight_between_floors():
    far_off_paths = FloorGround(np.array([0.0, 0.0, 1.0]), np.full((1, 1, 2), 200, np.uint8))
    ground, motion = Ground({1: far_off_paths}, 2), MotionModel(DEFAULTS, [None, None])
    found = ParticleFilter(DEFAULTS, motion, ground, False, Gaussian(0), NOW)
    found.weigh_and_check(Gaussian(0, floor=1), NOW, 30.0)
    before = estimate_of(found).floor_probability
    for _ in range(30):
        found.move(Control(1.0, 1j, 1.0))
    assert estimate_of(found).floor_probability == pytest.approx(before) != 1


def test_no_shape_ever_changes():
    found, shape = started(Gaussian(0), DEFAULTS), (DEFAULTS.particles + DEFAULTS.candidates,)
    for place_m in 0, 1, 50, 50, 50:
        found.move(Control(1.0, 1j, 1.0))
        found.weigh_and_check(Gaussian(place_m), NOW, 1.0)
        found.resample(estimate_of(found), 3)
        assert {field.shape for field in (*found.particles, found.weight)} == {shape}


@given(st.floats(0.1, 0.9), st.integers(0, 99))
def test_jitter_parts_copies_and_keeps_the_cloud_s_moments(share, seed):
    cloud = np.random.RandomState(seed).multivariate_normal([5, 0], [[4, 1], [1, 1]], 50)
    copies = cloud.repeat(40, axis=0).T
    shaken = jittered(list(copies), share, Noise(seed))
    assert len(set(shaken[0])) == 2000 and shaken.mean(axis=1) == pytest.approx(copies.mean(axis=1))
    # Five times the sampling error of the largest variance, over 2,000 points.
    assert abs(np.cov(shaken) - np.cov(copies)).max() < 5 * np.var(copies[0]) * (2 / 2000) ** 0.5


@given(st.integers(1, 300))
def test_readings_at_one_place_add_bounded_evidence_and_travel_renews_it(count):
    tempering, ap = Tempering(2, power=0.6, discount=0.4, length_m=1.0), np.array([1])
    assert sum(tempering.take_powers(ap, 0.0)[0] for _ in range(count)) <= 0.6 / 0.4 + 1e-9
    assert tempering.take_powers(np.array([0, 1]), 20.0) == pytest.approx(0.6)


def test_the_noise_is_the_same_on_every_python_and_numpy():
    noise = Noise(0)
    assert (noise.normal(1)[0], noise.uniform(1)[0]) == pytest.approx(
        (0.50669676 - 1.38705711j, 0.94309280)
    )


def test_a_new_floor_that_has_every_particle_keeps_them():
    found = started(Gaussian(0), DEFAULTS)
    found.particles.floor[:] = 1
    found.weigh(Gaussian(0, floor=1), NOW)
    assert found.weight.sum() == pytest.approx(1)
