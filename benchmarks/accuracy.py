"""Scores wifiloc: its error, and beside it how far `ok` can be trusted."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from calibration.evaluation.scores import score_truths
from calibration.survey.model import XY
from edge.fix import OK, Fix
from edge.site import Floor

Figures = dict[str, Any]

INTEGRITY = ("`ok` and wrong", "False alarms")


def fix_outcomes(
    fixes: Sequence[Fix], truths: pd.DataFrame, floors: Sequence[Floor]
) -> pd.DataFrame:
    """Adds each fix's status and error to its truth. Without a position the error is NaN."""
    offset_m = np.array([(fix.x_m, fix.y_m) for fix in fixes], float) - truths[XY].to_numpy(float)
    pairs = zip(fixes, truths["floor"], strict=True)
    return truths.assign(
        ok=[fix.status == OK for fix in fixes],
        error_m=np.hypot(*offset_m.T),
        wrong_floor=[(fix.building, fix.floor) != floors[floor] for fix, floor in pairs],
    )


def bad_share(rows: pd.DataFrame, wrong_m: float) -> float:
    return float((rows["ok"] & (rows["wrong_floor"] | (rows["error_m"] > wrong_m))).mean())


def integrity(rows: pd.DataFrame, wrong_m: float) -> Figures:
    """False alarms are a share of the right fixes, so they are None if no fix is right."""
    right = rows[~rows["wrong_floor"] & (rows["error_m"] <= wrong_m)]
    alarms = float((~right["ok"]).mean()) if len(right) else None
    return {"bad_share": bad_share(rows, wrong_m), "alarm_share": alarms}


def figures(
    fixes: Sequence[Fix],
    truths: pd.DataFrame,
    floors: Sequence[Floor],
    wrong_m: float,
    keep: np.ndarray | None = None,
) -> Figures:
    if keep is not None:
        fixes, truths = list(itertools.compress(fixes, keep)), truths[keep]
    rows = fix_outcomes(fixes, truths, floors)
    found = score_truths(list(fixes), truths, floors) | integrity(rows, wrong_m)
    return found | {"errors_m": rows["error_m"].round(4).tolist()}


def integrity_cells(found: Figures) -> list[str]:
    """The two cells that go under the headings in INTEGRITY."""
    shares = found["bad_share"], found["alarm_share"]
    return ["-" if share is None else f"{share:.1%}" for share in shares]


def with_integrity(accuracy: str, found: Figures) -> str:
    """One cell: the accuracy, then both shares in brackets."""
    return f"{accuracy} ({', '.join(integrity_cells(found))})"
