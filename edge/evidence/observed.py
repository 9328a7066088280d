"""Pools readings into one row for each AP that a visit heard or asked for."""

from typing import NamedTuple

import numpy as np

_BAND_EDGES_MHZ = (3000.0, 5925.0)  # between 2.4, 5 and 6 GHz
BANDS = len(_BAND_EDGES_MHZ) + 1


class Observed(NamedTuple):
    """The pooled readings. The rows are sorted by visit, and then by AP."""

    visit: np.ndarray
    ap: np.ndarray
    heard: np.ndarray  # the number of scans that heard the AP
    asked: np.ndarray  # the number of scans, other than full sweeps, that list the AP
    rss_dbm: np.ndarray  # this and the next are medians, or NaN
    range_m: np.ndarray


def pool_readings(
    visit: np.ndarray, ap: np.ndarray, rss_dbm: np.ndarray, range_m: np.ndarray, asked: np.ndarray
) -> Observed:
    """Each argument has one entry per reading. A failed attempt has NaN for level and range."""
    aps = int(ap.max(initial=0)) + 1
    pairs, pair = np.unique(visit.astype(np.int64) * aps + ap, return_inverse=True)
    heard = ~(np.isnan(rss_dbm) & np.isnan(range_m))
    counts = [np.bincount(pair, flags, len(pairs)) for flags in (heard, asked)]
    values = [medians(pair, one, len(pairs)) for one in (rss_dbm, range_m)]
    return Observed(pairs // aps, pairs % aps, *counts, *values)


def medians(group: np.ndarray, values: np.ndarray, groups: int) -> np.ndarray:
    """Returns each group's median, ignoring NaN. A group without values gets NaN."""
    known = ~np.isnan(values)
    group, values = group[known], values[known]
    in_order = np.append(values[np.lexsort((values, group))], np.nan)
    counts = np.bincount(group, minlength=groups)
    starts = counts.cumsum() - counts
    # An empty group reads index -1, which is the appended NaN.
    lower = np.where(counts, starts + (counts - 1) // 2, -1)
    upper = np.where(counts, starts + counts // 2, -1)
    return (in_order[lower] + in_order[upper]) / 2


def bands(freq_mhz: np.ndarray) -> np.ndarray:
    """Returns 0 for 2.4 GHz, 1 for 5 GHz, 2 for 6 GHz, and -1 for an unknown frequency."""
    return np.where(np.isnan(freq_mhz), -1, np.searchsorted(_BAND_EDGES_MHZ, freq_mhz))
