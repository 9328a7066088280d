"""Scores a bundle on labelled scans, through the Localizer that the devices run."""

from typing import Any

import numpy as np

from calibration.evaluation.floors import floor_scores
from calibration.survey.model import Survey
from edge.estimator.localizer import Localizer
from edge.fix import CHI2_95, NO_FIX, OK, Fix


def localize(localizer: Localizer, survey: Survey) -> list[Fix]:
    """One fix for each scan, with a reset before each sequence."""
    starts = survey.scans["sequence"].diff() != 0
    fixes = []
    for start, scan in zip(starts, survey.radio_scans(), strict=True):
        if start:
            localizer.reset()
        fixes.append(localizer.update([scan], scan.time_s))
    return fixes


def offsets_m(fixes: list[Fix], survey: Survey) -> np.ndarray:
    """[scan, 2] from the truth to the fix; NaN where either has no position."""
    return np.array([(fix.x_m, fix.y_m) for fix in fixes], float) - survey.xy_m


def squared_mahalanobis(offset_m: np.ndarray, cov_m2: np.ndarray) -> np.ndarray:
    (x, y), (xx, xy, yy) = offset_m.T, cov_m2.T
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)


def score(fixes: list[Fix], survey: Survey) -> dict[str, Any]:
    """Errors are over the scans with a position, whatever their status."""
    offset_m = offsets_m(fixes, survey)
    placed = ~np.isnan(offset_m[:, 0])
    scores: dict[str, Any] = {
        "scans": len(fixes),
        "fix_share": float(np.mean([fix.status != NO_FIX for fix in fixes])),
        "ok_share": float(np.mean([fix.status == OK for fix in fixes])),
        **dict.fromkeys(["rmse_m", "mean_m", "median_m", "p90_m", "p95_m", "ellipse_share"]),
    }
    if any(survey.floors[0]):
        scores.update(floor_scores(fixes, survey))
    if placed.any():
        error_m = np.linalg.norm(offset_m[placed], axis=1)
        cov_m2 = np.array([fix.cov_m2 for fix, kept in zip(fixes, placed, strict=True) if kept])
        scores.update(
            rmse_m=float(np.sqrt(np.mean(error_m**2))),
            mean_m=float(error_m.mean()),
            median_m=float(np.median(error_m)),
            p90_m=float(np.percentile(error_m, 90)),
            p95_m=float(np.percentile(error_m, 95)),
            ellipse_share=float(np.mean(squared_mahalanobis(offset_m[placed], cov_m2) <= CHI2_95)),
        )
    return scores
