"""Summarises a survey by spot, so that a spot counts once however long the surveyor stood there."""

import numpy as np
import pandas as pd

from calibration.survey.model import XY, Survey
from edge.evidence.observed import pool_readings
from edge.scan import RANGE, RSS

_FLOORS_APART_M = 1e6
_EPOCH_S = 1e9


def has_dates(survey: Survey) -> bool:
    """Whether all times are Unix times, which can be compared between files."""
    return bool((survey.scans["time_s"] > _EPOCH_S).all())


def centres_m(survey: Survey, spot: np.ndarray) -> np.ndarray:
    """Returns each spot's x and y, and a third coordinate that keeps floors far apart."""
    means = survey.scans[[*XY, "floor"]].groupby(spot).mean()
    return means.to_numpy(float) * [1, 1, _FLOORS_APART_M]


def spot_levels(survey: Survey, spot: np.ndarray, group: np.ndarray | None = None) -> pd.DataFrame:
    """Returns the median RSS and range by `ap`, `spot` and `group`, sorted in that order.

    `spot` and `group` give a number for each scan. A group is a device or a run.
    """
    readings = survey.readings[["scan", "ap", RSS, RANGE]].dropna(subset=[RSS, RANGE], how="all")
    scan = readings["scan"].to_numpy()
    groups = 1 if group is None else group.max() + 1
    visit = (spot * groups + (0 if group is None else group))[scan]
    values = readings[RSS].to_numpy(), readings[RANGE].to_numpy()
    rows = pool_readings(visit, readings["ap"].to_numpy(), *values, np.zeros(len(scan)))
    at, own = np.divmod(rows.visit, groups)
    columns = {"ap": rows.ap, "spot": at, "group": own, RSS: rows.rss_dbm, RANGE: rows.range_m}
    return pd.DataFrame(columns).sort_values("ap", kind="stable", ignore_index=True)
