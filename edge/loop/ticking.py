"""Ticks on absolute deadlines, and gives one fix per tick within the latency budget."""

import math
from typing import Callable, Iterator, List, Optional

from edge.clock import Clock
from edge.estimator.localizer import Localizer
from edge.fix import NO_FIX, RADIO_OUTAGE, STALE, Fix, Reason
from edge.loop.backlog import Backlog
from edge.loop.costs import MARGIN, Costs
from edge.loop.garbage import GarbageCollector
from edge.loop.statistics import (
    FIX,
    INTAKE,
    OUTPUT,
    READ_AHEAD,
    WAKE_UP,
    LoopStatistics,
    Span,
    Tick,
)
from edge.scan import Event
from edge.sources.feeds import Feed

_MAX_INTAKE_INTERVAL_S = 0.2  # at slower rates, events are also taken in between ticks
_ROUNDING_S = 1e-6


class Loop:
    """One run. Work that would make a fix late is deferred until after it, and shows in the next.

    Ticks are numbered from 0. One whose time passes while the loop is held up is skipped.
    """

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
        self._intakes_per_tick = math.ceil(1 / rate_hz / _MAX_INTAKE_INTERVAL_S - _ROUNDING_S)
        self._start_s = 0.0
        self._tick = 0  # the one that is running, or that the loop waits for
        self._first_uncounted = 0  # the ticks from this one up to `_tick` were skipped
        self._spans: List[Span] = []  # of the running tick
        self._uncounted_events: List[Event] = []
        self._counted_lost_scans = 0
        self._stopped = False

    def stop(self) -> None:
        """Ends the run before the next tick."""
        self._stopped = True

    def fixes(
        self,
        skip_silence: bool = False,
        after_tick: Optional[Callable[[Tick], None]] = None,
        before_work: Optional[Callable[[float], None]] = None,
    ) -> Iterator[Fix]:
        """Yields a fix per tick, until the feed has ended and its last event has shown in a fix.

        The time that the consumer takes counts against the tick. `skip_silence` jumps over ticks
        that would only repeat `no_fix`. `before_work` gets the tick's time on the readings' clock.
        """
        feed, statistics = self._feed, self._statistics
        feed.read_ahead(0.0)
        with GarbageCollector(self._clock) as collector:
            self._start_s, finished = self._clock.now_s(), feed.finished
            while not (finished or self._stopped):
                dropped_before = statistics.dropped_scans
                present_tick = self._wake_up()
                if before_work:
                    before_work(self._backlog.now_s)
                fix = self._make_fix()
                late = self._count_tick(fix, present_tick)
                finished = feed.finished and not self._backlog
                yield fix

                self._end_span(OUTPUT, self._spans[-1].end_s)
                self._schedule_next(present_tick, skip_silence and fix.status == NO_FIX)
                self._count_events()
                if not skip_silence:
                    feed.read_ahead(self._tick / self._rate_hz)
                    self._end_span(READ_AHEAD, self._spans[-1].end_s)
                work_ms = (fix.latency_ms or 0.0) + self._do_deferred_work()
                collector.collect_if_due(self._scheduled_s(), self._spans)
                if not (skip_silence or finished):
                    self._take_between_ticks()
                if after_tick:
                    dropped = statistics.dropped_scans - dropped_before
                    after_tick(Tick(fix, self._spans, late, work_ms, dropped))

    def _scheduled_s(self) -> float:
        return self._start_s + self._tick / self._rate_hz

    def _last_tick_by(self, time_s: float) -> int:
        return math.floor((time_s - self._start_s) * self._rate_hz)

    def _end_span(self, stage: str, start_s: float) -> float:
        """Records a stage that ends now, and returns the time."""
        end_s = self._clock.now_s()
        self._spans.append(Span(stage, start_s, end_s))
        return end_s

    def _wake_up(self) -> int:
        """Waits for the tick and takes in new events. Returns the tick that is due by then."""
        self._clock.sleep_until(self._scheduled_s())
        self._spans = []
        woke_s = self._end_span(WAKE_UP, self._scheduled_s())
        # After a late wake-up, as from suspension, the readings' ages count from the present.
        present_tick = max(self._tick, self._last_tick_by(woke_s))
        self._take(present_tick / self._rate_hz, woke_s)
        return present_tick

    def _take(self, elapsed_s: float, start_s: float) -> None:
        now_s, self._uncounted_events = self._feed.take(elapsed_s, self._start_s + elapsed_s)
        self._backlog.extend(self._uncounted_events, now_s)
        self._end_span(INTAKE, start_s)

    def _make_fix(self) -> Fix:
        """Processes the events that fit the budget, and reads the fix."""
        backlog, costs, feed = self._backlog, self.costs, self._feed
        reading_s = 2 * MARGIN * costs.fix.high_s  # `_excuse_deferral` may read a second fix
        backlog.work_before_fix(self._scheduled_s() + self._allowed_s - reading_s, self._spans)
        start_s = self._clock.now_s()
        fix = self._localizer.update([], backlog.now_s)
        if fix.status == STALE and backlog.queued_scans:
            fix = self._excuse_deferral(fix)
        costs.starting = fix.status == NO_FIX or fix.time_s is None
        if feed.outage and (costs.starting or fix.status == STALE):
            fix = fix.because(Reason(RADIO_OUTAGE, feed.outage))
        if feed.run is not None:
            fix = fix._replace(run=feed.run)
        end_s = self._end_span(FIX, start_s)
        costs.fix.add(end_s - start_s)
        return fix._replace(latency_ms=round(max(0.0, 1000 * (end_s - self._scheduled_s())), 3))

    def _excuse_deferral(self, fix: Fix) -> Fix:
        """Undoes `stale` if its only cause is that the loop has just deferred a scan.

        The fix gets the status that it had just before the scan came, which only the localizer
        knows. Its age and covariance stay the present ones.
        """
        caught_up_s = self._backlog.caught_up_s
        if self._backlog.now_s - caught_up_s > _MAX_INTAKE_INTERVAL_S + _ROUNDING_S:
            return fix
        before = self._localizer.update([], caught_up_s)
        if before.status in (STALE, NO_FIX):
            return fix
        return fix._replace(status=before.status, code=before.code, reason=before.reason)

    def _count_tick(self, fix: Fix, present_tick: int) -> bool:
        """Counts the tick and those skipped around it. Returns whether any missed the budget."""
        statistics, period_ms = self._statistics, 1000 / self._rate_hz
        statistics.count_tick(fix)
        latency_ms = fix.latency_ms or 0.0
        skipped_before = self._tick - self._first_uncounted
        longest_wait_ms = latency_ms + skipped_before * period_ms
        statistics.count_skipped(skipped_before, longest_wait_ms, period_ms)
        statistics.count_skipped(present_tick - self._tick, latency_ms - period_ms, period_ms)
        return longest_wait_ms > statistics.budget_ms

    def _schedule_next(self, present_tick: int, skip_silence: bool) -> None:
        self._first_uncounted = present_tick + 1
        self._tick = max(present_tick, self._last_tick_by(self._spans[-1].end_s)) + 1
        if skip_silence and not self._backlog:
            next_heard = math.ceil(self._feed.quiet_until_s() * self._rate_hz)
            self._tick = self._first_uncounted = max(self._tick, next_heard)

    def _count_events(self) -> None:
        """Counts the new events, and the scans that the feed lost because its queue was full."""
        lost = self._feed.lost_scans - self._counted_lost_scans
        self._counted_lost_scans += lost
        self._statistics.count_events(self._uncounted_events, lost)
        self._uncounted_events = []

    def _do_deferred_work(self) -> float:
        """Works on the backlog until the next tick. Returns the time that it took, in ms."""
        if not self._backlog.busy:
            return 0.0
        self._statistics.dropped_scans += self._backlog.drop_old()
        self._statistics.deferred_scans += self._backlog.count_newly_deferred()
        first = len(self._spans)
        self._backlog.work_after_fix(self._scheduled_s(), self._spans)
        return sum(span.duration_ms for span in self._spans[first:])

    def _take_between_ticks(self) -> None:
        """At slow rates, processes events as they come, so that few are left for the tick."""
        for remaining in range(self._intakes_per_tick - 1, 0, -1):
            elapsed_s = (self._tick - remaining / self._intakes_per_tick) / self._rate_hz
            if self._clock.now_s() <= self._start_s + elapsed_s:
                self._clock.sleep_until(self._start_s + elapsed_s)
                self._take(elapsed_s, self._clock.now_s())
                self._count_events()
                self._statistics.dropped_scans += self._backlog.drop_old()
                self._backlog.work_between_ticks(self._scheduled_s(), self._spans)
