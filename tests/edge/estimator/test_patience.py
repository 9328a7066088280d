"""Tests over the whole floor become rare while all is well. A fault must not wait for the next."""

import itertools

import numpy as np
import pytest

from edge.constants import PATIENCE_S, RANGE_MAP_PERIODS_S
from edge.estimator.range_likelihood import RangeLikelihood
from tests.edge.estimator.damage import apart_m, fresh_fixes, laps, misread, swapped
from tests.support import follow, new_localizer

CALM_SCANS = 300


@pytest.fixture
def impatient(monkeypatch):
    def fixes(bundle, scans):
        with monkeypatch.context() as patch:
            patch.setattr("edge.estimator.patience.PATIENCE_S", (0.0, 0.0))
            return fresh_fixes(bundle, scans)

    return fixes


def test_a_clean_walk_needs_few_tests_for_the_same_fixes(room, walk, impatient, monkeypatch):
    tests, swaps, scans = [], RangeLikelihood.swaps, laps(walk, 3)
    eager = impatient(room, scans)
    monkeypatch.setattr(RangeLikelihood, "swaps", lambda *a: tests.append(1) or swaps(*a))
    fixes, walk_s = fresh_fixes(room, scans), scans[-1].time_s
    assert walk_s / PATIENCE_S[1] < len(tests) < walk_s / RANGE_MAP_PERIODS_S[0] / 3
    assert apart_m(fixes, eager).mean() < 0.03 and {fix.status for fix in fixes} == {"ok"}


@pytest.mark.parametrize("kind", ["moved", "swapped", "offset"])
def test_a_fault_after_a_long_calm_is_noticed_as_soon_as_ever(room, walk, impatient, kind):
    names = [ap.name for ap in room.aps]
    damages = {
        "moved": [lambda s, name=name: misread(s, 8, only=name) for name in names],
        "swapped": [
            lambda s, pair=pair: swapped(s, *pair) for pair in itertools.combinations(names, 2)
        ][::2],
        "offset": [lambda s, m=m: misread(s, m) for m in (-3, 3, 5)],
    }[kind]
    scans, unnoticed = laps(walk, 3), []
    for at, damage in enumerate(damages):
        start = CALM_SCANS + 9 * at
        damaged = scans[:start] + damage(scans[start : start + 40])
        both = fresh_fixes(room, damaged), impatient(room, damaged)
        unnoticed.append([sum(fix.status == "ok" for fix in fixes[start:]) for fixes in both])
    patient, eager = np.mean(unnoticed, axis=0)
    assert patient <= eager + 1 and eager < 25


def test_starting_over_forgets_the_calm(room, walk):
    localizer = new_localizer(room)
    first = follow(localizer, laps(walk))
    localizer.start_over()
    assert follow(localizer, laps(walk)) == first


def test_a_small_offset_is_still_learned(room, walk):
    localizer = new_localizer(room)
    follow(localizer, misread(laps(walk, 5), 0.45))
    assert localizer.offsets.trusted.range_offset_m == pytest.approx(0.45, abs=0.2)
