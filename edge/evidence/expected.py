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
# The maps reach this far from a surveyed place, or this many of the places' spacings if farther.
_REACH_M, _REACH_SPACINGS = 6.0, 1.5
_RANGE_REACH_CELLS = 3  # a fix may fall just outside the surveyed area


class ExpectedReadings(NamedTuple):
    """What the maps predict at one point. Each array has one entry per AP of the bundle."""

    heard_share: np.ndarray  # the share of scans that hear the AP
    rss_dbm: np.ndarray  # when heard
    rss_deviation_db: np.ndarray
    range_m: np.ndarray  # NaN for an AP whose ranges are not mapped here
    range_deviation_m: np.ndarray


class RadioMaps:
    """Looks up a bundle's level map and ranging maps together, in dBm and metres.

    The arrays `floor` and `xy_m` list the surveyed places.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._ap_count = len(bundle.aps)
        self._grids = {
            spec.floor: (spec, read_grid_map(bundle, name)) for name, spec in bundle.gtcns.items()
        }
        self._levels: Optional[LevelLikelihood] = None
        if bundle.levels:
            levels = bundle.arrays(LEVEL_MAP, LevelMap)
            self._levels = LevelLikelihood(levels, np.arange(self._ap_count))
            self._slots = np.flatnonzero(levels.log_silence.ravel() > -np.inf)  # not the padding
            self.floor = levels.floor.repeat(TILE)[self._slots]
            self.xy_m = np.nan_to_num(levels.xy_m.reshape(-1, 2))[self._slots]
        else:
            specs = bundle.gtcns.values()
            self.floor = np.array([spec.floor for spec in specs for _ in spec.anchors_m])
            self.xy_m = np.vstack([spec.anchors_m for spec in specs])
        self.has_positions = bool(self.xy_m.any())
        # If the survey had ranges alone, the level map holds levels that were derived from them.
        self.has_rss = not bundle.heterognn or bundle.heterognn.positions or not self.has_positions
        self._reach_m = max(_REACH_M, _REACH_SPACINGS * spacing_m(self.floor, self.xy_m))

    def nearest(self, floor: int, xy_m: np.ndarray) -> Optional[int]:
        """Returns the nearest surveyed place on the floor, or None beyond the maps' reach."""
        (on_floor,) = np.nonzero(self.floor == floor)
        apart_m = np.hypot(*(self.xy_m[on_floor] - xy_m).T)
        near = len(on_floor) and apart_m.min() <= self._reach_m
        return int(on_floor[apart_m.argmin()]) if near else None

    def expected(self, floor: int, xy_m: np.ndarray) -> ExpectedReadings:
        """Beyond the maps' reach, no AP is expected to be heard."""
        unmapped = 0, UNHEARD_DBM, np.nan, np.nan, np.nan
        result = ExpectedReadings(*[np.full(self._ap_count, one, np.float32) for one in unmapped])
        place = self.nearest(floor, xy_m)
        if self._levels and place is not None:
            aps, planes = self._levels.mapped_at(*divmod(int(self._slots[place]), TILE))
            result.heard_share[aps] = planes[HEARD] ** (1 / HEARD_POWER)
            result.rss_dbm[aps] = planes[LEVEL]
            result.rss_deviation_db[aps] = 1 / planes[SHARPNESS]
        if floor in self._grids:
            self._fill_from_grid(result, floor, xy_m)
        return result

    def at_each(self, floor: np.ndarray, xy_m: np.ndarray) -> ExpectedReadings:
        """Returns `expected` for many points, in arrays of [point, AP]."""
        by_point = [self.expected(*point) for point in zip(floor, xy_m)]
        return ExpectedReadings(*np.stack(by_point, axis=1))

    def _fill_from_grid(self, result: ExpectedReadings, floor: int, xy_m: np.ndarray) -> None:
        """A ranging floor's grid is finer than the level map, so its levels are used too."""
        spec, grid = self._grids[floor]
        cells = grid.cells_at(xy_m.item(0), xy_m.item(1), _RANGE_REACH_CELLS)
        if not len(cells):
            return
        cell = cells[np.square(grid.xy_m[cells] - xy_m).sum(axis=1).argmin()]
        aps = np.array(spec.aps)
        means, deviations = (a[:, cell].reshape(-1, len(aps)) for a in (grid.mean, grid.deviation))
        for quantity, mean, deviation in zip(spec.quantities, means, deviations):
            values = result.range_m if quantity.name == RANGE else result.rss_dbm
            spread = result.range_deviation_m if quantity.name == RANGE else result.rss_deviation_db
            mapped = ~np.isnan(mean)
            values[aps[mapped]] = quantity.centre + quantity.spread * mean[mapped]
            spread[aps[mapped]] = quantity.spread * deviation[mapped]
