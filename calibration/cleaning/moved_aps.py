"""Finds APs that were moved between runs, and keeps only their newer readings.

A move splits the runs into before and after. At each spot that heard the AP on both sides of a
split, the change is compared with how much this survey's runs usually differ. The log likelihood
ratio, summed over the spots, must pass a threshold that grows with the number of splits tried.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from calibration.cleaning.devices import group_offsets, pair_differences
from calibration.cleaning.spots import has_dates, spot_levels
from calibration.survey.model import Survey, scan_places
from edge.errors import Say
from edge.scan import RANGE, RSS

_SPOT_RADIUS_M = 2.0
_FALSE_ALARMS_PER_SURVEY = 0.002
_MIN_SPOTS = 5
# Doors, crowds and power control change this much without a move, however quiet the survey is.
_LEAST_USUAL_CHANGE = {RANGE: 1.0, RSS: 3.5}
_DEGREES_OF_FREEDOM = 4  # changes follow Student's t
_MOVE_SCALE = 4.0  # a move changes readings by this many times the usual change
_CHANGED_SHARE = 0.5  # a move leaves some spots as far from the AP as before
_DATED_RUN = r"\d{8}(T\d{6}Z|$)"


def drop_readings_before_moves(survey: Survey, trusted: np.ndarray, say: Say) -> Survey:
    """Drops each AP's readings from before its last move. APs in the mask `trusted` are skipped."""
    if survey.scans["run"].nunique() == 1 or not survey.has_positions:
        return survey
    runs = _oldest_first(survey)
    run = pd.Index(runs).get_indexer(pd.Index(survey.scans["run"]))
    levels = _standardised(spot_levels(survey, scan_places(survey, _SPOT_RADIUS_M), run))
    levels = levels[levels.duplicated(["ap", "spot"], keep=False)]
    splits = len(levels.drop_duplicates(["ap", "group"])) - levels["ap"].nunique()
    threshold = np.log(max(splits, 1) / _FALSE_ALARMS_PER_SURVEY)
    first_run = np.zeros(len(survey.aps), int)
    for ap, rows in levels[~trusted[levels["ap"]]].groupby("ap"):
        while (after := _run_after_move(rows, threshold)) is not None:
            first_run[ap] = after
            rows = rows[rows["group"] >= after]
        if first_run[ap]:
            say(
                f"{survey.aps[ap]} reads differently since run {runs[first_run[ap]]!r}; "
                "it was probably moved, so only its newer readings are used"
            )
    current = run[survey.readings["scan"]] >= first_run[survey.readings["ap"]]
    return replace(survey, readings=survey.readings[current].reset_index(drop=True))


def _oldest_first(survey: Survey) -> list[str]:
    """Orders runs by their clocks, or by the dates that `survey` names them with, or as given."""
    start_s = survey.scans.groupby("run", sort=False)["time_s"].min()
    if has_dates(survey):
        return list(start_s.sort_values(kind="stable").index)
    return sorted(start_s.index, key=lambda run: m[0] if (m := re.search(_DATED_RUN, run)) else "")


def _standardised(levels: pd.DataFrame) -> pd.DataFrame:
    """Subtracts each run's offset, and divides by the usual change between two runs."""
    levels, run = levels.copy(), levels["group"].to_numpy()
    for quantity in RANGE, RSS:
        if levels[quantity].notna().any():
            offsets = group_offsets(levels, quantity, run.max() + 1)
            pairs = pair_differences(levels, quantity)
            residuals = pairs["difference"] - offsets[pairs["one"]] + offsets[pairs["other"]]
            usual = np.fmax(1.48 * residuals.abs().median(), _LEAST_USUAL_CHANGE[quantity])
            levels[quantity] = (levels[quantity] - offsets[run]) / usual
    return levels


def _run_after_move(rows: pd.DataFrame, threshold: float) -> int | None:
    """Returns the first run after one AP's likeliest move, or None if the evidence is too weak."""
    spots, spot = np.unique(rows["spot"].to_numpy(), return_inverse=True)
    runs, run = np.unique(rows["group"].to_numpy(), return_inverse=True)
    if len(spots) < _MIN_SPOTS or len(runs) < 2:
        return None
    evidence = np.full(len(runs) - 1, -np.inf)
    for quantity in RANGE, RSS:
        values = rows[quantity].to_numpy()
        heard = np.isfinite(values)
        if not heard.any():
            continue
        table = np.zeros((2, len(spots), len(runs)))  # sums and counts
        table[0, spot[heard], run[heard]], table[1, spot[heard], run[heard]] = values[heard], 1
        running = table.cumsum(axis=2)
        sum_before, count_before = running[..., :-1]  # [spot, split]
        sum_after, count_after = running[..., -1:] - running[..., :-1]
        both = (count_before > 0) & (count_after > 0)
        change = sum_after[both] / count_after[both] - sum_before[both] / count_before[both]
        _, split = np.nonzero(both)
        total = np.bincount(split, _log_ratio(change), len(evidence))
        evidence = np.maximum(evidence, np.where(both.sum(axis=0) >= _MIN_SPOTS, total, -np.inf))
    return int(runs[evidence.argmax() + 1]) if evidence.max() > threshold else None


def _log_ratio(change: np.ndarray) -> np.ndarray:
    """Returns the log likelihood ratio of each change, for a move against no move."""

    def density(scale: float) -> np.ndarray:
        degrees = _DEGREES_OF_FREEDOM
        return (1 + (change / scale) ** 2 / degrees) ** (-(degrees + 1) / 2) / scale

    return np.log(1 - _CHANGED_SHARE + _CHANGED_SHARE * density(_MOVE_SCALE) / density(1))
