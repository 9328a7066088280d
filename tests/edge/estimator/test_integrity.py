import csv
import json

import numpy as np
import pytest

from edge.bundle.archive import array_files
from edge.errors import InputError
from edge.estimator.profile import Profile, load_profile, save_profile
from edge.estimator.rssi_audit import NO_PLACE
from edge.logs.reader import read_labelled
from edge.scan import retimed
from edge.tools.fit_profile import calibrate
from tests.support import follow, new_localizer, run


def shifted(reading, range_m, rss_db):
    return reading._replace(range_m=reading.range_m + range_m, rss_dbm=reading.rss_dbm + rss_db)


def misread(scans, range_m, rss_db=0.0, only=None):
    return [
        scan._replace(
            readings=[
                shifted(r, range_m, rss_db) if only in (None, r.bssid) else r for r in scan.readings
            ]
        )
        for scan in scans
    ]


@pytest.fixture
def laps(walk):
    return [retimed(scan, 0.2 * at) for at, scan in enumerate(walk + walk[::-1])]


def apart_m(fixes, others):
    return np.array([np.hypot(a.x_m - b.x_m, a.y_m - b.y_m) for a, b in zip(fixes, others)])


def test_the_survey_s_own_device_gets_no_offset(localizer, laps):
    fixes = follow(localizer, laps)
    assert localizer.offsets.values.tolist() == [0, 0]
    assert np.mean([fix.status == "ok" for fix in fixes]) >= 0.95


def test_offsets_are_learned_on_the_way_and_outlast_a_reset(room, localizer, laps):
    clean, fixes = follow(new_localizer(room), laps), follow(localizer, misread(laps, 5, -10))
    assert fixes[0].status == "degraded" and "offsets" in fixes[0].reason
    assert fixes[-1].status == "ok" and apart_m(fixes, clean)[-40:].mean() < 0.4
    range_m, rss_db = localizer.offsets.values
    assert abs(range_m - 5) < 0.4 and abs(rss_db + 10) < 2
    localizer.reset()
    assert follow(localizer, misread(laps[:1], 5, -10))[0].status == "ok"


def test_a_profile_is_right_from_the_first_fix(room, laps):
    fixes = follow(new_localizer(room, profile=Profile(5, -10)), misread(laps, 5, -10))
    assert apart_m(fixes, follow(new_localizer(room), laps)).max() < 0.01


@pytest.mark.parametrize("ap", range(6))
def test_one_lying_ap_is_named_and_left_out(room, laps, ap):
    name = room.aps[ap].name
    clean = follow(new_localizer(room), laps)
    fixes = follow(new_localizer(room), misread(laps, 8, only=name))
    assert np.mean([name in (fix.reason or "") and fix.aps < 6 for fix in fixes]) > 0.8
    assert np.mean(apart_m(fixes, clean)) < 0.8


def test_an_ap_that_stops_lying_is_let_back_in(room, localizer, laps):
    fixes = follow(localizer, misread(laps[:40], 8, only=room.aps[1].name) + laps[40:])
    assert fixes[39].status == "degraded" and {fix.status for fix in fixes[70:]} == {"ok"}


def test_readings_of_no_one_place_are_not_ok(localizer, walk):
    def scrambled(scan):
        return [r._replace(range_m=2.0 + 25 * (at % 2)) for at, r in enumerate(scan.readings)]

    fixes = follow(localizer, [scan._replace(readings=scrambled(scan)) for scan in walk[:20]])
    assert {fix.status for fix in fixes} == {"degraded"}


def test_the_covariance_grows_when_aps_are_lost(room, walk):
    def size_m2(alive):
        names = {ap.name for ap in room.aps[:alive]}
        scans = [s._replace(readings=[r for r in s.readings if r.bssid in names]) for s in walk]
        return np.mean(
            [f.cov_m2[0] + f.cov_m2[2] for f in follow(new_localizer(room), scans) if f.cov_m2]
        )

    assert size_m2(6) < size_m2(4) < size_m2(2)


@pytest.fixture
def known_places(trained, tmp_path):
    """Five survey points, as a device that reads +5 m and -10 dB would log them."""
    with (trained / "room_survey.csv").open() as stream:
        rows = [row for row in csv.DictReader(stream) if int(row["scan"]) // 12 % 15 == 3]
    with (tmp_path / "known.csv").open("w") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        for row in rows:
            changes = {"range_m": float(row["range_m"]) + 5, "rss_dbm": float(row["rss_dbm"]) - 10}
            writer.writerow({**row, **changes})
    return tmp_path / "known.csv"


def test_calibrate_writes_a_profile_that_locate_uses(trained, known_places, tmp_path):
    site, profile = trained / "room.wifiloc", tmp_path / "profile.json"
    assert "range: +" in run("calibrate", site, known_places, "-o", profile)
    range_m, rss_db = load_profile(str(profile))
    assert abs(range_m - 5) < 0.2 and abs(rss_db + 10) < 1
    out = run("locate", site, "--replay", known_places, "--fast", "--profile", profile)
    fix = json.loads(out.splitlines()[0])
    assert fix["status"] == "ok" and np.hypot(fix["x_m"] - 7, fix["y_m"] - 1) < 1.5


def test_calibrate_fits_rss_on_a_site_without_a_gtcn(room, known_places):
    rssi_only = type(room)(dict(room.manifest, networks={}), room.files)
    result = calibrate(rssi_only, read_labelled(str(known_places)), "log")
    assert result.range_m is None and abs(result.rss_db.value + 10) < 2


def test_calibrate_refuses_places_that_it_cannot_use(room, office, known_places):
    labelled = list(read_labelled(str(known_places)))
    with pytest.raises(InputError, match="inside the surveyed area"):
        calibrate(room, [(p._replace(x_m=p.x_m + 500), r) for p, r in labelled], "log")
    with pytest.raises(InputError, match="not one of the bundle's floors"):
        calibrate(office, [(p._replace(floor=None), r) for p, r in labelled], "log")


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("1.5", "NaN", "range_offset_m"),
        ("1.5", '"1.5"', "range_offset_m"),
        ("rss_", "", "has no"),
        ('version": 1', 'version": 2', "newer"),
        ("{", "[", "not a device profile"),
    ],
)
def test_a_bad_profile_is_refused(tmp_path, old, new, cause):
    path = tmp_path / "profile.json"
    save_profile(Profile(1.5, -3), str(path))
    assert load_profile(str(path)) == (1.5, -3)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_profile(str(path))


def by_rss(scans, change):
    return [
        scan._replace(readings=[r._replace(range_m=None, rss_dbm=change(r)) for r in scan.readings])
        for scan in scans
    ]


def test_rssi_fixes_from_another_floor_are_not_ok(room, walk):
    assert ok_share(room, by_rss(walk, lambda r: r.rss_dbm)) >= 0.95
    assert ok_share(room, by_rss(walk, lambda r: r.rss_dbm - 20)) <= 0.05


def test_a_deaf_device_s_rssi_fixes_are_ok_once_it_has_crossed_the_site(localizer, walk):
    scans = by_rss(walk, lambda r: r.rss_dbm - 8)
    assert any("not learned yet" in (fix.reason or "") for fix in follow(localizer, scans))
    localizer.reset()
    assert np.mean([fix.status == "ok" for fix in follow(localizer, scans)]) >= 0.9


def test_a_very_vague_rssi_fix_is_not_ok(room, walk):
    vague = type(room)(room.manifest, room.files)
    vague.heterognn = room.heterognn._replace(variance_gain=1e5)
    fix = follow(new_localizer(vague), by_rss(walk[:1], lambda r: r.rss_dbm))[0]
    assert fix.status == "degraded" and "far apart" in fix.reason


def test_faint_signals_at_one_spot_are_not_taken_for_a_device_s_offset(room, walk):
    """Just outside the area looks the same."""
    standing = [retimed(walk[40 + at % 4], 0.2 * at) for at in range(100)]
    assert ok_share(room, by_rss(standing, lambda r: r.rss_dbm - 10)) <= 0.05


def test_the_loss_through_a_floor_is_not_learned_as_a_device_s_offset(room, laps):
    assert ok_share(room, misread(laps, 0.8, -16)) == 0


def test_single_noisy_readings_are_not_taken_for_misfit(room, walk):
    slow = [retimed(scan, 12.0 * at) for at, scan in enumerate(walk)]
    noisy = dict(room.files, **array_files({"gtcn-0/map/scan_variance": np.full(2, 9.0)}))
    rng = np.random.default_rng(0)
    slow = [
        scan._replace(readings=[shifted(r, *rng.normal(0, (0.6, 5))) for r in scan.readings])
        for scan in slow
    ]
    allowed, strict = (
        np.mean([fix.reason == NO_PLACE.text for fix in follow(new_localizer(bundle), slow)])
        for bundle in (type(room)(room.manifest, noisy), room)
    )
    assert allowed < 0.02 and strict > 0.1


@pytest.mark.parametrize("offset_db", [-9, 9])
def test_an_rss_offset_is_learned_from_rss_alone_and_outlasts_a_reset(room, laps, offset_db):
    clean, other = (by_rss(laps, lambda r, db=db: r.rss_dbm + db) for db in (0, offset_db))
    right = follow(new_localizer(room), clean[:1])
    localizer = new_localizer(room)
    before = follow(localizer, other)[:1]
    localizer.reset()
    after = follow(localizer, other[:1])
    assert after[0].status == "ok" and apart_m(after, right) < 0.3 * apart_m(before, right)


def test_an_ap_that_was_moved_next_to_the_receiver_is_named_from_rss_alone(office, office_walk):
    name = office.aps[-1].name
    scans = by_rss(office_walk[:40], lambda r: -35.0 if r.bssid == name else r.rss_dbm)
    heard = [any(r.bssid == name for r in scan.readings) for scan in scans]
    fixes = [fix for fix, loud in zip(follow(new_localizer(office), scans), heard) if loud]
    assert np.mean([name in (fix.reason or "") for fix in fixes]) > 0.8
    assert {fix.floor for fix in fixes} == {"1"}


def ok_share(bundle, scans):
    return np.mean([fix.status == "ok" for fix in follow(new_localizer(bundle), scans)])
