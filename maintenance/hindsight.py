"""Places unlabelled runs with hindsight: the Localizer follows each one forwards and backwards."""

import itertools
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from calibration.evaluation import scores
from edge.bundle.archive import FP32, Bundle
from edge.bundle.arrays import array_files, named_arrays
from edge.bundle.level_map import LEVEL_MAP, LevelMap
from edge.bundle.level_smoothing import not_missing
from edge.estimator.localizer import Localizer
from edge.evidence.runs import Run, follow, is_placed
from edge.evidence.table import Table
from edge.fix import CHI2_95, ELSEWHERE, NO_FIX, OK, Fix
from edge.health.findings import MOVED, UNHEARD, VANISHED, Findings
from edge.inference.onnx_backend import OnnxBackend
from edge.scan import Event, Scan, ap_key
from edge.site import ap_index

UNPLACED = Fix(None, NO_FIX)
_SOUND_PER_MOVED = 2  # with fewer this is another site, where a few names happen to fit


def place_runs(bundle: Bundle, runs: Sequence[Run]) -> list[Run]:
    """With a fix for each scan. Where it had none, that is `UNPLACED` unless it is well placed."""
    unlabelled = [run for run in runs if not run.fixes]
    table = Table(bundle, follow(localizer_without(bundle), (run[:2] for run in unlabelled)))
    found = Findings(table)
    moved = {one.ap for one in found.of_kind(MOVED)}
    # An AP that has gone may still place the older logs, so only its silence is overlooked.
    silent = {one.ap for one in found.of_kind(VANISHED, UNHEARD)}
    sound = {key for key, ap in ap_index(bundle.aps).items() if ap not in moved}
    heard = np.count_nonzero(found.last_heard[: len(bundle.aps)] >= 0)
    if heard - len(moved) < _SOUND_PER_MOVED * len(moved):
        return [run._replace(fixes=run.fixes or [UNPLACED] * len(run.scans)) for run in runs]

    # A walked survey's map lies a little ahead of the walker. New APs must lie there too.
    levels = bundle.manifest["levels"] and bundle.manifest["levels"] | {"lead_s": 0.0}
    behind = Bundle(bundle.manifest | {"levels": levels}, bundle.files)
    localizer = localizer_without(behind, moved | silent)
    logs = itertools.groupby(unlabelled, lambda run: (run.source.log, run.source.device))
    placed = (run for _, log in logs for run in _place_log(localizer, list(log), sound))
    return [run if run.fixes else next(placed) for run in runs]


def localizer_without(bundle: Bundle, aps: Collection[int] = ()) -> Localizer:
    """One to which the silence of these APs means nothing."""
    if bundle.levels and aps:
        level_map = not_missing(bundle.arrays(LEVEL_MAP, LevelMap), aps)
        files = array_files(named_arrays(LEVEL_MAP, level_map))
        bundle = Bundle(bundle.manifest, bundle.files | files)
    return Localizer(bundle, lambda name: OnnxBackend(bundle.graph(name, FP32)))


def _hearing_only(events: Iterable[Event], keys: Collection[str]) -> list[Event]:
    return [
        event._replace(readings=[r for r in event.readings if ap_key(r.bssid) in keys])
        if isinstance(event, Scan)
        else event
        for event in events
    ]


def _place_log(localizer: Localizer, log: Sequence[Run], sound: Collection[str]) -> list[Run]:
    """Each log is one device's. Going backwards, the Localizer already knows its offsets."""
    localizer.start_over()
    heard = [_hearing_only(run.events, sound) for run in log]
    forwards = scores.follow(localizer, heard)
    backwards = scores.follow(localizer, map(_reversed, heard[::-1]))[::-1]
    fixes = map(_fused, forwards, backwards)
    return [run._replace(fixes=list(itertools.islice(fixes, len(run.scans)))) for run in log]


def _reversed(events: Sequence[Event]) -> list[Event]:
    """Poses are cumulative, so they hold in either direction."""
    end_s, turned = events[-1].time_s, list[Event]()
    for event in events[::-1]:
        if isinstance(event, Scan):
            readings = [r._replace(time_s=end_s - r.time_s) for r in event.readings]
            newest_s = max((r.time_s for r in readings), default=end_s - event.time_s)
            turned.append(event._replace(time_s=newest_s, readings=readings))
        else:
            turned.append(event._replace(time_s=end_s - event.time_s))
    return turned


def _fused(one: Fix, other: Fix) -> Fix:
    """They share this scan, so the result is taken to be no surer than their mean."""
    if not one.cov_m2 or not other.cov_m2 or not (is_placed(one) or is_placed(other)):
        return UNPLACED
    same_floor = (one.building, one.floor) == (other.building, other.floor)
    if not same_floor or ELSEWHERE in (one.code, other.code):
        return UNPLACED
    first_m2, second_m2 = (np.take(cov, [[0, 1], [1, 2]]) for cov in (one.cov_m2, other.cov_m2))
    first_m, second_m = (np.array([fix.x_m, fix.y_m], float) for fix in (one, other))
    inverse, apart_m = np.linalg.inv(first_m2 + second_m2), second_m - first_m
    if apart_m @ inverse @ apart_m > CHI2_95:
        return UNPLACED
    x_m, y_m = (first_m + first_m2 @ inverse @ apart_m).tolist()
    (xx_m2, xy_m2), (_, yy_m2) = (2 * first_m2 @ inverse @ second_m2).tolist()
    good = one if is_placed(one) else other
    return good._replace(
        status=OK, code=None, reason=None, x_m=x_m, y_m=y_m, cov_m2=(xx_m2, xy_m2, yy_m2)
    )
