"""The service's client, for a screen in Python."""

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
    """The app is off the screen, so no launch was attempted, and the next needs no pause."""


class _Call(NamedTuple):
    """A request that was sent, and awaits its reply."""

    request: Request
    connection: socket.socket
    deadline_s: float


class Remote:
    """Launches the service and sends it requests. It has no thread: call `state` on a timer."""

    def __init__(
        self,
        socket_path: str,
        launch: Callable[[str], None],
        clock: Optional[Clock] = None,
        wait_s: float = TIMEOUT_S,
    ) -> None:
        """`launch` starts a service on the socket unless one runs, or raises InputError.

        A call blocks for at most `wait_s`. A slower reply is collected by a later call.
        """
        self._path, self._launch, self._clock = socket_path, launch, clock or MonotonicClock()
        self._wait_s = wait_s
        self._calls: Dict[Optional[str], _Call] = {}  # by question; None stands for the state
        self._undelivered: Optional[Request] = None  # the job or STOP that is not delivered yet
        self._sent_s = self._next_launch_s = self._starting_until_s = -math.inf
        self._pause_s = _FIRST_PAUSE_S
        self._launch_error = ""  # why the last launch failed
        self._state = State()
        self.has_service = False  # a service with no job still runs, until it gets STOP

    def send(self, job: str, **arguments: Any) -> None:
        """Replaces the service's job. If no service runs, calls to `state` launch one."""
        self._undelivered, self._sent_s = Request(job, arguments), self._clock.now_s()
        self._pause_s = _FIRST_PAUSE_S
        self._next_launch_s = min(self._next_launch_s, self._sent_s + _FIRST_PAUSE_S)
        self.state()

    def state(self) -> State:
        """Delivers a waiting job, and returns the service's last known state."""
        self.has_service = True
        try:
            reply = self._exchange(self._undelivered or Request(), TIMEOUT_S)
            if reply is None:
                return self._state
            self._state, self._undelivered = unpack_state(reply), None
            self._starting_until_s, self._launch_error = -math.inf, ""
        except socket.timeout:
            # The request is in the service's socket. Sending it again would start the job twice.
            job = self._undelivered.job if self._undelivered else self._state.job
            self._state, self._undelivered = State(job, message="the service does not answer"), None
        except (OSError, ValueError):
            self._state, self.has_service = self._without_service(), False
        return self._state

    def ask(self, question: str, **arguments: Any) -> Any:
        """Asks one of QUESTIONS. Returns None if there is no answer yet; then ask again."""
        with contextlib.suppress(OSError, ValueError):
            reply = self._exchange(Request(question, arguments), _QUESTION_TIMEOUT_S)
            return json.loads(reply or "null")
        return None

    def _exchange(self, request: Request, timeout_s: float) -> Optional[bytes]:
        """Sends the request, unless it is already out. Returns None while the reply is awaited."""
        question = request.job if request.job in QUESTIONS else None
        call, now_s = self._calls.pop(question, None), self._clock.now_s()
        if call and call.request != request:
            call.connection.close()
            call = None
        with contextlib.ExitStack() as opened:
            connection = call.connection if call else socket.socket(socket.AF_UNIX)
            opened.enter_context(connection)
            if not call:
                connection.settimeout(TIMEOUT_S)
                connection.connect(self._path)
                connection.sendall(request.pack())
                call = _Call(request, connection, now_s + timeout_s)
            # A reply that is read after the deadline may hold an old fix, so it is discarded.
            if now_s < call.deadline_s and any(select.select([connection], [], [], self._wait_s)):
                return opened.enter_context(connection.makefile("rb")).read()
            if self._clock.now_s() >= call.deadline_s:
                raise socket.timeout
            self._calls[question] = call
            opened.pop_all()  # the connection stays open
        return None

    def _without_service(self) -> State:
        """Launches the service if a job waits for it, and returns the state to show meanwhile."""
        if not self._undelivered:
            return State(message="the service has stopped") if self._state.job else self._state
        job, now_s = self._undelivered.job, self._clock.now_s()
        if job == STOP:
            if now_s >= self._starting_until_s:  # until then, a launched service may still appear
                self._undelivered = None
            return State(message="stopped")
        if now_s - self._sent_s >= _GIVE_UP_S:
            self._undelivered = None
            cause = f": {self._launch_error}" if self._launch_error else ""
            return State(message=f"the service did not start{cause}")
        if now_s >= self._next_launch_s:
            self._try_launch(now_s)
        return State(job, message=self._launch_error or "starting the service")

    def _try_launch(self, now_s: float) -> None:
        try:
            self._launch(self._path)
            self._starting_until_s, self._launch_error = now_s + _GIVE_UP_S, ""
        except InputError as error:
            self._launch_error = str(error)
            if isinstance(error, OffScreen):
                return
        self._next_launch_s = now_s + self._pause_s
        self._pause_s *= 2


def android_remote(wait_s: float = TIMEOUT_S) -> Remote:
    """Returns the client of buildozer.spec's service `wifiloc`. Call it on the main thread."""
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
