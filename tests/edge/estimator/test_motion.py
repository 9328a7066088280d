"""Simulated odometry, made from the walk's true path."""

import cmath
import math

import numpy as np
import pytest

from edge.estimator.parameters import DEFAULTS
from edge.logs.reader import read_labelled
from edge.scan import ENU, Motion, retimed
from tests.edge.estimator.damage import by_rss, errors_m, laps, paced, standing
from tests.support import new_localizer

ROTATION_RAD = 2.0  # from the odometry's frame to the room's


@pytest.fixture(scope="module")
def path_m(trained):
    """Two laps, as complex numbers."""
    places = {r.time_s: complex(*p[:2]) for p, r in read_labelled(str(trained / "room_walk.csv"))}
    there = [places[time_s] for time_s in sorted(places)]
    return np.array((there + there[-2:0:-1]) * 2)


def odometry(path_m, rotation_rad=ROTATION_RAD, frame=None):
    poses_m = 1.02 * (path_m - path_m[0]) * cmath.exp(-1j * rotation_rad)
    yaws_rad = np.angle(np.gradient(poses_m) + 1e-9)
    rows = enumerate(zip(poses_m.tolist(), yaws_rad.tolist()))
    return [Motion(round(0.2 * at, 3), m.real, m.imag, rad, frame) for at, (m, rad) in rows]


def follow(bundle, scans, motions, every=1, seed=0):
    """A fix for each tick of 0.2 s. None stands for no motion at that tick."""
    localizer, fixes = new_localizer(bundle, parameters=DEFAULTS._replace(seed=seed)), []
    for at, (scan, motion) in enumerate(zip(scans, motions)):
        events = [motion] * bool(motion) + [scan] * bool(scan and at % every == 0)
        fixes.append(localizer.update(events, round(0.2 * at, 3)))
    return fixes


def with_compass(bundle):
    return type(bundle)(dict(bundle.manifest, east_rad=[0.0] * len(bundle.floors)), bundle.files)


@pytest.mark.parametrize("ranges, every, gain", [(True, 1, 0.85), (False, 10, 0.6)])
def test_motion_lowers_the_error_and_shows_the_heading(room, walk, path_m, ranges, every, gain):
    scans = laps(walk, 2) if ranges else by_rss(laps(walk, 2))
    alone, led = (follow(room, scans, m, every)[100:] for m in ([None] * 999, odometry(path_m)))
    assert errors_m(led, path_m[100:]).mean() < gain * errors_m(alone, path_m[100:]).mean()
    assert {(fix.motion, fix.heading_rad) for fix in alone} == {(None, None)}
    # It is the verdict of most of the particles, which one wild burst can turn for a tick.
    verdicts = [fix.motion for fix in led]
    assert all("used" in pair for pair in zip(verdicts, verdicts[1:]))
    assert [fix.pose_time_s for fix in led] == [motion.time_s for motion in odometry(path_m)[100:]]
    turns = [
        cmath.exp(1j * (f.heading_rad - m.yaw_rad))
        for f, m in zip(led, odometry(path_m, 0)[100:])
        if f.heading_rad
    ]
    assert len(turns) > 0.9 * len(led) and np.median(np.abs(np.angle(turns))) < math.radians(10)


def test_no_heading_is_claimed_before_motion_has_shown_it(room, walk, path_m):
    fixes = follow(room, standing(walk, 0, 200), odometry(np.zeros(200, complex)))
    assert {(fix.motion, fix.heading_rad) for fix in fixes} == {("used", None)}


def test_a_compass_carries_the_very_first_scan(room, walk, path_m):
    fixes = follow(with_compass(room), by_rss(laps(walk))[:70], odometry(path_m, 0, ENU), 150)
    assert errors_m(fixes, path_m).max() < 2.5 and (fixes[-1].time_s, fixes[-1].age_s) == (0, 13.8)


def test_a_sweep_that_arrives_late_is_applied_where_it_was_measured(room, walk, path_m):
    scans, motions = by_rss(laps(walk, 2)), odometry(path_m)
    prompt_m, late_m = (
        errors_m(follow(room, [None] * ticks + scans, motions, 10)[100:], path_m[100:]).mean()
        for ticks in (0, 20)
    )
    # It is 4 s late, which is over 4 m. The map's own error differs between training seeds.
    assert late_m < prompt_m + 0.4


@pytest.mark.parametrize("ranges", [True, False])
def test_a_still_receiver_gains_no_false_confidence(room, walk, ranges):
    scans = standing(walk, 30, 1500)
    fixes = follow(room, scans if ranges else by_rss(scans), odometry(np.zeros(1500, complex)))
    assert sum(fixes[-1].cov_m2[::2]) > 0.8 * sum(fixes[20].cov_m2[::2])


def test_motion_carries_a_stale_fix_for_a_while_and_not_for_ever(room, walk, path_m):
    motions = odometry(np.concatenate([path_m, path_m]))
    fixes = follow(room, laps(walk)[:150] + [None] * 400, motions)[150:]
    statuses = [fix.status for fix in fixes]
    assert statuses[:25] == ["ok"] * 4 + ["stale"] * 21 and set(statuses[205:]) == {"no_fix"}
    assert errors_m(fixes[:25], path_m[150:]).max() < 1


@pytest.mark.parametrize("factor", [-1, 1j, 0], ids=["backwards", "sideways", "on a cart"])
def test_a_phone_that_does_not_point_where_it_goes_is_not_ok_and_wrong(room, walk, path_m, factor):
    motions = odometry(factor * path_m, 0, ENU)
    fixes = follow(with_compass(room), by_rss(laps(walk, 2)), motions, 150)
    # Backwards, the error is twice the distance. It passes 10 m before a tenth of the belief does.
    wrong = errors_m(fixes, path_m) > (15 if factor == -1 else 11)
    assert wrong.any() and not any(wrong & [fix.status == "ok" for fix in fixes])


def test_a_compass_that_has_been_borne_out_keeps_a_slow_radio_s_fix_ok(room, walk, path_m):
    scans = by_rss(laps(walk, 2))
    fixes = follow(with_compass(room), scans, odometry(path_m, 0, ENU), 50)[150:]
    assert np.mean([fix.status == "ok" for fix in fixes]) > 0.9


START = 110  # ticks of sound motion before each fault


def reset(motions, path_m):
    return motions[:START] + [
        m._replace(time_s=t.time_s) for m, t in zip(odometry(path_m[START:], 0.5), motions[START:])
    ]


def jump(motions, path_m):
    return motions[:START] + [m._replace(x_m=m.x_m + 1.5) for m in motions[START:]]


def slip(motions, path_m):
    """The wheels turn at full speed for 6 s more than the robot moves. A shaken phone is alike."""
    extra_m = 0.25 * np.clip(np.arange(len(path_m)) - START, 0, 30)
    return odometry(path_m + 1j * extra_m)


def stuck(motions, path_m):
    return [motions[min(at, START)]._replace(time_s=m.time_s) for at, m in enumerate(motions)]


def stop(motions, path_m):
    return motions[:START] + [None] * len(motions)


def compass(motions, path_m):
    return odometry(path_m, math.pi / 2, ENU)


def nonsense(motions, path_m):
    wild = [math.nan, math.inf, 1e300, -5.0]
    return [m._replace(x_m=wild[at % 4]) if at >= START else m for at, m in enumerate(motions)]


RADIOS = pytest.mark.parametrize(
    "ranges, every, far_m", [(True, 1, 3), (True, 5, 3), (False, 5, 6)]
)


def check_harmless(bundle, scans, motions, path_m, every, far_m, ends=START):
    """Returns one run's fixes. Three are pooled, since one's error varies by a quarter."""
    led, alone = (
        [follow(bundle, scans, given, every, seed) for seed in range(3)]
        for given in (motions, [None] * 999)
    )
    wrong_m, usual_m = (np.array([errors_m(one, path_m) for one in runs]) for runs in (led, alone))
    assert np.mean((wrong_m > far_m) & [[fix.status == "ok" for fix in one] for one in led]) < 0.02
    after = ends + 10 * every
    assert wrong_m[:, after:].mean() < 1.2 * usual_m[:, after:].mean()
    return led[0]


@RADIOS
@pytest.mark.parametrize("fault", [reset, jump, slip, stuck, stop, compass, nonsense])
def test_bad_motion_does_no_harm(room, walk, path_m, fault, ranges, every, far_m):
    scans, bundle = laps(walk, 2) if ranges else by_rss(laps(walk, 2)), with_compass(room)
    motions = fault(odometry(path_m), path_m)
    led = check_harmless(bundle, scans, motions, path_m, every, far_m)
    if fault in (reset, stuck, stop, nonsense):
        assert ("stopped" if fault is stop else "rejected") in {fix.motion for fix in led}


@RADIOS
def test_a_kidnapped_robot_is_found_again(room, walk, path_m, ranges, every, far_m):
    kept = np.r_[:70, 140 : len(path_m)]
    scans = paced([laps(walk, 2)[at] for at in kept])
    steps_m = np.diff(path_m, prepend=path_m[0])[kept]
    motions = odometry(np.cumsum(steps_m * np.where(kept > 70, 1j, 1)))
    scans = scans if ranges else by_rss(scans)
    check_harmless(room, scans, motions, path_m[kept], every, far_m, 70)


@RADIOS
def test_a_lift_changes_the_floor_though_the_wheels_stand(
    office, office_walk, path_m, ranges, every, far_m
):
    half = len(office_walk) // 2
    path_m = np.r_[path_m[:half], path_m[half - 1 :: -1]]
    scans = [retimed(scan, round(scan.time_s, 3)) for scan in office_walk]
    scans = scans if ranges else by_rss(scans)
    led = check_harmless(office, scans, odometry(path_m), path_m, every, far_m, half)
    assert {fix.floor for fix in led[half + 3 * every :]} == {"2"}


@pytest.mark.parametrize("driven", [0, 35])
def test_wheels_that_stand_keep_no_fix_ok_however_far_they_drove(room, walk, path_m, driven):
    motions = odometry(path_m[np.minimum(np.arange(451), 300 + driven)], 0, ENU)
    scans = by_rss(laps(walk, 2))[:301] + [None] * 150
    fixes = follow(with_compass(room), scans, motions, 50)[300 + driven :]
    assert fixes[0].status == "ok" and "ok" not in {fix.status for fix in fixes[50:]}
