"""Converts one floor's survey to the GTCN's time steps, and groups those into places."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from calibration.survey.model import XY, Survey
from edge.features.rolling import MAX_GAP_S, MIN_STEP_S
from edge.places import group_places

_MIN_RADIUS_M = 0.35
_MAX_PLACES = 500  # fitting a Gaussian process is cubic in this
_MIN_MEAN_STEPS = 8  # a moving survey's places are widened until they have a usable median


@dataclass(frozen=True)
class Steps:
    """A dense table of readings. A step joins the scans that fall within MIN_STEP_S."""

    quantities: tuple[str, ...]
    values: np.ndarray  # [step, quantity, AP], metres and dBm, NaN where missing
    time_s: np.ndarray
    xy_m: np.ndarray
    scan: np.ndarray  # the survey's scan that opened the step
    stretch: np.ndarray  # steps between two resets of the network share a number
    place: np.ndarray  # steps at one spot share a number, from 0 without holes

    def select(self, keep: np.ndarray) -> "Steps":
        breaks = (np.diff(self.stretch, prepend=-1) != 0) | ~np.roll(keep, 1)
        return replace(
            self,
            values=self.values[keep],
            time_s=self.time_s[keep],
            xy_m=self.xy_m[keep],
            scan=self.scan[keep],
            stretch=np.cumsum(breaks)[keep],
            place=np.unique(self.place[keep], return_inverse=True)[1],
        )

    def place_xy_m(self) -> np.ndarray:
        return pd.DataFrame(self.xy_m).groupby(self.place).mean().to_numpy()


def to_steps(survey: Survey, aps: np.ndarray, quantities: Sequence[str]) -> Steps:
    """Joins scans into steps by the rule that the device follows."""
    step_of = np.empty(len(survey.scans), int)
    starts: list[int] = []
    times_s, sequences = survey.scans["time_s"].to_numpy(), survey.scans["sequence"].to_numpy()
    for index, time_s in enumerate(times_s):
        if (
            not starts
            or sequences[index] != sequences[starts[-1]]
            or time_s - times_s[starts[-1]] >= MIN_STEP_S
        ):
            starts.append(index)
        step_of[index] = len(starts) - 1

    node_of = np.full(len(survey.aps), -1)
    node_of[aps] = np.arange(len(aps))
    values = np.full((len(starts), len(quantities), len(aps)), np.nan, np.float32)
    for index, quantity in enumerate(quantities):
        rows = survey.readings.dropna(subset=[quantity])
        rows = rows[node_of[rows["ap"]] >= 0]
        values[step_of[rows["scan"]], index, node_of[rows["ap"]]] = rows[quantity]

    time_s, xy_m = times_s[starts], survey.xy_m[starts]
    # On the move, a step lies where its readings were taken, and a sweep's are older than it is.
    rows = survey.readings.dropna(subset=list(quantities), how="all")
    rows = rows[node_of[rows["ap"]] >= 0]
    step = step_of[rows["scan"]]
    shifts_m = (rows[XY] - xy_m[step]).groupby(step).mean().fillna(0)
    xy_m[shifts_m.index] += shifts_m.to_numpy()
    resets = (np.diff(sequences[starts]) != 0) | (np.diff(time_s) > MAX_GAP_S)
    stretch = np.concatenate([[0], np.cumsum(resets)])
    return Steps(tuple(quantities), values, time_s, xy_m, np.array(starts), stretch, _places(xy_m))


def _places(xy_m: np.ndarray) -> np.ndarray:
    """Widens the places until there are few enough."""
    most, floor = min(_MAX_PLACES, max(len(xy_m) // _MIN_MEAN_STEPS, 100)), np.zeros(len(xy_m))
    place, radius_m = group_places(floor, xy_m, 0.0), _MIN_RADIUS_M
    while place.max() >= most:
        place, radius_m = group_places(floor, xy_m, radius_m), 1.15 * radius_m
    return place
