"""A position with its covariance, and the arithmetic that measurement models share."""

import math
from typing import NamedTuple, Tuple

import numpy as np


class Position(NamedTuple):
    """In the frame of one floor."""

    x_m: float
    y_m: float
    xx_m2: float
    xy_m2: float
    yy_m2: float


def posterior(log_chance: np.ndarray) -> Tuple[np.ndarray, float]:
    """Chances that sum to 1, and the logarithm of what they summed to."""
    peak = float(log_chance.max())
    chance = np.exp(log_chance - peak, dtype=float)
    total = chance.sum()
    return chance / total, peak + math.log(total)


def softmax(log_chance: np.ndarray) -> np.ndarray:
    return posterior(log_chance)[0]


def moments(chance: np.ndarray, xy_m: np.ndarray, blur_m2: float, gain: float = 1.0) -> Position:
    """Of a distribution over points, each of which stands for an area of variance `blur_m2`."""
    mean_m = chance.dot(xy_m)
    offsets_m = xy_m - mean_m
    (xx_m2, xy_m2), (_, yy_m2) = (chance * offsets_m.T).dot(offsets_m).tolist()
    x_m, y_m = mean_m.tolist()
    return Position(x_m, y_m, gain * (xx_m2 + blur_m2), gain * xy_m2, gain * (yy_m2 + blur_m2))


def blend(one: Position, other: Position, share: float) -> Position:
    """The mixture with that share of `other`. It is wide where the two disagree."""
    dx_m, dy_m, rest = other.x_m - one.x_m, other.y_m - one.y_m, 1 - share
    return Position(
        one.x_m + share * dx_m,
        one.y_m + share * dy_m,
        rest * one.xx_m2 + share * (other.xx_m2 + rest * dx_m * dx_m),
        rest * one.xy_m2 + share * (other.xy_m2 + rest * dx_m * dy_m),
        rest * one.yy_m2 + share * (other.yy_m2 + rest * dy_m * dy_m),
    )
