"""The node's link to the localizer: its process, its pipes and its clock."""

import ctypes
import errno
import fcntl
import os
import select
import subprocess
import sys
import time

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator, List, Optional  # noqa: F401

WAKE_S = 0.2  # the longest that the node waits for a line before it does its other work
_MAX_LINE_BYTES = 2**16
_EXIT_WAIT_S = 3.0
_CLOCK_BOOTTIME = 7


def boot_time_s():
    # type: () -> float
    """Reads the clock on which live readings are timed. Python 2.7 has no time.clock_gettime."""
    timespec = (ctypes.c_long * 2)()
    if ctypes.CDLL(None, use_errno=True).clock_gettime(_CLOCK_BOOTTIME, timespec):
        raise OSError(ctypes.get_errno(), "CLOCK_BOOTTIME cannot be read")
    seconds, nanoseconds = timespec
    return seconds + 1e-9 * nanoseconds


class LocalizerProcess(object):
    """A localizer that the node starts or, with an empty command, one that is piped to the node."""

    def __init__(self, command):
        # type: (List[str]) -> None
        self._process = None  # type: Any
        self.command = command
        if command:
            self.start()

    def start(self):
        # type: () -> None
        """Raises ValueError if the command cannot be run. May be called again after `close`."""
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
        """Yields each line as it comes, and None after each WAKE_S of silence."""
        # The descriptor is read directly, since select cannot see lines in a file object's buffer.
        descriptor = (self._process.stdout if self._process else sys.stdin).fileno()
        rest = b""
        while not stopped():
            try:
                ready, _, _ = select.select([descriptor], [], [], WAKE_S)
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
        """Returns whether the line was written. It is dropped if the pipe is full or closed."""
        pipe = self._process.stdin
        try:
            return not pipe.closed and os.write(pipe.fileno(), line) > 0
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EPIPE):
                raise
            return False

    def _wait_for_exit(self):
        # type: () -> bool
        end_s = time.time() + _EXIT_WAIT_S
        while self._process.poll() is None and time.time() < end_s:
            time.sleep(0.02)
        return self._process.poll() is not None

    def close(self):
        # type: () -> int
        """Ends a localizer that the node started, and returns its exit status."""
        process = self._process
        if not process:
            return 0
        process.stdin.close()
        # A broken pipe ends it at its next fix, even under sudo, where we may not signal it.
        process.stdout.close()
        if not self._wait_for_exit():
            try:
                process.terminate()
                if not self._wait_for_exit():
                    process.kill()
            except OSError:
                return 1
        return process.wait()
