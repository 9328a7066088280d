"""Rasterises each floor's walkable ground from the survey's paths, a plan's areas and a ROS map."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import ImageDraw

from calibration.plans import SitePlans, picture
from calibration.raster import PLAN_REACH_M, Raster, size_m2
from calibration.survey.model import XY, Survey
from edge.bundle.ground import FULL_CODE, OFF_PATH_STEP_M, FloorGround, Ground
from edge.errors import Say
from edge.plans.areas import Area
from edge.plans.image import MAX_SIDE_PX
from edge.plans.plan import Plan

_MIN_CELL_M, _MAX_CELLS = 0.25, 250_000
_MARGIN_M = 8.0  # the raster extends this far beyond the survey and the plan's areas
_WALKED_M = 1.0  # ground this near the survey is walkable, whatever a plan says
_FULL_DEPTH_M = 2.0  # an obstacle counts in full only this far inside, since plans and fixes err
_MAX_BLOCKED_SHARE = 0.5  # if more of the survey lies on obstacles, the plan is probably misplaced
_MAX_STRIDE_M = 10.0  # the path between two scans that are further apart is unknown


def lay_ground(
    survey: Survey,
    plans: SitePlans,
    say: Say = lambda text: None,
    more: tuple[np.ndarray, np.ndarray] | None = None,
    walked: bool = True,
) -> dict[int, FloorGround]:
    """Returns the ground by floor number. A survey without positions has none.

    `more` has the floors and positions of other surveyed places. Pass `walked=False` for simulated
    scans, which show how far the floor reaches but are no evidence of paths.
    """
    if not survey.has_positions:
        return {}
    rasters = {}
    for floor in np.unique(survey.scans["floor"]).tolist():
        legs_m, label = _legs_m(survey, floor), survey.floors[floor]
        if more:
            more_floor, more_m = more
            legs_m = np.vstack([legs_m, more_m[more_floor == floor, None].repeat(2, axis=1)])
        areas = [area for area in plans.areas.get(label, ()) if area.walkable is not None]
        plan = plans.plans.get(label)
        ros_map = plan if plan and plan.occupancy else None
        outlines_m = [area.rings[0] for area in areas] + ([ros_map.corners_m()] if ros_map else [])
        raster = _floor_raster(legs_m.reshape(-1, 2), outlines_m)
        off_path_m = _off_path_m(raster, legs_m) if walked else np.full(raster.shape, np.inf)
        walkable = _walkable(raster, areas, ros_map)
        blocked_share = 1 - walkable[off_path_m == 0].mean() if walked else 0.0
        if blocked_share > _MAX_BLOCKED_SHARE:
            say(
                f"{blocked_share:.0%} of the survey of {label} lies on ground "
                "that its plan calls not walkable; check the plan's units, origin and y axis"
            )
        codes = _codes(raster.distances_m(walkable | (off_path_m <= _WALKED_M)), off_path_m)
        rasters[floor] = FloorGround(np.append(raster.corner_m, raster.cell_m), codes)
    return rasters


def merged_ground(old: FloorGround, new: FloorGround, redrawn: bool) -> FloorGround:
    """Joins the paths of both. The obstacles are the new ones if `redrawn`, else the old ones."""
    raster = Raster.of(old)
    corners_m = np.vstack([raster.corners_m(), Raster.of(new).corners_m()])
    # A covering raster has a spare row and column, so making one at each update would grow it.
    if (corners_m != corners_m.clip(*raster.corners_m())).any():
        raster = _covering(corners_m)
    x_m, y_m = raster.centres_m()
    floor, places_m = np.zeros(x_m.size, int), (x_m + 1j * y_m).ravel()
    (was_blocked, was_off_m), (blocked, off_path_m) = (
        Ground({0: one}, 1).at(floor, places_m) for one in (old, new)
    )
    depth_m = _FULL_DEPTH_M * (blocked if redrawn else was_blocked)
    depth_m = np.minimum(depth_m, np.maximum(off_path_m - _WALKED_M, 0))
    codes = _codes(depth_m, np.minimum(was_off_m, off_path_m)).reshape(*raster.shape, 2)
    return FloorGround(np.append(raster.corner_m, raster.cell_m), codes)


def _legs_m(survey: Survey, floor: int) -> np.ndarray:
    """Returns the segments between consecutive scans and waypoints, as [leg, end, 2].

    A point that is not joined to the one before it gives a leg of no length.
    """
    legs_m = []
    for table, longest_m in (survey.scans, _MAX_STRIDE_M), (survey.waypoints, math.inf):
        own = (table["floor"] == floor).to_numpy()
        ends_m = table[XY].to_numpy(float)
        starts_m = np.roll(ends_m, 1, axis=0)
        joined = (table[["sequence", "floor"]].diff() == 0).all(axis=1).to_numpy()
        joined = joined & (np.linalg.norm(ends_m - starts_m, axis=1) <= longest_m)
        legs_m.append(np.stack([np.where(joined[:, None], starts_m, ends_m), ends_m], axis=1)[own])
    return np.concatenate(legs_m)


def _floor_raster(surveyed_m: np.ndarray, outlines_m: Sequence[np.ndarray]) -> Raster:
    low_m, high_m = surveyed_m.min(axis=0), surveyed_m.max(axis=0)
    every_m = np.vstack([surveyed_m, *outlines_m]).clip(low_m - PLAN_REACH_M, high_m + PLAN_REACH_M)
    return _covering(np.array([every_m.min(axis=0) - _MARGIN_M, every_m.max(axis=0) + _MARGIN_M]))


def _covering(points_m: np.ndarray) -> Raster:
    return Raster.covering(points_m, _MIN_CELL_M, _MAX_CELLS)


def _off_path_m(raster: Raster, legs_m: np.ndarray) -> np.ndarray:
    canvas = raster.canvas()
    draw = ImageDraw.Draw(canvas)
    for leg in np.unique(raster.pixels(legs_m).reshape(-1, 4), axis=0).tolist():
        draw.line(leg, True)
    return raster.distances_m(np.asarray(canvas))


def _walkable(raster: Raster, areas: Sequence[Area], ros_map: Plan | None) -> np.ndarray:
    """Where two polygons disagree, the smaller one wins. No polygon erases a ROS map's walls."""
    canvas = raster.canvas(not any(area.walkable for area in areas))
    for area in sorted(areas, key=lambda area: (-size_m2(area.rings[:1]), not area.walkable)):
        raster.fill(canvas, area.rings, 255 if area.walkable else 0)
    return np.asarray(canvas) & (_free_cells(raster, ros_map) if ros_map else True)


def _free_cells(raster: Raster, plan: Plan) -> np.ndarray:
    assert plan.occupancy
    image = picture(plan, MAX_SIDE_PX)
    x_m, y_m = raster.centres_m()
    column, row = np.floor(plan.to_px(x_m, y_m)).astype(int)
    inside = (column >= 0) & (column < image.width) & (row >= 0) & (row < image.height)
    rgba = np.asarray(image)[np.where(inside, row, 0), np.where(inside, column, 0)]
    grey, alpha = rgba[..., :3].mean(axis=-1), rgba[..., 3]
    free = (grey >= plan.occupancy.darkest_free) & (grey <= plan.occupancy.lightest_free)
    return inside & free & (alpha > 0)


def _codes(depth_m: np.ndarray, off_path_m: np.ndarray) -> np.ndarray:
    codes = np.stack([FULL_CODE * depth_m / _FULL_DEPTH_M, off_path_m / OFF_PATH_STEP_M], axis=-1)
    return np.rint(codes.clip(0, FULL_CODE)).astype(np.uint8)
