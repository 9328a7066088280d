"""Decides whether fixes meet an accuracy target, and counts those that are `ok` but wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibration.evaluation.scores import squared_mahalanobis
from calibration.survey.model import XY
from edge.fix import CHI2_95, NO_FIX, OK, Fix
from edge.places import group_places
from edge.site import Floor

MIN_POINTS = 10  # for a median or a share
MIN_TAIL_POINTS = 20  # with fewer, the worst 5% is less than one point
_POINT_RADIUS_M = 0.5
TARGET_SHARE = 0.95
FIX_XY = ["fix_x_m", "fix_y_m"]
_WRONG_ELLIPSES = 2.0  # with no target, a fix is wrong beyond this many times its 95% ellipse


def count_points(truths: pd.DataFrame) -> int:
    """Counts the distinct true positions. Without positions, each scan counts as one."""
    if truths["x_m"].isna().all():
        return len(truths)
    floor, xy_m = truths["floor"].to_numpy(), truths[XY].to_numpy(float)
    return int(group_places(floor, xy_m, _POINT_RADIUS_M).max()) + 1


def outcomes(fixes: Sequence[Fix], truths: pd.DataFrame, floors: Sequence[Floor]) -> pd.DataFrame:
    """Returns a row for each fix. `error_m` is NaN on a wrong floor, whose frame may differ."""
    fix_m = np.array([(fix.x_m, fix.y_m) for fix in fixes], float)
    offset_m = fix_m - truths[XY].to_numpy(float)
    cov_m2 = np.array([fix.cov_m2 or (np.nan,) * 3 for fix in fixes], float)
    answered = np.array([fix.status != NO_FIX for fix in fixes])
    right_floor = answered & [
        floors[floor].matches(Floor(fix.building, fix.floor))
        for fix, floor in zip(fixes, truths["floor"], strict=True)
    ]
    return truths[["floor", *XY]].assign(
        **dict(zip(FIX_XY, fix_m.T, strict=True)),
        ok=[fix.status == OK for fix in fixes],
        answered=answered,
        right_floor=right_floor,
        error_m=np.where(right_floor, np.hypot(*offset_m.T), np.nan),
        ellipses=np.sqrt(squared_mahalanobis(offset_m, cov_m2) / CHI2_95),
    )


def point_errors_m(scans: pd.DataFrame) -> pd.DataFrame:
    """Returns each true position's 95th percentile of error. A wrong floor counts as infinite."""
    errors_m = scans["error_m"].fillna(np.inf).groupby([scans[axis] for axis in XY])
    return errors_m.quantile(TARGET_SHARE, interpolation="higher").reset_index()


def verdict(scans: pd.DataFrame, target_m: float | None) -> dict[str, Any]:
    """Judges rows of `outcomes`. A missing fix, or one on the wrong floor, misses any target."""
    errors_m = scans["error_m"].fillna(np.inf).to_numpy()
    reached_m = float(np.quantile(errors_m, TARGET_SHARE, method="inverted_cdf"))
    far = scans["error_m"] > target_m if target_m else scans["ellipses"] > _WRONG_ELLIPSES
    wrong = scans["ok"] & (far | ~scans["right_floor"])
    points = count_points(scans)
    has_shares, has_tail = points >= MIN_POINTS, points >= MIN_TAIL_POINTS
    return {
        "target_m": target_m,
        "points": points,
        "met": reached_m <= target_m if target_m and has_tail else None,
        "within_share": float(np.mean(errors_m <= target_m)) if target_m and has_shares else None,
        "reached_m": reached_m if np.isfinite(reached_m) and has_tail else None,
        "ok_but_wrong_share": float(wrong.mean()) if has_shares else None,
    }


def share_text(share: float) -> str:
    """Rounds down, so that a missed target never reads as 95.0%."""
    return f"{np.floor(share * 1000 + 1e-9) / 10:.1f}%"


def verdict_text(found: dict[str, Any]) -> str:
    target = f"The target of {found['target_m']:g} m at {TARGET_SHARE:.0%}"
    if found["met"] is None:
        return (
            f"{target} cannot be judged from {found['points']} point(s): "
            f"score at least {MIN_TAIL_POINTS}."
        )
    return (
        f"{target} is {'met' if found['met'] else 'not met'}: {share_text(found['within_share'])} "
        f"are within it, and {found['ok_but_wrong_share']:.1%} are `ok` but wrong."
    )
