"""Ticks on absolute deadlines, and gives one fix a tick."""

import math
from typing import Iterator, Optional

from edge.clock import Clock
from edge.feeds import Feed
from edge.fix import NO_FIX, STALE, Fix
from edge.histogram import Histogram
from edge.localizer import Localizer

DEFAULT_RATE_HZ = 5.0
DEFAULT_BUDGET_MS = 20.0


class LoopStatistics:
    def __init__(self, budget_ms: float = DEFAULT_BUDGET_MS) -> None:
        self.budget_ms = budget_ms
        self.ticks = 0
        self.missed_deadlines = 0
        self.skipped_ticks = 0
        self.tick_to_fix = Histogram()

    def count_tick(self, latency_ms: float) -> None:
        self.ticks += 1
        self.missed_deadlines += latency_ms > self.budget_ms
        self.tick_to_fix.add(latency_ms)


def run_loop(
    localizer: Localizer,
    feed: Feed,
    clock: Clock,
    rate_hz: float = DEFAULT_RATE_HZ,
    statistics: Optional[LoopStatistics] = None,
    skip_silence: bool = False,
) -> Iterator[Fix]:
    """Yields fixes until the feed ends. Time that the consumer takes counts against the tick."""
    statistics = statistics or LoopStatistics()
    start_s = clock.now_s()
    tick = 0
    while not feed.finished:
        scheduled_s = start_s + tick / rate_hz
        clock.sleep_until(scheduled_s)
        # After a late wake-up, such as from suspension, readings are judged by the present.
        due = max(tick, math.floor((clock.now_s() - start_s) * rate_hz))
        now_s, scans = feed.take(due / rate_hz, start_s + due / rate_hz)
        fix = localizer.update(scans, now_s)
        if feed.outage and fix.status in (STALE, NO_FIX):
            fix = fix._replace(reason=feed.outage)
        latency_ms = (clock.now_s() - scheduled_s) * 1000
        statistics.count_tick(latency_ms)
        yield fix._replace(latency_ms=round(latency_ms, 3))

        following = max(due, math.floor((clock.now_s() - start_s) * rate_hz)) + 1
        statistics.skipped_ticks += following - tick - 1
        tick = following
        if skip_silence and fix.status == NO_FIX:
            tick = max(tick, math.ceil(feed.quiet_until_s() * rate_hz))
