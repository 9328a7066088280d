"""The scored scans behind a report: a test's, or those of the places that training held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from calibration.evaluation.enough import supported
from calibration.evaluation.scores import score_truths
from calibration.evaluation.verdict import outcomes
from calibration.survey.model import Survey
from edge.fix import Fix
from edge.site import Floor


@dataclass(frozen=True)
class ScoredScans:
    method: str  # which scans were scored, in a sentence
    scans: pd.DataFrame  # as `outcomes` gives them
    scores: dict[str, Any]  # as `evaluation.score` gives them, if they are `supported`
    provisional: bool = False  # they are the survey's own, held out


def score_scans(fixes: list[Fix], survey: Survey, method: str) -> ScoredScans:
    """Of one fix for each scan."""
    return score_fixes(fixes, survey.scans, survey.floors, method)


def score_fixes(
    fixes: list[Fix],
    truths: pd.DataFrame,
    floors: Sequence[Floor],
    method: str,
    provisional: bool = False,
) -> ScoredScans:
    scans, scores = outcomes(fixes, truths, floors), score_truths(fixes, truths, floors)
    return ScoredScans(method, scans, supported(scores, scans, floors), provisional)
