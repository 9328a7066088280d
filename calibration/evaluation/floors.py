"""Scores the building and floor of fixes. A scan with no fix counts as wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from calibration.survey.model import floor_order
from edge.fix import NO_FIX, Fix
from edge.site import Floor


def floor_scores(
    fixes: list[Fix], surveyed: Sequence[Floor], true_floor: np.ndarray
) -> dict[str, Any]:
    """`true_floor` indexes `surveyed`. The confusion matrix has a last column for "no fix"."""
    # A label that the test file or the bundle lacks cannot be compared.
    answered = next((fix for fix in fixes if fix.status != NO_FIX), surveyed[0])
    has_building = bool(surveyed[0].building and answered.building)
    has_floor = bool(surveyed[0].floor and answered.floor)
    labels = [
        Floor(building if has_building else None, floor if has_floor else None)
        for building, floor in surveyed
    ]
    truths = [labels[index] for index in true_floor]
    guesses = [
        Floor(fix.building if has_building else None, fix.floor if has_floor else None)
        if fix.status != NO_FIX
        else None
        for fix in fixes
    ]
    floors = sorted({*truths, *filter(None, guesses)}, key=floor_order)
    index_of: dict[Floor | None, int] = {floor: at for at, floor in enumerate(floors)}
    truth, guess = ([index_of.get(f, len(floors)) for f in side] for side in (truths, guesses))
    confusion = np.zeros((len(floors), len(floors) + 1), int)
    np.add.at(confusion, (truth, guess), 1)
    precision, recall, f1, _ = precision_recall_fscore_support(
        truth, guess, labels=range(len(floors)), zero_division=np.nan
    )
    buildings = [
        g is not None and g.building == t.building for t, g in zip(truths, guesses, strict=True)
    ]
    return {
        "building_accuracy": float(np.mean(buildings)) if has_building else None,
        "floor_accuracy": float(np.trace(confusion) / len(fixes)),
        "floors": [
            {
                **floor._asdict(),
                "scans": int(confusion[at].sum()),
                **{
                    name: None if np.isnan(rate[at]) else float(rate[at])
                    for name, rate in (("precision", precision), ("recall", recall), ("f1", f1))
                },
            }
            for at, floor in enumerate(floors)
        ],
        "confusion": confusion.tolist(),
    }
