"""What the ranges' residuals show of walls, on a site that has no survey to have mapped them.

The same wall stays in the way for many metres, so travel does not average its error out.
"""

import math
from typing import Optional

import numpy as np

from edge.constants import MIN_APS
from edge.estimator.parameters import Parameters
from edge.estimator.range_map import Expected, RangeMap, Readings
from edge.estimator.range_residuals import BOUND

_MAX_DEVIATIONS = 4.0  # a larger residual counts as this one
_USUAL_SHORT_SQUARE = 0.5  # half of the residuals are short, by about a deviation
_MAX_DILUTION_M = 5.0  # as with one AP, or with all of them on one bearing


class Walls:
    def __init__(self, parameters: Parameters, range_map: RangeMap) -> None:
        self._parameters, self._map = parameters, range_map
        # Running means of squared residuals, in deviations: of all ranges, and of each AP's excess.
        self._square: Optional[float] = None
        self._excess_squares = np.zeros(range_map.ranges)
        # By channel, the factor on a reading's power. It is low while an AP reads long.
        self.trust = np.ones(len(range_map.quantity), np.float32)
        self._short_square = 0.0  # likewise, of the ranges that read short
        self._mirror_m2: Optional[float] = None  # and of the variance that a mirror image adds
        self.blur_m = 0.0  # the error that all this may have given the fix

    def add(
        self, heard: Readings, new: np.ndarray, at_fix: Expected, place_m: complex, led_m: float
    ) -> None:
        """`new` marks the channels that were read since the last call.

        Odometry has led the fix for `led_m`, past other walls, whose errors cancel.
        """
        given, ranges = self._parameters, slice(self._map.ranges)
        (own,) = heard.powers[ranges].nonzero()
        if not len(own):
            return
        deviation_m = at_fix.deviation[ranges, 0]
        assert heard.lag_m2 is not None
        residuals = heard.values[ranges] - at_fix.mean[ranges, 0]
        residuals /= np.sqrt(deviation_m**2 + heard.lag_m2[ranges])
        residuals = residuals.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        change = np.maximum(residuals, 0) ** 2 - self._excess_squares
        self._excess_squares += given.excess_gain * new[ranges] * change
        self.trust[ranges] = 1 / (1 + given.excess_cost * self._excess_squares)

        square = float(np.mean(residuals[own] ** 2))
        before = square if self._square is None else self._square
        self._square = before + given.wall_gain * (square - before)
        dilution_m = _dilution_m(self._map.ap_m[own] - place_m, deviation_m[own])
        share = given.wall_blur * math.exp(-led_m / given.wall_length_m)
        # No wall shortens a range. That shows a misplaced AP, whose error no travel cancels.
        short_square = float(np.mean(np.minimum(residuals[own], 0) ** 2))
        self._short_square += given.wall_gain * (short_square - self._short_square)
        misplaced = given.misplaced_blur**2 * max(self._short_square - _USUAL_SHORT_SQUARE, 0)
        mirror_m2 = self._mirror_variance_m2(heard, own, deviation_m[own], place_m)
        before = mirror_m2 if self._mirror_m2 is None else self._mirror_m2
        self._mirror_m2 = before + given.excess_gain * (mirror_m2 - before)
        variance_m2 = dilution_m**2 * (share**2 * self._square + misplaced) + self._mirror_m2
        self.blur_m = math.sqrt(variance_m2)

    def _mirror_variance_m2(
        self, heard: Readings, own: np.ndarray, deviation_m: np.ndarray, place_m: complex
    ) -> float:
        """If the APs in reach lie near one line, the fix's image across it may fit as well."""
        if len(own) < MIN_APS:  # the particles still hold every place that fits
            return 0.0
        weight = deviation_m**-2.0 / np.sum(deviation_m**-2.0)
        centre_m = complex(weight.dot(self._map.ap_m[own]))
        axis = np.exp(1j * np.angle(weight.dot((self._map.ap_m[own] - centre_m) ** 2)))
        image_m = centre_m + axis * (place_m - centre_m).conjugate()
        mean, deviation, _ = self._map.expect(np.array([place_m, (place_m + image_m) / 2, image_m]))
        log_ratios = np.maximum(self._map.compare(heard, mean, deviation), -BOUND)
        at_fix, on_line, at_image = heard.powers.dot(log_ratios).tolist()
        if at_image <= on_line:  # it is only the edge of the fix's own cloud
            return 0.0
        chance = (1 + math.tanh((at_image - at_fix) / 2)) / 2
        return float(chance * abs(image_m - place_m) ** 2 / 2)


def _dilution_m(to_aps_m: np.ndarray, deviation_m: np.ndarray) -> float:
    """A position's error along its weakest axis, if each range is off by its deviation."""
    precision, bearings_rad = deviation_m**-2.0, np.angle(to_aps_m)
    weakest = float(precision.sum() - abs(precision.dot(np.exp(2j * bearings_rad)))) / 2
    return 1 / math.sqrt(weakest + _MAX_DILUTION_M**-2)
