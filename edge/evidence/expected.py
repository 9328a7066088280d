"""What a bundle's radio maps say that each AP should read at a point."""

from typing import NamedTuple, Optional

import numpy as np

from edge.bundle.archive import Bundle
from edge.bundle.grid_map import read_grid_map
from edge.bundle.level_map import HEARD, LEVEL, LEVEL_MAP, SHARPNESS, TILE, LevelMap
from edge.bundle.level_smoothing import spacing_m
from edge.constants import HEARD_POWER
from edge.estimator.level_likelihood import LevelLikelihood
from edge.scan import RANGE

UNHEARD_DBM = -100.0
# So far from a surveyed place the maps say nothing, unless the survey's own places are as sparse.
_REACH_M, _REACH_SPACINGS = 6.0, 1.5
_RANGE_REACH = 3  # cells; a fix may fall just outside the surveyed area


class ExpectedReadings(NamedTuple):
    """Each array has an entry for each of the bundle's APs."""

    heard_share: np.ndarray  # of scans
    rss_dbm: np.ndarray  # when heard
    rss_deviation_db: np.ndarray
    range_m: np.ndarray  # NaN where it is not mapped
    range_deviation_m: np.ndarray


class RadioMaps:
    def __init__(self, bundle: Bundle) -> None:
        self._aps = len(bundle.aps)
        # Without it, the map of levels holds what the survey's ranges suggest.
        self.has_rss = not bundle.heterognn or bundle.heterognn.positions
        self._grids = {
            spec.floor: (spec, read_grid_map(bundle, name)) for name, spec in bundle.gtcns.items()
        }
        self._levels: Optional[LevelLikelihood] = None
        # Where the survey went: [place] and [place, 2].
        if bundle.levels:
            levels = bundle.arrays(LEVEL_MAP, LevelMap)
            self._levels = LevelLikelihood(levels, np.arange(self._aps))
            self._slots = np.flatnonzero(levels.log_silence.ravel() > -np.inf)
            self.floor = levels.floor.repeat(TILE)[self._slots]
            self.xy_m = np.nan_to_num(levels.xy_m.reshape(-1, 2))[self._slots]
        else:
            anchors = [(floor, *xy) for floor, (s, _) in self._grids.items() for xy in s.anchors_m]
            self.floor, self.xy_m = np.array(anchors)[:, 0].astype(int), np.array(anchors)[:, 1:]
        self.has_positions = bool(self.xy_m.any())
        self.has_rss = self.has_rss or not self.has_positions
        self._reach_m = max(_REACH_M, _REACH_SPACINGS * spacing_m(self.floor, self.xy_m))

    def nearest(self, floor: int, xy_m: np.ndarray) -> Optional[int]:
        """Of the surveyed places on that floor; None if the point lies beyond the survey."""
        (on_floor,) = np.nonzero(self.floor == floor)
        apart_m = np.hypot(*(self.xy_m[on_floor] - xy_m).T)
        near = len(on_floor) and apart_m.min() <= self._reach_m
        return int(on_floor[apart_m.argmin()]) if near else None

    def expected(self, floor: int, xy_m: np.ndarray) -> ExpectedReadings:
        """Beyond the survey, nothing is expected."""
        unmapped = np.array([[0], [UNHEARD_DBM], [np.nan], [np.nan], [np.nan]], np.float32)
        found, nearest = (
            ExpectedReadings(*unmapped.repeat(self._aps, axis=1)),
            self.nearest(floor, xy_m),
        )
        if self._levels and nearest is not None:
            aps, planes = self._levels.mapped_at(*divmod(int(self._slots[nearest]), TILE))
            found.heard_share[aps] = planes[HEARD] ** (1 / HEARD_POWER)
            found.rss_dbm[aps], found.rss_deviation_db[aps] = planes[LEVEL], 1 / planes[SHARPNESS]
        if floor in self._grids:
            self._add_ranging(found, floor, xy_m)
        return found

    def at_each(self, floor: np.ndarray, xy_m: np.ndarray) -> ExpectedReadings:
        """As [point, AP]."""
        return ExpectedReadings(
            *np.stack([self.expected(*one) for one in zip(floor, xy_m)], axis=1)
        )

    def _add_ranging(self, found: ExpectedReadings, floor: int, xy_m: np.ndarray) -> None:
        """A ranging floor's own map is the finer one, for levels too."""
        spec, grid = self._grids[floor]
        cells, aps = grid.cells_at(float(xy_m[0]), float(xy_m[1]), _RANGE_REACH), np.array(spec.aps)
        if not len(cells):
            return
        cell = cells[np.square(grid.xy_m[cells] - xy_m).sum(axis=1).argmin()]
        means, deviations = (a[:, cell].reshape(-1, len(aps)) for a in (grid.mean, grid.deviation))
        for quantity, mean, deviation in zip(spec.quantities, means, deviations):
            values, spreads = found[3:] if quantity.name == RANGE else found[1:3]
            mapped = ~np.isnan(mean)
            values[aps[mapped]] = quantity.centre + quantity.spread * mean[mapped]
            spreads[aps[mapped]] = quantity.spread * deviation[mapped]
