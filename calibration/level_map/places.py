"""Gathers a survey's fingerprints into places."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from calibration.survey.fingerprints import Fingerprints
from calibration.survey.model import spots_m
from edge.bundle.level_map import PlaceLevels

_RADIUS_BANDWIDTHS, _RADIUS_LIMITS_M = 0.4, (0.3, 1.5)


def place_levels(prints: Fingerprints, bandwidth_m: float) -> PlaceLevels:
    """Scans that are much closer than the map's smoothing share a place."""
    place = np.unique(prints.place, return_inverse=True)[1]
    if prints.has_positions:
        place = _gather(prints, np.clip(_RADIUS_BANDWIDTHS * bandwidth_m, *_RADIUS_LIMITS_M))
    scans, levels = np.bincount(place), prints.rss_dbm
    mean_of = sparse.csr_array((1 / scans[place], (place, np.arange(len(place)))))
    share, first, second = (
        (mean_of @ sparse.csr_array((levels.data**k, levels.indices, levels.indptr), levels.shape))
        .tocsr()
        .sorted_indices()
        for k in range(3)
    )
    mean_dbm = first.data / share.data
    return PlaceLevels(
        np.rint(mean_of @ prints.floor).astype(np.int32),
        mean_of @ prints.xy_m,
        scans.astype(np.int32),
        share.indptr.astype(np.int32),
        share.indices.astype(np.int32),
        share.data.astype(np.float16),
        mean_dbm.astype(np.float16),
        np.maximum(second.data / share.data - mean_dbm**2, 0).astype(np.float16),
    )


def _gather(prints: Fingerprints, radius_m: float) -> np.ndarray:
    spots, spot = np.unique(spots_m(prints.floor, prints.xy_m), axis=0, return_inverse=True)
    tree, place, count = KDTree(spots), np.full(len(spots), -1), 0
    for one, spot_m in enumerate(spots):
        if place[one] < 0:
            near = np.array(tree.query_ball_point(spot_m, radius_m))
            place[near[place[near] < 0]], count = count, count + 1
    return place[spot.ravel()]
