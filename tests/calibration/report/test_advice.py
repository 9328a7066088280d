from dataclasses import replace

import numpy as np
import pytest

from calibration.ground import lay_ground
from calibration.plans import SitePlans
from calibration.report.advice import Gaps, find_gaps, find_rings
from calibration.survey.read import read_survey
from edge.bundle.archive import Bundle
from edge.bundle.ground import pack_ground
from edge.plans.areas import Area
from tests.calibration.report.scenes import near, scored


@pytest.fixture
def floor(survey):
    return survey.select(survey.scans["floor"].to_numpy() == 0)


def rings(bundle, survey, errors_m=0.5, gaps=None):
    scans, places_m = scored(survey, errors_m).scans, np.unique(survey.xy_m, axis=0)
    return find_rings(bundle, survey, places_m, gaps or Gaps(), scans, 2.0)


def gaps_of(bundle, survey, areas=()):
    ground = pack_ground(lay_ground(survey, SitePlans(areas={survey.floors[0]: areas})))
    bundle = Bundle(bundle.manifest, bundle.files | ground)
    return find_gaps(bundle, 0, np.unique(survey.xy_m, axis=0))


def box(x0_m, y0_m, x1_m, y1_m, walkable):
    ring_m = np.array([[x0_m, y0_m], [x1_m, y0_m], [x1_m, y1_m], [x0_m, y1_m]], float)
    return Area([ring_m], walkable)


def test_a_whole_survey_within_its_target_has_no_ring(office, floor):
    errors_m = np.where(near(floor, 5, 5, 2.1), 1.9, 0.2)
    assert rings(office, floor, errors_m, gaps_of(office, floor)) == []


def test_errors_are_ringed_worst_first_and_one_near_miss_is_not(office, floor):
    errors_m = (
        5 * near(floor, 19, 7, 2.1) + 9 * near(floor, 3, 3, 0.1) + 3 * near(floor, 11, 9, 0.1)
    )
    assert [(*ring.xy_m, ring.why) for ring in rings(office, floor, errors_m)] == [
        (19, 7, "Errors over 2 m in 60 of 60 fixes, up to 5.0 m."),
        (3, 3, "Errors over 2 m in 12 of 60 fixes, up to 9.0 m."),
    ]


def test_a_stray_fix_among_good_ones_is_no_fault_of_the_survey(office, trained):
    walk = read_survey([trained / "room_walk.csv"])
    assert rings(office, walk, 9 * (walk.scans.index == 40)) == []


def test_an_unsurveyed_corridor_is_ringed_and_a_shop_is_not(office, floor):
    west = floor.select(floor.xy_m[:, 0] < 12)
    areas = [box(0, 0, 24, 12, True), box(12, 0, 24, 4, False), box(12, 8, 24, 12, False)]
    gaps = gaps_of(office, west, areas)
    found = rings(office, west, gaps=gaps)
    assert found and gaps.surveyed_share == pytest.approx((144 + 8) / (144 + 48), abs=0.03)
    for ring in found:
        assert ring.xy_m[0] > 14 and 4 <= ring.xy_m[1] <= 8
        apart_m = np.hypot(*(west.xy_m - ring.xy_m).T).min()
        assert ring.why == f"Walkable ground about {apart_m:.0f} m from the nearest surveyed place."


def test_without_areas_only_a_hole_is_a_gap(office, floor):
    holed = floor.select(~near(floor, 12, 6, 4.9))
    (ring,) = rings(office, holed, gaps=gaps_of(office, holed))
    assert np.hypot(*(ring.xy_m - (12, 6))) < 1 and ring.why.startswith(
        "A hole in the survey, about 5 m"
    )


@pytest.mark.parametrize("radius_m, count", [(0.1, 0), (3, 1)])
def test_too_few_aps_is_said_only_if_no_scan_in_the_ring_hears_enough(
    office, floor, radius_m, count
):
    readings = floor.readings
    lost = near(floor, 7, 7, radius_m)[readings["scan"]] & (readings["ap"] > 0)
    found = rings(office, replace(floor, readings=readings[~lost]))
    why = "Too few APs: all scans here together hear 1. Add 2."
    assert [(*ring.xy_m, ring.why) for ring in found] == [(7, 7, why)] * count
