"""Places unlabelled runs with hindsight: the Localizer follows each one forwards and backwards."""

import itertools
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from calibration.evaluation.scores import follow
from edge.bundle.archive import FP32, Bundle
from edge.bundle.arrays import array_files, named_arrays
from edge.bundle.level_map import ABSENCE, CODE_STEPS, LEVEL_MAP, LevelMap
from edge.estimator.localizer import Localizer
from edge.estimator.parameters import DEFAULTS, Parameters
from edge.fix import CHI2_95, ELSEWHERE, NO_FIX, OK, Fix
from edge.health.findings import find_changes
from edge.health.runs import Run, is_placed
from edge.inference.onnx_backend import OnnxBackend
from edge.scan import Event, Scan, ap_key
from edge.site import ap_index

UNPLACED = Fix(None, NO_FIX)
_CELL_M = 2.0
_MIN_PLACED_SHARE = 1 / 3  # of a log's ground; with less, its good fixes are luck
_SOUND_PER_MOVED = 2  # with fewer this is another site, where a few names happen to fit


def place_runs(bundle: Bundle, runs: Sequence[Run]) -> list[Run]:
    """With a fix for each scan, which is `UNPLACED` unless it is well placed."""
    logs = [list(own) for _, own in itertools.groupby(runs, lambda run: run.path)]
    localizer, causal = localizer_without(bundle, ()), []
    for log in logs:
        localizer.start_over()
        causal += [run._replace(fixes=follow(localizer, [run.events])) for run in log]
    found = find_changes(bundle, causal)
    changed = {one.ap for one in found.vanished + found.moved if one.ap is not None}
    sound = {key for key, ap in ap_index(bundle.aps).items() if ap not in changed}
    names = {reading.bssid for run in runs for scan in run.scans for reading in scan.readings}
    if len(sound & set(map(ap_key, names))) < _SOUND_PER_MOVED * len(found.moved):
        return [run._replace(fixes=[UNPLACED] * len(run.fixes)) for run in causal]

    # A walked survey's map lies a little ahead of the walker. New APs must lie there too.
    levels = bundle.manifest["levels"] and bundle.manifest["levels"] | {"lead_s": 0.0}
    localizer = localizer_without(
        Bundle(bundle.manifest | {"levels": levels}, bundle.files), changed
    )
    return [run for log in logs for run in _place_log(localizer, log, sound)]


def localizer_without(
    bundle: Bundle, aps: Collection[int], parameters: Parameters = DEFAULTS
) -> Localizer:
    """One to which the silence of these APs means nothing."""
    if bundle.levels and aps:
        level_map = bundle.arrays(LEVEL_MAP, LevelMap)
        entries = np.flatnonzero(
            np.isin(np.arange(len(bundle.aps)), list(aps)).repeat(np.diff(level_map.starts))
        )
        costs = level_map.codes[ABSENCE, entries] * CODE_STEPS[ABSENCE]
        np.add.at(level_map.log_silence, level_map.tiles[entries], costs)
        level_map.codes[ABSENCE, entries] = 0
        files = array_files(named_arrays(LEVEL_MAP, level_map))
        bundle = Bundle(bundle.manifest, bundle.files | files)
    return Localizer(bundle, lambda name: OnnxBackend(bundle.graph(name, FP32)), None, parameters)


def hearing_only(events: Iterable[Event], keys: Collection[str]) -> list[Event]:
    return [
        event._replace(readings=[r for r in event.readings if ap_key(r.bssid) in keys])
        if isinstance(event, Scan)
        else event
        for event in events
    ]


def _place_log(localizer: Localizer, log: Sequence[Run], sound: Collection[str]) -> list[Run]:
    """Each log is one device's. Going backwards, the Localizer already knows its offsets."""
    localizer.start_over()
    heard = [hearing_only(run.events, sound) for run in log]
    forwards = follow(localizer, heard)
    backwards = follow(localizer, map(_reversed, heard[::-1]))[::-1]
    fused = list(map(_fused, forwards, backwards))
    if _placed_share(forwards, fused) < _MIN_PLACED_SHARE:
        fused = [UNPLACED] * len(fused)
    fixes = iter(fused)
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


def _placed_share(causal: Sequence[Fix], fused: Sequence[Fix]) -> float:
    """By ground and not by scans, so that a dock outside the survey does not spoil its log."""
    cells = [
        f"{f.building} {f.floor} {(f.x_m or 0) // _CELL_M} {(f.y_m or 0) // _CELL_M}"
        for f in causal
    ]
    return float(
        pd.Series([fix is not UNPLACED for fix in fused]).groupby(np.array(cells)).mean().mean()
    )
