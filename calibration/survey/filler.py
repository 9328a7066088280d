"""Finds the number that a file writes for an AP that was not heard."""

import numpy as np

from edge.scan import MAX_RSS_DBM, MIN_RSS_DBM

_FAINT_DBM = -90.0
_ROUND_FILLERS_DBM = (-100.0, -105.0, -110.0, -115.0)


def find_filler(rss_dbm: np.ndarray, unheard: int, rare_too: bool = True) -> float | None:
    """`unheard` counts the cells that are marked in a known way, such as by being empty.

    With `rare_too`, even one -100 is the filler, if it is the lowest and there is no other mark.
    """
    values, counts = np.unique(
        rss_dbm[(rss_dbm <= _FAINT_DBM) | (rss_dbm >= MAX_RSS_DBM)], return_counts=True
    )
    if not len(values):
        return None
    value, count = float(values[counts.argmax()]), counts.max()
    if not MIN_RSS_DBM < value < MAX_RSS_DBM:
        return value if count > unheard and (value <= 0 or (rss_dbm < 0).any()) else None
    # Real levels thin out towards a radio's limit, so none towers over those just above it.
    above = rss_dbm[(rss_dbm != value) & (np.abs(rss_dbm - value) <= 10)]
    rival = np.unique(above, return_counts=True)[1].max(initial=0)
    common = count >= max(20, 10 * unheard, 3 * rival, len(rss_dbm) / 10)
    if common or (count == len(rss_dbm) and value in _ROUND_FILLERS_DBM and not unheard):
        return value
    lowest = float(values[0])
    return lowest if rare_too and not unheard and lowest in _ROUND_FILLERS_DBM else None
