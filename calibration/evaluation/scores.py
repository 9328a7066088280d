"""Scores a bundle on labelled scans, through the Localizer that the devices run."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from calibration.evaluation.floors import floor_scores
from calibration.survey.model import Survey
from edge.estimator.localizer import Localizer
from edge.fix import CHI2_95, NO_FIX, OK, Fix
from edge.scan import Scan
from edge.site import Floor


def follow(localizer: Localizer, sequences: Iterable[Iterable[Scan]]) -> list[Fix]:
    """One fix for each scan, with a reset before each sequence."""
    fixes: list[Fix] = []
    for sequence in sequences:
        localizer.reset()
        fixes += [localizer.update([scan], scan.time_s) for scan in sequence]
    return fixes


def localize(localizer: Localizer, survey: Survey) -> list[Fix]:
    numbered = zip(survey.scans["sequence"], survey.radio_scans(), strict=True)
    sequences = groupby(numbered, key=lambda pair: pair[0])
    return follow(localizer, ((scan for _, scan in pairs) for _, pairs in sequences))


def _positions_m(fixes: list[Fix]) -> np.ndarray:
    return np.array([(fix.x_m, fix.y_m) for fix in fixes], float)


def offsets_m(fixes: list[Fix], survey: Survey) -> np.ndarray:
    """[scan, 2] from the truth to the fix; NaN where either has no position."""
    return _positions_m(fixes) - survey.xy_m


def squared_mahalanobis(offset_m: np.ndarray, cov_m2: np.ndarray) -> np.ndarray:
    (x, y), (xx, xy, yy) = offset_m.T, cov_m2.T
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)


def score(fixes: list[Fix], survey: Survey) -> dict[str, Any]:
    return score_against(fixes, survey.floors, survey.scans["floor"].to_numpy(), survey.xy_m)


def score_against(
    fixes: list[Fix], floors: Sequence[Floor], floor: np.ndarray, xy_m: np.ndarray
) -> dict[str, Any]:
    """Each scan's truth is `floor`, an index into `floors`, and `xy_m`.

    Errors are over the scans with a position, whatever their status.
    """
    offset_m = _positions_m(fixes) - xy_m
    placed = ~np.isnan(offset_m[:, 0])
    scores: dict[str, Any] = {
        "scans": len(fixes),
        "fix_share": float(np.mean([fix.status != NO_FIX for fix in fixes])),
        "ok_share": float(np.mean([fix.status == OK for fix in fixes])),
        **dict.fromkeys(["rmse_m", "mean_m", "median_m", "p90_m", "p95_m", "ellipse_share"]),
    }
    if any(floors[0]):
        scores.update(floor_scores(fixes, floors, floor))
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
