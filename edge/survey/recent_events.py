"""Buffers the last minutes of scans and motion for late actions, and detects a silent radio."""

import collections
import itertools
import math
from typing import Deque, List, Optional, Sequence

from edge.estimator.cadence import Cadence
from edge.scan import RANGING, Event, Scan
from edge.survey.labelling import FreshScans

_KEPT_S = 600.0
_EXPECTED_INTERVAL_S = 2.0  # between scans, until it has been measured
# The radio counts as silent after the longest of these three times without a fresh scan.
_MIN_SILENCE_S = 3.0
_SILENT_INTERVALS = 3
_SILENT_SWEEPS = 1.5  # in sweep durations, since a radio may be unable to range during a sweep


class RecentEvents:
    """Fresh scans and motion, numbered in order of arrival."""

    def __init__(self) -> None:
        self.count = 0  # includes the events that are no longer kept
        self.now_s = -math.inf
        self.heard_s: Optional[float] = None  # when the last fresh scan arrived
        self.has_swept = False
        self._events: Deque[Event] = collections.deque()
        self._fresh, self._cadence = FreshScans(-math.inf), Cadence(_EXPECTED_INTERVAL_S)
        self._start_s, self._sweep_s = math.inf, 0.0

    def add(self, events: Sequence[Event], now_s: float) -> None:
        self.now_s, self._start_s = now_s, min(self._start_s, now_s)
        while self._events and self._events[0].time_s < now_s - _KEPT_S:
            self._events.popleft()
        for event in events:
            kept = self._fresh_scan(event) if isinstance(event, Scan) else event
            if kept:
                self._events.append(kept)
                self.count += 1

    def _fresh_scan(self, scan: Scan) -> Optional[Scan]:
        if scan.kind != RANGING:
            self.has_swept, self._sweep_s = True, scan.duration_s or 0.0
        fresh = self._fresh.filter(scan)
        if not fresh:
            return None
        self._cadence.observe(scan.time_s)
        self.heard_s = self.now_s
        return fresh._replace(time_s=max(reading.time_s for reading in fresh.readings))

    def after(self, count: int) -> List[Event]:
        """The events that arrived after the first `count`, except those that have expired."""
        return list(itertools.islice(reversed(self._events), self.count - count))[::-1]

    @property
    def quiet_s(self) -> float:
        """The time since the last fresh scan, or since the start if there was none."""
        return self.now_s - (self._start_s if self.heard_s is None else self.heard_s)

    @property
    def silent(self) -> bool:
        usual_s = _SILENT_INTERVALS * self._cadence.usual_s
        return self.quiet_s > max(usual_s, _MIN_SILENCE_S, _SILENT_SWEEPS * self._sweep_s)
