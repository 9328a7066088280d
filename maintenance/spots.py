"""Pools what well-placed visits heard of the changed APs into spots, to map those APs from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibration.survey.model import MEASUREMENTS, XY, Survey
from edge.bundle.archive import Bundle
from edge.evidence.expected import UNHEARD_DBM
from edge.evidence.table import VisitTable
from edge.health.radios import CAN, Radios
from edge.places import group_places
from edge.scan import FULL, RANGE, RSS, rss_from_range_dbm

MIN_SPOTS = 10  # fewer are too few to fit an AP's map or bias
_MAX_SPOTS = 400  # fitting a Gaussian process is cubic in their number
_RADIUS_M = 0.7
_SPOT_SCANS = 3  # more scans add no weight, since they share the spot's error
_MAX_PLACE_WEIGHT = 6.0  # for all the spots of one place together, so that a dock cannot dominate
_MIN_WEIGHT = 0.1  # spots that weigh less are ignored; most are outlying fixes of a parked device
_RMS_PER_MEAN_ERROR = 1.25  # for Gaussian errors


@dataclass(frozen=True)
class Spots:
    """Some APs' readings at each spot, with the devices' offsets taken out.

    The tables are [spot, column], with one column for each AP in `names`.
    """

    names: list[str]
    freq_mhz: np.ndarray  # [column]
    floor: np.ndarray  # [spot], as are the next three
    xy_m: np.ndarray
    place: np.ndarray
    weight: np.ndarray  # at most 1
    listened: np.ndarray  # whether a radio there could have heard the AP
    heard_share: np.ndarray
    rss_dbm: np.ndarray  # the mean when heard; otherwise UNHEARD_DBM
    range_m: np.ndarray  # the mean, or NaN
    deviation_m: float  # the median deviation of the spots' positions
    usual_error_db: float  # the RMS residual of the bundle's own APs at these spots

    def readings(
        self, column: int, floor: int, quantities: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns where on a floor an AP was heard, and its readings there as [quantity, spot]."""
        heard = (self.floor == floor) & (self.heard_share[:, column] > 0)
        rows = np.flatnonzero(heard & (self.weight >= _MIN_WEIGHT))
        rows = rows[:: len(rows) // _MAX_SPOTS + 1]
        tables = [self.range_m if quantity == RANGE else self.rss_dbm for quantity in quantities]
        return self.xy_m[rows], np.array([table[rows, column] for table in tables], float)

    def as_survey(self, bundle: Bundle, columns: Sequence[int]) -> Survey:
        """Returns a survey with one scan per spot, so that training's tests on APs can be run."""
        scans = pd.DataFrame(self.xy_m, columns=XY)
        scans = scans.assign(floor=self.floor, time_s=0.0, kind=FULL, sequence=0, device="")
        scan, ap = np.nonzero(self.heard_share[:, columns])
        column = np.array(columns, int)[ap]
        measured = {RSS: self.rss_dbm[scan, column], RANGE: self.range_m[scan, column]}
        measured["freq_mhz"] = self.freq_mhz[column]
        readings = pd.DataFrame(measured, columns=MEASUREMENTS, dtype=float)
        names = tuple(self.names[at] for at in columns)
        return Survey(names, tuple(bundle.floors), scans, readings.assign(scan=scan, ap=ap))


def pool_spots(table: VisitTable, radios: Radios, used: np.ndarray, since: dict[int, int]) -> Spots:
    """Pools the visits that `used` marks. `since` maps each column's AP to its first visit."""
    visits, own = table.visits, np.flatnonzero(used)
    scans, place = visits.scans[own], table.place[own]
    spot = np.full(len(used), -1)
    spot[own] = group_places(visits.floor[own], table.xy_m[own], _RADIUS_M, scans)
    totals, (_, first) = np.bincount(spot[own], scans), np.unique(spot[own], return_index=True)
    xy_m = np.column_stack([np.bincount(spot[own], scans * axis) for axis in table.xy_m[own].T])
    place_totals = np.bincount(place, scans)[place[first]]
    weight = np.minimum(totals / _SPOT_SCANS, 1)
    weight = np.minimum(weight, _MAX_PLACE_WEIGHT * totals / place_totals)

    def by_spot(visit: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(spot[visit], np.nan_to_num(values), len(totals))

    listened, heard, total_dbm, ranged, total_m = np.zeros((5, len(totals), len(since)), np.float32)
    for column, (ap, start) in enumerate(since.items()):
        rows = table.of_ap(ap)
        can_hear = radios.could_hear(ap, rows)[table.device[own]] == CAN
        swept = own[can_hear & (own >= start)]
        rows = rows.select(used[rows.visit] & (rows.visit >= start))
        rss_dbm = np.where(np.isnan(rows.rss_dbm), rss_from_range_dbm(rows.range_m), rows.rss_dbm)
        ranges = rows.heard * ~np.isnan(rows.range_m)
        # A sweep that missed an unknown AP has no row, so sweeps are counted from the visits.
        listened[:, column] = by_spot(rows.visit, rows.scans - visits.sweeps[rows.visit])
        listened[:, column] += by_spot(swept, visits.sweeps[swept])
        heard[:, column] = by_spot(rows.visit, rows.heard)
        total_dbm[:, column] = by_spot(rows.visit, rows.heard * rss_dbm)
        ranged[:, column] = by_spot(rows.visit, ranges)
        total_m[:, column] = by_spot(rows.visit, ranges * rows.range_m)
    return Spots(
        names=[table.names[ap] for ap in since],
        freq_mhz=table.freq_mhz[list(since)],
        floor=visits.floor[own][first],
        xy_m=xy_m / totals[:, None],
        place=place[first],
        weight=weight.astype(np.float32),
        listened=listened > 0,
        heard_share=heard / np.maximum(listened, 1),
        rss_dbm=np.where(heard, total_dbm / np.maximum(heard, 1), UNHEARD_DBM),
        range_m=total_m / np.where(ranged, ranged, np.nan),
        deviation_m=float(np.median(visits.deviation_m[own])),
        usual_error_db=_usual_error_db(table, used),
    )


def _usual_error_db(table: VisitTable, used: np.ndarray) -> float:
    """The RMS is estimated from the mean absolute residual, which moved APs inflate less."""
    rows = table.rows
    rows = rows.select(used[rows.visit] & (rows.expected_share >= 0.5) & ~np.isnan(rows.rss_dbm))
    rss_dbm = rows.rss_dbm - table.level_offsets.value[table.device[rows.visit]]
    total_db = float(np.abs(rss_dbm - rows.expected_dbm).sum())
    return _RMS_PER_MEAN_ERROR * total_db / (len(rss_dbm) or 1)
