"""The foreground service, which python-for-android runs as a process of its own.

The screen asks and the service answers, over a socket in the app's private folder. A screen that
is paused or killed therefore holds nothing up, and finds no backlog of old fixes on its return.
"""

import contextlib
import json
import os
import socket
from typing import Optional

from android_bridge.host import Host
from android_bridge.jobs import JobRunner
from android_bridge.phone import Phone
from android_bridge.state import QUESTIONS, STOP, TIMEOUT_S, Request, State


def serve(socket_path: str, host: Host) -> None:
    """Answers requests until one is STOP."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(socket_path)  # an earlier service left it
    with JobRunner(host) as jobs, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(socket_path)
        # Each app is a Unix user, so this keeps other apps out. None can connect before `listen`.
        os.chmod(socket_path, 0o600)
        listener.listen()
        job = None
        while job != STOP:
            connection, _ = listener.accept()
            job = _answer(connection, jobs)


def _answer(connection: socket.socket, jobs: JobRunner) -> Optional[str]:
    """Answers one request, and returns the job that it named."""
    job = None
    # A screen may disconnect in mid-request, or send something that is no request.
    unanswered = contextlib.suppress(OSError, TypeError, ValueError)
    with connection, connection.makefile("rb") as stream, unanswered:
        connection.settimeout(TIMEOUT_S)
        job, arguments = Request(**json.loads(stream.readline()))
        if job and job in QUESTIONS:
            connection.sendall(json.dumps(jobs.ask(job, arguments)).encode())
            return job
        if job and job != STOP:
            jobs.submit(job, arguments)
        connection.sendall((State(message="stopped") if job == STOP else jobs.state()).pack())
    return job


def main() -> None:
    serve(os.environ["PYTHON_SERVICE_ARGUMENT"], Phone())
