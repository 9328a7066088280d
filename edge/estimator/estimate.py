"""Reads a floor, a position and their uncertainty from weighted particles."""

import math
from typing import NamedTuple, Optional, Tuple

import numpy as np

from edge.estimator.particles import covariance_m2, squared

_MEDIAN_ITERATIONS = 2
_MEDIAN_SOFTNESS = 0.3  # as a share of the distance that `ok` promises


class Angle(NamedTuple):
    """A circular mean and its variance."""

    mean_rad: float
    variance_rad2: float


class Estimate(NamedTuple):
    """Where the filter places the receiver, and how sure it is."""

    floor: int
    floor_probability: float
    place_m: complex
    cov_m2: Tuple[float, float, float]
    probability: float  # of being on that floor, and within the distance that `ok` promises
    rotation: Optional[Angle] = None  # of the odometry's frame on the floor, while it is trusted
    blur_m2: float = 0.0  # the variance that `cov_m2` adds to the particles', on each axis
    margin_m: float = 0.0  # the deviation that `probability` adds to the particles'


class Cluster:
    """The particles of one floor, as offsets from their centre."""

    def __init__(
        self,
        floor: int,
        floor_probability: float,
        weight: np.ndarray,
        places_m: np.ndarray,
        within_m: float,
    ) -> None:
        """`weight` sums to 1 on that floor and is 0 on the others. `ok` promises `within_m`."""
        self.floor, self.floor_probability = floor, floor_probability
        self.weight, self.within_m = weight, within_m
        self.centre_m = _centre_m(weight, places_m, _MEDIAN_SOFTNESS * within_m)
        self.offsets_m = places_m - self.centre_m

    def estimate(
        self, blur_m2: float, margin_m: float, errors: np.ndarray, rotation: Optional[Angle] = None
    ) -> Estimate:
        """`errors` holds a complex standard normal number for each particle."""
        xx_m2, xy_m2, yy_m2 = covariance_m2(self.weight, self.offsets_m)
        within = squared(self.offsets_m + margin_m * errors) <= self.within_m**2
        return Estimate(
            self.floor,
            self.floor_probability,
            self.centre_m,
            (xx_m2 + blur_m2, xy_m2, yy_m2 + blur_m2),
            self.floor_probability * float(self.weight.dot(within)),
            rotation,
            blur_m2,
            margin_m,
        )


def likeliest_floor(weight_by_floor: np.ndarray) -> Tuple[int, float]:
    """The floor and its probability."""
    floor = int(weight_by_floor.argmax())
    return floor, weight_by_floor.item(floor) / sum(weight_by_floor.tolist())


def mean_angle(weight: np.ndarray, vectors: np.ndarray) -> Angle:
    mean = complex(weight.dot(vectors / abs(vectors))) / (float(weight.sum()) or 1.0)
    length = min(max(abs(mean), 1e-9), 1 - 1e-9)
    return Angle(math.atan2(mean.imag, mean.real), -2 * math.log(length))


def _centre_m(weight: np.ndarray, places_m: np.ndarray, softness_m: float) -> complex:
    """The mean, if the particles spread well under `softness_m`.

    Otherwise it moves towards their geometric median, which a distant second mode does not drag.
    """
    centre_m = complex(weight.dot(places_m))
    for _ in range(_MEDIAN_ITERATIONS):
        apart_m2 = squared(places_m - centre_m)
        if weight.dot(apart_m2) < softness_m**2 / 2:
            break
        pull = weight / np.sqrt(apart_m2 + softness_m**2)
        centre_m = complex(pull.dot(places_m) / pull.sum())
    return centre_m
