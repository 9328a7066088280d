"""Where to survey more. Each reason is worked out from what lies within its ring."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import binary_fill_holes
from scipy.spatial import KDTree

from calibration.evaluation.held_out import near_m
from calibration.evaluation.verdict import point_errors_m
from calibration.survey.model import XY, Survey
from edge.bundle.archive import Bundle
from edge.bundle.ground import OFF_PATH_STEP_M
from edge.constants import MIN_APS
from edge.scan import RANGE, RSS, ap_key
from edge.site import ap_index

_MIN_RADIUS_M, _RADIUS_SHARE = 2.0, 0.06  # of the floor's size, if that is more
_ERROR_RINGS, _GAP_RINGS = 3, 4
_APART_RADII = 3  # between rings of a kind, so that one large fault does not take them all
# In limits: two points beyond the limit earn a ring, as does one beyond twice it.
_MIN_MISS, _MAX_MISS = 2.0, 4.0
_MIN_MISSED_SHARE = 0.2  # of a ring's fixes; fewer are strays, as on a change of floor
_GAP_REACH_RADII = 4  # ground further from the survey was left out on purpose
_LEG_M = 1.0  # each side of a walked line
_MIN_DEAF_SCANS = 3  # one thin scan is the radio's doing


class Ring(NamedTuple):
    xy_m: np.ndarray
    radius_m: float
    why: str


class Gaps(NamedTuple):
    """Cells of ground that are far from any survey scan."""

    xy_m: np.ndarray = np.zeros((0, 2))
    apart_m: np.ndarray = np.zeros(0)  # from the survey
    cell_m: float = 1.0
    near_m: float = np.inf  # what is this near the survey is no gap
    surveyed_share: float | None = None  # of the walkable ground, if a plan bounds that


def find_gaps(bundle: Bundle, floor: int | None, surveyed_m: np.ndarray) -> Gaps:
    if floor not in bundle.ground.rasters or len(surveyed_m) < 4:
        return Gaps()
    grid_m, codes = bundle.ground.rasters[floor]
    xy_m = grid_m[:2] + grid_m[2] * np.moveaxis(np.indices(codes.shape[:2]), 0, -1)
    walkable, off_path_m = codes[..., 0] == 0, codes[..., 1] * OFF_PATH_STEP_M
    # Only a level map keeps every place, and so shows a leg that was walked without scans.
    apart_m = KDTree(surveyed_m).query(xy_m)[0] if bundle.heterognn else off_path_m
    limit_m = near_m(surveyed_m)
    near = apart_m <= limit_m
    bounded = np.r_[walkable[[0, -1]].ravel(), walkable[:, [0, -1]].ravel()].mean() < 0.5
    if not bounded:  # beyond what the survey walked or went round, there may be no building
        walkable &= binary_fill_holes(near | (off_path_m <= _LEG_M))
    share = float(near[walkable].mean()) if bounded else None
    return Gaps(xy_m[walkable & ~near], apart_m[walkable & ~near], grid_m[2], limit_m, share)


def find_rings(
    bundle: Bundle,
    survey: Survey,
    surveyed_m: np.ndarray,
    gaps: Gaps,
    scans: pd.DataFrame,
    limit_m: float,
) -> list[Ring]:
    """For one floor's `survey` and `outcomes`. Errors within `limit_m` need no ring."""
    if not survey.has_positions or not len(surveyed_m):
        return []
    radius_m = max(_MIN_RADIUS_M, _RADIUS_SHARE * np.ptp(surveyed_m, axis=0).max())
    rings: list[Ring] = []
    points = point_errors_m(scans)
    misses = (points["error_m"] / limit_m).clip(upper=_MAX_MISS).to_numpy()
    missed_m, misses = points[XY].to_numpy(float)[misses > 1], misses[misses > 1]
    for at in _heaviest(missed_m, misses, radius_m, _MIN_MISS):
        inside = np.hypot(*(scans[XY].to_numpy(float) - missed_m[at]).T) <= radius_m
        missed_share = (~(scans["error_m"][inside] <= limit_m)).mean()
        if len(rings) < _ERROR_RINGS and missed_share >= _MIN_MISSED_SHARE:
            rings.append(Ring(missed_m[at], radius_m, _errors_text(scans[inside], limit_m)))

    reached = gaps.apart_m <= max(_GAP_REACH_RADII * radius_m, 2 * gaps.near_m)
    gaps_m, apart_m = gaps.xy_m[reached], gaps.apart_m[reached]
    # A gap earns a ring with the volume of a cube of `near_m`: its area times its distance.
    widest = _heaviest(gaps_m, apart_m * gaps.cell_m**2, radius_m, gaps.near_m**3)
    for at in islice(widest, _GAP_RINGS):
        what = "Walkable ground" if gaps.surveyed_share is not None else "A hole in the survey,"
        why = f"{what} about {apart_m[at]:.0f} m from the nearest surveyed place."
        for number, ring in enumerate(rings):
            if math.dist(gaps_m[at], ring.xy_m) <= radius_m:  # the gap explains those errors
                rings[number] = ring._replace(why=f"{ring.why} {why}")
                break
        else:
            rings.append(Ring(gaps_m[at], radius_m, why))

    scans_m = survey.scans[XY].dropna().to_numpy(float)
    heard = _aps_heard(bundle, survey, scans_m, radius_m)
    deaf_m, heard = scans_m[heard < MIN_APS], heard[heard < MIN_APS]
    for at in islice(_heaviest(deaf_m, np.ones(len(deaf_m)), radius_m, _MIN_DEAF_SCANS), 1):
        why = f"Too few APs: all scans here together hear {heard[at]}. Add {MIN_APS - heard[at]}."
        rings.append(Ring(deaf_m[at], radius_m, why))
    return rings


def _heaviest(xy_m: np.ndarray, weight: np.ndarray, radius_m: float, least: float) -> Iterator[int]:
    """The points whose rings hold the most weight, and at `least` so much."""
    # The heaviest point of each small square stands for it, which bounds the work.
    order = np.argsort(-weight, kind="stable")
    squares = xy_m[order] // (radius_m / 4)
    _, first, square = np.unique(squares, axis=0, return_index=True, return_inverse=True)
    points, weight = order[first], np.bincount(square.ravel(), weight[order])
    tree = KDTree(xy_m[points])
    totals = np.array([weight[own].sum() for own in tree.query_ball_point(tree.data, radius_m)])
    while totals.max(initial=0) >= least:
        at = np.lexsort([weight, totals.round(6)])[-1]
        totals[tree.query_ball_point(tree.data[at], _APART_RADII * radius_m)] = 0
        yield points[at]


def _errors_text(scans: pd.DataFrame, limit_m: float) -> str:
    errors_m = scans["error_m"]
    far = f"Errors over {limit_m:g} m in {{}} fixes, up to {errors_m.max():.1f} m."
    faults = {
        far: errors_m > limit_m,
        "The wrong floor in {} fixes.": scans["answered"] & ~scans["right_floor"],
        "No fix from {} scans.": ~scans["answered"],
    }
    return " ".join(
        text.format(f"{own.sum():,} of {len(own):,}") for text, own in faults.items() if own.any()
    )


def _aps_heard(bundle: Bundle, survey: Survey, spots_m: np.ndarray, radius_m: float) -> np.ndarray:
    """How many of the site's physical APs some scan hears, within the radius of each spot."""
    index = ap_index(bundle.aps)
    physical = np.array(
        [bundle.aps[index[k]].physical_ap if (k := ap_key(n)) in index else -1 for n in survey.aps]
    )
    readings = survey.readings.dropna(subset=[RSS, RANGE], how="all")
    heard_m = pd.DataFrame(survey.xy_m[readings["scan"]], physical[readings["ap"]]).dropna()
    counts = np.zeros(len(spots_m), int)
    for _, own_m in heard_m[heard_m.index >= 0].groupby(level=0):
        few = counts < MIN_APS
        counts[few] += KDTree(own_m.drop_duplicates()).query(spots_m[few])[0] <= radius_m
    return counts
