import json
import math

import numpy as np
import pytest

from edge.bundle.archive import Bundle, load_bundle, save_bundle
from edge.bundle.plans import pack_plans
from edge.errors import InputError
from edge.plans.earth import to_degrees
from edge.plans.file import read_plans
from edge.plans.image import PNG, grey_png
from edge.plans.plan import Plan
from edge.site import Georeference
from tests.edge.plans.test_earth import control_points
from tests.support import run, save_plans

GREY = np.arange(24, dtype=np.uint8).reshape(4, 6)
PLAN = Plan(None, "1", grey_png(GREY), PNG, (6, 4), 0.5, (10.0, 20.0))
ENTRY = {"floor": 1, "image": "a.png", "m_per_px": 0.5, "origin_m": [10, 20]}
RELEASED = "tests/released/7fd65a4/"


def read(folder, *entries):
    (folder / "a.png").write_bytes(PLAN.image)
    (folder / "plans.json").write_text(json.dumps(entries))
    return read_plans(str(folder / "plans.json"))


def test_the_origin_is_the_lower_left_corner_and_y_is_up(tmp_path):
    assert read(tmp_path, ENTRY) == [PLAN]
    assert PLAN.to_m(0, 4) == (10, 20) and PLAN.to_m(6, 0) == (13, 22)
    turned = PLAN._replace(yaw_rad=math.pi / 2)
    assert turned.to_m(6, 0) == pytest.approx((8, 23))
    assert turned.to_px(8, 23) == pytest.approx((6, 0))


@pytest.mark.parametrize(
    "text",
    [
        "image: my map.pgm\nresolution: 0.500000\norigin: [10.0, 20.0, 0.3]\nnegate: 0\n\n",
        '\ufeff---\r\n# saved\r\nimage: "my map.pgm" # x\r\nresolution: 5e-1 # m\r\n'
        "origin: [10,\r\n  20, 0.3]\r\n",
        "image: ./my map.pgm\norigin:\n- 10\n- 20\n- 0.3\nresolution: 0.5\n",
    ],
)
def test_a_ros_map_keeps_its_yaw_and_its_pgm_becomes_a_png(tmp_path, text):
    (tmp_path / "ros").mkdir()
    (tmp_path / "ros/map.yaml").write_bytes(text.encode())
    (tmp_path / "ros/my map.pgm").write_bytes(b"P5\n# 0.5 m/pix\n6 4\n255\n" + GREY.tobytes())
    assert read(tmp_path, {"floor": "1", "map": "ros/map.yaml"}) == [
        PLAN._replace(yaw_rad=0.3, occupancy=pytest.approx((205.02, 255)))
    ]


@pytest.mark.parametrize(
    "in_map, given, yaw_rad, warnings",
    [
        (0.3, {}, 0.3, 1),
        (0.3, {"yaw_rad": 0}, 0, 0),
        (0.3, {"yaw_rad": 0.3}, 0.3, 0),
        (0, {}, 0, 0),
    ],
)
def test_a_maps_yaw_is_warned_of_until_the_entry_has_one(
    tmp_path, in_map, given, yaw_rad, warnings
):
    (tmp_path / "map.yaml").write_text(f"image: a.png\nresolution: 0.5\norigin: [1, 2, {in_map}]")
    read(tmp_path, {"floor": "1", "map": "map.yaml", **given})
    said = []
    (plan,) = read_plans(str(tmp_path / "plans.json"), said.append)
    assert (plan.origin_m, plan.yaw_rad, len(said)) == ((1, 2), yaw_rad, warnings)
    assert all('"yaw_rad": 0 if' in text and '"yaw_rad": 0.3 to' in text for text in said)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"image": "b.png"}, "b.png: is missing"),
        ({"image": "plans.json"}, "neither a PNG nor a JPEG"),
        ({"image": "a\0"}, "name of a file"),
        ({"m_per_px": None}, "m_per_px is missing"),
        ({"m_per_px": 0}, "m_per_px must be a number"),
        ({"m_per_px": math.nan}, "m_per_px must be a number"),
        ({"origin_m": [0]}, "list of 2 numbers"),
        ({"map": "map.yaml"}, "either map"),
        ({"floor": 1}, "listed twice"),
        ({"control_points": [{}]}, "from 2 to 100"),
        (
            {"control_points": [{"x_m": 0, "y_m": 0, "lat_deg": 120}] * 2},
            "lat_deg of control point 1",
        ),
        ({"control_points": [control_points()[0]._asdict()] * 2}, "floor 2: the control points"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, ENTRY, {**ENTRY, "floor": 2, **change})


def test_saved_plans_read_back_and_overwrite_no_image(tmp_path):
    path, first = tmp_path / "plans.json", PLAN._replace(control_points=tuple(control_points()))
    save_plans(str(path), [first])
    image = tmp_path / json.loads(path.read_text())[0]["image"]
    image.write_bytes(b"a user's file")
    plans = [first, PLAN._replace(floor="../up", yaw_rad=1.0)]
    save_plans(str(path), plans)
    assert read_plans(str(path)) == plans and image.read_bytes() == b"a user's file"


def test_fixes_have_degrees_on_the_floors_with_control_points(tmp_path):
    old, path = load_bundle(RELEASED + "simulated.wifiloc"), str(tmp_path / "site.wifiloc")
    assert old.plans == old.georeferences == [None, None]
    plans = [None, PLAN._replace(floor="2", control_points=tuple(control_points()))]
    entries, images = pack_plans(plans)
    save_bundle(Bundle(dict(old.manifest, plans=entries), {**old.files, **images}), path)
    assert load_bundle(path).plans == plans
    lines = run("locate", path, "--replay", RELEASED + "simulated_walk.csv", "--fast")
    fixes = [json.loads(line) for line in lines.splitlines()]
    assert {"1", "2"} <= {fix["floor"] for fix in fixes}
    for fix in fixes:
        expected = None, None
        if fix["floor"] == "2":
            frame = Georeference(48.1, 11.6, east_rad=0.4)
            expected = pytest.approx(to_degrees(frame, fix["x_m"], fix["y_m"]), abs=1e-8)
        assert (fix["lat_deg"], fix["lon_deg"]) == expected
