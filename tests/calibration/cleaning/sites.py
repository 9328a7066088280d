"""Small simulated sites for the cleaning tests: path loss, smooth shadowing and fading."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.office import simulated_survey
from calibration.simulated_office import LabelledScan
from edge.scan import FULL, Reading, Scan

# Size in metres, APs, the grid's spacing in metres, and the range of losses in dB per decade.
KINDS = {
    "corridor": ((60, 2), 6, 1.5, (11, 20)),
    "house": ((11, 8), 4, 1.5, (18, 32)),
    "floor": ((80, 40), 18, 4.0, (25, 35)),
}


class Site:
    def __init__(self, kind, seed):
        size_m, aps, spacing_m, losses_db = KINDS[kind]
        self.rng = rng = np.random.default_rng(seed)
        self.size_m, self.loss_db = np.array(size_m), rng.uniform(*losses_db)
        # No two APs are side by side, and the first is in the middle.
        along_m = np.roll((np.arange(aps) + 0.5) / aps * size_m[0], aps // 2)
        across_m = (0.5 + 0.4 * np.arange(aps)) % 1 * size_m[1]
        self.aps_m = np.column_stack([along_m, across_m])
        self.at_1m_dbm = rng.uniform(-42, -32, aps)
        self.waves_per_m = rng.normal(0, 0.3, (aps, 8, 2))
        self.phases = rng.uniform(0, 2 * np.pi, (aps, 8))
        self.names = [rng.bytes(6).hex(":") for _ in range(aps)]
        ys_m = np.arange(0, size_m[1], spacing_m)
        columns = enumerate(np.arange(0, size_m[0], spacing_m))
        self.grid_m = np.array([(x, y) for n, x in columns for y in ys_m[:: (-1) ** n]])

    def walk_m(self, legs=10):
        """A scan every 2 m, between random corners."""
        corners_m = self.rng.random((legs + 1, 2)) * self.size_m
        walked_m = np.append(0, np.linalg.norm(np.diff(corners_m, axis=0), axis=1).cumsum())
        steps_m = np.arange(0, walked_m[-1], 2.0)
        return np.column_stack([np.interp(steps_m, walked_m, axis) for axis in corners_m.T])

    def path_m(self, walked):
        return self.walk_m() if walked else self.grid_m

    def levels_dbm(self, path_m):
        distance_m = np.hypot(np.linalg.norm(path_m[:, None] - self.aps_m, axis=2), 1.5)
        waves = np.cos(np.einsum("awd,pd->paw", self.waves_per_m, path_m) + self.phases)
        return self.at_1m_dbm - self.loss_db * np.log10(distance_m) + 1.5 * waves.sum(axis=2)

    def survey(self, path_m, columns=None, run=""):
        """`columns` has each BSSID's level along the path before fading; NaN is unheard."""
        table = pd.DataFrame(self.columns(path_m) if columns is None else columns)
        table = (table + self.rng.normal(0, 3, table.shape)).round()
        scans = []
        for at, (xy_m, row) in enumerate(zip(path_m, table.to_numpy())):
            heard = [Reading(2.0 * at, name, dbm) for name, dbm in zip(table, row) if dbm > -90]
            scans.append(LabelledScan(Scan(2.0 * at, FULL, heard), xy_m, 1))
        survey = simulated_survey(scans)
        return replace(survey, scans=survey.scans.assign(run=run))

    def columns(self, path_m):
        return dict(zip(self.names, self.levels_dbm(path_m).T))
