"""Compares an updated bundle with the old one, as users will meet them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from calibration.evaluation.scores import follow, localize, squared_mahalanobis
from calibration.survey.model import Survey, spots_m
from edge.bundle.archive import Bundle
from edge.constants import MIN_APS
from edge.evidence.expected import UNHEARD_DBM, RadioMaps
from edge.evidence.runs import Run, is_placed
from edge.fix import CHI2_95, OK, Fix
from edge.scan import RANGE, ap_key
from edge.site import Floor, ap_index
from maintenance.hindsight import localizer_without
from maintenance.spots import Spots

# A smaller rise does no harm. Shares are in points, and errors are a share of the old one.
_ERROR_RISE, _MAP_RISE = 0.04, 0.02
_POINTS = {"not ok": 4.0, "outside the ellipse": 4.0, "wrong floor": 1.0}
_GROWTH_TIMES = 3.0  # a larger site has more places to mistake for each other
_NOISE_DEVIATIONS = 2.5
_SURE_SHARE, _MIN_SCANS = 1 / 3, 5
_MAX_WRONG_SHARE, _INSIDE_M = 0.2, 1.5  # of sure fixes, where labels lie so near a surveyed place
_SAME_FLOOR_SHARE = 0.8
_MAX_LOG_SCANS, _BLOCK_SCANS = 1500, 20
_WRONG_FRAME = (
    "many `ok` fixes are far from the logs' labels; check their floor, origin, axes and --scale"
)


@dataclass(frozen=True)
class Figure:
    """Lower is better."""

    what: str
    unit: str
    old: float
    new: float
    limit: float

    @property
    def worse(self) -> bool:
        return not self.new <= self.limit


def _figure(
    what: str, unit: str, values: np.ndarray, group: np.ndarray, rise: float
) -> list[Figure]:
    """`values` is [old and new, scan]. The scans of one group share their luck."""
    known = ~np.isnan(values).any(axis=0)
    if not known.any():
        return []
    (old, new), change = (
        values[:, known].mean(axis=1).tolist(),
        np.diff(values[:, known], axis=0)[0],
    )
    noise = np.linalg.norm(np.bincount(group[known], change - change.mean())) / known.sum()
    return [Figure(what, unit, old, new, old + max(rise, _NOISE_DEVIATIONS * float(noise)))]


def on_held_out(
    old: Bundle, new: Bundle, held: Spots, columns: Collection[int]
) -> tuple[list[Figure], set[str]]:
    """How well each one's maps predict the changed APs, at visits that `new` did not learn from.

    The visits were placed without those APs, so their readings were withheld twice. If a figure is
    worse, the APs that made it so are named.
    """
    own = list(columns)
    # An AP that is not heard counts as one at the limit of hearing.
    levels_db, ranges_m = np.zeros((2, 2, len(held.floor), len(own)))
    for at, bundle in enumerate([old, new]):
        expected, index = RadioMaps(bundle).at_each(held.floor, held.xy_m), ap_index(bundle.aps)
        aps = np.array([index.get(ap_key(held.names[column]), -1) for column in own])
        above_db = expected.heard_share * (expected.rss_dbm - UNHEARD_DBM)
        levels_db[at] = above_db[:, aps] * (aps >= 0)
        ranges_m[at] = np.where(aps >= 0, expected.range_m[:, aps], np.nan)
    heard_db = (held.heard_share * (held.rss_dbm - UNHEARD_DBM))[:, own]
    counted = held.listened[:, own] & ((heard_db > 0) | (levels_db > 1).any(axis=0))
    errors_db = np.where(counted & bool(old.levels), levels_db - heard_db, np.nan)
    place, figures, worse = held.place.repeat(len(own)), list[Figure](), set[str]()
    for what, unit, errors in (
        ("levels", "dB", errors_db),
        ("ranges", "m", ranges_m - held.range_m[:, own]),
    ):
        sizes = np.abs(errors).reshape(2, -1)
        rise = _MAP_RISE * np.nansum(sizes[0]) / max(np.count_nonzero(sizes[0] >= 0), 1)
        figures += _figure(f"held-out {what} of changed APs, mean error", unit, sizes, place, rise)
        if figures and figures[-1].worse:
            rises = np.nansum(np.abs(errors[1]) - np.abs(errors[0]), axis=0)
            worse.update(held.names[own[at]] for at in np.flatnonzero(rises > 0))
    return figures, worse


def on_sample(
    old: Bundle,
    new: Bundle,
    samples: Sequence[Survey],
    moved: Collection[int],
    grown: bool,
    resurveyed: bool,
) -> list[Figure]:
    """`samples` are the same labelled scans, as each bundle knows their APs.

    They still hear every AP that is retired, as a device with a better radio might. The old
    bundle's sample lacks the APs that have `moved`, and it is not held to miss them. The
    new one has `grown` if it has new ground, and is `resurveyed` if it has more labelled scans.
    """
    ways = {"labelled scans": samples}
    if old.heterognn and old.heterognn.positions and samples[0].has(RANGE):
        ways["labelled scans without ranges"] = [one.without(RANGE) for one in samples]
    # The old bundle was trained on these very scans, so its error on them is too low to go by.
    usual_m = (old.manifest["validation"] or {}).get("mean_m") or 0.0
    truths = [samples[0].floors[at] for at in samples[0].scans["floor"]]
    group, times = samples[0].scans["sequence"].to_numpy(), _GROWTH_TIMES if grown else 1.0
    localizers, figures = (localizer_without(old, moved), localizer_without(new)), []
    for what, pair in ways.items():
        before, after = map(localize, localizers, pair)
        rows = [at for at, fix in enumerate(before) if fix.aps >= min(MIN_APS, len(old.aps) - 1)]
        if not rows:
            continue
        losses = [_losses(fixes, truths, samples[0].xy_m) for fixes in (before, after)]
        for name in losses[0]:
            values = np.array([one[name][rows] for one in losses])
            if name in _POINTS:
                unit, rise = "%", _POINTS[name]
            else:
                old_m = float(np.nan_to_num(values[0]).mean())
                unit, rise = "m", _ERROR_RISE * max(old_m, usual_m)
                # Beside a second survey, the first one's scans are only half as well remembered.
                rise = max(rise, resurveyed * (usual_m - old_m) / 2 / times)
            if name != "wrong floor" or len(new.floors) > 1:
                figures += _figure(f"{what}, {name}", unit, values, group[rows], times * rise)
    return figures


def on_logs(old: Bundle, new: Bundle, runs: Sequence[Run], grown: bool) -> list[Figure]:
    """The last of these runs, just as they were recorded."""
    counts = np.cumsum([len(run.scans) for run in runs[::-1]])
    runs = runs[-1 - min(int(counts.searchsorted(_MAX_LOG_SCANS)), len(runs) - 1) :]
    fixes = [follow(localizer_without(one), (run.events for run in runs)) for one in (old, new)]
    not_ok = np.array([[100.0 * (fix.status != OK) for fix in own] for own in fixes])
    blocks = np.arange(not_ok.shape[1]) // _BLOCK_SCANS
    return _figure(
        "the logs, not ok", "%", not_ok, blocks, _POINTS["not ok"] * (_GROWTH_TIMES if grown else 1)
    )


def _losses(
    fixes: Sequence[Fix], floors: Sequence[Floor], xy_m: np.ndarray
) -> dict[str, np.ndarray]:
    offsets_m = np.array([(fix.x_m, fix.y_m) for fix in fixes], float) - xy_m
    cov_m2 = np.array([fix.cov_m2 or (np.nan,) * 3 for fix in fixes])
    named = [Floor(fix.building, fix.floor) for fix in fixes]
    return {
        "mean error": np.linalg.norm(offsets_m, axis=1),
        "not ok": 100.0 * np.array([fix.status != OK for fix in fixes]),
        "outside the ellipse": 100.0 * ~(squared_mahalanobis(offsets_m, cov_m2) <= CHI2_95),
        "wrong floor": 100.0 * np.array([a != b for a, b in zip(named, floors, strict=True)]),
    }


def wrong_labels(bundle: Bundle, survey: Survey, kept: Collection[Floor]) -> str | None:
    """Why they seem so: the bundle is sure of these scans, and of other places than theirs."""
    fixes, floor = localize(localizer_without(bundle), survey), survey.scans["floor"].to_numpy()
    named = np.array([str(Floor(fix.building, fix.floor)) for fix in fixes])
    ok = np.array([fix.status == OK for fix in fixes]) & np.isin(named, list(map(str, kept)))
    sure = np.array([is_placed(fix) and bool(fix.cov_m2) for fix in fixes])
    offsets_m = np.array([(fix.x_m, fix.y_m) for fix in fixes], float) - survey.xy_m
    cov_m2 = np.array([fix.cov_m2 or (np.nan,) * 3 for fix in fixes])
    far = squared_mahalanobis(offsets_m, cov_m2) > 2 * CHI2_95
    maps = RadioMaps(bundle)
    was = np.array([bundle.floors.index(one) if one in kept else -1 for one in survey.floors])
    apart_m = KDTree(spots_m(maps.floor, maps.xy_m)).query(spots_m(was[floor], survey.xy_m))[0]
    inside = apart_m <= _INSIDE_M
    for at in np.unique(floor):
        own, label = floor == at, survey.floors[at]
        if label in kept:
            # Beyond the survey a sure fix is often wrong, so there more of them may disagree.
            for among, most in (own, 0.5), (own & inside, _MAX_WRONG_SHARE):
                wrong = (far | (named != str(label)))[among & sure]
                if len(wrong) >= max(_SURE_SHARE * among.sum(), _MIN_SCANS) and wrong.mean() > most:
                    return _WRONG_FRAME
        elif ok[own].mean() > _SAME_FLOOR_SHARE and len(bundle.floors) > 1:
            names, counts = np.unique(named[own & ok], return_counts=True)
            return f"{label} is new, but its scans fit {names[counts.argmax()]}; is it that floor?"
    return None
