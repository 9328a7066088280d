"""Compares an updated bundle with the old one, on evidence that favours neither."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibration.evaluation.scores import follow, score_against, squared_mahalanobis
from calibration.update.hindsight import hearing_only, localizer_without
from calibration.update.spots import pool_spots
from edge.bundle.archive import Bundle
from edge.bundle.survey_sample import read_sample
from edge.constants import MIN_APS
from edge.estimator.parameters import DEFAULTS
from edge.fix import CHI2_95
from edge.health.expectation import UNHEARD_DBM, SiteMaps
from edge.health.runs import Run, is_placed
from edge.health.visits import Visits, group_places
from edge.scan import Event, Scan, ap_key

_PARTS = 5  # one of which is held out
_SURE_SHARE = 1 / 3
# What chance and another round of training can do to each figure.
_ERROR_RISE, _FLOOR_LOSS_POINTS, _MAP_RISE = 0.08, 1.0, 0.02


@dataclass(frozen=True)
class Figure:
    """An error, so lower is better."""

    what: str
    unit: str
    old: float
    new: float
    limit: float

    @property
    def worse(self) -> bool:
        return not self.new <= self.limit


def split_runs(runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """Those to learn from and those to hold out. A few long ones are cut up first."""
    if len(runs) < _PARTS:
        runs = [piece for run in runs for piece in _pieces(run)]
    held = [at % _PARTS == _PARTS // 2 for at in range(len(runs))]
    return [r for r, h in zip(runs, held, strict=True) if not h], list(runs[_PARTS // 2 :: _PARTS])


def _pieces(run: Run) -> list[Run]:
    size, scans = len(run.fixes) // (2 * _PARTS) + 1, run.scans
    return [
        run._replace(events=list(scans[at : at + size]), fixes=run.fixes[at : at + size])
        for at in range(0, len(scans), size)
    ]


def on_held_out(
    old: Bundle, new: Bundle, held: Sequence[Run], freq_mhz: dict[str, float]
) -> list[Figure]:
    """How well each one's maps predict the readings of runs that `new` did not learn from.

    The runs were placed without the APs that changed, so those readings were withheld twice.
    """
    visits = Visits(old, held)
    places = group_places(visits.all)
    if not places:
        return []
    keys = list(dict.fromkeys(ap_key(ap.name) for ap in [*old.aps, *new.aps]))
    column = {key: at for at, key in enumerate(keys)}
    column_of = np.array([column.get(ap_key(name), -1) for name in visits.names])
    column_of[: len(old.aps)] = np.arange(len(old.aps))
    each_mhz = [freq_mhz.get(key, np.nan) for key in keys]
    for at, ap in enumerate(old.aps):
        each_mhz[at] = ap.freq_mhz or each_mhz[at]
    spots = pool_spots(SiteMaps(old), places, column_of, keys, np.array(each_mhz))

    # An AP that is not heard counts as one at the limit of hearing.
    levels_db, ranges_m = (
        np.zeros((2, *spots.range_m.shape)),
        np.full((2, *spots.range_m.shape), np.nan),
    )
    for at, bundle in enumerate([old, new]):
        expected, own = (
            spots.expected(SiteMaps(bundle)),
            [column[ap_key(ap.name)] for ap in bundle.aps],
        )
        levels_db[at][:, own] = expected.heard_share * (expected.rss_dbm - UNHEARD_DBM)
        ranges_m[at][:, own] = expected.range_m
    heard_db = spots.heard_share * (spots.rss_dbm - UNHEARD_DBM)
    in_play = spots.listened & ((heard_db > 0) | (levels_db > 1).any(axis=0)) & bool(old.levels)
    errors_m = ranges_m - spots.range_m
    figures = []
    for what, unit, errors, counted in [
        ("held-out levels, RMS error", "dB", levels_db - heard_db, in_play),
        ("held-out ranges, RMS error", "m", errors_m, ~np.isnan(errors_m).any(axis=0)),
    ]:
        if counted.any():
            weights = spots.weight[np.nonzero(counted)[0]]
            before, after = np.sqrt(np.average(errors[:, counted] ** 2, 1, weights)).tolist()
            figures.append(Figure(what, unit, before, after, (1 + _MAP_RISE) * before))
    return figures


def labels_disagree(bundle: Bundle, runs: Sequence[Run]) -> bool:
    """True of labels in another frame: the bundle is sure of the logs, and of other places."""
    if not runs:
        return False
    fixes = follow(localizer_without(bundle, ()), (run.events for run in runs))
    labels = (label for run in runs for label in run.fixes)
    pairs = [
        (f, label) for f, label in zip(fixes, labels, strict=True) if is_placed(f) and f.cov_m2
    ]
    if len(pairs) < _SURE_SHARE * len(fixes):
        return False
    xy_m = np.array([[(one.x_m, one.y_m) for one in pair] for pair in pairs])
    cov_m2 = np.array([fix.cov_m2 for fix, _ in pairs])
    far = squared_mahalanobis(xy_m[:, 0] - xy_m[:, 1], cov_m2) > 2 * CHI2_95
    far |= [(fix.building, fix.floor) != (one.building, one.floor) for fix, one in pairs]
    return bool(far.mean() > 0.5)


def on_labelled(old: Bundle, new: Bundle, unchanged: set[str], remapped: bool) -> list[Figure]:
    """On the old bundle's sample of its survey, through the APs with these keys alone.

    If some APs were `remapped`, the new HeteroGNN expects them where the survey never heard them,
    and it cannot be told to overlook their silence. Levels are then placed by the maps alone.
    """
    parameters = DEFAULTS._replace(map_share=1.0, heterognn_power=0.0) if remapped else DEFAULTS
    sample = read_sample(old)
    sequences = [hearing_only(scans, unchanged) for scans in sample.sequences]
    ways = {"labelled scans": sequences}
    if old.heterognn and old.heterognn.positions and any(ap.ranging for ap in old.aps):
        ways["labelled scans without ranges"] = [list(map(_levels_only, s)) for s in sequences]
    localizers = [
        localizer_without(
            one, [n for n, ap in enumerate(one.aps) if ap_key(ap.name) not in unchanged], parameters
        )
        for one in (old, new)
    ]
    figures = []
    for what, scans in ways.items():
        before, after = (follow(localizer, scans) for localizer in localizers)
        rows = [at for at, fix in enumerate(before) if fix.aps >= min(MIN_APS, len(old.aps) - 1)]
        if not rows:
            continue
        scores = [
            score_against(
                [fixes[at] for at in rows], old.floors, sample.floor[rows], sample.xy_m[rows]
            )
            for fixes in (before, after)
        ]
        old_m, new_m = (score["mean_m"] for score in scores)
        if old_m is not None and new_m is not None:
            figures.append(
                Figure(f"{what}, mean error", "m", old_m, new_m, (1 + _ERROR_RISE) * old_m)
            )
        if len(old.floors) > 1:
            wrong, now = (100 - 100 * score["floor_accuracy"] for score in scores)
            figures.append(
                Figure(f"{what}, wrong floor", "%", wrong, now, wrong + _FLOOR_LOSS_POINTS)
            )
    return figures


def _levels_only(event: Event) -> Event:
    if isinstance(event, Scan):
        return event._replace(readings=[r._replace(range_m=None) for r in event.readings])
    return event
