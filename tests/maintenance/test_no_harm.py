"""Whatever the logs cover and whoever made them, an update leaves the whole site no worse."""

import copy

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from benchmarks.office import move_ap
from calibration.simulated_office import SIZE_M, DemoSite
from maintenance.logs import read_logs
from maintenance.update import update_bundle
from tests.maintenance.logs import edited, renamed, scores, without_exports, write_field_log

APS = st.integers(0, 5)
# By AP: whether it is dead, how far it moves, and whether it gets a new name.
CHANGES = st.dictionaries(
    APS,
    st.tuples(st.just(False), st.sampled_from([0, 4, 9]), st.booleans())
    | st.just((True, 0, False)),
    max_size=2,
)
# A corner of the part that it covers, and that part's size, as shares of the site's.
AREAS = st.tuples(*[st.floats(0, 1)] * 2, *[st.sampled_from([1.0, 0.5, 0.25, 0.0])] * 2)
# The APs that its radio cannot hear, its offsets, and whether it ranges.
RADIOS = st.tuples(st.sets(APS, max_size=3), st.floats(-1, 3), st.floats(-8, 4), st.booleans())


def walk_within(site, area, rng):
    """Four minutes at 1 m/s, or standing if there is no room."""
    inner_m = np.subtract(SIZE_M, 2)
    size_m = inner_m * area[2:]
    corners_m = 1 + (inner_m - size_m) * area[:2] + size_m * rng.random((200, 2))
    along_m = np.append(0, np.linalg.norm(np.diff(corners_m, axis=0), axis=1).cumsum())
    for time_s in np.arange(0, 240, 0.6).round(1).tolist():
        yield site.scan(time_s, np.array([np.interp(time_s, along_m, m) for m in corners_m.T]), 1)


def heard_by(radio, items, site):
    deaf, range_m, rss_db, ranges = radio

    def change(item):
        return [
            r._replace(rss_dbm=r.rss_dbm + rss_db, range_m=r.range_m + range_m if ranges else None)
            for r in item.scan.readings
            if site.bssids.index(r.bssid) not in deaf
        ]

    return edited(items, change)


def check_no_harm(room, folder, changes, logs, updates):
    site, names, rng = DemoSite(), {}, np.random.default_rng(0)
    for ap, (dead, moved_m, is_renamed) in changes.items():
        move_ap(site, ap, moved_m)
        if dead or is_renamed:
            names[site.bssids[ap]] = None if dead else f"06:{ap}0:00:00:00:00"
    test = renamed(copy.deepcopy(site).roam(60, 1, 0.5), names)
    paths = [
        write_field_log(
            folder / f"{at}.csv",
            renamed(heard_by(radio, walk_within(site, area, rng), site), names),
            device=f"device {at}",
        )
        for at, (area, radio) in enumerate(logs)
    ]
    result = update_bundle(without_exports(room), *read_logs(room, paths), updates)
    if result.bundle and result.figures:
        for ranges in True, False:
            before, after = (scores(one, test, ranges) for one in (room, result.bundle))
            assert after["mean_m"] <= 1.05 * before["mean_m"], result.aps
            assert after["ok_share"] >= 0.95 * before["ok_share"], result.aps
    return result


@pytest.mark.slow
@settings(max_examples=12, phases=[Phase.generate])
@given(CHANGES, st.lists(st.tuples(AREAS, RADIOS), min_size=1, max_size=3))
def test_an_update_writes_nothing_or_does_no_harm(room, tmp_path, changes, logs):
    check_no_harm(room, tmp_path, changes, logs, 300)


@pytest.mark.slow
def test_an_ap_that_is_only_heard_from_afar_takes_over_no_map(room, tmp_path):
    """It hangs 4 m nearer than the old one, which from there looks like an offset."""
    logs = [((0, 0, 0.5, 1), (set(), 0, 0, True))]
    assert not check_no_harm(room, tmp_path, {2: (False, 4, True)}, logs, 300).aps["replaced"]


@pytest.mark.slow
def test_a_radio_that_misses_one_ap_retires_it_at_no_cost(room, tmp_path):
    logs = [((0, 0, 1, 1), ({4}, 0, 0, True))]
    assert check_no_harm(room, tmp_path, {}, logs, 10).aps["retired"] == [DemoSite().bssids[4]]
