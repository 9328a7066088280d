"""The geometry behind the map: the surveyed area, a fix's ellipse and heading, and the view."""

import math
from typing import Dict, NamedTuple, Sequence, Tuple

import numpy as np

from edge.bundle.archive import Bundle
from edge.bundle.level_map import PLACES, PlaceLevels
from edge.site import Floor

_CHI2_95 = -2 * math.log(0.05)  # two degrees of freedom
_MARGIN_M = 2.0
_LEAST_HALF_FAN_RAD = 0.1  # a narrower fan cannot be seen


def surveyed_m(bundle: Bundle) -> Dict[Floor, np.ndarray]:
    """Each floor's [place, 2]. A survey of floors alone has none."""
    if bundle.heterognn:
        places = bundle.arrays(PLACES, PlaceLevels)
        areas = {at: places.xy_m[places.floor == at] for at in range(len(bundle.floors))}
    else:
        areas = {spec.floor: np.array(spec.anchors_m) for spec in bundle.gtcns.values()}
    known = {at: xy_m[np.isfinite(xy_m).all(axis=1)] for at, xy_m in areas.items()}
    return {bundle.floors[at]: xy_m.astype(float) for at, xy_m in known.items() if len(xy_m)}


def ellipse_m(cov_m2: Sequence[float], points: int = 48) -> np.ndarray:
    """[point, 2] around the origin: the outline that holds 95% of the fix's Gaussian."""
    xx_m2, xy_m2, yy_m2 = cov_m2
    variances_m2, axes = np.linalg.eigh([[xx_m2, xy_m2], [xy_m2, yy_m2]])
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return (circle * np.sqrt(_CHI2_95 * variances_m2.clip(0))) @ axes.T


def reach_m(cov_m2: Sequence[float]) -> float:
    """The longer half-axis of that ellipse."""
    return float(np.hypot(*ellipse_m(cov_m2, 4).T).max())


def heading_fan(heading_rad: float, var_rad2: float, points: int = 16) -> np.ndarray:
    """[point, 2]: the origin, then the unit arc that holds 95% of the heading's Gaussian."""
    half_rad = min(math.pi, max(_LEAST_HALF_FAN_RAD, 1.96 * math.sqrt(var_rad2)))
    angles = heading_rad + np.linspace(-half_rad, half_rad, points)
    return np.vstack([(0, 0), np.column_stack([np.cos(angles), np.sin(angles)])])


class View(NamedTuple):
    centre_m: np.ndarray
    centre_px: Tuple[float, float]
    px_per_m: float

    def to_px(self, xy_m: np.ndarray) -> np.ndarray:
        return (xy_m - self.centre_m) * self.px_per_m + self.centre_px


def fit(xy_m: np.ndarray, centre_px: Tuple[float, float], size_px: Sequence[float]) -> View:
    low_m, high_m = xy_m.min(axis=0), xy_m.max(axis=0)
    px_per_m = (np.asarray(size_px) / (high_m - low_m + 2 * _MARGIN_M)).min()
    return View((low_m + high_m) / 2, centre_px, float(px_per_m))
