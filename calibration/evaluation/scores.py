"""Scores a bundle on labelled scans, through the Localizer that the devices run."""

import bisect
import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from calibration.evaluation.floors import floor_scores
from calibration.survey.model import TRUTH, XY, Survey
from edge.estimator.localizer import Localizer
from edge.fix import CHI2_95, NO_FIX, OK, Fix
from edge.scan import Event, Scan
from edge.site import Floor

Sequences = Iterable[tuple[int, list[Event]]]


def follow(localizer: Localizer, sequences: Iterable[Iterable[Event]]) -> list[Fix]:
    """One fix for each scan, with a reset before each sequence."""
    fixes: list[Fix] = []
    for sequence in sequences:
        localizer.reset()
        fixes += _take(localizer, sequence)[0]
    return fixes


def localize(localizer: Localizer, survey: Survey) -> list[Fix]:
    return follow(localizer, (events for _, events in sequence_events(survey)))


def fixes_and_truths(
    localizer: Localizer, survey: Survey, sequences: Sequences | None = None
) -> tuple[list[Fix], pd.DataFrame]:
    """Walks are asked at each waypoint from their first scan on, other sequences at each scan.

    A fix uses only the past. Its truth is a row of sequence, time_s, floor, x_m and y_m.
    `sequences` are the survey's `sequence_events`, for a caller that scores it many times.
    """
    walks = dict(list(survey.waypoints.groupby("sequence")))
    fixes: list[Fix] = []
    truths = [survey.scans.loc[~survey.scans["sequence"].isin(list(walks)), TRUTH]]
    for sequence, events in sequences or sequence_events(survey):
        if sequence in walks:
            first_s = next(event.time_s for event in events if isinstance(event, Scan))
            truths.append(walks[sequence][walks[sequence]["time_s"] >= first_s])
            fixes += _ask_at(localizer, events, truths[-1]["time_s"].tolist())
        else:
            fixes += follow(localizer, [events])
    return fixes, pd.concat(truths).sort_values("sequence", kind="stable", ignore_index=True)


def sequence_events(survey: Survey) -> Iterator[tuple[int, list[Event]]]:
    """As in a replay, motion goes before a scan of the same time."""
    numbered = zip(survey.scans["sequence"], survey.radio_scans(), strict=True)
    for sequence, pairs in groupby(numbered, key=lambda pair: pair[0]):
        streams: list[Iterable[Event]] = [survey.motion_of(sequence), (scan for _, scan in pairs)]
        yield sequence, list(heapq.merge(*streams, key=lambda event: event.time_s))


def _take(localizer: Localizer, events: Iterable[Event]) -> tuple[list[Fix], list[Event]]:
    """The fix at each scan, and the motion after the last scan, which is not yet handed over."""
    fixes: list[Fix] = []
    waiting: list[Event] = []
    for event in events:
        waiting.append(event)
        if isinstance(event, Scan):
            fixes.append(localizer.update(waiting, event.time_s))
            waiting = []
    return fixes, waiting


def _ask_at(localizer: Localizer, events: Sequence[Event], times_s: Sequence[float]) -> list[Fix]:
    localizer.reset()
    fixes, start = [], 0
    for time_s in times_s:
        end = bisect.bisect(events, time_s, key=lambda event: event.time_s)
        _, motion = _take(localizer, events[start:end])
        fixes.append(localizer.update(motion, time_s))
        start = end
    return fixes


def _positions_m(fixes: list[Fix]) -> np.ndarray:
    return np.array([(fix.x_m, fix.y_m) for fix in fixes], float)


def offsets_m(fixes: list[Fix], survey: Survey) -> np.ndarray:
    """[scan, 2] from the truth to the fix; NaN where either has no position."""
    return _positions_m(fixes) - survey.xy_m


def squared_mahalanobis(offset_m: np.ndarray, cov_m2: np.ndarray) -> np.ndarray:
    (x, y), (xx, xy, yy) = offset_m.T, cov_m2.T
    return (yy * x * x - 2 * xy * x * y + xx * y * y) / (xx * yy - xy * xy)


def score(fixes: list[Fix], survey: Survey) -> dict[str, Any]:
    """Of one fix for each scan."""
    return score_truths(fixes, survey.scans, survey.floors)


def score_truths(fixes: list[Fix], truths: pd.DataFrame, floors: Sequence[Floor]) -> dict[str, Any]:
    return score_against(fixes, floors, truths["floor"].to_numpy(), truths[XY].to_numpy(float))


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
