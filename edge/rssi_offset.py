"""Learns this device's RSS offset from the survey places that its scans resemble.

Scans at one spot share that spot's own error, so each spot counts once.
"""

import collections
import statistics
from typing import Hashable, Optional

_SPOTS, _SPOTS_TO_TRUST = 30, 5
# Below the first, it may be the places' own error. Past the second, it is no device's doing but
# another floor's, and learning it would hide that from the audit.
_MIN_DB, _MAX_DB = 3.0, 12.0


class RssiOffset:
    def __init__(self) -> None:
        self._spots: "collections.OrderedDict[Hashable, float]" = collections.OrderedDict()
        self._median_db: Optional[float] = None

    def observe(self, spot: Hashable, offset_db: float) -> None:
        """`offset_db` is of the raw levels, against the survey's."""
        self._spots[spot] = offset_db
        self._spots.move_to_end(spot)
        if len(self._spots) > _SPOTS:
            self._spots.popitem(last=False)
        if len(self._spots) >= _SPOTS_TO_TRUST:
            self._median_db = statistics.median(self._spots.values())

    def beyond_db(self, known_db: float) -> float:
        """What must be subtracted besides the offset that is known already."""
        shift_db = 0.0 if self._median_db is None else self._median_db - known_db
        return shift_db if _MIN_DB < abs(shift_db) < _MAX_DB else 0.0
