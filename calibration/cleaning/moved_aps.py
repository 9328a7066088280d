"""Finds APs that were moved between runs, and keeps only their newer readings.

A move splits the runs into before and after. At each spot that heard the AP on both sides of a
split, the change is weighed against how much this survey's runs usually differ. The evidence of
all spots must outweigh the number of APs and splits that were tried.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from calibration.cleaning.devices import differences, group_offsets
from calibration.cleaning.spots import has_dates, spot_levels
from calibration.survey.model import Survey, scan_places
from edge.errors import Say
from edge.scan import RANGE, RSS

_SPOT_RADIUS_M = 2.0
_FALSE_ALARMS_PER_SURVEY = 0.002
_MIN_SPOTS = 5
# Doors, crowds and power control change this much without a move, however quiet the survey is.
_LEAST_USUAL_CHANGE = {RANGE: 1.0, RSS: 3.5}
_TAIL_DEGREES = 4  # of Student's t
_MOVE_TO_USUAL = 4.0
_CHANGED_SHARE = 0.5  # spots as far from the new position as from the old read as before
_DATED_RUN = r"\d{8}(T\d{6}Z|$)"


def prefer_newest(survey: Survey, trusted: np.ndarray, say: Say) -> Survey:
    """Drops each AP's readings from before its last move, unless the mask `trusted` has it."""
    if survey.scans["run"].nunique() == 1 or not survey.has_positions:
        return survey
    runs = _oldest_first(survey)
    run = pd.Index(runs).get_indexer(pd.Index(survey.scans["run"]))
    changes = _in_usual_changes(spot_levels(survey, scan_places(survey, _SPOT_RADIUS_M), run))
    changes = changes[changes.duplicated(["ap", "spot"], keep=False)]
    splits = len(changes.drop_duplicates(["ap", "group"])) - changes["ap"].nunique()
    needed = np.log(max(splits, 1) / _FALSE_ALARMS_PER_SURVEY)
    first_run = np.zeros(len(survey.aps), int)
    for ap, rows in changes[~trusted[changes["ap"]]].groupby("ap"):
        while (split := _best_split(rows))[0] > needed:
            first_run[ap] = split[1]
            rows = rows[rows["group"] >= split[1]]
        if first_run[ap]:
            say(
                f"{survey.aps[ap]} reads differently since run {runs[first_run[ap]]!r}; "
                "it was probably moved, so only its newer readings are used"
            )
    current = run[survey.readings["scan"]] >= first_run[survey.readings["ap"]]
    return replace(survey, readings=survey.readings[current].reset_index(drop=True))


def _oldest_first(survey: Survey) -> list[str]:
    """By their clocks, by the dates that `survey` puts in their names, or else as given."""
    start_s = survey.scans.groupby("run", sort=False)["time_s"].min()
    if has_dates(survey):
        return list(start_s.sort_values(kind="stable").index)
    return sorted(start_s.index, key=lambda run: m[0] if (m := re.search(_DATED_RUN, run)) else "")


def _in_usual_changes(levels: pd.DataFrame) -> pd.DataFrame:
    """Less each run's own offset, and in units of the usual change between two runs."""
    levels, run = levels.copy(), levels["group"].to_numpy()
    for quantity in RANGE, RSS:
        if levels[quantity].notna().any():
            offsets = group_offsets(levels, quantity, run.max() + 1)
            pairs = differences(levels, quantity)
            left = pairs["difference"] - offsets[pairs["one"]] + offsets[pairs["other"]]
            usual = np.fmax(1.48 * left.abs().median(), _LEAST_USUAL_CHANGE[quantity])
            levels[quantity] = (levels[quantity] - offsets[run]) / usual
    return levels


def _best_split(rows: pd.DataFrame) -> tuple[float, int]:
    """The most evidence for a move of one AP, and the first run after that move."""
    spots, spot = np.unique(rows["spot"].to_numpy(), return_inverse=True)
    runs, run = np.unique(rows["group"].to_numpy(), return_inverse=True)
    if len(spots) < _MIN_SPOTS or len(runs) < 2:
        return -np.inf, 0
    evidence = np.full(len(runs) - 1, -np.inf)
    for quantity in RANGE, RSS:
        values = rows[quantity].to_numpy()
        heard = np.isfinite(values)
        if not heard.any():
            continue
        table = np.zeros((2, len(spots), len(runs)))  # sums and counts
        table[0, spot[heard], run[heard]], table[1, spot[heard], run[heard]] = values[heard], 1
        running = table.cumsum(axis=2)
        before, after = running[..., :-1], running[..., -1:] - running[..., :-1]
        both = (before[1] > 0) & (after[1] > 0)
        change = (after[0][both] / after[1][both]) - (before[0][both] / before[1][both])
        total = np.bincount(np.nonzero(both)[1], _evidence(change), len(evidence))
        evidence = np.maximum(evidence, np.where(both.sum(axis=0) >= _MIN_SPOTS, total, -np.inf))
    return float(evidence.max()), int(runs[evidence.argmax() + 1])


def _evidence(change: np.ndarray) -> np.ndarray:
    """The log of how much likelier each change is after a move than without one."""

    def density(scale: float) -> np.ndarray:
        return (1 + (change / scale) ** 2 / _TAIL_DEGREES) ** (-(_TAIL_DEGREES + 1) / 2) / scale

    return np.log(1 - _CHANGED_SHARE + _CHANGED_SHARE * density(_MOVE_TO_USUAL) / density(1))
