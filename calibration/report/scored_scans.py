"""The scored scans behind a report: a test's, or those of the places that training held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from calibration.evaluation.scores import score_truths
from calibration.survey.model import XY, Survey
from edge.fix import Fix
from edge.site import Floor


@dataclass(frozen=True)
class ScoredScans:
    method: str  # which scans were scored, in a sentence
    scans: pd.DataFrame  # floor, x_m, y_m, fix_x_m, fix_y_m
    scores: dict[str, Any]  # as `evaluation.score` gives them


def score_scans(fixes: list[Fix], survey: Survey, method: str) -> ScoredScans:
    """Of one fix for each scan."""
    return score_fixes(fixes, survey.scans, survey.floors, method)


def score_fixes(
    fixes: list[Fix], truths: pd.DataFrame, floors: Sequence[Floor], method: str
) -> ScoredScans:
    fix_m = np.array([(fix.x_m, fix.y_m) for fix in fixes], float)
    scans = truths[["floor", *XY]].assign(fix_x_m=fix_m[:, 0], fix_y_m=fix_m[:, 1])
    return ScoredScans(method, scans, score_truths(fixes, truths, floors))
