"""The yard's south edge, along which it was surveyed, is a border here."""

import numpy as np
import pytest

from edge.bundle.archive import Bundle, load_bundle, save_bundle
from edge.bundle.arrays import array_files
from edge.bundle.zones import FloorZones, pack_zones
from edge.errors import InputError
from edge.estimator.hint import Hint
from edge.estimator.parameters import DEFAULTS
from edge.estimator.zone import ZoneDecision
from tests.support import follow, new_localizer
from tests.yard import INTERVAL_S, path_m, ranges, wheels

CELL_M, CORNER_M = 0.1, -10.05 - 10.05j
NAMES = [None, "west", "東", "road"]


def zones():
    x_m, y_m = np.indices((600, 500)) * CELL_M + CORNER_M.real
    codes = np.select([y_m > 20, y_m < 0, x_m < 20], [0, 3, 1], 2).astype(np.uint8)
    return FloorZones(NAMES, CORNER_M, CELL_M, codes)


@pytest.fixture(scope="module")
def zoned(yard):
    return Bundle(yard.manifest, dict(yard.files, **pack_zones({0: zones()})))


def changes(values):
    return sum(one != other for one, other in zip(values, values[1:]))


def test_a_walk_along_a_border_changes_zone_a_fifth_as_often_as_its_position(zoned):
    fixes = follow(new_localizer(zoned), ranges(path_m([2, 17] * 12, 1.0)))[8:]
    assert changes([fix.y_m < 0 for fix in fixes]) >= 20
    assert 5 * changes([fix.zone for fix in fixes]) <= changes([fix.y_m < 0 for fix in fixes])


def test_a_crossing_shows_within_three_seconds_and_changes_no_position(yard, zoned):
    true_m = path_m([40 + 5j, 40 + 30j], 1.0)
    fixes = follow(new_localizer(zoned), ranges(true_m))
    crossed = int(np.argmax(true_m.imag > 20))
    assert {fix.zone for fix in fixes[12 : crossed - 4]} == {"東"}
    assert {fix.zone for fix in fixes[crossed + int(3 / INTERVAL_S) :]} == {None}
    assert [fix._replace(zone=None) for fix in fixes] == follow(new_localizer(yard), ranges(true_m))


def test_odometry_carries_the_zone_between_scans_at_any_tick_rate(zoned):
    true_m = path_m([30j, 0, 10j, 26j], 2.0)
    silent_from = len(true_m) - 24  # 6 m before the border
    events = [
        [pose, scan][: 1 + (at < silent_from)]
        for at, (pose, scan) in enumerate(zip(wheels(true_m), ranges(true_m)))
    ]
    often, seldom = new_localizer(zoned), new_localizer(zoned)
    fixes = [often.update(own, own[0].time_s) for own in events]
    assert (fixes[silent_from].zone, fixes[-1].zone) == ("west", None)
    assert fixes[-1].x_m is not None
    assert (
        seldom.update([event for own in events for event in own], events[-1][0].time_s) == fixes[-1]
    )


def test_a_receiver_that_parks_just_inside_a_zone_is_in_it_at_last():
    decision, floor, seen = ZoneDecision(DEFAULTS), zones(), []
    for step, y_m in enumerate([3] + [-0.3] * 50):
        decision.add(floor, 0.2 * step, complex(5, y_m), (0.25, 0.0, 0.25))
        seen.append(decision.name)
    assert seen[:6] == ["west"] * 6 and seen[-1] == "road"


def test_a_zone_that_the_belief_rules_out_is_left_at_once():
    decision, floor = ZoneDecision(DEFAULTS), zones()
    decision.add(floor, 1.0, 5 + 5j, (25.0, 0.0, 25.0))
    decision.add(floor, 1.0, 26 + 5j, (0.25, 0.0, 0.25))
    assert decision.name == "東"


def test_one_clear_scan_of_a_slow_radio_changes_the_zone_and_a_doubtful_one_does_not():
    decision, floor, seen = ZoneDecision(DEFAULTS), zones(), []
    for step, x_m in enumerate([15, 20.5, 19, 23]):
        decision.add(floor, 30.0 * step, complex(x_m, 10), (9.0, 0.0, 9.0))
        seen.append(decision.name)
    assert seen == ["west", "west", "west", "東"]


def test_a_known_pose_names_its_zone(zoned):
    localizer = new_localizer(zoned)
    localizer.relocate(Hint([0], 30 + 5j, None, 1.0), 0.0)
    assert localizer.update([], 0.0).zone == "東"


def test_another_floor_changes_the_zone_at_once():
    decision = ZoneDecision(DEFAULTS)
    for floor, name in (
        (zones(), "west"),
        (None, None),
        (zones()._replace(names=[None, *"abc"]), "a"),
    ):
        decision.add(floor, 1.0, 5 + 5j, (0.25, 0.0, 0.25))
        assert decision.name == name


@pytest.mark.parametrize(
    "name, array",
    [
        ("codes", np.full((2, 2), 4, np.uint8)),
        ("codes", np.zeros((2, 2))),
        ("codes", np.zeros((0, 2), np.uint8)),
        ("grid_m", np.zeros(3)),
        ("names", np.full(11, 255, np.uint8)),
    ],
)
def test_zones_survive_saving_and_damaged_ones_are_refused(zoned, tmp_path, name, array):
    path, bundle = str(tmp_path / "site.wifiloc"), Bundle(zoned.manifest, zoned.files)
    save_bundle(bundle, path)
    assert load_bundle(path, for_device=True).zones[0].names == NAMES
    bundle.files.update(array_files({f"zones/0/{name}": array}))
    save_bundle(bundle, path)
    with pytest.raises(InputError, match="not a wifiloc bundle"):
        load_bundle(path)
