"""The HeteroGNN's input: how strongly a scan is tied to each BSSID that it heard.

Training and the device share this. Arrays hold one entry for each reading.
"""

import numpy as np

_FAINTEST_DBM = -110.0
_SPAN_DB = 50.0
# Loud APs are near, and say far more about the place than the many faint ones.
_POWER = 3.0
# Added to the norm, so that a scan of faint APs alone stays faint.
_SOFTENING = 0.1


def edge_weights(scan: np.ndarray, unit: np.ndarray, rss_dbm: np.ndarray) -> np.ndarray:
    """`scan` numbers the scans from 0. BSSIDs of one `unit` share the weight of one AP."""
    strength = (np.maximum(rss_dbm - _FAINTEST_DBM, 1.0) / _SPAN_DB) ** _POWER
    key = scan.astype(np.int64) << 32 | unit
    _, group, sizes = np.unique(key, return_inverse=True, return_counts=True)
    shared = strength / sizes[group]
    norm = np.sqrt(np.bincount(scan, shared * strength)) + _SOFTENING
    return (shared / norm[scan]).astype(np.float32)
