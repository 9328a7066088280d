"""The product as users install it: from a wheel and from a git URL, run outside the checkout."""

import csv
import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from calibration.simulated_office import DemoSite, write_labelled_log
from edge.bundle.archive import load_bundle
from tests.android_bridge.waiting import until
from tests.jetson import boards
from tests.maintenance.logs import renamed, write_field_log
from tests.support import need, shell
from tests.test_released import SITE, WALK
from tests.trained import ROOT

pytestmark = pytest.mark.slow

PACKAGES = ["android_bridge", "calibration", "edge", "export", "jetson", "maintenance", "wifiloc"]
NEW_APS = ["06:00:00:00:00:01", "0a:11:00:00:00:02"]
PROGRAM = """
import json, sys, wifiloc
rss_dbm, ranges_m = json.loads(sys.argv[1])
with wifiloc.load("site.wifiloc") as site:
    print(site.locate(rss_dbm, ranges_m).to_json())
    print(site.tracker().update(1.0, rss_dbm=rss_dbm, ranges_m=ranges_m).to_json())
print(wifiloc.__file__)
"""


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


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shell(f"pip -q wheel --no-deps '{checkout}'", folder, os.path.dirname(sys.executable))
    (path,) = folder.glob("*.whl")
    return path


def new_venv(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def workstation(tmp_path_factory):
    """Both sources are installed here in turn, so that PyTorch is installed once."""
    return new_venv(tmp_path_factory.mktemp("workstation"))


class Install:
    """A virtual environment, and a folder of simulated logs in which its programs run."""

    def __init__(self, venv, folder, *requirements):
        self.venv, self.folder = venv, folder
        self.run("pip -q uninstall -y wifiloc")
        self.run(f"pip -q install --no-compile {shlex.join(map(str, requirements))}")
        (self.packages,) = venv.glob("lib/*/site-packages")

        site = DemoSite()
        write_labelled_log(folder / "survey.csv", site.survey(3.0, 6))
        self.walk = list(site.walk())
        write_labelled_log(folder / "walk.csv", self.walk)
        self.replaced = dict(zip(site.bssids[:2], NEW_APS))
        write_field_log(folder / "field.csv", renamed(site.roam(20, 1, 0.5), self.replaced))

    def run(self, script, status=0):
        # Compiling the modules that are used costs far less than compiling all of PyTorch.
        script = f"unset PYTHONDONTWRITEBYTECODE; {script}"
        return shell(script, self.folder, self.venv / "bin", status)


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, checkout, wheel, workstation, tmp_path_factory):
    """With the bundle that it trained, as site.wifiloc."""
    url = {"wheel": wheel.as_uri(), "git": f"git+file://localhost{checkout}"}[request.param]
    requirements = "-c", checkout / "constraints.txt", f"wifiloc[train] @ {url}"
    install = Install(workstation, tmp_path_factory.mktemp(request.param), *requirements)
    install.source = request.param
    (origin,) = install.packages.glob("wifiloc-*.dist-info/direct_url.json")
    assert ("vcs_info" in json.loads(origin.read_text())) == (request.param == "git")
    install.run("wifiloc train survey.csv --steps 60 -o site.wifiloc --report report.html")
    return install


def assert_locate_follows_the_walk(install):
    printed = install.run("wifiloc locate site.wifiloc --replay walk.csv --fast")
    fixes = [json.loads(line) for line in printed.splitlines()]
    errors_m = [
        np.hypot(*(item.xy_m - [fix["x_m"], fix["y_m"]]))
        for fix, item in zip(fixes, install.walk, strict=True)
        if fix["status"] == "ok"
    ]
    assert len(errors_m) > 0.8 * len(fixes) and np.mean(errors_m) < 1.5


def assert_track_follows_the_walk(install):
    install.run("wifiloc track site.wifiloc walk.csv -o track.csv")
    with open(install.folder / "track.csv") as stream:
        rows = [[row["time_s"], row["x_m"], row["y_m"]] for row in csv.DictReader(stream)]
    times_s, x_m, y_m = np.array(rows, float).T
    walked_s = [item.scan.time_s for item in install.walk]
    true_m = np.interp(times_s, walked_s, [complex(*item.xy_m) for item in install.walk])
    assert times_s[-1] > 0.9 * walked_s[-1] and abs(x_m + 1j * y_m - true_m).mean() < 1.5


def assert_bench_times_the_loop_and_writes_its_files(install):
    """So short a run never passes, however fast the machine is."""
    options = "--seconds 1 --json --report bench.html --trace trace.json"
    record = json.loads(install.run(f"wifiloc bench site.wifiloc {options}", status=1))
    bundle = (install.folder / "site.wifiloc").read_bytes()
    assert record["bundle_sha256"] == hashlib.sha256(bundle).hexdigest()
    assert record["p99_ms"] > 0 and record["stages"]
    assert json.loads((install.folder / "trace.json").read_text())["traceEvents"]
    assert record["bundle_sha256"][:12] in (install.folder / "bench.html").read_text()


def assert_view_serves_the_page_and_ends_on_a_signal(install):
    command = [install.venv / "bin/wifiloc", "view", "site.wifiloc", "--replay", "walk.csv"]
    process = subprocess.Popen(
        [*command, "--fast", "--port", "0"],
        cwd=install.folder,
        env=dict(os.environ, PYTHONPATH=""),
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        link = re.search(r"http://\S+", next(line for line in process.stderr if "http://" in line))

        def get(route):
            with build_opener(ProxyHandler({})).open(link.group() + route, timeout=60) as answer:
                return answer.read()

        static = ROOT / "wifiloc/page/static"
        assert get("") == (static / "index.html").read_bytes()
        for path in static.iterdir():
            assert get(path.name) == path.read_bytes()
        until(lambda: json.loads(get("state"))["replay"]["phase"] == "ended")
        fix = json.loads(get("state"))["fix"]
        assert np.hypot(*(install.walk[-1].xy_m - [fix["x_m"], fix["y_m"]])) < 3
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.communicate()


def assert_check_names_the_replaced_aps(install):
    assert "is healthy" in install.run("wifiloc check site.wifiloc walk.csv")
    health = json.loads(install.run("wifiloc check site.wifiloc field.csv --json", status=1))
    assert (health["verdict"], health["vanished"]) == ("needs_update", list(install.replaced))


def assert_the_python_api_locates_a_scan(install):
    item = install.walk[len(install.walk) // 2]
    rss_dbm = {reading.bssid: reading.rss_dbm for reading in item.scan.readings}
    ranges_m = {reading.bssid: reading.range_m for reading in item.scan.readings}
    command = ["python", "-c", PROGRAM, json.dumps([rss_dbm, ranges_m])]
    single, tracked, module = install.run(shlex.join(command)).splitlines()
    assert module == str(install.packages / "wifiloc/__init__.py")
    for fix in map(json.loads, (single, tracked)):
        assert fix["status"] == "ok" and np.hypot(*(item.xy_m - [fix["x_m"], fix["y_m"]])) < 2


ON_A_DEVICE_TOO = [
    assert_locate_follows_the_walk,
    assert_track_follows_the_walk,
    assert_bench_times_the_loop_and_writes_its_files,
    assert_view_serves_the_page_and_ends_on_a_signal,
    assert_check_names_the_replaced_aps,
    assert_the_python_api_locates_a_scan,
]


def test_every_file_of_the_packages_is_installed(installed, checkout):
    names = shell(f"git ls-files {' '.join(PACKAGES)}", checkout, "").splitlines()
    assert names and [name for name in names if not (installed.packages / name).exists()] == []


def test_train_writes_a_bundle_and_its_report(installed):
    bundle = load_bundle(str(installed.folder / "site.wifiloc"))
    assert {ap.name for ap in bundle.aps} == set(DemoSite().bssids) and bundle.gtcns
    assert "Where to survey more" in (installed.folder / "report.html").read_text()


@pytest.mark.parametrize("check", ON_A_DEVICE_TOO)
def test_on_a_workstation(installed, check):
    check(installed)


def test_update_mends_what_check_reports(installed):
    installed.run("wifiloc check site.wifiloc field.csv --report health.html", status=1)
    assert "needs an update" in (installed.folder / "health.html").read_text()
    printed = installed.run(
        "wifiloc update site.wifiloc field.csv --steps 20 --json -o new.wifiloc"
    )
    assert json.loads(printed)["replaced"] == [f"{a} by {b}" for a, b in installed.replaced.items()]
    assert "is healthy" in installed.run("wifiloc check new.wifiloc field.csv")


def test_the_demo(installed):
    """Its whole training is run once."""
    whole = installed.source == "wheel"
    printed = installed.run("wifiloc demo" if whole else "wifiloc demo --steps 20")
    assert all(word in printed for word in ("Simulated", "tick to fix", "parameters", "FLOPs"))
    assert float(printed.split("2-D RMSE")[1].split()[0]) < (1.5 if whole else 3)
    assert (installed.folder / "wifiloc-demo/report.html").exists()
    assert "wifiloc view wifiloc-demo/simulated.wifiloc --replay" in printed.splitlines()[-1]


@pytest.fixture(scope="module")
def device(wheel, trained, tmp_path_factory):
    """The wheel with no extras, and a bundle that was trained elsewhere."""
    folder = tmp_path_factory.mktemp("device")
    install = Install(new_venv(folder / "venv"), folder, wheel)
    (folder / "site.wifiloc").write_bytes((trained / "room.wifiloc").read_bytes())
    assert not re.search("torch|pandas|scipy", install.run("pip list"))
    return install


@pytest.mark.parametrize("check", ON_A_DEVICE_TOO)
def test_on_a_device_without_torch(device, check):
    check(device)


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
