"""How ranges differ from their map at the fix.

An offset or a swap can move the fix to where the ranges fit again, so each is also tried nearby.
"""

import itertools
import math
from typing import Dict, NamedTuple, Optional, Tuple

import numpy as np

from edge.constants import MIN_APS
from edge.estimator.evidence import Offset
from edge.estimator.particles import normalised, product
from edge.estimator.range_map import RangeMap, Readings

_SPACING_M = 0.7
_AROUND_M = _SPACING_M * (np.arange(-6, 7) + 1j * np.arange(-6, 7)[:, None]).ravel()
_BOUND = 6.0  # on one reading's cost
_OFFSET_SLACK = 2.0  # by which offsets may fit worse than none, as the places here are coarse
_UNCHECKED_M = 0.7
_MAX_SWAPPED_AMONG = 6  # APs; among more, two that changed places fit nowhere


class AtFix(NamedTuple):
    log_ratios: np.ndarray  # [reading], against a wild one, and raised to its power
    shortfalls: np.ndarray  # [reading], of its log density from the survey's usual one
    log_prior: float


def compare_at(range_map: RangeMap, readings: Readings, place_m: complex) -> AtFix:
    mean, deviation, log_prior = range_map.expect(readings.channels, np.array([place_m]))
    log_density, log_ratios = range_map.compare(readings, mean, deviation)
    shortfalls = np.minimum(
        range_map.usual_log_density[readings.channels] - log_density[:, 0], _BOUND
    )
    return AtFix(
        readings.powers * np.maximum(log_ratios[:, 0], -_BOUND), shortfalls, log_prior.item()
    )


def surprise(shortfalls: np.ndarray) -> float:
    """In deviations, of the readings together. The worst is left to the test of its own AP."""
    kept = np.sort(shortfalls)[: max(len(shortfalls) - 1, MIN_APS)]
    return float(kept.sum()) / math.sqrt(len(kept) or 1)


def fit_offsets(
    range_map: RangeMap, readings: Readings, near_m: complex, at_fix: float
) -> Tuple[Optional[Offset], Optional[Offset]]:
    """Of ranges and of levels, fitted at each place around one.

    None unless the readings then have about their log likelihood `at_fix`, which a moved AP's lack.
    """
    member = (range_map.quantity[readings.channels] == [[0], [1]]).astype(np.float32)
    mean, deviation, log_prior = range_map.blurred(
        readings.channels, near_m + _AROUND_M, _SPACING_M
    )
    weight = 1 / (deviation**2 + readings.lag_m2[:, None])
    precision = product(member, weight) + 1e-6
    shifts = product(member, weight * (readings.values[:, None] - mean)) / precision
    log_ratios = range_map.compare(readings, mean + product(member.T, shifts), deviation)[1]
    fits = product(readings.powers, np.maximum(log_ratios, -_BOUND)) + log_prior
    if fits.max() < at_fix - _OFFSET_SLACK:
        return None, None
    chance = normalised(fits)
    shift = product(shifts, chance)
    variance = product(1 / precision + shifts**2, chance) - shift**2
    of_ranges, of_levels = (
        Offset(shift.item(at), variance.item(at)) if member[at].sum() >= MIN_APS else None
        for at in (0, 1)
    )
    if member[0].sum() == MIN_APS:  # any three ranges fit some place and offset, errors and all
        of_ranges = Offset(shift.item(0), variance.item(0) + _UNCHECKED_M**2, checked=False)
    return of_ranges, of_levels


def swap_log_ratios(
    range_map: RangeMap, readings: Readings, at_fix: AtFix
) -> Dict[Tuple[int, int], float]:
    """For each pair of nodes, how much better the readings fit the survey if they are exchanged."""
    own = readings.channels % range_map.nodes
    nodes = np.unique(own)
    if not MIN_APS < len(nodes) <= _MAX_SWAPPED_AMONG:
        return {}
    # Each reading is compared with each node's channel of its quantity.
    channels = (readings.channels - own)[:, None] + nodes
    channels = np.where(range_map.mapped[channels], channels, readings.channels[:, None]).ravel()
    each = Readings(channels, *[field.repeat(len(nodes)) for field in readings[1:]])
    mean, deviation, log_prior = range_map.over_survey
    log_ratios = np.maximum(
        range_map.compare(each, mean[channels], deviation[channels])[1], -_BOUND
    )
    member = (own == nodes[:, None]) * readings.powers
    fits = member.dot(log_ratios.reshape(len(own), -1)).reshape(len(nodes), len(nodes), -1)
    one, other = np.array(list(itertools.combinations(range(len(nodes)), 2))).T
    as_named = fits.trace() + log_prior
    swapped = as_named + fits[one, other] + fits[other, one] - fits[one, one] - fits[other, other]
    # The fix may lie beyond the survey. That is unlikely, but a swap often puts it there.
    unswapped = max(as_named.max(), at_fix.log_ratios.sum() + at_fix.log_prior / 2)
    gains = swapped.max(axis=1) - unswapped
    return dict(zip(zip(nodes[one].tolist(), nodes[other].tolist()), gains.tolist()))
