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
_FAINT_DBM, _LOUD_DB = -85.0, 20.0  # an AP's weight rises from 0 at this level to 1 this far above
_MAX_WEAKER_DB = 6.0  # known APs that are weaker by more suggest another floor


def _weights(rss_dbm: Union[Sequence[float], np.ndarray]) -> np.ndarray:
    return (np.subtract(rss_dbm, _FAINT_DBM) / _LOUD_DB).clip(0, 1)


def replaced_share(
    likelihood: LevelLikelihood, compared: Comparison, fit_limit: float, scan: PooledScan
) -> float:
    """The share of the APs around a full scan that seem to have been replaced."""
    if len(scan.unknown_dbm) <= REPLACED_CAUSE_SHARE * len(scan.aps):
        return 0.0
    unknown = float(_weights(scan.unknown_dbm).sum())
    unknown /= unknown + float(_weights(scan.rss_dbm).sum()) + 0.5
    if unknown <= REPLACED_CAUSE_SHARE:
        return 0.0
    log_likelihood = compared.log_likelihood(full=False)
    best = int(log_likelihood.argmax())
    fits = compared.fit_scale * log_likelihood[best] > fit_limit
    if not fits or compared.offsets_db[best] < -_MAX_WEAKER_DB:
        return 0.0
    aps, planes = likelihood.mapped_at(compared.tiles[best // TILE], best % TILE)
    reliable = (planes[HEARD] > _RELIABLY_HEARD) & (planes[ABSENCE] > 0)
    expected = reliable * _weights(planes[LEVEL])
    missing = float(expected.dot(~np.isin(aps, scan.aps)) / (expected.sum() + 0.5))
    return min(missing, unknown)
