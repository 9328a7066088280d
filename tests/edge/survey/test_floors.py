import contextlib
import json

import numpy as np
import pytest

from edge.logs.reader import read_labelled
from edge.plans.file import read_plans
from edge.plans.image import grey_png
from edge.plans.plan import ControlPoint
from tests.edge.survey.site import IMAGE, Site, plan, scan
from tests.support import save_plans


def survey_both(site):
    site.tap(0, 10), site.hear(1), site.tap(2, 12)
    site.tap(10, 20, 5, floor="1"), site.hear(11), site.tap(12, 22, 5, floor="1")
    site.tap(20, 30, 6, "stand"), site.hear(21, 22)


def add(site, image=IMAGE, **changes):
    fields = {"draft": site.survey.upload(image), "length_px": 100, "length_m": 12, "floor": "2"}
    return site.do("add_floor", **dict(fields, **changes))


def labels(site):
    surveyed = {(place.building, place.floor) for place, _ in read_labelled(site.log_path)}
    return [tuple(one.label) for one in read_plans(site.plans_path)], surveyed


def test_a_floor_is_renamed_and_scaled_with_its_taps_in_their_places_on_the_picture(tmp_path):
    turned = plan("G")._replace(origin_m=(4.0, -50.0), yaw_rad=0.1)
    with contextlib.closing(Site(tmp_path, [turned, "1"])) as site:
        survey_both(site)
        before = site.placed()
        answer = site.do("edit_floor", floor="G", new_floor="-1", length_px=100, length_m=25)
        assert "50.0 by 25.0 m" in answer.message
        scaled, after = read_plans(site.plans_path)[0], site.placed()
        assert after.pop(11) == before[11] and list(after) == [1, 21, 22]
        for time_s, (x_m, y_m, floor) in after.items():
            assert floor == scaled.floor == "-1"
            assert scaled.to_px(x_m, y_m) == pytest.approx(turned.to_px(*before[time_s][:2]), 1e-4)
        assert site.do("undo").message == "Removed the point with 2 scans on floor -1."


def test_the_pictures_are_read_again_only_when_the_plans_file_changes(site):
    plans, revision = site.floors.plans, site.floors.revision
    site.floors.settle()
    assert site.floors.plans is plans and site.floors.revision > revision
    site.do("edit_floor", floor="G", new_floor="H")
    assert site.floors.labels == [(None, "H"), (None, "1")]


def test_the_plans_may_be_in_a_linked_folder(site, tmp_path):
    survey_both(site)
    (tmp_path / "far" / "away").mkdir(parents=True)
    (tmp_path / "maps").symlink_to(tmp_path / "far" / "away")
    site.plans_path = str(tmp_path / "maps" / "plans.json")
    save_plans(site.plans_path, site.floors.plans)
    site.restart()
    site.do("edit_floor", floor="G", new_floor="H")
    assert labels(site) == ([(None, "H"), (None, "1")], {(None, "H"), (None, "1")})


def test_a_floor_is_not_removed_with_work_that_came_after_the_question(site):
    site.tap(0, 0)
    held = site.stamped("remove_floor", 1, floor="G")
    site.tap(2, 2)
    assert site.send(held).refused and len(site.taps()) == 2


def test_a_plan_that_could_be_of_two_buildings_edits_neither(site):
    for building in "NS":
        site.log.write(scan(1), {"x_m": 1, "y_m": 0, "floor": "G", "building": building})
    site.restart()
    assert "several floors" in site.do("remove_floor", floor="G").message


def test_the_first_building_can_be_named_later_and_then_renamed(site):
    survey_both(site)
    assert "every floor" in add(site, building="South").message
    assert site.do("edit_floor", floor="G", new_floor="G", new_building="North").refused
    site.do("edit_floor", floor="G", new_floor="G", new_building="North", whole_building=True)
    assert not add(site, floor="G", building="South").refused
    site.do(
        "edit_floor", floor="1", building="North", new_floor="1", new_building="N, old",
        whole_building=True,
    )  # fmt: skip
    north = [("N, old", "G"), ("N, old", "1")]
    assert labels(site) == ([*north, ("South", "G")], set(north))
    site.do("remove_floor", floor="G", building="N, old", whole_building=True)
    assert site.floors.labels == [("South", "G")] and not list(site.log.rows())


def test_a_removed_floor_s_rows_are_kept_beside_the_log(site, tmp_path):
    survey_both(site)
    answer = site.do("remove_floor", floor="G")
    (spare,) = tmp_path.glob("survey.csv.removed-*")
    assert spare.name in answer.message and labels(site) == ([(None, "1")], {(None, "1")})
    assert {reading.time_s for _, reading in read_labelled(str(spare))} == {1, 21, 22}
    assert {row.time_s for row in site.log.rows()} == {"10.0", "11", "12.0"}


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"new_floor": "G"}, "already a floor G"),
        ({"new_floor": "g"}, "already a floor"),
        ({"new_floor": " "}, "needs a name"),
        ({"new_floor": "=cmd()"}, "cannot be a label"),
        ({"floor": "9"}, "no plan of floor 9"),
        ({"length_px": 100, "length_m": 0.01}, "whole picture would be 0.020 by 0.010 m"),
        ({"length_px": 3, "length_m": 5}, "too close"),
    ],
)
def test_a_refused_edit_changes_nothing(site, tmp_path, changes, cause):
    survey_both(site)
    files = [tmp_path / "survey.csv", tmp_path / "plans.json"]
    before = [path.read_bytes() for path in files]
    answer = site.do("edit_floor", **dict({"floor": "1", "new_floor": "1"}, **changes))
    assert answer.refused and cause in answer.message
    assert [path.read_bytes() for path in files] == before


def test_a_plan_is_replaced_only_when_asked_and_keeps_all_else(tmp_path):
    points = ControlPoint(0, 0, 48.1, 11.6), ControlPoint(74.5, 0, 48.1, 11.601)
    old = plan("2")._replace(origin_m=(3.0, 4.0), yaw_rad=0.5, control_points=points)
    with contextlib.closing(Site(tmp_path, [old, "G"])) as site:
        entries = json.loads((tmp_path / "plans.json").read_text())
        (tmp_path / "plans.json").write_text(json.dumps([dict(e, note="kept") for e in entries]))
        image = grey_png(np.zeros((100, 200), np.uint8))
        assert "not replaced" in add(site, image).message and site.floors.plans[0] == old
        assert not add(site, image, replace=True).refused
        assert read_plans(site.plans_path)[0] == old._replace(image=image, m_per_px=0.12)
        assert (tmp_path / "plans.json").read_text().count("kept") == 2
        assert (tmp_path / entries[0]["image"]).read_bytes() == IMAGE
        site.tap(0, 1)
        assert "already has readings" in add(site, floor="G", replace=True).message
        assert "choose it again" in add(site, floor="3", draft="older").message
