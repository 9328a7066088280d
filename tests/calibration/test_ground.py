"""On the simulated office, surveyed along its corridor at y = 6."""

import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.office import simulated_survey
from calibration.ground import lay_ground, merged_ground
from calibration.plans import SitePlans, survey_plans
from calibration.simulated_office import DemoSite
from edge.bundle.archive import Bundle, load_bundle
from edge.bundle.ground import Ground, pack_ground
from edge.errors import InputError
from edge.plans.earth import to_degrees
from edge.plans.image import grey_png
from edge.scan import ENU, Motion
from edge.site import Georeference
from tests.edge.bundle.test_areas import listed
from tests.edge.estimator.damage import by_rss, errors_m
from tests.edge.plans.test_areas import collection, feature
from tests.support import new_localizer, refusal
from wifiloc.cli import main


def box(x0_m, y0_m, x1_m, y1_m):
    return [[x0_m, y0_m], [x1_m, y0_m], [x1_m, y1_m], [x0_m, y1_m]]


OFFICE = collection(
    feature([box(14, 0, 24, 20), box(17, 12, 22, 18)], walkable=False, name="store"),
    feature([box(-10, -10, 34, 20)], walkable=True),
    feature([box(0, 8, 8, 16)], name="kitchen"),
)


@pytest.fixture(scope="module")
def survey():
    site = DemoSite()
    return simulated_survey(site.scan(x_m, np.array([x_m, 6.0]), 1) for x_m in range(1, 24, 2))


@pytest.fixture
def planned(tmp_path):
    def planned(survey, document=OFFICE, **entry):
        (tmp_path / "areas.geojson").write_text(json.dumps(document))
        entry = entry or {"areas": "areas.geojson", "areas_unit": "m"}
        (tmp_path / "plans.json").write_text(json.dumps([entry]))
        return survey_plans(str(tmp_path / "plans.json"), survey, print)

    return planned


def priors(rasters, *places_m):
    blocked, off_path_m = Ground(rasters, 1).at(np.zeros(len(places_m), int), np.array(places_m))
    return blocked.round(1).tolist(), off_path_m.round().tolist()


def test_without_a_plan_nothing_is_blocked_and_the_paths_are_kept(survey):
    found = priors(lay_ground(survey, SitePlans()), 4 + 6j, 4 + 8j, 4 + 13j, 900 + 6j)
    assert found == ([0, 0, 0, 0], [0, 2, 7, 8])


@pytest.mark.parametrize(
    "place_m, blocked",
    [(4 + 12j, 0), (20 + 2.5j, 1), (15 + 2.5j, 0.5), (19.5 + 15j, 0), (20 + 6j, 0), (4 + 25j, 1)],
    ids=["a zone", "the store", "its edge", "its hole", "where the survey went", "outdoors"],
)
def test_areas_block_ground_by_its_depth(survey, planned, place_m, blocked):
    (found,), _ = priors(lay_ground(survey, planned(survey)), place_m)
    assert found == pytest.approx(blocked, abs=0.15)  # a cell is an eighth of the full depth


def test_areas_in_degrees_land_in_the_survey_s_frame(survey, planned):
    frame = Georeference(48.1, 11.6, east_rad=0.4)
    turned = json.loads(json.dumps(OFFICE))
    for geometry in (one["geometry"] for one in turned["features"]):
        rings = geometry["coordinates"]
        geometry["coordinates"] = [[to_degrees(frame, *m)[::-1] for m in ring] for ring in rings]
    placed = planned(replace(survey, georeference=frame), turned, areas="areas.geojson")
    for one, other in zip(*(p.areas[survey.floors[0]] for p in (placed, planned(survey)))):
        assert np.vstack(one.rings) == pytest.approx(np.vstack(other.rings), abs=1e-3)


@pytest.mark.parametrize(
    "entry, document, cause",
    [
        ({}, OFFICE, 'no georeference .* "areas_unit": "m"'),
        ({"areas_unit": "ft"}, OFFICE, 'areas_unit must be "m"'),
        ({"areas_unit": "m", "floor": "9"}, OFFICE, "no such floor"),
        ({"areas_unit": "m"}, feature([box(500, 0, 600, 9)]), "cover x 500.0 to 600.0"),
        ({"areas_unit": "m"}, feature([box(11.6, 48.1, 11.601, 48.101)]), "check areas_unit"),
    ],
)
def test_areas_that_do_not_fit_the_survey_are_refused(survey, planned, entry, document, cause):
    with pytest.raises(InputError, match=cause):
        planned(survey, document, areas="areas.geojson", **entry)


@pytest.mark.parametrize(
    "options, free, unknown",
    [("free_thresh: 0.25", 254, 205), ("negate: 1", 0, 128), ("mode: raw", 0, 255)],
)
def test_only_a_ros_map_s_free_cells_are_walkable(
    survey, planned, tmp_path, options, free, unknown
):
    grey = np.full((200, 240), unknown, np.uint8)
    grey[:140, :100] = free  # y from 6 to 20, and x from 0 to 10
    (tmp_path / "map.png").write_bytes(grey_png(grey))
    (tmp_path / "map.yaml").write_text(
        f"image: map.png\nresolution: 0.1\norigin: [0, 0, 0]\n{options}"
    )
    rasters = lay_ground(survey, planned(survey, map="map.yaml"))
    assert priors(rasters, 5 + 15j, 20 + 6j, 20 + 15j, 5 + 1j, -5 + 15j)[0] == [0, 0, 1, 1, 1]


def test_an_outline_does_not_erase_a_ros_map_s_walls(survey, planned, tmp_path):
    (tmp_path / "map.png").write_bytes(
        grey_png(np.repeat([[254, 0]], 120, 1).repeat(200, 0).astype(np.uint8))
    )
    (tmp_path / "map.yaml").write_text("image: map.png\nresolution: 0.1\norigin: [0, 0, 0]")
    outline = feature([box(0, 0, 24, 14)], walkable=True)
    plans = planned(survey, outline, map="map.yaml", areas="areas.geojson", areas_unit="m")
    assert priors(lay_ground(survey, plans), 5 + 11j, 18 + 11j, 5 + 18j)[0] == [0, 1, 1]


def test_places_that_an_update_adds_become_walkable(survey, planned):
    plans, more = planned(survey), (np.array([0]), np.array([[20, 2.5]]))
    old, new = lay_ground(survey, plans), lay_ground(survey, SitePlans(), more=more)
    rasters = {0: merged_ground(old[0], new[0], redrawn=False)}
    assert priors(rasters, 20 + 2.5j, 4 + 6j, 19 + 9.5j) == ([0, 0, 1], [0, 0, 4])


def walked(room, rasters, true_m, scanned):
    """With levels alone, and steps whose compass is 0.2 rad off."""
    files = {name: data for name, data in room.files.items() if not name.startswith("ground/")}
    bundle = Bundle(room.manifest | {"east_rad": [0.0]}, files | pack_ground(rasters))
    localizer, site, fixes = new_localizer(bundle), DemoSite(), []
    for time_s, place_m in enumerate(true_m):
        pose_m = place_m * np.exp(0.2j)
        scan = site.scan(time_s, np.array([place_m.real, place_m.imag]), 1).scan
        events = [
            Motion(time_s, pose_m.real, pose_m.imag, 0, ENU),
            *by_rss([scan] * scanned(time_s)),
        ]
        fixes.append(localizer.update(events, time_s))
    return errors_m(fixes, true_m)


def test_walls_keep_a_walker_in_the_corridor_and_readings_overrule_them(room, survey, planned):
    corridor = planned(survey, feature([box(0, 4.5, 24, 7.5)], walkable=True))
    grounds = {}, lay_ground(survey, corridor)
    without_m, with_m = (walked(room, g, np.arange(2, 23) + 6j, lambda s: s < 2) for g in grounds)
    assert with_m[-5:].mean() < 0.6 * without_m[-5:].mean()
    into_a_room_m = np.r_[np.arange(2, 13) + 6j, 12 + 1j * np.arange(5, 0, -1), [12 + 1j] * 8]
    wall_m = 4.5 - 1  # from the walker's last place, so a nearer fix has passed through the wall
    assert walked(room, grounds[1], into_a_room_m, lambda s: True)[-8:].max() < wall_m


@pytest.mark.slow
def test_train_puts_the_areas_the_ground_and_the_promise_in_the_bundle(
    trained, planned, survey, tmp_path, capsys
):
    planned(survey, feature([box(30, 0, 40, 9)], walkable=False, name=7))
    train = ["train", trained / "room_survey.csv", "--plans", tmp_path / "plans.json", "--steps", 2]
    train += ["--ok-within-m", 1.5, "-o", tmp_path / "site"]
    assert main(list(map(str, train))) == main(["info", str(tmp_path / "site")]) == 0
    assert "ok means within: 1.5 m" in capsys.readouterr().out
    bundle = load_bundle(str(tmp_path / "site"))
    assert priors(bundle.ground.rasters, 35 + 4j, 5 + 5j)[0] == [1, 0]
    assert listed(bundle.areas(0)) == [([box(30, 0, 40, 9)], False, "7")]
    (tmp_path / "areas.geojson").write_text(json.dumps(collection(feature(name="a", walkable=3))))
    assert "areas.geojson: feature 1 ('a'): walkable" in refusal(capsys, *train)


@pytest.mark.parametrize("factor, warnings", [(1, 0), (100, 1), (-1, 1)])
def test_areas_in_another_unit_or_mirrored_get_a_warning(survey, planned, factor, warnings):
    corridor = feature([box(0, 4 * factor, 24 * abs(factor), 8 * factor)], walkable=True)
    lobby, said = feature([box(0, 0, 2, 2)], walkable=True), []
    lay_ground(survey, planned(survey, collection(corridor, lobby)), said.append)
    assert len(said) == warnings and all("100% of the survey" in text for text in said)


def test_wheels_that_run_on_beyond_the_survey_carry_no_ok_fix_far_off(office):
    """The robot sticks at the end of its path, facing the north wall."""
    site, localizer = DemoSite(2), new_localizer(office)
    corners_m = np.array([3 + 6j, 21 + 6j, 21 + 2j, 3 + 2j, 3 + 10j, 12 + 10j, 12 + 11j])
    along_m, wrong_m = np.append(0, abs(np.diff(corners_m)).cumsum()), []
    for time_s in np.arange(0, along_m[-1] + 120, 0.5).tolist():
        true_m = complex(np.interp(time_s, along_m, corners_m))
        motion = Motion(time_s, true_m.real, true_m.imag + max(time_s - along_m[-1], 0) / 2, 0)
        scan = site.scan(time_s, np.array([true_m.real, true_m.imag]), 1).scan
        fix = localizer.update([motion, *by_rss([scan] * (time_s % 2 == 0))], time_s)
        wrong_m += [abs(complex(fix.x_m, fix.y_m) - true_m)] * (fix.status == "ok")
    assert max(wrong_m) < 10
