"""The loop with its backend watched: what `locate` and the phone's bridge both run."""

from typing import Iterator, Optional

from edge.bundle import Bundle
from edge.clock import Clock
from edge.engine import Inference
from edge.feeds import Feed
from edge.fix import Fix
from edge.localizer import Localizer
from edge.loop import run_loop
from edge.loop_statistics import LoopStatistics
from edge.offsets import Profile


class Session:
    def __init__(
        self,
        bundle: Bundle,
        inference: Inference,
        rate_hz: float,
        budget_ms: float,
        profile: Optional[Profile] = None,
    ) -> None:
        self.localizer = Localizer(bundle, inference.load, profile)
        self.statistics = LoopStatistics(budget_ms)
        self._inference, self._rate_hz = inference, rate_hz

    def fixes(self, feed: Feed, clock: Clock, skip_silence: bool = False) -> Iterator[Fix]:
        """One run, from a reset, until the feed ends."""
        self.localizer.reset()
        statistics = self.statistics
        statistics.start_run()
        for fix in run_loop(self.localizer, feed, clock, self._rate_hz, statistics, skip_silence):
            yield fix
            self._inference.watch((fix.latency_ms or 0) > statistics.budget_ms)
