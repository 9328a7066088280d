"""An app made by the steps in docs/android.md, packed by Buildozer and python-for-android."""

import fnmatch
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from android_bridge.app import system
from android_bridge.stage import stage
from tests.android_bridge import environments
from tests.android_bridge.jvm import ORG_JSON, classes
from tests.support import need
from tests.trained import ROOT

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
DOCS = (ROOT / "docs/android.md").read_text()
FRAMEWORK = Path("/usr/share/android-framework-res/framework-res.apk")


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def dist(trained, tmp_path_factory):
    """The Gradle project, with the documented example as its service."""
    python, tools = environments.phone_python() / "bin/python", environments.buildozer()
    folder = tmp_path_factory.mktemp("packaged")
    project = folder / "project"
    stage(project)
    example = re.search(r"(?s)```python\n(.*?)```", DOCS)[1]
    assert len(example.splitlines()) <= 10
    (project / "wifiloc_service.py").write_text(
        example.replace("check_latency()", "check_latency(1)")
    )
    shutil.copy(trained / "room.wifiloc", project / "site.wifiloc")
    command = [tools / "bin/python", HERE / "dry_build.py", project, folder / "dist", python]
    output(*command, env=dict(os.environ, HOME=str(folder)))  # Buildozer makes ~/.buildozer
    return folder / "dist"


def test_the_tested_versions_are_the_phones(dist):
    built = json.loads((dist / "versions.json").read_text())
    built["python"] = built["python3"]
    for name, version in environments.PHONE_VERSIONS.items():
        assert built[name].lstrip("v").startswith(version + ".")
    assert environments.BUILDOZER in DOCS
    assert "sqlite3" in built  # for the survey's journal


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The library's Gradle project, from the profile that docs/kotlin.md names."""
    python, tools = environments.phone_python() / "bin/python", environments.buildozer()
    folder = tmp_path_factory.mktemp("library")
    stage(folder / "project")
    # Each file takes a process to compile, and `dist` already shows that they are packed.
    for path in folder.glob("project/*/**/*.py"):
        if path.name != "library_hook.py":
            path.unlink()
    profile = re.search(r"buildozer --profile (\w+)", (ROOT / "docs/kotlin.md").read_text())[1]
    command = [tools / "bin/python", HERE / "dry_build.py", folder / "project", folder / "dist"]
    output(*command, python, profile, env=dict(os.environ, HOME=str(folder)))
    return folder / "dist"


@pytest.mark.parametrize("project", ["dist", "library"])
def test_the_manifest_links_hides_the_service_and_asks_for_no_internet(project, request, tmp_path):
    dist = request.getfixturevalue(project)
    need(shutil.which("aapt2") and FRAMEWORK.exists(), "aapt and android-framework-res")
    # Gradle would move the package's name into the manifest.
    package = re.search("namespace '(.*)'", (dist / "build.gradle").read_text())[1]
    manifest = (dist / "src/main/AndroidManifest.xml").read_text()
    manifest = manifest.replace("<manifest ", f'<manifest package="{package}" ')
    (tmp_path / "AndroidManifest.xml").write_text(manifest)
    output("aapt2", "compile", "--dir", dist / "src/main/res", "-o", "res.zip", cwd=tmp_path)
    link = ["aapt2", "link", "-I", FRAMEWORK, "--manifest", "AndroidManifest.xml", "res.zip"]
    output(*link, "-o", "app.apk", cwd=tmp_path)

    listed = output("aapt2", "dump", "permissions", "app.apk", cwd=tmp_path)
    permissions = set(re.findall(r"uses-permission\S*: name='(.*?)'", listed))
    unasked = ["ACCESS_WIFI_STATE", "CHANGE_WIFI_STATE", "WAKE_LOCK"]
    unasked += ["FOREGROUND_SERVICE", "FOREGROUND_SERVICE_LOCATION"]
    assert "android.permission.INTERNET" not in permissions
    assert permissions == {*system._PERMISSIONS, *(f"android.permission.{n}" for n in unasked)}

    # With no children it has no intent filter, which would export it by default.
    (service,) = re.findall(r"<service [^>]*/>", manifest)
    assert manifest.count("<service") == 1 and f'"{package}.ServiceWifiloc"' in service
    assert re.findall('exported="(.*?)"', service) in ([], ["false"])
    assert 'foregroundServiceType="location"' in service


def test_the_app_is_for_android_9_on_and_is_not_backed_up(dist):
    manifest = (dist / "src/main/AndroidManifest.xml").read_text()
    assert 'android:minSdkVersion="28" android:targetSdkVersion="36"' in manifest
    assert 'android:allowBackup="false"' in manifest


def test_of_onnx_runtimes_libraries_only_the_runtime_for_arm64_is_packed(dist):
    gradle = (dist / "build.gradle").read_text()
    options = re.search(r"packagingOptions \{((?:\s*exclude '\S+')+)\s*\}", gradle)[1]
    packed = {
        f"lib/{abi}/libonnxruntime{part}.so"
        for abi in ("arm64-v8a", "armeabi-v7a", "x86", "x86_64")
        for part in ("", "4j_jni")
    }
    for pattern in re.findall("'(.*?)'", options):
        packed -= set(fnmatch.filter(packed, pattern))
    assert packed == {"lib/arm64-v8a/libonnxruntime.so"}
    assert 'abiFilters += "arm64-v8a"' in (ROOT / "docs/kotlin.md").read_text()


def test_the_library_holds_the_locator_and_the_service_that_it_starts(library):
    gradle = (library / "build.gradle").read_text()
    assert "com.android.library" in gradle and "minSdkVersion 28" in gradle
    locator = (
        Path(re.search("srcDir '(/.*?)'", gradle)[1]) / "org/wifiloc/Locator.java"
    ).read_text()
    name = re.search('SERVICE = "(.*)"', locator)[1]
    source = (library / f"src/main/java/{name.replace('.', '/')}.java").read_text()
    for call in "prepare(Context ctx)", "start(Context ctx, String python", "stop(Context ctx)":
        assert f" void {call}" in source
    assert '"serviceStartAsForeground", "true"' in source
    assert "wifiloc_service.pyc" in output("tar", "tf", library / "src/main/assets/private.tar")
    assert "kivy" not in json.loads((library / "versions.json").read_text())


def test_the_generated_service_is_what_the_remote_starts(dist):
    source = (dist / "src/main/java/org/wifiloc/app/ServiceWifiloc.java").read_text()
    assert "static public void start(Context ctx, String pythonServiceArgument)" in source
    assert '"serviceStartAsForeground", "true"' in source
    assert '"serviceEntrypoint", "wifiloc_service.py"' in source


def test_the_documented_example_runs_on_the_phones_python(dist, walk, tmp_path):
    need(shutil.which("javac") and ORG_JSON.exists(), "a JDK and libandroid-json-java")
    output("tar", "xf", dist / "src/main/assets/private.tar", cwd=tmp_path)
    assert not list(tmp_path.rglob("*.py")) and (tmp_path / "android_bridge/app/screen.kv").exists()
    aps = [[r.bssid, round(r.rss_dbm), round(1000 * r.range_m)] for r in walk[0].readings]
    home = environments.phone_python()
    command = [home / "bin/python", "-s", HERE / "run_service.py", classes(), json.dumps(aps)]
    variables = {"JAVA_HOME": str(home), "LD_LIBRARY_PATH": str(home / "lib")}
    report = output(*command, cwd=tmp_path, env=variables)

    x_m, y_m = map(float, re.search(r" ok (\S+) (\S+)", report).groups())
    assert np.hypot(x_m - 4, y_m - 2) < 4  # the walk starts at (4, 2)
    assert re.search(r"\d parameters, [\d,]+ FLOPs", report) and "on the live radio" in report
    assert "nnapi, int8: not usable" in report and re.search("PASS|FAIL", report)
