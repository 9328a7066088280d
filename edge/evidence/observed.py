"""Pools readings into one row for each AP that a visit heard or asked for."""

from typing import NamedTuple

import numpy as np

_BAND_EDGES_MHZ = (3000.0, 5925.0)  # between 2.4, 5 and 6 GHz
BANDS = len(_BAND_EDGES_MHZ) + 1


class Observed(NamedTuple):
    """In order of visit, and then of AP."""

    visit: np.ndarray
    ap: np.ndarray
    heard: np.ndarray  # scans
    asked: np.ndarray  # scans that named it, other than sweeps
    rss_dbm: np.ndarray  # medians, or NaN
    range_m: np.ndarray


def pool_readings(
    visit: np.ndarray, ap: np.ndarray, rss_dbm: np.ndarray, range_m: np.ndarray, asked: np.ndarray
) -> Observed:
    """Each array has an entry for each reading. A failed attempt has NaN for both values."""
    aps = int(ap.max(initial=0)) + 1
    pairs, pair = np.unique(visit.astype(np.int64) * aps + ap, return_inverse=True)
    heard = ~(np.isnan(rss_dbm) & np.isnan(range_m))
    counts = [np.bincount(pair, flags, len(pairs)) for flags in (heard, asked)]
    values = [medians(pair, one, len(pairs)) for one in (rss_dbm, range_m)]
    return Observed(pairs // aps, pairs % aps, *counts, *values)


def medians(group: np.ndarray, values: np.ndarray, groups: int) -> np.ndarray:
    """Of each group's values that are not NaN; NaN if it has none."""
    known = ~np.isnan(values)
    group, values = group[known], values[known]
    in_order = np.append(values[np.lexsort((values, group))], np.nan)
    counts = np.bincount(group, minlength=groups)
    starts = counts.cumsum() - counts
    middles = [np.where(counts, starts + (counts - odd) // 2, -1) for odd in (0, 1)]
    return (in_order[middles[0]] + in_order[middles[1]]) / 2


def bands(freq_mhz: np.ndarray) -> np.ndarray:
    """From 0 for 2.4 GHz, or -1 for NaN."""
    return np.where(np.isnan(freq_mhz), -1, np.searchsorted(_BAND_EDGES_MHZ, freq_mhz))
