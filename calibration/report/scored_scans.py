"""Scores a test, or the scans that training held out, in the form that a report shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from calibration.evaluation.enough import withhold_unsupported
from calibration.evaluation.scores import score_truths
from calibration.evaluation.verdict import outcomes
from calibration.survey.model import Survey
from edge.fix import Fix
from edge.site import Floor


@dataclass(frozen=True)
class ScoredScans:
    """The outcome of each fix, and the figures over all of them."""

    method: str  # a sentence that says which scans were scored
    scans: pd.DataFrame  # from `outcomes`
    scores: dict[str, Any]  # from `score_truths`, without the figures that lack points
    provisional: bool = False  # the scans were held out of the survey itself


def score_scans(fixes: list[Fix], survey: Survey, method: str) -> ScoredScans:
    """Scores fixes that correspond, in order, to the survey's scans."""
    return score_fixes(fixes, survey.scans, survey.floors, method)


def score_fixes(
    fixes: list[Fix],
    truths: pd.DataFrame,
    floors: Sequence[Floor],
    method: str,
    provisional: bool = False,
) -> ScoredScans:
    scans, scores = outcomes(fixes, truths, floors), score_truths(fixes, truths, floors)
    return ScoredScans(method, scans, withhold_unsupported(scores, scans, floors), provisional)
