"""Scales a network's covariance by its errors on held-out scans."""

import numpy as np

from calibration.evaluation.scores import squared_mahalanobis
from edge.fix import CHI2_95

# With few held-out places their 95th percentile is itself noisy, so the gain is pulled towards
# the network's usual one, as if so many more places had shown that.
_USUAL_GAIN_PLACES = 30


def variance_gain(positions: np.ndarray, truth_m: np.ndarray, places: int, usual: float) -> float:
    """What makes the 95% ellipse hold 95%. `positions` has the columns of a `Position`."""
    if not len(positions):
        return usual
    squared = squared_mahalanobis(positions[:, :2] - truth_m, positions[:, 2:])
    trust = places / (places + _USUAL_GAIN_PLACES)
    return float((np.percentile(squared, 95) / CHI2_95) ** trust * usual ** (1 - trust))
