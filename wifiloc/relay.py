"""Copies lines from standard input to standard output, and offers each to a command as well.

The command can neither block nor stop the copying. If it is slow, it misses the older lines. It is
restarted if it exits, stops reading, or reports an error on standard error. When the input ends it
is killed, so that an MQTT broker sends its last will.
"""

import argparse
import contextlib
import fcntl
import os
import re
import select
import shutil
import signal
import subprocess
import sys
from typing import IO, Iterable, List, Optional, Sequence

from edge.clock import Clock, MonotonicClock

_RESTART_S = 2.0
_TIMEOUT_S = 10.0  # enough to connect after a name server's timeout of 5 s
_STDERR = 2
_F_SETPIPE_SZ = 1031  # Linux's, which Python 3.6 does not name
_ERROR_PIPE_BYTES = 2**20  # emptied at every line, so that a flood seldom blocks the command
_MAX_FORWARDED_BYTES = 4000  # per start; a pipe with any room takes this much without blocking
_ANY_LINE = re.compile(rb"\S.{0,200}")
# Both patterns skip indented lines, which continue the line above.
_LINE_WITHOUT_WARNING = re.compile(rb"(?im)^(?!.{0,200}warning)\S.{0,200}")


class _Publisher:
    """One process of the command. Its pipes are new, so no earlier orphan can use them."""

    def __init__(self, command: Sequence[str]) -> None:
        with contextlib.ExitStack() as stack:
            child_input, self._input = os.pipe()
            stack.callback(os.close, child_input)
            stack.callback(os.close, self._input)
            # Opened anew, because a duplicate would make the command's reads non-blocking too.
            self._unread = os.open(f"/proc/self/fd/{child_input}", os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(os.close, self._unread)
            self._errors, errors = os.pipe()
            stack.callback(os.close, self._errors)
            stack.callback(os.close, errors)
            os.set_blocking(self._errors, False)
            with contextlib.suppress(OSError):
                fcntl.fcntl(errors, _F_SETPIPE_SZ, _ERROR_PIPE_BYTES)
            self.process = subprocess.Popen(
                command, stdin=child_input, stdout=_STDERR, stderr=errors, start_new_session=True
            )
            self._pipes = stack.pop_all()
        self._has_read = False
        self._unread_since_s: Optional[float] = None
        self._first_error_s: Optional[float] = None
        self._first_error = ""
        self._forward_room_bytes = _MAX_FORWARDED_BYTES

    def offer(self, line: bytes, now_s: float) -> Optional[str]:
        """Sends the line in place of any unread one. Returns a reason if a restart is needed.

        Older Mosquitto clients neither recover nor exit. They only print an error or stop reading.
        """
        unread = _read_available(self._unread, select.PIPE_BUF)
        self._check_errors(now_s)
        if not unread:
            self._has_read = self._unread_since_s is not None
            self._unread_since_s = now_s
        if self._first_error_s is not None and now_s - self._first_error_s >= _TIMEOUT_S:
            return f"said: {self._first_error}"
        if self._unread_since_s is not None and now_s - self._unread_since_s >= _TIMEOUT_S:
            return f"has read nothing for {_TIMEOUT_S:.0f} s"
        os.write(self._input, line)
        return None

    def _check_errors(self, now_s: float) -> None:
        # Warnings before the first read are ignored, since a restart would only repeat them.
        pattern = _ANY_LINE if self._has_read else _LINE_WITHOUT_WARNING
        text = self._forward_errors()
        error = pattern.search(text) if self._first_error_s is None else None
        if error:
            self._first_error_s, self._first_error = now_s, error.group().decode(errors="replace")

    def _forward_errors(self) -> bytes:
        text = _read_available(self._errors, _ERROR_PIPE_BYTES)
        room_bytes = self._forward_room_bytes
        if text and room_bytes >= 0:
            cut = b"\nwifiloc: the rest is left out\n" if len(text) > room_bytes else b""
            _write_stderr(text[:room_bytes] + cut)
            self._forward_room_bytes -= len(text)
        return text

    def kill(self) -> None:
        """Kills the whole session, since a wrapper's children may have their own process groups."""
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self.process.pid:
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
        self._forward_errors()
        self._pipes.close()


class _Supervisor:
    """Keeps one publisher running, and never waits for it."""

    def __init__(self, command: Sequence[str], now_s: float) -> None:
        self._command = command
        self._publisher: Optional[_Publisher] = None
        self._started_s = now_s - _RESTART_S
        self._dying: List["subprocess.Popen[bytes]"] = []

    def offer(self, line: bytes, now_s: float) -> None:
        self._dying = [process for process in self._dying if process.poll() is None]
        if self._publisher and self._publisher.process.poll() is not None:
            self._kill()
        trouble = self._publisher.offer(line, now_s) if self._publisher else None
        if trouble:
            self._kill()
            self._say(f"is started again, because it {trouble}")
        if not self._publisher and now_s - self._started_s >= _RESTART_S:
            self._started_s = now_s
            try:
                self._publisher = _Publisher(self._command)
            except OSError as error:
                self._say(f"cannot be started: {error.strerror}")
            else:
                self._publisher.offer(line, now_s)

    def close(self) -> None:
        self._kill()
        for process in self._dying:
            process.wait()

    def _kill(self) -> None:
        if self._publisher:
            self._publisher.kill()
            self._dying.append(self._publisher.process)
            self._publisher = None

    def _say(self, message: str) -> None:
        _write_stderr(f"wifiloc: {self._command[0]} {message}\n".encode(errors="replace"))


def _read_available(descriptor: int, max_bytes: int) -> bytes:
    try:
        return os.read(descriptor, max_bytes)
    except BlockingIOError:
        return b""


def _write_stderr(text: bytes) -> None:
    """Drops the text if standard error is full or closed, so that the copying never blocks."""
    with contextlib.suppress(OSError):
        if select.select([], [_STDERR], [], 0)[1]:
            os.write(_STDERR, text)


def relay(lines: Iterable[bytes], output: IO[bytes], command: Sequence[str], clock: Clock) -> None:
    with contextlib.closing(_Supervisor(command, clock.now_s())) as supervisor:
        for line in lines:
            output.write(line)
            output.flush()
            if len(line) <= select.PIPE_BUF:  # writing a longer line would not be atomic
                supervisor.offer(line, clock.now_s())


def main() -> None:
    parser = argparse.ArgumentParser("python -m wifiloc.relay", description=__doc__)
    parser.add_argument("command", help="such as mosquitto_pub")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not shutil.which(options.command):
        parser.exit(2, f"wifiloc: {options.command} is not installed\n")
    command = [options.command, *options.arguments]
    # In its own session, the command would outlive a signal to our process group.
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        output = open(sys.stdout.fileno(), "wb", buffering=0, closefd=False)  # noqa: SIM115
        relay(sys.stdin.buffer, output, command, MonotonicClock())


if __name__ == "__main__":
    main()
