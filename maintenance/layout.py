"""Carries a site's plans, areas and walkable ground into its next bundle."""

from dataclasses import replace

from calibration.ground import lay_ground, merged_ground
from calibration.north import carried_east_rad, east_rad
from calibration.survey.model import Survey
from edge.bundle.archive import Bundle
from edge.bundle.level_map import PLACES, PlaceLevels
from edge.errors import Say
from edge.site import GEOMETRY
from export.layout import FOLDERS, Layout, pack_layout
from maintenance.extent import Extent
from maintenance.sample import stored_sample


def carried_layout(
    old: Bundle, extent: Extent, sample: Survey, places: PlaceLevels | None, say: Say
) -> Layout:
    """A floor keeps its plan, areas, walkable ground and east, unless it is given new ones.

    `sample` and `places` show where people have been, on the extent's floors.
    """
    floors, given = extent.floors, extent.plans
    surveyed = set(extent.survey.scans["floor"]) if extent.survey else set()
    # The sample is too thin to show the old paths, but the places of the level map do.
    more, walked = places and (places.floor, places.xy_m), bool(surveyed) or old.basis != GEOMETRY
    ground = lay_ground(sample, given, say, more, walked)
    plans = [given.plans.get(label) for label in floors]
    areas = [given.areas.get(label, ()) for label in floors]
    known_rad: list[float | None] = [None] * len(floors)
    for floor, (label, was) in enumerate(zip(floors, extent.old_numbers(old), strict=True)):
        if was < 0:
            continue
        plan, before = plans[floor], old.ground.rasters.get(was)
        redrawn = label in given.areas or bool(plan and plan.occupancy)
        if before and (redrawn or floor in surveyed):
            ground[floor] = merged_ground(before, ground[floor], redrawn)
        elif before:
            ground[floor] = before
        elif not redrawn:  # a bundle from before there was any ground
            ground.pop(floor, None)
        plans[floor] = plan or old.plans[was]
        areas[floor] = areas[floor] if label in given.areas else old.areas(was)
        # Under a survey in degrees, control points place the picture and not the floor.
        placing = None if old.georeference else plan
        known_rad[floor] = carried_east_rad(old.east_rad[was], old.plans[was], placing)
    sample = replace(sample, georeference=old.georeference)
    return pack_layout(plans, areas, ground, east_rad(sample, plans, say, known_rad))


def with_new_plans(old: Bundle, extent: Extent, say: Say) -> Bundle:
    """Its networks and radio maps stay as they are, in every precision."""
    places = old.arrays(PLACES, PlaceLevels) if old.levels else None
    layout = carried_layout(old, extent, stored_sample(old), places, say)
    kept = {name: data for name, data in old.files.items() if not name.startswith(FOLDERS)}
    return Bundle(old.manifest | layout.manifest, kept | layout.files)
