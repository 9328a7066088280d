"""The command line, with a replay's clock set by a file: python -m ...stepped CLOCK ARGUMENTS."""

import sys
import time

import edge.clock


class FileClock(edge.clock.Clock):
    def now_s(self):
        with open(sys.argv[1]) as stream:
            return float(stream.read())

    def sleep_until(self, deadline_s):
        while self.now_s() < deadline_s - 1e-9:
            time.sleep(0.01)


if __name__ == "__main__":
    edge.clock.MonotonicClock = FileClock
    from wifiloc.cli import main

    sys.exit(main(sys.argv[2:]))
