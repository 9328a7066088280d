"""The foreground service, which python-for-android runs as a process of its own.

The screen asks and the service answers, over a socket in the app's private folder. A screen that
is paused or killed therefore holds nothing up, and finds no backlog of old fixes on its return.
"""

import contextlib
import json
import os
import socket

from android_bridge.host import Host
from android_bridge.jobs import Jobs
from android_bridge.phone import Phone
from android_bridge.state import QUESTIONS, STOP, TIMEOUT_S, Request, State


def serve(socket_path: str, host: Host) -> None:
    """Returns when it is told to stop."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(socket_path)  # an earlier service's
    with Jobs(host) as jobs, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(socket_path)
        os.chmod(socket_path, 0o600)  # each app is a user; none can connect before `listen`
        listener.listen()
        while _answer(listener.accept()[0], jobs):
            pass


def _answer(connection: socket.socket, jobs: Jobs) -> bool:
    job = None
    # A screen may go away in mid-request, or send something else.
    unanswered = contextlib.suppress(OSError, TypeError, ValueError)
    with connection, connection.makefile("rb") as stream, unanswered:
        connection.settimeout(TIMEOUT_S)
        job, arguments = Request(**json.loads(stream.readline()))
        if job and job in QUESTIONS:
            connection.sendall(json.dumps(jobs.ask(job, arguments)).encode())
            return True
        if job and job != STOP:
            jobs.submit(job, arguments)
        connection.sendall((State(message="stopped") if job == STOP else jobs.state()).pack())
    return job != STOP


def main() -> None:
    serve(os.environ["PYTHON_SERVICE_ARGUMENT"], Phone())
