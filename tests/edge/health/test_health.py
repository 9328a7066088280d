"""On the simulated site, with its survey and its walk as unlabelled logs."""

import copy
import itertools
import math

import numpy as np
import pytest

from edge.bundle.archive import Bundle
from edge.evidence import runs
from edge.health import summary
from edge.health.floors import judge_floors
from edge.health.summary import site_health
from edge.health.text import health_text
from edge.logs.reader import read_labelled, read_scan_log
from edge.scan import PARTIAL, RANGING, Motion, Reading, retimed
from tests.support import new_localizer

CHANGES = ("vanished", "moved", "new")


@pytest.fixture(scope="module")
def tour(trained):
    """(x_m, y_m, scan): three scans at each of the room's survey points, 20 s apart."""
    path = str(trained / "room_survey.csv")
    places = {reading.time_s: place for place, reading in read_labelled(path)}
    scans = [scan for at, (_, scan) in enumerate(read_scan_log(path)) if at % 12 < 3]
    return [(*places[scan.time_s][:2], scan) for scan in scans]


def followed(localizer, log):
    return runs.follow_runs(localizer, runs.Splitter().stretches("log", log, {}))


def check(bundle, scans):
    return site_health(bundle, followed(new_localizer(bundle), [("", scan) for scan in scans]))


def changed(tour, change):
    """`change` maps (x_m, y_m, reading) to a reading, or to None."""
    return [
        scan._replace(readings=list(filter(None, (change(x, y, r) for r in scan.readings))))
        for x, y, scan in tour
    ]


def renamed(tour, names):
    return changed(tour, lambda x, y, r: r._replace(bssid=r.bssid + "!" * (r.bssid in names)))


def named(health):
    return [health[kind] for kind in CHANGES]


def edited(bundle, edit):
    manifest = copy.deepcopy(bundle.manifest)
    edit(manifest)
    return Bundle(manifest, bundle.files)


def test_an_unchanged_site_is_healthy(room, tour):
    health = check(room, [scan for _, _, scan in tour])
    assert (health["verdict"], named(health)) == ("healthy", [[], [], []])
    assert health["judged_aps"] == 6 and health["ok_share"] > 0.9
    assert all(area["ok_share"] is not None for area in health["areas"])


@pytest.mark.parametrize("count, verdict", [(1, "healthy"), (2, "needs_update")])
def test_renamed_aps_vanish_and_appear(room, tour, count, verdict):
    names = [ap.name for ap in room.aps[:count]]
    health = check(room, renamed(tour, names))
    assert named(health) == [names, [], [name + "!" for name in names]]
    assert health["verdict"] == verdict
    assert health["changed_share"] == pytest.approx(count / 6, abs=0.03)


def test_an_ap_that_was_excluded_is_not_new(room, tour):
    name = room.aps[0].name
    bundle = edited(room, lambda m: m["provenance"].update(dropped_aps={"excluded": [name + "!"]}))
    assert named(check(bundle, renamed(tour, [name]))) == [[name], [], []]


def test_a_ranging_ap_moved_by_8_m_is_named(room, tour):
    spec = next(iter(room.gtcns.values()))
    name, (x0, y0) = room.aps[spec.aps[0]].name, spec.ap_xy_m[0]
    x1 = x0 + math.copysign(8, 12 - x0)

    def move(x, y, reading):
        longer_m = math.hypot(x - x1, y - y0) - math.hypot(x - x0, y - y0)
        return reading._replace(range_m=reading.range_m + longer_m * (reading.bssid == name))

    health = check(room, changed(tour, move))
    assert named(health) == [[], [name], []]
    assert 4 < health["findings"][0]["error_m"] < 9


def test_a_device_with_offsets_accuses_no_ap(room, tour):
    other = changed(tour, lambda x, y, r: r._replace(rss_dbm=r.rss_dbm - 8, range_m=r.range_m + 3))
    assert named(check(room, other)) == [[], [], []]


def test_a_long_stay_at_the_dock_is_one_place(room, tour):
    """A shelf hides one AP there, and a neighbour's is heard."""
    rng, (_, _, scan) = np.random.default_rng(0), tour[90]
    heard = [*scan.readings[1:], Reading(0.0, "neighbour", -60.0, 5.0)]
    dock = []
    for second in range(600):
        noisy = [
            r._replace(rss_dbm=r.rss_dbm + rng.normal(0, 2), range_m=r.range_m + rng.normal(0, 0.4))
            for r in heard
        ]
        dock.append(retimed(scan._replace(readings=noisy), 1e4 + second))
    alone = check(room, dock)
    assert (alone["verdict"], alone["places"], named(alone)) == ("too_few_places", 1, [[], [], []])
    assert sum(area["ok_share"] is not None for area in alone["areas"]) <= 2
    assert named(check(room, [scan for _, _, scan in tour] + dock)) == [[], [], []]


def test_aps_that_nobody_went_near_are_not_dead(office, office_walk):
    first_floor = office_walk[: len(office_walk) // 2]
    ranged = [s._replace(readings=[r for r in s.readings if r.range_m]) for s in first_floor]
    health = check(office, [scan._replace(kind=RANGING) for scan in ranged])
    assert named(health) == [[], [], []]
    assert [floor["places"] > 0 for floor in health["floors"]] == [True, False]
    assert all(area["ok_share"] is None for area in health["areas"] if area["floor"] == "2")


def test_only_a_full_scan_or_a_failed_attempt_misses_an_ap(room, tour):
    name = room.aps[0].name
    without = changed(tour, lambda x, y, r: None if r.bssid == name else r)
    assert check(room, [scan._replace(kind=PARTIAL) for scan in without])["vanished"] == []
    failed = changed(tour, lambda x, y, r: Reading(r.time_s, name) if r.bssid == name else r)
    assert check(room, [scan._replace(kind=RANGING) for scan in failed])["vanished"] == [name]


def test_a_radio_with_one_band_does_not_kill_the_other(room, tour):
    def two_bands(manifest):
        for at, ap in enumerate(manifest["aps"]):
            ap["freq_mhz"] = 5180.0 if at < 2 else 2412.0

    bundle, high = edited(room, two_bands), [ap.name for ap in room.aps[:2]]
    deaf = changed(tour, lambda x, y, r: None if r.bssid in high else r)
    one_dead = changed(tour, lambda x, y, r: None if r.bssid == high[0] else r)
    assert (check(bundle, deaf)["vanished"], check(bundle, one_dead)["vanished"]) == ([], high[:1])


def test_passing_and_carried_hotspots_are_not_new(room, tour):
    scans = []
    for lap, (x, y, scan) in itertools.product(range(3), tour[::3]):
        extra = [Reading(0.0, "carried", -40.0), Reading(0.0, "fixed", -45 - x - y)]
        extra += [Reading(0.0, "passing", -50 - x - y)] * (lap == 1 and y < 4)
        scans.append(retimed(scan._replace(readings=scan.readings + extra), 10.0 * len(scans)))
    assert check(room, scans)["new"] == ["fixed"]


def test_logs_of_another_site_say_so_and_accuse_nothing(room, tour):
    health = check(room, renamed(tour, [ap.name for ap in room.aps]))
    assert (health["verdict"], health["passed"]) == ("other_site", False)
    assert named(health) == [[], [], []] and health["unplaced_scans"] == len(tour)


def test_logs_are_split_at_runs_silences_and_a_length(localizer, walk, monkeypatch):
    monkeypatch.setattr(runs, "MAX_RUN_READINGS", sum(len(s.readings) for s in walk[2:6]))
    times_s = [0, 1, 500, 501, 502, 503, 504]
    log = [("a", retimed(scan, time_s)) for scan, time_s in zip(walk, times_s)]
    log += [("b", Motion(0.0, 0.0, 0.0, 0.0)), ("b", walk[9])]
    found = [(r.source.run, len(r.events), len(r.fixes)) for r in followed(localizer, log)]
    assert found == [("a", 2, 2), ("a", 4, 4), ("a", 1, 1), ("b", 1, 1)]


def test_motion_moves_the_fixes_and_is_not_kept(room, walk):
    scans = [retimed(scan, 1.0 + at) for at, scan in enumerate(walk[:20:4])]
    poses = [Motion(at / 50, at / 50, 0.0, 0.0) for at in range(251)]
    events = sorted(poses + scans, key=lambda event: event.time_s)
    (run,) = followed(new_localizer(room), [("", event) for event in events])
    assert run.events == scans
    assert run.fixes[-1].motion and run.fixes[-1] == new_localizer(room).update(events, 5.0)


def test_a_faint_ap_that_vanished_is_not_0_percent(room, tour):
    def one_faint_ap_less(table, found, misplaced):
        found.weight[:, 0] *= 0.01
        return judge_floors(table, found, misplaced)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summary, "judge_floors", one_faint_ap_less)  # as on a site with hundreds
        health = check(room, renamed(tour, [room.aps[0].name]))
    text = health_text(health)
    assert health["vanished"] and "under 1% of what should be heard" in text and " 0%" not in text


def test_too_few_places_give_no_share(room, tour):
    health = check(room, [scan for _, _, scan in tour[:3]])
    assert health["verdict"] == "too_few_places" and "%" not in health_text(health)
    assert health["ok_share"] is None
