"""A survey's levels as sparse fingerprints, for the RSSI radio map and the HeteroGNN."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd
from scipy import sparse

from calibration.survey.model import XY, Survey, scan_places
from edge.estimator.scan_pool import POOL_S
from edge.scan import FULL, RSS

_MAX_WALKED_GAP_S, _MAX_SPEED_M_S = 6.0, 3.0


@dataclass(frozen=True)
class Fingerprints:
    """Each field has a row for each fingerprint: the levels heard at one place and time."""

    rss_dbm: sparse.csr_array  # [fingerprint, BSSID]
    floor: np.ndarray
    xy_m: np.ndarray  # NaN in a survey of floors alone
    velocity_m_s: np.ndarray
    time_s: np.ndarray
    place: np.ndarray  # as numbered by `scan_places`
    scan: np.ndarray  # the last of the survey's scans that went into it

    @property
    def has_positions(self) -> bool:
        return not np.isnan(self.xy_m).any()

    @property
    def moving(self) -> np.ndarray:
        return np.hypot(*self.velocity_m_s.T) > 0

    def select(self, keep: np.ndarray) -> "Fingerprints":
        return Fingerprints(*(getattr(self, field.name)[keep] for field in fields(self)))

    def ahead(self, lead_s: float) -> "Fingerprints":
        """Moves each fingerprint to where the surveyor was `lead_s` later."""
        return replace(self, xy_m=self.xy_m + lead_s * self.velocity_m_s)


def to_fingerprints(survey: Survey) -> Fingerprints:
    """Makes one of each full scan, and pools bursts and partial scans over a few seconds."""
    scans, readings = survey.scans, survey.readings
    full = (scans["kind"] == FULL).to_numpy()
    # A log with a time for each reading, and no scan column, has one AP in each "full" scan.
    if len(readings) < 1.5 * len(scans):
        full = np.zeros_like(full)
    moment = np.where(full, np.arange(len(scans)), scans["time_s"] // POOL_S)
    keys = [scans["sequence"], scans["floor"], full, moment]
    row_of = pd.Series(0, scans.index).groupby(keys).ngroup().to_numpy()
    rss_dbm = survey.levels_dbm()
    heard = pd.DataFrame({"row": row_of[readings["scan"]], "ap": readings["ap"], RSS: rss_dbm})
    heard = heard.dropna().drop_duplicates(["row", "ap"], keep="last")
    rows, row = np.unique(heard["row"], return_inverse=True)
    matrix = sparse.csr_array((heard[RSS], (row, heard["ap"])), shape=(len(rows), len(survey.aps)))
    last = pd.Series(np.arange(len(scans))).groupby(row_of).last().to_numpy()[rows]
    last_scans = scans.iloc[last]
    # A sweep takes seconds, so it gets its readings' mean time and position, and not its last.
    taken = readings.loc[heard.index, ["time_s", *XY]].groupby(row).mean()
    time_s, xy_m = taken["time_s"].to_numpy(), taken[XY].to_numpy(float).round(4)
    return Fingerprints(
        matrix,
        last_scans["floor"].to_numpy(),
        xy_m,
        _velocities_m_s(time_s, xy_m, last_scans["sequence"].to_numpy()),
        time_s,
        scan_places(survey)[last],
        last,
    )


def _velocities_m_s(time_s: np.ndarray, xy_m: np.ndarray, sequence: np.ndarray) -> np.ndarray:
    """The mean over the steps before and after each point, or zero unless both were walked."""
    gaps_s = np.maximum(np.diff(time_s), 1e-3)
    steps_m_s = np.nan_to_num(np.diff(xy_m, axis=0)) / gaps_s[:, None]
    walked = (np.diff(sequence) == 0) & (gaps_s < _MAX_WALKED_GAP_S)
    steps_m_s[~walked | (np.hypot(*steps_m_s.T) > _MAX_SPEED_M_S)] = 0
    before, after = np.pad(steps_m_s, ((1, 0), (0, 0))), np.pad(steps_m_s, ((0, 1), (0, 0)))
    return (before + after) / 2 * np.logical_and(before.any(axis=1), after.any(axis=1))[:, None]
