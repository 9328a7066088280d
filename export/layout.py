"""Packs the parts of a bundle that need no training: plans, areas, zones, ground and east."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from calibration.zones import area_files
from edge.bundle.ground import FloorGround, pack_ground
from edge.bundle.plans import pack_plans
from edge.plans.areas import Area
from edge.plans.plan import Plan

FOLDERS = ("plans/", "areas/", "zones/", "ground/")


class Layout(NamedTuple):
    """The manifest entries and the files that describe a site's floors."""

    manifest: dict[str, Any]
    files: dict[str, bytes]  # all within FOLDERS


def pack_layout(
    plans: Sequence[Plan | None],
    areas: Sequence[Sequence[Area]],
    ground: Mapping[int, FloorGround],
    easts_rad: Sequence[float | None],
) -> Layout:
    """Each argument is indexed by floor."""
    entries, images = pack_plans(plans)
    files = images | area_files(areas, ground) | pack_ground(ground)
    return Layout({"plans": entries, "east_rad": list(easts_rad)}, files)
