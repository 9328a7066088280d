import configparser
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

from android_bridge.app import system
from android_bridge.app.forms import fix_text, read_count, read_place
from android_bridge.app.launch import run_on_desktop
from android_bridge.app.plan import ellipse_m, fit, heading_fan, reach_m, surveyed_m
from android_bridge.app.storage import Storage
from android_bridge.phone import java_class
from android_bridge.remote import android_remote
from android_bridge.stage import stage
from android_bridge.state import LOCATE, State, unpack_state
from edge.bundle.archive import HETEROGNN, Bundle
from edge.errors import InputError
from edge.fix import NO_FIX, STALE, Fix
from edge.tools.survey_recorder import Place
from tests.android_bridge.published import ORT_VERSION
from tests.support import need
from tests.trained import ROOT


def green_pixels(path):
    from PIL import Image

    pixels = np.array(Image.open(path).convert("RGB"), int)[170:]  # below the headline
    return (np.abs(pixels - (51, 204, 128)).max(axis=2) < 8).sum()


def test_the_app_runs_from_a_replay(trained, tmp_path):
    need(shutil.which("xvfb-run") and importlib.util.find_spec("kivy"), "Xvfb and Kivy")
    command = ["xvfb-run", "-a", sys.executable, "-m", "tests.android_bridge.app.drive_app"]
    command += [trained / "office.wifiloc", trained / "office_walk.csv", tmp_path]
    environment = dict(os.environ, KIVY_HOME=str(tmp_path / "kivy"))
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout.splitlines()[-1])

    assert re.fullmatch("floor [12]: ok", seen["headline"]) and "m (95%)" in seen["detail"]
    assert seen["backend"].startswith("backend: onnxruntime in fp32; not nnapi")
    assert green_pixels(tmp_path / "map.png") > 40 and green_pixels(tmp_path / "stopped.png") == 0
    assert seen["dot to fan"][0] == pytest.approx(0, abs=2) and seen["dot to fan"][1] > 10
    assert seen["bad import"].startswith("the chosen file: ")
    assert seen["point"] == "recorded 3 scans"
    assert ",4.5,2.0,,[b]1," in (tmp_path / "shared.csv").read_text()
    assert re.search(r"\d parameters, [\d,]+ FLOPs", seen["report"])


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
    assert np.abs(fit(far_m, (200, 300), (400, 600)).to_px(far_m) - (200, 300)).max() < 200


def test_fixes_are_worded_with_their_doubts():
    assert fix_text(Fix(None, NO_FIX, "Wi-Fi is off")) == ("no fix", "Wi-Fi is off")
    stale = Fix(1.0, STALE, "no new readings", 1.0, 2.0, (4.0, 0.0, 1.0), "A", "02")
    assert fix_text(stale) == (
        "building A, floor 02: stale",
        "x 1.0 m, y 2.0 m, ±4.9 m (95%)\nno new readings",
    )


def test_a_heading_reaches_the_screen():
    fix = Fix(1.0, STALE, "old", 1.0, 2.0, (4.0, 0.0, 1.0), code="silence", pose_time_s=9.0)
    fix = fix._replace(heading_rad=-np.pi / 2, heading_var_rad2=0.2**2)
    assert unpack_state(State(LOCATE, fix).pack()).fix == fix
    assert fix_text(fix)[1].endswith("old; heading 270°")
    assert fix_text(fix._replace(motion="stopped"))[1].endswith("the sensors have stopped")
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


def test_a_bad_import_keeps_the_bundle(site, tmp_path):
    storage = Storage(str(tmp_path))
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


@pytest.mark.parametrize("level, count", [(28, 2), (33, 3)])
def test_only_fine_location_decides(android, level, count):
    java_class("android.os.Build$VERSION").SDK_INT = level
    asker, answers = system.AndroidSystem(lambda action: action()), []
    asker.ask_permission(answers.append)
    android.granted.add(system.FINE_LOCATION)
    asker.ask_permission(answers.append)
    assert answers == [False, True] and len(android.asked[0]) == count


def test_the_remote_starts_the_generated_service(android, phone):
    phone.filesDir = "/nowhere"
    android_remote().send(LOCATE, bundle="")
    assert java_class("org.wifiloc.app.ServiceWifiloc").argument == "/nowhere/wifiloc.socket"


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
