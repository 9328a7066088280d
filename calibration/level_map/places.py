"""Gathers a survey's fingerprints into places."""

import numpy as np
from scipy import sparse

from calibration.survey.fingerprints import Fingerprints
from edge.bundle.level_map import PlaceLevels
from edge.places import group_places

_RADIUS_BANDWIDTHS, _RADIUS_LIMITS_M = 0.4, (0.3, 1.5)


def place_levels(prints: Fingerprints, bandwidth_m: float) -> PlaceLevels:
    """Averages the levels by place. Scans much closer than the map's bandwidth share a place."""
    place = np.unique(prints.place, return_inverse=True)[1]
    if prints.has_positions:
        radius_m = np.clip(_RADIUS_BANDWIDTHS * bandwidth_m, *_RADIUS_LIMITS_M)
        place = group_places(prints.floor, prints.xy_m, radius_m)
    scans, levels = np.bincount(place), prints.rss_dbm
    mean_of = sparse.csr_array((1 / scans[place], (place, np.arange(len(place)))))
    share, first, second = (  # the zeroth, first and second moments of each BSSID's level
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
