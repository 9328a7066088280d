"""Pools readings into pictures of the airwaves that are whole enough to name a floor.

A full scan is one by itself. A partial scan or a ranging burst asks only some APs, so its absent
APs have not vanished: such readings are pooled, and used only where nothing fuller is to be had.
"""

import math
from typing import Dict, NamedTuple, Optional, Sequence, Tuple

from edge.cached import Fresh
from edge.estimator.cadence import SWEEP_INTERVAL_S, Cadence
from edge.scan import FULL, PARTIAL, RANGING, rss_from_range_dbm

PICTURE_S = 3.5
# How long each kind is pooled for. Two votes on the floor are this far apart, so that they share
# no reading and one wild scan cannot be counted twice.
_POOL_S = {FULL: 0.0, PARTIAL: PICTURE_S, RANGING: 0.9}


class Picture(NamedTuple):
    time_s: float
    rss_dbm: Dict[int, float]  # by AP index
    kind: str
    votes: bool


class RssiPictures:
    def __init__(self) -> None:
        self._pool: Dict[int, Tuple[float, float]] = {}  # AP to (time, RSS)
        self._sweeps = Cadence(SWEEP_INTERVAL_S)
        self._swept_s = self._voted_s = self._full_s = -math.inf
        self._full_aps = 0

    def add(self, heard: Sequence[Fresh]) -> Optional[Picture]:
        """The scans of one tick count as one scan, of the fullest kind among them."""
        heard = [fresh for fresh in heard if fresh.rss_dbm or fresh.ranges_m]
        if not heard:
            return None
        kinds = {fresh.kind for fresh in heard if fresh.rss_dbm}
        kind = FULL if FULL in kinds else PARTIAL if PARTIAL in kinds else RANGING
        time_s = max(fresh.time_s for fresh in heard)
        if kind == RANGING and time_s - self._swept_s <= self._sweeps.stale_after_s:
            return None

        pool = {ap: seen for ap, seen in self._pool.items() if time_s - seen[0] < _POOL_S[kind]}
        for fresh in heard:
            if not fresh.rss_dbm:
                pool.update(
                    (ap, (time_s, float(rss_from_range_dbm(m)))) for ap, m in fresh.ranges_m
                )
            pool.update((ap, (time_s, level_dbm)) for ap, level_dbm in fresh.rss_dbm)
        self._pool = {} if kind == FULL else pool

        if kind == FULL:
            self._full_s, self._full_aps = time_s, len(pool)
        fuller_is_recent = time_s - self._full_s <= self._sweeps.lost_after_s
        if kind == PARTIAL and 2 * len(pool) < self._full_aps and fuller_is_recent:
            return None
        if kind != RANGING:
            self._swept_s = time_s
            self._sweeps.observe(time_s)
        votes = time_s - self._voted_s >= _POOL_S[kind]
        if votes:
            self._voted_s = time_s
        return Picture(time_s, {ap: seen[1] for ap, seen in pool.items()}, kind, votes)
