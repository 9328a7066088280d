"""Groups scans into spots, so that evidence counts once for each, however long one stood there."""

import numpy as np
import pandas as pd

from calibration.survey.model import XY, Survey
from edge.scan import RANGE, RSS

_FLOORS_APART_M = 1e6
_EPOCH_S = 1e9


def has_dates(survey: Survey) -> bool:
    """If so, times compare between files."""
    return bool((survey.scans["time_s"] > _EPOCH_S).all())


def centres_m(survey: Survey, spot: np.ndarray) -> np.ndarray:
    """Each spot's x and y, and a third coordinate that keeps floors far apart."""
    means = survey.scans[[*XY, "floor"]].groupby(spot).mean()
    return means.to_numpy(float) * [1, 1, _FLOORS_APART_M]


def spot_levels(survey: Survey, spot: np.ndarray, group: np.ndarray | None = None) -> pd.DataFrame:
    """Median RSS and range by ap, spot and group of scans, sorted in that order."""
    readings = survey.readings[["scan", "ap", RSS, RANGE]].dropna(subset=[RSS, RANGE], how="all")
    scan = readings["scan"].to_numpy()
    rows = readings.assign(spot=spot[scan], group=0 if group is None else group[scan])
    return rows.groupby(["ap", "spot", "group"], as_index=False)[[RSS, RANGE]].median()
