"""Allows for walls on a site that has no survey, and so no map of them, from the ranges' residuals.

The same wall stays in the way for many metres, so travel does not average its error out.
"""

import math
from typing import Optional

import numpy as np

from edge.constants import MIN_APS
from edge.estimator.parameters import Parameters
from edge.estimator.range_map import Expected, RangeMap, Readings
from edge.estimator.range_residuals import MAX_READING_COST

_MAX_DEVIATIONS = 4.0  # residuals are clipped to this
_USUAL_SHORT_SQUARE = 0.5  # without a fault, half of the residuals are short by a deviation
_MAX_DILUTION_M = 5.0  # is reached with one AP, or with all APs on one bearing


class Walls:
    """Lowers the power of APs that read long, and says how much the fix should be blurred."""

    def __init__(self, parameters: Parameters, range_map: RangeMap) -> None:
        self._parameters, self._map = parameters, range_map
        self.trust = np.ones(len(range_map.quantity), np.float32)  # scales each channel's power
        self.blur_m = 0.0
        # These are running means of squared residuals, in deviations.
        self._square: Optional[float] = None  # of all ranges
        self._short_square = 0.0  # of the ranges that read short
        self._long_squares = np.zeros(range_map.ranges)  # of each AP's ranges that read long
        self._mirror_m2: Optional[float] = None  # a running mean of `_mirror_variance_m2`

    def add(
        self,
        heard: Readings,
        is_new: np.ndarray,
        at_fix: Expected,
        place_m: complex,
        by_odometry_m: float,
    ) -> None:
        """Takes one check's readings. `is_new` marks the channels read since the last call."""
        parameters, ranges = self._parameters, slice(self._map.ranges)
        (ranged,) = heard.powers[ranges].nonzero()
        if not len(ranged):
            return
        assert heard.lag_m2 is not None
        deviation_m = at_fix.deviation[ranges, 0]
        residuals = heard.values[ranges] - at_fix.mean[ranges, 0]
        residuals /= np.sqrt(deviation_m**2 + heard.lag_m2[ranges])
        residuals = residuals.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        change = np.maximum(residuals, 0) ** 2 - self._long_squares
        self._long_squares += parameters.long_range_gain * is_new[ranges] * change
        self.trust[ranges] = 1 / (1 + parameters.long_range_discount * self._long_squares)

        residuals, deviation_m = residuals[ranged], deviation_m[ranged]
        square = float(np.mean(residuals**2))
        short_square = float(np.mean(np.minimum(residuals, 0) ** 2))
        mirror_m2 = self._mirror_variance_m2(heard, self._map.ap_m[ranged], deviation_m, place_m)
        self._square = _running_mean(self._square, square, parameters.wall_gain)
        self._short_square = _running_mean(self._short_square, short_square, parameters.wall_gain)
        self._mirror_m2 = _running_mean(self._mirror_m2, mirror_m2, parameters.long_range_gain)

        # Odometry carries the fix past other walls, whose errors cancel.
        share = parameters.wall_blur * math.exp(-by_odometry_m / parameters.wall_length_m)
        # No wall shortens a range. That shows a misplaced AP, whose error no travel cancels.
        misplaced = parameters.short_range_blur**2 * max(
            self._short_square - _USUAL_SHORT_SQUARE, 0
        )
        dilution_m = _dilution_m(self._map.ap_m[ranged] - place_m, deviation_m)
        variance_m2 = dilution_m**2 * (share**2 * self._square + misplaced) + self._mirror_m2
        self.blur_m = math.sqrt(variance_m2)

    def _mirror_variance_m2(
        self, heard: Readings, aps_m: np.ndarray, deviation_m: np.ndarray, place_m: complex
    ) -> float:
        """If the APs in reach lie near one line, the fix's mirror image may fit as well."""
        if len(aps_m) < MIN_APS:  # the particles still hold every place that fits
            return 0.0
        weight = deviation_m**-2.0 / np.sum(deviation_m**-2.0)
        centre_m = complex(weight.dot(aps_m))
        axis = np.exp(1j * np.angle(weight.dot((aps_m - centre_m) ** 2)))
        image_m = centre_m + axis * (place_m - centre_m).conjugate()
        mean, deviation, _ = self._map.expect(np.array([place_m, (place_m + image_m) / 2, image_m]))
        log_ratios = np.maximum(self._map.compare(heard, mean, deviation), -MAX_READING_COST)
        at_fix, on_line, at_image = heard.powers.dot(log_ratios).tolist()
        if at_image <= on_line:  # the mirror image is too near the fix to be another solution
            return 0.0
        chance = (1 + math.tanh((at_image - at_fix) / 2)) / 2
        return float(chance * abs(image_m - place_m) ** 2 / 2)


def _running_mean(mean: Optional[float], value: float, gain: float) -> float:
    return value if mean is None else mean + gain * (value - mean)


def _dilution_m(to_aps_m: np.ndarray, deviation_m: np.ndarray) -> float:
    """A position's error along its weakest axis, if each range is off by its deviation."""
    precision, bearings_rad = deviation_m**-2.0, np.angle(to_aps_m)
    weakest = float(precision.sum() - abs(precision.dot(np.exp(2j * bearings_rad)))) / 2
    return 1 / math.sqrt(weakest + _MAX_DILUTION_M**-2)
