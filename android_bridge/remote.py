"""The screen's handle on the service. It has no thread: call `state` from the screen's timer."""

import contextlib
import json
import math
import os
import select
import socket
from typing import Any, Callable, Dict, NamedTuple, Optional

from android_bridge.phone import app_context, java_class
from android_bridge.state import QUESTIONS, STOP, TIMEOUT_S, Request, State, unpack_state
from edge.clock import Clock, MonotonicClock
from edge.errors import InputError

# Android ignores a start while the last service is still ending, so a launch is repeated.
# The pause doubles, since the service may be crashing.
_FIRST_PAUSE_S = 2.0
_GIVE_UP_S = 30.0
_QUESTION_TIMEOUT_S = 10.0  # renaming a floor copies the log


class OffScreen(InputError):
    """Android was not asked, so the next try needs no pause."""


class _Call(NamedTuple):
    request: Request
    connection: socket.socket
    deadline_s: float


class Remote:
    def __init__(
        self,
        socket_path: str,
        launch: Callable[[str], None],
        clock: Optional[Clock] = None,
        wait_s: float = TIMEOUT_S,
    ) -> None:
        """`launch` starts a service on the socket, unless one runs. Its InputError says why not.

        A call blocks for `wait_s` at most, and a later one takes up a reply that needs longer.
        """
        self._path, self._launch, self._clock = socket_path, launch, clock or MonotonicClock()
        self._wait_s = wait_s
        self._calls: Dict[Optional[str], _Call] = {}  # that await replies, by their questions
        self._request: Optional[Request] = None
        self._sent_s = self._next_launch_s = self._starting_until_s = -math.inf
        self._pause_s = _FIRST_PAUSE_S
        self._obstacle = ""  # to the last launch
        self._state = State()
        self.has_service = False  # as `state` last found; one with no job runs on until STOP

    def send(self, job: str, **arguments: Any) -> None:
        """Replaces the service's job. If the service must start first, `state` sees to it."""
        self._request, self._sent_s = Request(job, arguments), self._clock.now_s()
        self._pause_s = _FIRST_PAUSE_S
        self._next_launch_s = min(self._next_launch_s, self._sent_s + _FIRST_PAUSE_S)
        self.state()

    def state(self) -> State:
        self.has_service = True
        try:
            reply = self._exchange(self._request or Request(), TIMEOUT_S)
            if reply is None:
                return self._state
            self._state, self._request = unpack_state(reply), None
            self._starting_until_s, self._obstacle = -math.inf, ""
        except socket.timeout:
            # It has the request and will come to it; a second would start the job twice.
            job, self._request = self._request.job if self._request else self._state.job, None
            self._state = State(job, message="the service does not answer")
        except (OSError, ValueError):
            self._state, self.has_service = self._without_service(), False
        return self._state

    def ask(self, question: str, **arguments: Any) -> Any:
        """One of QUESTIONS. None if there is no answer yet: ask again."""
        with contextlib.suppress(OSError, ValueError):
            reply = self._exchange(Request(question, arguments), _QUESTION_TIMEOUT_S)
            return json.loads(reply or "null")
        return None

    def _exchange(self, request: Request, timeout_s: float) -> Optional[bytes]:
        """None while the reply may yet come."""
        line = request.job if request.job in QUESTIONS else None
        call, now_s = self._calls.pop(line, None), self._clock.now_s()
        with contextlib.ExitStack() as opened:
            if call:
                opened.enter_context(call.connection)
            if not call or call.request != request:
                connection = opened.enter_context(socket.socket(socket.AF_UNIX))
                connection.settimeout(TIMEOUT_S)
                connection.connect(self._path)
                connection.sendall(request.pack())
                call = _Call(request, connection, now_s + timeout_s)
            # After the deadline even a reply is of no use: it may hold an old fix.
            if (
                now_s < call.deadline_s
                and select.select([call.connection], [], [], self._wait_s)[0]
            ):
                return opened.enter_context(call.connection.makefile("rb")).read()
            if self._clock.now_s() >= call.deadline_s:
                raise socket.timeout
            self._calls[line] = call._replace(connection=call.connection.dup())
        return None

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


def android_remote(wait_s: float = TIMEOUT_S) -> Remote:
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

    socket_path = os.path.join(context.getFilesDir().getAbsolutePath(), "wifiloc.socket")
    return Remote(socket_path, launch, wait_s=wait_s)
