"""The particles, their random numbers, and arithmetic on weighted positions.

A position is a complex number, x + iy, so that a rotation and a scale are one product.
"""

import math
import random
from typing import Any, NamedTuple, Sequence, Tuple, Union

import numpy as np

# The modes of motion: without odometry, or with it, as precisely as wheels or as loosely as steps.
UNAIDED, WHEELS, STEPS = range(3)

_TABLE_SIZE = 2**15
# RandomState is used because its stream is the same in every release of numpy.
_NORMAL = np.random.RandomState(0).standard_normal(4 * _TABLE_SIZE).view(complex)
_UNIFORM = np.random.RandomState(1).random_sample(2 * _TABLE_SIZE)
_PEAKED = math.sqrt(3) * _UNIFORM * _NORMAL


class Noise:
    """Seeded random numbers. Each draw is a random slice of a fixed table, which is very cheap."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed).random  # one uniform number

    def normal(self, count: int) -> np.ndarray:
        """Complex numbers with a variance of 1 on each axis."""
        return self._slice(_NORMAL, count)

    def peaked(self, count: int) -> np.ndarray:
        """Like `normal`, with the same variance, but with many more values near zero."""
        return self._slice(_PEAKED, count)

    def uniform(self, count: int) -> np.ndarray:
        return self._slice(_UNIFORM, count)

    def choose(self, weight: np.ndarray, count: int) -> np.ndarray:
        """Draws indices by systematic resampling."""
        total = weight.cumsum()
        return total.searchsorted((np.arange(count) + self.random()) * (total[-1] / count))

    def _slice(self, table: np.ndarray, count: int) -> np.ndarray:
        start = int(self.random() * _TABLE_SIZE)
        return table[start : start + count]


class Particles(NamedTuple):
    """Hypotheses about the receiver's state. Each array has one entry per particle."""

    floor: np.ndarray
    place_m: np.ndarray
    velocity_m_s: np.ndarray  # moves the particle while its mode is UNAIDED
    site_from_odometry: np.ndarray  # a rotation and a scale
    mode: np.ndarray
    arm_m: np.ndarray  # from the odometry's origin to the antenna: ahead + i left

    def take(self, index: Union[np.ndarray, slice]) -> "Particles":
        return Particles(*[field[index] for field in self])

    def join(self, other: "Particles") -> "Particles":
        return Particles(*map(np.concatenate, zip(self, other)))

    def jitter(self, index: np.ndarray, share: float, noise: Noise) -> None:
        """Adds noise to the place, rotation, scale and arm of these particles, in place."""
        scale = abs(self.site_from_odometry[index])
        rotation = self.site_from_odometry[index] / scale
        vectors = np.array([self.place_m[index], rotation, self.arm_m[index]])
        rows = jittered([*vectors.real, *vectors.imag, scale], share, noise)
        real, imaginary, scale = rows[:3], rows[3:6], rows[6]
        self.place_m[index], rotation, self.arm_m[index] = real + 1j * imaginary
        self.site_from_odometry[index] = rotation * (scale / abs(rotation))


def jittered(variables: Sequence[np.ndarray], share: float, noise: Noise) -> np.ndarray:
    """Moves resampled copies apart, and keeps their mean and covariance (Liu and West)."""
    cloud = np.array(variables)
    mean = cloud.mean(axis=1, keepdims=True)
    cloud -= mean
    lower = np.linalg.cholesky(cloud.dot(cloud.T) / cloud.shape[1] + 1e-12 * np.eye(len(cloud)))
    shifts = lower.dot(np.array([noise.normal(cloud.shape[1]).real for _ in variables]))
    shifts -= shifts.mean(axis=1, keepdims=True)
    return mean + math.sqrt(1 - share**2) * cloud + share * shifts


def normalised(log_weight: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, from their logarithms."""
    weight = np.exp(log_weight - log_weight.max(), dtype=float)
    return weight / weight.sum()


def as_complex(xy: Any) -> np.ndarray:
    xy = np.asarray(xy, float)
    return xy[..., 0] + 1j * xy[..., 1]


def safe_dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`dot` without BLAS, which crashes on a large matrix times a vector in the emulated Nano."""
    return np.einsum("...j,jk->...k" if right.ndim == 2 else "...j,j->...", left, right)


def squared(vectors: np.ndarray) -> np.ndarray:
    """The squared length of each complex number."""
    return (vectors * vectors.conj()).real


def covariance_m2(weight: np.ndarray, offsets_m: np.ndarray) -> Tuple[float, float, float]:
    """The xx, xy and yy moments about zero. The weights must sum to 1."""
    size_m2 = float(weight.dot(squared(offsets_m)))  # xx + yy
    shape_m2 = complex(weight.dot(offsets_m * offsets_m))  # xx - yy + 2i xy
    return (size_m2 + shape_m2.real) / 2, shape_m2.imag / 2, (size_m2 - shape_m2.real) / 2
