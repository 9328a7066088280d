"""Judges whether the loop keeps its latency budget, for `bench`, the live map and the app."""

import collections
from statistics import median
from typing import Deque, List, NamedTuple, Optional

from edge.errors import Say
from edge.loop.statistics import OUTPUT, SCAN, LoopStatistics, Tick

_RECENT_TICKS, _TROUBLED_TICKS = 50, 10
_RECENT_SCANS = 15
# Warn after this many slow scans. `auto` falls back to the CPU sooner, which may cure them.
_LONG_SCANS = 6
_SPEED_UP = "close other programs, or use a faster power mode, backend or precision"


class Check(NamedTuple):
    """One condition of a verdict."""

    name: str  # for programs
    value: float
    limit: float
    passed: bool
    text: str  # for people


class Budget(NamedTuple):
    """The verdict so far, for a live display."""

    held: bool
    text: str  # one short line that starts with "Held" or "Missed"


def loop_checks(statistics: LoopStatistics, overload: Optional[str]) -> List[Check]:
    """Checks the latency, then the dropped scans, then whether there is an `overload` message."""
    latencies = statistics.tick_to_fix, statistics.ticks_with_fixes
    p99_ms = max(latency.percentile_ms(99) or 0.0 for latency in latencies)
    budget_ms, dropped = statistics.budget_ms, statistics.dropped_scans
    return [
        Check(
            "tick_to_fix",
            p99_ms,
            budget_ms,
            p99_ms <= budget_ms,
            f"99% of fixes came within {p99_ms:.3f} ms of their tick; "
            f"the budget is {budget_ms:g} ms",
        ),
        Check(
            "dropped_scans",
            dropped,
            0,
            not dropped,
            f"{dropped:,} of {statistics.scans:,} scans were dropped; none is allowed",
        ),
        Check("overload", 1 if overload else 0, 0, not overload, overload or "the loop kept up"),
    ]


def budget_of(checks: List[Check]) -> Budget:
    """Sums up `loop_checks` by the first that failed, or else by the latency."""
    latency, *others = checks
    figure = f"p99 is {latency.value:.1f} of {latency.limit:g} ms"
    if not latency.passed:
        return Budget(False, f"Missed: {figure}")
    for check in others:
        if not check.passed:
            return Budget(False, f"Missed: {check.text}")
    return Budget(True, f"Held: {figure}")


class Overload:
    """Says once that the device cannot keep up, with a cause and a remedy. It ignores one stall."""

    def __init__(self, rate_hz: float, budget_ms: float, say: Say) -> None:
        self._period_ms, self._budget_ms, self._say = 1000 / rate_hz, budget_ms, say
        self._late: Deque[bool] = collections.deque(maxlen=_RECENT_TICKS)
        self._dropping: Deque[bool] = collections.deque(maxlen=_RECENT_TICKS)
        self._scans_ms: Deque[float] = collections.deque(maxlen=_RECENT_SCANS)
        self._outputs_ms: Deque[float] = collections.deque(maxlen=_RECENT_SCANS)
        self.message: Optional[str] = None

    def forget(self) -> None:
        """Discards the recent ticks. Call it when the backend has changed."""
        for recent in self._late, self._dropping, self._scans_ms:
            recent.clear()

    def watch(self, tick: Tick) -> None:
        self._late.append(tick.late)
        self._dropping.append(tick.dropped_scans > 0)
        self._scans_ms.extend(span.duration_ms for span in tick.spans if span.stage == SCAN)
        self._outputs_ms.extend(span.duration_ms for span in tick.spans if span.stage == OUTPUT)
        if (tick.late or tick.dropped_scans) and not self.message:
            cause = self._cause()
            if cause:
                self.message = f"this device cannot keep up: {cause}"
                self._say(self.message)

    def _cause(self) -> Optional[str]:
        often_late = sum(self._late) >= _TROUBLED_TICKS
        often_dropping = sum(self._dropping) >= _TROUBLED_TICKS
        if (often_late or often_dropping) and median(self._outputs_ms) > self._period_ms / 2:
            return (
                f"the program that reads the fixes takes {median(self._outputs_ms):.0f} ms for "
                "each; read them on a thread that does nothing else, or lower the rate"
            )
        if often_dropping and self._scans_ms:
            return (
                f"a scan takes {median(self._scans_ms):.0f} ms to process, and scans arrive "
                f"faster than that, so some are dropped; {_SPEED_UP}"
            )
        long_ms = [scan_ms for scan_ms in self._scans_ms if scan_ms > self._period_ms]
        if len(long_ms) >= _LONG_SCANS:
            scan_ms = median(long_ms)
            return (
                f"a scan takes {scan_ms:,.1f} ms, which is longer than a tick's period, so fixes "
                f"are late; lower the rate to {500 / scan_ms:.2g} Hz, {_SPEED_UP}"
            )
        if often_late:
            return (
                f"{sum(self._late)} of the last {len(self._late)} fixes missed the "
                f"{self._budget_ms:g} ms budget; raise the budget, lower the rate, {_SPEED_UP}"
            )
        return None
