"""The nodes against a real ROS master of the test's own, on the loopback interface."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from edge.clock import SystemClock
from edge.fix import Fix
from jetson.ros.bridge import DEFAULT_MAX_AGE_S
from tests.jetson.ros.day import Day
from tests.jetson.ros.processes import LIVE_LOCALIZER, PATIENCE_S, SLACK_S, Process
from tests.support import WIFILOC, need
from tests.trained import ROOT

pytestmark = pytest.mark.slow

ROS_PYTHON = "/usr/bin/python3"
ROS_PACKAGES = Path("/usr/lib/python3/dist-packages")
ZONE = 'Entrep\xf4t "\u4ed3\u5e93" \U0001f69a'
PYTHON27 = os.environ.get("WIFILOC_PYTHON27", str(ROOT / ".venv27" / "bin" / "python"))
MORE_MESSAGES = ("actionlib_msgs", "nav_msgs", "sensor_msgs", "std_srvs")
PEER = str(Path(__file__).with_name("ros_peer.py"))


@pytest.fixture
def start(tmp_path):
    present = all((ROS_PACKAGES / name).is_dir() for name in ("rospy", "tf2_ros", *MORE_MESSAGES))
    need(present and shutil.which("rosmaster"), "Debian's ROS packages (see docs/testing.md)")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = {
        "PATH": os.defpath,
        "PYTHONDONTWRITEBYTECODE": "1",
        "ROS_HOME": str(tmp_path),
        "ROS_IP": "127.0.0.1",
        "ROS_MASTER_URI": f"http://127.0.0.1:{port}",
    }
    with contextlib.ExitStack() as stack:

        def start(*command, stdin=subprocess.PIPE, **extra_env):
            process = Process(list(map(str, command)), dict(env, **extra_env), stdin)
            return stack.enter_context(contextlib.closing(process))

        def start_master():
            start.master = start(shutil.which("rosmaster"), "--core", "-p", port)
            while start.master.popen.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        return
                time.sleep(0.05)
            pytest.fail("the master did not start")

        start_master()
        start.new_master = start_master
        yield start


@pytest.fixture(params=["3", "2.7"])
def start_node(request, start, tmp_path):
    if request.param == "3":
        return lambda *arguments: start(ROS_PYTHON, "-m", "jetson.ros.node", *arguments)
    need(
        Path(PYTHON27).exists(),
        "Melodic's rospy on Python 2.7 (see docs/testing.md)",
    )
    # These generated message classes suit both Pythons, so Debian's will do.
    borrowed = tmp_path / "python27"
    borrowed.mkdir()
    for name in ("diagnostic_msgs", "geometry_msgs", *MORE_MESSAGES):
        (borrowed / name).symlink_to(ROS_PACKAGES / name)
    # They name a codec's error handler that only a later genpy registers.
    handler = "import codecs; codecs.register_error('rosmsg', lambda error: None)"
    (borrowed / "sitecustomize.py").write_text(handler)
    env = {
        "PYTHONPATH": str(borrowed),
        "ROS_PACKAGE_PATH": str(Path(PYTHON27).parents[1] / "share"),
    }
    return lambda *arguments: start(PYTHON27, "-m", "jetson.ros.node", *arguments, **env)


def test_a_subscriber_gets_the_pose_the_floor_the_zone_and_diagnostics(start, start_node, tmp_path):
    floors = tmp_path / "floors.json"
    floors.write_text('[{"floor": "\\u00c9tage 2", "x_m": 10, "y_m": 20, "yaw_deg": 90}]')
    node, listener = start_node("--floors", floors).popen, start(ROS_PYTHON, PEER, "listen")
    times_s = []

    def send(status="ok", reason=None):
        # x names the fix. It claims to be new, but has spent two seconds in the pipe.
        times_s.append(SystemClock().now_s() - 2)
        place = (len(times_s) - 1, 2.0, (4.0, 0.5, 1.0), None, "\xc9tage 2", 0.9)
        fix = Fix(times_s[-1], status, reason, *place, 6, 0.0, 1.0, zone=ZONE)
        node.stdin.write(b"not a fix\n" * (len(times_s) == 1) + fix.to_json().encode() + b"\n")
        node.stdin.flush()

    pose = listener.hear(send, topic="pose")
    x_m, y_m, z_m = pose["position_m"]
    assert (pose["frame"], x_m, z_m, pose["w"]) == ("map", pytest.approx(8), 0, 1)
    assert pose["time_s"] == pytest.approx(times_s[round(y_m - 20)], abs=SLACK_S)
    assert [pose["covariance"][at] for at in (0, 1, 6, 7)] == pytest.approx([1, -0.5, -0.5, 4])
    listener.hear(send, topic="wifi_pose")
    assert listener.hear(send, topic="diagnostics", level=0)["values"]["aps"] == "6"

    # The floor and zone do not change from here on, so only a latched message can reach a newcomer.
    newcomer = start(ROS_PYTHON, PEER, "listen")
    assert newcomer.latched(send, "floor")["floor"] == "\xc9tage 2"
    assert newcomer.latched(send, "zone")["zone"] == ZONE
    listener.hear(lambda: send("degraded", "few APs"), level=1, text="few APs")
    node.stdin.close()
    listener.hear(level=2, text="the localizer has ended")
    newcomer.hear(topic="zone", zone=None, status="no_fix")
    assert node.wait(PATIENCE_S) == 0


LIVE = ("--site", "site", "--command", LIVE_LOCALIZER, "--odometry", "/odom", "--antenna-x-m", 0.5)


def test_odometry_goes_to_the_nodes_own_localizer_and_the_service_seeds_amcl(start, start_node):
    start(ROS_PYTHON, "-c", "import rospy; rospy.set_param('/wifiloc/map_floor', 2)").popen.wait()
    node, peer = start_node(*LIVE).popen, start(ROS_PYTHON, PEER, "listen", "and drive")
    pose = peer.hear(topic="pose")
    assert pose["position_m"] == pytest.approx([13, 4, 0]) and pose["w"] == pytest.approx(0.8)
    assert pose["time_s"] == pytest.approx(pose["heard_s"] - 0.5, abs=1)
    peer.hear(topic="fix", place=[48, 11])
    # The parameter that an earlier run left behind says nothing of today's map.
    for floor, answer in (None, "set map_floor"), (3, 'map_floor is "3"'):
        peer.tell("relocalize", floor)
        assert answer in peer.hear(topic="answer", success=False)["text"]
    peer.tell("relocalize", 2)
    seed = peer.hear(topic="initialpose")
    assert seed["position_m"] == pytest.approx([13, 4, 0]) and min(seed["covariance"]) == 0
    # The yaw's variance is widened by its correlations with x and y, which are each under 0.05.
    assert 0.01 < seed["covariance"][35] < 0.011
    assert not [heard for heard in peer.heard if heard["topic"] == "wifi_pose"]
    node.send_signal(signal.SIGTERM)
    assert node.wait(PATIENCE_S) == 0


class TestDay(Day):
    @pytest.fixture
    def robot(self, start):
        def robot(**settings):
            peer = start(ROS_PYTHON, PEER, "listen")
            options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
            return start(ROS_PYTHON, "-m", "jetson.ros.node", *options).popen, peer

        self.pose, self.seed = "pose", "initialpose"
        return robot


def test_the_node_gives_map_to_odom(start):
    start(ROS_PYTHON, "-m", "jetson.ros.node", *LIVE, "--publish-tf")
    link = start(ROS_PYTHON, PEER, "listen", "and drive").hear(topic="tf", frames=["map", "odom"])
    assert link["place"] == pytest.approx([10, 0, 0], abs=1e-9)


def test_a_minimal_install_still_gets_poses(start, tmp_path):
    for name in "sensor_msgs", "std_srvs":
        (tmp_path / f"{name}.py").write_text("raise ImportError('not installed')")
    node = start(ROS_PYTHON, "-m", "jetson.ros.node", PYTHONPATH=str(tmp_path)).popen

    def send():
        place = {"x_m": 1.0, "y_m": 2.0, "cov_m2": (1.0, 0.0, 1.0), "lat_deg": 0.0, "lon_deg": 0.0}
        fix = Fix(SystemClock().now_s(), "ok", age_s=0.0, **place)
        node.stdin.write(fix.to_json().encode() + b"\n")
        node.stdin.flush()

    assert start(ROS_PYTHON, PEER, "listen").hear(send, topic="pose")["position_m"] == [1, 2, 0]
    node.stdin.close()
    assert node.wait(PATIENCE_S) == 0


def test_the_node_fails_with_its_localizer(start_node, tmp_path):
    command = " ".join(WIFILOC)
    assert start_node("--site", tmp_path / "none", "--command", command).popen.wait(PATIENCE_S) == 1


def test_the_node_ends_on_a_signal_while_the_pipe_is_silent(start, start_node):
    node = start_node().popen
    start(ROS_PYTHON, PEER, "listen").hear(text="waiting for the localizer")
    node.send_signal(signal.SIGTERM)
    assert node.wait(PATIENCE_S) == 0


def test_the_node_outlasts_an_absent_master_and_ends_with_a_new_one(start, start_node):
    node, listener = start_node().popen, start(ROS_PYTHON, PEER, "listen")
    listener.hear(text="waiting for the localizer")
    start.master.close()
    with pytest.raises(subprocess.TimeoutExpired):
        node.wait(2.5)
    start.new_master()
    assert node.wait(PATIENCE_S) == 1


def test_the_pose_source_ends_with_a_new_master(start):
    start(ROS_PYTHON, PEER, "drive")
    poses = start(ROS_PYTHON, "-m", "jetson.ros.poses")
    poses.hear(y_m=7)
    start.master.close()
    start.new_master()
    assert poses.popen.wait(PATIENCE_S) == 1


def test_a_replayed_walk_reaches_a_subscriber(start, trained, localizer, walk):
    listener = start(ROS_PYTHON, PEER, "listen")
    site, log = trained / "room.wifiloc", trained / "room_walk.csv"
    locate = start(*WIFILOC, "locate", site, "--replay", log)
    start(ROS_PYTHON, "-m", "jetson.ros.node", "--replay", stdin=locate.popen.stdout)
    x_m, y_m, _ = listener.hear(topic="pose")["position_m"]
    fixes = (localizer.update([scan], scan.time_s) for scan in walk)
    assert any(abs(fix.x_m - x_m) + abs(fix.y_m - y_m) < 1e-3 for fix in fixes)


def test_the_robots_poses_come_on_the_boot_clock(start):
    start(ROS_PYTHON, PEER, "drive")
    poses = start(ROS_PYTHON, "-m", "jetson.ros.poses", "--floor", "2").popen
    lines = [json.loads(poses.stdout.readline().decode()) for _ in range(5)]
    for pose in lines:
        assert sorted(pose) == ["floor", "time_s", "x_m", "y_m"]
        assert (pose["floor"], pose["y_m"]) == ("2", 7)
        assert pose["time_s"] == pytest.approx(pose["x_m"], abs=SLACK_S)
    assert all(a["time_s"] < b["time_s"] for a, b in zip(lines, lines[1:]))
    poses.stdout.close()
    assert poses.wait(PATIENCE_S) == 0


def test_the_pose_source_starts_on_python_27():
    need(
        Path(PYTHON27).exists(),
        "Melodic's rospy on Python 2.7 (see docs/testing.md)",
    )
    command = [PYTHON27, "-B", "-m", "jetson.ros.poses", "--help"]
    assert b"--base-frame" in subprocess.check_output(command, cwd=str(ROOT))


def test_the_sample_filter_fuses_x_and_y_and_waits_for_the_oldest_pose():
    need((ROS_PACKAGES / "yaml").is_dir(), "Debian's python3-yaml")
    script = "import json, sys, yaml; print(json.dumps(yaml.safe_load(sys.stdin)))"
    text = (ROOT / "jetson" / "ros" / "ekf_map.yaml").read_bytes()
    config = json.loads(subprocess.check_output([ROS_PYTHON, "-c", script], input=text).decode())
    assert (config["pose0"], config["world_frame"]) == ("/wifiloc/wifi_pose", "map")
    assert config["pose0_config"] == [True] * 2 + [False] * 13
    assert len(config["odom0_config"]) == 15 and len(config["initial_estimate_covariance"]) == 225
    assert config["smooth_lagged_data"] and config["history_length"] > DEFAULT_MAX_AGE_S
