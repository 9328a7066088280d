"""Draws the HeteroGNN's training scans: simulated from the radio map or real, then damaged."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree

from calibration.heterognn.network import Edges
from calibration.survey.fingerprints import Fingerprints
from edge.bundle.level_map import CODE_STEPS, HEARD, LEVEL, TILE, LevelMap, sparse_rows
from edge.constants import HEARD_POWER
from edge.features.rssi_weights import edge_slots, edge_weights
from edge.site import HeteroGnnSpec

_MAP_SHARE = 0.7  # of each batch
_MIN_HEARD_SHARE = 0.03
_NEIGHBOURS = 6
_BLEND_SHARE = 0.8
_GAIN_DB = 7
_SLOPE = 0.1
_SHADOWING_DB = 3
_FADING_DB = 2.5
_MAX_GONE_SHARE = 0.5
_MAX_MISSED_SHARE = 0.3
_MAX_MOVED_SHARE, _MANY_APS = 0.15, 100  # among fewer APs, the device notices a moved one
_LOUDEST_ONLY_SHARE, _LOUDEST_SPAN_DB = 0.2, (8, 30)
_ONE_BAND_SHARE = 0.15
_5_GHZ_MHZ = 4000
_RANDOM_TABLE_SIZE = 2**16


def to_edges(spec: HeteroGnnSpec, physical_aps: np.ndarray, rss_dbm: sparse.coo_array) -> Edges:
    """Builds the `rev_seen` edges. `rss_dbm` is [scan, BSSID], sorted by scan."""
    row, mac, levels = rss_dbm.row, rss_dbm.col, rss_dbm.data
    weight = torch.from_numpy(edge_weights(physical_aps[mac], levels, spec.weight_power, row))
    slots = torch.from_numpy(edge_slots(mac, levels, spec.band_limits_dbm, len(physical_aps)))
    return Edges(torch.tensor(row).long(), slots.long(), weight, rss_dbm.shape[0])


class _Scans(NamedTuple):
    """A sparse batch of scans, with their labels."""

    row: np.ndarray  # [reading], the scan that it belongs to
    mac: np.ndarray  # [reading]
    rss_dbm: np.ndarray  # [reading]
    floor: np.ndarray  # [scan]
    xy_m: np.ndarray  # [scan, 2]


class _MapSampler:
    """Draws scans from the level map, since a walked survey has only one noisy scan per place."""

    def __init__(self, level_map: LevelMap, rng: np.random.Generator) -> None:
        self._map, self._rng = level_map, rng
        self._places = np.flatnonzero(np.isfinite(level_map.log_silence))
        heard = (level_map.codes[HEARD, :-1] * CODE_STEPS[HEARD]) ** (1 / HEARD_POWER)
        entry, column = np.nonzero(heard >= _MIN_HEARD_SHARE)
        place = level_map.tiles[entry] * TILE + column
        order = np.argsort(place, kind="stable")
        entry, column = entry[order], column[order]
        self._starts = np.searchsorted(place[order], np.arange(level_map.log_silence.size + 1))
        self._mac = np.searchsorted(level_map.starts, entry, "right") - 1
        self._heard = heard[entry, column]
        self._level_dbm = level_map.codes[LEVEL, entry, column] * CODE_STEPS[LEVEL]

    def draw(self, count: int) -> _Scans:
        place = self._rng.choice(self._places, count)
        row, entries = sparse_rows(self._starts, place)
        heard = self._rng.random(len(row), np.float32) < self._heard[entries]
        row, entries = row[heard], entries[heard]
        floor, xy_m = self._map.floor[place // TILE], self._map.xy_m.reshape(-1, 2)[place]
        return _Scans(row, self._mac[entries], self._level_dbm[entries], floor, xy_m)


class FingerprintSampler:
    """Draws scans as they might be months later, on another device, between the survey's places."""

    def __init__(
        self,
        real: Fingerprints,
        level_map: LevelMap,
        physical_aps: np.ndarray,
        freq_mhz: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._real, self._physical_aps, self._rng = real, physical_aps, rng
        self._uniform = rng.random(_RANDOM_TABLE_SIZE)
        self._normal = rng.standard_normal(_RANDOM_TABLE_SIZE)
        self._mapped = _MapSampler(level_map, rng)
        self._max_moved_share = _MAX_MOVED_SHARE * min(1, len(np.unique(physical_aps)) / _MANY_APS)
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
        """Fills half of each place's row from its own floor, and half from the adjacent floors."""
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

    def draw(self, count: int) -> tuple[sparse.coo_array, np.ndarray, np.ndarray]:
        """Returns levels, floors and positions. Every place is equally likely."""
        mapped = round(_MAP_SHARE * count)
        first, second = self._mapped.draw(mapped), self._blend(count - mapped)
        second = second._replace(row=second.row + mapped)
        row, mac, rss_dbm, floor, xy_m = map(np.concatenate, zip(first, second, strict=True))
        return self._damage(row, mac, rss_dbm, count), floor, xy_m

    def _by_ap(self, table: np.ndarray, row: np.ndarray, mac: np.ndarray, count: int) -> np.ndarray:
        """Returns a random number for each reading. Within a scan, an AP's BSSIDs share theirs."""
        start = self._rng.integers(_RANDOM_TABLE_SIZE, size=count)
        return table.take(start[row] + self._physical_aps[mac], mode="wrap")

    def _blend(self, count: int) -> _Scans:
        rng, real = self._rng, self._real
        place = rng.integers(len(self._starts), size=count)
        column = rng.integers(2 * _NEIGHBOURS, size=count)
        pair = np.column_stack([place, self._neighbours[place, column]])
        scans = self._order[self._starts[pair] + rng.integers(self._sizes[pair])]
        # A blend takes each AP from one of two neighbouring places, and lies between them.
        blend = 0.5 * rng.random(count) * (rng.random(count) < _BLEND_SHARE)
        heard = real.rss_dbm[scans.ravel()].tocoo()
        row, second, mac = heard.row // 2, heard.row % 2 == 1, heard.col
        keep = (self._by_ap(self._uniform, row, mac, count) < blend[row]) == second
        xy_m = real.xy_m[scans[:, 0]] + blend[:, None] * np.diff(real.xy_m[scans], axis=1)[:, 0]
        return _Scans(row[keep], mac[keep], heard.data[keep], real.floor[scans[:, 0]], xy_m)

    def _damage(
        self, row: np.ndarray, mac: np.ndarray, rss_dbm: np.ndarray, count: int
    ) -> sparse.coo_array:
        rng = self._rng
        gain_db, slope = rng.normal(0, _GAIN_DB, count), rng.normal(0, _SLOPE, count)
        rss_dbm = rss_dbm + gain_db[row] + slope[row] * (rss_dbm + 75)
        rss_dbm += _SHADOWING_DB * self._by_ap(self._normal, row, mac, count)
        rss_dbm += rng.normal(0, _FADING_DB, len(row))

        gone_share, missed_share = rng.random((2, count)) * [[_MAX_GONE_SHARE], [_MAX_MISSED_SHARE]]
        keep = self._by_ap(self._uniform, row, mac, count) >= gone_share[row]
        keep &= rng.random(len(row)) >= missed_share[row]
        loudest_dbm = np.full(count, -np.inf)
        np.maximum.at(loudest_dbm, row, rss_dbm)
        faintest_dbm = np.where(  # some radios report only their loudest APs
            rng.random(count) < _LOUDEST_ONLY_SHARE,
            loudest_dbm - rng.uniform(*_LOUDEST_SPAN_DB, count),
            rng.uniform(-105, -82, count),
        )
        keep &= rss_dbm > faintest_dbm[row]
        keep &= ~(self._high_band[mac] & (rng.random(count) < _ONE_BAND_SHARE)[row])
        keep |= (np.bincount(row, keep, count) == 0)[row]  # no scan may lose every reading

        # Give some readings to random APs, as if moved, so that no few APs can decide the answer.
        (kept,) = keep.nonzero()
        kept = kept[np.argsort(row[kept], kind="stable")]
        row, mac, macs = row[kept], mac[kept], len(self._physical_aps)
        moved = rng.random(len(row)) < (self._max_moved_share * rng.random(count) ** 2)[row]
        mac[moved] = rng.integers(macs, size=moved.sum())
        return sparse.coo_array((rss_dbm[kept], (row, mac)), shape=(count, macs))
