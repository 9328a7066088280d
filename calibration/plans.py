"""Matches floor plans to a survey's floors and frame, before any training."""

import io
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from PIL import Image

from calibration.survey.model import XY, Survey
from edge.bundle.archive import Bundle
from edge.errors import InputError, Say, errors_at
from edge.plans.areas import Area, read_areas
from edge.plans.control_points import fit_georeference
from edge.plans.earth import to_degrees, to_metres
from edge.plans.file import AreasFile, list_areas, read_plans
from edge.plans.image import orientation
from edge.plans.plan import Plan
from edge.report_text import shortened
from edge.site import Floor, Georeference

# Areas that are further from their floor than this, or smaller in all, are in the wrong unit.
_MAX_AREAS_GAP_M, _MIN_AREAS_M = 100.0, 0.1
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
    """Each floor's plan and areas, keyed by the survey's own labels, and in its frame."""

    plans: Mapping[Floor, Plan] = field(default_factory=dict)
    areas: Mapping[Floor, Sequence[Area]] = field(default_factory=dict)


def survey_plans(
    path: str, survey: Survey, say: Say, drawn: Mapping[Floor, Georeference | None] | None = None
) -> SitePlans:
    """Reads a plans file. `drawn` maps the floors that already have a plan to their frames."""
    drawn = drawn or {}
    pictures, areas_files = read_plans(path, say), list_areas(path)
    left_out = _unsurveyed([one.label for one in pictures] + [a.label for a in areas_files], survey)
    plans: dict[Floor, Plan] = {}
    plan_frames = {} if survey.georeference else dict(drawn)  # from each plan's control points
    for plan in (plan for plan in pictures if plan.label not in left_out):
        with errors_at(f"{path}: the plan of {plan.label}"):
            floor = _matching_floor(plan.label, survey.floors)
            if floor in plans:
                raise InputError(f"{floor} already has a plan")
            plan_frame = fit_georeference(plan.control_points) if plan.control_points else None
            if survey.georeference and plan_frame:
                plan = _in_survey_frame(plan, plan_frame, survey.georeference)
            picture(plan)  # this refuses damaged pixels, which the headers do not reveal
            _check_covers(plan, _surveyed_m(survey, floor), say)
            plans[floor], plan_frames[floor] = plan, plan_frame
    areas: dict[Floor, list[Area]] = {}
    for file in (file for file in areas_files if file.label not in left_out):
        with errors_at(f"{path}: the plan of {file.label}"):
            floor = _matching_floor(file.label, survey.floors)
            if floor in areas:
                raise InputError(f"{floor} already has areas")
            areas[floor] = _areas_in_metres(file, plan_frames.get(floor), survey.georeference)
            _check_areas(file.path, areas[floor], plans.get(floor), _surveyed_m(survey, floor), say)
    if left_out:
        say(f"{path}: left out the plan of {_listed(left_out)}, which the survey lacks")
    _note_missing(path, survey, plans, drawn, say)
    return SitePlans(plans, areas)


def _note_missing(
    path: str, survey: Survey, plans: Mapping[Floor, Plan], drawn: Collection[Floor], say: Say
) -> None:
    """Names the floors without a plan, and those without control points if others have them."""
    no_plan = [floor for floor in survey.floors if floor not in plans and floor not in drawn]
    if no_plan:
        say(f"{path}: has no plan for {_listed(no_plan)}")
    no_points = [floor for floor, plan in plans.items() if not plan.control_points] + no_plan
    if no_points and any(plan.control_points for plan in plans.values()):
        say(f"No control points, so no latitude and longitude, for {_listed(no_points)}")


def _unsurveyed(labels: Sequence[Floor], survey: Survey) -> list[Floor]:
    """The labels that match no floor yet. If all are such, they are kept, and refused later."""
    absent = [label for label in labels if not any(map(label.matches, survey.floors))]
    return list(dict.fromkeys(absent)) if len(absent) < len(labels) else []


def _surveyed_m(survey: Survey, floor: Floor) -> np.ndarray:
    return survey.xy_m[survey.scans["floor"].to_numpy() == survey.floors.index(floor)]


def _areas_in_metres(
    file: AreasFile, plan_frame: Georeference | None, survey_frame: Georeference | None
) -> list[Area]:
    """Reads a floor's areas, and converts them to the survey's frame."""
    frame = survey_frame or plan_frame
    if file.in_degrees and not frame:
        raise InputError(
            f"{file.path}: the floor has no georeference for longitudes and latitudes; give "
            'its plan a picture and control points, or add "areas_unit": "m" if these '
            "are its x and y"
        )

    def converted(ring: np.ndarray) -> np.ndarray:
        if frame and file.in_degrees:
            lon_deg, lat_deg = ring.T
            return np.column_stack(to_metres(frame, lat_deg, lon_deg))
        if plan_frame and survey_frame:
            return np.column_stack(to_metres(survey_frame, *to_degrees(plan_frame, *ring.T)))
        return ring

    areas = read_areas(file.path, file.in_degrees)
    return [area._replace(rings=list(map(converted, area.rings))) for area in areas]


def _check_areas(
    path: str, areas: list[Area], plan: Plan | None, surveyed_m: np.ndarray, say: Say
) -> None:
    if not areas:
        return
    # The plan counts too, since an area may be drawn where the survey has yet to go.
    xy_m = np.vstack([surveyed_m, plan.corners_m()]) if plan else surveyed_m
    corners_m = np.vstack([area.rings[0] for area in areas])
    gaps_m = corners_m.min(axis=0) - xy_m.max(axis=0), xy_m.min(axis=0) - corners_m.max(axis=0)
    if np.max(gaps_m) > _MAX_AREAS_GAP_M or np.ptp(corners_m, axis=0).max() < _MIN_AREAS_M:
        raise InputError(
            f"{path}: its areas cover {_extent(corners_m)}, but the floor lies at "
            f"{_extent(xy_m)}; check areas_unit, and that longitude comes before latitude"
        )
    if all(area.walkable is None and not area.name for area in areas):
        say(f"{path}: no polygon has the property `name` or `walkable`, so none is used")


def in_floor_frames(source: str, test: Survey, bundle: Bundle) -> Survey:
    """Moves a test survey in degrees into the frames that control points gave its floors."""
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
    """Decodes the plan's image, turns it upright, and shrinks it to at most `max_side_px`."""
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


def _matching_floor(label: Floor, floors: Sequence[Floor]) -> Floor:
    found = [floor for floor in floors if floor.matches(label)]
    if not found:
        raise InputError(f"the survey has no such floor, only {_listed(floors)}")
    if len(found) > 1:
        raise InputError(f"it could be {_listed(found)}; give its floor and building")
    return found[0]


def _in_survey_frame(plan: Plan, plan_frame: Georeference, survey_frame: Georeference) -> Plan:
    """Moves a plan, by way of its control points, into the frame of a survey in degrees."""

    def moved(x_m: float, y_m: float) -> tuple[float, float]:
        x_m, y_m = to_metres(survey_frame, *to_degrees(plan_frame, x_m, y_m))
        return float(x_m), float(y_m)

    origin_m, right_m = moved(*plan.origin_m), moved(*plan.to_m(*plan.size_px))  # the lower corners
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
