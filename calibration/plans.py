"""Matches floor plans to a survey's floors and frame, before any training."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from PIL import Image

from calibration.survey.model import XY, Survey
from edge.bundle.archive import Bundle
from edge.errors import InputError, Say
from edge.plans.areas import Area, read_areas
from edge.plans.control_points import fit_georeference
from edge.plans.earth import to_degrees, to_metres
from edge.plans.file import AreasFile, list_areas, read_plans
from edge.plans.image import orientation
from edge.plans.plan import Plan
from edge.report_text import shortened
from edge.site import Floor, Georeference

_AREAS_REACH_M, _MIN_AREAS_M = 100.0, 0.1  # further off or smaller, they are in the wrong unit
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class SitePlans:
    """Under the survey's own labels, and in its frame."""

    plans: Mapping[Floor, Plan] = field(default_factory=dict)
    areas: Mapping[Floor, Sequence[Area]] = field(default_factory=dict)


def survey_plans(
    path: str, survey: Survey, say: Say, drawn: Mapping[Floor, Georeference | None] | None = None
) -> SitePlans:
    """The floors that are `drawn` have a plan already, which gave them that georeference."""
    drawn = drawn or {}
    pictured, areas_files = read_plans(path, say), list_areas(path)
    left_out = _unsurveyed(
        [one.label for one in pictured] + [one.label for one in areas_files], survey
    )
    plans: dict[Floor, Plan] = {}
    frames: dict[Floor, Georeference] = {}  # of the plans' own metres
    for plan in pictured:
        if plan.label in left_out:
            continue
        try:
            floor = _floor_of(plan.label, survey.floors)
            if plan.control_points:
                frames[floor] = fit_georeference(plan.control_points)
            if floor in plans:
                raise InputError(f"{floor} already has a plan")
            if survey.georeference and plan.control_points:
                plan = _in_frame(plan, frames[floor], survey.georeference)
            picture(plan)
            _check_covers(plan, _surveyed_m(survey, floor), say)
        except InputError as error:
            raise InputError(f"{path}: the plan of {plan.label}: {error}") from None
        plans[floor] = plan
    areas: dict[Floor, list[Area]] = {}
    for listed in areas_files:
        if listed.label in left_out:
            continue
        try:
            floor = _floor_of(listed.label, survey.floors)
            if floor in areas:
                raise InputError(f"{floor} already has areas")
            own = frames.get(floor) if floor in plans or survey.georeference else drawn.get(floor)
            areas[floor] = _placed_areas(listed, plans.get(floor), own, survey, floor, say)
        except InputError as error:
            raise InputError(f"{path}: the plan of {listed.label}: {error}") from None
    if left_out:
        say(f"{path}: left out the plan of {_listed(left_out)}, which the survey lacks")
    if bare := [floor for floor in survey.floors if floor not in [*plans, *drawn]]:
        say(f"{path}: has no plan for {_listed(bare)}")
    unplaced = [floor for floor, plan in plans.items() if not plan.control_points]
    if not survey.georeference and len(unplaced) < len(plans) and unplaced + bare:
        say(f"No control points, so no latitude and longitude, for {_listed(unplaced + bare)}")
    return SitePlans(plans, areas)


def _unsurveyed(labels: Sequence[Floor], survey: Survey) -> list[Floor]:
    """Floors that may be surveyed later. If that is all of them, the labels are probably wrong."""
    absent = [label for label in labels if not any(map(label.matches, survey.floors))]
    return list(dict.fromkeys(absent)) if len(absent) < len(labels) else []


def _surveyed_m(survey: Survey, floor: Floor) -> np.ndarray:
    return survey.xy_m[survey.scans["floor"].to_numpy() == survey.floors.index(floor)]


def _placed_areas(
    listed: AreasFile,
    plan: Plan | None,
    own: Georeference | None,
    survey: Survey,
    floor: Floor,
    say: Say,
) -> list[Area]:
    """`own` is the frame that the plan's control points give its metres."""
    frame = survey.georeference or own
    if listed.in_degrees and not frame:
        raise InputError(
            f"{listed.path}: the floor has no georeference for longitudes and latitudes; give "
            'its plan a picture and control points, or add "areas_unit": "m" if these '
            "are its x and y"
        )

    def placed(ring: np.ndarray) -> np.ndarray:
        if frame and listed.in_degrees:
            return np.column_stack(to_metres(frame, ring[:, 1], ring[:, 0]))
        if own and survey.georeference:
            return np.column_stack(to_metres(survey.georeference, *to_degrees(own, *ring.T)))
        return ring

    areas = [
        area._replace(rings=[placed(ring) for ring in area.rings])
        for area in read_areas(listed.path, listed.in_degrees)
    ]
    if not areas:
        return []
    # An area may be drawn where the survey has yet to go.
    xy_m = np.vstack([_surveyed_m(survey, floor), *([plan.corners_m()] if plan else [])])
    corners_m = np.vstack([area.rings[0] for area in areas])
    gaps_m = corners_m.min(axis=0) - xy_m.max(axis=0), xy_m.min(axis=0) - corners_m.max(axis=0)
    if np.max(gaps_m) > _AREAS_REACH_M or np.ptp(corners_m, axis=0).max() < _MIN_AREAS_M:
        raise InputError(
            f"{listed.path}: its areas cover {_extent(corners_m)}, but the floor lies at "
            f"{_extent(xy_m)}; check areas_unit, and that longitude comes before latitude"
        )
    if all(area.walkable is None and not area.name for area in areas):
        say(f"{listed.path}: no polygon has the property `name` or `walkable`, so none is used")
    return areas


def in_floor_frames(source: str, test: Survey, bundle: Bundle) -> Survey:
    """A test in degrees, moved into the frame that control points give each of its floors."""
    frames = []
    for floor in test.floors:
        at = bundle.find_floor(floor)
        if at is None or not (frame := bundle.georeferences[at]):
            raise InputError(
                f"{source}: is in degrees, but the bundle has no georeference for {floor}; "
                "give its plan control points"
            )
        frames.append(frame)

    def moved(table: pd.DataFrame, floor: np.ndarray) -> pd.DataFrame:
        assert test.georeference
        xy_m = table[XY].to_numpy(float, copy=True)
        for at, frame in enumerate(frames):
            degrees = to_degrees(test.georeference, *xy_m[floor == at].T)
            xy_m[floor == at] = np.column_stack(to_metres(frame, *degrees))
        return table.assign(x_m=xy_m[:, 0], y_m=xy_m[:, 1])

    scan_floor = test.scans["floor"].to_numpy()
    return replace(
        test,
        scans=moved(test.scans, scan_floor),
        readings=moved(test.readings, scan_floor[test.readings["scan"]]),
        waypoints=moved(test.waypoints, test.waypoints["floor"].to_numpy()),
        georeference=None,
    )


def picture(plan: Plan, max_side_px: int = 2000) -> Image.Image:
    """Upright, and no larger than a page needs."""
    try:
        image: Image.Image = Image.open(io.BytesIO(plan.image))
        # Pillow's own exif_transpose also obeys XMP, which the page and the app do not.
        if (turn := orientation(plan.image)) in _UPRIGHT:
            image = image.transpose(_UPRIGHT[turn])
        if image.mode == "I;16":
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGBA")
    except (OSError, ValueError, SyntaxError):
        raise InputError("the image is damaged") from None
    image.thumbnail((max_side_px, max_side_px))
    return image


def _listed(floors: Sequence[Floor]) -> str:
    return shortened(floors, "", "; ")


def _floor_of(label: Floor, floors: Sequence[Floor]) -> Floor:
    found = [floor for floor in floors if floor.matches(label)]
    if not found:
        raise InputError(f"the survey has no such floor, only {_listed(floors)}")
    if len(found) > 1:
        raise InputError(f"it could be {_listed(found)}; give its floor and building")
    return found[0]


def _in_frame(plan: Plan, own: Georeference, frame: Georeference) -> Plan:
    """A survey in degrees gets a frame of its own, so the control points place the plan in it."""

    def moved(x_m: float, y_m: float) -> tuple[float, float]:
        x_m, y_m = to_metres(frame, *to_degrees(own, x_m, y_m))
        return float(x_m), float(y_m)

    origin_m, right_m = moved(*plan.origin_m), moved(*plan.to_m(*plan.size_px))
    return plan._replace(
        origin_m=origin_m,
        m_per_px=math.dist(origin_m, right_m) / plan.size_px[0],
        yaw_rad=math.atan2(right_m[1] - origin_m[1], right_m[0] - origin_m[0]),
        control_points=(),
    )


def _check_covers(plan: Plan, xy_m: np.ndarray, say: Say) -> None:
    xy_m = xy_m[np.isfinite(xy_m[:, 0])]
    xy_px = np.column_stack(plan.to_px(*xy_m.T))
    off = ((xy_px < -1) | (xy_px > np.add(plan.size_px, 1))).any(axis=1)
    if len(xy_m) and off.all():
        raise InputError(
            f"it covers {_extent(plan.corners_m())}, but the survey lies wholly off it, at "
            f"{_extent(xy_m)}; check its origin and scale, and --scale"
        )
    if off.any():
        say(f"{off.sum():,} of {len(xy_m):,} scans lie off the plan of {plan.label}")


def _extent(xy_m: np.ndarray) -> str:
    (x0_m, y0_m), (x1_m, y1_m) = xy_m.min(axis=0), xy_m.max(axis=0)
    return f"x {x0_m:.1f} to {x1_m:.1f} and y {y0_m:.1f} to {y1_m:.1f} m"
