import io
import os
import subprocess
from pathlib import Path

import pytest

from edge.clock import VirtualClock
from tests.android_bridge.waiting import until
from tests.support import WIFILOC, start
from wifiloc.relay import relay

RELAY = [*WIFILOC[:-1], "wifiloc.relay"]
ECHO = 'while read line; do echo "$line" >>got; done'


class Feed:
    """Relays each second's number on a virtual clock, to a script that runs in `folder`."""

    def __init__(self, folder):
        self.folder, self.clock = folder, VirtualClock()
        self.sent = []

    def run(self, script, lines):
        output = io.BytesIO()
        script = f"cd {self.folder}; echo $$ >>starts; {script}"
        relay(lines, output, ["bash", "-c", script], self.clock)
        assert output.getvalue() == b"".join(self.sent)

    def at(self, time_s):
        self.clock.sleep_until(time_s)
        self.sent.append(b"%d\n" % time_s)
        return self.sent[-1]

    def delivered(self, *times_s):
        for time_s in times_s:
            yield self.at(time_s)
            until(lambda: self.numbers("got")[-1:], [time_s].__eq__)

    def numbers(self, name):
        path = self.folder / name
        return list(map(int, path.read_text().split("\n")[:-1])) if path.exists() else []

    def wait_for(self, name, count=1):
        return until(lambda: self.numbers(name), lambda numbers: len(numbers) == count)


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path)


def once(fault):
    """The first start has the fault, and notes its process in `faulty` when it sets in."""
    return f"if [ ! -e faulty ]; then {fault}; fi; {ECHO}"


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except OSError:
        return False


def test_a_command_that_reads_nothing_holds_nothing_up_and_then_gets_the_newest(tmp_path):
    gate, got, output = tmp_path / "gate", tmp_path / "got", io.BytesIO()
    os.mkfifo(str(gate))
    sent = [b"%0400d\n" % number for number in range(1000)]  # six times what a pipe holds
    sent.insert(500, b"x" * 100000 + b"\n")

    def lines():
        yield from sent
        gate.write_text("\n")
        until(lambda: got.exists() and got.read_bytes())

    relay(lines(), output, ["sh", "-c", f"read _ <{gate}; exec cat >{got}"], VirtualClock())
    assert output.getvalue() == b"".join(sent) and got.read_bytes() == sent[-1]


def test_a_missing_command_is_named():
    process = start("no-such-publisher", "-l", command=RELAY)
    assert process.communicate() == ("", "wifiloc: no-such-publisher is not installed\n")
    assert process.returncode == 2


@pytest.mark.parametrize(
    "fault",
    [
        "echo $$ >faulty; exec sleep 600",
        "sleep 600 & echo $! >faulty; wait",
        "timeout 600 sh -c 'echo $$ >faulty; exec sleep 600'",  # in another process group
    ],
)
def test_a_command_that_never_reads_is_replaced_with_its_children(feed, capfd, fault):
    def lines():
        yield feed.at(0)
        (pid,) = feed.wait_for("faulty")
        yield from map(feed.at, range(1, 10))
        assert alive(pid)
        yield from feed.delivered(10, 11)
        until(lambda: not alive(pid))

    feed.run(once(fault), lines())
    assert "bash is started again, because it has read nothing for 10 s" in capfd.readouterr().err


def test_a_hang_counts_from_the_first_unread_line_and_a_pause_is_no_hang(feed):
    def lines():
        yield from feed.delivered(0, 100)
        (pid,) = feed.wait_for("faulty")
        yield from map(feed.at, (200, 209))
        assert alive(pid)
        yield from feed.delivered(210)

    fault = 'for _ in 1 2; do read line; echo "$line" >>got; done; echo $$ >faulty; sleep 600'
    feed.run(once(fault), lines())


@pytest.mark.parametrize(
    "first, later",
    [
        ("echo Warning: old >&2; echo Error: lost >&2", ":"),
        (":", "echo Error: lost >&2"),
        (":", "[ $line = 1 ] && echo Warning: lost >&2"),
    ],
)
def test_a_command_that_complains_and_reads_on_is_replaced(feed, capfd, first, later):
    def lines():
        for time_s in range(20):
            yield feed.at(time_s)
            until(lambda: time_s in feed.numbers("faulty") + feed.numbers("got"))  # noqa: B023

    feed.run(once(f"{first}; while read line; do {later}; echo $line >>faulty; done"), lines())
    assert len(feed.numbers("starts")) == 2 and 10 <= feed.numbers("got")[0] <= 12
    assert feed.numbers("faulty") + feed.numbers("got") == list(range(20))
    said = capfd.readouterr().err.splitlines()
    assert said[-2].endswith(": lost") and said[-1].endswith(f"because it said: {said[-2]}")


@pytest.mark.parametrize(
    "greeting, starts", [("a.py:1: UserWarning: old\n  warn()", 1), ("no version information", 4)]
)
def test_harmless_words_at_every_start_cost_no_lines(feed, capfd, greeting, starts):
    feed.run(f"echo '{greeting}' >&2; {ECHO}", feed.delivered(*range(37)))
    assert len(feed.numbers("starts")) == starts
    assert capfd.readouterr().err.splitlines().count(greeting.split("\n")[0]) == starts


def test_a_flood_of_complaints_is_cut_short_and_the_lines_flow(feed, capfd):
    def lines():
        yield from feed.delivered(0)
        feed.wait_for("faulty")
        yield from feed.delivered(*range(1, 15))

    flood = "yes Error: lost | head -c 500000 >&2; yes >&2 & echo $! >faulty"
    feed.run(once(flood), lines())
    said = capfd.readouterr().err
    assert said.startswith("Error: lost\n") and said.count("left out") == 1 and len(said) < 5000
    assert len(feed.numbers("starts")) == 2 and not alive(*feed.numbers("faulty"))


def test_a_command_that_exits_leaves_no_child_and_is_started_every_two_seconds(feed, capfd):
    def lines():
        for time_s in range(5):
            yield feed.at(time_s)
            pid = feed.wait_for("starts", 1 + time_s // 2)[-1]
            until(lambda: not alive(pid))  # noqa: B023

    descriptors = os.listdir("/proc/self/fd")
    feed.run("sleep 600 & echo $! >>children; echo refused >&2", lines())
    until(lambda: not any(map(alive, feed.numbers("children"))))
    assert capfd.readouterr().err == "refused\n" * 3
    assert os.listdir("/proc/self/fd") == descriptors


def test_a_command_that_cannot_start_ends_nothing(tmp_path, capfd):
    output = io.BytesIO()
    relay([b"1\n", b"2\n"], output, [str(tmp_path)], VirtualClock())
    assert output.getvalue() == b"1\n2\n"
    assert capfd.readouterr().err.count("cannot be started: Permission denied") == 1


def test_a_stalled_journal_holds_nothing_up_and_a_signal_ends_the_command_too(feed):
    unread, journal = os.pipe()
    os.set_blocking(journal, False)
    os.write(journal, bytes(2**20))
    os.set_blocking(journal, True)
    script = f"echo Error >&2; echo $$ >{feed.folder}/faulty; exec sleep 600"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": journal}
    with subprocess.Popen([*RELAY, "sh", "-c", script], bufsize=0, **pipes) as process:
        for line in b"1\n", b"2\n", b"3\n":
            process.stdin.write(line)
            assert process.stdout.readline() == line
            (pid,) = feed.wait_for("faulty")
        process.terminate()
        assert process.wait(120) == 0 and not alive(pid)
    os.close(unread)
    os.close(journal)
