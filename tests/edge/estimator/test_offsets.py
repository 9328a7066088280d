import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.estimator.diagnosis import Diagnosis
from edge.estimator.estimate import Estimate
from edge.estimator.parameters import DEFAULTS
from edge.estimator.sensor_model import MeasuredOffsets, Offset, Residuals
from edge.logs.writer import LogWriter
from edge.profile import Profile, load_profile
from tests.edge.estimator.damage import (
    apart_m,
    by_rss,
    fresh_fixes,
    laps,
    misread,
    ok_share,
    standing,
)
from tests.support import follow, new_localizer, run


def taught(offsets_db, xs_m=range(0, 2000, 10), known_db=0.0):
    diagnosis = Diagnosis(DEFAULTS, Profile(0.0, known_db))
    for offset_db, x_m in zip(offsets_db, xs_m):
        shown = Offset(offset_db - diagnosis.applied.rss_offset_db, 3.0)
        fix = Estimate(0, 1.0, complex(x_m), (1.0, 0.0, 1.0), 1.0, None)
        diagnosis.add(Residuals({}, 3.0, MeasuredOffsets(levels=shown), 6.0), fix, 0.0)
    return diagnosis


@pytest.mark.parametrize(
    "offsets_db, known_db, trusted_db",
    [
        ([-8] * 2, 0, 0),
        ([-8] * 6, 0, -8),
        ([-8] * 6 + [25, -40, -8], 0, -8),
        ([1] * 9, 0, 0),
        ([-18] * 9, 0, 0),
        ([-18] * 9, -10, -18),
        ([-10] * 9, -10, -10),
        ([-8] * 99 + [6] * 16, 0, 6),
        ([-8] * 99 + [0] * 6, 0, 0),
    ],
)
def test_only_a_lasting_offset_of_a_device_s_size_is_trusted(offsets_db, known_db, trusted_db):
    profile = taught(offsets_db, known_db=known_db).trusted
    assert profile == pytest.approx((0, trusted_db), abs=0.5)


@given(st.lists(st.floats(0, 0.9), min_size=1), st.floats(-12, 12))
def test_one_place_proves_nothing_and_is_forgotten_at_the_next(xs_m, offset_db):
    diagnosis = taught([offset_db] * len(xs_m), xs_m)
    diagnosis.reset()
    assert diagnosis.applied == diagnosis.trusted == (0, 0)


@given(st.lists(st.floats(-60, 60), min_size=1, max_size=30))
def test_more_than_a_device_s_offset_is_never_applied(offsets_db):
    assert abs(taught(offsets_db).applied.rss_offset_db) <= 12


def test_an_odd_place_changes_no_fix_at_the_next(room, localizer, walk):
    odd = misread(misread(standing(walk, 10, 100), 2.5), 6, only=room.aps[0].name)
    follow(localizer, odd)
    localizer.reset()
    assert follow(localizer, standing(walk, 60, 40)) == fresh_fixes(room, standing(walk, 60, 40))


def test_the_survey_s_own_device_gets_no_offset(localizer, walk):
    assert ok_share(follow(localizer, laps(walk))) >= 0.97
    assert localizer.diagnosis.trusted == (0, 0)


def test_offsets_are_learned_on_the_way_and_outlast_a_reset(room, localizer, walk):
    clean, fixes = fresh_fixes(room, laps(walk)), follow(localizer, misread(laps(walk), 5, -10))
    assert (fixes[0].status, fixes[0].code) == ("degraded", "device_offset")
    assert fixes[-1].status == "ok" and apart_m(fixes, clean)[-40:].mean() < 0.4
    range_m, rss_db = localizer.diagnosis.trusted
    assert abs(range_m - 5) < 0.4 and abs(rss_db + 10) < 2
    localizer.reset()
    assert follow(localizer, misread(walk[:1], 5, -10))[0].status == "ok"


def test_a_profile_is_right_from_the_first_fix(room, walk):
    fixes = fresh_fixes(room, misread(laps(walk), 5, -10), profile=Profile(5, -10))
    assert apart_m(fixes, fresh_fixes(room, laps(walk))).max() < 0.01


def test_a_parked_robot_whose_ranges_fit_is_ok_though_its_levels_are_low(room, walk):
    shares = [
        ok_share(fresh_fixes(room, misread(standing(walk, at, 100), 0, -8)))
        for at in range(0, 70, 10)
    ]
    assert np.mean(shares) >= 0.97


def test_the_loss_through_a_floor_is_neither_learned_nor_applied(localizer, walk):
    for scans in misread(laps(walk), 0.8, -16), by_rss(laps(walk), -16):
        localizer.reset()
        assert ok_share(follow(localizer, scans)) <= 0.05
    localizer.reset()
    assert ok_share(follow(localizer, laps(walk))) >= 0.97


def test_a_deaf_device_s_rssi_fixes_are_ok_once_it_has_crossed_the_site(localizer, walk):
    assert any(fix.code == "device_offset" for fix in follow(localizer, by_rss(walk, -8)))
    localizer.reset()
    assert ok_share(follow(localizer, by_rss(walk, -8))) >= 0.9


def test_faint_signals_at_one_spot_are_not_taken_for_a_device_s_offset(room, walk):
    """Just outside the area looks the same."""
    assert ok_share(fresh_fixes(room, by_rss(standing(walk, 40, 100), -10))) <= 0.05


@pytest.mark.parametrize("offset_db", [-9, 9])
def test_an_rss_offset_is_learned_from_rss_alone_and_outlasts_a_reset(room, walk, offset_db):
    localizer = new_localizer(room)
    follow(localizer, by_rss(laps(walk), offset_db))
    localizer.reset()
    assert follow(localizer, by_rss(walk[:1], offset_db))[0].status == "ok"
    # Along one route, the survey's own device differs from the map by a decibel or two.
    assert localizer.diagnosis.trusted == pytest.approx((0, offset_db), abs=2.5)


def test_locate_saves_what_it_learned_as_a_profile(trained, walk, tmp_path):
    log, profile = tmp_path / "log.csv", tmp_path / "profile.json"
    with LogWriter(str(log), sync=False) as writer:
        for scan in misread(laps(walk), 3, -7):
            writer.write(scan, {})
    locate = ["locate", trained / "room.wifiloc", "--replay", log, "--fast"]
    first = json.loads(run(*locate, "--save-profile", profile).splitlines()[0])
    range_m, rss_db = load_profile(str(profile))
    assert abs(range_m - 3) < 0.4 and abs(rss_db + 7) < 2
    again = json.loads(run(*locate, "--profile", profile).splitlines()[0])
    assert (first["status"], again["status"]) == ("degraded", "ok")
