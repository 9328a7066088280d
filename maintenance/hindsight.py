"""Finds where unlabelled scans were taken, with the smoother and the APs that have not moved."""

import itertools
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from calibration.evaluation import scores
from edge.bundle.archive import FP32, Bundle
from edge.bundle.arrays import array_files, named_arrays
from edge.bundle.level_map import LEVEL_MAP, LevelMap
from edge.bundle.level_smoothing import not_missing
from edge.estimator.localizer import Localizer
from edge.estimator.parameters import DEFAULTS, HINDSIGHT, Parameters
from edge.estimator.smoother import smooth
from edge.evidence.runs import Run, follow_runs, is_placed
from edge.evidence.table import VisitTable
from edge.fix import NO_FIX, OK, Fix
from edge.health.findings import MOVED, UNHEARD, VANISHED, Findings
from edge.inference.onnx_backend import OnnxBackend
from edge.scan import Event, Scan, ap_key
from edge.site import ap_index

_UNPLACED = Fix(None, NO_FIX)
_MIN_UNMOVED_PER_MOVED = 2  # with fewer, the logs are of another site that shares some AP names


def place_runs(bundle: Bundle, runs: Sequence[Run]) -> list[Run]:
    """Gives each unlabelled scan an `ok` fix if its readings fit one place, and else no fix."""
    unlabelled = [run for run in runs if not run.fixes]
    stretches = ((run.source, run.events) for run in unlabelled)
    found = Findings(VisitTable(bundle, follow_runs(localizer_without(bundle), stretches)))
    moved = {one.ap for one in found.of_kind(MOVED)}
    heard = np.count_nonzero(found.last_heard[: len(bundle.aps)] >= 0)
    if heard - len(moved) < _MIN_UNMOVED_PER_MOVED * len(moved):
        return [run._replace(fixes=run.fixes or [_UNPLACED] * len(run.scans)) for run in runs]

    # A walked survey's levels are mapped `lead_s` ahead of the walker, and fixes correct for that.
    # The new APs' levels must have the same shift, so these fixes go without the correction.
    if bundle.levels:
        levels = bundle.manifest["levels"] | {"lead_s": 0.0}
        bundle = Bundle(bundle.manifest | {"levels": levels}, bundle.files)
    # An AP that has vanished may still place the older logs, so only its silence is ignored.
    silent = {one.ap for one in found.of_kind(VANISHED, UNHEARD)}
    localizer = localizer_without(bundle, moved | silent, HINDSIGHT)
    unmoved = {key for key, ap in ap_index(bundle.aps).items() if ap not in moved}
    logs = itertools.groupby(unlabelled, lambda run: (run.source.log, run.source.device))
    placed = (run for _, log in logs for run in _place_log(localizer, bundle, list(log), unmoved))
    return [run if run.fixes else next(placed) for run in runs]


def localizer_without(
    bundle: Bundle, aps: Collection[int] = (), parameters: Parameters = DEFAULTS
) -> Localizer:
    """Returns a localizer that takes no evidence from the silence of these APs."""
    if bundle.levels and aps:
        level_map = not_missing(bundle.arrays(LEVEL_MAP, LevelMap), aps)
        files = array_files(named_arrays(LEVEL_MAP, level_map))
        bundle = Bundle(bundle.manifest, bundle.files | files)
    return Localizer(bundle, lambda name: OnnxBackend(bundle.graph(name, FP32)), None, parameters)


def _hearing_only(events: Iterable[Event], keys: Collection[str]) -> list[Event]:
    return [
        event._replace(readings=[r for r in event.readings if ap_key(r.bssid) in keys])
        if isinstance(event, Scan)
        else event
        for event in events
    ]


def _place_log(
    localizer: Localizer, bundle: Bundle, log: Sequence[Run], ap_keys: Collection[str]
) -> list[Run]:
    """Smooths one device's runs. A first pass learns its offsets, so they apply from the start."""
    localizer.start_over()
    heard = [_hearing_only(run.events, ap_keys) for run in log]
    scores.follow(localizer, heard)
    tracks = (smooth(localizer, bundle, events) for events in heard)
    return [
        run._replace(fixes=[_ok_or_unplaced(point.fix) for point in track if point.at_scan])
        for run, track in zip(log, tracks, strict=True)
    ]


def _ok_or_unplaced(fix: Fix) -> Fix:
    return fix._replace(status=OK, code=None) if fix.cov_m2 and is_placed(fix) else _UNPLACED
