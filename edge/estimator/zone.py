"""Decides which zone the receiver is in, with hysteresis, so that a border does not flicker."""

import math
from typing import Dict, Optional, Tuple

import numpy as np

from edge.bundle.zones import FloorZones
from edge.estimator.parameters import Parameters

# These points, on a golden-angle spiral, stand for a Gaussian of unit variance.
_POINTS = 48
_RADII = np.sqrt(-2 * np.log((np.arange(_POINTS) + 0.5) / _POINTS))
_SPIRAL = _RADII * np.exp(1j * math.pi * (3 - math.sqrt(5)) * np.arange(_POINTS))
_X, _Y = _SPIRAL.real.copy(), _SPIRAL.imag.copy()
_FAR_TIMES = 2.0  # a zone is ruled out if it holds no point even of a spiral this much wider
_MAX_GAP_S = 5.0  # one estimate counts for at most this long


class ZoneDecision:
    """A cumulative sum (CUSUM) of the log odds against the present zone, over time.

    The sum starts again whenever the position is in that zone. Once it reaches its limit, or
    the belief rules that zone out, the zone becomes the one at the position.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._limit_s = parameters.zone_evidence_s
        self.name: Optional[str] = None
        self._zones: Optional[FloorZones] = None
        self._time_s, self._evidence_s, self._log_odds = -math.inf, 0.0, 0.0

    def add(
        self,
        zones: Optional[FloorZones],
        time_s: float,
        place_m: complex,
        cov_m2: Tuple[float, float, float],
    ) -> None:
        """`zones` belong to the estimate's floor. A new floor changes the zone at once."""
        gap_s, self._time_s = min(max(time_s - self._time_s, 0.0), _MAX_GAP_S), time_s
        here = zones.name_at(place_m) if zones else None
        if zones and zones is self._zones and here != self.name:
            before, now = self._log_odds, _log_odds_against(self.name, zones, place_m, cov_m2)
            self._evidence_s = max(self._evidence_s + gap_s * (before + now) / 2, 0.0)
            self._log_odds = now
            if now < math.inf and self._evidence_s < self._limit_s:
                return
        self.name, self._zones = here, zones
        self._evidence_s = self._log_odds = 0.0


def _log_odds_against(
    name: Optional[str], zones: FloorZones, place_m: complex, cov_m2: Tuple[float, float, float]
) -> float:
    """The log odds of the likeliest other zone against this one. No zone also counts as one."""
    xx_m2, xy_m2, yy_m2 = cov_m2
    x_m = math.sqrt(xx_m2)
    along_m = xy_m2 / x_m if x_m else 0.0
    across_m = math.sqrt(max(yy_m2 - along_m**2, 0.0))
    offsets_m = complex(x_m, along_m) * _X + 1j * across_m * _Y
    counts = _counts(zones, place_m + offsets_m)
    held = counts.pop(name, 0)
    if not held and name not in _counts(zones, place_m + _FAR_TIMES * offsets_m):
        return math.inf
    return math.log((max(counts.values(), default=0) + 1) / (held + 1))


def _counts(zones: FloorZones, places_m: np.ndarray) -> Dict[Optional[str], int]:
    codes = zones.codes_at(places_m).tolist()
    return {zones.names[code]: codes.count(code) for code in set(codes)}
