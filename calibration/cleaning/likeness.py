"""Measures how alike the levels of two BSSIDs are over a survey."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from calibration.cleaning.spots import centres_m, spot_levels
from calibration.survey.model import Survey, scan_places
from edge.scan import RANGE, RSS

_SPOT_RADIUS_M = 1.0
_MIN_SHARED_SPOTS = 3
_MIN_OVERLAP = 0.5  # as a share of the spots that hear the rarer BSSID
_NEIGHBOURS = 2
COLUMNS = ["one", "other", "spots", "correlation", "offset_db", "scatter_db", "pattern_db"]


class BssidSimilarity:
    """Compares the levels of BSSIDs, spot by spot.

    Two BSSIDs of one AP differ by a constant, and by fading that is independent between spots. Two
    APs also differ by a pattern that nearby spots share. `pattern_db` is the size of that pattern
    plus its standard error, so a pair with few spots cannot look alike by chance.
    """

    def __init__(self, survey: Survey) -> None:
        spot = scan_places(survey, _SPOT_RADIUS_M)
        self._points_m = centres_m(survey, spot) if survey.has_positions else None
        levels = spot_levels(survey, spot)
        self._ranges_m = levels.dropna(subset=[RANGE]).set_index(["ap", "spot"])[RANGE]
        levels = levels.dropna(subset=[RSS])
        shape = (spot.max() + 1, len(survey.aps))
        # A sparse array's zero means unheard, so a level of 0 dBm is stored as just under it.
        cells = (np.minimum(levels[RSS], -1e-6), (levels["spot"], levels["ap"]))
        self._by_spot, self._by_ap = sparse.csr_array(cells, shape), sparse.csc_array(cells, shape)
        self._spots = np.diff(self._by_ap.indptr)
        peaks = levels.loc[levels.groupby("ap")[RSS].idxmax()].set_index("ap")
        peaks["floor"] = survey.scans["floor"].groupby(spot).first().to_numpy()[peaks["spot"]]
        peaks = peaks.reindex(range(len(survey.aps)))
        self.peak_dbm, self.peak_floor = peaks[RSS].to_numpy(), peaks["floor"].to_numpy()

    def loud_beside(self, ap: int, within_db: float) -> np.ndarray:
        """Marks the BSSIDs that are near their own peak level at the spot where `ap` peaks."""
        spots, dbm = self._heard(ap)
        if not len(spots):
            return np.zeros(len(self._spots), bool)
        there_dbm = self._by_spot[spots[[dbm.argmax()]]].toarray()[0]
        return (there_dbm < 0) & (there_dbm >= self.peak_dbm - within_db)

    def compare(self, ap: int, others: np.ndarray) -> np.ndarray:
        """Returns a row of COLUMNS for each of `others` that is mostly heard together with `ap`."""
        spots, dbm = self._heard(ap)
        if len(spots) < _MIN_SHARED_SPOTS or not len(others):
            return np.empty((0, len(COLUMNS)))
        theirs = self._by_spot[spots][:, others].toarray()
        needed = _MIN_OVERLAP * np.minimum(self._spots[others], len(spots))
        enough = (theirs < 0).sum(axis=0) >= np.maximum(needed, _MIN_SHARED_SPOTS)
        others, theirs = others[enough], theirs[:, enough]
        both = theirs < 0
        count = both.sum(axis=0)
        our_mean, their_mean = dbm @ both / count, theirs.sum(axis=0) / count
        ours, theirs = (dbm[:, None] - our_mean) * both, (theirs - their_mean) * both
        spreads = np.sqrt((ours**2).sum(axis=0) * (theirs**2).sum(axis=0))
        correlation = (ours * theirs).sum(axis=0) / np.maximum(spreads, 1e-6)
        difference = ours - theirs
        variance = (difference**2).sum(axis=0) / (count - 1)
        shared = variance / 2  # the covariance of neighbouring spots; a guess if none are known
        if self._points_m is not None:
            points_m = self._points_m[spots]
            near = KDTree(points_m).query(points_m, _NEIGHBOURS + 1)[1][:, 1:]
            products = (both[:, None] & both[near]).sum(axis=(0, 1))
            total = (difference[:, None] * difference[near]).sum(axis=(0, 1))
            shared = np.where(products > 0, total / np.maximum(products, 1), shared)
        pattern_db = np.sqrt(np.maximum(shared, 0) + variance / np.sqrt(2 * count))
        found = [count, correlation, our_mean - their_mean, np.sqrt(variance), pattern_db]
        return np.column_stack([np.full(len(others), ap), others, *found])

    def range_scatter_m(self, one: int, other: int) -> float:
        """Returns the deviation of two BSSIDs' difference in range; NaN if they share no spots."""
        return float(pd.Series(self._ranges_m[one] - self._ranges_m[other]).std())

    def _heard(self, ap: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the spots that hear a BSSID, and its level at each."""
        span = slice(*self._by_ap.indptr[ap : ap + 2])
        return self._by_ap.indices[span], self._by_ap.data[span]
