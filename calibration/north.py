"""Finds magnetic east on each floor, so that a compass gives a heading from the first step."""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import numpy as np
from pygeomag import GeoMag

from calibration.survey.model import Survey
from edge.errors import Say
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.motion.legs import RecordedMotion, TimedPath
from edge.plans.control_points import fit_georeference
from edge.plans.plan import Plan
from edge.report_text import shortened
from edge.scan import ENU
from edge.site import Georeference

_STRETCH_M = 30.0  # a building's steel biases a compass alike over about this much of a walk
_MIN_STRETCH_M = 8.0  # on a shorter stretch, the waypoints' own errors decide the direction
_COMPASS_STD_RAD = 0.2  # the error of one stretch's direction
_MIN_STRETCHES = 3
_MIN_AGREEMENT = 0.8  # the mean resultant length of the directions, which is 1 if all are equal
_MAX_BEND_RAD = math.radians(30)  # walks that differ more from a georeference are overruled


def east_rad(
    survey: Survey,
    plans: Sequence[Plan | None] = (),
    say: Say = lambda text: None,
    known_rad: Sequence[float | None] = (),
) -> list[float | None]:
    """Returns magnetic east on each floor, anticlockwise from its x axis, or None if unknown.

    The walks are preferred to a georeference that they roughly agree with, since they also show how
    the building bends the field. `plans` and `known_rad` are by floor; a known east is kept.
    """
    easts_rad, overruled = [], []
    for floor, walked_rad, plan, kept_rad in zip_longest(
        survey.floors, _by_compass(survey), plans, known_rad
    ):
        mapped_rad = _by_georeference(survey.georeference or _georeference_of(plan))
        if kept_rad is not None:
            easts_rad.append(kept_rad)
        elif walked_rad is None or mapped_rad is None:
            easts_rad.append(mapped_rad if walked_rad is None else walked_rad)
        elif (apart_rad := abs(math.remainder(walked_rad - mapped_rad, math.tau))) > _MAX_BEND_RAD:
            easts_rad.append(mapped_rad)
            overruled.append(f"{floor} ({math.degrees(apart_rad):.0f} degrees)")
        else:
            easts_rad.append(walked_rad)
    if overruled:
        say(
            "The walks' compass and the georeference disagree on north for "
            f"{shortened(overruled, separator='; ')}. The georeference is used; check any control "
            "points, and that the device's top pointed the way of the walks"
        )
    return easts_rad


def carried_east_rad(old_rad: float | None, old: Plan | None, new: Plan | None) -> float | None:
    """Turns a floor's east by the angle between its old and its new plan's georeference."""
    before, after = _georeference_of(old), _georeference_of(new)
    if old_rad is None or not before or not after:
        return old_rad
    return round(math.remainder(old_rad + after.east_rad - before.east_rad, math.tau), 4)


def _georeference_of(plan: Plan | None) -> Georeference | None:
    return fit_georeference(plan.control_points) if plan and plan.control_points else None


def _by_georeference(frame: Georeference | None) -> float | None:
    """Uses the World Magnetic Model at its middle date, so that today's date changes no bundle."""
    if not frame:
        return None
    model = GeoMag()
    field = model.calculate(frame.lat_deg, frame.lon_deg, alt=0, time=sum(model.life_span) / 2)
    if field.in_blackout_zone:  # near a magnetic pole, a compass is of no use
        return None
    return round(frame.east_rad - math.radians(field.d), 4)  # declination is clockwise


def _by_compass(survey: Survey) -> list[float | None]:
    found: list[list[complex]] = [[] for _ in survey.floors]
    for floor, east in _stretches(survey):
        found[floor].append(east)
    floors = [np.array(easts, complex) for easts in found]
    # Floors may have different frames, so a floor is pooled only with floors that agree with it.
    pools = ([other for other in floors if _agree(own, other)] for own in floors)
    return [_direction_rad(np.concatenate(pool)) if pool else None for pool in pools]


def _stretches(survey: Survey) -> Iterator[tuple[int, complex]]:
    """Cuts walks into stretches. Yields each one's floor, and its east as a unit complex number."""
    motions = dict(list(survey.motion[survey.motion["frame"] == ENU].groupby("sequence")))
    for sequence, table in survey.waypoints.groupby("sequence"):
        if sequence not in motions:
            continue
        marks, poses = (
            TimedPath(
                one["time_s"].to_numpy(float), (one["x_m"] + 1j * one["y_m"]).to_numpy(complex)
            )
            for one in (table, motions[sequence])
        )
        floor = table["floor"].to_numpy(int)
        legs, moves = np.diff(marks.xy), np.diff(poses.at(marks.time_s))
        usable = RecordedMotion(poses).is_whole(marks.time_s) & (np.diff(floor) == 0)
        usable &= np.diff(marks.time_s) <= MAX_WAYPOINT_GAP_S
        stretch = np.r_[0, np.cumsum(np.abs(legs) * usable)][:-1] // _STRETCH_M
        for at, number in sorted(set(zip(floor[:-1][usable], stretch[usable], strict=True))):
            own = usable & (floor[:-1] == at) & (stretch == number)
            if min(np.abs(legs[own]).sum(), np.abs(moves[own]).sum()) >= _MIN_STRETCH_M:
                yield at, np.exp(1j * np.angle(np.vdot(moves[own], legs[own])))


def _agree(own: np.ndarray, other: np.ndarray) -> bool:
    if not (_is_consistent(own) and _is_consistent(other)):
        return False
    std_rad = _COMPASS_STD_RAD * np.sqrt(1 / len(own) + 1 / len(other))
    return bool(abs(np.angle(own.mean() / other.mean())) < 2 * std_rad)


def _is_consistent(easts: np.ndarray) -> bool:
    """Directions scatter if the compass is broken, or if the survey's y axis is mirrored."""
    return len(easts) > 0 and bool(abs(easts.mean()) >= _MIN_AGREEMENT)


def _direction_rad(easts: np.ndarray) -> float | None:
    return round(float(np.angle(easts.mean())), 4) if len(easts) >= _MIN_STRETCHES else None
