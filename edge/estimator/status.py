"""Reads a fix from the belief, and says why it is not `ok`."""

import math
from typing import Optional

from edge.bundle.archive import Bundle
from edge.constants import (
    AMPLE_APS,
    CARRY_S,
    FAINT_DBM,
    HEADING_DEVIATION_RAD,
    MIN_APS,
    OK_PROBABILITY,
    REPLACED_CAUSE_SHARE,
    REPLACED_SHARE,
)
from edge.estimator.belief import Belief
from edge.estimator.cadence import Silence
from edge.estimator.diagnosis import Diagnosis
from edge.estimator.filter import Estimate
from edge.estimator.odometry import Odometry
from edge.estimator.sensors import Sensors
from edge.fix import (
    DEGRADED,
    DEVICE_OFFSET,
    ELSEWHERE,
    FAINT_APS,
    FAULTY_AP,
    FEW_APS,
    FLOOR_UNCERTAIN,
    MOTION_REJECTED,
    MOTION_STOPPED,
    MOTION_USED,
    NO_FIX,
    OK,
    POSITION_UNCERTAIN,
    REPLACED_APS,
    SILENCE,
    STALE,
    WRONG_YAW,
    Fix,
    Reason,
)

_OFFSET = (
    "device offsets are not learned yet (about {:+.1f} m, {:+.0f} dB), "
    "or the receiver is outside the surveyed area"
)
_ELSEWHERE = "the readings fit no surveyed place; is the receiver outside the area?"
_REPLACED = (
    "APs that should be heard here are missing and unknown ones are heard; "
    "were they replaced? See `wifiloc check`"
)
_WRONG_YAW = (
    "the odometry's yaw contradicts the track of its own poses, so there is no heading; "
    "give it in radians, anticlockwise"
)


def _doubt(
    found: Estimate, belief: Belief, bundle: Bundle, sensors: Sensors, diagnosis: Diagnosis
) -> Optional[Reason]:
    """Why the fix is `degraded`, if it is."""
    faulty, reason = belief.aps & diagnosis.left_out, None
    aps = len(belief.aps)
    offsets = diagnosis.unlearned(sensors.ranges_hold)
    if aps < MIN_APS:
        reason = Reason(FEW_APS, f"only {aps} known AP{'s' * (aps != 1)} heard")
    elif offsets:
        reason = Reason(DEVICE_OFFSET, _OFFSET.format(*offsets))
    elif faulty and aps - len(faulty) < AMPLE_APS:
        names = " and ".join(bundle.aps[ap].name for ap in sorted(faulty))
        text = f"{names} does not fit the survey and is left out; was it moved or replaced?"
        if len(faulty) > 1:
            text = f"{names} do not fit the survey and are left out; were they moved or swapped?"
        reason = Reason(FAULTY_AP, text)
    elif sensors.pool.all_below(FAINT_DBM):
        reason = Reason(FAINT_APS, f"every known AP is below {FAINT_DBM:g} dBm")
    elif diagnosis.elsewhere:
        reason = Reason(ELSEWHERE, _ELSEWHERE)
    elif found.floor_probability < OK_PROBABILITY:
        reason = Reason(FLOOR_UNCERTAIN, "the floor is uncertain")
    elif belief.has_place and found.probability < OK_PROBABILITY:
        reason = Reason(POSITION_UNCERTAIN, f"the position may be over {belief.within_m:g} m off")
    if (sensors.replaced or 0.0) > (REPLACED_CAUSE_SHARE if reason else REPLACED_SHARE):
        return Reason(REPLACED_APS, _REPLACED)
    return reason


def read_fix(
    found: Estimate, belief: Belief, bundle: Bundle, sensors: Sensors, diagnosis: Diagnosis
) -> Fix:
    reason = _doubt(found, belief, bundle, sensors, diagnosis)
    sound = len(belief.aps - diagnosis.left_out)
    building, floor = bundle.floors[found.floor]
    placed = belief.has_place
    return Fix(
        belief.heard_s,
        DEGRADED if reason else OK,
        x_m=found.place_m.real if placed else None,
        y_m=found.place_m.imag if placed else None,
        cov_m2=found.cov_m2 if placed else None,
        building=building,
        floor=floor,
        floor_probability=found.floor_probability if building or floor else None,
        aps=sound if sound >= MIN_APS else len(belief.aps),
        age_s=0.0,
        pose_time_s=belief.time_s if placed else None,
        site_floors=len(bundle.floors),
        zone=belief.zone.name,
    ).because(reason)


def with_motion(fix: Fix, found: Estimate, odometry: Odometry, now_s: float) -> Fix:
    """Adds what became of the device's own motion, and the heading once that has shown it."""
    newest = odometry.newest
    if not newest or fix.pose_time_s is None:
        return fix
    if not found.rotation_rad:
        return fix._replace(motion=MOTION_REJECTED if odometry.pose(now_s) else MOTION_STOPPED)
    fix = fix._replace(motion=MOTION_USED, pose_time_s=max(fix.pose_time_s, newest.time_s))
    if odometry.yaw.contradicted and fix.status == OK:
        return fix._replace(status=DEGRADED).because(Reason(WRONG_YAW, _WRONG_YAW))
    rotation_rad, variance_rad2 = found.rotation_rad
    if odometry.yaw.doubtful or variance_rad2 > HEADING_DEVIATION_RAD**2:
        return fix
    heading_rad = (rotation_rad + newest.yaw_rad + math.pi) % math.tau - math.pi
    return fix._replace(heading_rad=heading_rad, heading_var_rad2=variance_rad2)


def aged(fix: Fix, silence: Silence, now_s: float) -> Fix:
    if fix.time_s is None or now_s <= fix.time_s:
        return fix
    age_s, carried = now_s - fix.time_s, fix.motion == MOTION_USED
    if not silence.stale(now_s, carried):
        return fix._replace(age_s=age_s)
    if silence.lost(now_s) and not (carried and age_s <= CARRY_S):
        fix = Fix(fix.time_s, NO_FIX, age_s=age_s)
    else:
        fix = fix._replace(status=STALE, age_s=age_s)
    return fix.because(Reason(SILENCE, f"no new readings for {age_s:.1f} s"))
