"""The screen's handle on the service. It has no thread: call `state` from the screen's timer."""

import json
import math
import os
import socket
from typing import Any, Callable, Optional

from android_bridge.phone import app_context, java_class
from android_bridge.state import STOP, TIMEOUT_S, Request, State, unpack_state
from android_bridge.surveying import NOT_SURVEYING
from edge.clock import Clock, MonotonicClock
from edge.errors import InputError

# Android ignores a start while the last service is still ending, so a launch is repeated.
# The pause doubles, since the service may be crashing.
_FIRST_PAUSE_S = 2.0
_GIVE_UP_S = 30.0


class OffScreen(InputError):
    """Android was not asked, so the next try needs no pause."""


class Remote:
    def __init__(
        self, socket_path: str, launch: Callable[[str], None], clock: Optional[Clock] = None
    ) -> None:
        """`launch` starts a service on the socket, unless one runs. Its InputError says why not."""
        self._path, self._launch, self._clock = socket_path, launch, clock or MonotonicClock()
        self._request: Optional[Request] = None
        self._sent_s = self._next_launch_s = self._starting_until_s = -math.inf
        self._pause_s = _FIRST_PAUSE_S
        self._obstacle = ""  # to the last launch
        self._state = State()

    def send(self, job: str, **arguments: Any) -> None:
        """Replaces the service's job. If the service must start first, `state` sees to it."""
        self._request, self._sent_s = Request(job, arguments), self._clock.now_s()
        self._pause_s = _FIRST_PAUSE_S
        self._next_launch_s = min(self._next_launch_s, self._sent_s + _FIRST_PAUSE_S)
        self.state()

    def state(self) -> State:
        try:
            reply = self._exchange(self._request or Request())
            self._state, self._request = unpack_state(reply), None
            self._starting_until_s, self._obstacle = -math.inf, ""
        except socket.timeout:
            # It has the request and will come to it; a second would record a point twice.
            job, self._request = self._request.job if self._request else self._state.job, None
            self._state = State(job, message="the service does not answer")
        except (OSError, ValueError):
            self._state = self._without_service()
        return self._state

    def ask(self, action: str, **arguments: Any) -> Any:
        """One of SURVEY_ACTIONS, done at once and never sent again. A refusal is an InputError."""
        try:
            reply = json.loads(self._exchange(Request(action, arguments)))
        except socket.timeout:
            raise InputError("the service is busy, and will do that next") from None
        except (OSError, ValueError):
            raise InputError(NOT_SURVEYING) from None
        if "refusal" in reply:
            raise InputError(reply["refusal"])
        return reply["answer"]

    def _exchange(self, request: Request) -> bytes:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
            connection.settimeout(TIMEOUT_S)
            connection.connect(self._path)
            connection.sendall(request.pack())
            return stream.read()

    def _without_service(self) -> State:
        if not self._request:
            return State(message="the service has stopped") if self._state.job else self._state
        job, now_s = self._request.job, self._clock.now_s()
        if job == STOP:
            if now_s >= self._starting_until_s:  # until then, a service may yet come to be told
                self._request = None
            return State(message="stopped")
        if now_s - self._sent_s >= _GIVE_UP_S:
            self._request = None
            cause = f": {self._obstacle}" if self._obstacle else ""
            return State(message=f"the service did not start{cause}")
        if now_s >= self._next_launch_s:
            self._try_launch(now_s)
        return State(job, message=self._obstacle or "starting the service")

    def _try_launch(self, now_s: float) -> None:
        try:
            self._launch(self._path)
            self._starting_until_s, self._obstacle = now_s + _GIVE_UP_S, ""
        except InputError as obstacle:
            self._obstacle = str(obstacle)
            if isinstance(obstacle, OffScreen):
                return
        self._next_launch_s = now_s + self._pause_s
        self._pause_s *= 2


def android_remote() -> Remote:
    """For the service that buildozer.spec names `wifiloc`. Call it on the main thread."""
    context = app_context()
    service = java_class(f"{context.getPackageName()}.ServiceWifiloc")
    screen = java_class("org.wifiloc.Screen")

    def launch(socket_path: str) -> None:
        from jnius import JavaException

        if not screen.allowsServiceStart():
            raise OffScreen("the app is not on the screen")
        try:
            service.start(context, socket_path)
        except JavaException as error:
            reason = error.innermessage
            raise InputError(f"Android refuses to start the service: {reason}") from None

    return Remote(os.path.join(context.getFilesDir().getAbsolutePath(), "wifiloc.socket"), launch)
