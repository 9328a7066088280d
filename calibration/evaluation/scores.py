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


def _positions_m(fixes: list[Fix]) -> np.ndarray:
    return np.array([(fix.x_m, fix.y_m) for fix in fixes], float)


def offsets_m(fixes: list[Fix], survey: Survey) -> np.ndarray:
    """Returns fix minus truth, as [scan, 2]. It is NaN where either has no position."""
    return _positions_m(fixes) - survey.xy_m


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
    offset_m = _positions_m(fixes) - truths[XY].to_numpy(float)
    placed = ~np.isnan(offset_m[:, 0])
    scores: dict[str, Any] = {
        "scans": len(fixes),
        "fix_share": float(np.mean([fix.status != NO_FIX for fix in fixes])),
        "ok_share": float(np.mean([fix.status == OK for fix in fixes])),
        **dict.fromkeys(["rmse_m", "mean_m", "median_m", "p90_m", "p95_m", "ellipse_share"]),
    }
    if floors[0].building or floors[0].floor:
        scores.update(floor_scores(fixes, floors, truths["floor"].to_numpy()))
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
