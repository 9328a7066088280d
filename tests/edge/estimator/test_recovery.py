"""No fault leaves a mark."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.estimator.diagnosis import Diagnosis
from edge.estimator.parameters import DEFAULTS
from edge.scan import Reading
from tests.edge.estimator.damage import (
    apart_m,
    by_rss,
    each_reading,
    fresh_fixes,
    laps,
    misread,
    ok_share,
    paced,
    standing,
    swapped,
)

RECOVERY_SCANS = 150  # 30 s of walking, as docs/architecture.md states
COMPARED_SCANS = 100
MAX_SPELLS, MAX_SPELL_SCANS = 4, 200
FAULTS_END = MAX_SPELLS * MAX_SPELL_SCANS  # in scans along the route
CLEAN_SEEDS = range(1, 9)
APS = st.integers(0, 5)


def noise(scans, names):
    rng = np.random.default_rng(0)
    readings = [
        [Reading(0, n, rng.uniform(-90, -35), rng.uniform(0, 30)) for n in names] for _ in scans
    ]
    return [scan._replace(readings=own) for scan, own in zip(scans, readings)]


FAULTS = st.one_of(
    st.builds(
        lambda m, db: lambda s, names: misread(s, m, db), st.floats(-3, 9), st.floats(-25, 12)
    ),
    st.builds(lambda ap, m: lambda s, names: misread(s, m, -m, names[ap]), APS, st.floats(2, 20)),
    st.builds(lambda a, b: lambda s, names: swapped(s, names[a], names[b]), APS, APS),
    st.builds(
        lambda ap: lambda s, names: each_reading(s, lambda r: r.bssid != names[ap] and r), APS
    ),
    st.just(lambda s, names: s[:1] * len(s)),
    st.just(lambda s, names: each_reading(s, lambda r: None)),
    st.just(noise),
)


def after_the_faults(walk, ranging):
    scans = laps(walk, 9)[FAULTS_END:][: RECOVERY_SCANS + COMPARED_SCANS]
    return scans if ranging else by_rss(scans)


def last_places_m(room, scans, seed):
    """The compared fixes' positions, and the share of them that is ok."""
    fixes = fresh_fixes(room, scans, parameters=DEFAULTS._replace(seed=seed))[-COMPARED_SCANS:]
    return np.array([complex(fix.x_m, fix.y_m) for fix in fixes]), ok_share(fixes)


@pytest.fixture(scope="module")
def clean_runs(room, walk):
    """By whether there are ranges: the results of runs that saw no fault, one for each seed."""
    return {
        ranging: [last_places_m(room, after_the_faults(walk, ranging), s) for s in CLEAN_SEEDS]
        for ranging in (True, False)
    }


@pytest.mark.slow
@given(
    st.lists(
        st.tuples(FAULTS, st.booleans(), st.integers(1, MAX_SPELL_SCANS)),
        min_size=1,
        max_size=MAX_SPELLS,
    ),
    st.booleans(),
)
def test_clean_data_is_soon_back_to_its_clean_fixes(room, walk, clean_runs, spells, ranging):
    start = FAULTS_END - sum(count for _, _, count in spells)
    route, names, scans = laps(walk, 9)[start:], [ap.name for ap in room.aps], []
    for fault, with_ranges, count in spells:
        damaged = fault(route[len(scans) :][:count], names)
        scans += damaged if with_ranges else by_rss(damaged)
    scans = paced(scans, start_s=route[0].time_s) + after_the_faults(walk, ranging)
    places_m, share = last_places_m(room, scans, seed=0)

    clean_m, clean_shares = zip(*clean_runs[ranging])
    assert share >= min(clean_shares) - 0.02
    # The filter's own noise is the gap between two clean runs: about 0.07 m with ranges, and 0.28 m
    # without. A run with no mark lies 0.75 of that from the mean of eight, give or take a fifth.
    # The limit is twice that distance, and follows the bundle that was trained.
    noise_m = np.mean([abs(a - b).mean() for a, b in itertools.combinations(clean_m, 2)])
    assert abs(places_m - np.mean(clean_m, axis=0)).mean() < 2 * 0.75 * noise_m


def test_a_fast_radio_gets_under_half_of_the_usual_checks_while_all_fits(room, walk, monkeypatch):
    checks, add = [], Diagnosis.add
    monkeypatch.setattr(Diagnosis, "add", lambda *given: checks.append(add(*given)))
    fresh_fixes(room, paced(standing(walk, 10, 105)))
    assert 0 < len(checks) < 105 / math.ceil(DEFAULTS.check_s / 0.2) / 2


@pytest.mark.parametrize("parked", range(100, 111, 2))  # across one interval between rare checks
def test_rare_checks_while_all_fits_delay_a_jump_by_one_usual_check_at_most(room, walk, parked):
    def scans_until_found(fixes):
        apart = apart_m(fixes[parked:], itertools.repeat(fixes[-1]))
        return np.flatnonzero(apart < 2)[0]

    scans = paced(standing(walk, 10, parked) + standing(walk, len(walk) - 3, 30))
    rare = fresh_fixes(room, scans)
    usual = fresh_fixes(room, scans, parameters=DEFAULTS._replace(rare_check_s=DEFAULTS.check_s))
    assert scans_until_found(rare) <= scans_until_found(usual) + math.ceil(DEFAULTS.check_s / 0.2)


def test_a_learned_offset_of_ranges_casts_no_doubt_on_levels_alone(room, walk):
    route = laps(walk, 9)
    fixes = fresh_fixes(room, misread(route[:200], 4) + by_rss(route[200:]))
    assert "device_offset" not in {fix.code for fix in fixes[250:]}
