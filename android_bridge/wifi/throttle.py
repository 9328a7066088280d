"""Keeps within Android's limit of four scans in two minutes."""

import collections
import math
from typing import Deque

_SCANS = 4
_WINDOW_S = 122.0  # Android's 120 s, plus a margin for the delay of a request
THROTTLED_INTERVAL_S = _WINDOW_S / _SCANS


class Throttle:
    """Counts recent scans. Radios share one, because Android's count survives their restarts."""

    def __init__(self) -> None:
        self._granted_s: Deque[float] = collections.deque([-math.inf] * _SCANS, maxlen=_SCANS)

    def allows(self, now_s: float) -> bool:
        return now_s >= self._granted_s[0] + _WINDOW_S - 1e-6

    def count(self, now_s: float) -> None:
        self._granted_s.append(now_s)
