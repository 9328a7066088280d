"""What the latency check asks of a device, and how long it must run to know."""

import collections
import math
from typing import Any, Counter, Dict, List, Optional

from edge.loop.budget import Check, FixLatency, loop_checks
from edge.loop.tick import Tick

MIN_TICKS = 300  # if none of so many is late, then under 1% are, with 95% confidence
MIN_RUN_S = 10.0  # by default; at a high rate those ticks would see very few scans
MIN_SCANS = 3  # or at a high rate, one scan would make all of those fixes
_SILENCE_S = 45.0  # a throttled phone scans every 30 s
_SPARE_S = 120.0  # beyond the time that the ticks need, for a radio that comes and goes
_ROUNDING_S = 1e-6


def _needed(ticks: int) -> int:
    """Half of them at least, since a long run on another site makes some fixes by chance."""
    return max(MIN_TICKS, math.ceil(ticks / 2))


class FixCount:
    """Counts the ticks that made a fix of this site from recent readings."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz, self._latency = rate_hz, FixLatency()
        self._scans = 0
        self._newest_s: Optional[float] = None  # on the readings' clock
        self._other_codes: Counter[Optional[str]] = collections.Counter()
        self._first_s: Optional[float] = None  # on the loop's clock
        self._elapsed_s = self._fixed_s = 0.0  # from then to the last tick, and to the last fix

    def watch(self, tick: Tick) -> None:
        fix, (_, scheduled_s, _) = tick.fix, tick.spans[0]
        self._first_s = scheduled_s if self._first_s is None else self._first_s
        self._elapsed_s = scheduled_s - self._first_s + _ROUNDING_S
        if self._latency.take(fix):
            self._scans += fix.time_s != self._newest_s
            self._newest_s, self._fixed_s = fix.time_s, self._elapsed_s
        else:
            self._other_codes[fix.code] += 1

    def is_over(self, duration_s: Optional[float]) -> bool:
        """Without a duration: once there are enough fixes, or no hope of them."""
        if duration_s is not None:
            return self._elapsed_s >= duration_s
        fixes = self._latency.count
        enough = fixes >= _needed(fixes + sum(self._other_codes.values()))
        return (
            (enough and self._scans >= MIN_SCANS and self._elapsed_s >= MIN_RUN_S)
            or self._elapsed_s - self._fixed_s > _SILENCE_S + 1 / self._rate_hz
            or self._elapsed_s > 2 * MIN_TICKS / self._rate_hz + _SPARE_S
        )

    def summary(self) -> Dict[str, Any]:
        return {
            "ticks_with_fixes": self._latency.summary(),
            "scans_with_fixes": self._scans,
            "other_codes": dict(self._other_codes),
        }


def _checks(loop: Dict[str, Any], scan_p99_ms: float) -> List[Check]:
    """In the order in which they are blamed."""
    budget_ms, fixed = loop["budget_ms"], loop["ticks_with_fixes"]
    # Idle ticks must not thin out the late ones, nor may skipped ones be left out.
    p99_ms = max(loop["tick_to_fix"]["p99_ms"] or 0.0, fixed["p99_ms"] or 0.0)
    allowed_ms = max(budget_ms, 1000 / loop["rate_hz"])
    ticks, scans = fixed["samples"], loop["scans_with_fixes"]
    needed, codes = _needed(loop["ticks"]), loop["other_codes"]
    remedy = "run for longer, or on a longer log"
    if 2 * ticks < loop["ticks"]:
        remedy = (
            f"most others were `{max(codes, key=codes.get)}`: "
            "is the radio working, and is this the bundle's site?"
        )
    tick_to_fix, *keeping_up = loop_checks(
        p99_ms, budget_ms, loop["dropped_scans"], loop["scans"], loop["overload"]
    )
    timings = [
        tick_to_fix,
        Check(
            "scan_to_fix",
            scan_p99_ms,
            allowed_ms,
            scan_p99_ms <= allowed_ms,
            f"p99 of scan to fix on {loop['backend']} alone is {scan_p99_ms:.3f} ms, "
            f"against the {allowed_ms:g} ms that a scan may take",
        ),
        *keeping_up,
    ]
    counts = [
        Check(
            "ticks_with_fixes",
            ticks,
            needed,
            ticks >= needed,
            f"{ticks:,} of {loop['ticks']:,} ticks made fixes, and {needed:,} must"
            + f"; {remedy}" * (ticks < needed),
        ),
        Check(
            "scans_with_fixes",
            scans,
            MIN_SCANS,
            scans >= MIN_SCANS,
            f"those fixes came from {scans:,} different scans, and {MIN_SCANS} are needed",
        ),
    ]
    return timings + counts if ticks else counts + timings


def bench_verdict(loop: Dict[str, Any], scan_p99_ms: float) -> Dict[str, Any]:
    """The row that decides is the first to fail, or else the timing nearest to its limit."""
    checks = _checks(loop, scan_p99_ms)
    failed = [check for check in checks if not check.passed]
    decider = failed[0] if failed else max(checks[:2], key=lambda check: check.value / check.limit)
    return {
        "p99_ms": next(check.value for check in checks if check.name == "tick_to_fix"),
        "checks": [check._asdict() for check in checks],
        "decided_by": decider.name,
        "passed": not failed,
    }
