"""The test for replaced APs: loud ones are missing, unknown ones are heard, and the rest fit.

Each sign alone is common. A phone misses APs, hotspots come and go, and an unsurveyed floor has
unknown APs but weakens the known ones.
"""

from typing import Sequence, Union

import numpy as np

from edge.bundle.level_map import ABSENCE, HEARD, LEVEL, TILE
from edge.constants import REPLACED_CAUSE_SHARE
from edge.estimator.level_likelihood import Comparison, LevelLikelihood
from edge.estimator.scan_pool import PooledScan

_RELIABLY_HEARD = 0.8
# An AP counts for nothing at the first, and fully this far above it.
_FAINT_DBM, _LOUD_DB = -85.0, 20.0
_MAX_WEAKER_DB = 6.0


def _weights(rss_dbm: Union[Sequence[float], np.ndarray]) -> np.ndarray:
    return (np.subtract(rss_dbm, _FAINT_DBM) / _LOUD_DB).clip(0, 1)


def replaced_share(
    likelihood: LevelLikelihood, found: Comparison, fit_limit: float, scan: PooledScan
) -> float:
    """Of the APs around a full scan. It costs almost nothing while few APs are unknown."""
    if len(scan.unknown_dbm) <= REPLACED_CAUSE_SHARE * len(scan.aps):
        return 0.0
    unknown = float(_weights(scan.unknown_dbm).sum())
    unknown /= unknown + float(_weights(scan.rss_dbm).sum()) + 0.5
    if unknown <= REPLACED_CAUSE_SHARE:
        return 0.0
    log_likelihood = found.log_likelihood(full=False)
    best = int(log_likelihood.argmax())
    fits = found.fit_scale * log_likelihood[best] > fit_limit
    if not fits or found.offsets_db[best] < -_MAX_WEAKER_DB:
        return 0.0
    aps, planes = likelihood.mapped_at(found.tiles[best // TILE], best % TILE)
    due = ((planes[HEARD] > _RELIABLY_HEARD) & (planes[ABSENCE] > 0)) * _weights(planes[LEVEL])
    return min(float(due.dot(~np.isin(aps, scan.aps)) / (due.sum() + 0.5)), unknown)
