"""What a sensor model makes of one scan, and the arithmetic that the models share."""

import abc
import math
from typing import AbstractSet, Mapping, NamedTuple, Optional, Tuple, Union

import numpy as np

from edge.constants import MIN_APS
from edge.estimator.particles import Noise

DEGREES = 3.0  # of freedom, of Student's t

Suspect = Tuple[int, ...]  # a physical AP whose readings are wild, or two that have changed places


class Travel(NamedTuple):
    """How far the receiver has come."""

    at_most_m: float = 0.0
    probable_m: float = 0.0
    led_m: float = 0.0  # by odometry, since that was last doubted


class Draw(NamedTuple):
    """Places that a sensor proposes."""

    floor: np.ndarray
    place_m: np.ndarray
    log_density: Union[np.ndarray, float] = 0.0  # of the proposal there, less any constant


class LogLikelihood(NamedTuple):
    """At each place."""

    new: np.ndarray  # of what this scan adds to the earlier ones
    recent: Optional[np.ndarray] = None  # of the last few seconds' readings, by themselves
    # Those with the sensor's own prior. None if that is just what it proposes from.
    posterior: Optional[np.ndarray] = None


class Offset(NamedTuple):
    """What one place shows of a device's offset, in metres or dB, beyond what is applied."""

    mean: float
    variance: float
    checked: bool = True  # false with only three ranges, where one faulty AP looks the same


class Residuals(NamedTuple):
    """How the readings differ from what a map expects at the fix."""

    misfits: Mapping[Suspect, float]  # the log ratio for each fault that these readings can show
    fit: float  # below zero, the readings together are likelier to be from elsewhere
    offsets: Tuple[Optional[Offset], Optional[Offset]]  # of ranges, and of levels
    visit_m: float  # so far away, the residuals are another place's
    novelty: float = 1.0  # as the evidence's
    ranges_m: Mapping[int, float] = {}  # by channel, as they were read


class Evidence(abc.ABC):
    """One scan, as one sensor model sees it."""

    seen_s: float  # when its readings were taken
    aps: AbstractSet[int]  # the physical APs of its recent readings
    scans_s: AbstractSet[float]  # the times of the scans that they came in, if it judges floors
    lead_s = 0.0  # they are those of where a walker will be this much later
    only_floor: Optional[int] = None  # if set, it says nothing of the other floors
    has_places = True  # or else it tells only the floor
    jump_cost: float
    blur_m: float  # the error of position that its readings cannot reveal
    misfit_blur_m: float  # and more of it, where they fit badly

    @property
    def novelty(self) -> float:
        """The share of its recent readings that the last check did not have."""
        return 1.0

    def looks_wild(self, at: int) -> bool:
        """Whether a new reading is likelier wild than sound, at that place of the last weighing."""
        return False

    def skip_residuals(self) -> None:  # noqa: B027
        """The next residuals leave out the readings so far."""

    def unmapped_m(self, floor: np.ndarray, place_m: np.ndarray) -> np.ndarray:
        """How far the odometry may have led the receiver beyond where this sensor can follow."""
        return np.zeros(len(floor))

    @abc.abstractmethod
    def propose(self, count: int, noise: Noise) -> Draw:
        """Places where the receiver may be, whatever is believed so far."""

    @abc.abstractmethod
    def weigh(self, floor: np.ndarray, place_m: np.ndarray, recent: bool) -> LogLikelihood:
        """Without `recent`, only the first field is needed."""

    @abc.abstractmethod
    def residuals(self, place_m: complex) -> Optional[Residuals]:
        """At the fix."""


class Tempering:
    """Readings at one place share most of their error, so repeating them must add little.

    Each AP has a store of evidence. A reading spends a share of it, and travel fills it again.
    """

    def __init__(self, aps: int, power: float, spend: float, length_m: float) -> None:
        self._power, self._spend, self._length_m = power, spend, length_m
        self._spent, self._read_at_m = np.zeros(aps), np.zeros(aps)

    def powers(self, aps: np.ndarray, moved_m: float) -> np.ndarray:
        """To which these readings' likelihoods are raised, once the receiver has come so far."""
        left = 1 - self._spent[aps] * np.exp((self._read_at_m[aps] - moved_m) / self._length_m)
        self._spent[aps], self._read_at_m[aps] = 1 - (1 - self._spend) * left, moved_m
        return self._power * left


def ignorable(heard: AbstractSet[int], faulty: AbstractSet[int]) -> AbstractSet[int]:
    """The faulty APs, unless too few would be left: doubtful ones are then better than none."""
    return faulty if faulty and len(heard - faulty) >= MIN_APS else frozenset()


def student_log_density(squared_distance: np.ndarray) -> np.ndarray:
    """In two dimensions and at unit scale."""
    return -(DEGREES / 2 + 1) * np.log1p(squared_distance / DEGREES) - math.log(math.tau)


def student_noise(count: int, noise: Noise) -> np.ndarray:
    """Complex draws from that density."""
    radius = np.sqrt(DEGREES * (noise.uniform(count) ** (-2 / DEGREES) - 1))
    direction = noise.normal(count)
    return direction * (radius / abs(direction))
