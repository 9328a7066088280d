"""Held-out survey places: which they are, and what a network's errors on them say."""

from dataclasses import dataclass

import numpy as np

from calibration.evaluation import CHI2_95, squared_mahalanobis

HELD_OUT_SHARE = 0.2
# With few held-out places their 95th percentile is itself noisy, so the gain is pulled towards
# this, as if so many more places had shown it.
_USUAL_GAIN, _USUAL_GAIN_PLACES = 1.6, 15


@dataclass(frozen=True)
class Validation:
    places: int
    rmse_m: float
    mean_m: float
    variance_gain: float  # makes the 95% ellipse hold 95% of the held-out fixes


def hold_out(place: np.ndarray, floor: np.ndarray, seed: int) -> np.ndarray:
    """A mask over rows that takes whole places: rows of one place share most of their error."""
    rng, held = np.random.default_rng(seed), []
    for one in np.unique(floor):
        places = np.unique(place[floor == one])
        held += rng.choice(places, round(HELD_OUT_SHARE * len(places)), replace=False).tolist()
    return np.isin(place, held)


def validate(offset_m: np.ndarray, cov_m2: np.ndarray, places: int) -> Validation:
    error_m = np.linalg.norm(offset_m, axis=1)
    measured = np.percentile(squared_mahalanobis(offset_m, cov_m2), 95) / CHI2_95
    trust = places / (places + _USUAL_GAIN_PLACES)
    gain = max(float(measured**trust * _USUAL_GAIN ** (1 - trust)), 1.0)
    return Validation(places, float(np.sqrt(np.mean(error_m**2))), float(error_m.mean()), gain)
