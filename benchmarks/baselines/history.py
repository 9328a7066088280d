"""A survey as dense rows, and the two ways in which a baseline may use the past."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration.survey.model import Survey
from edge.scan import RANGE, RSS, ap_key

_FAR_M, _BEYOND_SURVEY_M, SILENT_DBM = 60.0, 10.0, -105.0
_FAINTEST = 0.01
POOLINGS = ("mean of those heard", "mean", "median", "upper quartile")


class Estimates(NamedTuple):
    """A baseline's floor and position for each scan."""

    floor: np.ndarray
    xy_m: np.ndarray


@dataclass(frozen=True, eq=False)
class DenseScans:
    """Scans as a matrix, with a column for each AP's range and level.

    A cell is a strength: metres short of `far_m`, or dB above SILENT_DBM. So 0 means "not heard".
    """

    strengths: np.ndarray  # [scan, column]
    ranged: np.ndarray  # [column]; the ranges come first, in the order of the survey's APs
    scans: pd.DataFrame
    far_m: float = _FAR_M  # longer than any range of the survey

    @classmethod
    def of(cls, scanned: Survey, survey: Survey) -> "DenseScans":
        """The scans of `scanned`, under the columns that `survey` has."""
        names = [pd.Index([ap_key(name) for name in one.aps]) for one in (survey, scanned)]
        readings = scanned.readings.assign(
            ap=names[0].get_indexer(names[1])[scanned.readings["ap"]]
        )
        far_m = float(np.fmax(_FAR_M, survey.readings[RANGE].max() + _BEYOND_SURVEY_M))
        blocks = []
        for quantity, sign, zero in (RANGE, -1, far_m), (RSS, 1, SILENT_DBM):
            heard = readings[readings[quantity].notna() & (readings["ap"] >= 0)]
            block = np.zeros((len(scanned.scans), len(survey.aps)), np.float32)
            strengths = sign * (heard[quantity] - zero)
            block[heard["scan"], heard["ap"]] = strengths.clip(lower=_FAINTEST)
            blocks.append(block[:, heard_aps(survey, quantity)])
        ranged = np.repeat([True, False], [block.shape[1] for block in blocks])
        return cls(np.hstack(blocks), ranged, scanned.scans, far_m)

    def each_second(self, keep: np.ndarray) -> np.ndarray:
        """The first kept scan of each second. Scans that are closer in time add only cost."""
        seconds = self.scans[["sequence"]].assign(second=self.scans["time_s"] // 1)
        return np.flatnonzero(keep & ~seconds.duplicated().to_numpy())

    def recent(self, scans: np.ndarray, window_s: float, pooling: str) -> np.ndarray:
        """Each of these scans, pooled with those of the last `window_s` of its sequence."""
        # Complex numbers sort by their real part first.
        clock = (self.scans["sequence"] + 1j * self.scans["time_s"]).to_numpy()
        starts = np.searchsorted(clock, clock[scans] - 1j * window_s)
        windows = [np.arange(start, end + 1) for start, end in zip(starts, scans, strict=True)]
        return self.pooled(windows, pooling)

    def pooled(self, groups: Sequence[np.ndarray], pooling: str) -> np.ndarray:
        result = self.strengths[[group[-1] for group in groups]]
        for row, group in zip(result, groups, strict=True):
            if len(group) > 1:
                values = self.strengths[group]
                heard = values.any(axis=0)
                row[heard] = _pool(values[:, heard], pooling)
        return result


def heard_aps(survey: Survey, quantity: str) -> np.ndarray:
    return np.unique(survey.readings["ap"][survey.readings[quantity].notna()])


def _pool(values: np.ndarray, pooling: str) -> np.ndarray:
    if pooling == "mean":
        return values.mean(axis=0)
    heard = (values > 0).sum(axis=0)
    if pooling == "mean of those heard":
        return values.sum(axis=0) / heard
    rank = len(values) - 1 - (heard - 1) * {"median": 0.5, "upper quartile": 0.25}[pooling]
    ordered, columns = np.sort(values, axis=0), np.arange(len(heard))
    return (ordered[rank.astype(int), columns] + ordered[np.ceil(rank).astype(int), columns]) / 2


def smoothed(found: Estimates, scans: pd.DataFrame, span_s: float) -> Estimates:
    """Each position becomes the mean of the last `span_s`, in its sequence and on its floor."""
    starts = (np.diff(scans["sequence"], prepend=-1) != 0) | (np.diff(found.floor, prepend=-1) != 0)
    clock = starts.cumsum() + 1j * scans["time_s"].to_numpy()
    first, after = np.searchsorted(clock, clock - 1j * span_s), np.arange(len(clock)) + 1
    sums_m = np.vstack([np.zeros(2), found.xy_m.cumsum(axis=0)])
    return Estimates(found.floor, (sums_m[after] - sums_m[first]) / (after - first)[:, None])
