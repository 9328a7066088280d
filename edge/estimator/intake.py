"""Keeps of each scan what is known, sane and new."""

import math
from typing import List, NamedTuple, Sequence, Tuple

from edge.scan import (
    MAX_RANGE_M,
    MAX_RSS_DBM,
    MAX_SWEEP_S,
    MIN_RANGE_M,
    MIN_RSS_DBM,
    RANGING,
    Scan,
    ap_key,
)
from edge.site import AccessPoint, ap_index


class Fresh(NamedTuple):
    """Readings as (index of the AP, value)."""

    time_s: float  # of the newest; minus infinity if there is none
    kind: str
    ranges_m: List[Tuple[int, float]]
    rss_dbm: List[Tuple[int, float]]
    known: bool  # the scan held a sane reading of a known AP, even if a cached one


class Intake:
    def __init__(self, aps: Sequence[AccessPoint]) -> None:
        self._count = len(aps)
        self._index = ap_index(aps)
        self.reset()

    def reset(self) -> None:
        self._range_times_s = [-math.inf] * self._count
        # A sweep arrives late, after bursts that measured the same APs more recently.
        self._swept_times_s = [-math.inf] * self._count
        self._burst_times_s = [-math.inf] * self._count

    def accept(self, scan: Scan, now_s: float) -> Fresh:
        ranges_m, rss_dbm, newest_s, known = [], [], -math.inf, False
        range_times_s = self._range_times_s
        rss_times_s, other_times_s = self._swept_times_s, self._burst_times_s
        if scan.kind == RANGING:
            rss_times_s, other_times_s = other_times_s, rss_times_s
        # A reading from the future would make all that follow it look cached.
        earliest_s, latest_s = scan.time_s - MAX_SWEEP_S, now_s + MAX_SWEEP_S
        for time_s, bssid, rss, distance_m, _, _ in scan.readings:
            ap = self._index.get(ap_key(bssid))
            if ap is None or not earliest_s <= time_s <= latest_s:
                continue
            new = False
            # NaN fails these comparisons too.
            if distance_m is not None and MIN_RANGE_M < distance_m < MAX_RANGE_M:
                known = True
                if time_s > range_times_s[ap]:
                    range_times_s[ap], new = time_s, True
                    ranges_m.append((ap, distance_m))
            if rss is not None and MIN_RSS_DBM < rss < MAX_RSS_DBM:
                known = True
                if time_s > rss_times_s[ap] and time_s != other_times_s[ap]:
                    rss_times_s[ap], new = time_s, True
                    rss_dbm.append((ap, rss))
            if new and time_s > newest_s:
                newest_s = time_s
        return Fresh(newest_s, scan.kind, ranges_m, rss_dbm, known)
