"""Scores a draft bundle on the held-out scans, for the figure that `train` prints."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from calibration.evaluation.held_out import NEAR_M, Fold
from calibration.evaluation.scored_scans import score_fixes
from calibration.evaluation.scores import fixes_and_truths
from calibration.evaluation.verdict import MIN_POINTS
from calibration.survey.model import XY, Survey, with_floor_axis_m
from edge.estimator.localizer import Localizer
from edge.fix import Fix

_CAVEAT = "They share the survey's days, so another day and another device will be worse."
_KEPT = ("scans", "ok_share", "mean_m", "rmse_m", "p95_m", "ellipse_share", "floor_accuracy")


@dataclass(frozen=True)
class Validation:
    """The fixes on the held-out scans, and their scores."""

    fixes: list[Fix]
    truths: pd.DataFrame
    scores: dict[str, Any]
    what: str  # describes the scans that were scored

    @property
    def method(self) -> str:
        return f"Scored part-way through training, on {self.what}. {_CAVEAT}"

    def summary(self) -> dict[str, Any]:
        """Returns the part that the bundle's manifest keeps."""
        return {"method": self.method, **{key: self.scores.get(key) for key in _KEPT}}

    def text(self) -> str:
        scores, found = self.scores, []
        if scores["points"] < MIN_POINTS:
            return f"No score from {self.what}. Record a test, and give it to `wifiloc evaluate`."
        if len(scores.get("floors", [])) > 1:
            found.append(f"floor right {scores['floor_accuracy']:.1%}")
        if scores["mean_m"] is not None:
            found.append(f"mean error {scores['mean_m']:.2f} m, RMSE {scores['rmse_m']:.2f} m")
        return f"On {self.what}: {', '.join(found)}, `ok` {scores['ok_share']:.0%}. {_CAVEAT}"


def validate(localizer: Localizer, survey: Survey, fold: Fold) -> Validation | None:
    """`localizer` must not have seen the held-out scans. Returns None if none can be scored."""
    if not fold.tried.any():
        return None
    if not fold.apart_in_time:  # a walk's few waypoints may all lie outside the held-out areas
        survey = replace(survey, waypoints=survey.waypoints[:0]).without_motion()
    sequence = survey.scans["sequence"]
    walked = sequence.isin(survey.waypoints["sequence"]).to_numpy()
    # A walk is followed whole, since each fix builds on the scans before it.
    whole = fold.held & walked & sequence.isin(sequence[fold.tried]).to_numpy()
    fixes, truths = fixes_and_truths(localizer, survey.select(fold.tried | whole))
    what = f"{len(fixes):,} scans held out as {fold.what}"
    if whole.any():
        kept = survey.select(~fold.held)
        tree = KDTree(with_floor_axis_m(kept.scans["floor"].to_numpy(), kept.xy_m))
        apart_m, _ = tree.query(
            with_floor_axis_m(truths["floor"].to_numpy(), truths[XY].to_numpy(float))
        )
        near = apart_m <= NEAR_M
        fixes, truths = [fixes[at] for at in np.flatnonzero(near)], truths[near]
        what = f"{len(fixes):,} waypoints held out as {fold.what}, within {NEAR_M:g} m of the rest"
    if not fixes:
        return None
    scores = score_fixes(fixes, truths, survey.floors, what).scores
    if scores["points"] < MIN_POINTS:
        what += f", at only {scores['points']} point(s)"
    return Validation(fixes, truths, scores, what)
