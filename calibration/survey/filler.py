"""Finds the filler: the number that a file writes for an AP that was not heard."""

import numpy as np

from edge.scan import MAX_RSS_DBM, MIN_RSS_DBM

_FAINT_DBM = -90.0
_ROUND_FILLERS_DBM = (-100.0, -105.0, -110.0, -115.0)


def find_filler(rss_dbm: np.ndarray, unheard: int, rare_too: bool) -> float | None:
    """`unheard` counts the cells that have a known mark for "not heard", such as being empty.

    With `rare_too`, even one -100 is the filler, if it is the lowest and there is no other mark.
    """
    suspects = rss_dbm[(rss_dbm <= _FAINT_DBM) | (rss_dbm >= MAX_RSS_DBM)]
    values, counts = np.unique(suspects, return_counts=True)
    if not len(values):
        return None
    commonest, count = float(values[counts.argmax()]), counts.max()
    if not MIN_RSS_DBM < commonest < MAX_RSS_DBM:
        # If no level is negative, a positive one shows a wrong unit, which is reported later.
        is_wrong_unit = commonest > 0 and not (rss_dbm < 0).any()
        return commonest if count > unheard and not is_wrong_unit else None
    # Real levels thin out towards a radio's limit, so none is far commoner than its neighbours.
    neighbours = rss_dbm[(rss_dbm != commonest) & (np.abs(rss_dbm - commonest) <= 10)]
    _, neighbour_counts = np.unique(neighbours, return_counts=True)
    if count >= max(20, 10 * unheard, 3 * neighbour_counts.max(initial=0), len(rss_dbm) / 10):
        return commonest
    lowest = float(values[0])
    if not unheard and lowest in _ROUND_FILLERS_DBM and (rare_too or count == len(rss_dbm)):
        return lowest
    return None
