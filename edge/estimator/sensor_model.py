"""The interface between the filter and a sensor model, and the arithmetic that models share."""

import abc
import math
from typing import AbstractSet, Mapping, NamedTuple, Optional, Tuple, Union

import numpy as np

from edge.constants import MIN_APS
from edge.estimator.particles import Noise

STUDENT_DEGREES = 3.0  # the degrees of freedom of Student's t

Suspect = Tuple[int, ...]  # one physical AP that may be faulty, or two that may be swapped


class Travel(NamedTuple):
    """How far the receiver has travelled since the filter started."""

    at_most_m: float = 0.0
    probable_m: float = 0.0
    by_odometry_m: float = 0.0  # returns to 0 whenever the odometry is not trusted


class Proposal(NamedTuple):
    """Places that a sensor model has drawn from its readings."""

    floor: np.ndarray
    place_m: np.ndarray
    log_density: Union[np.ndarray, float] = 0.0  # of drawing each place, up to a constant


class LogLikelihood(NamedTuple):
    """A sensor model's log likelihoods, with one entry per place."""

    new: np.ndarray  # what this scan adds to the earlier ones
    recent: Optional[np.ndarray] = None  # all readings of the last few seconds, for a jump's odds
    # `recent` with the model's own prior, to weigh a proposal. None if proposals need no weights.
    posterior: Optional[np.ndarray] = None


class Offset(NamedTuple):
    """A device's offset as measured at one place, in metres or dB."""

    mean: float
    variance: float
    checked: bool = True  # false with only three ranges, where one faulty AP looks the same


class MeasuredOffsets(NamedTuple):
    """Both of a device's offsets. Either is None if the readings do not show it."""

    ranges: Optional[Offset] = None
    levels: Optional[Offset] = None


class Residuals(NamedTuple):
    """How the readings differ from what a map expects at the fix."""

    misfits: Mapping[Suspect, float]  # the log likelihood ratio of each possible fault
    fit: float  # of all readings together; below 0, they are probably from outside the survey
    offsets: MeasuredOffsets  # beyond those that were already subtracted from the readings
    visit_m: float  # residuals this far apart are independent
    novelty: float = 1.0  # see `SensorModel.novelty`
    ranges_m: Mapping[int, float] = {}  # the raw ranges, by channel


class SensorModel(abc.ABC):
    """The likelihood of one kind of reading. Its members describe the last scan that it took."""

    seen_s: float  # when the readings were taken
    aps: AbstractSet[int]  # the physical APs of the recent readings
    scans_s: AbstractSet[float]  # the times of their scans; needed only if it compares floors
    lead_s = 0.0  # the map places a reading where a walker will be this much later
    only_floor: Optional[int] = None  # if set, the model says nothing about the other floors
    has_places = True  # if false, the model tells only the floor
    jump_cost: float  # a new place must fit better by this before a jump gains odds
    blur_m: float  # the error of position that the readings cannot reveal
    misfit_blur_m: float  # is added to `blur_m` where the readings fit badly

    @abc.abstractmethod
    def propose(self, count: int, noise: Noise) -> Proposal:
        """Draws places from the readings alone, for the start and after a jump."""

    @abc.abstractmethod
    def weigh(self, floor: np.ndarray, place_m: np.ndarray, recent: bool) -> LogLikelihood:
        """Scores these places. Unless `recent` is true, the caller needs only `new`."""

    @abc.abstractmethod
    def residuals(self, place_m: complex) -> Optional[Residuals]:
        """Compares the readings with the map at the fix."""

    @property
    def novelty(self) -> float:
        """The share of the recent readings that came after the last call of `residuals`."""
        return 1.0

    def has_outlier(self, at: int) -> bool:
        """Whether a new reading is probably an outlier, at that place of the last `weigh`."""
        return False

    def skip_residuals(self) -> None:  # noqa: B027
        """Leaves the readings so far out of the next residuals."""

    def unmapped_m(self, floor: np.ndarray, place_m: np.ndarray) -> np.ndarray:
        """How far the odometry has taken each place beyond what this model's map covers."""
        return np.zeros(len(floor))


class Tempering:
    """Lowers the power of repeated readings, since those at one place share most of their error.

    Each reading uses up the share `discount` of its AP's remaining power. Travel restores the
    power, over the correlation length `length_m`.
    """

    def __init__(self, aps: int, power: float, discount: float, length_m: float) -> None:
        self._power, self._discount, self._length_m = power, discount, length_m
        self._used, self._read_at_m = np.zeros(aps), np.zeros(aps)

    def take_powers(self, aps: np.ndarray, travel_m: float) -> np.ndarray:
        """Records a reading of each of these APs, and returns the powers of their likelihoods."""
        left = 1 - self._used[aps] * np.exp((self._read_at_m[aps] - travel_m) / self._length_m)
        self._used[aps] = 1 - (1 - self._discount) * left
        self._read_at_m[aps] = travel_m
        return self._power * left


def aps_to_ignore(heard: AbstractSet[int], faulty: AbstractSet[int]) -> AbstractSet[int]:
    """The faulty APs, unless too few others were heard to place the receiver without them."""
    return faulty if faulty and len(heard - faulty) >= MIN_APS else frozenset()


def student_log_density(squared_distance: np.ndarray) -> np.ndarray:
    """The log density of Student's t in two dimensions, at unit scale."""
    log_tail = np.log1p(squared_distance / STUDENT_DEGREES)
    return -(STUDENT_DEGREES / 2 + 1) * log_tail - math.log(math.tau)


def student_noise(count: int, noise: Noise) -> np.ndarray:
    """Draws complex numbers from `student_log_density`."""
    radius = np.sqrt(STUDENT_DEGREES * (noise.uniform(count) ** (-2 / STUDENT_DEGREES) - 1))
    direction = noise.normal(count)
    return direction * (radius / abs(direction))
