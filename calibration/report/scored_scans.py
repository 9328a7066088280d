"""The scored scans behind a report: a test's, or those of the places that training held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from calibration.evaluation.scores import score_truths
from calibration.survey.model import XY, Survey
from edge.fix import OK, Fix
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


def held_out_scans(
    tracked: list[pd.DataFrame], rssi: pd.DataFrame | None, survey: Survey
) -> ScoredScans:
    """Positions are the GTCN's on floors that have one. Floors are always the HeteroGNN's."""
    parts = list(tracked)
    if rssi is not None:
        parts.append(rssi[~rssi["floor"].isin([rows["floor"].iloc[0] for rows in tracked])])
    method = (
        "Scored on a fifth of the survey's places, held out of the first half of training. "
        "The finished bundle also trained on them, and is usually a little better."
    )
    scored = _evidence(pd.concat(parts, ignore_index=True), survey, method)
    if rssi is not None:
        floors = _evidence(rssi, survey, method).scores
        keys = floors.keys() & {"floors", "confusion", "floor_accuracy"}
        scored.scores.update({key: floors[key] for key in keys})
    return scored


def _evidence(rows: pd.DataFrame, survey: Survey, method: str) -> ScoredScans:
    fixes = [
        Fix(None, OK, None, x_m, y_m, (xx, xy, yy), *survey.floors[int(floor)])
        for floor, x_m, y_m, xx, xy, yy in rows.drop(columns=["floor", *XY]).to_numpy()
    ]
    return score_fixes(fixes, rows, survey.floors, method)
