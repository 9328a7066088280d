"""How well each surveyed AP's map explains each AP of the logs.

An AP that replaces another usually hangs on the same mount, so it can take over a map that was
surveyed with true positions, and that reaches where the logs never went.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from edge.evidence.expected import UNHEARD_DBM, ExpectedReadings
from maintenance.fields import MIN_SPOTS
from maintenance.spots import Spots

_STRAY_SHARE = 0.03  # of scans, which hear or miss an AP against all expectation
_MIN_DEVIATION_DB = 3.0
_GAIN_DEVIATION_DB = 4.0  # between an AP and its replacement
_MAX_GAIN_DB = 12.0
_MIN_EVIDENCE = 4.0
_SMALL_OFFSET_M, _NEAR_M = 1.0, 4.0  # a larger offset must also show from so near the old AP
_MAX_ERROR_TIMES = 1.5  # the usual error of the APs that have not changed


@dataclass(frozen=True)
class ApSimilarity:
    """Tables are [column of the spots, bundle's AP]."""

    evidence: np.ndarray  # the log ratio for that map, against one level and one share all over
    gain_db: np.ndarray  # how much louder it is than that map, where that is beyond doubt
    fits: np.ndarray  # about as well as an AP that has not changed fits its own


def compare_maps(spots: Spots, expected: ExpectedReadings) -> ApSimilarity:
    listened = spots.weight[:, None] * spots.listened
    heard = listened * spots.heard_share
    missed, count = listened - heard, heard.sum(axis=0)[:, None] + 1e-6

    chance = _STRAY_SHARE + (1 - 2 * _STRAY_SHARE) * expected.heard_share
    presence = heard.T @ np.log(chance) + missed.T @ np.log1p(-chance)
    even = (count / (listened.sum(axis=0)[:, None] + 1e-6)).clip(_STRAY_SHARE, 1 - _STRAY_SHARE)
    presence -= count * np.log(even) + missed.sum(axis=0)[:, None] * np.log1p(-even)

    own_db, mapped_db = spots.rss_dbm - UNHEARD_DBM, expected.rss_dbm - UNHEARD_DBM
    first, second = ((heard * own_db**k).sum(axis=0)[:, None] for k in (1, 2))
    total_db = first - heard.T @ mapped_db
    squares_db2 = second - 2 * (heard * own_db).T @ mapped_db + heard.T @ mapped_db**2
    deviation_db = max(spots.usual_error_db, _MIN_DEVIATION_DB)
    gain_db = total_db / (count + (deviation_db / _GAIN_DEVIATION_DB) ** 2)
    squares_db2 -= gain_db * total_db
    evidence = presence + (second - first**2 / count - squares_db2) / (2 * deviation_db**2)

    fits = squares_db2 <= (count + 1) * (_MAX_ERROR_TIMES * deviation_db) ** 2
    fits &= (np.abs(gain_db) <= _MAX_GAIN_DB) & (evidence >= _MIN_EVIDENCE)
    ranged = ~np.isnan(spots.range_m).all(axis=0)
    for column, ap in zip(*np.nonzero(fits & ranged[:, None]), strict=True):
        fits[column, ap] = _ranges_agree(spots.range_m[:, column], expected, ap)
    # Errors of position, and the map's smoothing, make a few dB by themselves.
    beyond_doubt = np.abs(gain_db) > deviation_db * (0.5 + 2 / np.sqrt(count))
    return ApSimilarity(evidence, gain_db * beyond_doubt, fits)


def _ranges_agree(range_m: np.ndarray, expected: ExpectedReadings, ap: int) -> bool:
    """From afar, an AP that hangs a few metres nearer reads like the old one with an offset."""
    errors_m = range_m - expected.range_m[:, ap]
    told = ~np.isnan(errors_m)
    if told.sum() < MIN_SPOTS:
        return True
    offset_m = np.median(errors_m[told])
    strays = np.abs(errors_m - offset_m)[told] / expected.range_deviation_m[told, ap]
    near_m = errors_m[told & (expected.range_m[:, ap] <= _NEAR_M)]
    offset_near_m = np.median(near_m) if len(near_m) else 0.0
    alike = abs(offset_m - offset_near_m) <= _SMALL_OFFSET_M
    return bool(alike and np.median(strays) <= _MAX_ERROR_TIMES)


def match_replaced(
    likeness: ApSimilarity, columns: np.ndarray, silent: np.ndarray, possible: np.ndarray
) -> dict[int, int]:
    """For as many of these columns as have one: the silent AP that it has replaced.

    `possible` is a mask over the pairs.
    """
    pairs = np.ix_(columns, silent)
    worth = likeness.evidence[pairs] * likeness.fits[pairs] * possible
    rows, chosen = linear_sum_assignment(worth, maximize=True)
    good = worth[rows, chosen] > 0
    return dict(zip(columns[rows[good]].tolist(), silent[chosen[good]].tolist(), strict=True))
