"""The recipe for fleets in docs/jetson.md, with a real broker on the loopback interface."""

import getpass
import io
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from edge.clock import VirtualClock
from tests.android_bridge.waiting import until
from tests.support import need
from tests.trained import ROOT
from wifiloc.relay import relay

FLEETS = (ROOT / "docs/jetson.md").read_text("utf-8").split("## Fleets")[1].split("\n## ")[0]
OPTIONS, DROP_IN = re.findall(r"(?s)```\w+\n(.*?)```", FLEETS)
BROKER = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
OFFLINE = {"status": "no_fix", "code": "stopped", "reason": "offline"}


class Fleet:
    """`folder` stands for /etc/wifiloc, and holds the broker's files too."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        here = {"cwd": str(folder), "check": True, "stderr": subprocess.DEVNULL}
        certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        certificate += " -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([*certificate.split(), "-keyout", "key", "-out", "ca.crt"], **here)
        self.write("passwords", "robot7:PASSWORD\nwatcher:watching\n")
        subprocess.run(["mosquitto_passwd", "-U", "passwords"], **here)
        rule = re.search("`(pattern .*?)`", FLEETS).group(1)
        self.write("acl", f"{rule}\nuser watcher\ntopic read #\n")
        settings = [f"user {getpass.getuser()}", "password_file passwords", "acl_file acl"]
        settings += [f"listener {self.port} 127.0.0.1", "certfile ca.crt", "keyfile key"]
        self.write("broker.conf", "\n".join([*settings, "log_type all", ""]))
        self.write("mosquitto_pub", self.localized(OPTIONS))

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def read(self, name):
        return (self.folder / name).read_text()

    def localized(self, text):
        for theirs, ours in [
            ("broker.example.com", "127.0.0.1"),
            ("8883", self.port),
            ("/opt/wifiloc/.venv/bin/python", sys.executable),
            ("/opt/wifiloc", ROOT),
            ("/etc/wifiloc", self.folder),
        ]:
            text = text.replace(theirs, str(ours))
        return text

    def spawn(self, name, command, **variables):
        with open(str(self.folder / name), "w") as log:
            environment = dict(os.environ, PYTHONPATH=str(ROOT), **variables)
            where = {"cwd": str(self.folder), "env": environment, "start_new_session": True}
            self.processes.append(subprocess.Popen(command, stdout=log, stderr=log, **where))
        return self.processes[-1]

    def broker(self):
        broker = self.spawn("broker", [BROKER, "-c", "broker.conf"])
        until(lambda: self.read("broker"), lambda log: " running" in log)
        return broker

    def subscribe(self, name):
        """A function that gives the messages so far."""
        command = f"mosquitto_sub -h 127.0.0.1 -p {self.port} --cafile ca.crt -u watcher"
        command += f" -P watching -i {name} -v -t wifiloc/+/fix"
        self.spawn(name, command.split(), XDG_CONFIG_HOME=str(self.folder))
        until(lambda: f"SUBACK to {name}" in self.read("broker"))

        def messages():
            lines = [line.split(" ", 1) for line in self.read(name).split("\n")[:-1]]
            assert all(topic == "wifiloc/robot7/fix" for topic, _ in lines), lines
            return [json.loads(payload) for _, payload in lines]

        return messages

    def robot(self, log):
        """The drop-in's command, with a replay for its radio, and with its output kept."""
        unit = self.localized(DROP_IN).replace("\\\n", " ").replace(" >/dev/null", " >fixes")
        unit = unit.replace("site.wifiloc", f"site.wifiloc --replay {log}")
        settings = dict(line.split("=", 1) for line in unit.splitlines()[1:])
        name, value = settings["Environment"].split("=")
        self.write("fixes", "")
        return self.spawn("robot", shlex.split(settings["ExecStart"]), **{name: value})

    def fixes(self):
        return [json.loads(line) for line in self.read("fixes").split("\n")[:-1]]

    def wait_ticks(self, count):
        before = len(self.fixes())
        until(lambda: len(self.fixes()) >= before + count)


@pytest.fixture
def fleet(trained, tmp_path):
    need(BROKER and shutil.which("mosquitto_pub"), "mosquitto and mosquitto-clients")
    shutil.copy(str(trained / "room.wifiloc"), str(tmp_path / "site.wifiloc"))
    fleet = Fleet(tmp_path)
    yield fleet
    for process in fleet.processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def children(pid):
    found = subprocess.check_output(["pgrep", "-P", str(pid)])
    return [int(child) for child in found.split()]


@pytest.mark.slow
def test_a_broker_delivers_a_replays_fixes_through_its_own_troubles(fleet, trained):
    robot = fleet.robot(trained / "room_walk.csv")
    until(lambda: "refused" in fleet.read("robot"))
    fleet.wait_ticks(2)

    broker = fleet.broker()
    messages = fleet.subscribe("first")
    until(lambda: sum(fix["status"] == "ok" for fix in messages()) >= 5)
    assert all(fix in fleet.fixes() for fix in messages())
    localizer, relaying = sorted(children(robot.pid))
    (publisher,) = children(relaying)
    assert Path(f"/proc/{publisher}/cmdline").read_bytes() == b"mosquitto_pub\0-l\0"

    broker.send_signal(signal.SIGSTOP)
    fleet.wait_ticks(3)
    os.kill(fleet.processes[-1].pid, signal.SIGKILL)  # the subscriber
    broker.kill()
    broker.wait()
    fleet.wait_ticks(3)
    missed = fleet.fixes()[:-1]
    fleet.broker()
    messages = fleet.subscribe("second")
    until(lambda: len(messages()) >= 3)
    assert not any(fix in missed for fix in messages())

    os.kill(localizer, signal.SIGTERM)
    assert robot.wait(120) == 0
    until(messages, lambda got: got[-1] == OFFLINE)
    latecomer = fleet.subscribe("third")
    time.sleep(0.3)  # a retained message would follow the SUBACK at once
    assert latecomer() == []


FAULTS = {
    "hangs": "sleep 600",
    "reads_then_hangs": "head -n 3 >/dev/null; sleep 600",
    "complains": "echo 'Error: Publish returned 4, disconnecting.' >&2; cat >/dev/null",
}


@pytest.mark.slow
def test_fixes_reach_the_broker_within_30_s_of_a_publishers_fault(fleet, monkeypatch, capfd):
    """On the relay's clock, which stands still while a real client connects."""
    fleet.broker()
    messages = fleet.subscribe("watcher")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(fleet.folder))
    monkeypatch.chdir(fleet.folder)

    def lines(name, clock):
        for tick in range(30 * 5):
            clock.sleep_until(tick / 5)
            yield json.dumps({"fault": name}).encode() + b"\n"
            until(Path(name).exists)
            time.sleep(0.005)  # the publisher's turn to read
            if "is started again" in capfd.readouterr().err:
                until(lambda: {"fault": name} in messages())
                return
        pytest.fail(f"the publisher that {name} was never replaced")

    for name, fault in FAULTS.items():
        script = f"if mkdir {name} 2>/dev/null; then {fault}; fi; mosquitto_pub -l"
        clock = VirtualClock()
        relay(lines(name, clock), io.BytesIO(), ["sh", "-c", script], clock)


def test_the_options_suit_mosquitto_1_4():
    options = [line.split(" ") for line in OPTIONS.splitlines()]
    assert {len(option) for option in options} == {2}  # it cuts a value at a space
    assert ["-V", "mqttv311"] in options


def test_systemd_accepts_the_drop_in(tmp_path):
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    shutil.copy(str(ROOT / "jetson/wifiloc.service"), str(tmp_path))
    (tmp_path / "wifiloc.service.d").mkdir()
    (tmp_path / "wifiloc.service.d/mqtt.conf").write_text(DROP_IN)
    command = ["systemd-analyze", "verify", "--man=no", str(tmp_path / "wifiloc.service")]
    assert b"wifiloc" not in subprocess.check_output(command, stderr=subprocess.STDOUT)
