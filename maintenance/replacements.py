"""Matches the logs' unknown APs to the silent APs that they have replaced.

An AP that replaces another usually hangs on the same mount, so it can take over a map that was
surveyed with true positions, and that reaches where the logs never went.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from edge.evidence.expected import UNHEARD_DBM, ExpectedReadings
from maintenance.spots import MIN_SPOTS, Spots

_OUTLIER_SHARE = 0.03  # of scans, those that hear or miss an AP whatever the map says
_MIN_DEVIATION_DB = 3.0
_GAIN_DEVIATION_DB = 4.0  # the prior on the gain between an AP and its replacement
_MAX_GAIN_DB = 12.0
_MIN_EVIDENCE = 4.0
_MAX_ERROR_TIMES = 1.5  # a replacement's residuals may be this many times the usual ones
_NEAR_M, _MAX_BIAS_CHANGE_M = 4.0, 1.0  # a range bias must be about the same near the old AP


@dataclass(frozen=True)
class ApSimilarity:
    """How well each surveyed AP's map explains each AP of the logs, as [column, surveyed AP]."""

    evidence: np.ndarray  # the map's log likelihood ratio against a constant level and share
    gain_db: np.ndarray  # how much louder the AP is than the map; 0 unless that is significant
    fits: np.ndarray  # whether it fits about as well as an unchanged AP fits its own map

    def most_like(self, column: int) -> int:
        return int(self.evidence[column].argmax())


def compare_maps(spots: Spots, expected: ExpectedReadings) -> ApSimilarity:
    """`expected` holds the surveyed APs' readings at each spot."""
    listened = spots.weight[:, None] * spots.listened
    heard = listened * spots.heard_share
    missed, count = listened - heard, heard.sum(axis=0)[:, None] + 1e-6

    # Whether a scan hears the AP is a Bernoulli trial.
    chance = _OUTLIER_SHARE + (1 - 2 * _OUTLIER_SHARE) * expected.heard_share
    presence = heard.T @ np.log(chance) + missed.T @ np.log1p(-chance)
    flat = (count / (listened.sum(axis=0)[:, None] + 1e-6)).clip(_OUTLIER_SHARE, 1 - _OUTLIER_SHARE)
    presence -= count * np.log(flat) + missed.sum(axis=0)[:, None] * np.log1p(-flat)

    # Its level is Gaussian around the map plus a gain. Expanding the squares gives every pair's
    # sum of squared residuals from matrix products.
    own_db, mapped_db = spots.rss_dbm - UNHEARD_DBM, expected.rss_dbm - UNHEARD_DBM
    own_sum_db = (heard * own_db).sum(axis=0)[:, None]
    own_squares_db2 = (heard * own_db**2).sum(axis=0)[:, None]
    residual_sum_db = own_sum_db - heard.T @ mapped_db
    squares_db2 = own_squares_db2 - 2 * (heard * own_db).T @ mapped_db + heard.T @ mapped_db**2
    deviation_db = max(spots.usual_error_db, _MIN_DEVIATION_DB)
    gain_db = residual_sum_db / (count + (deviation_db / _GAIN_DEVIATION_DB) ** 2)
    squares_db2 -= gain_db * residual_sum_db
    flat_squares_db2 = own_squares_db2 - own_sum_db**2 / count
    evidence = presence + (flat_squares_db2 - squares_db2) / (2 * deviation_db**2)

    fits = squares_db2 <= (count + 1) * (_MAX_ERROR_TIMES * deviation_db) ** 2
    fits &= (np.abs(gain_db) <= _MAX_GAIN_DB) & (evidence >= _MIN_EVIDENCE)
    ranged = ~np.isnan(spots.range_m).all(axis=0)
    for column, ap in zip(*np.nonzero(fits & ranged[:, None]), strict=True):
        fits[column, ap] = _ranges_agree(spots.range_m[:, column], expected, ap)
    # Errors of position, and the map's smoothing, cause a gain of a few dB by themselves.
    significant = np.abs(gain_db) > deviation_db * (0.5 + 2 / np.sqrt(count))
    return ApSimilarity(evidence, gain_db * significant, fits)


def _ranges_agree(range_m: np.ndarray, expected: ExpectedReadings, ap: int) -> bool:
    """Whether the ranges fit the old AP's map, apart from a constant bias.

    From afar, an AP that hangs a few metres nearer also looks like a bias, so a large one must
    show close to the old AP too.
    """
    errors_m = range_m - expected.range_m[:, ap]
    known = ~np.isnan(errors_m)
    if known.sum() < MIN_SPOTS:
        return True
    bias_m = np.median(errors_m[known])
    z_scores = np.abs(errors_m - bias_m)[known] / expected.range_deviation_m[known, ap]
    near_m = errors_m[known & (expected.range_m[:, ap] <= _NEAR_M)]
    bias_near_m = np.median(near_m) if len(near_m) else 0.0
    constant = abs(bias_m - bias_near_m) <= _MAX_BIAS_CHANGE_M
    return bool(constant and np.median(z_scores) <= _MAX_ERROR_TIMES)


def match_replaced(
    similarity: ApSimilarity, columns: np.ndarray, silent: np.ndarray, possible: np.ndarray
) -> dict[int, int]:
    """Pairs columns with `silent` APs one to one, so that the total evidence is greatest.

    `possible` is a mask of [column, silent AP]. A column that fits no AP is left out.
    """
    pairs = np.ix_(columns, silent)
    worth = similarity.evidence[pairs] * similarity.fits[pairs] * possible
    rows, chosen = linear_sum_assignment(worth, maximize=True)
    good = worth[rows, chosen] > 0
    return dict(zip(columns[rows[good]].tolist(), silent[chosen[good]].tolist(), strict=True))
