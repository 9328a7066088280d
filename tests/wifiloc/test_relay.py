import io
import os

from edge.clock import VirtualClock
from tests.android_bridge.waiting import until
from tests.support import WIFILOC, start
from wifiloc.relay import relay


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
    process = start("no-such-publisher", "-l", command=[*WIFILOC[:-1], "wifiloc.relay"])
    assert process.communicate() == ("", "wifiloc: no-such-publisher is not installed\n")
    assert process.returncode == 2
