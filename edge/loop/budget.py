"""Whether the loop holds its latency budget: the rule of `bench`, the live map and the app."""

from typing import List, NamedTuple, Optional

from edge.fix import FLOOR_UNCERTAIN, POSITION_UNCERTAIN, WRONG_YAW, Fix
from edge.loop.statistics import Histogram

# Another site's APs may have the same names. Its readings then seem faulty, offset or elsewhere.
_COUNTED_CODES = (None, FLOOR_UNCERTAIN, POSITION_UNCERTAIN, WRONG_YAW)


class Check(NamedTuple):
    """One row of a verdict."""

    name: str  # for programs
    value: float
    limit: float
    passed: bool
    text: str  # for people


class Budget(NamedTuple):
    held: bool
    text: str  # one short line: held or missed, and by which figure


class FixLatency(Histogram):
    """Of the ticks that made a fix of this site, so that idle ones cannot thin out the late."""

    def take(self, fix: Fix) -> bool:
        counted = fix.code in _COUNTED_CODES
        if counted:
            self.add(fix.latency_ms or 0.0)
        return counted


def loop_checks(
    p99_ms: float, budget_ms: float, dropped: int, scans: int, overload: Optional[str]
) -> List[Check]:
    """`p99_ms` is the worse of that of all ticks, and that of the ticks with fixes."""
    return [
        Check(
            "tick_to_fix",
            p99_ms,
            budget_ms,
            p99_ms <= budget_ms,
            f"p99 of the loop's tick to fix is {p99_ms:.3f} ms, "
            f"against a budget of {budget_ms:g} ms",
        ),
        Check(
            "dropped_scans",
            dropped,
            0,
            not dropped,
            f"{dropped:,} of {scans:,} scans were dropped, and none may be",
        ),
        Check("overload", int(bool(overload)), 0, not overload, overload or "the loop kept up"),
    ]


def budget_of(checks: List[Check]) -> Budget:
    """From `loop_checks`."""
    timing = checks[0]
    failed = next((check for check in checks if not check.passed), None)
    if failed and failed is not timing:
        return Budget(False, f"Missed: {failed.text}")
    figure = f"p99 is {timing.value:.1f} of {timing.limit:g} ms"
    return Budget(timing.passed, f"{'Held' if timing.passed else 'Missed'}: {figure}")
