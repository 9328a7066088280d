"""The HeteroGNN's input: how strongly a scan is tied to each BSSID that it heard.

An edge's type is the band that its level lies in, so the network can learn what each level of each
BSSID says about the place. Arrays hold one entry for each reading.
"""

from typing import Optional, Sequence

import numpy as np

_FAINTEST_DBM = -110.0
_SPAN_DB = 50.0
# This is added to the norm, so that a scan of faint APs alone stays faint.
_SOFTENING = 0.1


def edge_weights(
    physical_aps: np.ndarray, rss_dbm: np.ndarray, power: float, scan: Optional[np.ndarray] = None
) -> np.ndarray:
    """The BSSIDs of one physical AP share its weight. In a batch, `scan` numbers the scans."""
    strength = (np.maximum(rss_dbm - _FAINTEST_DBM, 1.0) / _SPAN_DB) ** power
    if scan is None:
        scan, group = np.zeros_like(physical_aps), physical_aps
    else:
        group = np.unique(scan.astype(np.int64) << 32 | physical_aps, return_inverse=True)[1]
    shared = strength / np.bincount(group)[group]
    norm = np.sqrt(np.bincount(scan, shared * strength)) + _SOFTENING
    return (shared / norm[scan]).astype(np.float32)


def edge_slots(
    aps: np.ndarray, rss_dbm: np.ndarray, band_limits_dbm: Sequence[float], bssids: int
) -> np.ndarray:
    """Each reading's index into the flattened [band, BSSID] input."""
    return np.searchsorted(band_limits_dbm, rss_dbm) * bssids + aps
