"""The smoother against the live fixes, on simulated walks."""

import numpy as np
import pytest

from edge.estimator import smoother
from edge.estimator.parameters import HINDSIGHT
from edge.estimator.smoother import smooth
from edge.fix import CHI2_95
from edge.logs.reader import read_labelled
from edge.scan import Scan
from tests import yard as site
from tests.edge.estimator.damage import by_rss, errors_m, laps, paced
from tests.support import follow, new_localizer

LAP_M = site.path_m(site.EDGE_M)


def smoothed(bundle, events):
    return list(smooth(new_localizer(bundle, parameters=HINDSIGHT), bundle, events))


def live_and_track(bundle, events):
    live = [fix for fix, e in zip(follow(new_localizer(bundle), events), events) if is_scan(e)]
    return live, [point.fix for point in smoothed(bundle, events) if point.at_scan]


def is_scan(event):
    return isinstance(event, Scan)


def driven(scans, true_m):
    poses = site.wheels(true_m, None, 2.0)
    return sorted([*poses, *scans], key=lambda event: event.time_s)


def breaks(points):
    return [at + 1 for at, point in enumerate(points[:-1]) if point.ends]


@pytest.fixture(scope="module")
def walk_m(trained):
    rows = read_labelled(str(trained / "room_walk.csv"))
    return np.array(list({r.time_s: complex(p.x_m, p.y_m) for p, r in rows}.values()))


@pytest.mark.parametrize("wheels", [True, False], ids=["wheels", "no wheels"])
def test_the_track_is_nearer_than_the_live_fixes_and_inside_its_ellipse(yard, wheels):
    live, track, true_m = [], [], np.tile(LAP_M[20:], 3)
    for seed in range(3):  # with wheels, one lap's errors are too alike to compare
        scans = site.ranges(LAP_M, seed + 1)
        found = live_and_track(yard, driven(scans, LAP_M) if wheels else scans)
        live, track = live + found[0][20:], track + found[1][20:]
    # Twice the readings give 0.71 of the error, less what both sides of a place share.
    assert errors_m(track, true_m).mean() < 0.9 * errors_m(live, true_m).mean()
    offsets_m = np.array([(f.x_m - m.real, f.y_m - m.imag) for f, m in zip(track, true_m)])
    cov_m2 = np.array([fix.cov_m2 for fix in track])[:, [[0, 1], [1, 2]]]
    distances = np.einsum("ni,nij,nj->n", offsets_m, np.linalg.inv(cov_m2), offsets_m)
    assert np.mean(distances <= CHI2_95) > 0.9


def test_the_first_fixes_are_mended_by_the_aps_that_come_later(yard):
    true_m = site.path_m([20 + 15j, 30 + 20j], 1.0)
    live, track = live_and_track(yard, driven(site.ranges(true_m), true_m))
    assert errors_m(live, true_m)[:2].max() > 3
    assert errors_m(track, true_m)[:8].max() < 3


def test_poses_between_slow_scans_give_points_that_follow_a_corner(yard):
    true_m = LAP_M[:120]
    scans = [scan for at, scan in enumerate(site.ranges(true_m)) if at < 20 or at % 20 < 4]
    points = [p for p in smoothed(yard, driven(scans, true_m)) if p.time_s > 5]
    own_m = true_m[[round(point.time_s / site.INTERVAL_S) for point in points]]
    assert np.diff([point.time_s for point in points]).max() <= 0.5
    assert errors_m([point.fix for point in points], own_m).max() < 3


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "a sweep in 2 s"])
def test_a_new_floor_is_dated_back_to_its_first_scan(office, office_walk, ranges):
    scans = office_walk if ranges else by_rss(office_walk[::10])
    upstairs = sum(scan.time_s < office_walk[len(office_walk) // 2].time_s for scan in scans)
    true = ["1"] * upstairs + ["2"] * (len(scans) - upstairs)
    points = smoothed(office, scans)
    assert [fix.floor for fix in follow(new_localizer(office), scans)] != true
    assert [point.fix.floor for point in points] == true
    assert breaks(points) == [upstairs]


def test_a_kidnap_breaks_the_path_and_is_not_smeared(room, walk, walk_m):
    own = [*range(25), *range(len(walk) - 25, len(walk))]
    points = smoothed(room, paced([walk[at] for at in own]))
    error_m = errors_m([point.fix for point in points], walk_m[own])
    (found,) = breaks(points)
    assert 25 <= found <= 30  # within a second
    assert error_m[:25].max() < 3 and error_m[found:].max() < 3
    assert "ok" not in {point.fix.status for point in points[25:found]}


@pytest.mark.parametrize("silence_s", [30, 1000])
def test_a_silence_breaks_the_path(room, walk, walk_m, silence_s):
    points = smoothed(room, walk[:25] + paced(walk[-25:], start_s=silence_s))
    true_m = np.append(walk_m[:25], walk_m[-25:])
    assert breaks(points) == [25]
    assert errors_m([point.fix for point in points], true_m).max() < 3


def test_a_long_run_is_given_out_while_it_is_still_being_read(room, walk, monkeypatch):
    monkeypatch.setattr(smoother, "_LAG", 20)
    scans, times_s = laps(walk), []
    events = iter(scans)
    for point in smooth(new_localizer(room, parameters=HINDSIGHT), room, events):
        times_s.append(point.time_s)
        assert len(scans) - events.__length_hint__() - len(times_s) <= 2 * 20
        assert point.ends == (len(times_s) == len(scans))
    assert times_s == [scan.time_s for scan in scans]


def test_asking_for_clouds_changes_no_live_fix(room, walk):
    localizer, fixes = new_localizer(room), []
    for scan in walk:
        fixes.append(localizer.update([scan], scan.time_s))
        localizer.belief.cloud(scan.time_s)
    assert fixes == follow(new_localizer(room), walk)
