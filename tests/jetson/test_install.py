"""The built wheel on a Nano: beside NVIDIA's `jetson`, under pip, and under systemd."""

import configparser
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from jetson.wifi.interfaces import grant
from tests.support import need
from tests.trained import ROOT

PIP = [sys.executable, "-m", "pip"]
OFFLINE = ["--isolated", "--no-index", "--no-cache-dir", "--disable-pip-version-check", "--quiet"]
IMPORT_BOTH = (
    "from wifiloc.wiring import runtimes; names = [runtime.name for runtime in runtimes()]; "
    "import jetson.inference, jetson.gpu.tensorrt_backend as ours; "
    "print(jetson.inference.MAKER, 'tensorrt' in names, ours.__file__)"
)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in "edge", "jetson", "wifiloc":
        shutil.copytree(str(ROOT / name), str(source / name))
    for name in "README.md", "pyproject.toml", "setup.cfg":
        shutil.copy(str(ROOT / name), str(source))
    command = [*PIP, "wheel", *OFFLINE, "--no-deps", "--no-build-isolation", "."]
    subprocess.check_call(command, cwd=str(source))
    (path,) = source.glob("*.whl")
    return path


def install_ours(wheel, folder):
    with zipfile.ZipFile(str(wheel)) as archive:
        archive.extractall(str(folder))


def install_nvidias(folder, with_init):
    """The layout of jetson-inference, whose `inference` imports its sibling `utils`."""
    files = {
        "inference/__init__.py": "from jetson.utils import MAKER",
        "utils/__init__.py": "MAKER = 'NVIDIA'",
    }
    for name, text in dict(files, **{"__init__.py": ""} if with_init else {}).items():
        path = folder / "jetson" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


@pytest.mark.parametrize("with_init", [True, False])
@pytest.mark.parametrize("layout", ["ours first", "theirs first", "ours on top", "theirs on top"])
def test_both_jetson_packages_import(wheel, tmp_path, layout, with_init):
    ours = tmp_path / "ours"
    theirs = ours if layout.endswith("on top") else tmp_path / "theirs"
    steps = [lambda: install_ours(wheel, ours), lambda: install_nvidias(theirs, with_init)]
    for step in reversed(steps) if layout == "ours on top" else steps:
        step()
    path = [theirs, ours] if layout == "theirs first" else [ours, theirs]
    env = dict(os.environ, PYTHONPATH=os.pathsep.join(map(str, path)))

    def output(script):
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, env=env, cwd=str(tmp_path)).decode().split()

    assert output("import jetson.inference as theirs; print(theirs.MAKER)") == ["NVIDIA"]
    assert output(IMPORT_BOTH) == [
        "NVIDIA",
        "True",
        str(ours / "jetson" / "gpu" / "tensorrt_backend.py"),
    ]


def offer(folder, name, version, requires=""):
    """An empty wheel, which is all that pip's resolver reads."""
    with zipfile.ZipFile(str(folder / f"{name}-{version}-py3-none-any.whl"), "w") as archive:
        info = f"{name}-{version}.dist-info/"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}"
        archive.writestr(info + "METADATA", metadata)
        archive.writestr(info + "WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")


@pytest.mark.parametrize(("machine", "numpy"), [("aarch64", "1.19.4"), ("x86_64", "1.19.5")])
def test_pip_never_picks_the_numpy_that_crashes_on_a_nano(wheel, tmp_path, machine, numpy):
    # The newest releases that Python 3.6 is offered.
    offer(tmp_path, "numpy", "1.19.4")
    offer(tmp_path, "numpy", "1.19.5")
    offer(tmp_path, "onnxruntime", "1.10.0", "Requires-Dist: numpy>=1.16.6\n")
    pip = (
        f"import platform, runpy; platform.machine = lambda: {machine!r}; "
        "runpy.run_module('pip', run_name='__main__')"
    )
    options = [*OFFLINE, "--find-links", ".", "--dest", "picked", str(wheel)]
    subprocess.check_call([sys.executable, "-c", pip, "download", *options], cwd=str(tmp_path))
    assert [path.name.split("-")[1] for path in tmp_path.glob("picked/numpy-*")] == [numpy]


@pytest.mark.parametrize("with_ros", [False, True])
def test_systemd_accepts_the_unit(tmp_path, with_ros):
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    files = {"wifiloc.service": "wifiloc.service"}
    if with_ros:
        files["ros/wifiloc-ros.conf"] = "wifiloc.service.d/ros.conf"
    (tmp_path / "wifiloc.service.d").mkdir()
    for source, target in files.items():
        text = (ROOT / "jetson" / source).read_text()
        (tmp_path / target).write_text(
            text.replace("/opt/wifiloc/.venv/bin/python", sys.executable)
        )
    command = ["systemd-analyze", "verify", "--man=no", str(tmp_path / "wifiloc.service")]
    # An unknown setting is only a warning.
    assert b"wifiloc" not in subprocess.check_output(command, stderr=subprocess.STDOUT)


def test_the_unit_has_one_capability_and_is_not_root():
    unit = configparser.ConfigParser()
    unit.read(str(ROOT / "jetson" / "wifiloc.service"))
    service = unit["Service"]
    assert service["User"] != "root"
    assert service["AmbientCapabilities"] == service["CapabilityBoundingSet"] == "CAP_NET_ADMIN"


def test_the_remedy_for_a_capability_names_every_setting_that_limits_it():
    unit = (ROOT / "jetson" / "wifiloc.service").read_text()
    settings = [line for line in unit.splitlines() if line.endswith("=CAP_NET_ADMIN")]
    assert len(settings) == 2 and all(line in grant("CAP_NET_ADMIN") for line in settings)


def test_the_journal_gets_changes_and_ros_every_fix():
    assert "site.wifiloc --changes\n" in (ROOT / "jetson" / "wifiloc.service").read_text()
    assert "--changes" not in (ROOT / "jetson" / "ros" / "wifiloc-ros.conf").read_text()
