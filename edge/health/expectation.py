"""What the bundle's radio maps say that a visit should have heard."""

from typing import NamedTuple, Optional

import numpy as np

from edge.bundle.archive import Bundle
from edge.bundle.grid_map import read_grid_map
from edge.bundle.level_map import CODE_STEPS, HEARD, LEVEL, LEVEL_MAP, TILE, LevelMap
from edge.constants import HEARD_POWER
from edge.health.visits import Visit
from edge.scan import RANGE

UNHEARD_DBM = -100.0
_RANGE_REACH = 3  # cells; a fix may fall just outside the surveyed area


class Expected(NamedTuple):
    """Each array has an entry for each of the bundle's APs."""

    heard_share: np.ndarray  # of scans
    rss_dbm: np.ndarray  # when heard
    range_m: np.ndarray  # NaN where it is not mapped


class SiteMaps:
    def __init__(self, bundle: Bundle) -> None:
        self._aps = len(bundle.aps)
        self._levels: Optional[LevelMap] = None
        # Where the survey went: [place] and [place, 2].
        self.floor, self.xy_m = np.zeros(0, int), np.zeros((0, 2))
        self._grids = {
            spec.floor: (spec, read_grid_map(bundle, name)) for name, spec in bundle.gtcns.items()
        }
        if bundle.levels:
            self._levels = levels = bundle.arrays(LEVEL_MAP, LevelMap)
            self._slots = np.flatnonzero(levels.log_silence.ravel() > -np.inf)
            self.floor = levels.floor.repeat(TILE)[self._slots]
            self.xy_m = np.nan_to_num(levels.xy_m.reshape(-1, 2))[self._slots]
            self._entry_aps = np.repeat(np.arange(self._aps), np.diff(levels.starts))
            self._by_tile = np.argsort(levels.tiles, kind="stable")
            tiles = np.arange(len(levels.floor) + 1)
            self._tile_starts = np.searchsorted(levels.tiles[self._by_tile], tiles)
        elif self._grids:
            anchors = [(floor, *xy) for floor, (s, _) in self._grids.items() for xy in s.anchors_m]
            self.floor, self.xy_m = np.array(anchors)[:, 0].astype(int), np.array(anchors)[:, 1:]

    def nearest(self, visit: Visit) -> Optional[int]:
        """Of the surveyed places on its floor."""
        on_floor = np.flatnonzero(self.floor == visit.floor)
        apart_m2 = np.square(self.xy_m[on_floor] - visit.xy_m).sum(axis=1)
        return int(on_floor[apart_m2.argmin()]) if len(on_floor) else None

    def at(self, visit: Visit) -> Expected:
        share, rss_dbm = np.zeros(self._aps), np.full(self._aps, UNHEARD_DBM)
        range_m = np.full(self._aps, np.nan)
        nearest = self.nearest(visit)
        if self._levels and nearest is not None:
            tile, slot = divmod(self._slots[nearest], TILE)
            entries = self._by_tile[self._tile_starts[tile] : self._tile_starts[tile + 1]]
            planes = self._levels.codes[:, entries, slot] * CODE_STEPS[:, None]
            share[self._entry_aps[entries]] = planes[HEARD] ** (1 / HEARD_POWER)
            rss_dbm[self._entry_aps[entries]] = planes[LEVEL]
        if visit.floor in self._grids:
            spec, grid = self._grids[visit.floor]
            cells, aps = grid.cells_at(*visit.xy_m, _RANGE_REACH), list(spec.aps)
            if len(cells):
                cell = cells[np.square(grid.xy_m[cells] - visit.xy_m).sum(axis=1).argmin()]
                for quantity, mean in zip(
                    spec.quantities, grid.mean[:, cell].reshape(-1, len(aps))
                ):
                    values = quantity.centre + quantity.spread * mean
                    if quantity.name == RANGE:
                        range_m[aps] = values
                    elif not self._levels:
                        rss_dbm[aps] = np.where(np.isnan(values), UNHEARD_DBM, values)
        return Expected(share, rss_dbm, range_m)
