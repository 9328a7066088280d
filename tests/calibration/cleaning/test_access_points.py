"""A simulated site of 1,500 BSSIDs."""

import numpy as np
import pytest

from benchmarks.campus import CHANGES, HOTSPOT, Campus, floor_accuracy
from benchmarks.office import simulated_survey
from calibration.cleaning.access_points import access_points, unfit_aps
from calibration.survey.ap_file import ApFile
from calibration.survey.read import read_survey
from calibration.train import Recipe
from edge.errors import InputError
from edge.scan import FULL, PARTIAL, RANGING, Reading, Scan, retimed
from export.pipeline import train_site
from tests.support import follow, new_localizer

# One scan of this sparse site only just keeps the promise of 10 m.
NO_ALARM = (None, "position_uncertain")


@pytest.fixture(scope="module")
def bundle():
    return train_site(
        simulated_survey(Campus().survey(900, 2)), ApFile(), Recipe(updates=1500), print
    ).bundle


@pytest.fixture
def campus():
    campus = Campus()
    campus.rng = np.random.default_rng(1)
    return campus


def floors(bundle, labelled):
    return [fix.floor for fix in follow(new_localizer(bundle), [item.scan for item in labelled])]


@pytest.mark.slow
def test_the_hotspot_is_dropped_and_no_fixed_ap_with_it(bundle):
    assert bundle.manifest["provenance"]["dropped_aps"]["travelled with the surveyor"] == [HOTSPOT]


@pytest.mark.slow
def test_bssids_of_one_ap_count_as_one(bundle, campus):
    assert len({(ap.physical_ap, ap.name[:14]) for ap in bundle.aps}) == len(
        {ap.physical_ap for ap in bundle.aps}
    )
    assert len({ap.physical_ap for ap in bundle.aps}) <= 1.03 * 375
    one_ap = [Reading(0, bssid, -50.0) for bssid in campus.bssids[:4]]
    fix = new_localizer(bundle).update([Scan(0, FULL, one_ap)], 0)
    assert (fix.status, fix.aps) == ("degraded", 1)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.slow
def test_the_floor_survives_changed_airwaves(bundle, campus, change):
    assert floor_accuracy(new_localizer(bundle), campus, change) >= 0.95


@pytest.mark.parametrize("interval_s", [0.2, 4, 30])
@pytest.mark.slow
def test_a_floor_change_shows_within_three_scans(bundle, campus, interval_s):
    truth = np.repeat([1, 2, 3, 2, 5, 4, 1], 8)
    shown = np.array(floors(bundle, campus.walk(truth.tolist(), interval_s)), int)
    assert (shown == truth).reshape(-1, 8)[:, 2:].all()
    assert np.count_nonzero(np.diff(shown)) == 6


@pytest.mark.parametrize("interval_s", [0.2, 4, 30])
@pytest.mark.slow
def test_one_wild_scan_never_changes_the_floor_and_is_not_ok(bundle, campus, interval_s):
    walk = campus.walk([2, 5, 2, 2, 1, 2, 2, 3, 2, 2, 5, 2], interval_s)
    fixes = follow(new_localizer(bundle), [item.scan for item in walk])
    assert {fix.floor for fix in fixes} == {"2"}
    assert {fix.status for fix, item in zip(fixes, walk) if item.floor != 2} == {"degraded"}


@pytest.mark.parametrize("interval_s", [4, 30])
@pytest.mark.slow
def test_slow_walks_are_followed(bundle, campus, interval_s):
    walk = campus.walk([3] * 40, interval_s)
    fixes = follow(new_localizer(bundle), [item.scan for item in walk])
    errors_m = [np.hypot(*(item.xy_m - (fix.x_m, fix.y_m))) for fix, item in zip(fixes, walk)]
    assert np.mean(errors_m) < 4
    assert not any(fix.status == "ok" and m > 10 for fix, m in zip(fixes, errors_m))
    # `train` allows 6% false alarms: of 40 scans, up to 7 at three times the sampling error.
    assert sum(fix.code not in NO_ALARM for fix in fixes) <= 7


@pytest.mark.parametrize("kind", [RANGING, PARTIAL])
@pytest.mark.slow
def test_a_few_aps_between_full_scans_are_not_a_scan_in_which_the_rest_vanished(
    bundle, campus, kind
):
    localizer = new_localizer(bundle)
    scans = [item.scan for item in campus.walk([2, 2, 2], 30)]
    before, last = follow(localizer, scans)[-1], scans[-1]
    few = last._replace(kind=kind, readings=sorted(last.readings, key=lambda r: -r[2])[:5])
    for fix in follow(localizer, [retimed(few, 60.2 + 0.2 * n) for n in range(140)]):
        assert fix.floor == "2" and fix.code in NO_ALARM
        assert np.hypot(fix.x_m - before.x_m, fix.y_m - before.y_m) < 4
    assert fix.status == "ok"


@pytest.mark.slow
def test_another_site_gives_no_fix_and_one_weak_ap_is_not_ok(bundle, campus):
    foreign = Campus(seed=7).walk([1], 4)[0].scan
    assert new_localizer(bundle).update([foreign], 0).status == "no_fix"
    overheard = foreign._replace(readings=[*foreign.readings, Reading(0, campus.bssids[0], -89.0)])
    assert new_localizer(bundle).update([overheard], 0).status == "degraded"


def test_exclusion_by_name_or_pattern_and_rare_aps(campus):
    walk = campus.walk([1] * 30, 4)
    walk[0].scan.readings.append(Reading(0, "passer-by", -70.0))
    survey = simulated_survey(walk)
    first = survey.aps[0]
    unfit = unfit_aps(survey, ApFile(), [first.upper().replace(":", "-"), "*:03"])
    excluded = {name for name in survey.aps if name == first or name.endswith(":03")}
    assert set(np.array(survey.aps)[unfit["excluded"]]) == excluded
    assert unfit["heard at fewer than 3 places"][survey.aps.index("passer-by")]
    with pytest.raises(InputError, match="no such AP"):
        unfit_aps(survey, ApFile(), ["typo"])


@pytest.mark.parametrize("room", ["office", "lecture_theatre", "corridor"])
def test_no_ap_of_a_real_room_is_merged_or_taken_for_a_hotspot(data, room):
    survey = read_survey([data / "rtt-rooms" / f"{room}_train.csv"], 0.6)
    assert not unfit_aps(survey, ApFile(), [])["travelled with the surveyor"].any()
    assert [ap.physical_ap for ap in access_points(survey, ApFile())] == list(range(5))
