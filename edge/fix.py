"""What the localizer tells its user."""

import json
from typing import NamedTuple, Optional, Tuple

OK = "ok"
DEGRADED = "degraded"
STALE = "stale"
NO_FIX = "no_fix"

CHI2_95 = 5.991  # the squared Mahalanobis distance of the 95% ellipse


class Fix(NamedTuple):
    """docs/formats.md describes the fields. What is unknown is None, never NaN."""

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

    def to_json(self) -> str:
        return json.dumps(self._asdict(), allow_nan=False)


class Position(NamedTuple):
    """One network's estimate, in the survey's frame."""

    x_m: float
    y_m: float
    xx_m2: float
    xy_m2: float
    yy_m2: float
