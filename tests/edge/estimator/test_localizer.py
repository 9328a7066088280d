import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.bundle.archive import Bundle
from edge.cached import CacheFilter
from edge.scan import FULL, KINDS, RANGING, Reading, Scan, retimed
from edge.site import ap_index
from tests.edge.estimator.damage import by_rss, fresh_fixes, paced, standing
from tests.support import follow, new_localizer


def positions(fixes):
    return [(fix.x_m, fix.y_m) for fix in fixes]


def changed(scans, change):
    return [scan._replace(readings=change(scan)) for scan in scans]


def test_follows_the_walk_from_its_start_to_its_end(localizer, walk):
    fixes = follow(localizer, walk)
    assert math.hypot(fixes[0].x_m - 4, fixes[0].y_m - 2) < 2.5
    assert math.hypot(fixes[-1].x_m - 18, fixes[-1].y_m - 9) < 2.5
    assert sum(fix.status == "ok" for fix in fixes) > 0.9 * len(fixes)
    assert (fixes[9].time_s, fixes[9].floor, fixes[9].age_s) == (1.8, "1", 0)
    assert fixes[9].aps == len({r.bssid for scan in walk[:10] for r in scan.readings})


def test_a_reset_forgets_everything(localizer, walk):
    first = follow(localizer, walk)
    localizer.reset()
    assert follow(localizer, walk) == first


def test_a_later_scan_never_changes_an_earlier_fix(room, walk):
    other_future = walk[:20] + [retimed(walk[-1], scan.time_s) for scan in walk[20:40]]
    one, other = (follow(new_localizer(room), scans) for scans in (walk[:40], other_future))
    assert one[:20] == other[:20]
    assert one[20:] != other[20:]


def test_unknown_aps_are_ignored_and_spelling_is_free(room, walk):
    def noisy(scan):
        known = [r._replace(bssid=r.bssid.upper().replace(":", "-")) for r in scan.readings]
        return [Reading(scan.time_s, "neighbour", -30.0, 1.0), *known]

    assert follow(new_localizer(room), changed(walk, noisy)) == follow(new_localizer(room), walk)


@pytest.mark.parametrize("absurd", [math.nan, math.inf, -math.inf, 1e30, 30000.0, -200.0])
def test_absurd_readings_count_as_missing(room, walk, absurd):
    def spoilt(scan):
        return [scan.readings[0]._replace(rss_dbm=absurd, range_m=absurd), *scan.readings[1:]]

    without = changed(walk, lambda scan: scan.readings[1:])
    assert follow(new_localizer(room), changed(walk, spoilt)) == follow(
        new_localizer(room), without
    )


def test_a_slightly_negative_range_is_kept(localizer, room):
    fix = localizer.update([Scan(0, RANGING, [Reading(0, room.aps[0].name, None, -0.4)])], 0)
    assert (fix.status, fix.aps) == ("degraded", 1)


@pytest.mark.parametrize("readings", [[], [Reading(2.0, "stranger", -40.0, 3.0)]])
def test_a_scan_with_no_known_ap_gives_no_fix(localizer, walk, readings):
    follow(localizer, walk[:10])
    for fix in localizer.update([Scan(2.0, FULL, readings)], 2.0), localizer.update([], 2.2):
        assert (fix.status, fix.x_m, fix.cov_m2, fix.aps) == ("no_fix", None, None, 0)
        assert "no known AP" in fix.reason
    assert follow(localizer, walk[12:13])[0].status == "ok"


def test_a_cached_reading_is_never_used_twice(room, walk):
    echoing = [
        scan._replace(readings=[*scan.readings, *walk[max(index - 1, 0)].readings])
        for index, scan in enumerate(walk)
    ]
    assert follow(new_localizer(room), echoing) == follow(new_localizer(room), walk)


def test_a_slow_sweep_keeps_the_aps_that_bursts_measured_meanwhile(room, walk):
    cache = CacheFilter(ap_index(room.aps))
    cache.fresh(RANGING, walk[10].readings, 0)
    assert len(cache.fresh(FULL, walk[5].readings, 0).rss_dbm) == len(walk[5].readings)
    assert cache.fresh(FULL, walk[10].readings, 0).rss_dbm == []


def test_a_frozen_radio_goes_stale(localizer, walk):
    last = follow(localizer, walk[:10])[-1]
    fix = localizer.update([walk[9]._replace(time_s=3.0)], 3.0)
    assert (fix.status, fix.time_s, fix.x_m) == ("stale", last.time_s, last.x_m)


@pytest.mark.parametrize("interval_s, lost_s", [(0.2, 5), (4, 20), (30, 150)])
def test_silence_is_judged_by_the_observed_interval(localizer, walk, interval_s, lost_s):
    last = follow(localizer, standing(walk, 0, 6, interval_s))[-1]
    ages_s = [1.9 * interval_s, 2.1 * interval_s, lost_s - 0.1, lost_s + 0.1]
    fixes = [localizer.update([], last.time_s + age_s) for age_s in ages_s]
    # By then a slow radio's receiver may be beyond the distance that `ok` promises.
    first = "ok" if interval_s < 1 else "degraded"
    assert [fix.status for fix in fixes] == [first, "stale", "stale", "no_fix"]
    assert [fix.age_s for fix in fixes] == pytest.approx(ages_s)
    assert last.cov_m2[0] < fixes[0].cov_m2[0] < fixes[1].cov_m2[0] < fixes[2].cov_m2[0]
    assert fixes[-1].x_m is None


def test_nothing_is_remembered_after_long_silence(room, localizer, walk):
    later = [retimed(scan, scan.time_s + 500) for scan in walk[-10:]]
    follow(localizer, walk[:30])
    assert positions(follow(localizer, later)) == positions(follow(new_localizer(room), later))


def test_ranges_that_come_one_by_one_join_one_step(room, walk):
    single = [Scan(s.time_s, RANGING, [reading]) for s in walk[:20] for reading in s.readings]
    whole = [scan._replace(kind=RANGING) for scan in walk[:20]]
    one, other = (follow(new_localizer(room), s)[-1] for s in (single, whole))
    assert one.time_s == other.time_s and math.hypot(one.x_m - other.x_m, one.y_m - other.y_m) < 0.3


def test_a_reading_from_the_future_does_not_block_the_rest(localizer, walk):
    localizer.update([retimed(walk[0], 1e9)], 0.0)
    assert follow(localizer, walk[1:3])[-1].status == "ok"


VALUES = st.one_of(st.none(), st.floats(), st.floats(-100, 50))
READINGS = st.lists(st.tuples(st.integers(0, 5), VALUES, VALUES), max_size=8)


@given(st.lists(st.tuples(st.floats(0, 40), st.sampled_from(KINDS), READINGS), max_size=12))
def test_any_input_gives_strict_json_and_a_proper_covariance(localizer, room, events):
    localizer.reset()
    time_s = 0.0
    for gap_s, kind, rows in events:
        time_s += gap_s
        readings = [Reading(time_s, room.aps[ap].name, rss, range_m) for ap, rss, range_m in rows]
        fix = json.loads(localizer.update([Scan(time_s, kind, readings)], time_s).to_json())
        assert (fix["reason"] is None) == (fix["status"] == "ok")
        assert (fix["x_m"] is None) == (fix["status"] == "no_fix")
        if fix["cov_m2"]:
            xx, xy, yy = fix["cov_m2"]
            assert xx > 0 and xx * yy > xy * xy


def test_a_radio_of_long_bursts_is_not_stale_between_them(localizer, walk):
    times_s = [0.8 * burst + within_s for burst in range(12) for within_s in (0, 0.16)]
    follow(localizer, [retimed(walk[at % 2], time_s) for at, time_s in enumerate(times_s)])
    assert localizer.update([], times_s[-1] + 0.63).status == "ok"


def test_a_scan_whose_rows_have_their_own_times_counts_all_its_aps(localizer, walk):
    for scan in walk[:10]:
        rows = [
            retimed(scan._replace(readings=[reading]), scan.time_s + 0.003 * at)
            for at, reading in enumerate(scan.readings)
        ]
        assert localizer.update(rows, scan.time_s + 0.1).aps >= len(rows)


def test_ranges_that_repeat_exactly_under_new_times_are_cached_with_their_levels(localizer, walk):
    last = follow(localizer, walk[:10])[-1]
    louder = walk[9]._replace(readings=[r._replace(rss_dbm=-30.0) for r in walk[9].readings])
    fixes = follow(localizer, [retimed(louder, 2.0 + 0.2 * at) for at in range(2000)])
    assert {fix.time_s for fix in fixes} == {last.time_s, None}
    assert {fix.status for fix in fixes[2:]} == {"stale", "no_fix"}


def test_one_range_that_repeats_is_ordinary(localizer, room, walk):
    def stuck(scan):
        return [
            r._replace(range_m=3.3) if r.bssid == room.aps[0].name else r for r in scan.readings
        ]

    scans = changed(standing(walk, 0, 20), stuck)
    assert [fix.time_s for fix in follow(localizer, scans)] == [scan.time_s for scan in scans]


@pytest.mark.parametrize("ranges", [True, False])
def test_the_first_gap_of_a_slow_radio_is_not_no_fix(localizer, walk, ranges):
    readings = [r if ranges else r._replace(range_m=None) for r in walk[0].readings]
    localizer.update([walk[0]._replace(readings=readings)], 0)
    assert [localizer.update([], now_s).status for now_s in (31, 61)] == ["stale", "no_fix"]


def test_a_few_channels_after_a_sweep_do_not_mean_that_the_rest_have_gone(localizer, walk):
    levels = [r._replace(range_m=None) for r in walk[0].readings]
    localizer.update([Scan(0, FULL, levels)], 0)
    fix = localizer.update([retimed(Scan(0, "partial", levels[:1]), 5)], 5)
    assert (fix.status, fix.aps) == ("ok", len(levels))


def test_a_site_that_gains_by_averaging_does_not_settle_on_its_survey_s_places(room, walk):
    def off_grid_m(power):
        levels = room.levels._replace(position_power=power)._asdict()
        bundle = Bundle(dict(room.manifest, levels=levels), room.files)
        fixes = [
            fresh_fixes(bundle, by_rss(standing(walk, at, 12, 2.0)))[-1] for at in range(0, 70, 4)
        ]
        places_m = np.array([(fix.x_m, fix.y_m) for fix in fixes])
        return np.linalg.norm(places_m % 2 - 1, axis=1).mean()  # the survey is at odd metres

    assert off_grid_m(0.45) > off_grid_m(1.6)


def test_levels_that_repeat_exactly_go_stale_in_the_end_but_not_soon(localizer, walk):
    fixes = follow(localizer, paced(by_rss(walk[:1]) * 250, 2.0))
    assert {fix.status for fix in fixes[:30]} == {"ok"}
    assert {fix.status for fix in fixes[45:]} <= {"stale", "no_fix"}
    assert follow(localizer, paced(by_rss(walk[1:2]), start_s=500))[0].status == "ok"
