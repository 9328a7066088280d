"""The manual's blocks, taken from its pages and run on the simulated room."""

import csv
import dataclasses
import json
import math
import re
import shlex
import shutil
import signal

import numpy as np
import pytest

import edge.fix
from calibration.simulated_office import (
    ROUTE_M,
    DemoSite,
    LabelledScan,
    draw_plan,
    rooms_geojson,
    write_labelled_log,
)
from edge.bundle.archive import Bundle, describe, load_bundle, save_bundle
from edge.display.shapes import surveyed_m
from edge.logs.encoding import COLUMNS
from edge.logs.reader import read_labelled, read_scan_log
from edge.plans.file import read_plans
from edge.plans.image import grey_png
from jetson.ros.floor_frames import read_floor_frames
from tests.docs.pages import inline
from tests.jetson.wifi.test_captures import packet, pcapng
from tests.maintenance.logs import edited, renamed, write_field_log
from wifiloc.options import build_parser

SURVEYING, TRAINING, FORMATS = "docs/surveying.md", "docs/training.md", "docs/formats.md"
CORNERS_M = [(1, 2), (23, 2), (23, 6), (1, 6), (1, 10), (23, 10)]


def runs(page, *phrases):
    """Gives the test, as `examples`, the block that holds each phrase; and tells the guard."""

    def mark(test):
        test.runs = [(page, phrase) for phrase in phrases] + getattr(test, "runs", [])
        return test

    return mark


def json_lines(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def error_m(fix, truth_m=ROUTE_M[-1]):
    """By default, from where the radio's walk ends."""
    return math.dist((fix["x_m"], fix["y_m"]), truth_m)


def info(path):
    return describe(load_bundle(str(path)))


def walked(site, corners_m):
    """A scan every second at 1 m/s, and the time of each corner."""
    times_s = np.append(0, np.linalg.norm(np.diff(corners_m, axis=0), axis=1).cumsum())
    path_m = [np.interp(np.arange(times_s[-1]), times_s, axis) for axis in np.transpose(corners_m)]
    scans = [site.scan(float(at), xy_m, 1) for at, xy_m in enumerate(np.transpose(path_m))]
    return scans, times_s.tolist()


def write_program(path, lines):
    path.write_text("#!/bin/sh\ncat <<'END'\n" + "\n".join(map(json.dumps, lines)) + "\nEND\n")
    path.chmod(0o755)


def write_ros_map(folder):
    """It covers the room."""
    (folder / "map.pgm").write_bytes(b"P5 260 140 255\n" + b"\xfe" * 260 * 140)
    (folder / "map.yaml").write_text("image: map.pgm\nresolution: 0.1\norigin: [-1, -1, 0]\n")


def arguments(example, folder):
    """For `serve`, which runs in another folder."""
    return [folder / word if "." in word else word for word in shlex.split(example)[1:]]


def last_state(served):
    return served.state_when(lambda state: state["replay"]["phase"] == "ended")


def press_ctrl_c(served):
    served.process.send_signal(signal.SIGINT)
    served.process.communicate()
    assert served.process.returncode == 0


@runs("README.md", '"status": "degraded"')
def test_the_readmes_fixes_have_real_fields_and_words(examples):
    fixes = [edge.fix.Fix(**fields) for fields in json_lines(examples[0])]
    assert {fix.status for fix in fixes} == {edge.fix.OK, edge.fix.DEGRADED}
    assert {fix.code for fix in fixes} == {None, edge.fix.FLOOR_UNCERTAIN}


@runs(SURVEYING, "wifiloc doctor")
def test_doctor(examples, commands):
    assert "ok   onnxruntime" in commands(examples[0])


@pytest.mark.slow
@runs(SURVEYING, "survey -o survey.csv --plans", "train survey.csv", "wifiloc view")
def test_from_taps_on_a_plan_to_the_live_map(examples, desk, commands, serve):
    survey, train, view = examples
    (desk / "site.wifiloc").unlink()
    corners_m = [*CORNERS_M, *CORNERS_M[-2::-1]]
    scans, times_s = walked(DemoSite(), corners_m)
    served = serve(*arguments(survey, desk), "--replay", write_field_log(desk / "air.csv", scans))
    plan = draw_plan(1)
    draft = served.post("upload", plan.image)["name"]
    served.act("add_floor", draft=draft, length_px=24 / plan.m_per_px, length_m=24, floor="1")
    taps = list(zip(times_s, np.subtract(corners_m, plan.origin_m).tolist()))
    for one_walk in taps[:4], taps[4:8], taps[8:]:
        for time_s, (x_m, y_m) in one_walk:
            served.set_clock(time_s)
            assert not served.act("tap", floor="1", x_m=x_m, y_m=y_m)["refused"]
        served.act("end")
    press_ctrl_c(served)

    commands(train)
    assert "<img" in (desk / "site.html").read_text()
    served = serve(*arguments(view, desk), "--replay", desk / "radio.csv", "--fast")
    assert error_m(last_state(served)["fix"], ROUTE_M[-1] - plan.origin_m) < 3
    stamp = served.get("floors")["floors"][0]["plan"]["stamp"]
    assert served.request("GET", f"/plan/{stamp}") == (200, plan.image)


@runs(SURVEYING, "points.csv")
def test_point_by_point(examples, desk, shell):
    shell(examples[0], typed="1 2\n3 4\nundo\n5 6 3\nquit\n")
    places = {place for place, _ in read_labelled(str(desk / "points.csv"))}
    assert places == {(1, 2, "2", "North"), (5, 6, "3", "North")}


@runs(SURVEYING, '"x_m": 3.1', "./print_poses")
def test_a_survey_from_a_programs_poses(examples, desk, shell):
    pose = json.loads(examples[0])
    write_program(desk / "print_poses", [dict(pose, time_s=n / 2, x_m=n) for n in range(40)])
    shell(examples[1])
    labelled = list(read_labelled(str(desk / "driven.csv")))
    assert len(labelled) > 400
    for place, reading in labelled:
        assert place[:3] == (pytest.approx(2 * reading.time_s), pose["y_m"], pose["floor"])


@pytest.mark.slow
@runs(SURVEYING, "walks/survey/*")
def test_walks_from_another_app(examples, desk, commands):
    (desk / "site.wifiloc").unlink()
    site = DemoSite()
    routes_m = {"survey/a": CORNERS_M[:4], "survey/b": CORNERS_M[3:], "test/c": ROUTE_M.tolist()}
    for name, corners_m in routes_m.items():
        scans, times_s = walked(site, corners_m)
        path = desk / f"walks/{name}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_field_log(path, scans)
        with open(path, "a", newline="") as stream:
            csv.DictWriter(stream, COLUMNS).writerows(
                {"time_s": time_s, "kind": "waypoint", "x_m": x_m, "y_m": y_m, "run": 0}
                for time_s, (x_m, y_m) in zip(times_s, corners_m)
            )
    assert float(commands(examples[0]).split("2-D RMSE")[1].split()[0]) < 4


@pytest.mark.slow
@runs(TRAINING, "wifiloc train survey.csv")
def test_training_on_two_files(examples, desk, commands):
    site = DemoSite()
    scans = list(site.survey(4.0, 4))
    write_labelled_log(desk / "survey.csv", scans[:36])
    write_labelled_log(desk / "more.csv", scans[36:])
    commands(examples[0])
    assert (desk / "site.html").exists()
    (places_m,) = surveyed_m(load_bundle(str(desk / "site.wifiloc"))).values()
    assert len(places_m) == len(scans) / 4


@runs(TRAINING, "wifiloc evaluate")
def test_a_verdict(examples, desk, commands):
    shutil.copy(desk / "radio.csv", desk / "test.csv")
    assert "The target of 2 m at 95% is met" in commands(examples[0])
    assert "<img" in (desk / "test.html").read_text()


@runs(TRAINING, "wifiloc calibrate")
def test_calibrating_another_device(examples, desk, shell):
    def offset(item):
        readings = item.scan.readings
        return [r._replace(range_m=r.range_m + 3, rss_dbm=r.rss_dbm - 6) for r in readings]

    # Each point takes 20 scans.
    site, points_m = DemoSite(), np.array([[3, 3], [13, 3], [21, 9], [5, 9], [11, 7]])
    scans = [site.scan(n / 5, points_m[min(n // 20, 4)], 1) for n in range(120)]
    write_field_log(desk / "radio.csv", edited(scans, offset))
    typed = "".join(f"{x_m} {y_m} 1\n" for x_m, y_m in points_m)
    first, *_ = json_lines(shell(examples[0], typed))
    profile = json.loads((desk / "profile.json").read_text())
    assert profile["range_offset_m"] == pytest.approx(3, abs=0.5)
    assert profile["rss_offset_db"] == pytest.approx(-6, abs=2)
    assert first["status"] == "ok" and error_m(first, points_m[0]) < 2


@runs("docs/commands.md", "wifiloc locate")
def test_locate(examples, commands):
    last = json_lines(commands(examples[0]))[-1]
    assert last["status"] == "ok" and error_m(last) < 2


@runs("docs/live-map.md", "--replay walk.csv")
def test_the_live_map_of_a_recording(examples, desk, serve):
    (desk / "radio.csv").rename(desk / "walk.csv")
    served = serve(*arguments(examples[0], desk), "--fast")
    assert last_state(served)["truth"]["error_m"] < 2
    press_ctrl_c(served)


@pytest.mark.slow
@runs("docs/maintenance.md", "wifiloc check", "-o site2.wifiloc")
def test_replaced_aps_are_found_and_taken_over(examples, desk, commands):
    site = DemoSite()
    names = {old: f"02:ff:00:00:00:0{n}" for n, old in enumerate(site.bssids[:2])}
    write_field_log(desk / "radio.csv", renamed(site.roam(20, interval_s=1), names))
    verdict = commands(examples[0], last_status=1).rsplit("}", 1)[1]
    assert all(old in verdict.split("vanished:")[1].splitlines()[0] for old in names)
    assert (desk / "health.html").exists()
    commands(examples[1])
    aps = {ap["name"] for ap in info(desk / "site2.wifiloc")["aps"]}
    assert aps == {names.get(name, name) for name in site.bssids}


@pytest.mark.slow
@runs("docs/maintenance.md", "--drop-floor")
def test_a_floor_is_added_and_dropped(examples, desk, commands):
    site, upstairs = DemoSite(2), draw_plan(3)
    survey = [LabelledScan(one.scan, one.xy_m, 3) for one in site.survey(3.0, 6) if one.floor == 2]
    write_labelled_log(desk / "third-floor.csv", renamed(survey, {n: f"{n}!" for n in site.bssids}))
    (desk / "3.png").write_bytes(upstairs.image)
    plan = {"floor": "3", "image": "3.png", "m_per_px": upstairs.m_per_px, "origin_m": [-1, -1]}
    (desk / "plans.json").write_text(json.dumps([plan]))
    commands(examples[0].replace("--plans", "--steps 300 --plans"))
    larger, smaller = (info(desk / f"{name}.wifiloc") for name in ("larger", "smaller"))
    assert (larger["plans"], len(smaller["floors"])) == ([False, True], 1)


@runs(TRAINING, "02:00:00:00:03:4a", "first-day.wifiloc")
@runs("docs/maintenance.md", "redrawn.wifiloc")
def test_zones_on_the_first_day(examples, desk, commands):
    aps, train, redraw = examples
    (desk / "aps.csv").write_text(aps)
    commands(train.replace(" -o", " --steps 100 -o"))
    (desk / "first-day.wifiloc").replace(desk / "site.wifiloc")
    (desk / "rooms.json").write_text(json.dumps(rooms_geojson()))
    (desk / "plans.json").write_text('[{"areas": "rooms.json", "areas_unit": "m"}]')
    commands(redraw)
    fixes = json_lines(
        commands("wifiloc locate redrawn.wifiloc --replay radio.csv --fast --changes")
    )
    steps = [(fix["left"], fix["entered"]) for fix in fixes if fix["left"] or fix["entered"]]
    assert steps[:2] == [(None, "Office"), ("Office", None)]


@runs("docs/jetson.md", '"odom_x_m"', "./print_odometry")
def test_odometry_from_a_program(examples, desk, shell):
    names = list(json.loads(examples[0]))
    poses = []
    for item in DemoSite().walk():
        along_x = item.xy_m[1] == ROUTE_M[1, 1]
        poses.append(dict(zip(names, [item.scan.time_s, *item.xy_m, 0 if along_x else np.pi / 2])))
    write_program(desk / "print_odometry", poses)
    last = json_lines(shell(examples[1]))[-1]
    assert last["motion"] == "used" and error_m(last) < 1
    assert last["heading_rad"] == pytest.approx(np.pi / 2, abs=0.3)


@runs("docs/commands.md", '"set_pose"')
def test_a_known_pose_on_standard_input(examples, desk, shell):
    line = json.loads(examples[0])
    pose = line["set_pose"]
    poses = [[0.2 * at, 0, 0, 0] for at in range(5)]
    names = "time_s", "odom_x_m", "odom_y_m", "odom_yaw_rad"
    write_program(desk / "dock", [line, *(dict(zip(names, one)) for one in poses)])
    fixes = json_lines(shell("./dock | wifiloc locate site.wifiloc --odometry -"))
    assert fixes[3]["heading_rad"] == pytest.approx(pose["heading_rad"], abs=0.17)


@runs("docs/linux-radios.md", "walk.pcapng")
def test_replaying_a_capture(examples, desk, commands, walk):
    heard = [(r.time_s, packet(r.bssid, int(r.rss_dbm))) for scan in walk for r in scan.readings]
    (desk / "walk.pcapng").write_bytes(pcapng(heard))
    assert error_m(json_lines(commands(examples[0]))[-1]) < 5


@pytest.mark.slow
@runs("docs/latency.md", "wifiloc bench")
@runs("docs/jetson.md", "wifiloc bench")
def test_bench_with_its_defaults(examples, commands):
    """The Nano's command is the same, but for its folders."""
    parse = build_parser().parse_args
    stated, nanos = (shlex.split(re.sub(r"/\S*/", "", text))[1:] for text in examples)
    assert parse(stated) == parse(nanos)
    assert "PASS" in commands(examples[0])


@pytest.mark.slow
@runs("docs/latency.md", "wifiloc export")
def test_exporting_both_precisions(examples, desk, commands, room):
    files = {name: data for name, data in room.files.items() if not re.search("fp16|int8", name)}
    save_bundle(Bundle(room.manifest, files), str(desk / "site.wifiloc"))
    assert info(desk / "site.wifiloc")["precisions"] == ["fp32"]
    assert error_m(json_lines(commands(examples[0]))[-1]) < 2
    assert info(desk / "site.wifiloc")["precisions"] == ["fp32", "fp16", "int8"]


@runs("docs/ros.md", '"yaw_deg"')
def test_the_floors_file(examples, tmp_path):
    (tmp_path / "floors.json").write_text(examples[0])
    frames = read_floor_frames(str(tmp_path / "floors.json"))
    assert frames[None, "1"].position_m(1, 0) == pytest.approx((1, 0))
    assert frames[None, "2"].position_m(1, 0) == pytest.approx((12.5, -2))


@pytest.mark.slow
@runs("docs/ros.md", "wifiloc train")
def test_a_robots_map_becomes_the_plan(examples, desk, commands):
    write_ros_map(desk)
    (plans,) = (p.content for p in inline("docs/ros.md", "code_inline") if '"map":' in p.content)
    (desk / "plans.json").write_text(plans)
    scans = [dataclasses.replace(item, floor=2) for item in DemoSite().survey(4.0, 4)]
    write_labelled_log(desk / "floor2.csv", scans)
    commands(examples[0])
    assert info(desk / "site.wifiloc")["plans"] == [True]


@runs("docs/android.md", "stage build/phone")
@runs("docs/kotlin.md", "stage build/library")
def test_staging_for_buildozer(examples, desk, shell):
    shell("".join(examples))
    for project in desk / "build/phone", desk / "build/library":
        assert {"buildozer.spec", "main.py", "edge", "java"} < {p.name for p in project.iterdir()}


@runs(FORMATS, "time_s,scan,kind")
def test_the_scan_log(examples, tmp_path):
    assert examples[0].splitlines()[0] == ",".join(COLUMNS)
    (tmp_path / "log.csv").write_text(examples[0])
    ((run, scan),) = read_scan_log(str(tmp_path / "log.csv"))
    assert run == "monday" and [r[2:4] for r in scan.readings] == [(-48, 3.1), (-61, None)]


@runs(FORMATS, '"control_points"')
def test_the_plans_file(examples, tmp_path):
    (tmp_path / "second").mkdir()
    write_ros_map(tmp_path / "second")
    (tmp_path / "first.png").write_bytes(grey_png(np.zeros((100, 1500), np.uint8)))
    (tmp_path / "plans.json").write_text(examples[0])
    plans = read_plans(str(tmp_path / "plans.json"))
    assert [(plan.floor, plan.m_per_px) for plan in plans] == [("1", 0.05), ("2", 0.1)]


@runs(FORMATS, "--columns")
def test_naming_columns(examples, desk, commands):
    rows = ["East,North,Etage,time,AP1,AP2", "1,2,EG,morning,-50,-60", "3,4,OG,noon,-70,-40"]
    (desk / "rooms.csv").write_text("\n".join(rows) + "\n")
    commands(examples[0])
    heard = [(*place[:3], r.rss_dbm) for place, r in read_labelled(str(desk / "rooms_log.csv"))]
    assert heard == [(1, 2, "EG", -50), (1, 2, "EG", -60), (3, 4, "OG", -70), (3, 4, "OG", -40)]
