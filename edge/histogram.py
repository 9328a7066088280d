"""Percentiles of durations in constant memory."""

import bisect
import itertools
import math
from typing import Dict, List, Optional, Tuple

_SMALLEST_MS = 1e-4
_BIN_RATIO = 1.01
_BINS = 2800  # up to 35 hours


class Histogram:
    """Percentiles are at most 1% too high, and never too low. The maximum is exact."""

    def __init__(self) -> None:
        self._counts = [0] * _BINS
        self.count = 0
        self.max_ms = 0.0

    def add(self, value_ms: float, count: int = 1) -> None:
        index = math.ceil(math.log(max(value_ms / _SMALLEST_MS, 1.0), _BIN_RATIO))
        self._counts[min(index, _BINS - 1)] += count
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
        """(upper edge in ms, count), doubling, from the first occupied bin to the last."""
        width = round(math.log(2, _BIN_RATIO))
        rows = [
            (_SMALLEST_MS * _BIN_RATIO ** (start + width - 1), sum(self._counts[start:][:width]))
            for start in range(0, _BINS, width)
        ]
        occupied = [index for index, (_, count) in enumerate(rows) if count]
        return rows[occupied[0] : occupied[-1] + 1] if occupied else []
