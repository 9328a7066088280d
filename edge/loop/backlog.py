"""Queues scans and motion, and gives the localizer as many of them as there is time for."""

import collections
import math
from typing import Deque, List, Sequence, Set

from edge.clock import Clock
from edge.estimator.localizer import Localizer
from edge.loop.costs import MARGIN, Costs
from edge.loop.statistics import MOTION, SCAN, Span
from edge.scan import MAX_SWEEP_S, Event, Scan

_MAX_QUEUED_WORK_S = 0.1  # older scans are dropped, so that the newest is in the next fix
_BURST_S = 0.3  # younger scans are kept anyway, since a radio may deliver several at once
# A prediction is capped at this share of a period, or a few stalls would make nothing seem to fit.
_MAX_RESERVED_SHARE = 0.75
_MAX_DROPPED = 256
_FREEING_S = 0.02  # the time to allow for freeing one dropped scan


class Backlog:
    """The queue of events. Each `work_` method processes the oldest, and appends to `spans`."""

    def __init__(self, localizer: Localizer, clock: Clock, costs: Costs, period_s: float) -> None:
        self._localizer, self._clock, self._costs = localizer, clock, costs
        self._period_s = period_s
        self._queue: Deque[Event] = collections.deque()
        # Freeing many large scans at once takes longer than a period, so it is done in idle time.
        self._dropped: Deque[Event] = collections.deque(maxlen=_MAX_DROPPED)
        self._starved = False  # the last tick had no time for a queued scan, or else for motion
        self.queued_scans = self._new_scans = 0
        # On the readings' clock: the last intake, and the last one whose events were all processed.
        self.now_s = self.caught_up_s = -math.inf

    def __bool__(self) -> bool:
        return bool(self._queue)

    @property
    def busy(self) -> bool:
        """Whether there are events to process, or dropped scans to free."""
        return bool(self._queue or self._dropped)

    def count_newly_deferred(self) -> int:
        """Returns how many of the queued scans have arrived since the last call."""
        count = min(self._new_scans, self.queued_scans)
        self._new_scans = 0
        return count

    def extend(self, events: Sequence[Event], now_s: float) -> None:
        if not self._queue:
            self.caught_up_s = self.now_s
        self.now_s = now_s
        self._queue.extend(events)
        scans = sum(isinstance(event, Scan) for event in events)
        self.queued_scans += scans
        self._new_scans += scans

    def work_before_fix(self, deadline_s: float, spans: List[Span]) -> None:
        queue, costs = self._queue, self._costs
        while queue and self._clock.now_s() + costs.high_s(queue[0]) <= deadline_s:
            queued_work_s = self.queued_scans * costs.median_s(queue[0])
            if self.queued_scans > 1 and queued_work_s > _MAX_QUEUED_WORK_S:
                break  # `drop_old` is about to drop the oldest
            spans.append(self._process_oldest())

    def work_after_fix(self, deadline_s: float, spans: List[Span]) -> None:
        """Processes a scan that has found no time for two ticks, even if that costs a tick.

        Otherwise one stall could make all scans seem too slow, and none would run to correct that.
        """
        awaited = SCAN if self.queued_scans else MOTION
        while self._starved and self._queue and spans[-1].stage != awaited:
            spans.append(self._process_oldest())
        self.work_between_ticks(deadline_s, spans)
        self._starved = bool(self._queue) and all(span.stage != awaited for span in spans)

    def work_between_ticks(self, deadline_s: float, spans: List[Span]) -> None:
        while self._queue and self._clock.now_s() + self._reserved_s(self._queue[0]) <= deadline_s:
            spans.append(self._process_oldest())
        while self._dropped and self._clock.now_s() + _FREEING_S <= deadline_s:
            self._dropped.pop()

    def drop_old(self) -> int:
        """Drops old scans, but never the newest of a kind. Returns how many it dropped."""
        kept: Deque[Event] = collections.deque()
        kinds_kept: Set[str] = set()
        work_s, dropped = 0.0, 0
        for event in reversed(self._queue):
            work_s += self._costs.median_s(event)
            age_s = self.now_s - event.time_s
            excess = work_s > _MAX_QUEUED_WORK_S and (age_s > _BURST_S or self._starved)
            expired = age_s > MAX_SWEEP_S
            if not isinstance(event, Scan):
                # Poses are cumulative, so newer ones make up for those that are left out.
                if not (excess and expired):
                    kept.appendleft(event)
            elif event.kind in kinds_kept and (excess or expired):
                self._dropped.append(event)
                dropped += 1
            else:
                kinds_kept.add(event.kind)
                kept.appendleft(event)
        self._queue = kept
        self.queued_scans -= dropped
        self._starved = self._starved and bool(kept)
        return dropped

    def _reserved_s(self, event: Event) -> float:
        cap_s = max(MARGIN * self._costs.median_s(event), _MAX_RESERVED_SHARE * self._period_s)
        return min(self._costs.high_s(event), cap_s)

    def _process_oldest(self) -> Span:
        event, start_s = self._queue.popleft(), self._clock.now_s()
        self._localizer.add((event,), self.now_s)
        end_s = self._clock.now_s()
        self._costs.learn(event, end_s - start_s)
        if not isinstance(event, Scan):
            return Span(MOTION, start_s, end_s)
        self.queued_scans -= 1
        self._starved = False
        return Span(SCAN, start_s, end_s)
