"""One receiver on a site, followed by the loop through one run or many."""

import collections
import logging
import math
from typing import Callable, Deque, Iterator, Optional

from edge.api.site import Site
from edge.clock import Clock
from edge.errors import Say
from edge.estimator.hint import Hint
from edge.fix import Fix
from edge.loop.budget import Budget, FixLatency, budget_of, loop_checks
from edge.loop.overload import Overload
from edge.loop.statistics import LoopStatistics
from edge.loop.tick import Tick
from edge.loop.ticking import Loop
from edge.sources.feeds import Feed

DEFAULT_RATE_HZ = 5.0
DEFAULT_BUDGET_MS = 20.0
_LOG = logging.getLogger("wifiloc")


class Session:
    def __init__(
        self, site: Site, rate_hz: float, budget_ms: float, say: Say = _LOG.warning
    ) -> None:
        """`say` is told, once, if the device cannot keep up."""
        self.localizer = site.localizer()
        self.statistics = LoopStatistics(budget_ms)
        self._inference, self._rate_hz = site.inference, rate_hz
        self._overload = Overload(rate_hz, budget_ms, say)
        self._fix_latency = FixLatency()
        self._hints: Deque[Optional[Hint]] = collections.deque(maxlen=1)
        self.after_fix: Optional[Callable[[Fix], None]] = None  # is called between ticks

    def budget(self) -> Optional[Budget]:
        """So far, or None while no tick has been late or made a fix. Any thread may ask."""
        seen = self.statistics
        p99_ms = max(one.percentile_ms(99) or 0.0 for one in (seen.tick_to_fix, self._fix_latency))
        overload = self._overload.message
        budget = budget_of(
            loop_checks(p99_ms, seen.budget_ms, seen.dropped_scans, seen.scans, overload)
        )
        return budget if self._fix_latency.count or not budget.held else None

    def relocate(self, hint: Optional[Hint]) -> None:
        """As the localizer's, but from any thread. It acts at the next tick."""
        self._hints.append(hint)

    def _take_hint(self, now_s: float) -> None:
        if self._hints:
            self.localizer.relocate(self._hints.pop(), now_s)

    def fixes(self, feed: Feed, clock: Clock, skip_silence: bool = False) -> Iterator[Fix]:
        """One run, from a reset, until the feed ends."""
        inference, statistics = self._inference, self.statistics
        self.localizer.reset()
        self._take_hint(-math.inf)
        statistics.start_run()
        loop = Loop(self.localizer, feed, clock, self._rate_hz, statistics)
        networks = inference.networks

        def watch(tick: Tick) -> None:
            nonlocal networks
            # Putting work off hides a slow accelerator from the latency.
            inference.watch(tick.whole_ms > statistics.budget_ms)
            self._overload.watch(tick)
            self._fix_latency.take(tick.fix)
            if networks is not inference.networks:
                networks = inference.networks
                loop.costs.forget()
                self._overload.forget()
            if self.after_fix:
                self.after_fix(tick.fix)

        yield from loop.fixes(skip_silence, watch, self._take_hint)
