"""What well-placed scans heard of some APs, by spot, as the survey's device would have read it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibration.survey.model import MEASUREMENTS, XY, Survey
from edge.bundle.archive import Bundle
from edge.evidence.expected import UNHEARD_DBM
from edge.evidence.table import VisitTable
from edge.evidence.visits import chosen
from edge.health.radios import CAN, Radios
from edge.places import group_places
from edge.scan import FULL, RANGE, RSS, rss_from_range_dbm

_RADIUS_M = 0.7
_SPOT_SCANS = 3  # more share the spot's error
_PLACE_WEIGHT = 6.0  # the most that the spots of one place weigh together, be it the dock


@dataclass(frozen=True)
class Spots:
    """Tables are [spot, column], with a column for each of `names`."""

    names: list[str]
    freq_mhz: np.ndarray  # [column]
    floor: np.ndarray  # [spot]
    xy_m: np.ndarray
    place: np.ndarray
    weight: np.ndarray  # [spot], at most 1
    listened: np.ndarray  # whether its radios could have heard that AP
    heard_share: np.ndarray
    rss_dbm: np.ndarray  # when heard; otherwise UNHEARD_DBM
    range_m: np.ndarray  # or NaN
    deviation_m: float  # of their positions
    usual_error_db: float  # the RMS by which the bundle's own APs differ from its map here

    def as_survey(self, bundle: Bundle, columns: Sequence[int]) -> Survey:
        """With a scan for each spot, for the tests that clean a survey."""
        scans = pd.DataFrame(self.xy_m, columns=XY)
        scans = scans.assign(floor=self.floor, time_s=0.0, kind=FULL, sequence=0, device="")
        scan, ap = np.nonzero(self.heard_share[:, columns])
        column = np.array(columns, int)[ap]
        measured = {RSS: self.rss_dbm[scan, column], RANGE: self.range_m[scan, column]}
        readings = pd.DataFrame(
            measured | {"freq_mhz": self.freq_mhz[column]}, None, MEASUREMENTS, float
        )
        names = tuple(self.names[at] for at in columns)
        return Survey(names, tuple(bundle.floors), scans, readings.assign(scan=scan, ap=ap))


def pool_spots(table: VisitTable, radios: Radios, used: np.ndarray, since: dict[int, int]) -> Spots:
    """Of the visits that `used` marks. Each AP of `since` gets a column, from that visit on."""
    visits, (own,) = table.visits, np.nonzero(used)
    scans, place = visits.scans[own], table.place[own]
    spot = np.full(len(used), -1)
    spot[own] = group_places(visits.floor[own], table.xy_m[own], _RADIUS_M, scans)
    totals, first = np.bincount(spot[own], scans), np.unique(spot[own], return_index=True)[1]
    xy_m = np.column_stack([np.bincount(spot[own], scans * axis) for axis in table.xy_m[own].T])
    weight = np.minimum(totals / _SPOT_SCANS, 1)
    weight = np.minimum(weight, _PLACE_WEIGHT * totals / np.bincount(place, scans)[place[first]])

    def by_spot(visit: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(spot[visit], np.nan_to_num(values), len(totals))

    sums = np.zeros((5, len(totals), len(since)), np.float32)
    for column, (ap, start) in enumerate(since.items()):
        rows = table.of_ap(ap)
        can = radios.could_hear(ap, rows)[table.device[own]] == CAN
        swept = own[can & (own >= start)]
        rows = chosen(rows, used[rows.visit] & (rows.visit >= start))
        rss_dbm = np.where(np.isnan(rows.rss_dbm), rss_from_range_dbm(rows.range_m), rows.rss_dbm)
        ranged = rows.heard * ~np.isnan(rows.range_m)
        asked = rows.scans - visits.sweeps[rows.visit]
        values = asked, rows.heard, rows.heard * rss_dbm, ranged, ranged * rows.range_m
        sums[:, :, column] = [by_spot(rows.visit, one) for one in values]
        sums[0, :, column] += by_spot(swept, visits.sweeps[swept])
    could, heard, total_dbm, ranged, total_m = sums
    return Spots(
        [table.names[ap] for ap in since],
        table.freq_mhz[list(since)],
        visits.floor[own][first],
        xy_m / totals[:, None],
        place[first],
        weight.astype(np.float32),
        could > 0,
        heard / np.maximum(could, 1),
        np.where(heard, total_dbm / np.maximum(heard, 1), UNHEARD_DBM),
        total_m / np.where(ranged, ranged, np.nan),
        float(np.median(visits.deviation_m[own])),
        _usual_error_db(table, used),
    )


def _usual_error_db(table: VisitTable, used: np.ndarray) -> float:
    rows = table.rows
    rows = chosen(rows, used[rows.visit] & (rows.expected_share >= 0.5) & ~np.isnan(rows.rss_dbm))
    errors_db = rows.rss_dbm - table.level_offsets.value[table.device[rows.visit]]
    return 1.25 * float(np.abs(errors_db - rows.expected_dbm).sum()) / (len(errors_db) or 1)
