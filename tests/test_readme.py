"""The README's commands on a real room, and the installs that it describes."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.scenarios import outcomes_text, run_scenarios
from calibration.survey.read import read_survey
from edge.bundle.archive import load_bundle
from tests.jetson import boards
from tests.support import need, run
from tests.test_released import SITE, WALK
from tests.trained import ROOT


def shell(script, folder, programs, **environment):
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-euc", script],
        cwd=folder,
        env={**os.environ, "PATH": path, "PYTHONPATH": "", **environment},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def office(data, tmp_path_factory):
    """The folder in which the README's real-data commands ran, and what they printed."""
    folder = tmp_path_factory.mktemp("readme")
    (folder / "data").symlink_to(data)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (script,) = (block for block in blocks if "office_train.csv" in block)
    return folder, shell(script, folder, os.path.dirname(sys.executable))


@pytest.fixture(scope="module")
def every_precision(office):
    site = office[0] / "both.wifiloc"
    run("export", office[0] / "office.wifiloc", "--target", "jetson", "-o", site)
    run("export", site, "--target", "android", "-o", site)
    return site


def test_a_real_room_from_end_to_end(office, every_precision, data):
    folder, printed = office
    test = [data / "rtt-rooms/office_test.csv", "--scale", 0.6, "--json"]
    scores = json.loads(run("evaluate", folder / "office.wifiloc", *test))
    assert scores["rmse_m"] <= 0.80 and f"{scores['rmse_m']:.3f} m" in printed
    assert (scores["scans"], scores["fix_share"]) == (1620, 1.0)
    # The test file has 27 places, each worth nearly four points.
    assert 0.80 <= scores["ellipse_share"] <= 0.99

    fixes = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    offset_m = [[fix["x_m"], fix["y_m"]] for fix in fixes] - read_survey(test[:1], 0.6).xy_m
    assert np.sqrt((offset_m**2).sum(axis=1).mean()) == pytest.approx(scores["rmse_m"], abs=1e-6)

    for precision, rise in ("fp16", 1.01), ("int8", 1.05):
        variant = json.loads(run("evaluate", every_precision, *test, "--precision", precision))
        assert scores["rmse_m"] != variant["rmse_m"] <= rise * scores["rmse_m"]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_nanos_cpu_gives_the_same_fixes_in_that_room(
    office, every_precision, precision, tmp_path
):
    replay = [every_precision, "--replay", office[0] / "office_log.csv", "--fast"]
    replay += ["--precision", precision]
    nano = boards.nano(tmp_path)
    assert run("-c", boards.VERSIONS, command=[nano]).split() == ["aarch64", "1.19.4", "1.10.0"]
    here, there = (
        [json.loads(line) for line in run(*replay, command=command).splitlines()]
        for command in ([python, "jetson/run_localizer.py"] for python in (sys.executable, nano))
    )
    assert len(here) == 1620
    assert [fix["status"] for fix in there] == [fix["status"] for fix in here]
    apart_m = [np.hypot(a["x_m"] - b["x_m"], a["y_m"] - b["y_m"]) for a, b in zip(here, there)]
    print(f"{precision}: at most {1000 * max(apart_m):.3f} mm apart")
    assert max(apart_m) <= 0.01


def test_the_field_scenarios_on_that_room(office, data):
    test, survey = (
        read_survey([data / f"rtt-rooms/office_{n}.csv"], 0.6) for n in ("test", "train")
    )
    outcomes = list(run_scenarios(load_bundle(str(office[0] / "office.wifiloc")), test, survey))
    assert all(outcome.passed for outcome in outcomes), outcomes_text(outcomes)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree as it is now, so that nothing is built inside ours."""
    need((ROOT / ".git").exists(), "a git checkout")
    folder = tmp_path_factory.mktemp("checkout")
    script = f"""git ls-files -z --cached --others --exclude-standard |
        tar -c --null --ignore-failed-read -T - | tar -x -C '{folder}'
    cd '{folder}'; git init -q; git add .
    git -c user.name=test -c user.email=test@example.invalid commit -qm test"""
    shell(script, ROOT, "")
    return folder


def fresh(tmp_path, script, **environment):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    return shell(script, tmp_path, tmp_path / "venv/bin", **environment)


def test_the_wheel_runs_on_a_device_without_torch_and_then_runs_the_demo(
    checkout, trained, tmp_path
):
    script = """pip -q wheel --no-deps "$SOURCE"; pip -q install wifiloc-*.whl
    pip list --format freeze; wifiloc locate "$T/room.wifiloc" --replay "$T/room_walk.csv" --fast
    echo TRAINING; pip -q install -c "$SOURCE/constraints.txt" "$(ls wifiloc-*.whl)[train]"
    wifiloc demo"""
    device, demo = fresh(tmp_path, script, SOURCE=str(checkout), T=str(trained)).split("TRAINING")
    assert '"status": "ok"' in device and not re.search("torch|pandas|scipy", device)
    assert all(word in demo for word in ("Simulated", "tick to fix", "parameters", "FLOPs"))
    assert float(demo.split("2-D RMSE")[1].split()[0]) < 1.5
    assert (tmp_path / "wifiloc-demo/report.html").exists()
    assert "wifiloc view wifiloc-demo/simulated.wifiloc --replay" in demo.splitlines()[-1]
    (installed,) = tmp_path.glob("venv/lib/*/site-packages/wifiloc/page/static")
    assert set(os.listdir(installed)) == set(os.listdir(ROOT / "wifiloc/page/static"))


def test_the_demo_runs_from_a_git_url(checkout, tmp_path):
    script = """pip -q install -c "$SOURCE/constraints.txt" "wifiloc[train] @ git+file://localhost$SOURCE"
    wifiloc demo --steps 20"""
    assert "2-D RMSE" in fresh(tmp_path, script, SOURCE=str(checkout))


def test_the_jetson_pages_install_ends_in_a_fix_on_ubuntu_1804s_packaging(checkout, tmp_path):
    """The page's own commands, with a folder for the Nano's root and a replay for its radio."""
    page = (ROOT / "docs/jetson.md").read_text().split("## First fix")[1].split("\n## ")[0]
    workstation, install, _, locate = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    clone, nano = tmp_path / "clone", tmp_path / "nano"
    (nano / "opt").mkdir(parents=True)
    shell(f"git clone -q '{checkout}' clone; cp '{SITE}' clone/site.wifiloc", tmp_path, "")
    scp = f"""scp() {{ cp "${{@:1:$#-1}}" '{nano}'; }}\n"""
    shell(scp + workstation, clone, os.path.dirname(sys.executable))

    script = re.sub(r" (/opt|/etc)\b", rf" {nano}\1", install + locate.rstrip())
    script = f'sudo() {{ [ "$1" = apt-get ] || "$@"; }}\n{script} --replay "{WALK}" --fast'
    assert '"status": "ok"' in shell(script, nano, boards.ubuntu_1804() / "bin")
    # The launcher runs the checkout's code, so the installed command is tried too.
    installed = f"wifiloc locate etc/wifiloc/site.wifiloc --replay '{WALK}' --fast"
    assert '"status": "ok"' in shell(installed, nano, nano / "opt/wifiloc/.venv/bin")
