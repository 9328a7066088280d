"""Finds hotspots that the surveyor carried, by comparing two models of each BSSID's levels.

A carried hotspot has one loud level everywhere, plus noise. A fixed AP has path loss from some
position, plus noise. The evidence is the log ratio of the two marginal likelihoods. On a small
site both models fit, so nothing is dropped.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import log_softmax, logsumexp
from scipy.stats import multivariate_normal, norm

from calibration.cleaning.spots import centres_m, has_dates, spot_levels
from calibration.survey.model import Survey, scan_places
from edge.scan import RANGE, RSS


class _Prior(NamedTuple):
    """A normal prior on a BSSID's level, and a log-normal prior on its noise."""

    level_dbm: float
    level_deviation_db: float
    noise_db: float  # the median
    log_noise_deviation: float

    def log_noise_weights(self) -> np.ndarray:
        """Returns the log probability of each of _NOISES_DB."""
        scores = np.log(_NOISES_DB / self.noise_db) / self.log_noise_deviation
        return log_softmax(-0.5 * scores**2)


_CARRIED = _Prior(-42.0, 9.0, 3.0, 0.6)
_FIXED_AT_1M = _Prior(-37.0, 6.0, 4.0, 0.5)
_FIXED_ON_A_FLOOR = _Prior(-62.0, 10.0, 4.0, 0.5)
_NOISES_DB = np.geomspace(1, 16, 13)
_SPOT_RADIUS_M, _MAX_SPOTS = 2.0, 60
_FALSE_ALARMS_PER_SURVEY = 0.002
_FAINTEST_CARRIED_DBM = -65.0
# Candidate pairs of path loss in dB per decade and AP height in metres. The loss is below that of
# free space only if the AP is in the same hall or corridor, which guides its waves.
_ANYWHERE = list(product([20.0, 25, 30, 37], [1.5, 4, 10]))
_IN_SIGHT, _IN_A_CORRIDOR = list(product([17.0], [1.5, 3])), list(product([10.0, 13], [1.5, 3]))
_CORRIDOR_DEVIATION_M = 3.0  # spots that spread less than this sideways lie in a corridor
_BETWEEN_FLOORS_DB = 10.0
# In a handover one address ends as another begins, about as loud. Fixed APs fade in and out.
_HANDOVER_SCANS, _HANDOVER_DB, _HANDOVER_EVIDENCE = 5, 9.0, 3.0


def carried_hotspots(survey: Survey) -> np.ndarray:
    """Returns a mask of the APs that travelled with the surveyor."""
    spot = scan_places(survey, _SPOT_RADIUS_M)
    points_m = centres_m(survey, spot)
    levels = spot_levels(survey, spot).dropna(subset=[RSS])
    levels["floor"] = survey.scans["floor"].groupby(spot).first().to_numpy()[levels["spot"]]
    faint_dbm = levels.groupby("ap")[RSS].quantile(0.1)
    loud = levels[levels["ap"].isin(faint_dbm.index[faint_dbm > _FAINTEST_CARRIED_DBM])]
    result = np.zeros(len(survey.aps), bool)
    if loud.empty:
        return result
    usual_db = levels.groupby(["ap", "floor"])[RSS].std().median()
    evidence = np.array(
        [
            _evidence(heard, points_m)
            if survey.has_positions
            else _evidence_by_floor(heard, usual_db)
            for _, heard in loud.groupby("ap")
        ]
    )
    level_dbm = loud.groupby("ap")[RSS].median()
    # A hotspot's changing addresses are judged together, except any that looks fixed by itself.
    possible = evidence > -_HANDOVER_EVIDENCE
    aps, evidence = level_dbm.index[possible], evidence[possible]
    if len(aps):
        chain = _handover_chains(survey, level_dbm[possible])
        total = np.bincount(chain, evidence) + _HANDOVER_EVIDENCE * (np.bincount(chain) - 1)
        result[aps] = total[chain] > np.log(len(survey.aps) / _FALSE_ALARMS_PER_SURVEY)
    return result


def _handover_chains(survey: Survey, level_dbm: pd.Series) -> np.ndarray:
    """Labels the APs of `level_dbm`. Those that took over from one another share a label."""
    order = np.arange(len(survey.scans))
    if has_dates(survey):
        order = np.argsort(survey.scans["time_s"].to_numpy(), kind="stable")
    heard = survey.readings.dropna(subset=[RSS])
    scans = pd.Series(np.argsort(order)[heard["scan"]]).groupby(heard["ap"].to_numpy())
    first, last = (ends[level_dbm.index].to_numpy() for ends in (scans.min(), scans.max()))
    floor, dbm = survey.scans["floor"].to_numpy()[order], level_dbm.to_numpy()
    links = []
    for old in range(len(dbm)):
        follows = (abs(first - last[old]) <= _HANDOVER_SCANS) & (first > first[old])
        follows &= (last > last[old]) & (floor[first] == floor[last[old]])
        follows &= abs(dbm - dbm[old]) <= _HANDOVER_DB
        links += [(old, new) for new in np.flatnonzero(follows)]
    ends = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(len(dbm), len(dbm)))
    _, chain = connected_components(graph, directed=False)
    return chain


def _evidence(heard: pd.DataFrame, points_m: np.ndarray) -> float:
    """Sums one BSSID's evidence for being carried over the floors, whose frames may differ."""
    total = 0.0
    for _, rows in heard.groupby("floor"):
        rows = _thinned(rows)
        xy_m, dbm = points_m[rows["spot"], :2], rows[RSS].to_numpy()
        # An AP far overhead is evenly loud too, but its range still changes.
        if rows[RANGE].std() > max(0.2 * np.sqrt(xy_m.var(axis=0).sum()), 1.0):
            return -np.inf
        total += _log_likelihood(dbm[None], _CARRIED)
        total -= _log_likelihood(dbm + _path_losses_db(xy_m), _FIXED_AT_1M)
    return total


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.iloc[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_SPOTS)).astype(int)]


def _path_losses_db(xy_m: np.ndarray) -> np.ndarray:
    """Returns [candidate, spot] losses, for candidate fixed APs at the spots and around them."""
    angles_rad = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    ring = np.column_stack([np.cos(angles_rad), np.sin(angles_rad)])
    reach_m = np.sqrt(xy_m.var(axis=0).sum()) + 5
    rings_m = [xy_m.mean(axis=0) + share * reach_m * ring for share in (0.3, 0.7, 1.5, 3)]
    apart_m = np.linalg.norm(np.vstack([xy_m, *rings_m])[:, None] - xy_m, axis=2)
    guesses = [(apart_m, *path) for path in _ANYWHERE]
    narrow = np.linalg.eigvalsh(np.cov(xy_m.T, bias=True))[0] <= _CORRIDOR_DEVIATION_M**2
    guided = _IN_SIGHT + _IN_A_CORRIDOR if narrow else _IN_SIGHT
    guesses += [(apart_m[: len(xy_m)], *path) for path in guided]
    return np.vstack([db * np.log10(np.hypot(flat_m, up_m)) for flat_m, db, up_m in guesses])


def _log_likelihood(candidates_dbm: np.ndarray, prior: _Prior) -> float:
    """Returns the log likelihood that a row is one level plus noise, averaged over the rows."""
    count, noise_db = candidates_dbm.shape[1], _NOISES_DB[:, None]
    of_scatter = -0.5 * count * candidates_dbm.var(axis=1) / noise_db**2
    of_scatter -= (count - 1) * np.log(noise_db * np.sqrt(2 * np.pi)) + 0.5 * np.log(count)
    deviation_db = np.hypot(prior.level_deviation_db, noise_db / np.sqrt(count))
    of_mean = norm.logpdf(candidates_dbm.mean(axis=1), prior.level_dbm, deviation_db)
    each = of_scatter + of_mean + prior.log_noise_weights()[:, None]
    return float(logsumexp(each) - np.log(len(candidates_dbm)))


def _evidence_by_floor(heard: pd.DataFrame, usual_db: float) -> float:
    """Needs no positions: a fixed AP differs between floors, and by `usual_db` within one."""
    rows = _thinned(heard)
    floor, identity = rows["floor"].to_numpy(), np.eye(len(rows))

    def log_likelihood(prior: _Prior, between_floors_db: float) -> float:
        shared = prior.level_deviation_db**2 + between_floors_db**2 * (floor[:, None] == floor)
        each = [
            multivariate_normal.logpdf(rows[RSS] - prior.level_dbm, cov=shared + db**2 * identity)
            for db in _NOISES_DB
        ]
        return float(logsumexp(each + prior.log_noise_weights()))

    fixed = _FIXED_ON_A_FLOOR._replace(noise_db=float(np.fmax(usual_db, _CARRIED.noise_db)))
    return log_likelihood(_CARRIED, 1.0) - log_likelihood(fixed, _BETWEEN_FLOORS_DB)
