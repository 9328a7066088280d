import numpy as np
import pytest

from edge.bundle.arrays import array_files
from tests.edge.estimator.damage import by_rss, each_reading, fresh_fixes, ok_share, paced
from tests.support import new_localizer


def test_ranges_of_no_one_place_are_not_ok(room, walk):
    rng = np.random.default_rng(0)
    odd = {ap.name: at % 2 for at, ap in enumerate(room.aps)}
    scans = each_reading(
        walk[:20], lambda r: r._replace(range_m=rng.normal(2 + 25 * odd[r.bssid], 0.1))
    )
    assert {fix.status for fix in fresh_fixes(room, scans)} == {"degraded"}


def test_rssi_fixes_from_another_floor_are_not_ok(room, walk):
    assert ok_share(fresh_fixes(room, by_rss(walk))) >= 0.95
    assert ok_share(fresh_fixes(room, by_rss(walk, -20))) <= 0.05


def alone(bundle, scans):
    localizer, fixes = new_localizer(bundle), []
    for scan in scans:
        localizer.start_over()
        fixes.append(localizer.update([scan], scan.time_s))
    return fixes


def test_levels_under_the_wrong_names_are_not_ok(office, office_walk):
    rng, scans = np.random.default_rng(0), []
    for scan in 8 * by_rss(office_walk):
        names = rng.permutation([ap.name for ap in office.aps])
        scans.append(
            scan._replace(readings=[r._replace(bssid=n) for r, n in zip(scan.readings, names)])
        )
    assert ok_share(alone(office, by_rss(office_walk))) >= 0.95
    # With only twelve APs, about one shuffle in 17 fits some place by chance. The limit on fit is
    # trained, which moves that share by a point, and its sampling error is 0.6 points.
    assert ok_share(alone(office, scans)) <= 0.06 + 0.01 + 3 * 0.006


@pytest.mark.parametrize("ranges, usual_m", [(True, 3), (False, 10)])
def test_ok_promises_the_bundle_s_distance(room, walk, ranges, usual_m):
    def fixes(within_m):
        bundle = type(room)(dict(room.manifest, ok_within_m=within_m), room.files)
        return fresh_fixes(bundle, walk if ranges else by_rss(walk))

    assert fixes(None) == fixes(usual_m) and ok_share(fixes(None)) >= 0.95
    assert {fix.reason for fix in fixes(0.2)} == {"the position may be over 0.2 m off"}


def test_only_faint_aps_are_not_ok(room, walk):
    scans = each_reading(by_rss(walk[:1]), lambda r: r._replace(rss_dbm=-91.0))
    assert fresh_fixes(room, scans)[0].code == "faint_aps"


def test_single_noisy_readings_are_not_taken_for_misfit(room, walk):
    rng = np.random.default_rng(0)
    slow = each_reading(paced(walk, 12.0), lambda r: r._replace(range_m=rng.normal(r.range_m, 1.0)))
    files = dict(room.files, **array_files({"gtcn-0/map/scan_variance": np.full(2, 9.0)}))
    allowed, strict = (
        ok_share(fresh_fixes(b, slow)) for b in (type(room)(room.manifest, files), room)
    )
    assert allowed > 0.97 and strict < 0.93
