"""Held-out survey places: which they are, and what a network's errors on them say."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibration.evaluation.scores import squared_mahalanobis
from edge.fix import CHI2_95

HELD_OUT_SHARE = 0.2
# With few held-out places their 95th percentile is itself noisy, so the gain is pulled towards
# the network's usual one, as if so many more places had shown that. It never goes below the usual
# one: a few lucky places must not make the fixes overconfident.
_USUAL_GAIN_PLACES = 30
_FIX_COLUMNS = ["fix_x_m", "fix_y_m", "xx_m2", "xy_m2", "yy_m2"]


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


def held_out_rows(
    floor: np.ndarray, xy_m: np.ndarray, fix_floor: np.ndarray, positions: np.ndarray
) -> pd.DataFrame:
    """The truth and the network's answer. `positions` has the columns of `edge.fix.Position`."""
    answer = {"fix_floor": fix_floor, **dict(zip(_FIX_COLUMNS, positions.T, strict=True))}
    return pd.DataFrame({"floor": floor, "x_m": xy_m[:, 0], "y_m": xy_m[:, 1], **answer})


def validate(rows: pd.DataFrame, places: int, usual_gain: float) -> Validation:
    fix_m, cov_m2 = np.hsplit(rows[_FIX_COLUMNS].to_numpy(), [2])
    offset_m = fix_m - rows[["x_m", "y_m"]].to_numpy()
    error_m = np.linalg.norm(offset_m, axis=1)
    measured = np.percentile(squared_mahalanobis(offset_m, cov_m2), 95) / CHI2_95
    trust = places / (places + _USUAL_GAIN_PLACES)
    gain = max(float(measured**trust * usual_gain ** (1 - trust)), usual_gain)
    return Validation(places, float(np.sqrt(np.mean(error_m**2))), float(error_m.mean()), gain)
