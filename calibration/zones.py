"""Draws a floor's named areas into the raster from which a device reads its zone."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from calibration.raster import PLAN_REACH_M, Raster, size_m2
from edge.bundle.areas import pack_areas
from edge.bundle.ground import FloorGround
from edge.bundle.zones import FloorZones, pack_zones
from edge.plans.areas import Area

_MIN_CELL_M, _MAX_CELLS = 0.05, 500_000
_MARGIN_SHARE = 0.01  # of the raster's longer side, so that its edge lies in no zone


def area_files(
    by_floor: Sequence[Sequence[Area]], ground: Mapping[int, FloorGround]
) -> dict[str, bytes]:
    """Returns the bundle's files for areas: the polygons, and each floor's raster of zones."""
    zones = {floor: lay_zones(by_floor[floor], own) for floor, own in ground.items()}
    return pack_areas(by_floor) | pack_zones({floor: own for floor, own in zones.items() if own})


def lay_zones(areas: Sequence[Area], ground: FloorGround) -> FloorZones | None:
    """Returns None if no area has a name. Areas that share a name are one zone."""
    named = [area for area in areas if area.name]
    if not named:
        return None
    # An area that reaches far beyond the floor would make every cell coarse.
    low_m, high_m = Raster.of(ground).corners_m()
    points_m = np.vstack([area.rings[0] for area in named])
    points_m = points_m.clip(low_m - PLAN_REACH_M, high_m + PLAN_REACH_M)
    margin_m = 2 * _MIN_CELL_M + _MARGIN_SHARE * np.ptp(points_m, axis=0).max()
    corners_m = np.array([points_m.min(axis=0) - margin_m, points_m.max(axis=0) + margin_m])
    raster = Raster.covering(corners_m, _MIN_CELL_M, _MAX_CELLS)
    names = [None, *dict.fromkeys(area.name for area in named)]
    code_of = {name: code for code, name in enumerate(names)}
    canvas = Image.new("I", raster.shape[::-1])
    for area in sorted(named, key=lambda area: -size_m2(area.rings)):  # the smallest ends on top
        raster.fill(canvas, area.rings, code_of[area.name])
    codes = np.asarray(canvas).astype(np.min_scalar_type(len(names)))
    return FloorZones(names, complex(*raster.corner_m), raster.cell_m, codes)
