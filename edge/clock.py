"""The loop's only source of time, so that tests and `--fast` can replace it."""

import abc
import time


class Clock(abc.ABC):
    """Tells the time, and waits."""

    @abc.abstractmethod
    def now_s(self) -> float:
        """The time, which never goes back."""

    @abc.abstractmethod
    def sleep_until(self, deadline_s: float) -> None:
        """Returns at once if the deadline has passed."""


class SystemClock(Clock):
    """Time since boot. Unlike `time.monotonic`, it counts suspension, as Wi-Fi timestamps do."""

    _BOOTTIME = 7  # Linux's CLOCK_BOOTTIME, which Python 3.6 does not name
    # A sleep ends up to this late, so the end of a wait is spent awake. Tight budgets need that.
    _WAKE_UP_S = 0.0004

    def now_s(self) -> float:
        return time.clock_gettime(self._BOOTTIME)

    def sleep_until(self, deadline_s: float) -> None:
        time.sleep(max(0.0, deadline_s - self._WAKE_UP_S - self.now_s()))
        while self.now_s() < deadline_s:
            pass


class MonotonicClock(SystemClock):
    """A clock for replays and timings, which works on any operating system."""

    def now_s(self) -> float:
        return time.perf_counter()


class VirtualClock(Clock):
    """A simulated clock, which advances only in `sleep_until`."""

    def __init__(self, start_s: float = 0.0) -> None:
        self._now_s = start_s

    def now_s(self) -> float:
        return self._now_s

    def sleep_until(self, deadline_s: float) -> None:
        self._now_s = max(self._now_s, deadline_s)
