"""Scores a bundle on labelled scans, through the Localizer that the devices run."""

import bisect
import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support

from calibration.survey.model import TRUTH, XY, Survey, floor_order
from edge.estimator.localizer import Localizer
from edge.fix import CHI2_95, NO_FIX, OK, Fix
from edge.scan import Event, Scan
from edge.site import Floor

Sequences = Iterable[tuple[int, list[Event]]]


def follow(localizer: Localizer, sequences: Iterable[Iterable[Event]]) -> list[Fix]:
    """Returns a fix for each scan. The localizer is reset before each sequence."""
    fixes: list[Fix] = []
    for sequence in sequences:
        localizer.reset()
        own, _ = _feed(localizer, sequence)
        fixes += own
    return fixes


def localize(localizer: Localizer, survey: Survey) -> list[Fix]:
    """Returns a fix for each of the survey's scans."""
    return follow(localizer, (events for _, events in sequence_events(survey)))


def fixes_and_truths(
    localizer: Localizer, survey: Survey, sequences: Sequences | None = None
) -> tuple[list[Fix], pd.DataFrame]:
    """Returns fixes, and a table of TRUTH's columns with a row for each.

    A walk gives a fix at each waypoint from its first scan on, and any other sequence at each scan.
    A caller that scores one survey many times may pass its `sequence_events`, to save time.
    """
    walks = dict(list(survey.waypoints.groupby("sequence")))
    fixes: list[Fix] = []
    truths = [survey.scans.loc[~survey.scans["sequence"].isin(list(walks)), TRUTH]]
    for sequence, events in sequences or sequence_events(survey):
        if sequence in walks:
            first_s = next(event.time_s for event in events if isinstance(event, Scan))
            truths.append(walks[sequence][walks[sequence]["time_s"] >= first_s])
            fixes += _fixes_at(localizer, events, truths[-1]["time_s"].tolist())
        else:
            fixes += follow(localizer, [events])
    return fixes, pd.concat(truths).sort_values("sequence", kind="stable", ignore_index=True)


def sequence_events(survey: Survey) -> Iterator[tuple[int, list[Event]]]:
    """Yields each sequence's number and events. Motion precedes a scan of the same time."""
    numbered = zip(survey.scans["sequence"], survey.radio_scans(), strict=True)
    for sequence, pairs in groupby(numbered, key=lambda pair: pair[0]):
        streams: list[Iterable[Event]] = [survey.motion_of(sequence), (scan for _, scan in pairs)]
        yield sequence, list(heapq.merge(*streams, key=lambda event: event.time_s))


def _feed(localizer: Localizer, events: Iterable[Event]) -> tuple[list[Fix], list[Event]]:
    """Returns the fix at each scan, and the motion after the last scan, which is not fed yet."""
    fixes: list[Fix] = []
    waiting: list[Event] = []
    for event in events:
        waiting.append(event)
        if isinstance(event, Scan):
            fixes.append(localizer.update(waiting, event.time_s))
            waiting = []
    return fixes, waiting


def _fixes_at(localizer: Localizer, events: Sequence[Event], times_s: Sequence[float]) -> list[Fix]:
    localizer.reset()
    fixes, start = [], 0
    for time_s in times_s:
        end = bisect.bisect(events, time_s, key=lambda event: event.time_s)
        _, motion = _feed(localizer, events[start:end])
        fixes.append(localizer.update(motion, time_s))
        start = end
    return fixes


def squared_mahalanobis(offset_m: np.ndarray, cov_m2: np.ndarray) -> np.ndarray:
    (x, y), (xx, xy, yy) = offset_m.T, cov_m2.T
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)


def score(fixes: list[Fix], survey: Survey) -> dict[str, Any]:
    """Scores fixes that correspond, in order, to the survey's scans."""
    return score_truths(fixes, survey.scans, survey.floors)


def score_truths(fixes: list[Fix], truths: pd.DataFrame, floors: Sequence[Floor]) -> dict[str, Any]:
    """Scores each fix against its row of `truths`, whose `floor` column indexes `floors`.

    The errors cover every fix that has a position, whatever its status.
    """
    offset_m = np.array([(fix.x_m, fix.y_m) for fix in fixes], float) - truths[XY].to_numpy(float)
    placed = ~np.isnan(offset_m[:, 0])
    scores: dict[str, Any] = {
        "scans": len(fixes),
        "fix_share": float(np.mean([fix.status != NO_FIX for fix in fixes])),
        "ok_share": float(np.mean([fix.status == OK for fix in fixes])),
        **dict.fromkeys(["rmse_m", "mean_m", "median_m", "p90_m", "p95_m", "ellipse_share"]),
    }
    if floors[0].building or floors[0].floor:
        scores.update(_floor_scores(fixes, floors, truths["floor"].to_numpy()))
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


def _floor_scores(
    fixes: list[Fix], surveyed: Sequence[Floor], true_floor: np.ndarray
) -> dict[str, Any]:
    """A scan with no fix counts as wrong, and goes in the confusion matrix's last column."""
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
