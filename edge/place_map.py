"""The RSSI radio map: each survey place's mean edge weights, and how like them a scan is."""

from typing import NamedTuple

import numpy as np

from edge.bundle import Bundle


class PlaceMap(NamedTuple):
    """A sparse [BSSID, place] matrix, by rows, and where each place is."""

    starts: np.ndarray  # [BSSID + 1], into the next two
    places: np.ndarray
    weights: np.ndarray
    totals: np.ndarray  # [place], of its weights
    floor: np.ndarray  # [place]
    xy_m: np.ndarray  # [place, 2]

    def unlikeness(self, aps: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The Sorensen distance to each place: 0 if equal, 1 if they share no AP."""
        counts = self.starts[aps + 1] - self.starts[aps]
        entries = np.repeat(self.starts[aps] - counts.cumsum() + counts, counts)
        entries += np.arange(len(entries))
        shared = np.minimum(self.weights[entries], np.repeat(weights, counts))
        overlap = np.bincount(self.places[entries], shared, len(self.totals))
        return 1 - 2 * overlap / (self.totals + weights.sum())


def place_array(field: str) -> str:
    return f"places/{field}"


def read_place_map(bundle: Bundle) -> PlaceMap:
    return PlaceMap(*(bundle.array(place_array(field)) for field in PlaceMap._fields))
