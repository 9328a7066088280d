"""How ranges differ from their map at the fix.

An offset or a swap can move the fix to where the ranges fit again, so each is also tried nearby.
Readings here have every channel, and those that were not heard have a power of 0.
"""

import functools
import itertools
import math
from typing import Dict, List, Optional, Sequence, Tuple

import numpy as np

from edge.constants import MIN_APS
from edge.estimator.evidence import Offset
from edge.estimator.particles import normalised, product
from edge.estimator.range_map import Expected, RangeMap, Readings

BOUND = 6.0  # on one reading's cost
_SPACING_M = 0.7
AROUND_M = _SPACING_M * (np.arange(-6, 7) + 1j * np.arange(-6, 7)[:, None]).ravel()
_OFFSET_SLACK = 2.0  # by which offsets may fit worse than none, as the places here are coarse
_THREE_RANGES_M = 0.7  # any three fit some place and offset, errors and all
_REWEIGHTINGS, _SHORT_SHARE = 4, 0.5  # a short range counts as a long one of this share
MAX_SWAPPED_AMONG = 6  # APs; among more, two that changed places fit nowhere


def surprise(shortfalls: List[float]) -> float:
    """In deviations, from how far each reading's log density is below the survey's usual one.

    The worst is left to the test of its own AP.
    """
    kept = sorted(shortfalls)[: max(len(shortfalls) - 1, MIN_APS)]
    return sum(min(one, BOUND) for one in kept) / math.sqrt(len(kept) or 1)


def expect_around(range_map: RangeMap, near_m: complex) -> Expected:
    return range_map.blurred(near_m + AROUND_M, _SPACING_M)


def fit_offsets(
    range_map: RangeMap, readings: Readings, around: Expected, at_fix: float, walls: bool
) -> Tuple[Optional[Offset], Optional[Offset]]:
    """Of ranges and of levels, fitted at each of those places.

    None unless the readings then have about their log likelihood `at_fix`, which a moved AP's lack.
    With `walls` that the map does not know, outliers are weighed down, and long ones most.
    """
    assert readings.lag_m2 is not None
    mean, deviation, log_prior = around
    member = np.float32(range_map.quantity == [[0], [1]]) * (readings.powers > 0)
    weight = 1 / (deviation * deviation + readings.lag_m2[:, None])
    errors, own = readings.values[:, None] - mean, weight
    for _ in range(_REWEIGHTINGS if walls else 1):
        precision = member.dot(own) + 1e-6
        shifts = member.dot(own * errors) / precision
        if walls:
            left = errors - shifts[range_map.quantity]
            own = weight / (1 + weight * np.maximum(left, -_SHORT_SHARE * left) ** 2)
    log_ratios = range_map.compare(readings, mean + shifts[range_map.quantity], deviation)
    fits = product(readings.powers, np.maximum(log_ratios, -BOUND)) + log_prior
    if fits.max() < at_fix - _OFFSET_SLACK:
        return None, None
    moments = product(np.concatenate([shifts, 1 / precision + shifts**2]), normalised(fits))
    range_m, rss_db, square_m2, square_db2 = moments.tolist()
    ranges, levels = member.sum(axis=1).tolist()
    variance_m2 = square_m2 - range_m**2 + (ranges == MIN_APS) * _THREE_RANGES_M**2
    return (
        Offset(range_m, variance_m2, ranges > MIN_APS) if ranges >= MIN_APS else None,
        Offset(rss_db, square_db2 - rss_db**2) if levels >= MIN_APS else None,
    )


@functools.lru_cache(maxsize=None)
def _exchanges(nodes: int) -> Tuple[List[Tuple[int, ...]], np.ndarray]:
    """Each pair, and which reading goes with which node: first as named, then with each swapped."""
    pairs, named = list(itertools.combinations(range(nodes), 2)), np.eye(nodes, dtype=np.float32)
    orders = np.tile(named, (1 + len(pairs), 1, 1))
    for order, (one, other) in zip(orders[1:], pairs):
        order[[one, other]] = named[[other, one]]
    return list(pairs), orders


def swap_log_ratios(
    range_map: RangeMap, readings: Readings, at_fix: float
) -> Dict[Sequence[int], float]:
    """For each pair of nodes, how much better the readings fit the survey if they are exchanged."""
    assert readings.lag_m2 is not None
    (heard,) = readings.powers.nonzero()
    own = heard % range_map.nodes
    nodes = sorted(set(own.tolist()))
    if not MIN_APS < len(nodes) <= MAX_SWAPPED_AMONG:
        return {}
    # Each reading is compared with each node's channel of its quantity.
    channels = (heard - own)[:, None] + nodes
    channels = np.where(range_map.mapped[channels], channels, heard[:, None]).ravel()
    rows, (mean, deviation, log_prior) = heard.repeat(len(nodes)), range_map.over_survey
    ranges = int(rows.searchsorted(readings.ranges))
    each = Readings(readings.values[rows], readings.lag_m2[rows], readings.powers[rows], ranges)
    log_ratios = range_map.compare(each, mean[channels], deviation[channels])
    pairs, orders = _exchanges(len(nodes))
    powers = orders[:, np.searchsorted(nodes, own)].reshape(len(orders), -1) * each.powers
    fits = powers.dot(np.maximum(log_ratios, -BOUND)) + log_prior
    as_named, *swapped = fits.max(axis=1).tolist()
    unswapped = max(as_named, at_fix)
    return {(nodes[a], nodes[b]): fit - unswapped for (a, b), fit in zip(pairs, swapped)}
