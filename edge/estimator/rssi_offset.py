"""Learns this device's RSS offset from the survey places that its scans resemble.

Scans at one spot share that spot's own error, so each spot counts once. Just outside the area,
faint signals look like an offset too, so the spots must be spread over it.
"""

import collections
import statistics
from typing import Optional, Tuple

import numpy as np

from edge.bundle.fingerprint_map import PlaceMap
from edge.estimator.offsets import MAX_OFFSET

_SPOT_M = 3.0
_SPOTS, _SPOTS_TO_TRUST = 30, 5
_RADIUS_SHARE, _MAX_RADIUS_M = 0.5, 8.0
_MIN_DB = 3.0  # less may be the places' own error


def _radius_m(xy_m: np.ndarray) -> float:
    return float(np.sqrt(xy_m.var(axis=0).sum()))


class RssiOffset:
    def __init__(self, places: PlaceMap) -> None:
        self._xy_m = xy_m = np.nan_to_num(places.xy_m)
        self._spot_of = np.arange(len(xy_m))
        if not np.isnan(places.xy_m).any():
            spots = np.column_stack([places.floor, xy_m // _SPOT_M])
            self._spot_of = np.unique(spots, axis=0, return_inverse=True)[1].ravel()
        self._needed_spots = min(_SPOTS_TO_TRUST, self._spot_of.max() // 2 + 1)
        self._needed_m = min(_RADIUS_SHARE * _radius_m(xy_m), _MAX_RADIUS_M)
        self.forget()

    def forget(self) -> None:
        self._seen: collections.OrderedDict[int, Tuple[int, float]] = collections.OrderedDict()
        self._median_db: Optional[float] = None

    def observe(self, place: int, offset_db: float) -> None:
        """`offset_db` is of the raw levels, against the survey's at that place."""
        seen, spot = self._seen, int(self._spot_of[place])
        seen[spot] = place, offset_db
        seen.move_to_end(spot)
        if len(seen) > _SPOTS:
            seen.popitem(last=False)
        places, offsets_db = zip(*seen.values())
        if self._median_db is not None or (
            len(seen) >= self._needed_spots
            and _radius_m(self._xy_m[list(places)]) >= self._needed_m
        ):
            self._median_db = statistics.median(offsets_db)

    def beyond_db(self, known_db: float) -> float:
        """What must be subtracted besides the offset that is known already."""
        shift_db = 0.0 if self._median_db is None else self._median_db - known_db
        return shift_db if _MIN_DB < abs(shift_db) < MAX_OFFSET[1] else 0.0
