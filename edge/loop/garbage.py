"""Moves Python's full garbage collections, which take longer than a budget, to between ticks."""

import gc
import threading
from typing import List

from edge.clock import Clock
from edge.loop.costs import MARGIN
from edge.loop.statistics import CLEANUP, Span

_NEVER = 2**30
_INTERVAL_S = 60.0
_OVERDUE_S = 600.0  # after this long, a collection runs even if it makes a fix late


class GarbageCollector:
    """Turns off automatic full collections while it is entered. Quick, partial ones still run."""

    # The thresholds belong to the whole process, in which several loops may run.
    _lock = threading.RLock()
    _loops = 0
    _threshold = 0

    def __init__(self, clock: Clock) -> None:
        self._clock, self._last_s, self._took_s = clock, clock.now_s(), 0.0

    def __enter__(self) -> "GarbageCollector":
        with GarbageCollector._lock:
            GarbageCollector._loops += 1
            if GarbageCollector._loops == 1:
                young, middle, GarbageCollector._threshold = gc.get_threshold()
                gc.set_threshold(young, middle, _NEVER)
        return self

    def __exit__(self, *exception: object) -> None:
        with GarbageCollector._lock:
            GarbageCollector._loops -= 1
            if not GarbageCollector._loops:
                young, middle, _ = gc.get_threshold()
                gc.set_threshold(young, middle, GarbageCollector._threshold)

    def collect_if_due(self, deadline_s: float, spans: List[Span]) -> None:
        _, _, full_count = gc.get_count()
        if full_count <= GarbageCollector._threshold or not gc.isenabled():
            return
        start_s = self._clock.now_s()
        fits = start_s + MARGIN * self._took_s <= deadline_s
        if start_s - self._last_s >= (_INTERVAL_S if fits else _OVERDUE_S):
            gc.collect()
            self._last_s = self._clock.now_s()
            self._took_s = self._last_s - start_s
            spans.append(Span(CLEANUP, start_s, self._last_s))
