"""The RSSI radio map: each survey place's mean edge weights, and how like them a scan is."""

from typing import NamedTuple, Tuple

import numpy as np

from edge.bundle.archive import Bundle


class PlaceMap(NamedTuple):
    """A sparse [BSSID, place] matrix, by rows, and where each place is."""

    starts: np.ndarray  # [BSSID + 1], into the next three
    places: np.ndarray
    weights: np.ndarray
    rss_dbm: np.ndarray  # the mean, when heard
    totals: np.ndarray  # [place], of its weights
    floor: np.ndarray  # [place]
    xy_m: np.ndarray  # [place, 2]
    limits_db: np.ndarray  # on the first three fields of a `rssi_audit.Misfit`

    def entries(self, aps: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        """Those of these BSSIDs: for each, its index into `aps`, and into the matrix."""
        counts = self.starts[aps + 1] - self.starts[aps]
        row = np.repeat(np.arange(len(aps)), counts)
        return row, (self.starts[aps] - counts.cumsum() + counts)[row] + np.arange(len(row))

    def unlikeness(self, aps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The Sorensen distance to each place: 0 if equal, 1 if they share no AP."""
        row, entries = self.entries(aps)
        shared = np.minimum(self.weights[entries], weights[row])
        overlap = np.bincount(self.places[entries], shared, len(self.totals))
        return 1 - 2 * overlap / (self.totals + weights.sum())


def place_array(field: str) -> str:
    return f"places/{field}"


def read_place_map(bundle: Bundle) -> PlaceMap:
    return PlaceMap(*(bundle.array(place_array(field)) for field in PlaceMap._fields))
