"""A simulated robot that is docked, told a wrong pose, switched off and moved."""

import cmath
import itertools
import json
import math
import os
import subprocess
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wifiloc
from calibration.simulated_office import DemoSite
from edge.fix import Fix
from edge.loop.resume import MAX_AGE_S
from tests.robot import Robot
from tests.support import WIFILOC, refusal
from tests.trained import ROOT
from wifiloc.cli import main

DOCK_M, DOCK_RAD = 4 + 6j, 2.0


@pytest.fixture(scope="module")
def site(trained):
    with wifiloc.load(trained / "office.wifiloc") as site:
        yield site


def robot_at(place_m=DOCK_M, heading_rad=DOCK_RAD, floor=1):
    return Robot(DemoSite(2), place_m, heading_rad, floor)


def track(tracker, robot, ranges=True):
    events, robot.events, fixes = robot.events, [], []
    for time_s, own in itertools.groupby(events, lambda event: event.time_s):
        given = {}
        for event in own:
            if hasattr(event, "readings"):
                kept = [r if ranges else r._replace(range_m=None) for r in event.readings]
                given["readings"] = kept
            else:
                given["odometry"] = event[1:4]
        fixes.append(tracker.update(time_s, **given))
    return fixes


def ok(fixes):
    return [fix for fix in fixes if fix.status == "ok"]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("floor", ["2", 2, None])
def test_a_docked_robot_has_its_heading_before_it_drives(site, floor, ranges):
    robot, tracker = robot_at(floor=2).stand(1, radio=False).stand(30), site.tracker()
    tracker.set_pose(DOCK_M.real, DOCK_M.imag, DOCK_RAD, floor)
    fixes = track(tracker, robot, ranges)
    for fix in fixes[:5]:
        assert (fix.status, fix.code, fix.x_m) == ("degraded", "unconfirmed_pose", DOCK_M.real)
    assert len(ok(fixes)) > 0.9 * len(fixes[5:])
    assert max(map(robot.heading_error_deg, ok(fixes))) < 10


def test_the_pose_follows_the_wheels_until_readings_come(site):
    robot, tracker = robot_at(), site.tracker()
    tracker.set_pose(DOCK_M.real, DOCK_M.imag, DOCK_RAD, "1")
    waiting = track(tracker, robot.stand(0.4, radio=False).drive(14 + 6j, radio=False))[-1]
    assert (waiting.x_m, waiting.y_m) == pytest.approx((14.1, 6))  # the wheels read 1% long
    first = ok(track(tracker, robot.stand(2)))[0]
    assert robot.heading_error_deg(first) < 10


@pytest.mark.parametrize("first_aps", [1, 2, 12])
def test_the_heading_waits_for_wheels_that_start_late(site, first_aps):
    robot, tracker = robot_at().stand(20, wheels=False).stand(1), site.tracker()
    del robot.events[0].readings[:-first_aps]
    tracker.set_pose(DOCK_M.real, DOCK_M.imag, DOCK_RAD, "1")
    assert robot.heading_error_deg(track(tracker, robot)[-1]) < 10


def test_a_pose_sharpens_a_coarse_fix(site):
    errors_m = {True: [], False: []}
    for place_m, told in itertools.product([3 + 2j, 9 + 10j, 14 + 2j, 21 + 9j], errors_m):
        robot, tracker = robot_at(place_m).stand(0.2), site.tracker()
        if told:
            tracker.set_pose(place_m.real, place_m.imag, deviation_m=0.5)
        errors_m[told].append(robot.error_m(track(tracker, robot, ranges=False)[0]))
    # On the whole half of the particles take it, and move most of the way; fewer where it is far.
    shares = np.divide(errors_m[True], errors_m[False])
    assert shares.max() < 1 and shares.mean() < 2 / 3


@settings(max_examples=25)
@given(st.floats(0, 20), st.floats(-3.2, 3.2), st.floats(-3.2, 3.2), st.sampled_from("112"))
def test_readings_win_over_a_wrong_pose(site, off_m, towards_rad, heading_rad, floor):
    robot, tracker = robot_at().stand(2).drive(18 + 6j), site.tracker()
    told_m = DOCK_M + cmath.rect(off_m, towards_rad)
    tracker.set_pose(told_m.real, told_m.imag, heading_rad, floor, deviation_m=0.1)
    fixes = track(tracker, robot)
    assert max(map(robot.error_m, ok(fixes))) < 3 and {fix.floor for fix in ok(fixes)} == {"1"}
    assert len(ok(fixes)) > 0.8 * len(fixes)
    if off_m > 4 or floor != "1":
        assert {fix.heading_rad for fix in fixes[:10]} == {None}


@pytest.mark.parametrize("every", [1, 10, 20])
@pytest.mark.parametrize("off_deg", [0, 45, 90, 180])
def test_a_wrong_heading_is_never_ok_and_wrong_between_slow_scans(site, off_deg, every):
    robot, tracker = robot_at(DOCK_M, 0).stand(8.2).drive(20 + 6j), site.tracker()
    robot.events = [e for at, e in enumerate(robot.events) if at % 2 == 0 or at // 2 % every == 0]
    tracker.set_pose(DOCK_M.real, DOCK_M.imag, math.radians(off_deg), "1")
    fixes = track(tracker, robot)
    assert max(map(robot.error_m, ok(fixes))) < 3
    if not off_deg:
        assert max(map(robot.heading_error_deg, fixes)) < 10


def test_late_wheels_get_no_heading_from_a_place_that_was_left(site):
    robot, tracker = robot_at(DOCK_M, 0), site.tracker()
    tracker.set_pose(DOCK_M.real, DOCK_M.imag, 0, "1")
    robot.drive(12 + 6j, wheels=False).drive(DOCK_M, wheels=False).stand(2)
    assert {fix.heading_rad for fix in track(tracker, robot)} == {None}


@pytest.mark.parametrize("rebooted", [False, True])
def test_a_robot_that_turns_from_its_first_dock_unseen_gets_no_wrong_heading(locate, rebooted):
    robot = robot_at(DOCK_M, 0).stand(1).drive(14 + 6j).drive(DOCK_M).stand(1)
    locate(robot)
    robot = robot_at(DOCK_M, math.pi) if rebooted else robot
    robot.drive(DOCK_M + 1).events.clear()
    fixes = [fix for fix in locate(robot.stand(2)) if fix.heading_rad is not None and fix.aps]
    assert max(map(robot.heading_error_deg, fixes), default=0) < 10


def test_readings_from_before_the_pose_do_not_confirm_it(site):
    robot, tracker = robot_at().stand(2), site.tracker()
    late = robot.events.pop(1)
    track(tracker, robot)
    tracker.set_pose(DOCK_M.real, DOCK_M.imag)
    fix = tracker.update(robot.time_s + 0.1, readings=late.readings)
    assert fix.code == "unconfirmed_pose"
    assert tracker.update(robot.time_s + 200).status == "no_fix"


@pytest.mark.parametrize(
    ("pose", "cause"),
    [
        ((math.nan, 0), "x_m is nan"),
        ((0, "1"), "y_m is '1'"),
        ((0, 0, math.inf), "heading_rad is inf"),
        ((0, 0, 0, "3"), "no floor 3; it has floor 1; floor 2"),
        ((0, 0, 0, 1.5), "floor is 1.5"),
        ((0, 0, 0, "1", None, -1), "deviation_m is -1"),
    ],
)
def test_a_bad_pose_is_refused_and_changes_nothing(site, pose, cause):
    robot, tracker = robot_at().stand(2), site.tracker()
    before = track(tracker, robot)[-1]
    with pytest.raises(wifiloc.InputError, match=cause):
        tracker.set_pose(*pose)
    assert tracker.update(robot.time_s) == before


@pytest.fixture
def locate(trained, tmp_path, capsys):
    def locate(robot, name="office"):
        log, site = robot.write(tmp_path / "log.csv"), trained / f"{name}.wifiloc"
        command = ["locate", site, "--replay", log, "--fast", "--resume", locate.file]
        assert main(list(map(str, command))) == 0
        out, locate.notes = capsys.readouterr()
        return [Fix(**json.loads(line)) for line in out.splitlines()]

    locate.file = tmp_path / "resume.json"
    return locate


def docked(locate):
    robot = robot_at(18 + 6j).drive(DOCK_M).turn(DOCK_RAD - math.pi).stand(2)
    locate(robot)
    return robot


@pytest.mark.parametrize("wheels_end_first", [False, True])
def test_after_a_restart_the_first_ok_fix_has_its_heading(locate, wheels_end_first):
    robot = docked(locate)
    if wheels_end_first:
        locate(robot.stand(1).stand(5, wheels=False))
    rebooted = robot_at().stand(2).drive(12 + 6j)
    fixes = ok(locate(rebooted))
    assert "passed over" not in locate.notes
    assert max(map(rebooted.heading_error_deg, fixes)) < 10


def test_wheels_that_ran_on_tell_what_happened_meanwhile(locate):
    robot = docked(locate).drive(8 + 6j)
    robot.events = []
    assert robot.heading_error_deg(ok(locate(robot.stand(2)))[0]) < 10


@pytest.mark.parametrize(
    ("place_m", "floor"), [(5 + 6j, 1), (8 + 6j, 1), (22 + 9j, 1), (DOCK_M, 2)]
)
def test_a_robot_that_was_moved_while_off_is_never_ok_and_wrong(locate, place_m, floor):
    docked(locate)
    robot = robot_at(place_m, -1.0, floor).stand(3).drive(16 + 6j)
    fixes = ok(locate(robot))
    assert max(map(robot.error_m, fixes)) < 3 and {fix.floor for fix in fixes} == {str(floor)}


def test_the_offsets_are_resumed(locate):
    docked(locate)
    state = json.loads(locate.file.read_text())
    state["offsets"]["range_offset_m"] = 5.0
    locate.file.write_text(json.dumps(state))
    robot = robot_at().stand(2)
    for scan in robot.events[1::2]:
        scan.readings[:] = [r._replace(range_m=r.range_m and r.range_m + 5) for r in scan.readings]
    assert len(ok(locate(robot))) >= 9
    assert json.loads(locate.file.read_text())["offsets"]["range_offset_m"] == 5


def aged(path):
    os.utime(path, (0, time.time() - MAX_AGE_S - 60))


@pytest.mark.parametrize(
    ("damage", "name", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:90]), "office", "torn"),
        (lambda path: path.write_bytes(b""), "office", "torn"),
        (lambda path: path.write_bytes(bytes(300)), "office", "torn"),
        (lambda path: path.write_text(path.read_text().replace("y_m", "z")), "office", "damaged"),
        (aged, "office", "3 days old"),
        (lambda path: None, "room", "another site"),
    ],
)
def test_an_unsound_file_is_passed_over_with_a_note(locate, damage, name, cause):
    docked(locate)
    damage(locate.file)
    fixes = locate(robot_at().stand(2), name)
    assert cause in locate.notes and {fix.heading_rad for fix in fixes} == {None}
    locate(robot_at().stand(1), name)
    assert "passed over" not in locate.notes


@pytest.mark.parametrize("text", ["my notes", '[{"floor": "1"}]', "{}"])
def test_a_users_own_file_is_left_as_it_is(locate, text):
    locate.file.write_text(text)
    assert ok(locate(robot_at().stand(1))) and "no resume file" in locate.notes
    assert locate.file.read_text() == text


def test_no_other_output_may_be_the_resume_file(trained, tmp_path, capsys):
    command = ["locate", trained / "room.wifiloc", "--replay", trained / "room_walk.csv"]
    for option in "--record", "--save-profile":
        both = [option, tmp_path / "file", "--resume", tmp_path / "file"]
        assert "another output" in refusal(capsys, *command, *both)


def test_known_poses_come_among_the_odometrys_lines(trained, tmp_path):
    robot, names = robot_at().stand(3), ("time_s", "odom_x_m", "odom_y_m", "odom_yaw_rad")
    lines = [dict(zip(names, motion)) for motion in robot.events[::2]]
    pose = {"x_m": DOCK_M.real, "y_m": DOCK_M.imag, "heading_rad": DOCK_RAD, "floor": 1}
    lines[5:5] = [{"set_pose": {"x": 1}}, {"set_pose": dict(pose, floor=9)}, {"set_pose": pose}]
    command = ["locate", trained / "office.wifiloc", "--replay", robot.write(tmp_path / "log.csv")]
    result = subprocess.run(
        [*WIFILOC, *command, "--fast", "--odometry", "-"],
        input="\n".join(map(json.dumps, lines)),
        capture_output=True,
        text=True,
        cwd=ROOT,
    )
    fixes = [Fix(**json.loads(line)) for line in result.stdout.splitlines()]
    assert fixes[3].heading_rad is None and robot.heading_error_deg(fixes[-1]) < 10
    assert "x_m and y_m" in result.stderr and "no floor 9" in result.stderr
