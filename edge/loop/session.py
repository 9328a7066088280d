"""Wires the loop to a site: its localizer, its backend's fall-back, and the budget's checks."""

import collections
import logging
import math
from typing import Callable, Deque, Iterator, Optional

from edge.api.site import Site
from edge.clock import Clock
from edge.errors import Say
from edge.estimator.hint import Hint
from edge.fix import Fix
from edge.loop.budget import Budget, Overload, budget_of, loop_checks
from edge.loop.statistics import LoopStatistics, Tick
from edge.loop.ticking import Loop
from edge.sources.feeds import Feed

DEFAULT_RATE_HZ = 5.0
DEFAULT_BUDGET_MS = 20.0
_LOG = logging.getLogger("wifiloc")


class Session:
    """Follows one receiver on a site, through one run of the loop or many."""

    def __init__(
        self, site: Site, rate_hz: float, budget_ms: float, say: Say = _LOG.warning
    ) -> None:
        """`say` is called once if the device cannot keep up."""
        self.localizer = site.localizer()
        self.statistics = LoopStatistics(budget_ms)
        self.overload = Overload(rate_hz, budget_ms, say)
        self.after_fix: Optional[Callable[[Fix], None]] = None  # it is called between ticks
        self._inference, self._rate_hz = site.inference, rate_hz
        self._hints: Deque[Optional[Hint]] = collections.deque(maxlen=1)

    def budget(self) -> Optional[Budget]:
        """Returns the verdict so far, or None until there is a fix or a miss. It is thread-safe."""
        budget = budget_of(loop_checks(self.statistics, self.overload.message))
        return budget if self.statistics.ticks_with_fixes.count or not budget.held else None

    def relocate(self, hint: Optional[Hint]) -> None:
        """Has the next tick call `Localizer.relocate`. It is thread-safe."""
        self._hints.append(hint)

    def _apply_hint(self, now_s: float) -> None:
        if self._hints:
            self.localizer.relocate(self._hints.pop(), now_s)

    def fixes(
        self,
        feed: Feed,
        clock: Clock,
        skip_silence: bool = False,
        until: Optional[Callable[[Tick], bool]] = None,
    ) -> Iterator[Fix]:
        """Resets the localizer, and runs until the feed ends or `until` returns True for a tick."""
        inference, statistics = self._inference, self.statistics
        self.localizer.reset()
        self._apply_hint(-math.inf)
        statistics.start_run()
        loop = Loop(self.localizer, feed, clock, self._rate_hz, statistics)
        networks = inference.networks

        def after_tick(tick: Tick) -> None:
            nonlocal networks
            # Deferring work keeps the latency low, so a slow accelerator shows only in `work_ms`.
            inference.watch(tick.work_ms > statistics.budget_ms)
            self.overload.watch(tick)
            if networks is not inference.networks:  # the backend has changed
                networks = inference.networks
                loop.costs.forget()
                self.overload.forget()
            if self.after_fix:
                self.after_fix(tick.fix)
            if until and until(tick):
                loop.stop()

        yield from loop.fixes(skip_silence, after_tick, self._apply_hint)
