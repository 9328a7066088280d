"""Estimates where on a floor a receiver can be, from where the surveyor went."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

_MIN_CELL_M = 0.1
_MAX_CELLS = 20_000
_MAX_RASTER_CELLS = 4_000_000
_MIN_REACH_M = 0.8
_HULL_MARGIN_M, _MARGIN_M = 0.15, 0.3
_BRIDGED_SPACINGS, _MAX_BRIDGE_M = 3.0, 8.0
_BESIDE_WEIGHT = 0.08  # for ground that is near a place, but not between places
_EDGE_SOFTNESS_M = 0.3
_MIN_WEIGHT = 0.02


@dataclass(frozen=True)
class SurveyedArea:
    """The cells of a raster that lie near or between the survey's places."""

    corner_m: np.ndarray
    cell_m: float
    raster: np.ndarray  # [x, y] to cell number, -1 outside
    xy_m: np.ndarray  # [cell, 2]
    weight: np.ndarray  # [cell], 1 well inside and fading at the edge
    spacing_m: float  # between neighbouring survey places

    def cell_at(self, xy_m: np.ndarray) -> np.ndarray:
        index = np.rint((xy_m - self.corner_m) / self.cell_m).astype(int)
        index = np.clip(index, 0, np.array(self.raster.shape) - 1)
        return self.raster[index[..., 0], index[..., 1]]


def surveyed_area(places_m: np.ndarray) -> SurveyedArea:
    """Rasterises the ground around the places, with the finest cells that _MAX_CELLS allows."""
    tree = KDTree(places_m)
    spacing_m = float(np.median(tree.query(places_m, k=min(4, len(places_m)))[0][:, -1]))
    reach_m = max(1.1 * spacing_m, _MIN_REACH_M)
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    directions = np.stack([np.cos(angles), np.sin(angles)])
    # The area ends at the places' convex hull, since in a room a wall usually lies beyond it.
    hull_m = (places_m @ directions).max(axis=0) + _HULL_MARGIN_M

    gap_m = max(min(_BRIDGED_SPACINGS * spacing_m, _MAX_BRIDGE_M), reach_m)
    border_m = gap_m + 4 * _EDGE_SOFTNESS_M
    size_m = np.ptp(places_m, axis=0) + 2 * border_m
    cell_m = max(_MIN_CELL_M, float(np.sqrt(size_m.prod() / _MAX_RASTER_CELLS)))
    while True:
        corner_m = places_m.min(axis=0) - border_m - cell_m
        shape = tuple(np.ceil(size_m / cell_m).astype(int) + 3)
        xy_m = corner_m + cell_m * np.indices(shape).reshape(2, -1).T
        apart_m = tree.query(xy_m, distance_upper_bound=border_m + cell_m)[0]
        near = np.isfinite(apart_m)
        hull = np.zeros(len(xy_m))
        hull[near] = _fading((xy_m[near] @ directions - hull_m).max(axis=1) - cell_m / 2)
        # A morphological closing fills the gaps between places, and adds nothing around them.
        grown = (apart_m <= gap_m).reshape(shape)
        outside_m = gap_m - cell_m * (distance_transform_edt(grown).ravel() + 0.5)
        between = _fading(outside_m - _MARGIN_M) * _fading(apart_m - 1.5 * reach_m)
        weight = hull * np.maximum(between, _BESIDE_WEIGHT * _fading(apart_m - reach_m))
        inside = weight > _MIN_WEIGHT
        if inside.sum() <= _MAX_CELLS:
            raster = np.where(inside, np.cumsum(inside) - 1, -1).reshape(shape)
            return SurveyedArea(corner_m, cell_m, raster, xy_m[inside], weight[inside], spacing_m)
        cell_m *= 1.05 * np.sqrt(inside.sum() / _MAX_CELLS)


def _fading(beyond_m: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (np.maximum(beyond_m, 0) / _EDGE_SOFTNESS_M) ** 2)
