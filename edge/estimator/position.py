"""A position with its covariance, and the arithmetic that measurement models share."""

import math
from typing import NamedTuple, Sequence, Tuple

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
    peak = log_chance.item(log_chance.argmax())  # `max` has far more overhead
    chance = np.exp(log_chance - peak, dtype=float)
    total = float(chance.sum())
    chance /= total
    return chance, peak + math.log(total)


def softmax(log_chance: np.ndarray) -> np.ndarray:
    return posterior(log_chance)[0]


def moments(chance: np.ndarray, xy_m: np.ndarray, blur_m2: float, gain: float = 1.0) -> Position:
    """Of a distribution over points, each of which stands for an area of variance `blur_m2`."""
    mean_m = chance.dot(xy_m)
    offsets_m = xy_m - mean_m
    (xx_m2, xy_m2), (_, yy_m2) = (chance * offsets_m.T).dot(offsets_m).tolist()
    x_m, y_m = mean_m.tolist()
    return Position(x_m, y_m, gain * (xx_m2 + blur_m2), gain * xy_m2, gain * (yy_m2 + blur_m2))


def blend(one: Sequence[float], other: Sequence[float], share: float) -> Position:
    """The mixture of two positions, with that share of `other`. It is wide where they disagree."""
    x_m, y_m, xx_m2, xy_m2, yy_m2 = one
    other_x_m, other_y_m, other_xx_m2, other_xy_m2, other_yy_m2 = other
    dx_m, dy_m, rest = other_x_m - x_m, other_y_m - y_m, 1 - share
    return Position(
        x_m + share * dx_m,
        y_m + share * dy_m,
        rest * xx_m2 + share * (other_xx_m2 + rest * dx_m * dx_m),
        rest * xy_m2 + share * (other_xy_m2 + rest * dx_m * dy_m),
        rest * yy_m2 + share * (other_yy_m2 + rest * dy_m * dy_m),
    )
