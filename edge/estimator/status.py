"""Reads a fix from the belief, and says why it is not `ok`."""

from typing import Optional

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
from edge.estimator.estimate import Estimate
from edge.estimator.odometry import Odometry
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
from edge.motion.heading import wrapped
from edge.plans.earth import to_degrees

_OFFSET = (
    "device offsets are not learned yet (about {:+.1f} m, {:+.0f} dB), "
    "or the receiver is outside the surveyed area"
)
_FAULTY_AP = "{} does not fit the survey and is left out; was it moved or replaced?"
_FAULTY_APS = "{} do not fit the survey and are left out; were they moved or swapped?"
_ELSEWHERE = "the readings fit no surveyed place; is the receiver outside the area?"
_REPLACED = (
    "APs that should be heard here are missing and unknown ones are heard; "
    "were they replaced? See `wifiloc check`"
)
_WRONG_YAW = (
    "the odometry's yaw contradicts the track of its own poses, so there is no heading; "
    "give it in radians, anticlockwise"
)


def read_fix(belief: Belief, silence: Silence, now_s: float) -> Fix:
    estimate, bundle = belief.estimate(now_s), belief.bundle
    reason = _why_degraded(estimate, belief)
    if belief.sensors.replaced_share > (REPLACED_CAUSE_SHARE if reason else REPLACED_SHARE):
        reason = Reason(REPLACED_APS, _REPLACED)
    sound_aps = len(belief.aps - belief.diagnosis.left_out)
    building, floor = bundle.floors[estimate.floor]
    placed = belief.has_place
    fix = Fix(
        belief.heard_s,
        DEGRADED if reason else OK,
        x_m=estimate.place_m.real if placed else None,
        y_m=estimate.place_m.imag if placed else None,
        cov_m2=estimate.cov_m2 if placed else None,
        building=building,
        floor=floor,
        floor_probability=estimate.floor_probability if building or floor else None,
        aps=sound_aps if sound_aps >= MIN_APS else len(belief.aps),
        age_s=0.0,
        pose_time_s=belief.time_s if placed else None,
        site_floors=len(bundle.floors),
        zone=belief.zone.name,
    ).because(reason)
    fix = _with_age(_with_motion(fix, estimate, belief.odometry, now_s), silence, now_s)
    georeference = bundle.georeferences[estimate.floor]
    if not georeference or fix.x_m is None:
        return fix
    lat_deg, lon_deg = to_degrees(georeference, fix.x_m, fix.y_m)
    return fix._replace(lat_deg=float(lat_deg), lon_deg=float(lon_deg))


def _why_degraded(estimate: Estimate, belief: Belief) -> Optional[Reason]:
    """The first reason that applies, or None."""
    aps, sensors, diagnosis = len(belief.aps), belief.sensors, belief.diagnosis
    if aps < MIN_APS:
        return Reason(FEW_APS, f"only {aps} known {'AP' if aps == 1 else 'APs'} heard")
    offsets = diagnosis.untrusted_offsets(sensors.ranges_hold)
    if offsets:
        return Reason(DEVICE_OFFSET, _OFFSET.format(*offsets))
    faulty = belief.aps & diagnosis.left_out
    if faulty and aps - len(faulty) < AMPLE_APS:
        names = " and ".join(belief.bundle.aps[ap].name for ap in sorted(faulty))
        return Reason(FAULTY_AP, (_FAULTY_AP if len(faulty) == 1 else _FAULTY_APS).format(names))
    if sensors.pool.all_below(FAINT_DBM):
        return Reason(FAINT_APS, f"every known AP is below {FAINT_DBM:g} dBm")
    if diagnosis.elsewhere:
        return Reason(ELSEWHERE, _ELSEWHERE)
    if estimate.floor_probability < OK_PROBABILITY:
        return Reason(FLOOR_UNCERTAIN, "the floor is uncertain")
    if belief.has_place and estimate.probability < OK_PROBABILITY:
        return Reason(POSITION_UNCERTAIN, f"the position may be over {belief.within_m:g} m off")
    return None


def _with_motion(fix: Fix, estimate: Estimate, odometry: Odometry, now_s: float) -> Fix:
    """Adds whether the device's odometry was used, and the heading once that is known."""
    newest, rotation = odometry.newest, estimate.rotation
    if not newest or fix.pose_time_s is None:
        return fix
    if not rotation:
        return fix._replace(motion=MOTION_REJECTED if odometry.pose(now_s) else MOTION_STOPPED)
    fix = fix._replace(motion=MOTION_USED, pose_time_s=max(fix.pose_time_s, newest.time_s))
    if odometry.yaw_check.contradicted and fix.status == OK:
        return fix._replace(status=DEGRADED).because(Reason(WRONG_YAW, _WRONG_YAW))
    if odometry.yaw_check.doubtful or rotation.variance_rad2 > HEADING_DEVIATION_RAD**2:
        return fix
    heading_rad = wrapped(rotation.mean_rad + newest.yaw_rad)
    return fix._replace(heading_rad=heading_rad, heading_var_rad2=rotation.variance_rad2)


def _with_age(fix: Fix, silence: Silence, now_s: float) -> Fix:
    """Adds the age, and makes the fix `stale` or `no_fix` if the radio has fallen silent."""
    if fix.time_s is None or now_s <= fix.time_s:
        return fix
    age_s, has_motion = now_s - fix.time_s, fix.motion == MOTION_USED
    if not silence.is_stale(now_s, has_motion):
        return fix._replace(age_s=age_s)
    if silence.is_lost(now_s) and not (has_motion and age_s <= CARRY_S):
        fix = Fix(fix.time_s, NO_FIX, age_s=age_s)
    else:
        fix = fix._replace(status=STALE, age_s=age_s)
    return fix.because(Reason(SILENCE, f"no new readings for {age_s:.1f} s"))
