import http.client
import json
import re
import sys
import time
import uuid
from urllib.parse import urlsplit

import pytest

from tests.support import start


class Served:
    """A command that serves the page. Its replay stands still until `set_clock` moves it."""

    def __init__(self, clock_path, arguments):
        self._clock_path = clock_path
        self.set_clock(0.0)
        command = [sys.executable, "-m", "tests.wifiloc.page.stepped", str(clock_path)]
        port = [] if "--port" in arguments else ["--port", 0]
        self.process = start(*arguments, *port, command=command)

    def await_link(self):
        said = ""
        while "http://" not in said:
            line = self.process.stderr.readline()
            assert line, said
            said += line
        self.said = said
        self.link = re.search(r"http://\S+", said).group()
        self.port, self.path = urlsplit(self.link).port, urlsplit(self.link).path

    def set_clock(self, time_s):
        new = self._clock_path.with_suffix(".new")
        new.write_text(repr(float(time_s)))
        new.replace(self._clock_path)

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def get(self, route):
        status, body = self.request("GET", self.path + route)
        assert status == 200, body
        return json.loads(body.decode())

    def post(self, route, body=None, **arguments):
        """The answer, which has `error` if it is a refusal."""
        headers = {"Content-Type": "application/octet-stream" if body else "application/json"}
        _, answer = self.request("POST", self.path + route, body or json.dumps(arguments), headers)
        return json.loads(answer.decode())

    def act(self, kind, **fields):
        """One of the survey's actions, whose finger lands now."""
        state = self.get("state")
        stamp = {"id": uuid.uuid4().hex, "clock": state["clock"], "time_s": state["now_s"]}
        return self.post(kind, **{**stamp, **fields})

    def state_when(self, condition):
        for _ in range(3000):
            state = self.get("state")
            if condition(state):
                return state
            time.sleep(0.01)
        raise AssertionError(state)

    def tick_to(self, time_s):
        """For `view`. The tick after a jump is late, so its scans show only in the next one."""
        jumps = time_s - float(self._clock_path.read_text()) > 0.3
        for step_s in [time_s - 0.2] * jumps + [time_s]:
            ticks = self.state_when(lambda state: state["latency"]["ticks"])["latency"]["ticks"]
            self.set_clock(step_s)
            self.state_when(lambda state, ticks=ticks: state["latency"]["ticks"] > ticks)
        return self.state_when(lambda state: (state["fix"]["time_s"] or 0) > time_s - 1)

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def serve(tmp_path_factory):
    started = []

    def serve(*arguments):
        started.append(Served(tmp_path_factory.mktemp("clock") / "clock", arguments))
        started[-1].await_link()
        return started[-1]

    yield serve
    for served in started:
        if served.process.returncode is None:
            served.kill()
