"""Freshness and the choice of peers, which need no JVM."""

from hypothesis import given
from hypothesis import strategies as st

from android_bridge.wifi.peers import RttResponders
from android_bridge.wifi.records import BURST, SWEEP, Record, fresh_burst, fresh_sweep
from edge.cached import CacheFilter
from edge.scan import FULL, PARTIAL, Reading

ages = st.dictionaries(st.sampled_from("abcde"), st.integers(-30, 30), min_size=1)


def heard(time_s, ap):
    """An AP's first letter gives its channel."""
    return Reading(time_s, ap, -50, freq_mhz=2412 + 25 * "abc".index(ap[0]))


def sweep(cache, now_s, **times_s):
    readings = [heard(time_s, ap) for ap, time_s in times_s.items()]
    return fresh_sweep(Record(SWEEP, 0, now_s, readings, [], [], {}), cache)


@given(st.lists(st.tuples(st.integers(0, 5), ages), max_size=20))
def test_no_reading_is_passed_on_twice_or_from_the_future(steps):
    for fresh in fresh_sweep, fresh_burst:
        now_s, seen, cache = 100, [], CacheFilter()
        for gap_s, ages_s in steps:
            now_s += gap_s
            readings = [Reading(now_s - age_s, ap, -50, 1) for ap, age_s in ages_s.items()]
            scan = fresh(Record(BURST, now_s - 3, now_s, readings, [], [], {}), cache)
            new = scan.readings if scan else []
            assert all(now_s - 20 <= r.time_s <= scan.time_s <= now_s + 1 for r in new)
            seen += new
        assert len(seen) == len(set(seen))


def test_a_small_update_is_not_a_full_sweep():
    cache = CacheFilter()
    assert sweep(cache, 10, a=9, b=9, c=10).kind == FULL
    assert sweep(cache, 11, a=9, b=9, c=10) is None
    assert sweep(cache, 12, a=12, b=9, c=10)[1:3] == (PARTIAL, [heard(12, "a")])
    assert sweep(cache, 40, a=20) is None
    assert sweep(cache, 41)[:3] == (41, FULL, [])


def test_a_sweep_that_misses_most_aps_is_full_and_keeps_an_early_stamp():
    cache, old = CacheFilter(), {"a1": 9, "a2": 9, "b1": 9, "b2": 9, "c1": 10, "c2": 10}
    sweep(cache, 10, **old)
    scan = sweep(cache, 12, **dict(old, a1=9.5, c1=12))
    assert scan[:3] == (12, FULL, [heard(9.5, "a1"), heard(12, "c1")])


@given(st.lists(st.integers(0, 100), max_size=30), st.integers(1, 10), st.booleans())
def test_requests_keep_the_limit_and_reach_everyone(ages_s, limit, survey):
    names = [str(number) for number in range(len(ages_s))]
    peers, asked = RttResponders(None if survey else set(names)), set()
    peers.note_beacons(Reading(-age_s, name, -60) for name, age_s in zip(names, ages_s))
    for tick in range(40):
        chosen = peers.choose(limit, tick / 5)
        assert len(set(chosen)) == len(chosen) <= limit
        asked.update(chosen)
    assert asked == set(names)


def test_a_peer_out_of_reach_is_seldom_asked_until_it_answers():
    peers = RttResponders({"near", "far"})
    peers.note_beacons([Reading(0, "near", -50), Reading(-100, "far", -50)])
    assert sum("far" in peers.choose(10, tick / 4) for tick in range(40)) == 5
    peers.note_ranges([Reading(10, "far", -70, 20)])
    assert all("far" in peers.choose(10, 10 + tick / 4) for tick in range(8))


def test_peers_that_answer_displace_stronger_ones_that_do_not():
    peers = RttResponders(set("abcdef"))
    peers.note_beacons(Reading(0, name, -50 - at) for at, name in enumerate("abcdef"))
    peers.note_ranges([Reading(1, "f", -80, 20)])
    assert all("f" in peers.choose(3, 1 + tick / 5) for tick in range(5))
