"""A survey as the HeteroGNN sees it: sparse RSSI fingerprints, and damaged copies of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.spatial import KDTree

from calibration.heterognn.network import Edges
from calibration.survey.model import Survey, scan_places
from edge.estimator.scan_pool import PICTURE_S
from edge.features.rssi_weights import edge_weights
from edge.scan import FULL, RSS

_NEIGHBOURS = 6
_BLEND_SHARE = 0.8
_GAIN_DB = 7
_SLOPE = 0.1
_SHADOWING_DB = 3
_FADING_DB = 2.5
_MAX_GONE_SHARE = 0.5
_MAX_MISSED_SHARE = 0.3
_STRAYS_PER_SCAN = 0.8
_ONE_BAND_SHARE = 0.15
_5_GHZ_MHZ = 4000
_SLOTS = 251  # APs share their random draws only if their numbers differ by a multiple of this


@dataclass(frozen=True)
class Fingerprints:
    rss_dbm: sparse.csr_array  # [fingerprint, BSSID]
    floor: np.ndarray
    xy_m: np.ndarray  # NaN in a survey of floors alone
    place: np.ndarray

    def select(self, keep: np.ndarray) -> "Fingerprints":
        return Fingerprints(self.rss_dbm[keep], self.floor[keep], self.xy_m[keep], self.place[keep])

    def edges(self, unit: np.ndarray) -> Edges:
        rows = self.rss_dbm.tocoo()
        return to_edges(rows.row, rows.col, rows.data, unit, len(self.floor))


def to_edges(
    row: np.ndarray, mac: np.ndarray, rss_dbm: np.ndarray, unit: np.ndarray, rows: int
) -> Edges:
    weight = torch.from_numpy(edge_weights(row, unit[mac], rss_dbm))
    return Edges(torch.tensor(row).long(), torch.tensor(mac).long(), weight, rows)


def to_fingerprints(survey: Survey) -> Fingerprints:
    """Each full scan is one. Bursts and partial scans are pooled over a few seconds first."""
    scans, readings = survey.scans, survey.readings
    full = (scans["kind"] == FULL).to_numpy()
    # A log with a time for each reading, and no scan column, has one AP in each "full" scan.
    if len(readings) < 1.5 * len(scans):
        full = full & False
    moment = np.where(full, np.arange(len(scans)), scans["time_s"] // PICTURE_S)
    keys = [scans["sequence"], scans["floor"], full, moment]
    row_of = pd.Series(0, scans.index).groupby(keys).ngroup().to_numpy()
    rss_dbm = survey.levels_dbm()
    heard = pd.DataFrame({"row": row_of[readings["scan"]], "ap": readings["ap"], RSS: rss_dbm})
    heard = heard.dropna().drop_duplicates(["row", "ap"], keep="last")
    rows, row = np.unique(heard["row"], return_inverse=True)
    matrix = sparse.csr_array((heard[RSS], (row, heard["ap"])), shape=(len(rows), len(survey.aps)))
    last = pd.Series(np.arange(len(scans))).groupby(row_of).last().to_numpy()[rows]
    floor = scans["floor"].to_numpy()[last]
    return Fingerprints(matrix, floor, survey.xy_m[last], scan_places(survey)[last])


class FingerprintSampler:
    """Draws scans as they might be months later, on another device, between the survey's places."""

    def __init__(
        self, real: Fingerprints, unit: np.ndarray, freq_mhz: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._real, self._unit, self._rng = real, unit, rng
        self._strays = _STRAYS_PER_SCAN * min(1, len(np.unique(unit)) / 100)
        self._high_band = freq_mhz > _5_GHZ_MHZ
        self._order = np.argsort(real.place, kind="stable")
        _, self._starts, self._sizes = np.unique(
            real.place[self._order], return_index=True, return_counts=True
        )
        first = self._order[self._starts]
        self._neighbours = np.tile(np.arange(len(first))[:, None], 2 * _NEIGHBOURS)
        if not np.isnan(real.xy_m).any():
            self._find_neighbours(real.floor[first], real.xy_m[first])

    def _find_neighbours(self, floor: np.ndarray, xy_m: np.ndarray) -> None:
        """First on the same floor, then on the floors above and below, in turns."""
        for one in np.unique(floor):
            places = np.flatnonzero(floor == one)
            ranks = np.minimum(np.arange(2, _NEIGHBOURS + 2), len(places))
            apart_m, near = KDTree(xy_m[places]).query(xy_m[places], ranks)
            # Nothing is blended across a gap in the survey.
            reach_m = 2 * np.median(apart_m)
            beside = np.where(apart_m <= reach_m, places[near], places[:, None])
            self._neighbours[places] = np.tile(beside, 2)
            others = np.flatnonzero(np.abs(floor - one) == 1)
            if len(others):
                ranks = np.minimum(np.arange(1, _NEIGHBOURS + 1), len(others))
                apart_m, near = KDTree(xy_m[others]).query(xy_m[places], ranks)
                stacked = np.where(apart_m <= reach_m, others[near], beside)
                self._neighbours[places, _NEIGHBOURS:] = stacked

    def draw(self, count: int) -> tuple[Edges, np.ndarray, np.ndarray]:
        """Edges, floors and positions. Each place is as likely, however often it was scanned."""
        rng, real = self._rng, self._real
        place = rng.integers(len(self._starts), size=count)
        column = rng.integers(2 * _NEIGHBOURS, size=count)
        pair = np.column_stack([place, self._neighbours[place, column]])
        scans = self._order[self._starts[pair] + rng.integers(self._sizes[pair])]
        # A blend takes each AP from one of two neighbouring places, and lies between them.
        blend = 0.5 * rng.random(count) * (rng.random(count) < _BLEND_SHARE)
        heard = real.rss_dbm[scans.ravel()].tocoo()
        row, second, mac = heard.row // 2, heard.row % 2 == 1, heard.col
        slot = self._unit[mac] % _SLOTS
        keep = (rng.random((count, _SLOTS), np.float32)[row, slot] < blend[row]) == second
        xy_m = real.xy_m[scans[:, 0]] + blend[:, None] * np.diff(real.xy_m[scans], axis=1)[:, 0]
        edges = self._damage(row[keep], mac[keep], heard.data[keep], count)
        return edges, real.floor[scans[:, 0]], xy_m

    def _damage(self, row: np.ndarray, mac: np.ndarray, rss_dbm: np.ndarray, count: int) -> Edges:
        rng, slot = self._rng, self._unit[mac] % _SLOTS
        gain_db, slope = rng.normal(0, _GAIN_DB, count), rng.normal(0, _SLOPE, count)
        rss_dbm = rss_dbm + gain_db[row] + slope[row] * (rss_dbm + 75)
        rss_dbm += _SHADOWING_DB * rng.standard_normal((count, _SLOTS), np.float32)[row, slot]
        rss_dbm += rng.normal(0, _FADING_DB, len(row))

        gone_share, missed_share = rng.random((2, count)) * [[_MAX_GONE_SHARE], [_MAX_MISSED_SHARE]]
        keep = rng.random((count, _SLOTS), np.float32)[row, slot] >= gone_share[row]
        keep &= rng.random(len(row)) >= missed_share[row]
        keep &= rss_dbm > rng.uniform(-105, -82, count)[row]
        keep &= ~(self._high_band[mac] & (rng.random(count) < _ONE_BAND_SHARE)[row])
        keep |= (np.bincount(row, keep, count) == 0)[row]

        # APs moved here from anywhere, so that no single AP can decide the floor.
        strays = np.repeat(np.arange(count), rng.poisson(self._strays, count))
        row = np.append(row[keep], strays)
        mac = np.append(mac[keep], rng.integers(len(self._unit), size=len(strays)))
        rss_dbm = np.append(rss_dbm[keep], rng.uniform(-90, -45, len(strays)))
        order = np.argsort(row, kind="stable")
        return to_edges(row[order], mac[order], rss_dbm[order], self._unit, count)
