import configparser
import csv
import functools
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from android_bridge.app import forms, system
from android_bridge.app.forms import (
    advice_text,
    font_for,
    read_count,
    read_place,
    read_scale,
    where_text,
    zone_text,
)
from android_bridge.app.geometry import View, area_mask, fitted_view, heading_fan
from android_bridge.app.launch import run_on_desktop
from android_bridge.app.storage import SiteFiles, Sites
from android_bridge.phone import java_class
from android_bridge.remote import android_remote
from android_bridge.stage import stage
from android_bridge.state import LOCATE, State, unpack_state
from calibration.survey.read import read_survey
from calibration.zones import area_files
from edge.bundle.archive import HETEROGNN, Bundle, save_bundle
from edge.bundle.plans import pack_plans
from edge.display.shapes import AREA_RADIUS_M, ellipse_m, reach_m, surveyed_m
from edge.errors import InputError
from edge.fix import DEGRADED, NO_FIX, OK, STALE, Fix
from edge.loop.budget import Budget
from edge.plans.areas import Area
from edge.plans.file import read_plans
from edge.plans.plan import Plan
from edge.report_text import bench_text
from edge.site import Place
from tests.android_bridge.app.drive_app import SPOT, SPOT_M
from tests.android_bridge.published import ORT_VERSION
from tests.android_bridge.waiting import until
from tests.support import need
from tests.trained import ROOT


def draw_plan(path):
    """40 by 22 m, in four tiles, and stored on its side as a camera may store it."""
    image = Image.new("RGB", (2001, 1101), "white")
    pen, x_px, y_px = ImageDraw.Draw(image), 50 * SPOT_M[0], 1101 - 50 * SPOT_M[1]
    for left in range(0, 2000, 400):
        for top, bottom in (0, 280), (420, 1100):
            pen.rectangle((left, top, left + 400, bottom), outline="black", width=5)
    pen.rectangle((x_px - 32, y_px - 32, x_px + 31, y_px + 31), SPOT)
    exif = Image.Exif()
    exif[0x112] = 6
    image.rotate(90, expand=True).save(path, exif=exif, quality=95, subsampling=0)
    return Plan(None, "1", path.read_bytes(), "image/jpeg", image.size, 0.02)


@pytest.mark.slow
def test_the_app_runs_from_a_replay(trained, office, tmp_path):
    need(shutil.which("xvfb-run") and importlib.util.find_spec("kivy"), "Xvfb and Kivy")
    plan, site = draw_plan(tmp_path / "plan.jpg"), tmp_path / "site.wifiloc"
    plans, images = pack_plans([plan if floor == plan.label else None for floor in office.floors])
    hall = Area([np.array([(0, 0), (8, 0), (8, 8)], float)], None, "Hall")
    files = office.files | images | area_files([[], [hall]], office.ground.rasters)
    save_bundle(Bundle(dict(office.manifest, plans=plans), files), str(site))
    command = ["xvfb-run", "-a", "-s", "-screen 0 800x800x24", sys.executable, "-m"]
    command += ["tests.android_bridge.app.drive_app", site, trained / "office_walk.csv", tmp_path]
    environment = dict(os.environ, KIVY_HOME=str(tmp_path / "kivy"))
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    assert ",4.5,2.0,HQ,[b]1," in (tmp_path / "survey.csv").read_text()
    report = (tmp_path / "latency.txt").read_text()
    assert bench_text(json.loads((tmp_path / "latency.json").read_text())) == report
    shutil.unpack_archive(tmp_path / "survey.zip", tmp_path / "shared")
    offered, added = read_plans(str(tmp_path / "shared/plans.json"))
    assert offered == plan._replace(building="HQ")
    assert (added.label, added.image) == (("HQ", "Ground"), plan.image)
    assert added.m_per_px == pytest.approx(0.02, rel=1e-3)
    rows = list(csv.DictReader((tmp_path / "shared/survey.csv").read_text().splitlines()))
    taps_m = [(float(row["x_m"]), float(row["y_m"])) for row in rows if row["kind"] == "waypoint"]
    # The first tap was aimed at the spot as the zoomed screen drew it.
    expected_m = np.array([SPOT_M, (10, 15), (30, 15), (30, 5)])
    assert np.array(taps_m) == pytest.approx(expected_m, abs=0.04)
    assert read_survey([tmp_path / "shared/survey.csv"]).scans["x_m"].nunique() > 2


def test_bad_files_are_refused_before_a_window_opens(site, trained, capsys):
    for arguments in [site, "--replay", site], [__file__, "--replay", trained / "room_walk.csv"]:
        assert run_on_desktop(list(map(str, arguments))) == 2
        error = capsys.readouterr().err
        assert error.startswith(arguments[0]) and error.count("\n") == 1


@given(st.floats(0.01, 100), st.floats(0.01, 100), st.floats(-0.95, 0.95))
def test_the_ellipse_is_the_95_percent_contour(x_m, y_m, correlation):
    xx, xy, yy = x_m**2, correlation * x_m * y_m, y_m**2
    outline_m = ellipse_m((xx, xy, yy))
    squares = np.sum(outline_m * np.linalg.solve([[xx, xy], [xy, yy]], outline_m.T).T, axis=1)
    assert np.allclose(1 - np.exp(-squares / 2), 0.95, atol=1e-5)
    assert reach_m((xx, xy, yy)) == pytest.approx(np.hypot(*outline_m.T).max())


def test_the_area_comes_from_places_or_else_from_anchors(office):
    networks = {name: value for name, value in office.networks.items() if name != HETEROGNN}
    places_m = surveyed_m(office)
    anchors_m = surveyed_m(Bundle(dict(office.manifest, networks=networks), office.files))
    assert list(places_m) == list(anchors_m) == office.floors
    for floor in office.floors:
        assert np.allclose(places_m[floor].mean(axis=0), anchors_m[floor].mean(axis=0), atol=2)
    far_m = places_m[office.floors[0]] + (-7500, 4864900)
    assert np.abs(fitted_view(far_m, (200, 300), (400, 600)).to_px(far_m) - (200, 300)).max() < 200


def test_fixes_are_worded_with_their_doubts():
    off = Fix(None, NO_FIX, "Wi-Fi is off", code="radio_outage")
    assert advice_text(off) == "Wi-Fi is off. Positions return once the radio works again."
    assert where_text(off) == ""
    stale = Fix(1.0, STALE, "no new readings", 1.0, 2.0, (4.0, 0.0, 1.0), "A", "02")
    assert advice_text(stale) == "No new readings."
    assert where_text(stale) == "Building A, floor 02 · x\xa01.0\xa0m, y\xa02.0\xa0m"


def test_a_zone_is_worded_no_surer_than_its_fix():
    worded = [zone_text(Fix(1.0, status, zone="Bay\n\x002")) for status in (OK, DEGRADED, STALE)]
    assert worded == ["In Bay  2", "Perhaps in Bay  2", "Last in Bay  2"]
    assert zone_text(Fix(1.0, OK)) == ""


def test_a_chinese_name_gets_the_systems_font_if_there_is_one(monkeypatch, tmp_path):
    font = tmp_path / "font.ttc"
    monkeypatch.setattr(forms, "_CJK_FONT", str(font))
    assert font_for("In 仓库") == "Roboto"
    font.touch()
    assert (font_for("In 仓库"), font_for("In Entrepôt")) == (str(font), "Roboto")


def test_a_heading_reaches_the_screen():
    fix = Fix(1.0, STALE, "old", 1.0, 2.0, (4.0, 0.0, 1.0), code="silence", pose_time_s=9.0)
    fix = fix._replace(heading_rad=-np.pi / 2, heading_var_rad2=0.2**2)
    state = State(LOCATE, fix, budget=Budget(False, "Missed"))
    assert unpack_state(state.pack()) == state and not unpack_state(state.pack()).budget.held
    for degrees, side in (-90, "bottom"), (291, "bottom"), (140, "top left"), (350, "right"):
        turned = fix._replace(heading_rad=np.radians(degrees))
        assert where_text(turned).endswith(f"facing the {side} of the map")
    assert advice_text(fix._replace(motion="stopped")).endswith("the sensors have stopped.")
    x, y = heading_fan(fix.heading_rad, fix.heading_var_rad2)[[1, -1]].T
    assert np.arctan2(y, x) == pytest.approx(-np.pi / 2 + np.array([-0.392, 0.392]))


def test_the_survey_form():
    assert read_place("-1,5", " 2", "-1", "") == Place(-1.5, 2.0, "-1", None)
    assert read_place("", "", "3", "") == Place(floor="3")
    for fields in ("1", "", "1", ""), ("", "", "", ""), ("nan", "1", "", ""), ("1", "1", "=A1", ""):
        with pytest.raises(InputError):
            read_place(*fields)
    for text in "", "0", "-1", "2.5", "²":
        with pytest.raises(InputError):
            read_count(text)


@given(st.tuples(*[st.floats(0, 400)] * 4), st.floats(0.1, 500))
def test_a_drag_keeps_the_place_under_the_finger(finger_px, px_per_m):
    view = View(np.array([-7500.0, 4864900.0]), (200, 300), 7.0)
    moved = view.dragged(finger_px[:2], finger_px[2:], px_per_m)
    assert moved.to_px(view.to_m(finger_px[:2])) == pytest.approx(finger_px[2:], abs=1e-3)


def test_the_covered_area_is_a_disc_around_each_place():
    places_m = np.array([(0.0, 0.0), (40.0, 10.0)]) + 4864900
    mask, corners_m = area_mask(places_m)
    cell_m = (corners_m[2] - corners_m[0]) / mask.shape[::-1]
    covered_m = corners_m[0] + (np.argwhere(mask)[:, ::-1] + 0.5) * cell_m
    assert covered_m.mean(axis=0) == pytest.approx(places_m.mean(axis=0), abs=0.13)
    assert mask.sum() * cell_m.prod() == pytest.approx(2 * np.pi * AREA_RADIUS_M**2, rel=0.05)


def test_the_scale_form():
    ends_px = [(0, 0), (30, 40)]
    assert read_scale(ends_px, "2,5") == {"length_px": 50, "length_m": 2.5}
    for ends, length, cause in [
        (ends_px[:1], "5", "two points"),
        (ends_px, "-5", "enter the length"),
        (ends_px, "5 ft", "not a number"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_scale(ends, length)


def test_sites_keep_their_own_files_and_the_choice_outlasts_the_app(tmp_path):
    sites = Sites(str(tmp_path))
    first = sites.chosen
    assert first.bundle == str(tmp_path / "site.wifiloc")
    sites.rename("Office")
    sites.choose(sites.add("../Depot"))
    for name in " office", "", "a\nb":
        with pytest.raises(InputError):
            sites.add(name)
    again = Sites(str(tmp_path))
    assert [site.name for site in again.all()] == ["Office", "../Depot"]
    assert again.chosen.log == sites.chosen.log != first.log
    assert again.chosen.folder.startswith(str(tmp_path / "sites"))


def test_a_bad_import_keeps_the_bundle(site, tmp_path):
    storage = SiteFiles(str(tmp_path))
    storage.import_bundle(functools.partial(shutil.copyfile, site))
    kept = (tmp_path / "site.wifiloc").read_bytes()
    with pytest.raises(InputError, match="the chosen file: not a wifiloc bundle"):
        storage.import_bundle(functools.partial(shutil.copyfile, __file__))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [kept]


@pytest.fixture
def android(phone, monkeypatch):
    """python-for-android's own modules, and its activity."""
    p4a = types.SimpleNamespace(granted=set(), asked=[])
    p4a.activity = types.SimpleNamespace(bind=vars(p4a).update)
    p4a.permissions = types.SimpleNamespace(
        check_permission=p4a.granted.__contains__,
        request_permissions=lambda names, callback: (p4a.asked.append(names), callback([], [])),
    )
    monkeypatch.setitem(sys.modules, "android", p4a)
    phone.becomeActivity()
    return p4a


def test_files_pass_through_the_picker(android, phone, tmp_path):
    picker, copies = system.AndroidSystem(lambda action: action()), []
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    theirs.write_bytes(bytes(range(256)) * 1000)

    def pick(path, result=-1):
        android.on_activity_result(phone.requestCode, result, phone.picked(str(path)))

    picker.pick_source(copies.append)
    pick(theirs, result=0)
    assert phone.started.getAction().endswith("OPEN_DOCUMENT") and not copies
    picker.pick_source(copies.append)
    pick(theirs)
    copies.pop()(str(ours))
    assert ours.read_bytes() == theirs.read_bytes()

    ours.write_text("shorter")
    picker.pick_destination("survey.csv", copies.append)
    assert phone.started.getStringExtra("android.intent.extra.TITLE") == "survey.csv"
    pick(theirs)
    copies.pop()(str(ours))
    assert theirs.read_text() == "shorter"

    picker.pick_source(copies.append)
    pick(tmp_path / "gone")
    with pytest.raises(InputError, match=r"cannot be used: .*gone"):
        copies.pop()(str(ours))


@pytest.mark.parametrize(
    "level, throttled, warning",
    [(29, False, system.ALWAYS_THROTTLED), (30, True, system.THROTTLED), (30, False, None)],
)
def test_throttled_scans_are_warned_of(android, phone, level, throttled, warning):
    java_class("android.os.Build$VERSION").SDK_INT, phone.wifi.throttled = level, throttled
    assert system.AndroidSystem(lambda action: action()).scan_warning() == warning


@pytest.mark.parametrize("level, count", [(28, 2), (33, 3)])
def test_only_fine_location_decides(android, level, count):
    java_class("android.os.Build$VERSION").SDK_INT = level
    asker, answers = system.AndroidSystem(lambda action: action()), []
    asker.ask_permission(answers.append)
    android.granted.add(system.FINE_LOCATION)
    asker.ask_permission(answers.append)
    assert answers == [False, True] and len(android.asked[0]) == count


def test_the_screen_is_kept_on_and_let_go(android, phone):
    screen = system.AndroidSystem(lambda action: action())
    for awake in True, True, False:
        screen.keep_awake(awake)
        assert phone.windowFlags == 128 * awake


@pytest.mark.parametrize("level, padded", [(28, False), (34, False), (35, True), (36, True)])
def test_the_controls_keep_clear_of_the_bars_where_android_does_not_see_to_it(
    android, phone, level, padded
):
    java_class("android.os.Build$VERSION").SDK_INT = level
    system.AndroidSystem(lambda action: action())
    for phone.rotation, padding_px in (
        (1, [90, 60, 0, 40]),
        (3, [0, 60, 90, 40]),
        (0, [0, 90, 0, 40]),
    ):
        assert any(phone.content.paddingPx) == padded
        phone.content.requestApplyInsets()  # as Android does after a turn
        assert list(phone.content.paddingPx) == (padding_px if padded else [0] * 4)


def test_the_remote_starts_the_generated_service_once_it_may(android, phone):
    phone.filesDir, phone.onScreen = "/nowhere", False
    remote = android_remote()
    remote.send(LOCATE, bundle="")
    assert remote.state().message == "the app is not on the screen"
    phone.onScreen = phone.refusesServices = True
    assert remote.state().message == "Android refuses to start the service: not allowed"
    phone.refusesServices = False
    assert remote.state().message.startswith("Android refuses")  # it pauses
    until(remote.state, lambda state: state.message == "starting the service")
    assert java_class("org.wifiloc.app.ServiceWifiloc").argument == "/nowhere/wifiloc.socket"


@pytest.mark.parametrize("level, starts", [(28, True), (29, True), (30, False)])
def test_before_android_11_the_remote_starts_it_from_a_pocket(android, phone, level, starts):
    java_class("android.os.Build$VERSION").SDK_INT = level
    phone.filesDir, phone.onScreen = "/nowhere", False
    remote = android_remote()
    remote.send(LOCATE, bundle="")
    assert (remote.state().message == "starting the service") == starts


def test_the_staged_project_is_whole(tmp_path):
    (tmp_path / "main.py").write_text("# an app's own")
    stage(tmp_path)
    assert (tmp_path / "main.py").read_text() == "# an app's own"
    parser = configparser.ConfigParser()
    parser.read(tmp_path / "buildozer.spec")
    spec = parser["app"]
    name, entry_point, *options = spec["services"].split(":")
    assert options == ["foreground", "foregroundServiceType=location"]
    assert name == "wifiloc" and (tmp_path / entry_point).exists()
    for shim in "WifiShim", "SensorShim":
        assert (tmp_path / spec["android.add_src"] / f"org/wifiloc/{shim}.java").exists()
    assert (tmp_path / "android_bridge/app/screen.kv").exists()
    assert spec["android.gradle_dependencies"].endswith(ORT_VERSION)
    permissions = set(re.split(r",\s*", spec["android.permissions"].strip()))
    assert set(system._PERMISSIONS) < permissions and "INTERNET" not in str(permissions)

    # The phone has numpy, and none of the workstation's packages.
    absent = ["onnxruntime", "onnx", "torch", "scipy", "pandas", "wifiloc", "calibration", "export"]
    script = f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
    script += "import android_bridge.app.launch, android_bridge.service as s; print(s.__file__)"
    out = subprocess.check_output([sys.executable, "-OO", "-c", script], cwd=tmp_path, text=True)
    assert out.startswith(str(tmp_path))
    with pytest.raises(OSError, match="own source"):
        stage(ROOT)
