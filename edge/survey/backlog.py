"""What the radio has heard lately, kept for actions that arrive late."""

import collections
import itertools
import math
from typing import Deque, List, Optional, Sequence

from edge.estimator.cadence import Cadence
from edge.scan import RANGING, Event, Scan
from edge.survey.labelling import FreshScans

KEPT_S = 600.0
_SILENT_INTERVALS, _LEAST_SILENCE_S = 3, 3.0
_EXPECTED_INTERVAL_S = 2.0
_SWEEP_PAUSE = 1.5  # times its duration: a radio may not range while it sweeps


class RecentEvents:
    """Fresh scans and motion, numbered in the order that they came."""

    def __init__(self) -> None:
        self.count = 0  # of all that have come
        self.now_s = -math.inf
        self.heard_s: Optional[float] = None
        self.sweeps = False  # the radio does not only range
        self._events: Deque[Event] = collections.deque()
        self._fresh, self._cadence = FreshScans(-math.inf), Cadence(_EXPECTED_INTERVAL_S)
        self._start_s, self._sweep_s = math.inf, 0.0

    def add(self, events: Sequence[Event], now_s: float) -> None:
        self.now_s, self._start_s = now_s, min(self._start_s, now_s)
        while self._events and self._events[0].time_s < now_s - KEPT_S:
            self._events.popleft()
        for event in events:
            kept = self._hear(event) if isinstance(event, Scan) else event
            if kept:
                self._events.append(kept)
                self.count += 1

    def _hear(self, scan: Scan) -> Optional[Scan]:
        if scan.kind != RANGING:
            self.sweeps, self._sweep_s = True, scan.duration_s or 0.0
        fresh = self._fresh.filter(scan)
        if not fresh:
            return None
        self._cadence.observe(scan.time_s)
        self.heard_s = self.now_s
        return fresh._replace(time_s=max(reading.time_s for reading in fresh.readings))

    def after(self, count: int) -> List[Event]:
        """Those that came after the first `count`, as far as they are still kept."""
        return list(itertools.islice(reversed(self._events), self.count - count))[::-1]

    @property
    def quiet_s(self) -> float:
        return self.now_s - (self._start_s if self.heard_s is None else self.heard_s)

    @property
    def silent(self) -> bool:
        usual_s = _SILENT_INTERVALS * self._cadence.usual_s
        return self.quiet_s > max(usual_s, _LEAST_SILENCE_S, _SWEEP_PAUSE * self._sweep_s)
