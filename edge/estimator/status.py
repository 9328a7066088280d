"""Reads a fix from the belief, and ages it."""

import math
from typing import AbstractSet, Optional, Tuple

from edge.bundle.archive import Bundle
from edge.constants import (
    AMPLE_APS,
    CARRY_GROWTH,
    CARRY_M2,
    CARRY_S,
    DRIFT_M_S,
    FAINT_DBM,
    HEADING_DEVIATION_RAD,
    MIN_APS,
    REPLACED_CAUSE_SHARE,
    REPLACED_SHARE,
    SURE_PROBABILITY,
    VAGUE_M,
)
from edge.estimator.belief import Belief
from edge.estimator.cadence import Silence
from edge.estimator.odometry import Odometry
from edge.estimator.profile import Profile
from edge.estimator.scan_pool import ScanPool
from edge.estimator.track import Reckoned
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
    Fix,
    Reason,
)

_OFFSET = (
    "device offsets are not learned yet (about {:+.1f} m, {:+.0f} dB), "
    "or the receiver is outside the surveyed area"
)
_VAGUE_M2 = VAGUE_M**2
_VAGUE = Reason(POSITION_UNCERTAIN, "the readings fit places that are far apart")
_ELSEWHERE = "the readings fit no surveyed place; is the receiver outside the area?"
_REPLACED = (
    "APs that should be heard here are missing and unknown ones are heard; "
    "were they replaced? See `wifiloc check`"
)
# What may explain readings that do not fit: the physical APs that are left out, offsets that would
# make them fit, and the share of the APs around here that seem replaced.
Causes = Tuple[AbstractSet[int], Optional[Profile], float]


def read_belief(
    belief: Belief,
    bundle: Bundle,
    time_s: float,
    heard: AbstractSet[int],
    pool: ScanPool,
    causes: Causes,
) -> Fix:
    """`heard` are physical APs."""
    left_out, unproven, replaced = causes
    position, faulty = belief.position(), heard & left_out
    aps, probability = len(heard) - len(faulty), belief.floor_probability
    code = text = None
    if faulty and aps < AMPLE_APS:
        code, names = FAULTY_AP, " and ".join(bundle.aps[ap].name for ap in sorted(faulty))
        text = f"{names} does not fit the survey and is left out; was it moved or replaced?"
        if len(faulty) > 1:
            text = f"{names} do not fit the survey and are left out; were they moved or swapped?"
    elif aps < MIN_APS:
        code, text = FEW_APS, f"only {aps} known AP{'s' * (aps != 1)} heard"
    elif pool.all_below(FAINT_DBM):
        code, text = FAINT_APS, f"every known AP is below {FAINT_DBM:g} dBm"
    elif belief.elsewhere > 0.5 and unproven:
        code, text = DEVICE_OFFSET, _OFFSET.format(*unproven)
    elif belief.elsewhere > 0.5:
        code, text = ELSEWHERE, _ELSEWHERE
    elif probability < SURE_PROBABILITY:
        code, text = FLOOR_UNCERTAIN, "the floor is uncertain"
    elif belief.tracks[0].weight < SURE_PROBABILITY or (
        position and (position.xx_m2 > _VAGUE_M2 or position.yy_m2 > _VAGUE_M2)
    ):
        code, text = _VAGUE
    if replaced > (REPLACED_CAUSE_SHARE if code else REPLACED_SHARE):
        code, text = REPLACED_APS, _REPLACED
    building, floor = bundle.floors[belief.tracks[0].floor]
    x_m, y_m, cov_m2 = (position.x_m, position.y_m, position[2:]) if position else (None,) * 3
    return Fix(
        time_s,
        DEGRADED if code else OK,
        text,
        x_m,
        y_m,
        cov_m2,
        building,
        floor,
        probability if building or floor else None,
        aps,
        0.0,
        None,
        code,
        None,
        None,
        time_s if position else None,
    )


def aged(fix: Fix, silence: Silence, now_s: float) -> Fix:
    if fix.time_s is None or now_s <= fix.time_s:
        return fix
    age_s = now_s - fix.time_s
    if fix.cov_m2:
        (xx_m2, xy_m2, yy_m2), drift_m2 = fix.cov_m2, (DRIFT_M_S * age_s) ** 2
        fix = fix._replace(cov_m2=(xx_m2 + drift_m2, xy_m2, yy_m2 + drift_m2), age_s=age_s)
    else:
        fix = fix._replace(age_s=age_s)
    if not silence.stale(now_s):
        return fix
    fix = (
        Fix(fix.time_s, NO_FIX, age_s=age_s) if silence.lost(now_s) else fix._replace(status=STALE)
    )
    return fix.because(Reason(SILENCE, f"no new readings for {age_s:.1f} s"))


def carried(
    fix: Fix, reckoned: Optional[Reckoned], odometry: Odometry, silence: Silence, now_s: float
) -> Fix:
    """A fix with a position, moved on by the device's own motion if that can be believed."""
    assert fix.time_s is not None and fix.cov_m2 and odometry.newest
    age_s, plain = max(now_s - fix.time_s, 0.0), aged(fix, silence, now_s)
    if not reckoned:
        return plain._replace(motion=MOTION_REJECTED if odometry.live(now_s) else MOTION_STOPPED)
    (x_m, y_m, xx_m2, xy_m2, yy_m2), rotation_rad, variance_rad2 = reckoned
    most_m2 = CARRY_GROWTH * (fix.cov_m2[0] + fix.cov_m2[2]) + CARRY_M2
    if age_s > CARRY_S or xx_m2 + yy_m2 > most_m2:
        if plain.status == NO_FIX:
            return plain
        fix = plain
    if fix.status == OK and max(xx_m2, yy_m2) > _VAGUE_M2:
        fix = fix._replace(status=DEGRADED).because(_VAGUE)
    known, heading_rad = (
        variance_rad2 < HEADING_DEVIATION_RAD**2,
        rotation_rad + odometry.newest.yaw_rad,
    )
    return fix._replace(
        x_m=x_m,
        y_m=y_m,
        cov_m2=(xx_m2, xy_m2, yy_m2),
        age_s=age_s,
        heading_rad=math.atan2(math.sin(heading_rad), math.cos(heading_rad)) if known else None,
        heading_var_rad2=variance_rad2 if known else None,
        pose_time_s=max(fix.time_s or 0.0, odometry.newest.time_s),
        motion=MOTION_USED,
    )
