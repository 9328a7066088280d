"""Pools the latest level of each AP into one scan that is complete enough to place.

A full scan stands alone. A partial scan or a ranging burst asks only some APs, so an absent AP has
not vanished, and the readings of the last few seconds are kept.
"""

from typing import Dict, List, NamedTuple, Sequence, Set, Tuple

import numpy as np

from edge.cached import Fresh
from edge.scan import FULL, rss_from_range_dbm

POOL_S = 3.5  # readings count as recent for this long
_ONE_SCAN_S = 0.199  # a log may stamp one full scan's rows a little apart

# By AP: when its scan ended, when that scan's readings were taken, and its level or range.
_Pool = Dict[int, Tuple[float, float, float]]


class PooledScan(NamedTuple):
    """The recent readings. Each array has one entry per AP."""

    aps: np.ndarray
    rss_dbm: np.ndarray
    scans_s: Set[float]  # the times of the scans that the readings came in
    new: np.ndarray  # marks the readings of the newest scan
    seen_s: float  # the mean time of the readings
    full: bool  # if true, an absent AP was not heard
    measured: bool  # false if the levels were made up from ranges
    unknown_dbm: Sequence[float]  # the newest scan's levels of APs that the site lacks


class ScanPool:
    """The recent levels, and the ranges of recent scans that had no levels."""

    def __init__(self) -> None:
        self._levels: _Pool = {}
        self._ranges: _Pool = {}

    def add(self, fresh: Fresh) -> None:
        self._last, time_s, lag_s = fresh, fresh.time_s, 0.0
        for reading in fresh.readings:  # `sum` rounds differently from Python 3.12 on
            lag_s += time_s - reading.time_s
        seen_s = time_s - lag_s / len(fresh.readings)
        since_s = time_s - (_ONE_SCAN_S if fresh.kind == FULL else POOL_S)
        self._levels, self._ranges = _since(self._levels, since_s), _since(self._ranges, since_s)
        pool = self._levels if fresh.rss_dbm else self._ranges
        for ap, value in fresh.rss_dbm or fresh.ranges_m:
            pool[ap] = time_s, seen_s, value

    def aps(self) -> List[int]:
        return [*self._levels, *self._ranges]

    def all_below(self, level_dbm: float) -> bool:
        """Whether there are levels, and all of them are below this one."""
        levels = self._levels.values()
        return bool(levels) and all(rss_dbm < level_dbm for _, _, rss_dbm in levels)

    def scan(self) -> PooledScan:
        pool, measured = self._levels or self._ranges, bool(self._levels)
        ended_s, seen_s, values = np.array(list(pool.values())).T
        return PooledScan(
            aps=np.array(list(pool)),
            rss_dbm=values if measured else rss_from_range_dbm(values),
            scans_s=set(ended_s.tolist()),
            new=ended_s == self._last.time_s,
            seen_s=seen_s.sum().item() / len(pool),
            full=measured and self._last.kind == FULL,
            measured=measured,
            unknown_dbm=self._last.unknown_dbm,
        )


def _since(pool: _Pool, since_s: float) -> _Pool:
    return {
        ap: (ended_s, seen_s, value)
        for ap, (ended_s, seen_s, value) in pool.items()
        if ended_s > since_s
    }
