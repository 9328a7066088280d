"""Scores a test, or the scans that training held out, in the form that a report shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from calibration.evaluation.scores import score_truths
from calibration.evaluation.verdict import MIN_POINTS, MIN_TAIL_POINTS, count_points, outcomes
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
    return ScoredScans(method, scans, _withhold_unsupported(scores, scans, floors), provisional)


def _withhold_unsupported(
    scores: dict[str, Any], scans: pd.DataFrame, floors: Sequence[Floor]
) -> dict[str, Any]:
    """Replaces percentiles and rates that lack points with None. `scans` is from `outcomes`."""
    placed = count_points(scans.dropna(subset="fix_x_m"))
    needs = {"median_m": MIN_POINTS, "p90_m": MIN_TAIL_POINTS, "p95_m": MIN_TAIL_POINTS}
    kept = scores | {key: None for key, least in needs.items() if placed < least}

    def rated(row: dict[str, Any]) -> dict[str, Any]:
        label = Floor(row["building"], row["floor"])
        own = scans["floor"].isin([at for at, floor in enumerate(floors) if floor.matches(label)])
        few = count_points(scans[own]) < MIN_POINTS
        return row | dict.fromkeys(["precision", "recall", "f1"]) if few else row

    if "floors" in scores:
        kept["floors"] = list(map(rated, scores["floors"]))
    return kept | {"points": count_points(scans)}
