import itertools

import numpy as np
import pytest

from tests.edge.estimator.damage import (
    apart_m,
    by_rss,
    each_reading,
    fresh_fixes,
    laps,
    misread,
    swapped,
)
from tests.support import follow


def share_naming(fixes, *names):
    return np.mean([all(name in (fix.reason or "") for name in names) for fix in fixes])


@pytest.mark.parametrize("ap", range(6))
def test_one_faulty_ap_is_named_and_left_out(room, walk, ap):
    name = room.aps[ap].name
    fixes = fresh_fixes(room, misread(laps(walk), 8, only=name))
    assert share_naming(fixes, name) > 0.8 and np.mean([fix.aps < 6 for fix in fixes]) > 0.8
    assert apart_m(fixes, fresh_fixes(room, laps(walk))).mean() < 0.8


def test_two_faulty_aps_are_both_named(room, walk):
    one, other = room.aps[0].name, room.aps[5].name
    fixes = fresh_fixes(room, misread(misread(laps(walk), 8, only=one), 12, only=other))
    assert share_naming(fixes, one, other) > 0.8
    assert apart_m(fixes, fresh_fixes(room, laps(walk))).mean() < 1.2


def test_swapped_aps_give_hardly_a_confident_wrong_fix(room, walk):
    clean, bad = fresh_fixes(room, walk), []
    for names in itertools.combinations([ap.name for ap in room.aps], 2):
        fixes = fresh_fixes(room, swapped(walk, *names))
        bad.append(np.mean((apart_m(fixes, clean) > 3) & [fix.status == "ok" for fix in fixes]))
    # The walk runs along the room's axis of symmetry, where some swaps fit a mirror image.
    assert np.mean(bad) < 0.015 and max(bad) < 0.08


def test_an_ap_that_is_put_right_is_let_back_in(room, localizer, walk):
    scans = laps(walk)
    fixes = follow(localizer, misread(scans[:40], 8, only=room.aps[1].name) + scans[40:])
    assert fixes[39].code == "faulty_ap" and {fix.status for fix in fixes[70:]} == {"ok"}


def test_an_ap_that_was_moved_next_to_the_receiver_is_named_from_rss_alone(office, office_walk):
    name = office.aps[-1].name
    scans = each_reading(
        by_rss(office_walk[:40]), lambda r: r._replace(rss_dbm=-35.0) if r.bssid == name else r
    )
    heard = [any(r.bssid == name for r in scan.readings) for scan in scans]
    fixes = list(itertools.compress(fresh_fixes(office, scans), heard))[4:]  # one may be wild
    assert share_naming(fixes, name) > 0.8 and {fix.floor for fix in fixes} == {"1"}


def test_the_covariance_grows_when_aps_are_lost(room, walk):
    def size_m2(alive):
        names = {ap.name for ap in room.aps[:alive]}
        fixes = fresh_fixes(room, each_reading(walk, lambda r: r if r.bssid in names else None))
        return np.mean([fix.cov_m2[0] + fix.cov_m2[2] for fix in fixes if fix.cov_m2])

    assert size_m2(6) < size_m2(4) < size_m2(2)
