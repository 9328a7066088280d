"""Measures an updated bundle beside the old one, and says whether it is worse."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibration.evaluation.scores import follow, localize, squared_mahalanobis
from calibration.survey.model import Survey
from edge.bundle.archive import Bundle
from edge.constants import MIN_APS
from edge.evidence.expected import UNHEARD_DBM, RadioMaps
from edge.evidence.runs import Run
from edge.fix import CHI2_95, OK, Fix
from edge.scan import RANGE, ap_key
from edge.site import Floor, ap_index
from maintenance.hindsight import localizer_without
from maintenance.spots import Spots

# How far a figure may rise: errors by a share of the old error, and percentages by points.
_ERROR_RISE, _MAP_ERROR_RISE = 0.04, 0.02
_NOT_OK_POINTS, _ELLIPSE_POINTS, _FLOOR_POINTS = 4.0, 4.0, 1.0
_NEW_GROUND_TIMES = 3.0  # a larger site has more places to mistake for each other
_STANDARD_ERRORS = 2.5  # a rise within this many may be chance, so it is allowed too
_MAX_LOG_SCANS, _BLOCK_SCANS = 1500, 20


@dataclass(frozen=True)
class Figure:
    """One measure of both bundles, in which lower is better."""

    what: str
    unit: str
    old: float
    new: float
    limit: float

    @property
    def worse(self) -> bool:
        return not self.new <= self.limit  # so that NaN is worse


class LabelErrors(NamedTuple):
    """How far each fix is from its scan's label. A fix without a position has NaN."""

    distance_m: np.ndarray
    squared_mahalanobis: np.ndarray
    wrong_floor: np.ndarray


def errors_from_labels(fixes: Sequence[Fix], survey: Survey) -> LabelErrors:
    offsets_m = np.array([(fix.x_m, fix.y_m) for fix in fixes], float) - survey.xy_m
    cov_m2 = np.array([fix.cov_m2 or (np.nan,) * 3 for fix in fixes])
    pairs = zip(fixes, survey.scans["floor"], strict=True)
    wrong = np.array([Floor(fix.building, fix.floor) != survey.floors[at] for fix, at in pairs])
    distance_m = np.linalg.norm(offsets_m, axis=1)
    return LabelErrors(distance_m, squared_mahalanobis(offsets_m, cov_m2), wrong)


def _figure(
    what: str, unit: str, values: np.ndarray, group: np.ndarray, rise: float
) -> list[Figure]:
    """Averages `values`, which is [old and new, scan]. The list is empty if all are NaN.

    The scans of one group have correlated errors, so the standard error is clustered by group.
    """
    known = ~np.isnan(values).any(axis=0)
    if not known.any():
        return []
    old, new = values[:, known].mean(axis=1).tolist()
    (change,) = np.diff(values[:, known], axis=0)
    standard_error = np.linalg.norm(np.bincount(group[known], change - change.mean())) / known.sum()
    return [Figure(what, unit, old, new, old + max(rise, _STANDARD_ERRORS * float(standard_error)))]


def on_held_out(
    old: Bundle, new: Bundle, held: Spots, columns: Sequence[int]
) -> tuple[list[Figure], set[str]]:
    """Compares how well the maps predict the changed APs at spots that `new` was not made from.

    It also returns the names of the APs that made a figure worse.
    """
    names = [held.names[column] for column in columns]
    # Levels count from UNHEARD_DBM, so that an AP that is not heard has level 0.
    levels_db, ranges_m = np.zeros((2, 2, len(held.floor), len(columns)))  # [bundle, spot, AP]
    for at, bundle in enumerate([old, new]):
        expected, index = RadioMaps(bundle).at_each(held.floor, held.xy_m), ap_index(bundle.aps)
        aps = np.array([index.get(ap_key(name), -1) for name in names])
        expected_db = expected.heard_share * (expected.rss_dbm - UNHEARD_DBM)
        levels_db[at] = np.where(aps >= 0, expected_db[:, aps], 0)
        ranges_m[at] = np.where(aps >= 0, expected.range_m[:, aps], np.nan)
    heard_db = (held.heard_share * (held.rss_dbm - UNHEARD_DBM))[:, columns]
    counted = held.listened[:, columns] & ((heard_db > 0) | (levels_db > 1).any(axis=0))
    errors_db = np.where(counted & bool(old.levels), levels_db - heard_db, np.nan)
    errors_m = ranges_m - held.range_m[:, columns]
    place, figures, worse = held.place.repeat(len(columns)), list[Figure](), set[str]()
    for what, unit, errors in ("levels", "dB", errors_db), ("ranges", "m", errors_m):
        before, after = sizes = np.abs(errors)
        rise = _MAP_ERROR_RISE * np.nansum(before.ravel()) / max(np.sum(~np.isnan(before)), 1)
        title = f"held-out {what} of changed APs, mean error"
        figures += _figure(title, unit, sizes.reshape(2, -1), place, rise)
        if figures and figures[-1].worse:
            worse.update(names[at] for at in np.flatnonzero(np.nansum(after - before, axis=0) > 0))
    return figures, worse


def on_sample(
    old: Bundle,
    new: Bundle,
    samples: tuple[Survey, Survey],
    moved: Collection[int],
    has_new_ground: bool,
    has_new_survey: bool,
) -> list[Figure]:
    """Compares the fixes on the old bundle's sample, which `samples` gives in each bundle's terms.

    Its scans still hear the retired APs, as a better radio might. The old bundle's version lacks
    the `moved` APs, whose silence is not held against it.
    """
    sample, _ = samples
    cases: dict[str, Sequence[Survey]] = {"the bundle's stored scans": samples}
    if old.heterognn and old.heterognn.positions and sample.has(RANGE):
        cases["the bundle's stored scans without ranges"] = [one.without(RANGE) for one in samples]
    # The old bundle was trained on these very scans, so its error on them is optimistic.
    held_out_m = (old.manifest["validation"] or {}).get("mean_m") or 0.0
    times = _NEW_GROUND_TIMES if has_new_ground else 1.0
    localizers, figures = (localizer_without(old, moved), localizer_without(new)), []
    for case, pair in cases.items():
        before, _ = fixes = list(map(localize, localizers, pair))
        rows = [at for at, fix in enumerate(before) if fix.aps >= min(MIN_APS, len(old.aps) - 1)]
        if not rows:
            continue
        by_bundle = [errors_from_labels(own, sample) for own in fixes]
        errors = LabelErrors(*[np.array(one)[:, rows] for one in zip(*by_bundle, strict=True)])
        old_m = float(np.nan_to_num(errors.distance_m[0]).mean())
        rise_m = _ERROR_RISE * max(old_m, held_out_m)
        # With a second survey the network fits the first less closely, so the error there may
        # rise halfway to the held-out error.
        if has_new_survey:
            rise_m = max(rise_m, (held_out_m - old_m) / 2 / times)
        outside = ~(errors.squared_mahalanobis <= CHI2_95)
        measures = [
            ("mean error", "m", errors.distance_m, rise_m),
            ("not ok", "%", _not_ok_percent(fixes)[:, rows], _NOT_OK_POINTS),
            ("outside the ellipse", "%", 100.0 * outside, _ELLIPSE_POINTS),
        ]
        if len(new.floors) > 1:
            measures.append(("wrong floor", "%", 100.0 * errors.wrong_floor, _FLOOR_POINTS))
        group = sample.scans["sequence"].to_numpy()[rows]
        for name, unit, values, rise in measures:
            figures += _figure(f"{case}, {name}", unit, values, group, times * rise)
    return figures


def on_logs(old: Bundle, new: Bundle, runs: Sequence[Run], has_new_ground: bool) -> list[Figure]:
    """Compares the share of fixes that are not `ok` on the last runs, as they were recorded."""
    newest_first = np.cumsum([len(run.scans) for run in reversed(runs)])
    runs = runs[-(int(newest_first.searchsorted(_MAX_LOG_SCANS)) + 1) :]
    fixes = [follow(localizer_without(one), (run.events for run in runs)) for one in (old, new)]
    not_ok = _not_ok_percent(fixes)
    blocks = np.arange(not_ok.shape[1]) // _BLOCK_SCANS
    rise = _NOT_OK_POINTS * (_NEW_GROUND_TIMES if has_new_ground else 1)
    return _figure("the logs, not ok", "%", not_ok, blocks, rise)


def _not_ok_percent(by_bundle: Sequence[Sequence[Fix]]) -> np.ndarray:
    return np.array([[100.0 * (fix.status != OK) for fix in fixes] for fixes in by_bundle])
