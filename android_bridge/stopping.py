"""Ends a loop from another thread, through the clock that the loop already consults."""

import threading

from edge.clock import Clock


class Stopped(Exception):
    """Unwinds the work that was asked to stop."""


class StoppableClock(Clock):
    def __init__(self, clock: Clock) -> None:
        self._clock, self._stop = clock, threading.Event()

    def stop(self) -> None:
        self._stop.set()

    def now_s(self) -> float:
        if self._stop.is_set():
            raise Stopped
        return self._clock.now_s()

    def sleep_until(self, deadline_s: float) -> None:
        if self._stop.wait(max(0.0, deadline_s - self.now_s())):
            raise Stopped
