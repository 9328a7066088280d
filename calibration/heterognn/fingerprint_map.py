"""Builds the RSSI radio map, and learns from the survey how well a true scan fits it."""

import numpy as np
from scipy import sparse

from calibration.heterognn.fingerprints import Fingerprints
from edge.bundle.fingerprint_map import PlaceMap
from edge.estimator.rssi_audit import misfit

_TRIALS = 600
_APART_M = 1.0
# For scatter, faintness and excess: what another day may add, and the least limit.
_MARGINS, _MIN_LIMITS_DB = np.array([1.3, 1.15, 1.15]), np.array([5.0, 6.0, 14.0])


def place_map(prints: Fingerprints, unit: np.ndarray) -> PlaceMap:
    edges = prints.edges(unit)
    _, first, place = np.unique(prints.place, return_index=True, return_inverse=True)
    mac, of_edge, weights = edges.mac.numpy(), place[edges.rp.numpy()], edges.weight.numpy()
    shares = weights / np.bincount(place)[of_edge]
    means, levels, counts = (
        sparse.csr_array((values, (mac, of_edge)), (len(unit), len(first)))
        for values in (shares.astype(np.float32), prints.rss_dbm.data, np.ones(len(mac)))
    )
    places = PlaceMap(
        means.indptr.astype(np.int32),
        means.indices.astype(np.int32),
        means.data,
        (levels.data / counts.data).astype(np.float32),
        means.sum(axis=0),
        prints.floor[first].astype(np.int32),
        prints.xy_m[first],
        _MIN_LIMITS_DB,
    )

    # Each trial hides the scan's own place, and those right beside it.
    trials, bounds = [], prints.rss_dbm.indptr
    for row in np.random.default_rng(0).permutation(len(place))[:_TRIALS]:
        span = slice(bounds[row], bounds[row + 1])
        hidden = np.linalg.norm(places.xy_m - prints.xy_m[row], axis=1) < _APART_M
        hidden &= places.floor == prints.floor[row]
        hidden[place[row]] = True
        if not hidden.all():
            unlikeness = np.where(hidden, np.inf, places.unlikeness(mac[span], weights[span]))
            trials.append(misfit(places, mac[span], prints.rss_dbm.data[span], unlikeness)[:3])
    if not trials:
        return places
    limits_db = np.maximum(_MARGINS * np.percentile(trials, 99, axis=0), _MIN_LIMITS_DB)
    return places._replace(limits_db=limits_db)
