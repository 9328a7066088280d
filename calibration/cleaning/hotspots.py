"""Finds hotspots that the surveyor carried, by weighing two accounts of each BSSID's levels.

Carried: one loud level, plus noise, wherever the surveyor went. Fixed: path loss from some
position, plus noise. Evidence is the log of the ratio of their likelihoods, each averaged over
all that is unknown. On a small site both accounts fit, so nothing is dropped.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import log_softmax, logsumexp
from scipy.stats import multivariate_normal, norm

from calibration.cleaning.spots import centres_m, has_dates, spot_levels
from calibration.survey.model import Survey, scan_places
from edge.scan import RANGE, RSS

_SPOT_RADIUS_M, _MAX_SPOTS = 2.0, 60
_FALSE_ALARMS_PER_SURVEY = 0.002
_FAINTEST_CARRIED_DBM = -65.0
# Priors, as (mean, deviation). Noise is log-normal: (median in dB, deviation of its log).
_CARRIED_DBM, _FIXED_AT_1M_DBM, _FIXED_ON_A_FLOOR_DBM = (-42.0, 9.0), (-37.0, 6.0), (-62.0, 10.0)
_CARRIED_NOISE, _FIXED_NOISE = (3.0, 0.6), (4.0, 0.5)
_NOISES_DB = np.geomspace(1, 16, 13)
# Path loss in dB per decade, and the AP's height. Only a hall or a corridor that holds the AP
# guides its waves, and so loses less than free space.
_ANYWHERE = list(product([20.0, 25, 30, 37], [1.5, 4, 10]))
_IN_SIGHT, _IN_A_CORRIDOR = list(product([17.0], [1.5, 3])), list(product([10.0, 13], [1.5, 3]))
_CORRIDOR_DEVIATION_M = 3.0  # of the spots, across it
_BETWEEN_FLOORS_DB = 10.0
# One address ends as the next begins, as loud. Fixed APs fade in and out, so seldom do that.
_HANDOVER_SCANS, _HANDOVER_DB, _HANDOVER_EVIDENCE = 5, 9.0, 3.0


def carried(survey: Survey) -> np.ndarray:
    """A mask over the APs."""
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
    # The addresses of one hotspot are judged together, less any that looks fixed by itself.
    possible = evidence > -_HANDOVER_EVIDENCE
    aps, evidence = level_dbm.index[possible], evidence[possible]
    if len(aps):
        chain = _chains(survey, level_dbm[possible])
        total = np.bincount(chain, evidence) + _HANDOVER_EVIDENCE * (np.bincount(chain) - 1)
        result[aps] = total[chain] > np.log(len(survey.aps) / _FALSE_ALARMS_PER_SURVEY)
    return result


def _chains(survey: Survey, level_dbm: pd.Series) -> np.ndarray:
    """A number for each AP, shared by those that took over from one another."""
    dated = has_dates(survey)
    order = (
        np.argsort(survey.scans["time_s"].to_numpy(), kind="stable")
        if dated
        else np.arange(len(survey.scans))
    )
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
    return connected_components(graph, directed=False)[1]


def _evidence(heard: pd.DataFrame, points_m: np.ndarray) -> float:
    """Floor by floor, since their frames may differ."""
    total = 0.0
    for _, rows in heard.groupby("floor"):
        rows = _thinned(rows)
        xy_m, dbm = points_m[rows["spot"], :2], rows[RSS].to_numpy()
        # An AP far overhead is evenly loud too, but its range still changes.
        if rows[RANGE].std() > max(0.2 * np.sqrt(xy_m.var(axis=0).sum()), 1.0):
            return -np.inf
        total += _log_likelihood(dbm[None], _CARRIED_DBM, _CARRIED_NOISE)
        total -= _log_likelihood(dbm + _path_losses_db(xy_m), _FIXED_AT_1M_DBM, _FIXED_NOISE)
    return total


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.iloc[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_SPOTS)).astype(int)]


def _path_losses_db(xy_m: np.ndarray) -> np.ndarray:
    """To each spot, one row for each guess at a fixed AP: among the spots, or around them."""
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


def _log_noise_prior(noise: tuple[float, float]) -> np.ndarray:
    return log_softmax(-0.5 * (np.log(_NOISES_DB / noise[0]) / noise[1]) ** 2)


def _log_likelihood(
    guesses_dbm: np.ndarray, level: tuple[float, float], noise: tuple[float, float]
) -> float:
    """That one of the rows is a constant, drawn from `level`, plus noise."""
    count, noise_db = guesses_dbm.shape[1], _NOISES_DB[:, None]
    of_scatter = -0.5 * count * guesses_dbm.var(axis=1) / noise_db**2
    of_scatter -= (count - 1) * np.log(noise_db * np.sqrt(2 * np.pi)) + 0.5 * np.log(count)
    deviation_db = np.hypot(level[1], noise_db / np.sqrt(count))
    of_mean = norm.logpdf(guesses_dbm.mean(axis=1), level[0], deviation_db)
    each = of_scatter + of_mean + _log_noise_prior(noise)[:, None]
    return float(logsumexp(each) - np.log(len(guesses_dbm)))


def _evidence_by_floor(heard: pd.DataFrame, usual_db: float) -> float:
    """Without positions: a fixed AP differs between floors, and within one as the others do."""
    rows = _thinned(heard)
    floor, count = rows["floor"].to_numpy(), len(rows)

    def log_likelihood(
        level: tuple[float, float], floors_db: float, noise: tuple[float, float]
    ) -> float:
        shared = level[1] ** 2 + floors_db**2 * (floor[:, None] == floor)
        each = [
            multivariate_normal.logpdf(rows[RSS] - level[0], cov=shared + db**2 * np.eye(count))
            for db in _NOISES_DB
        ]
        return float(logsumexp(each + _log_noise_prior(noise)))

    fixed_noise = (float(np.fmax(usual_db, _CARRIED_NOISE[0])), _FIXED_NOISE[1])
    as_fixed = log_likelihood(_FIXED_ON_A_FLOOR_DBM, _BETWEEN_FLOORS_DB, fixed_noise)
    return log_likelihood(_CARRIED_DBM, 1.0, _CARRIED_NOISE) - as_fixed
