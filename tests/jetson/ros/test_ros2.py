"""The ROS 2 package, built by colcon and run on a real rclpy, in a network of the test's own."""

import contextlib
import csv
import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from edge.clock import SystemClock
from edge.fix import Fix
from edge.loop.session import DEFAULT_RATE_HZ
from jetson.ros.settings import SETTINGS
from tests.jetson.ros.day import Day
from tests.jetson.ros.processes import LIVE_LOCALIZER, PATIENCE_S, SLACK_S, STANDINS, Process
from tests.support import WIFILOC, need, run
from tests.trained import ROOT
from wifiloc import __version__

pytestmark = pytest.mark.slow

ROS2 = ROOT / ".venvros2" / "bin"
PEER = Path(__file__).with_name("ros2_peer.py")
ANTENNA_M = 0.4 - 0.2j
ANTENNA = {"antenna_x_m": ANTENNA_M.real, "antenna_y_m": ANTENNA_M.imag}
ODOMETRY = ("time_s", "odom_x_m", "odom_y_m", "odom_yaw_rad")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    need((ROS2 / "colcon").exists(), "ROS 2: make .venvros2/.installed")
    workspace = tmp_path_factory.mktemp("workspace")
    env = {"PATH": os.defpath, "PYTHONDONTWRITEBYTECODE": "1"}
    command = [ROS2 / "colcon", "build", "--base-paths", ROOT / "ros2"]
    subprocess.run(command, cwd=workspace, env=env, check=True, stdout=subprocess.DEVNULL)
    return workspace / "install" / "wifiloc_ros"


@pytest.fixture
def start(package, tmp_path):
    """Starts processes that share a loopback interface and a /dev/shm, and reach nothing else."""
    need(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2, for a network namespace")
    env = {
        "PATH": os.environ["PATH"],
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": f"{next(package.glob('lib/*/site-packages'))}:{STANDINS}",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_DOMAIN_ID": "87",
        "ROS_HOME": str(tmp_path),
    }
    script = "ip link set lo up && mount -t tmpfs none /dev/shm && echo up && exec cat"
    with contextlib.ExitStack() as stack:
        holder = Process(["unshare", "--net", "--mount", "sh", "-c", script], env)
        stack.callback(holder.close)
        need(holder.popen.stdout.readline(), "permission to make a network namespace")

        def start(*command, stdin=subprocess.PIPE):
            inside = ["nsenter", "-t", holder.popen.pid, "--net", "--mount", "--wd", *command]
            process = Process(list(map(str, inside)), env, stdin)
            return stack.enter_context(contextlib.closing(process))

        def start_node(*arguments, **parameters):
            words = [w for n, v in parameters.items() for w in ("-p", f"{n}:={json.dumps(v)}")]
            return start(start.programs / "node", "--ros-args", *arguments, *words).popen

        start.programs, start.node = package / "lib" / "wifiloc_ros", start_node
        yield start


@pytest.fixture
def peer(start):
    return start(ROS2 / "python", PEER)


def rows_of(log):
    return list(csv.DictReader(log.read_text().splitlines()))


class Drive:
    """Drives the base under the antenna's odometry, which paces the localizer's replay."""

    def __init__(self, start, peer, site, log, odometry, folder, **parameters):
        self._peer, self._odometry, self._start_s = peer, list(odometry), odometry[0][0]
        self._ticks = folder / "ticks"
        self._ticks.touch()
        # A copy of the fixes shows how far the localizer has got.
        script = f'"$@" > >(tee {self._ticks})'
        self.node = start.node(
            site=str(site),
            command=shlex.join(["bash", "-c", "exec " + script, "bash", *WIFILOC]),
            locate_args=f"--replay {log} --fast",
            odometry="/odom",
            max_age_s=PATIENCE_S,
            **ANTENNA,
            **parameters,
        )
        for _ in range(2):  # a second apart, by when DDS has matched both ends of every topic
            peer.hear(topic="diagnostics")

    def until(self, end_s):
        """Keeps under 2 s ahead of the localizer, so that no queue overflows on a busy machine."""
        ticks = 0
        with open(self._ticks, "rb") as fixes:
            while self._odometry and self._odometry[0][0] <= end_s:
                time_s, x_m, y_m, yaw_rad = self._odometry.pop(0)
                base_m = complex(x_m, y_m) - ANTENNA_M * np.exp(1j * yaw_rad)
                self._peer.tell("drive", time_s, base_m.real, base_m.imag, yaw_rad)
                give_up_s = time.monotonic() + PATIENCE_S
                while self._start_s + ticks / DEFAULT_RATE_HZ < time_s - 1.5:
                    assert time.monotonic() < give_up_s
                    time.sleep(0.002)
                    ticks += fixes.read().count(b"\n")


def heard(peer, topic):
    return [fields for fields in peer.heard if fields["topic"] == topic]


def test_ros2_office_walks_gives_the_poses_of_locate(start, peer, data, tmp_path):
    folder, site = data / "office-walks", tmp_path / "site.wifiloc"
    run("train", folder / "survey_3.csv", "--aps", folder / "aps.csv", "--steps", 5, "-o", site)
    log = folder / "test_odometry.csv"
    odometry = [[float(r[n]) for n in ODOMETRY] for r in rows_of(log) if r["kind"] == "motion"]
    command = [*WIFILOC, "locate", site, "--replay", log, "--fast", "--odometry", "-"]
    text = "\n".join(json.dumps(dict(zip(ODOMETRY, sample))) for sample in odometry)
    lines = subprocess.check_output(command, input=text, text=True, cwd=ROOT).splitlines()
    fixes = [fix for fix in map(json.loads, lines) if fix["status"] == "ok"]
    expected = {round(fix["pose_time_s"], 4): fix for fix in reversed(fixes)}

    Drive(start, peer, site, log, odometry, tmp_path, publish_tf=True).until(math.inf)
    # A tick waits for odometry that is later than itself. A topic has no end of file, so the
    # last ticks never come, and the last two poses are not awaited.
    peer.hear(topic="/wifiloc/pose", stamp_s=sorted(expected)[-3])
    poses, worst_m, headings = heard(peer, "/wifiloc/pose"), 0, 0
    for pose in poses:
        fix, (x_m, y_m, yaw_rad) = expected[pose["stamp_s"]], pose["place"]
        antenna_m = complex(x_m, y_m)
        if fix["heading_rad"] is None:
            assert (yaw_rad, pose["covariance"][35]) == (0, 1e6)
        else:
            assert np.exp(1j * yaw_rad) == pytest.approx(np.exp(1j * fix["heading_rad"]), abs=0.01)
            antenna_m, headings = antenna_m + ANTENNA_M * np.exp(1j * yaw_rad), headings + 1
        worst_m = max(worst_m, abs(antenna_m - complex(fix["x_m"], fix["y_m"])))
    print(f"{len(poses)} poses, {headings} with a heading, at most {worst_m:.2g} m apart")
    assert worst_m < 0.05 and len(poses) > 0.99 * len(expected) and headings > 500
    assert all(
        expected[p["stamp_s"]]["motion"] != "used" for p in heard(peer, "/wifiloc/wifi_pose")
    )
    assert {(link["frame"], link["child"]) for link in heard(peer, "tf")} == {("map", "odom")}


def kidnap(walk, log):
    """Simulated: at 115 s the robot is put back at the start of its route, and its wheels notice
    nothing. From 124 s it hears only two APs. Gives its odometry, and its true place by time."""
    rows = [dict(row, time_s=float(row["time_s"]) + 100) for row in walk]
    again = [dict(r, time_s=r["time_s"] + 15, scan=int(r["scan"]) + 1000) for r in rows]
    two = sorted({row["bssid"] for row in rows})[:2]
    rows = [row for row in rows if row["time_s"] < 115]
    rows += [row for row in again if row["time_s"] < 124 or row["bssid"] in two]
    with open(log, "w") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    truth_m = {round(r["time_s"], 1): complex(float(r["x_m"]), float(r["y_m"])) for r in rows}
    steps_m = np.diff(list(truth_m.values()))
    steps_m[abs(steps_m) > 5] = 0
    driven_m, yaws_rad = np.cumsum([0, *steps_m]), np.angle([steps_m[0], *steps_m])
    return list(zip(truth_m, driven_m.real, driven_m.imag, yaws_rad)), truth_m


def test_ros2_service_waits_through_a_kidnap_and_refuses_while_degraded(
    start, peer, trained, tmp_path
):
    log = tmp_path / "kidnap.csv"
    odometry, truth_m = kidnap(rows_of(trained / "room_walk.csv"), log)
    drive = Drive(start, peer, trained / "room.wifiloc", log, odometry, tmp_path, relocalize_s=8)
    drive.until(114.3)
    peer.hear(topic="/wifiloc/pose", stamp_s=114)
    peer.tell("relocalize")
    for _ in range(2):  # by when the call has come
        peer.hear(topic="diagnostics")
    time.sleep(1)
    drive.until(123)
    seed = peer.hear(topic="/initialpose")
    near_m = [place_m for time_s, place_m in truth_m.items() if 115 < time_s < 123]
    assert min(abs(complex(*seed["place"][:2]) - place_m) for place_m in near_m) < 2
    assert abs(complex(*seed["place"][:2]) - truth_m[114.8]) > 3 and min(seed["covariance"]) == 0

    drive.until(odometry[-1][0] - 1)
    reports = (peer.hear(topic="diagnostics") for _ in range(PATIENCE_S))
    report = next(r for r in reports if (r["level"], r["values"]["code"]) == (1, "few_aps"))
    assert 0 < int(report["values"]["withheld_few_aps"]) <= int(report["values"]["fixes_withheld"])
    peer.tell("relocalize")
    assert "after 8 s" in peer.hear(topic="answer", success=False)["text"]
    assert len(heard(peer, "/initialpose")) == 1


class TestDay(Day):
    @pytest.fixture
    def robot(self, start, peer):
        self.pose, self.seed = "/wifiloc/pose", "/initialpose"
        return lambda **settings: (start.node(**settings), peer)


def test_ros2_runs_at_boot_as_the_drop_in_says(start, peer, package, trained, tmp_path):
    unit = (ROOT / "ros2" / "wifiloc-ros2.conf").read_text().replace("\\\n", " ")
    (tmp_path / "wifiloc.service.d").mkdir()
    (tmp_path / "wifiloc.service.d" / "ros.conf").write_text(unit)
    service = shutil.copy(ROOT / "jetson" / "wifiloc.service", tmp_path)
    command = ["systemd-analyze", "verify", "--man=no", service]
    assert b"wifiloc" not in subprocess.check_output(command, stderr=subprocess.STDOUT)

    shutil.copy(trained / "room.wifiloc", tmp_path / "site.wifiloc")
    settings = (ROOT / "ros2" / "config" / "wifiloc.yaml").read_text()
    replay = f'locate_args: "--replay {trained / "room_walk.csv"}"'
    (tmp_path / "ros.yaml").write_text(settings.replace('locate_args: ""', replay))
    for theirs, ours in [
        ("/opt/wifiloc/install", package.parent),
        ("/opt/wifiloc/.venv/bin", Path(WIFILOC[0]).parent),
        ("/etc/wifiloc", tmp_path),
        ("/var/cache/wifiloc", tmp_path),
    ]:
        unit = unit.replace(theirs, str(ours))
    lines = [line.partition("=") for line in unit.splitlines()]
    variables = [value for name, _, value in lines if name == "Environment"]
    start("env", "-u", "PYTHONPATH", *variables, *shlex.split(lines[-1][2]))
    peer.hear(topic="/wifiloc/pose")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ros2_live_odometry_gives_poses_and_the_node_ends_cleanly(start, peer, capfd, number):
    settings = {"site": "site", "command": LIVE_LOCALIZER, "odometry": "/odom", "map_floor": 2}
    node = start.node(publish_tf=True, **settings, **ANTENNA)

    def drive():
        peer.tell("drive", time.time() - 0.5, 3, 4, 1.0)

    assert peer.hear(drive, topic="/wifiloc/pose")["place"] == pytest.approx([13, 4, 1])
    assert peer.hear(drive, topic="tf")["place"] == pytest.approx([10, 0, 0], abs=1e-9)
    peer.hear(drive, topic="fix", place=[48, 11, 0], status=0, var_m2=pytest.approx(1.2))
    for value, success in (1.5, False), (3, True):
        peer.tell("set_parameter", "map_floor", value)
        assert peer.hear(topic="set")["success"] == success
    peer.tell("relocalize")
    assert 'map_floor is "3"' in peer.hear(drive, topic="answer", success=False)["text"]
    (child,) = Path(f"/proc/{node.pid}/task/{node.pid}/children").read_text().split()
    peer.tell("relocalize")
    for _ in range(2):  # by when the call has come
        peer.hear(topic="diagnostics")
    node.send_signal(number)
    peer.hear(topic="answer", text="the node has ended")
    assert heard(peer, "floor")[-1]["floor"] is None or peer.hear(topic="floor", floor=None)
    assert node.wait(PATIENCE_S) == 0 and not Path("/proc", child).exists()
    assert "Traceback" not in capfd.readouterr().err


def test_ros2_piped_fixes_are_stamped_in_simulated_time(start, peer, package):
    defaults = package / "share" / "wifiloc_ros" / "config" / "wifiloc.yaml"
    node = start.node("--params-file", defaults, use_sim_time=True)

    def send():
        peer.tell("clock", 500)
        fix = Fix(SystemClock().now_s() - 2, "ok", None, 1.0, 2.0, (4.0, 0.5, 1.0), age_s=0.0)
        node.stdin.write(fix._replace(floor="\xc9tage 2", zone="仓库").to_json().encode() + b"\n")
        node.stdin.flush()

    pose = peer.hear(send, topic="/wifiloc/wifi_pose", place=[1, 2, 0])
    assert 500 - 5 <= pose["stamp_s"] <= 500 - 2
    newcomer = start(ROS2 / "python", PEER)
    assert newcomer.latched(send, "floor")["floor"] == "\xc9tage 2"
    assert newcomer.latched(send, "zone")["zone"] == "仓库"
    node.stdin.close()
    peer.hear(level=2, text="the localizer has ended")
    newcomer.hear(topic="zone", zone=None, status="no_fix")
    assert node.wait(PATIENCE_S) == 0


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"max_age_s": "soon"}, "max_age_s is not a finite number"),
        ({"site": "site", "command": "/none/wifiloc"}, "cannot run /none/wifiloc"),
        ({"site": "site", "command": "true", "odometry": "my odom"}, "topic name"),
    ],
)
def test_ros2_bad_parameters_get_one_line(start, capfd, parameters, cause):
    assert start.node(**parameters).wait(PATIENCE_S) == 2
    err = capfd.readouterr().err
    assert cause in err and err.count("\n") == 1


@pytest.mark.parametrize("source", [[], ["--topic", "odom"]], ids=["tf", "topic"])
def test_ros2_poses_for_a_survey_are_the_antennas_on_the_boot_clock(start, peer, source):
    poses = start(start.programs / "poses", "--floor", 2, "--antenna-x-m", 0.5, *source)
    sent_s = []

    def send():  # x names the pose
        sent_s.append(SystemClock().now_s())
        peer.tell("localize", time.time() - 0.5, len(sent_s) - 1, 7, math.pi / 2)

    for _ in range(3):
        pose = poses.hear(send, floor="2", y_m=pytest.approx(7.5))
    assert sorted(pose) == ["floor", "time_s", "x_m", "y_m"]
    assert pose["time_s"] == pytest.approx(sent_s[round(pose["x_m"])] - 0.5, abs=SLACK_S)
    poses.popen.send_signal(signal.SIGINT)
    assert poses.popen.wait(PATIENCE_S) == 0


def test_ros2_launch_file_and_defaults_name_what_is_installed(package):
    share, defaults = package / "share" / "wifiloc_ros", {n: d for n, d, _ in SETTINGS}
    assert ElementTree.parse(share / "package.xml").findtext("version") == __version__
    node = ElementTree.parse(share / "launch" / "wifiloc.launch.xml").find("node")
    assert (package / "lib" / node.get("pkg") / node.get("exec")).exists()
    assert node.get("respawn") == "true"
    assert {param.get("name") for param in node} <= {None, "use_sim_time", *defaults}
    script = "import json, sys, yaml; print(json.dumps(yaml.safe_load(sys.stdin)))"
    text = (share / "config" / "wifiloc.yaml").read_bytes()
    listed = json.loads(subprocess.check_output([ROS2 / "python", "-c", script], input=text))
    assert listed["/**"]["ros__parameters"].items() <= defaults.items()
