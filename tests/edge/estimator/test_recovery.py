"""No fault leaves a mark."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge.estimator.diagnosis import Diagnosis
from edge.estimator.parameters import DEFAULTS
from edge.scan import Reading
from tests.edge.estimator.damage import (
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
from tests.support import new_localizer

RECOVERY_S = 30.0  # of walking, as docs/architecture.md states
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


@given(
    st.lists(st.tuples(FAULTS, st.booleans(), st.integers(1, 200)), min_size=1, max_size=4),
    st.booleans(),
)
def test_clean_data_is_soon_back_to_its_clean_fixes(room, walk, spells, ranging):
    route, names, scans = laps(walk, 9), [ap.name for ap in room.aps], []
    for fault, with_ranges, count in spells:
        damaged = fault(route[len(scans) :][:count], names)
        scans += damaged if with_ranges else by_rss(damaged)
    recovery = round(RECOVERY_S / 0.2)
    clean = route[len(scans) :][: recovery + 100]
    clean = paced(clean if ranging else by_rss(clean), start_s=0.2 * len(scans))
    # About a third of each mode's error. The two runs consult the radio map at different steps,
    # and a little of a learned offset may remain.
    limit_m, gaps_m = 0.15 if ranging else 0.5, []
    # With levels alone, the particles' own noise puts two clean runs 0.2 to 0.6 m apart. It
    # averages out over the filter's seeds, and a fault's mark does not.
    for seed in range(4):
        parameters = DEFAULTS._replace(seed=seed)
        fixes, right = (
            fresh_fixes(room, s, parameters=parameters)[-100:]
            for s in (paced(scans) + clean, clean)
        )
        assert ok_share(fixes) >= ok_share(right) - 0.02
        gaps_m.append([complex(a.x_m - b.x_m, a.y_m - b.y_m) for a, b in zip(fixes, right)])
        mark_m = np.abs(np.mean(gaps_m, axis=0)).mean()
        if mark_m < limit_m:
            break
    assert mark_m < limit_m


def test_a_fast_radio_gets_few_checks_until_a_reading_surprises(room, walk, monkeypatch):
    checked, add = [], Diagnosis.add
    monkeypatch.setattr(Diagnosis, "add", lambda *given: (checked.append(len(fixes)), add(*given)))
    fixes, localizer = [], new_localizer(room)
    for scan in paced(standing(walk, 10, 105) + standing(walk, len(walk) - 3, 10)):
        fixes.append(localizer.update([scan], scan.time_s))
    every = math.ceil(DEFAULTS.check_s / 0.2)
    assert sum(at < 105 for at in checked) < 105 / every / 2
    assert min(at for at in checked if at >= 105) <= 105 + every


def test_a_learned_offset_of_ranges_casts_no_doubt_on_levels_alone(room, walk):
    route = laps(walk, 9)
    fixes = fresh_fixes(room, misread(route[:200], 4) + by_rss(route[200:]))
    assert "device_offset" not in {fix.code for fix in fixes[250:]}
