"""What well-placed scans heard, pooled by spot, as the survey's device would have read it."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibration.survey.model import MEASUREMENTS, XY, Survey
from edge.bundle.archive import Bundle
from edge.constants import MIN_APS
from edge.health.expectation import UNHEARD_DBM, Expected, SiteMaps
from edge.health.visits import Visit, band
from edge.scan import FULL, RANGE, RSS, rss_from_range_dbm

_SPOT_M = 1.0
_SPOT_SCANS = 3  # more share the spot's error
_PLACE_WEIGHT = 6.0  # the most that the spots of one place weigh together, be it the dock


@dataclass(frozen=True)
class Spots:
    """Tables are [spot, column], with a column for each of `names`."""

    names: list[str]
    visits: list[Visit]  # one for each spot, at its mean position
    weight: np.ndarray  # [spot], at most 1
    listened: np.ndarray  # whether its radios could have heard that AP
    heard_share: np.ndarray
    rss_dbm: np.ndarray  # when heard; otherwise UNHEARD_DBM
    range_m: np.ndarray  # or NaN
    usual_error_db: float  # the RMS by which the bundle's own APs differ from its map here

    @property
    def floor(self) -> np.ndarray:
        return np.array([visit.floor for visit in self.visits])

    @property
    def xy_m(self) -> np.ndarray:
        return np.array([visit.xy_m for visit in self.visits])

    @property
    def deviation_m(self) -> float:
        return float(np.median([visit.deviation_m for visit in self.visits]))

    def expected(self, maps: SiteMaps) -> Expected:
        """As [spot, that bundle's AP]."""
        return Expected(*np.stack([np.array(maps.at(v), np.float32) for v in self.visits], axis=1))

    def as_survey(self, bundle: Bundle, columns: Sequence[int], freq_mhz: np.ndarray) -> Survey:
        """With a scan for each spot, for the tests that clean a survey."""
        scans = pd.DataFrame(self.xy_m, columns=XY)
        scans = scans.assign(floor=self.floor, time_s=0.0, kind=FULL, sequence=0, device="")
        scan, ap = np.nonzero(self.heard_share[:, columns])
        column = np.array(columns, int)[ap]
        measured = {RSS: self.rss_dbm[scan, column], RANGE: self.range_m[scan, column]}
        readings = pd.DataFrame(
            measured | {"freq_mhz": freq_mhz[column]}, None, MEASUREMENTS, float
        )
        names = tuple(self.names[at] for at in columns)
        return Survey(names, tuple(bundle.floors), scans, readings.assign(scan=scan, ap=ap))


def pool_spots(
    maps: SiteMaps,
    places: Sequence[Sequence[Visit]],
    column_of: np.ndarray,
    names: list[str],
    freq_mhz: np.ndarray,
) -> Spots:
    """`column_of` gives the column of each AP that the visits index, or -1."""
    offsets, usual_error_db = _offsets(maps, places)
    bands = np.array([-1 if np.isnan(mhz) else band(mhz) for mhz in freq_mhz])
    centres, weights, rows = [], [], []
    for place in places:
        spots = collections.defaultdict(list)
        for visit in place:
            spots[visit.floor, *np.rint(np.divide(visit.xy_m, _SPOT_M))].append(visit)
        total = sum(visit.scans for visit in place)
        for own in spots.values():
            scans = np.array([visit.scans for visit in own])
            x_m, y_m = np.average([visit.xy_m for visit in own], 0, scans).tolist()
            centres.append(own[0]._replace(xy_m=(x_m, y_m)))
            weights.append(min(1, scans.sum() / _SPOT_SCANS, _PLACE_WEIGHT * scans.sum() / total))
            rows.append(_pool(own, offsets, column_of, bands))
    could, share, rss_dbm, range_m = np.stack(rows, axis=1)
    weight = np.array(weights, np.float32)
    return Spots(names, centres, weight, could > 0, share, rss_dbm, range_m, usual_error_db)


def _offsets(
    maps: SiteMaps, places: Sequence[Sequence[Visit]]
) -> tuple[dict[int, np.ndarray], float]:
    """Each spell's offsets in dB and in m, and the error that is left in the levels."""
    errors = collections.defaultdict(list)
    for visit in (visit for place in places for visit in place):
        expected = maps.at(visit)
        known = visit.aps < len(expected.range_m)
        aps = visit.aps[known]
        error_db = visit.rss_dbm[known] - expected.rss_dbm[aps]
        error_db[expected.heard_share[aps] < 0.5] = np.nan  # heard only when it fades up
        errors[visit.spell].append([error_db, visit.range_m[known] - expected.range_m[aps]])
    offsets, left_db = {}, [np.zeros(1)]
    for spell, own in errors.items():
        error_db, error_m = (row[~np.isnan(row)] for row in np.hstack(own))
        offsets[spell] = np.array(
            [np.median(e) if len(e) >= MIN_APS else 0.0 for e in (error_db, error_m)]
        )
        left_db.append(error_db - offsets[spell][0])
    return offsets, 1.25 * float(np.abs(np.concatenate(left_db)).mean())


def _pool(
    visits: Sequence[Visit],
    offsets: dict[int, np.ndarray],
    column_of: np.ndarray,
    bands: np.ndarray,
) -> np.ndarray:
    could, heard, ranged, level_dbm, range_m = np.zeros((5, len(bands)))
    for visit in visits:
        wanted = column_of[visit.aps] >= 0
        columns, scans = column_of[visit.aps[wanted]], visit.heard[wanted]
        own_dbm = visit.rss_dbm[wanted] - offsets[visit.spell][0]
        own_m = visit.range_m[wanted] - offsets[visit.spell][1]
        own_dbm = np.where(np.isnan(own_dbm), rss_from_range_dbm(own_m), own_dbm)
        # A radio with one band says nothing of the APs in the other.
        could += visit.sweeps * (np.isin(bands, [-1, *visit.bands]) | (not visit.bands))
        could[columns] += visit.asked[wanted]
        heard[columns] += scans
        level_dbm[columns] += scans * np.nan_to_num(own_dbm)
        ranged[columns] += scans * ~np.isnan(own_m)
        range_m[columns] += scans * np.nan_to_num(own_m)
    could = np.maximum(could, heard)
    level_dbm = np.where(heard, level_dbm / np.maximum(heard, 1), UNHEARD_DBM)
    range_m /= np.where(ranged, ranged, np.nan)
    return np.array([could, heard / np.maximum(could, 1), level_dbm, range_m], np.float32)
