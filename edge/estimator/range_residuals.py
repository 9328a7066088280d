"""Tests on the ranges' residuals: how well they fit, the device's offsets, and swapped APs.

An offset or a swap can move the fix to where the ranges fit again, so other places are tried too.
"""

import functools
import itertools
import math
from typing import Dict, List, Tuple

import numpy as np

from edge.constants import MIN_APS
from edge.estimator.particles import normalised, safe_dot
from edge.estimator.range_map import RangeMap, Readings
from edge.estimator.sensor_model import MeasuredOffsets, Offset

MAX_READING_COST = 6.0
_SPACING_M = 0.7  # of the grid of places at which offsets are fitted
AROUND_M = _SPACING_M * (np.arange(-6, 7) + 1j * np.arange(-6, 7)[:, None]).ravel()
_OFFSET_SLACK = 2.0  # offsets may fit worse than the fix by this, since the grid is coarse
_THREE_RANGES_M = 0.7  # an extra deviation: any three ranges fit some place and offset exactly
_REWEIGHTINGS = 4
_SHORT_SHARE = 0.5  # when outliers are weighed down, a short residual counts as this share
MAX_SWAPPED_AMONG = 6  # among more APs, a swapped pair cannot move the fix to where all fit


def surprise(shortfalls: List[float]) -> float:
    """How badly the readings fit together, in deviations.

    A shortfall is how far a reading's log density is below the survey's usual one. The worst is
    left out, because the test for a faulty AP deals with it.
    """
    kept = sorted(shortfalls)[: max(len(shortfalls) - 1, MIN_APS)]
    return sum(min(one, MAX_READING_COST) for one in kept) / math.sqrt(len(kept) or 1)


def fit_offsets(
    range_map: RangeMap, readings: Readings, near_m: complex, to_match: float, walls: bool
) -> MeasuredOffsets:
    """Fits both offsets at each place of a grid around `near_m`, and averages over the places.

    It reports none unless they bring the log likelihood to about `to_match`, which they cannot do
    for a moved AP. With unmapped `walls`, outliers are weighed down, and long ones most.
    """
    assert readings.lag_m2 is not None
    mean, deviation, log_prior = range_map.expect_in_squares(near_m + AROUND_M, _SPACING_M)
    # This [quantity, channel] matrix sums over the heard ranges, and over the heard levels.
    heard = np.float32(range_map.quantity == [[0], [1]]) * (readings.powers > 0)
    errors = readings.values[:, None] - mean
    weight = robust_weight = 1 / (deviation * deviation + readings.lag_m2[:, None])
    for _ in range(_REWEIGHTINGS if walls else 1):
        precision = heard.dot(robust_weight) + 1e-6
        offsets = heard.dot(robust_weight * errors) / precision  # [quantity, place]
        if walls:
            left = errors - offsets[range_map.quantity]
            robust_weight = weight / (1 + weight * np.maximum(left, -_SHORT_SHARE * left) ** 2)
    log_ratios = range_map.compare(readings, mean + offsets[range_map.quantity], deviation)
    fits = safe_dot(readings.powers, np.maximum(log_ratios, -MAX_READING_COST)) + log_prior
    if fits.max() < to_match - _OFFSET_SLACK:
        return MeasuredOffsets()
    moments = safe_dot(np.concatenate([offsets, 1 / precision + offsets**2]), normalised(fits))
    range_m, rss_db, square_m2, square_db2 = moments.tolist()
    ranges, levels = heard.sum(axis=1).tolist()
    variance_m2 = square_m2 - range_m**2
    if ranges == MIN_APS:
        variance_m2 += _THREE_RANGES_M**2
    return MeasuredOffsets(
        Offset(range_m, variance_m2, checked=ranges > MIN_APS) if ranges >= MIN_APS else None,
        Offset(rss_db, square_db2 - rss_db**2) if levels >= MIN_APS else None,
    )


@functools.lru_cache(maxsize=None)
def _exchanges(nodes: int) -> Tuple[List[Tuple[int, ...]], np.ndarray]:
    """All pairs of nodes, and permutation matrices: the identity, and then each pair's swap."""
    pairs, named = list(itertools.combinations(range(nodes), 2)), np.eye(nodes, dtype=np.float32)
    orders = np.tile(named, (1 + len(pairs), 1, 1))
    for order, (one, other) in zip(orders[1:], pairs):
        order[[one, other]] = named[[other, one]]
    return list(pairs), orders


def swap_log_ratios(
    range_map: RangeMap, readings: Readings, at_fix: float
) -> Dict[Tuple[int, int], float]:
    """For each pair of nodes, how much better the readings fit the survey if they are exchanged."""
    assert readings.lag_m2 is not None
    (heard,) = readings.powers.nonzero()
    heard_nodes = heard % range_map.nodes
    nodes = sorted(set(heard_nodes.tolist()))
    if not MIN_APS < len(nodes) <= MAX_SWAPPED_AMONG:
        return {}
    # Each reading is compared with what every heard node should read of the same quantity.
    channels = (heard - heard_nodes)[:, None] + nodes
    channels = np.where(range_map.mapped[channels], channels, heard[:, None]).ravel()
    rows, (mean, deviation, log_prior) = heard.repeat(len(nodes)), range_map.over_survey
    ranges = int(rows.searchsorted(readings.ranges))
    each = Readings(readings.values[rows], readings.lag_m2[rows], readings.powers[rows], ranges)
    log_ratios = range_map.compare(each, mean[channels], deviation[channels])
    pairs, orders = _exchanges(len(nodes))
    powers = orders[:, np.searchsorted(nodes, heard_nodes)].reshape(len(orders), -1) * each.powers
    fits = powers.dot(np.maximum(log_ratios, -MAX_READING_COST)) + log_prior
    as_named, *swapped = fits.max(axis=1).tolist()
    unswapped = max(as_named, at_fix)
    return {(nodes[a], nodes[b]): fit - unswapped for (a, b), fit in zip(pairs, swapped)}
