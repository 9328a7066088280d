"""The surveyed area and a fix's ellipse, in the survey's metres."""

import math
from typing import Any, Dict, Iterable, List, Sequence

import numpy as np

from edge.bundle.archive import Bundle
from edge.bundle.level_map import PLACES, PlaceLevels
from edge.fix import CHI2_95
from edge.plans.areas import Area
from edge.site import Floor

AREA_RADIUS_M = 3.0  # the surveyed area is drawn as a disc of this size around each place
_CELL_M = AREA_RADIUS_M / 3


def surveyed_m(bundle: Bundle) -> Dict[Floor, np.ndarray]:
    """Each floor's [place, 2]. A survey of floors alone has none."""
    if bundle.heterognn:
        places = bundle.arrays(PLACES, PlaceLevels)
        areas = {at: places.xy_m[places.floor == at] for at in range(len(bundle.floors))}
    else:
        areas = {spec.floor: np.array(spec.anchors_m) for spec in bundle.gtcns.values()}
    known = {at: xy_m[np.isfinite(xy_m).all(axis=1)] for at, xy_m in areas.items()}
    return {bundle.floors[at]: xy_m.astype(float) for at, xy_m in known.items() if len(xy_m)}


def rounded_m(xy_m: Any) -> Any:
    """To centimetres, as nested lists."""
    return np.round(np.asarray(xy_m, float), 2).tolist()


def thinned_m(xy_m: np.ndarray) -> np.ndarray:
    """Fewer places, whose discs have the same outline to the eye."""
    _, first = np.unique(np.floor(xy_m / _CELL_M) @ [1, 1j], return_index=True)
    return np.asarray(xy_m[np.sort(first)])


def area_m2(xy_m: np.ndarray) -> float:
    """What the discs around these places cover together."""
    steps = np.arange(-round(AREA_RADIUS_M / _CELL_M), round(AREA_RADIUS_M / _CELL_M) + 1)
    around = (steps[:, None] + 1j * steps).ravel()
    disc = around[np.abs(around) * _CELL_M <= AREA_RADIUS_M]
    cells = np.unique(np.floor(xy_m / _CELL_M) @ [1, 1j])
    return len(np.unique(cells[:, None] + disc)) * _CELL_M**2


def areas_json(areas: Iterable[Area]) -> List[Dict[str, Any]]:
    """As the screens draw them."""
    return [
        {
            "rings_m": [rounded_m(ring) for ring in area.rings],
            "box_m": rounded_m([area.rings[0].min(axis=0), area.rings[0].max(axis=0)]),
            "walkable": area.walkable,
            "name": area.name,
        }
        for area in areas
    ]


def ellipse_m(cov_m2: Sequence[float], points: int = 48) -> np.ndarray:
    """[point, 2] around the origin: the outline that holds 95% of the fix's Gaussian."""
    xx_m2, xy_m2, yy_m2 = cov_m2
    variances_m2, axes = np.linalg.eigh([[xx_m2, xy_m2], [xy_m2, yy_m2]])
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray((circle * np.sqrt(CHI2_95 * variances_m2.clip(0))) @ axes.T)


def reach_m(cov_m2: Sequence[float]) -> float:
    """The longer half-axis of that ellipse."""
    xx_m2, xy_m2, yy_m2 = cov_m2
    return math.sqrt(CHI2_95 * ((xx_m2 + yy_m2) / 2 + math.hypot((xx_m2 - yy_m2) / 2, xy_m2)))
