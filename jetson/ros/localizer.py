"""The other end of the pipe: a localizer that the node starts, or one on its standard input."""

import errno
import fcntl
import os
import select
import subprocess
import sys
import time

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, Callable, Iterator, List, Optional  # noqa: F401

WAKE_S = 0.2
_MAX_LINE_BYTES = 2**16
_GRACE_S = 3.0


class LocalizerProcess(object):
    def __init__(self, command):
        # type: (List[str]) -> None
        """With no command, fixes come on standard input. Raises ValueError if it cannot be run."""
        self._process = None  # type: Any
        self.command = command
        if command:
            self.start()

    def start(self):
        # type: () -> None
        """Also again, after `close`."""
        command = self.command
        # ROS's packages are for ROS's Python, and would hide the localizer's own.
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, close_fds=True
            )
        except OSError as error:
            cause = "cannot run {}: {}; set command to the path of wifiloc"
            raise ValueError(cause.format(command[0], error.strerror))  # noqa: B904  (Python 2.7)
        fcntl.fcntl(self._process.stdin, fcntl.F_SETFL, os.O_NONBLOCK)

    def lines(self, stopped):
        # type: (Callable[[], bool]) -> Iterator[Optional[bytes]]
        """Each line as it comes, and None during silence. A file object would hold lines back."""
        descriptor, rest = (self._process.stdout if self._process else sys.stdin).fileno(), b""
        while not stopped():
            try:
                ready = select.select([descriptor], [], [], WAKE_S)[0]
            except select.error as error:  # Python 2.7 does not resume after a signal
                if error.args[0] != errno.EINTR:
                    raise
                continue
            if not ready:
                yield None
                continue
            chunk = os.read(descriptor, _MAX_LINE_BYTES)
            if not chunk:
                return
            lines = (rest + chunk).split(b"\n")
            rest = lines.pop()[:_MAX_LINE_BYTES]
            for line in lines:
                yield line

    def send(self, line):
        # type: (bytes) -> bool
        """Never waits, and says whether it went. The next odometry makes up for a dropped line."""
        try:
            return (
                not self._process.stdin.closed and os.write(self._process.stdin.fileno(), line) > 0
            )
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EPIPE):
                raise
            return False

    def _ends_soon(self):
        # type: () -> bool
        end_s = time.time() + _GRACE_S
        while self._process.poll() is None and time.time() < end_s:
            time.sleep(0.02)
        return self._process.poll() is not None

    def close(self):
        # type: () -> int
        """Ends a localizer that the node started, and gives its exit status."""
        process = self._process
        if not process:
            return 0
        process.stdin.close()
        process.stdout.close()  # it ends at its next fix, even under sudo, where no signal reaches
        if not self._ends_soon():
            try:
                process.terminate()
                if not self._ends_soon():
                    process.kill()
            except OSError:
                return 1
        return process.wait()
