import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibration.simulated_office import draw_plan
from calibration.zones import lay_zones
from edge.bundle.archive import load_bundle
from edge.bundle.ground import FloorGround
from edge.plans.areas import Area
from edge.plans.plan import ControlPoint
from export.layout import FOLDERS
from tests.support import follow, new_localizer, save_plans
from tests.trained import ROOT
from wifiloc.cli import main

GROUND = FloorGround(np.array([0.0, 0.0, 1.0]), np.zeros((30, 30, 2), np.uint8))
CORNERS, SIDES = st.integers(0, 15), st.integers(1, 15)


def ring(x_m, y_m, width_m, height_m):
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (width_m, height_m) + (x_m, y_m)


@given(
    st.lists(
        st.tuples(CORNERS, CORNERS, SIDES, SIDES),
        min_size=1,
        unique_by=lambda b: b[2] * b[3],
        max_size=6,
    )
)
def test_each_place_has_the_smallest_zone_that_holds_it(boxes):
    names = ["a", "b", "c", "a", "null", "=1+1"]
    zones = lay_zones([Area([ring(*b)], None, name) for b, name in zip(boxes, names)], GROUND)
    places_m = (np.arange(-2.5, 33, 2) + 1j * np.arange(-2.5, 33, 2)[:, None]).ravel()
    for place_m, code in zip(places_m, zones.codes_at(places_m)):
        holding = [
            (width * height, name)
            for (x, y, width, height), name in zip(boxes, names)
            if x < place_m.real < x + width and y < place_m.imag < y + height
        ]
        assert zones.name_at(place_m) == zones.names[code] == min(holding, default=(0, None))[1]


def test_a_hole_is_outside_and_a_vast_zone_leaves_the_others_fine():
    areas = [
        Area([ring(-1e5, -1e5, 2e5, 2e5)], None, "campus"),
        Area([ring(0, 0, 20, 20), ring(1, 1, 18, 18)], None, "corridor"),
        Area([ring(0, 0, 10, 10)], None, "lab"),
        Area([ring(4, 4, 2, 2)], False),
    ]
    zones = lay_zones(areas, GROUND)
    found = [zones.name_at(place_m) for place_m in (0.5 + 5j, 5 + 5j, 15 + 15j, 90 + 90j)]
    assert found == ["corridor", "lab", "campus", "campus"]
    assert lay_zones(areas[3:], GROUND) is None


def write_plans(folder, floor, names):
    """Each name gets the whole floor."""
    geometry = {"type": "Polygon", "coordinates": [ring(-5, -5, 40, 30).tolist()]}
    features = [{"type": "Feature", "geometry": geometry, "properties": {"name": n}} for n in names]
    (folder / "a.json").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    entry = {"floor": floor, "areas": "a.json", "areas_unit": "m"}
    (folder / "plans.json").write_text(json.dumps([entry]))
    return str(folder / "plans.json")


@pytest.mark.parametrize("name", ["room", "unsurveyed", "7fd65a4", "33867c7"])
def test_areas_change_and_go_without_any_training(trained, walk, tmp_path, name):
    released = sorted((ROOT / "tests/released" / name).glob("*.wifiloc"))
    path = str(released[0] if released else trained / f"{name}.wifiloc")
    old, new = load_bundle(path), str(tmp_path / "new.wifiloc")
    for names in ["Bay 1"], ["Bay 2"], []:
        plans = write_plans(tmp_path, old.floors[0].floor, names)
        assert main(["update", path, "--plans", plans, "-o", new]) == 0
        bundle, path = load_bundle(new), new
        assert [area.name for area in bundle.areas(0)] == names
        assert (bundle.zones[0].names[1:] if bundle.zones[0] else []) == names
        if not released:
            assert follow(new_localizer(bundle), walk[:3])[-1].zone == next(iter(names), None)
    assert all(
        bundle.files[n] == data for n, data in old.files.items() if not n.startswith(FOLDERS)
    )


def test_areas_in_degrees_use_the_georeference_that_the_bundle_has(trained, tmp_path):
    points = [ControlPoint(0, 0, 48.1, 11.6), ControlPoint(22.3, 0, 48.1, 11.6003)]
    plans, site = str(tmp_path / "plans.json"), str(tmp_path / "site.wifiloc")
    save_plans(plans, [draw_plan(1)._replace(control_points=tuple(points))])
    assert main(["update", str(trained / "room.wifiloc"), "--plans", plans, "-o", site]) == 0
    geometry = {"type": "Polygon", "coordinates": [ring(11.6, 48.1, 0.0001, 0.0001).tolist()]}
    (tmp_path / "a.json").write_text(
        json.dumps({"geometry": geometry, "properties": {"name": "a"}})
    )
    (tmp_path / "plans.json").write_text('[{"areas": "a.json"}]')
    assert main(["update", site, "--plans", plans, "-o", site]) == 0
    zones = load_bundle(site).zones[0]
    assert (zones.name_at(7 + 5j), zones.name_at(8 + 5j)) == ("a", None)
