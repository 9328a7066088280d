import pytest

from edge.errors import InputError
from edge.plans.control_points import fit_georeference
from edge.plans.earth import to_degrees, to_metres
from edge.plans.plan import ControlPoint
from edge.site import Georeference

CORNERS_M = [(0, 0), (300, 0), (300, 200), (0, 200)]


def control_points(places_m=CORNERS_M, plan_m=None):
    frame = Georeference(48.1, 11.6, east_rad=0.4)
    return [
        ControlPoint(*claimed_m, *to_degrees(frame, *true_m))
        for true_m, claimed_m in zip(places_m, plan_m or places_m)
    ]


def test_degrees_are_those_that_proj_gives():
    frame, degrees = Georeference(48.1, 11.6), (48.097301845, 11.605370215)
    assert to_degrees(frame, 400, -300) == pytest.approx(degrees, abs=1e-8)
    assert to_metres(frame, *degrees) == pytest.approx((400, -300), abs=1e-3)


def test_a_plan_whose_scale_is_slightly_out_still_meets_its_control_points():
    points = control_points(plan_m=[(1.015 * x, 1.015 * y) for x, y in CORNERS_M])
    for point in points:
        assert to_degrees(fit_georeference(points), *point[:2]) == pytest.approx(
            point[2:], abs=1e-8
        )


def test_close_points_do_not_stretch_the_floor():
    points = control_points([(0, 0), (10, 0)], [(0, 0), (11.5, 0)])
    assert fit_georeference(points).scale == pytest.approx(1.02)


@pytest.mark.parametrize(
    "places_m, plan_m, cause",
    [
        (CORNERS_M, [(1.025 * x, 1.025 * y) for x, y in CORNERS_M], "the plan's scale"),
        (CORNERS_M, [*CORNERS_M[:3], (0, 205)], "points 1 and 4 are 205.0 m apart"),
        (CORNERS_M, [(x, -y) for x, y in CORNERS_M], "mirror image"),
        ([(0, 0), (100, 0), (200, 0)], [(0, 0), (100, 12), (200, 0)], "point 2 is 8.0 m from"),
        ([(0, 0), (1, 0)], None, "too close"),
        ([(0, 0), (0, 0)], None, "too close"),
    ],
)
def test_points_that_disagree_are_refused(places_m, plan_m, cause):
    with pytest.raises(InputError, match=cause):
        fit_georeference(control_points(places_m, plan_m))
