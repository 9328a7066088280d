"""Copies lines from standard input to standard output, and offers each to a command as well.

The command can neither hold up the lines nor end them. If it is slow, it misses the older ones; if
it exits, it is started again. When the input ends it is killed, so that an MQTT broker sends its
last will.
"""

import argparse
import contextlib
import os
import select
import shutil
import subprocess
import sys
from typing import IO, Iterable, Optional, Sequence

from edge.clock import Clock, MonotonicClock

_RESTART_S = 2.0


def relay(lines: Iterable[bytes], output: IO[bytes], command: Sequence[str], clock: Clock) -> None:
    child: Optional["subprocess.Popen[bytes]"] = None
    started_s = clock.now_s() - _RESTART_S
    with contextlib.ExitStack() as stack:
        theirs, ours = os.pipe()
        # Opened anew, because a duplicate would make the command's reads non-blocking too.
        unread = os.open(f"/proc/self/fd/{theirs}", os.O_RDONLY | os.O_NONBLOCK)
        for descriptor in theirs, ours, unread:
            stack.callback(os.close, descriptor)
        try:
            for line in lines:
                output.write(line)
                output.flush()
                with contextlib.suppress(BlockingIOError):
                    os.read(unread, select.PIPE_BUF)
                if len(line) <= select.PIPE_BUF:  # a longer one could be read in part
                    os.write(ours, line)
                running = child and child.poll() is None
                if not running and clock.now_s() - started_s >= _RESTART_S:
                    child = subprocess.Popen(command, stdin=theirs, stdout=sys.stderr)
                    started_s = clock.now_s()
        finally:
            if child:
                child.kill()
                child.wait()


def main() -> None:
    parser = argparse.ArgumentParser("python -m wifiloc.relay", description=__doc__)
    parser.add_argument("command", help="such as mosquitto_pub")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not shutil.which(options.command):
        parser.exit(2, f"wifiloc: {options.command} is not installed\n")
    command = [options.command, *options.arguments]
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        output = open(sys.stdout.fileno(), "wb", buffering=0, closefd=False)  # noqa: SIM115
        relay(sys.stdin.buffer, output, command, MonotonicClock())


if __name__ == "__main__":
    main()
