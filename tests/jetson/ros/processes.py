"""The processes of a ROS test."""

import json
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.trained import ROOT

PATIENCE_S = 60  # only ends a test that would hang
# A stamp is read on two clocks, twice; a busy machine may pause between the readings.
SLACK_S = 0.25
STANDINS = Path(__file__).with_name("standin")
LIVE_LOCALIZER = f"'{sys.executable}' '{STANDINS / 'localizer.py'}'"


class Process:
    def __init__(self, command, env, stdin=subprocess.PIPE):
        self.popen = subprocess.Popen(
            command, env=env, cwd=str(ROOT), stdin=stdin, stdout=subprocess.PIPE
        )
        self._lines, self.heard = None, []

    def _read(self):
        for line in self.popen.stdout:
            self._lines.put(line)

    def hear(self, poke=lambda: None, **wanted):
        """The next line with these fields. `poke` is repeated, since ROS connects unannounced."""
        if self._lines is None:
            self._lines = queue.Queue()
            threading.Thread(target=self._read, daemon=True).start()
        end_s = time.monotonic() + PATIENCE_S
        while time.monotonic() < end_s:
            try:
                fields = json.loads(self._lines.get(timeout=0.1).decode())
            except queue.Empty:
                poke()
                continue
            self.heard.append(fields)
            if all(fields.get(name) == value for name, value in wanted.items()):
                return fields
        pytest.fail(f"never heard {wanted}")

    def latched(self, poke, topic):
        """The first line of a topic, even if it came while another was awaited."""
        earlier = (fields for fields in self.heard if fields["topic"] == topic)
        return next(earlier, None) or self.hear(poke, topic=topic)

    def tell(self, *order):
        self.popen.stdin.write(json.dumps(order).encode() + b"\n")
        self.popen.stdin.flush()

    def close(self):
        self.popen.kill()
        self.popen.wait()
