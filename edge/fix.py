"""The fix that the localizer reports, with its statuses and codes."""

import json
from typing import NamedTuple, Optional, Tuple

OK = "ok"
DEGRADED = "degraded"
STALE = "stale"
NO_FIX = "no_fix"

# The codes that say why a fix is not `ok`. Programs rely on them, and docs/formats.md lists them.
NO_READINGS = "no_readings"
SILENCE = "silence"
RADIO_OUTAGE = "radio_outage"
STOPPED = "stopped"
NO_KNOWN_AP = "no_known_ap"
UNSUPPORTED_READINGS = "unsupported_readings"
FEW_APS = "few_aps"
FAINT_APS = "faint_aps"
FLOOR_UNCERTAIN = "floor_uncertain"
POSITION_UNCERTAIN = "position_uncertain"
FAULTY_AP = "faulty_ap"
REPLACED_APS = "replaced_aps"
DEVICE_OFFSET = "device_offset"
ELSEWHERE = "elsewhere"
WRONG_YAW = "wrong_yaw"
UNCONFIRMED_POSE = "unconfirmed_pose"

# The values of a fix's `motion`.
MOTION_USED, MOTION_REJECTED, MOTION_STOPPED = "used", "rejected", "stopped"

CHI2_95 = 5.991  # the squared Mahalanobis distance of the 95% ellipse

_ENCODER = json.JSONEncoder(allow_nan=False, check_circular=False)


class Reason(NamedTuple):
    """Why a fix is not `ok`."""

    code: str  # for programs
    text: str  # for people


class Fix(NamedTuple):
    """One tick's result. docs/formats.md describes the fields. Unknowns are None, never NaN."""

    time_s: Optional[float]
    status: str
    reason: Optional[str] = None
    x_m: Optional[float] = None
    y_m: Optional[float] = None
    cov_m2: Optional[Tuple[float, float, float]] = None
    building: Optional[str] = None
    floor: Optional[str] = None
    floor_probability: Optional[float] = None
    aps: int = 0
    age_s: Optional[float] = None
    latency_ms: Optional[float] = None
    code: Optional[str] = None
    heading_rad: Optional[float] = None
    heading_var_rad2: Optional[float] = None
    pose_time_s: Optional[float] = None
    motion: Optional[str] = None
    lat_deg: Optional[float] = None
    lon_deg: Optional[float] = None
    site_floors: Optional[int] = None
    zone: Optional[str] = None
    run: Optional[str] = None

    def because(self, reason: Optional[Reason]) -> "Fix":
        return self._replace(code=reason.code, reason=reason.text) if reason else self

    def to_json(self) -> str:
        return _ENCODER.encode(dict(zip(self._fields, self)))


def stopped_fix(cause: str) -> Fix:
    """The final fix of a loop that has ended, so that nobody goes on showing its last position."""
    return Fix(None, NO_FIX).because(Reason(STOPPED, cause))
