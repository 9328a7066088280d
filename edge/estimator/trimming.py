"""Trims a scan of very many readings, so that no scan costs much more than a usual large one."""

import itertools
import math
import string
from typing import Iterable, List, Sequence

import numpy as np

from edge.bundle.level_map import largest
from edge.scan import MAX_READINGS, MAX_SWEEP_S, RANGE, RSS, SANE, Reading, Scan

_SEPARATORS = str.maketrans("", "", ":.-" + string.whitespace)


class Trimmer:
    """Keeps the most useful MAX_READINGS readings of the site's own APs, and a few others."""

    def __init__(self, site_aps: Iterable[str]) -> None:
        self._site_aps = frozenset(_bare_names(site_aps))

    def readings(self, scan: Scan) -> Sequence[Reading]:
        if len(scan.readings) <= MAX_READINGS:
            return scan.readings
        names = _bare_names([reading.bssid for reading in scan.readings])
        is_known = [name in self._site_aps for name in names]
        # An AP's range and level may come in two readings. Among more, the last of each counts.
        pairs = zip(
            itertools.compress(names, is_known), itertools.compress(scan.readings, is_known)
        )
        known = list({(name, reading.range_m is None): reading for name, reading in pairs}.values())
        priorities = np.array([_priority(reading, scan.time_s) for reading in known], float)
        kept = [known[at] for at in sorted(largest(priorities, MAX_READINGS).tolist())]
        # Unknown APs only show whether the site's were replaced, so a few of them are enough.
        unknown = (reading for reading, ours in zip(scan.readings, is_known) if not ours)
        return kept + list(itertools.islice(unknown, MAX_READINGS // 4))


def _priority(reading: Reading, scan_s: float) -> float:
    """Ranges come first, then levels by their loudness, and cached or absurd readings last."""
    (min_m, max_m), (_, max_dbm) = SANE[RANGE], SANE[RSS]
    if reading.time_s < scan_s - MAX_SWEEP_S:
        return -math.inf
    if reading.range_m is not None and min_m < reading.range_m < max_m:
        return math.inf
    if reading.rss_dbm is not None and reading.rss_dbm < max_dbm:
        return reading.rss_dbm
    return -math.inf


def _bare_names(names: Iterable[str]) -> List[str]:
    """Removes case and separators. One long string is much faster than each name by itself."""
    joined = "\0".join([name.replace("\0", "") for name in names])
    return joined.lower().translate(_SEPARATORS).split("\0")
