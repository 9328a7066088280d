import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.office import simulated_survey
from calibration.north import east_rad
from calibration.plans import in_floor_frames, survey_plans
from calibration.simulated_office import DemoSite, draw_plan
from edge.bundle.archive import Bundle, load_bundle
from edge.bundle.plans import pack_plans
from edge.errors import InputError
from edge.plans.earth import to_degrees
from edge.site import Floor, Georeference
from tests.edge.plans.test_areas import feature
from tests.edge.plans.test_earth import control_points
from tests.support import save_plans

PLAN = draw_plan(1)
PLACED = PLAN._replace(control_points=control_points())
COMPASS_EAST = pytest.approx(0.4 - np.radians(4.5), abs=0.02)  # less Munich's declination


@pytest.fixture(scope="module")
def survey():
    return simulated_survey(DemoSite(2).survey(4.0, 2))


def matched(folder, survey, plan, say=print):
    save_plans(str(folder / "plans.json"), [plan])
    return survey_plans(str(folder / "plans.json"), survey, say).plans


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"floor": "3"}, "no such floor, only floor 1; floor 2"),
        ({"floor": None}, "could be floor 1; floor 2"),
        ({"origin_m": (100, 0)}, "covers x 100.0 to 126.0 .* wholly off it, at x 2.0 to 22.0"),
    ],
)
def test_a_plan_that_does_not_fit_the_survey_is_refused(tmp_path, survey, change, cause):
    with pytest.raises(InputError, match=cause):
        matched(tmp_path, survey, PLAN._replace(**change))


@pytest.mark.parametrize("keys", [("image", "m_per_px", "origin_m"), ("areas", "areas_unit")])
def test_floors_that_the_survey_lacks_are_left_out_in_one_note(tmp_path, survey, keys):
    (tmp_path / "a.png").write_bytes(PLAN.image)
    (tmp_path / "a.json").write_text(json.dumps(feature(walkable=True)))
    areas = {"areas": "a.json", "areas_unit": "m"}
    both = areas | {"image": "a.png", "m_per_px": 0.05, "origin_m": [0, 0]}
    own = {key: both[key] for key in keys}
    entries = [both | {"floor": "3"}, own | {"floor": "2"}, areas | {"floor": "4"}]
    (tmp_path / "plans.json").write_text(json.dumps(entries))
    said = []
    found = survey_plans(
        str(tmp_path / "plans.json"), survey, said.append, dict.fromkeys(survey.floors)
    )
    assert [*found.plans, *found.areas] == [Floor(None, "2")]
    assert len(said) == 1 and "left out the plan of floor 3; floor 4, which" in said[0]


def test_a_maps_yaw_is_told_once_even_if_it_turns_the_plan_off_the_survey(tmp_path, survey):
    (tmp_path / "a.png").write_bytes(PLAN.image)
    (tmp_path / "map.yaml").write_text("image: a.png\nresolution: 0.05\norigin: [0, 0, 3.1]")
    (tmp_path / "plans.json").write_text('[{"floor": "1", "map": "map.yaml"}]')
    said = []
    with pytest.raises(InputError, match="wholly off"):
        survey_plans(str(tmp_path / "plans.json"), survey, said.append)
    assert len(said) == 1 and "AMCL" in said[0]


def test_control_points_give_north_to_their_floor_alone(tmp_path, survey):
    said = []
    plans = matched(tmp_path, survey, PLACED, said.append)
    assert east_rad(survey, [plans.get(f) for f in survey.floors]) == [COMPASS_EAST, None]
    assert "no plan for floor 2" in said[0] and "no latitude and longitude, for floor 2" in said[1]


def test_control_points_place_a_plan_under_a_survey_in_degrees(tmp_path, survey):
    frame, own = Georeference(48.09995, 11.6), Georeference(48.1, 11.6, east_rad=0.4)
    plan = matched(tmp_path, replace(survey, georeference=frame), PLACED)[Floor(None, "1")]
    for pixel in (0, 0), (900, 300):
        expected = to_degrees(own, *PLAN.to_m(*pixel))
        assert to_degrees(frame, *plan.to_m(*pixel)) == pytest.approx(expected, abs=1e-8)


def test_a_test_in_degrees_lands_in_its_floors_frame(survey):
    old = load_bundle("tests/released/7fd65a4/simulated.wifiloc")
    turned = [point._replace(x_m=-point.y_m, y_m=point.x_m) for point in control_points()]
    entries, images = pack_plans([PLACED, PLAN._replace(control_points=turned)])
    bundle = Bundle(dict(old.manifest, plans=entries), images)
    test = replace(survey, georeference=Georeference(48.1, 11.6, east_rad=0.4))
    upstairs = survey.scans[["floor"]].to_numpy() == 1
    expected_m = np.where(upstairs, survey.xy_m[:, ::-1] * (-1, 1), survey.xy_m)
    assert in_floor_frames("test", test, bundle).xy_m == pytest.approx(expected_m, abs=1e-3)
