"""Floors and wings of the simulated office come and go, without its first survey."""

import json

import numpy as np
import pytest

from calibration.plans import SitePlans
from calibration.simulated_office import DemoSite, LabelledScan, draw_plan, write_labelled_log
from edge.bundle.archive import Bundle, load_bundle, plain, save_bundle
from edge.bundle.plans import pack_plans
from edge.plans.earth import to_degrees
from edge.plans.plan import ControlPoint
from edge.site import Floor, Georeference
from maintenance.floors_and_wings import SiteExtension
from maintenance.logs import UpdateRequest, read_logs
from maintenance.networks import Tuning
from maintenance.update import update_bundle
from tests.edge.bundle.test_areas import AREAS, listed, saved, with_areas
from tests.edge.plans.test_areas import SQUARE, feature
from tests.maintenance.logs import edited, renamed, scores, without_exports
from tests.support import refusal
from wifiloc.cli import main

STEPS = "--steps", 300


def command(capsys, *arguments):
    status = main([str(argument) for argument in arguments])
    return status, capsys.readouterr()


def log(path, items):
    write_labelled_log(path, items)
    return path


def roam(site, floor):
    return list(site.roam(15, floor, 0.5))


@pytest.fixture(scope="module")
def upstairs(office, tmp_path_factory):
    """The office, less its first floor."""
    path = tmp_path_factory.mktemp("upstairs") / "site.wifiloc"
    save_bundle(with_areas(without_exports(office), AREAS[:1], AREAS[1:]), str(path))
    assert main(["update", str(path), "--drop-floor", "1", "-o", str(path)]) == 0
    return path


def test_a_dropped_floor_goes_and_the_other_is_as_it_was(office, upstairs):
    site, bundle = DemoSite(2), load_bundle(str(upstairs))
    assert bundle.floors == [Floor(None, "2")] and list(bundle.gtcns) == ["gtcn-0"]
    assert set(bundle.ground.rasters) == {0}
    assert listed(bundle.areas(0)) == listed(AREAS[1:]) and bundle.areas(1) == []
    test = roam(site, 2)
    before, after = scores(office, test), scores(bundle, test)
    assert after["floor_accuracy"] == 1 and after["mean_m"] <= 1.05 * before["mean_m"]
    assert scores(bundle, roam(site, 1))["ok_share"] < 0.02


def test_new_areas_replace_those_of_their_own_floor_alone(office, tmp_path, capsys):
    site = saved(with_areas(without_exports(office), AREAS[:1], AREAS[1:]), tmp_path)
    (tmp_path / "a.json").write_text(json.dumps(feature(name="hall")))
    entries = [{"floor": floor, "areas": "a.json", "areas_unit": "m"} for floor in "23"]
    (tmp_path / "plans.json").write_text(json.dumps(entries))
    status, printed = command(
        capsys, "update", site, "--plans", tmp_path / "plans.json", "-o", site
    )
    assert status == 0 and printed.err.count("left out the plan of floor 3") == 1
    bundle = load_bundle(site)
    assert listed(bundle.areas(0)) == listed(AREAS[:1])
    assert listed(bundle.areas(1)) == [([SQUARE], None, "hall")]


def test_export_keeps_the_areas(upstairs, tmp_path, capsys):
    assert command(capsys, "export", upstairs, "--target", "jetson", "-o", tmp_path / "new")[0] == 0
    assert listed(load_bundle(str(tmp_path / "new")).areas(0)) == listed(AREAS[1:])


@pytest.mark.slow
def test_a_ranging_floor_is_added_below_with_its_plan(office, upstairs, tmp_path, capsys):
    site, grown = DemoSite(2), tmp_path / "grown.wifiloc"
    survey = log(tmp_path / "ground.csv", [one for one in site.survey(2.0, 12) if one.floor == 1])
    (tmp_path / "1.png").write_bytes(draw_plan(1).image)
    plan = {"floor": "1", "image": "1.png", "m_per_px": 0.02, "origin_m": [-1, -1]}
    (tmp_path / "plans.json").write_text(json.dumps([plan]))
    arguments = upstairs, "--json", survey, "--plans", tmp_path / "plans.json", *STEPS, "-o", grown
    status, printed = command(capsys, "update", *arguments)
    assert status == 0 and json.loads(printed.out)["added_floors"] == ["floor 1"]
    bundle = load_bundle(str(grown))
    assert bundle.floors == office.floors and [bool(one) for one in bundle.plans] == [True, False]
    assert bundle.areas(0) == [] and listed(bundle.areas(1)) == listed(AREAS[1:])
    for floor in 1, 2:
        test = roam(site, floor)
        whole, added = scores(office, test), scores(bundle, test)
        assert added["floor_accuracy"] == 1 and added["ok_share"] > 0.95
        assert added["mean_m"] <= 1.15 * whole["mean_m"]  # two trainings differ by about 5%


@pytest.mark.slow
def test_a_ranging_wing_is_added_with_its_own_aps_from_another_device(room, tmp_path, capsys):
    site, west, grown = DemoSite(), tmp_path / "west.wifiloc", tmp_path / "grown.wifiloc"
    survey = list(site.survey(2.0, 12))
    first = renamed([one for one in survey if one.xy_m[0] < 12], dict.fromkeys(site.bssids[2::3]))
    assert command(capsys, "train", log(tmp_path / "west.csv", first), *STEPS, "-o", west)[0] == 0
    wing = edited(
        [one for one in survey if one.xy_m[0] > 8],
        lambda item: [r._replace(range_m=r.range_m + 1.5) for r in item.scan.readings],
    )
    status, printed = command(
        capsys, "update", west, log(tmp_path / "e.csv", wing), *STEPS, "-o", grown
    )
    assert status == 0 and "Aligned the new scans" in printed.err
    test = roam(site, 1)
    whole, added = scores(room, test), scores(load_bundle(str(grown)), test)
    assert added["ok_share"] > 0.95 and added["mean_m"] <= 1.25 * whole["mean_m"]


@pytest.mark.slow
def test_a_site_of_ranges_alone_gains_a_second_floor(tmp_path, capsys):
    site, path = DemoSite(2), tmp_path / "site.wifiloc"

    def ranges(items):
        return edited(
            items, lambda i: [r._replace(rss_dbm=None) for r in i.scan.readings if r.range_m]
        )

    for floor, verb in (1, ["train"]), (2, ["update", path]):
        survey = ranges([one for one in site.survey(3.0, 8) if one.floor == floor])
        assert (
            command(capsys, *verb, log(tmp_path / f"{floor}.csv", survey), *STEPS, "-o", path)[0]
            == 0
        )
    found = scores(load_bundle(str(path)), ranges(site.walk()))
    assert found["floor_accuracy"] > 0.9 and found["median_m"] < 1


def placed_plan(east_rad):
    """With control points that put true east there, or with none."""
    if east_rad is None:
        return draw_plan(1)
    frame = Georeference(45.0, -93.3, east_rad=east_rad)  # where there is no declination
    points = [ControlPoint(*xy_m, *to_degrees(frame, *xy_m)) for xy_m in [(0, 0), (24, 14)]]
    return draw_plan(1)._replace(control_points=points)


@pytest.mark.parametrize(
    "had_rad, old_fit_rad, new_fit_rad, frame, wanted_rad",
    [
        (0.5, 0.4, 0.4, None, 0.5),
        (0.5, 0.4, 1.4, None, 1.5),
        (0.5, None, 0.4, None, 0.5),
        (0.5, 0.4, None, None, 0.5),
        (None, None, 0.4, None, 0.4),
        (0.5, 0.4, 1.4, Georeference(45.0, -93.3), 0.5),
    ],
    ids=["same", "corrected", "gained", "lost", "no east", "survey in degrees"],
)
def test_east_turns_only_as_far_as_the_control_points_do(
    room, had_rad, old_fit_rad, new_fit_rad, frame, wanted_rad
):
    entries, images = pack_plans([placed_plan(old_fit_rad)])
    changes = {"plans": entries, "east_rad": [had_rad], "georeference": plain(frame)}
    old = Bundle(room.manifest | changes, room.files | images)
    plans = SitePlans({old.floors[0]: placed_plan(new_fit_rad)})
    request = UpdateRequest(old.floors, old.floors, plans=plans)
    new = SiteExtension(old, request, Tuning(2, 0, print), print).bundle()
    assert new.east_rad == [pytest.approx(wanted_rad, abs=0.01)]


def test_a_floor_under_another_name_is_not_added_twice(trained, tmp_path, capsys):
    items = [LabelledScan(one.scan, one.xy_m, "F2") for one in roam(DemoSite(2), 2)]
    arguments = trained / "office.wifiloc", log(tmp_path / "f2.csv", items), "-o", tmp_path / "new"
    status, printed = command(capsys, "update", *arguments)
    assert status == 1 and "fit floor 2; is it that floor?" in printed.err


@pytest.mark.parametrize(
    "options, cause",
    [
        ([], "give logs"),
        (["--drop-floor", "7"], "is not among the floors: floor 1; floor 2"),
        (["--drop-floor", "1", "--drop-floor", "2"], "no floor would be left"),
    ],
)
def test_refusals(trained, tmp_path, capsys, options, cause):
    arguments = trained / "office.wifiloc", *options, "-o", tmp_path / "new.wifiloc"
    assert cause in refusal(capsys, "update", *arguments)


def test_train_keeps_only_a_bundle_that_holds_updates(upstairs, tmp_path, capsys):
    path, updated = tmp_path / "site.wifiloc", upstairs.read_bytes()
    path.write_bytes(updated)
    survey = log(tmp_path / "s.csv", DemoSite().survey(4.0, 3))
    for _ in range(2):
        assert command(capsys, "train", survey, "--steps", 2, "-o", path)[0] == 0
    assert [old.read_bytes() for old in tmp_path.glob("*.old")] == [updated]


def test_an_added_floor_s_labels_must_name_one_floor(trained, tmp_path, capsys):
    items = [LabelledScan(one.scan, np.array(one.xy_m), None) for one in DemoSite(2).walk()]
    arguments = trained / "office.wifiloc", log(tmp_path / "s.csv", items), "-o", tmp_path / "new"
    assert "does not name one floor" in refusal(capsys, "update", *arguments)


def test_three_scans_make_no_floor(trained, tmp_path, capsys):
    items = [LabelledScan(one.scan, one.xy_m, 3) for one in list(DemoSite(2).walk())[:30:10]]
    arguments = trained / "office.wifiloc", log(tmp_path / "s.csv", items), "-o", tmp_path / "new"
    assert "floor 3 is new, and has 3 places" in refusal(capsys, "update", *arguments)


@pytest.mark.slow
def test_a_labelled_walk_over_surveyed_ground_does_no_harm(room, tmp_path):
    site = DemoSite()
    walk, test = log(tmp_path / "walk.csv", site.roam(6)), list(site.roam(60, 1, 0.5))
    new = update_bundle(without_exports(room), *read_logs(room, [walk]), 300).bundle
    before, after = (scores(one, test, ranges=False)["mean_m"] for one in (room, new))
    assert after <= 1.05 * before


def test_the_same_areas_again_leave_the_walkable_ground_as_it_was(room, tmp_path, capsys):
    site, plans = saved(without_exports(room), tmp_path), tmp_path / "plans.json"
    (tmp_path / "a.json").write_text(json.dumps(feature(name="hall")))
    plans.write_text(json.dumps([{"floor": "1", "areas": "a.json", "areas_unit": "m"}]))
    codes = []
    for _ in range(2):
        assert command(capsys, "update", site, "--plans", plans, "-o", site)[0] == 0
        codes.append(load_bundle(site).ground.rasters[0].codes)
    assert np.array_equal(*codes)
