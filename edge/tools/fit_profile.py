"""Fits a device's offsets from readings taken at known places."""

import collections
from typing import DefaultDict, Dict, Iterable, List, NamedTuple, Optional, Tuple

import numpy as np

from edge.bundle.archive import Bundle
from edge.bundle.grid_map import read_grid_map
from edge.bundle.survey_sample import READINGS, SCANS
from edge.errors import InputError
from edge.estimator.profile import Profile
from edge.report_text import SEE_INFO, shortened
from edge.scan import RANGE, RSS, SANE, Reading, ap_key
from edge.site import Floor, Place, ap_index

_SPOT_M = 0.5
_MIN_COMPARISONS = 4
_OUTLIER_DEVIATIONS = 4.0
# Without a floor's map, RSS is compared with survey scans this near and this loud. A fainter AP
# is only heard when it fades up, which would hide part of the offset.
_NEAR_M, _LOUD_DBM, _SCAN_DEVIATION_DB = 3.0, -78.0, 5.0

Key = Tuple[int, float, float, int, str]  # floor, x, y, AP, quantity


class Offset(NamedTuple):
    value: float
    deviation: float
    comparisons: int


class Calibration(NamedTuple):
    range_m: Optional[Offset]  # None if too little was heard
    rss_db: Optional[Offset]

    @property
    def profile(self) -> Profile:
        return Profile(*(round(offset.value, 3) if offset else 0.0 for offset in self))


def calibrate(
    bundle: Bundle, labelled: Iterable[Tuple[Place, Reading]], source: str
) -> Calibration:
    reference = _Reference(bundle)
    differences: DefaultDict[str, List[Tuple[float, float]]] = collections.defaultdict(list)
    for key, values in _by_spot(bundle, labelled, source).items():
        expected = reference.expect(key)
        if expected:
            differences[key[-1]].append((float(np.median(values)) - expected[0], expected[1]))
    result = Calibration(_robust_mean(differences[RANGE]), _robust_mean(differences[RSS]))
    if not any(result):
        raise InputError(f"{source}: too few readings of this site's APs inside the surveyed area")
    return result


def _by_spot(
    bundle: Bundle, labelled: Iterable[Tuple[Place, Reading]], source: str
) -> DefaultDict[Key, List[float]]:
    index = ap_index(bundle.aps)
    first_m: Dict[Tuple[int, int, int], Tuple[float, float]] = {}
    values: DefaultDict[Key, List[float]] = collections.defaultdict(list)
    for place, reading in labelled:
        assert place.x_m is not None and place.y_m is not None
        label = Floor(place.building, place.floor)
        floor = bundle.find_floor(label)
        if floor is None:
            floors = shortened(bundle.floors, SEE_INFO, "; ")
            raise InputError(f"{source}: '{label}' is not one of the bundle's floors: {floors}")
        spot = (floor, round(place.x_m / _SPOT_M), round(place.y_m / _SPOT_M))
        x_m, y_m = first_m.setdefault(spot, (place.x_m, place.y_m))
        ap = index.get(ap_key(reading.bssid))
        for quantity, (low, high) in SANE.items():
            value = getattr(reading, quantity)
            if ap is not None and value is not None and low < value < high:
                values[floor, x_m, y_m, ap, quantity].append(value)
    return values


class _Reference:
    """What the survey's device would have read."""

    def __init__(self, bundle: Bundle) -> None:
        self._maps = {
            spec.floor: (spec, read_grid_map(bundle, name)) for name, spec in bundle.gtcns.items()
        }
        readings = bundle.array(READINGS)
        self._places = bundle.array(SCANS)[readings[:, 0].astype(int), 3:]
        self._aps, self._rss_dbm = readings[:, 1], readings[:, 2]

    def expect(self, key: Key) -> Optional[Tuple[float, float]]:
        """Its mean and deviation."""
        floor, x_m, y_m, ap, name = key
        if floor in self._maps:
            spec, grid_map = self._maps[floor]
            for row, quantity in enumerate(spec.quantities):
                if quantity.name == name and ap in spec.aps:
                    at = row * len(spec.aps) + spec.aps.index(ap), grid_map.cells_at(x_m, y_m)
                    mean = grid_map.mean[at] * quantity.spread + quantity.centre
                    deviation = grid_map.deviation[at] * quantity.spread
                    return (
                        (float(mean[0]), float(deviation[0])) if np.isfinite(mean).any() else None
                    )
        rows = np.flatnonzero((self._aps == ap) & (self._places[:, 0] == floor))
        levels_dbm = self._rss_dbm[
            rows[np.hypot(*(self._places[rows, 1:] - (x_m, y_m)).T) < _NEAR_M]
        ]
        if name == RSS and len(levels_dbm) and levels_dbm.mean() > _LOUD_DBM:
            return float(levels_dbm.mean()), _SCAN_DEVIATION_DB
        return None


def _robust_mean(differences: List[Tuple[float, float]]) -> Optional[Offset]:
    if len(differences) < _MIN_COMPARISONS:
        return None
    values, deviations = np.array(differences).T
    errors = np.abs(values - np.median(values)) / deviations
    weights = (errors <= max(_OUTLIER_DEVIATIONS, np.median(errors))) / deviations**2
    return Offset(float(weights.dot(values) / weights.sum()), weights.sum() ** -0.5, len(values))
