"""The shapes that the screens draw, in metres: the surveyed area, areas, and a fix's ellipse."""

import math
from typing import Any, Dict, Iterable, List, Sequence

import numpy as np

from edge.bundle.archive import Bundle
from edge.bundle.level_map import PLACES, PlaceLevels
from edge.fix import CHI2_95
from edge.plans.areas import Area
from edge.site import Floor

AREA_RADIUS_M = 3.0  # the surveyed area is drawn as a disc of this size around each place
_RADIUS_CELLS = 3
_CELL_M = AREA_RADIUS_M / _RADIUS_CELLS
_ELLIPSE_POINTS = 48


def surveyed_m(bundle: Bundle) -> Dict[Floor, np.ndarray]:
    """The surveyed positions on each floor, as [place, 2]. Floors with none are left out."""
    if bundle.heterognn:
        places = bundle.arrays(PLACES, PlaceLevels)
        areas = {at: places.xy_m[places.floor == at] for at in range(len(bundle.floors))}
    else:
        areas = {spec.floor: np.array(spec.anchors_m) for spec in bundle.gtcns.values()}
    known = {at: xy_m[np.isfinite(xy_m).all(axis=1)] for at, xy_m in areas.items()}
    return {bundle.floors[at]: xy_m.astype(float) for at, xy_m in known.items() if len(xy_m)}


def rounded_m(xy_m: Any) -> Any:
    """Rounds positions to centimetres, and returns nested lists for JSON."""
    return np.round(np.asarray(xy_m, float), 2).tolist()


def _cells(xy_m: np.ndarray) -> np.ndarray:
    """Each position's grid cell, as column + 1j * row, which `np.unique` takes as one value."""
    return np.asarray(np.floor(xy_m / _CELL_M) @ [1, 1j])


def thinned_m(xy_m: np.ndarray) -> np.ndarray:
    """Keeps the first position in each grid cell. Discs around these look the same as before."""
    _, first = np.unique(_cells(xy_m), return_index=True)
    return np.asarray(xy_m[np.sort(first)])


def area_m2(xy_m: np.ndarray) -> float:
    """The area of the union of the discs around these positions, counted in grid cells."""
    steps = np.arange(-_RADIUS_CELLS, _RADIUS_CELLS + 1)
    square = (steps[:, None] + 1j * steps).ravel()
    disc = square[np.abs(square) <= _RADIUS_CELLS]
    return len(np.unique(np.unique(_cells(xy_m))[:, None] + disc)) * _CELL_M**2


def areas_json(areas: Iterable[Area]) -> List[Dict[str, Any]]:
    """Converts areas to the JSON that the page draws."""
    return [
        {
            "rings_m": [rounded_m(ring) for ring in area.rings],
            "box_m": rounded_m([area.rings[0].min(axis=0), area.rings[0].max(axis=0)]),
            "walkable": area.walkable,
            "name": area.name,
        }
        for area in areas
    ]


def ellipse_m(cov_m2: Sequence[float]) -> np.ndarray:
    """The outline of a fix's 95% ellipse, as [point, 2], centred on the origin."""
    xx_m2, xy_m2, yy_m2 = cov_m2
    variances_m2, axes = np.linalg.eigh([[xx_m2, xy_m2], [xy_m2, yy_m2]])
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray((circle * np.sqrt(CHI2_95 * variances_m2.clip(0))) @ axes.T)


def reach_m(cov_m2: Sequence[float]) -> float:
    """The semi-major axis of a fix's 95% ellipse."""
    xx_m2, xy_m2, yy_m2 = cov_m2
    return math.sqrt(CHI2_95 * ((xx_m2 + yy_m2) / 2 + math.hypot((xx_m2 - yy_m2) / 2, xy_m2)))
