"""Areas that are drawn, renamed and deleted, below the browser."""

import contextlib
import itertools
import json
import pathlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.errors import InputError
from edge.plans.areas import read_areas
from edge.plans.control_points import fit_georeference
from edge.plans.earth import to_degrees
from edge.plans.file import list_areas, read_plans
from edge.plans.plan import ControlPoint
from edge.survey.outline import outline_in
from tests.edge.plans.test_areas import SQUARE, collection, feature
from tests.edge.survey.site import Site, plan
from tests.edge.survey.test_bad_connection import killed_at, new_site

BAY = [[10, 10], [30, 10], [30, 20], [10, 20]]
RESCALE = {"floor": "G", "new_floor": "H", "length_px": 50, "length_m": 100}
DOOR = dict(feature([5, 6, 7], "Point", kind_of="door"), id=7)


def drawing(site, corners_m=BAY, floor="G", **fields):
    stamp = site.floors.stamps[0]
    return site.stamped("add_area", floor=floor, plan=stamp, corners_m=corners_m, **fields)


def draw(site, *arguments, **fields):
    return site.send(drawing(site, *arguments, **fields))


def shown(site):
    return site.floors.areas(site.floors.plans[0]).shown()


def key(site, name):
    return next(area["key"] for area in shown(site) if area["name"] == name)


def file_of(site, floor="G"):
    return next(one for one in list_areas(site.plans_path) if one.label.floor == floor)


def trained_on(site, floor="G"):
    return read_areas(*file_of(site, floor)[1:])


def described(site, floor="G"):
    return [(area.name, area.walkable) for area in trained_on(site, floor)]


def document(site):
    return json.loads(pathlib.Path(file_of(site).path).read_bytes())


def give(site, content, unit="m", floors="G", apart=False):
    """The user's own file, named by these floors' entries or by entries of its own."""
    plans = pathlib.Path(site.plans_path)
    own, entries = plans.with_name("own.json"), json.loads(plans.read_text())
    own.write_text(json.dumps(content))
    for entry in [entry for entry in entries if entry["floor"] in floors]:
        if apart:
            entry = {"floor": entry["floor"]}
            entries.insert(0, entry)
        entry.update(areas=own.name, areas_unit=unit)
    plans.write_text(json.dumps(entries))
    site.restart()
    return own


def test_areas_are_drawn_changed_and_deleted_in_one_file_and_leave_the_walk_alone(site, tmp_path):
    site.tap(0, 1)
    assert "areas-G.geojson" in draw(site, BAY[::-1], name=" Bay ").message
    draw(site, SQUARE, name="", not_walkable=True)
    assert described(site) == [("Bay", None), (None, False)] and not file_of(site).in_degrees
    assert trained_on(site)[0].rings[0].tolist() == [BAY[3], *BAY]
    site.do("edit_area", floor="G", key=key(site, "Bay"), name="Dock", not_walkable=True)
    site.do("edit_area", floor="G", key=key(site, None), name="Pit", not_walkable=False)
    assert described(site) == [("Dock", False), ("Pit", None)]
    for name in "Dock", "Pit":
        assert (
            site.do("remove_area", floor="G", key=key(site, name)).message == f"Deleted “{name}”."
        )
    assert trained_on(site) == [] and len(list(tmp_path.glob("*.geojson"))) == 1
    assert len(site.taps()) == 1 and site.survey.state()["doing"] == "tap"


@pytest.mark.parametrize("name", ["<b>x</b>", "=1+1", "装卸\u3000区", "👩\u200d🔧", "长" * 500])
def test_a_name_is_kept_as_it_was_typed(site, name):
    assert not draw(site, name=name).refused and described(site) == [(name, None)]


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"name": " "}, "or mark it as not walkable"),
        ({"name": "a" * 501}, "at most 500"),
        ({"name": "a\x1b[2J"}, "one line"),
        ({"name": ["a"]}, "one line"),
        ({"corners_m": [BAY[0], BAY[1], BAY[1], BAY[0]]}, "three different corners"),
        ({"corners_m": []}, "three different corners"),
        ({"corners_m": [[1, 1], [5, 5.01], [9, 9]]}, "in a line"),
        ({"corners_m": [BAY[0], BAY[2], BAY[1], BAY[3]]}, "crosses itself"),
        ({"corners_m": [[0, 0], [2, 2], [5, 5], [5, 0], [2, 2], [0, 3]]}, "crosses itself"),
        ({"corners_m": [*BAY, [-5, 15]]}, "off the plan"),
        ({"corners_m": [*BAY, [float("nan"), 15]]}, "in numbers"),
        ({"corners_m": BAY * 26}, "at most 100 corners"),
        ({"floor": "9"}, "no plan of floor 9"),
    ],
)
def test_a_refused_area_writes_nothing(site, tmp_path, changes, cause):
    answer = draw(site, **dict({"name": "Bay"}, **changes))
    assert answer.refused and cause in answer.message
    assert not list_areas(site.plans_path) and not list(tmp_path.glob("*.geojson"))


@given(st.sets(st.integers(0, 11), min_size=4), st.booleans(), st.floats(0, 6))
def test_corners_on_a_circle_are_taken_in_order_either_way_and_in_no_other(hours, back, turn_rad):
    points_m = 40 * np.exp(1j * (turn_rad + np.pi / 6 * np.array(sorted(hours, reverse=back))))
    corners_m = (50 + np.column_stack([points_m.real, points_m.imag])).tolist()
    x_m, y_m = outline_in({"corners_m": corners_m}, plan("G")).T
    assert len(x_m) == len(hours) + 1 and x_m[:-1] @ y_m[1:] > x_m[1:] @ y_m[:-1]
    with pytest.raises(InputError, match="crosses"):
        outline_in({"corners_m": corners_m[1::-1] + corners_m[2:]}, plan("G"))


def test_a_late_request_hits_neither_another_area_nor_a_plan_that_has_changed(site):
    draw(site, name="A"), draw(site, name="B")
    late = [site.stamped("remove_area", floor="G", key=key(site, "A")), drawing(site, name="C")]
    site.do("remove_area", floor="G", key=key(site, "A"))
    assert "changed or deleted" in site.send(late[0]).message
    site.do("edit_floor", **dict(RESCALE, new_floor="G"))
    assert "draw it again" in site.send(late[1]).message and described(site) == [("B", None)]


@pytest.mark.parametrize("apart", [False, True])
def test_the_user_s_file_is_left_alone_and_its_copy_loses_nothing(site, apart):
    hall = dict(feature([[SQUARE], [BAY]], "MultiPolygon", NAME=12, Walkable="yes", rent=9), id="h")
    content = dict(collection(DOOR, hall), title="Ours")
    own = give(site, content, floors="G1", apart=apart)
    assert [area["name"] for area in shown(site)] == ["12", "12"]
    answer = site.do("edit_area", floor="G", key=key(site, "12"), name="Hall")
    assert "own.json is left as it was" in answer.message
    assert own.read_text() == json.dumps(content) and described(site, "1") == [("12", True)] * 2
    hall["properties"]["NAME"] = "Hall"
    assert document(site) == json.loads(json.dumps(dict(content, generator="wifiloc survey")))
    site.do("remove_area", floor="G", key=key(site, "Hall"))
    assert trained_on(site) == []
    draw(site, name="Bay")
    assert document(site)["features"][0] == DOOR and described(site) == [("Bay", None)]


@pytest.mark.parametrize("how", ["shared", "read-only"])
def test_a_file_of_wifiloc_s_is_copied_too_once_it_is_shared_or_read_only(site, how):
    draw(site, name="A")
    own = give(site, document(site), floors="G1" if how == "shared" else "G")
    own.chmod(0o644 if how == "shared" else 0o444)
    before = own.read_bytes()
    draw(site, name="B")
    assert own.read_bytes() == before and described(site) == [("A", None), ("B", None)]


@pytest.mark.parametrize("lone", [feature(), feature()["geometry"]])
def test_a_lone_polygon_can_be_named(site, lone):
    give(site, lone)
    site.do("edit_area", floor="G", key=key(site, None), name="Hall")
    assert described(site) == [("Hall", None)]


def test_a_file_in_degrees_stays_in_degrees(tmp_path):
    points = ControlPoint(0, 0, 48.1, 11.6), ControlPoint(74.5, 0, 48.1, 11.601)
    ring = np.column_stack(to_degrees(fit_georeference(points), *np.array(SQUARE).T)[::-1])
    with contextlib.closing(Site(tmp_path, [plan("G")._replace(control_points=points)])) as site:
        give(site, feature([ring.tolist()], name="Hall"), unit=None)
        draw(site, name="Bay")
        assert file_of(site).in_degrees and (trained_on(site)[0].rings[0] == ring).all()
        assert [area["rings_m"] for area in shown(site)] == [[SQUARE], [[*BAY, BAY[0]]]]
        site.do("edit_floor", **dict(RESCALE, length_m=50.5))
        assert shown(site)[1]["box_m"] == [[10.1, 10.1], [30.3, 20.2]]


@pytest.mark.parametrize(
    "content, unit, cause", [([], "m", "not GeoJSON"), (feature(), None, "need control points")]
)
def test_a_file_that_cannot_be_shown_is_not_replaced_and_stops_no_tap(site, content, unit, cause):
    own = give(site, content, unit)
    for answer in draw(site, name="Bay"), site.do("edit_floor", **RESCALE):
        assert answer.refused and cause in answer.message
    assert file_of(site).path == str(own) and not site.tap(0, 1).refused


@pytest.mark.parametrize("apart", [False, True])
def test_areas_follow_their_floor_and_outlast_it(tmp_path, apart):
    with contextlib.closing(Site(tmp_path, [plan("G")._replace(origin_m=(-4, 2)), "1"])) as site:
        give(site, collection(DOOR, feature([BAY], name="Bay")), floors="G1", apart=apart)
        before_px = site.floors.plans[0].to_px(*np.array(BAY).T)
        assert not site.do("edit_floor", **RESCALE).refused
        assert np.allclose(
            site.floors.plans[0].to_px(*trained_on(site, "H")[0].rings[0].T), before_px
        )
        assert trained_on(site, "1")[0].rings[0].tolist() == BAY
        path = pathlib.Path(file_of(site, "H").path)
        site.do("remove_floor", floor="H")
        assert json.loads(path.read_text())["features"][0]["geometry"]["coordinates"] == [14, 10, 7]


@pytest.mark.parametrize("change", ["first", "second", "delete", "rescale"])
def test_a_kill_at_any_moment_neither_loses_nor_doubles_an_area(change):
    def on_disk():
        """As `train` would find them, with no restart: each area's width in pixels."""
        m_per_px, files = read_plans(site.plans_path)[0].m_per_px, list_areas(site.plans_path)
        areas = [area for one in files for area in read_areas(one.path, False)]
        return [np.ptp(area.rings[0][:, 0]) / m_per_px for area in areas]

    before, after = {"first": (0, 1), "second": (1, 2), "delete": (2, 1), "rescale": (1, 1)}[change]
    for number in itertools.count():
        with new_site() as (site, folder):
            site.tap(0, 10)
            for _ in range(before):
                draw(site, name="Bay")
            action = drawing(site, name="Bay")
            if change == "delete":
                action = site.stamped("remove_area", floor="G", key=key(site, "Bay"))
            elif change == "rescale":
                action = site.stamped("edit_floor", **RESCALE)
            with killed_at(number, folder) as killed:
                site.send(action)
            assert on_disk() in ([20] * before, [20] * after)
            site.restart()
            assert not site.send(action).refused and not site.send(action).refused
            assert on_disk() == [20] * after
            assert len(list(folder.glob("*.geojson"))) == 1 + (change == "rescale")
        if not killed:
            break
    assert number > 1
