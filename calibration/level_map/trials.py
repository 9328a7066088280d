"""Draws trials: scans that a level map has not seen, from inside its survey or from elsewhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from calibration.survey.fingerprints import Fingerprints
from calibration.survey.model import with_floor_axis_m
from edge.constants import MIN_APS

TRIALS = 1200  # over all folds
_STRETCH_SCANS = 20
_DIRECTIONS = 16
_OUTSIDE_M, _OUTSIDE_BLOCK_M = 10.0, 40.0
# Trials simulate ageing. At most this share of the APs vanishes, and the levels of each AP and of
# the device shift with these standard deviations.
_GONE_SHARE, _AP_CHANGE_DB, _GAIN_DB = 0.3, 3.0, 4.0


@dataclass(frozen=True)
class HeldOutScan:
    """One trial: a scan's readings, and where it was taken."""

    aps: np.ndarray
    rss_dbm: np.ndarray
    floor: int
    xy_m: np.ndarray
    gap_s: float  # since the trial before it on the same walk; infinite if there is none


@dataclass(frozen=True)
class Trials:
    """The fingerprints to fit a map to, and the scans to try on that map."""

    kept: Fingerprints
    trials: list[HeldOutScan]


def from_elsewhere(
    prints: Fingerprints, physical_aps: np.ndarray, rng: np.random.Generator
) -> Iterator[Trials]:
    """Yields three kinds of trial: from unmapped floors, from unmapped areas, and of random APs."""
    spots = with_floor_axis_m(prints.floor, prints.xy_m)
    for group in prints.floor[:, None], (spots - spots.min(axis=0)) // _OUTSIDE_BLOCK_M:
        held = np.unique(group, axis=0, return_inverse=True)[1].ravel() % 3 == 1
        far = KDTree(np.unique(spots[~held], axis=0)).query(spots)[0] > _OUTSIDE_M
        yield draw_trials(prints, held, far, physical_aps, TRIALS // 3, rng)
    every, known = np.ones(len(spots), bool), np.unique(prints.rss_dbm.indices)
    trials = draw_trials(prints, ~every, every, physical_aps, TRIALS // 6, rng).trials
    yield Trials(prints, [replace(t, aps=rng.choice(known, len(t.aps), False)) for t in trials])


def draw_trials(
    prints: Fingerprints,
    held: np.ndarray,
    tried: np.ndarray,
    physical_aps: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> Trials:
    """Draws up to `count` of the `tried` scans, and ages them, as they share the survey's day."""
    kept, levels, trials = prints.select(~held), prints.rss_dbm, []
    known = np.bincount(kept.rss_dbm.indices, minlength=len(physical_aps)) > 0
    # A stretch of a walk stays together, since the filter judges it together.
    rows = np.flatnonzero(tried)
    follows = (np.diff(rows, prepend=-2) == 1) & prints.moving[rows]
    stretch = np.cumsum(~follows | (rows % _STRETCH_SCANS == 0))
    order = np.argsort(rng.permutation(len(rows) + 1)[stretch], kind="stable")[:count]
    ages, starts = rng.random(len(rows) + 1) ** 2, np.diff(stretch, prepend=0) != 0
    gaps_s = np.where(starts, np.inf, np.diff(prints.time_s, prepend=0)[rows])
    for row, age, gap_s in zip(rows[order], ages[stretch[order]], gaps_s[order], strict=True):
        span = slice(*levels.indptr[row : row + 2])
        aps = levels.indices[span]
        physical, of_ap = np.unique(physical_aps[aps], return_inverse=True)
        change_db = rng.normal(rng.normal(0, _GAIN_DB), _AP_CHANGE_DB, len(physical))[of_ap]
        alive = rng.random(len(physical)) > age * _GONE_SHARE
        # No AP is removed if too few would remain, since such a fix is degraded whatever its fit.
        heard = known[aps] & (alive[of_ap] | (alive.sum() < MIN_APS))
        if heard.any():
            rss_dbm = (levels.data[span] + age * change_db)[heard]
            trials.append(
                HeldOutScan(aps[heard], rss_dbm, prints.floor[row], prints.xy_m[row], gap_s)
            )
    return Trials(kept, trials)


def inside_shares(
    prints: Fingerprints, trials: Sequence[HeldOutScan], radius_m: float
) -> np.ndarray:
    """Returns the share of a circle around each trial that lies within its floor's convex hull.

    That weights the trials: most of a sparse survey is on its edge, where a receiver seldom is.
    """
    turns = np.exp(2j * np.pi * np.arange(2 * _DIRECTIONS) / (2 * _DIRECTIONS))
    # The circle's points lie between the directions, so none is exactly on a straight edge.
    directions, circle_m = turns[::2].conj(), radius_m * turns[1::2]
    reach_m = {
        floor: np.outer(prints.xy_m[prints.floor == floor] @ [1, 1j], directions).real.max(axis=0)
        for floor in {trial.floor for trial in trials}
    }
    shares = [
        (np.outer(one.xy_m @ [1, 1j] + circle_m, directions).real <= reach_m[one.floor])
        .all(axis=1)
        .mean()
        for one in trials
    ]
    return np.maximum(shares, 1 / _DIRECTIONS)  # a survey along one line has no inside
