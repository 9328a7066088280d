"""Decides how long the latency check runs, and whether the device passes it."""

import math
from typing import Any, Dict, List, Optional

from edge.loop.budget import Check
from edge.loop.statistics import ON_SITE_CODES, Tick

MIN_TICKS = 300  # if none of this many is late, then under 1% are, with 95% confidence
# At a high rate, those ticks could pass in a moment, and all use the same scan.
MIN_RUN_S, MIN_SCANS = 10.0, 3
_MAX_SILENCE_S = 45.0  # a throttled phone scans every 30 s
_SPARE_S = 120.0  # extra time for a radio that comes and goes
_ROUNDING_S = 1e-6


def _fixes_needed(ticks: int) -> int:
    """Half of the ticks must make fixes, since a long run on another site makes some by chance."""
    return max(MIN_TICKS, math.ceil(ticks / 2))


class RunLength:
    """Ends the loop after `duration_s`, or without one once it has enough fixes or gives up."""

    def __init__(self, rate_hz: float, duration_s: Optional[float]) -> None:
        self._rate_hz, self._duration_s = rate_hz, duration_s
        self._ticks = self._fixes = self.scans_with_fixes = 0
        self._newest_scan_s: Optional[float] = None  # on the readings' clock
        self._start_s = 0.0  # on the loop's clock
        self._last_fix_s = 0.0  # since the start

    def is_last(self, tick: Tick) -> bool:
        """Counts a tick, and returns whether the run should end with it."""
        wake_up, *_ = tick.spans
        if not self._ticks:
            self._start_s = wake_up.start_s
        self._ticks += 1
        elapsed_s = wake_up.start_s - self._start_s + _ROUNDING_S
        if tick.fix.code in ON_SITE_CODES:
            self._fixes += 1
            if tick.fix.time_s != self._newest_scan_s:
                self.scans_with_fixes += 1
            self._newest_scan_s, self._last_fix_s = tick.fix.time_s, elapsed_s
        if self._duration_s is not None:
            return elapsed_s >= self._duration_s
        enough = self._fixes >= _fixes_needed(self._ticks) and self.scans_with_fixes >= MIN_SCANS
        silent = elapsed_s - self._last_fix_s > _MAX_SILENCE_S + 1 / self._rate_hz
        timed_out = elapsed_s > 2 * MIN_TICKS / self._rate_hz + _SPARE_S
        return (enough and elapsed_s >= MIN_RUN_S) or silent or timed_out


def _scan_check(loop: Dict[str, Any], p99_ms: float) -> Check:
    """Work may be deferred, so a scan may take a whole period even if the budget is shorter."""
    limit_ms = max(loop["budget_ms"], 1000 / loop["rate_hz"])
    text = (
        f"99% of scans took {p99_ms:.3f} ms or less on {loop['backend']} alone; "
        f"the limit is {limit_ms:g} ms"
    )
    return Check("scan_to_fix", p99_ms, limit_ms, p99_ms <= limit_ms, text)


def _evidence_checks(loop: Dict[str, Any]) -> List[Check]:
    """Checks that the run made enough fixes for its timings to mean something."""
    fixes, needed = loop["ticks_with_fixes"]["samples"], _fixes_needed(loop["ticks"])
    scans, codes = loop["scans_with_fixes"], loop["other_codes"]
    fixes_text = f"{fixes:,} of {loop['ticks']:,} ticks made fixes; {needed:,} are needed"
    if 2 * fixes < loop["ticks"]:
        fixes_text += (
            f". Most others were `{max(codes, key=codes.get)}`: "
            "is the radio working, and is this the bundle's site?"
        )
    elif fixes < needed:
        fixes_text += ", so run for longer, or on a longer log"
    scans_text = f"the fixes came from {scans:,} different scans; {MIN_SCANS} are needed"
    return [
        Check("ticks_with_fixes", fixes, needed, fixes >= needed, fixes_text),
        Check("scans_with_fixes", scans, MIN_SCANS, scans >= MIN_SCANS, scans_text),
    ]


def bench_verdict(
    loop: Dict[str, Any], loop_checks: List[Check], scan_p99_ms: float
) -> Dict[str, Any]:
    """The check that decides is the first to fail, or else the timing nearest to its limit."""
    tick_to_fix, *keeping_up = loop_checks
    timings = [tick_to_fix, _scan_check(loop, scan_p99_ms)]
    if loop["ticks_with_fixes"]["samples"]:
        checks = timings + keeping_up + _evidence_checks(loop)
    else:  # the timings mean nothing, so the lack of fixes is named first
        checks = _evidence_checks(loop) + timings + keeping_up
    failed = [check for check in checks if not check.passed]
    decider = failed[0] if failed else max(timings, key=lambda check: check.value / check.limit)
    return {
        "p99_ms": tick_to_fix.value,
        "checks": [check._asdict() for check in checks],
        "decided_by": decider.name,
        "passed": not failed,
    }
