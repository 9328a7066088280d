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
from maintenance.logs import UpdateRequest
from maintenance.sample import stored_sample


def carried_layout(
    old: Bundle, request: UpdateRequest, sample: Survey, places: PlaceLevels | None, say: Say
) -> Layout:
    """A floor keeps its plan, areas, walkable ground and direction of east, unless given new ones.

    `sample` and `places` show where people have been, and are numbered by the request's floors.
    """
    floors, given = request.floors, request.plans
    surveyed = set(request.survey.scans["floor"]) if request.survey else set()
    # The sample is too sparse to show the old paths, but the level map's places show them.
    visited = (places.floor, places.xy_m) if places else None
    walked = bool(surveyed) or old.basis != GEOMETRY  # or else the sample is simulated
    ground = lay_ground(sample, given, say, visited, walked)
    plans = [given.plans.get(label) for label in floors]
    areas = [given.areas.get(label, ()) for label in floors]
    known_rad: list[float | None] = [None] * len(floors)
    for floor, (label, old_floor) in enumerate(zip(floors, request.old_numbers(old), strict=True)):
        if old_floor < 0:
            continue
        plan, before = plans[floor], old.ground.rasters.get(old_floor)
        redrawn = label in given.areas or bool(plan and plan.occupancy)
        if before and (redrawn or floor in surveyed):
            ground[floor] = merged_ground(before, ground[floor], redrawn)
        elif before:
            ground[floor] = before
        elif not redrawn:  # the bundle's release had no walkable ground
            ground.pop(floor, None)
        plans[floor] = plan or old.plans[old_floor]
        areas[floor] = areas[floor] if label in given.areas else old.areas(old_floor)
        # If the survey was in degrees, control points place only the picture, so east stays.
        placing = None if old.georeference else plan
        known_rad[floor] = carried_east_rad(old.east_rad[old_floor], old.plans[old_floor], placing)
    sample = replace(sample, georeference=old.georeference)
    return pack_layout(plans, areas, ground, east_rad(sample, plans, say, known_rad))


def with_new_plans(old: Bundle, request: UpdateRequest, say: Say) -> Bundle:
    """Replaces only the layout. The networks and radio maps stay as they are."""
    places = old.arrays(PLACES, PlaceLevels) if old.levels else None
    layout = carried_layout(old, request, stored_sample(old), places, say)
    kept = {name: data for name, data in old.files.items() if not name.startswith(FOLDERS)}
    return Bundle(old.manifest | layout.manifest, kept | layout.files)
