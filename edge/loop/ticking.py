"""Ticks on absolute deadlines, and gives one fix a tick, within its budget."""

import math
from typing import Callable, Iterator, List, Optional, Tuple

from edge.clock import Clock
from edge.estimator.localizer import Localizer
from edge.fix import NO_FIX, RADIO_OUTAGE, STALE, Fix, Reason
from edge.loop.backlog import Backlog
from edge.loop.costs import MARGIN, Costs
from edge.loop.garbage import Collector
from edge.loop.statistics import LoopStatistics
from edge.loop.tick import FIX, INTAKE, OUTPUT, READ_AHEAD, WAKE_UP, Span, Tick
from edge.scan import Event
from edge.sources.feeds import Feed

_INTAKE_S = 0.2  # at slower rates, events are also taken in between ticks, at least so often
_ROUNDING_S = 1e-6


class Loop:
    """One run. Work that would make a fix late is done after it, and shows in the next one."""

    def __init__(
        self,
        localizer: Localizer,
        feed: Feed,
        clock: Clock,
        rate_hz: float,
        statistics: LoopStatistics,
    ) -> None:
        self._localizer, self._feed, self._clock, self._rate_hz = localizer, feed, clock, rate_hz
        self._statistics = statistics
        self.costs = Costs(clock)
        self._backlog = Backlog(localizer, clock, self.costs, 1 / rate_hz)
        self._allowed_s = min(statistics.budget_ms / 1000, 1 / rate_hz)
        self._intakes = math.ceil(1 / rate_hz / _INTAKE_S - _ROUNDING_S)  # in each period
        self._spans: List[Span] = []  # of this tick
        self._arrived: List[Event] = []  # and not yet counted
        self._lost_scans = 0  # of the feed's, those that have been counted
        self._start_s = 0.0
        self._stopped = False

    def stop(self) -> None:
        """There is no further tick."""
        self._stopped = True

    def fixes(
        self,
        skip_silence: bool = False,
        watch: Optional[Callable[[Tick], None]] = None,
        wake: Optional[Callable[[float], None]] = None,
    ) -> Iterator[Fix]:
        """Until the feed has ended and its last event has shown in a fix.

        Time that the consumer takes counts against the tick. `watch` is called between ticks,
        and `wake` before a tick's work, with its time on the readings' clock.
        """
        feed, clock, rate_hz, statistics = self._feed, self._clock, self._rate_hz, self._statistics
        feed.read_ahead(0.0)
        with Collector(clock) as collector:
            self._start_s = start_s = clock.now_s()
            tick, unserved, finished = 0, 0, feed.finished
            while not (finished or self._stopped):
                scheduled_s = start_s + tick / rate_hz
                clock.sleep_until(scheduled_s)
                woke_s = clock.now_s()
                self._spans = spans = [(WAKE_UP, scheduled_s, woke_s)]
                # After a late wake-up, such as from suspension, readings are judged by the present.
                due = max(tick, math.floor((woke_s - start_s) * rate_hz))
                self._take(due / rate_hz, woke_s)
                if wake:
                    wake(self._backlog.now_s)
                fix, fixed_s = self._fix_by(scheduled_s + self._allowed_s)
                latency_ms = round(max(0.0, 1000 * (fixed_s - scheduled_s)), 3)
                fix = fix.with_latency(latency_ms)
                statistics.count_tick(fix)
                longest_ms = latency_ms + 1000 * (tick - unserved) / rate_hz
                if due > unserved:
                    for first, end in (unserved, tick), (tick + 1, due + 1):
                        wait_ms = latency_ms + 1000 * (tick - first) / rate_hz
                        statistics.count_skipped(end - first, wait_ms, 1000 / rate_hz)
                finished = feed.finished and not self._backlog
                yield fix

                output_s = clock.now_s()
                spans.append((OUTPUT, fixed_s, output_s))
                unserved = due + 1
                tick = max(due, math.floor((output_s - start_s) * rate_hz)) + 1
                if skip_silence and fix.status == NO_FIX and not self._backlog:
                    tick = unserved = max(tick, math.ceil(feed.quiet_until_s() * rate_hz))
                next_s, dropped = start_s + tick / rate_hz, self._count_arrivals()
                deferred_ms = 0.0
                if not skip_silence:
                    feed.read_ahead(tick / rate_hz)
                    spans.append((READ_AHEAD, output_s, clock.now_s()))
                if self._backlog.busy:
                    dropped += self._backlog.drop_old()
                    statistics.deferred_scans += self._backlog.newly_deferred()
                    deferred_ms = self._work_after_fix(next_s)
                collector.collect_if_due(next_s, spans)
                if self._intakes > 1 and not (skip_silence or finished):
                    dropped += self._take_between_ticks(tick)
                statistics.dropped_scans += dropped
                if watch:
                    late = longest_ms > statistics.budget_ms
                    watch(Tick(fix, spans, late, latency_ms + deferred_ms, dropped))

    def _take(self, elapsed_s: float, start_s: float) -> None:
        now_s, self._arrived = self._feed.take(elapsed_s, self._start_s + elapsed_s)
        self._backlog.extend(self._arrived, now_s)
        self._spans.append((INTAKE, start_s, self._clock.now_s()))

    def _count_arrivals(self) -> int:
        """Gives the number of scans that the feed has had no room for."""
        lost = self._feed.lost_scans - self._lost_scans
        self._lost_scans += lost
        self._statistics.count_events(self._arrived, lost)
        self._arrived = []
        return lost

    def _fix_by(self, deadline_s: float) -> Tuple[Fix, float]:
        """The fix, and the time at which it was ready."""
        backlog, costs = self._backlog, self.costs
        if backlog:
            # A fix may have to be read twice.
            backlog.work_before_fix(deadline_s - 2 * MARGIN * costs.fix.high_s, self._spans)
        start_s = self._clock.now_s()
        fix = self._localizer.update([], backlog.now_s)
        if fix.status == STALE and backlog.scans:
            fix = self._without_own_delay(fix)
        starting = fix.status == NO_FIX or fix.time_s is None
        if self._feed.outage and (starting or fix.status == STALE):
            fix = fix.because(Reason(RADIO_OUTAGE, self._feed.outage))
        if self._feed.run is not None:
            fix = fix._replace(run=self._feed.run)
        end_s = self._clock.now_s()
        costs.fix.add(end_s - start_s)
        costs.starting = starting
        self._spans.append((FIX, start_s, end_s))
        return fix, end_s

    def _without_own_delay(self, fix: Fix) -> Fix:
        """A radio whose scan has only just been put off is not silent.

        The status is that of just before the scan came. Age and covariance stay the present ones.
        """
        complete_s = self._backlog.complete_s
        if self._backlog.now_s - complete_s > _INTAKE_S + _ROUNDING_S:
            return fix
        before = self._localizer.update([], complete_s)
        if before.status in (STALE, NO_FIX):
            return fix
        return fix._replace(status=before.status, code=before.code, reason=before.reason)

    def _work_after_fix(self, deadline_s: float) -> float:
        """Gives the milliseconds that it took."""
        first = len(self._spans)
        self._backlog.work_after_fix(deadline_s, self._spans)
        return 1000 * sum(end_s - start_s for _, start_s, end_s in self._spans[first:])

    def _take_between_ticks(self, next_tick: int) -> int:
        """So that little is left for the tick itself. Gives the number of dropped scans."""
        clock, next_s, dropped = self._clock, self._start_s + next_tick / self._rate_hz, 0
        for left in range(self._intakes - 1, 0, -1):
            elapsed_s = (next_tick - left / self._intakes) / self._rate_hz
            if clock.now_s() <= self._start_s + elapsed_s:
                clock.sleep_until(self._start_s + elapsed_s)
                self._take(elapsed_s, clock.now_s())
                dropped += self._count_arrivals() + self._backlog.drop_old()
                self._backlog.work_between_ticks(next_s, self._spans)
        return dropped
