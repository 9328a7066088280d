"""Chooses where to survey more: rings around errors, gaps and spots that hear too few APs."""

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
from calibration.raster import Raster
from calibration.survey.model import XY, Survey
from edge.bundle.archive import Bundle
from edge.bundle.ground import OFF_PATH_STEP_M
from edge.constants import MIN_APS
from edge.scan import RANGE, RSS, ap_key
from edge.site import ap_index

_MIN_RADIUS_M, _RADIUS_SHARE = 2.0, 0.06  # a ring's radius is this share of the floor's length
_ERROR_RINGS, _GAP_RINGS = 3, 4
_APART_RADII = 3  # rings of one kind keep this far apart, so that one fault cannot take them all
# A point that misses weighs its error over the limit, up to a cap. A ring needs a total weight of
# 2: two points beyond the limit, or one beyond twice the limit.
_MIN_RING_WEIGHT, _MAX_MISS_WEIGHT = 2.0, 4.0
_MIN_MISSED_SHARE = 0.2  # if fewer of a ring's fixes miss, they are strays, as on a change of floor
_GAP_REACH_RADII = 4  # ground further from the survey was left out on purpose
_PATH_HALF_WIDTH_M = 1.0
_MIN_SPARSE_SCANS = 3  # a single scan with few APs is the radio's fault, not the site's


class Ring(NamedTuple):
    """A circle on a floor's map, and the reason to survey more there."""

    xy_m: np.ndarray
    radius_m: float
    why: str


class Gaps(NamedTuple):
    """Cells of ground that are far from any survey scan."""

    xy_m: np.ndarray = np.zeros((0, 2))
    apart_m: np.ndarray = np.zeros(0)  # from the survey
    cell_m: float = 1.0
    near_m: float = np.inf  # ground this near the survey counts as surveyed
    surveyed_share: float | None = None  # of the walkable ground, if a plan bounds that


def find_gaps(bundle: Bundle, floor: int | None, surveyed_m: np.ndarray) -> Gaps:
    if floor not in bundle.ground.rasters or len(surveyed_m) < 4:
        return Gaps()
    ground = bundle.ground.rasters[floor]
    raster = Raster.of(ground)
    xy_m = np.moveaxis(raster.centres_m(), 0, -1)
    depth, off_path_steps = np.moveaxis(ground.codes, -1, 0)
    walkable, off_path_m = depth == 0, off_path_steps * OFF_PATH_STEP_M
    # Only a level map keeps every place, and so shows a leg that was walked without scans.
    apart_m = KDTree(surveyed_m).query(xy_m)[0] if bundle.heterognn else off_path_m
    limit_m = near_m(surveyed_m)
    near = apart_m <= limit_m
    # A plan bounds the walkable ground if most of the raster's border is not walkable.
    bounded = np.r_[walkable[[0, -1]].ravel(), walkable[:, [0, -1]].ravel()].mean() < 0.5
    if not bounded:  # beyond what the survey walked or encloses, there may be no building
        walkable &= binary_fill_holes(near | (off_path_m <= _PATH_HALF_WIDTH_M))
    share = float(near[walkable].mean()) if bounded else None
    return Gaps(xy_m[walkable & ~near], apart_m[walkable & ~near], raster.cell_m, limit_m, share)


def find_rings(
    bundle: Bundle,
    survey: Survey,
    surveyed_m: np.ndarray,
    gaps: Gaps,
    scans: pd.DataFrame,
    limit_m: float,
) -> list[Ring]:
    """`survey` and `scans`, from `outcomes`, are one floor's. Errors within `limit_m` are fine."""
    if not survey.has_positions or not len(surveyed_m):
        return []
    radius_m = max(_MIN_RADIUS_M, _RADIUS_SHARE * np.ptp(surveyed_m, axis=0).max())
    rings = list(islice(_error_rings(scans, radius_m, limit_m), _ERROR_RINGS))
    for gap in islice(_gap_rings(gaps, radius_m), _GAP_RINGS):
        for number, ring in enumerate(rings):
            if math.dist(gap.xy_m, ring.xy_m) <= radius_m:  # the gap explains those errors
                rings[number] = ring._replace(why=f"{ring.why} {gap.why}")
                break
        else:
            rings.append(gap)
    return [*rings, *islice(_few_ap_rings(bundle, survey, radius_m), 1)]


def _error_rings(scans: pd.DataFrame, radius_m: float, limit_m: float) -> Iterator[Ring]:
    points = point_errors_m(scans)
    weight = (points["error_m"] / limit_m).clip(upper=_MAX_MISS_WEIGHT).to_numpy()
    missed_m, weight = points[XY].to_numpy(float)[weight > 1], weight[weight > 1]
    for at in _heaviest(missed_m, weight, radius_m, _MIN_RING_WEIGHT):
        inside = scans[np.hypot(*(scans[XY].to_numpy(float) - missed_m[at]).T) <= radius_m]
        if (inside["error_m"].fillna(np.inf) > limit_m).mean() >= _MIN_MISSED_SHARE:
            yield Ring(missed_m[at], radius_m, _errors_text(inside, limit_m))


def _gap_rings(gaps: Gaps, radius_m: float) -> Iterator[Ring]:
    reached = gaps.apart_m <= max(_GAP_REACH_RADII * radius_m, 2 * gaps.near_m)
    gaps_m, apart_m = gaps.xy_m[reached], gaps.apart_m[reached]
    what = "Walkable ground" if gaps.surveyed_share is not None else "A hole in the survey,"
    # A gap weighs its area times its distance from the survey. A ring needs `near_m` cubed.
    for at in _heaviest(gaps_m, apart_m * gaps.cell_m**2, radius_m, gaps.near_m**3):
        why = f"{what} about {apart_m[at]:.0f} m from the nearest surveyed place."
        yield Ring(gaps_m[at], radius_m, why)


def _few_ap_rings(bundle: Bundle, survey: Survey, radius_m: float) -> Iterator[Ring]:
    scans_m = survey.scans[XY].dropna().to_numpy(float)
    heard = _aps_heard(bundle, survey, scans_m, radius_m)
    sparse_m, heard = scans_m[heard < MIN_APS], heard[heard < MIN_APS]
    for at in _heaviest(sparse_m, np.ones(len(sparse_m)), radius_m, _MIN_SPARSE_SCANS):
        why = f"Too few APs: all scans here together hear {heard[at]}. Add {MIN_APS - heard[at]}."
        yield Ring(sparse_m[at], radius_m, why)


def _heaviest(xy_m: np.ndarray, weight: np.ndarray, radius_m: float, least: float) -> Iterator[int]:
    """Yields the points whose rings hold the most weight, for as long as that reaches `least`."""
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
    """Counts, up to MIN_APS, the site's physical APs that scans hear around each spot."""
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
