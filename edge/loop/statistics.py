"""The loop's measurements: a record of each tick, and running statistics in bounded memory."""

import bisect
import collections
import itertools
import math
from typing import Any, Counter, Dict, List, NamedTuple, Optional, Sequence, Tuple

from edge.fix import FLOOR_UNCERTAIN, POSITION_UNCERTAIN, WRONG_YAW, Fix
from edge.scan import RANGING, Event, Scan

# The stages of a tick.
WAKE_UP = "wake_up"  # from the scheduled time until the loop runs
INTAKE = "intake"  # taking new scans and motion from the feed
SCAN = "scan"
MOTION = "motion"
FIX = "fix"  # reading the fix from the filter
OUTPUT = "output"  # the time that the consumer of the fix takes
READ_AHEAD = "read_ahead"  # reading a replay's log
CLEANUP = "cleanup"  # a full garbage collection

# A fix with one of these codes shows that the readings are of this site. Another site whose APs
# have the same names gives other codes, such as `faulty_ap` or `device_offset`.
ON_SITE_CODES = (None, FLOOR_UNCERTAIN, POSITION_UNCERTAIN, WRONG_YAW)

_MAX_SAMPLES_PER_STALL = 1000
_SMALLEST_MS = 1e-4
_BIN_RATIO = 1.01
_BINS = 2800  # up to 35 hours
_EDGES_MS = [_SMALLEST_MS * _BIN_RATIO**index for index in range(_BINS - 1)]


class Span(NamedTuple):
    """A period of one stage's work, on the loop's clock."""

    stage: str
    start_s: float
    end_s: float

    @property
    def duration_ms(self) -> float:
        return 1000 * (self.end_s - self.start_s)


class Tick(NamedTuple):
    """The record of one tick."""

    fix: Fix
    spans: List[Span]  # in order, from the wake-up to the last work before the next tick
    late: bool  # this tick, or one that was skipped just before it, missed the budget
    work_ms: float  # the fix's latency, plus the work that was deferred until after the fix
    dropped_scans: int


class Histogram:
    """Counts times in logarithmic bins. A percentile is up to 1% high; the maximum is exact."""

    def __init__(self) -> None:
        self._counts = [0] * _BINS
        self.count = 0
        self.max_ms = 0.0

    def add(self, value_ms: float, count: int = 1) -> None:
        self._counts[bisect.bisect_left(_EDGES_MS, value_ms)] += count
        self.count += count
        self.max_ms = max(self.max_ms, value_ms)

    def percentile_ms(self, percent: float) -> Optional[float]:
        if not self.count:
            return None
        rank = max(1, math.ceil(self.count * percent / 100))
        index = bisect.bisect_left(list(itertools.accumulate(self._counts)), rank)
        return min(_SMALLEST_MS * _BIN_RATIO**index, self.max_ms)

    def summary(self) -> Dict[str, Optional[float]]:
        percentiles = {f"p{percent}_ms": self.percentile_ms(percent) for percent in (50, 90, 99)}
        return dict(percentiles, max_ms=self.max_ms if self.count else None, samples=self.count)

    def octaves(self) -> List[Tuple[float, int]]:
        """Returns (upper edge in ms, count) for bins that double, with empty ends trimmed."""
        width = round(math.log(2, _BIN_RATIO))
        rows = [
            (_SMALLEST_MS * _BIN_RATIO ** (start + width - 1), sum(self._counts[start:][:width]))
            for start in range(0, _BINS, width)
        ]
        occupied = [index for index, (_, count) in enumerate(rows) if count]
        return rows[occupied[0] : occupied[-1] + 1] if occupied else []


class LoopStatistics:
    """Counts and timings over all of a loop's runs."""

    def __init__(self, budget_ms: float) -> None:
        self.budget_ms = budget_ms
        self.ticks = self.missed_deadlines = self.skipped_ticks = 0
        self.scans = self.deferred_scans = self.dropped_scans = 0
        self.tick_to_fix, self.fix_age = Histogram(), Histogram()
        # These ticks have a histogram of their own, so that idle ticks cannot dilute late ones.
        self.ticks_with_fixes = Histogram()
        self.other_codes: Counter[Optional[str]] = collections.Counter()  # of the remaining ticks
        self.scan_interval, self.ranging_interval = Histogram(), Histogram()
        self.ranging_time = Histogram()
        self.start_run()

    def start_run(self) -> None:
        """Forgets the last scans' times, since a new run may have a new clock."""
        self._last_scan_s: Dict[Histogram, float] = {}  # by the histogram of their intervals

    def count_tick(self, fix: Fix) -> None:
        assert fix.latency_ms is not None
        self.ticks += 1
        self.missed_deadlines += fix.latency_ms > self.budget_ms
        self.tick_to_fix.add(fix.latency_ms)
        if fix.code in ON_SITE_CODES:
            self.ticks_with_fixes.add(fix.latency_ms)
        else:
            self.other_codes[fix.code] += 1
        if fix.age_s is not None:
            self.fix_age.add(1000 * fix.age_s)

    def count_events(self, events: Sequence[Event], lost_scans: int) -> None:
        """Call after the fix has been given, since this takes time for each event."""
        self.scans += lost_scans
        self.dropped_scans += lost_scans
        for scan in events:
            if not isinstance(scan, Scan):
                continue
            self.scans += 1
            ranging = scan.kind == RANGING
            intervals = self.ranging_interval if ranging else self.scan_interval
            if intervals in self._last_scan_s:
                intervals.add(1000 * (scan.time_s - self._last_scan_s[intervals]))
            self._last_scan_s[intervals] = scan.time_s
            if ranging and scan.duration_s is not None:
                self.ranging_time.add(1000 * scan.duration_s)

    def count_skipped(self, count: int, first_wait_ms: float, period_ms: float) -> None:
        """Adds each skipped tick's wait for the next fix, so that the percentiles show a stall."""
        self.skipped_ticks += count
        stride = count // _MAX_SAMPLES_PER_STALL + 1
        for index in range(0, count, stride):
            self.tick_to_fix.add(first_wait_ms - index * period_ms, min(stride, count - index))

    def summary(self) -> Dict[str, Any]:
        names = ("tick_to_fix", "scan_interval", "ranging_interval", "ranging_time", "fix_age")
        return dict(
            {name: getattr(self, name).summary() for name in names},
            budget_ms=self.budget_ms,
            ticks=self.ticks,
            ticks_with_fixes=self.ticks_with_fixes.summary(),
            other_codes=dict(self.other_codes),
            missed_deadlines=self.missed_deadlines,
            skipped_ticks=self.skipped_ticks,
            scans=self.scans,
            deferred_scans=self.deferred_scans,
            dropped_scans=self.dropped_scans,
            histogram=[{"up_to_ms": ms, "ticks": n} for ms, n in self.tick_to_fix.octaves()],
        )
