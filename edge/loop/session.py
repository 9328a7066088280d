"""Ticks on absolute deadlines, and gives one fix a tick."""

import math
from typing import Iterator, Optional

from edge.api.site import Site
from edge.clock import Clock
from edge.estimator.localizer import Localizer
from edge.fix import NO_FIX, RADIO_OUTAGE, STALE, Fix, Reason
from edge.loop.statistics import LoopStatistics
from edge.sources.feeds import Feed

DEFAULT_RATE_HZ = 5.0
DEFAULT_BUDGET_MS = 20.0


def run_loop(
    localizer: Localizer,
    feed: Feed,
    clock: Clock,
    rate_hz: float = DEFAULT_RATE_HZ,
    statistics: Optional[LoopStatistics] = None,
    skip_silence: bool = False,
) -> Iterator[Fix]:
    """Yields fixes until the feed ends. Time that the consumer takes counts against the tick."""
    statistics = statistics or LoopStatistics(DEFAULT_BUDGET_MS)
    start_s = clock.now_s()
    tick = unserved = 0
    while not feed.finished:
        clock.sleep_until(start_s + tick / rate_hz)
        # After a late wake-up, such as from suspension, readings are judged by the present.
        due = max(tick, math.floor((clock.now_s() - start_s) * rate_hz))
        now_s, events = feed.take(due / rate_hz, start_s + due / rate_hz)
        fix = localizer.update(events, now_s)
        if feed.outage and fix.status in (STALE, NO_FIX):
            fix = fix.because(Reason(RADIO_OUTAGE, feed.outage))
        elapsed_ms, period_ms = 1000 * (clock.now_s() - start_s), 1000 / rate_hz
        fix = fix.with_latency(round(max(0.0, elapsed_ms - tick * period_ms), 3))
        statistics.count_tick(fix, events)
        if due > unserved:
            for first, end in (unserved, tick), (tick + 1, due + 1):
                statistics.count_skipped(end - first, elapsed_ms - first * period_ms, period_ms)
        yield fix

        unserved = due + 1
        tick = max(due, math.floor((clock.now_s() - start_s) * rate_hz)) + 1
        if skip_silence and fix.status == NO_FIX:
            tick = unserved = max(tick, math.ceil(feed.quiet_until_s() * rate_hz))


class Session:
    """One receiver on a site, followed by the loop."""

    def __init__(self, site: Site, rate_hz: float, budget_ms: float) -> None:
        self.localizer = site.localizer()
        self.statistics = LoopStatistics(budget_ms)
        self._inference, self._rate_hz = site.inference, rate_hz

    def fixes(self, feed: Feed, clock: Clock, skip_silence: bool = False) -> Iterator[Fix]:
        """One run, from a reset, until the feed ends."""
        self.localizer.reset()
        statistics = self.statistics
        statistics.start_run()
        for fix in run_loop(self.localizer, feed, clock, self._rate_hz, statistics, skip_silence):
            yield fix
            self._inference.watch((fix.latency_ms or 0) > statistics.budget_ms)
