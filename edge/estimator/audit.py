"""Asks whether the readings fit any place on the floor, and if not, what would make them fit."""

import math
from typing import NamedTuple, Optional, Sequence, Tuple

import numpy as np

from edge.bundle.grid_map import FloorMap
from edge.estimator.offsets import DEVICE_DEVIATION, Visit
from edge.estimator.rssi_audit import MIN_APS_TO_ACCUSE
from edge.scan import RANGE
from edge.site import GtcnSpec

_CELLS = 900
# A lying AP may read anything within these spans, of range in m and of RSS in dB.
_ANY_SPAN = np.array([40.0, 50.0])
_OFFSET_LOG_ODDS = 3.0
_MISFIT_DEVIATIONS = 3.5


class Evidence(NamedTuple):
    channels: np.ndarray
    readings: np.ndarray  # [channel], behind its median
    errors: np.ndarray  # [channel, cell], in deviations
    suspects: np.ndarray  # the units heard
    believed: np.ndarray  # [hypothesis, channel]
    chances: np.ndarray  # [hypothesis, cell]
    log_likelihoods: np.ndarray  # [hypothesis]


class Finding(NamedTuple):
    liar: Optional[int]  # a unit
    fits: bool  # once the liar is left out
    visit: Visit
    log_odds: np.ndarray  # [unit], that it lies, from these readings alone
    chance: np.ndarray  # of each of the auditor's cells


def _normalised(log_chance: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """Chances along the last axis, and the logarithm of what they summed to."""
    peak = log_chance.max(axis=-1, keepdims=True)
    chance = np.exp(np.maximum(log_chance - peak, -60))
    total = chance.sum(axis=-1, keepdims=True)
    return chance / total, (peak + np.log(total))[..., 0]


class Auditor:
    def __init__(self, spec: GtcnSpec, units: Sequence[int], floor_map: FloorMap) -> None:
        self._map = floor_map
        stride = math.ceil(math.sqrt(len(floor_map.xy_m) / _CELLS))
        cells = floor_map.raster[::stride, ::stride]
        cells = cells[cells >= 0]
        self.xy_m, self._log_prior = floor_map.xy_m[cells], floor_map.log_prior[cells]
        self._units = np.array([units[ap] for _ in spec.quantities for ap in spec.aps])
        # For each channel: 0 for a range and 1 for RSS, and its unit in metres or dB.
        self.quantity = np.repeat([int(q.name != RANGE) for q in spec.quantities], len(spec.aps))
        self.spread = np.repeat([q.spread for q in spec.quantities], len(spec.aps))
        self._log_any = np.log(self.spread / _ANY_SPAN[self.quantity]).astype(np.float32)
        # The receiver is somewhere within a cell, which blurs its ranges.
        blur = (self.quantity == 0) * stride * floor_map.grid_m[2] / math.sqrt(12) / self.spread
        self._mean = floor_map.mean[:, cells].copy()
        self._sharpness = 1 / np.hypot(floor_map.deviation[:, cells], blur[:, None])
        self._sharpness = np.ascontiguousarray(self._sharpness, np.float32)
        self._log_sharpness = np.log(self._sharpness)
        density, _ = _normalised(floor_map.log_density)
        usual = (density * floor_map.log_density).sum(axis=1)
        variance = (density * floor_map.log_density**2).sum(axis=1) - usual**2
        self._usual, self._variance = (np.repeat(a, len(spec.aps)) for a in (usual, variance))

    def weigh(self, channels: np.ndarray, medians: np.ndarray, readings: np.ndarray) -> Evidence:
        """The first half of an audit. `medians` have had the device's offsets taken off."""
        sharpness, units = self._sharpness[channels], self._units[channels]
        errors = (medians[:, None] - self._mean[channels]) * sharpness
        terms = self._map.log_densities(channels, errors) + self._log_sharpness[channels]
        suspects = np.array(sorted(set(units.tolist())))
        # Row 0 believes every AP, and each further row all but one.
        believed = np.ones((1 + len(suspects), len(units)), np.float32)
        believed[1:] = units != suspects[:, None]
        doubted = (1 - believed).dot(self._log_any[channels])
        chances, evidence = _normalised(believed.dot(terms) + doubted[:, None] + self._log_prior)
        return Evidence(channels, readings, errors, suspects, believed, chances, evidence)

    def decide(self, weighed: Evidence, offsets: np.ndarray, needed: np.ndarray) -> Finding:
        """The second half. `needed` is the log odds at which each unit stands accused."""
        channels, readings, errors, suspects, believed, chances, evidence = weighed
        sharpness, log_odds = self._sharpness[channels], np.zeros_like(needed)
        log_odds[suspects] = evidence[1:] - evidence[0]
        odds = (log_odds - needed)[suspects]
        row = int(odds.argmax()) + 1 if odds.max() > 0 and len(suspects) >= MIN_APS_TO_ACCUSE else 0

        visit, shifted = self._fit_offsets(channels, errors, sharpness, offsets)
        if row and shifted - evidence[0] - _OFFSET_LOG_ODDS > odds[row - 1]:
            row, log_odds = 0, 0 * log_odds  # an offset explains it better
        kept = believed[row] > 0
        if row:
            visit, _ = self._fit_offsets(channels[kept], errors[kept], sharpness[kept], offsets)
        fits = self._fits(channels[kept], readings[kept], errors[kept, chances[row].argmax()])
        return Finding(int(suspects[row - 1]) if row else None, fits, visit, log_odds, chances[row])

    def _fits(self, channels: np.ndarray, readings: np.ndarray, errors: np.ndarray) -> bool:
        errors = errors / self._map.widening(channels, readings)
        density = self._map.log_densities(channels, errors[:, None]).sum()
        shortfall = self._usual[channels].sum() - density
        return bool(shortfall < _MISFIT_DEVIATIONS * math.sqrt(self._variance[channels].sum()))

    def _fit_offsets(
        self, channels: np.ndarray, errors: np.ndarray, sharpness: np.ndarray, offsets: np.ndarray
    ) -> Tuple[Visit, float]:
        """One Gauss-Newton step at every cell, then the mean over cells; and its evidence."""
        member = (self.quantity[channels] == np.arange(2)[:, None]) / self.spread[channels]
        member = member.astype(np.float32)
        prior = (DEVICE_DEVIATION[:, None] ** -2).astype(np.float32)
        precision = (member * member).dot(sharpness * sharpness) + prior
        shifts = member.dot(errors * sharpness) / precision
        rest = errors - member.T.dot(shifts) * sharpness
        terms = self._map.log_densities(channels, rest) + self._log_sharpness[channels]
        cost = 0.5 * (prior * shifts * shifts + np.log(precision / prior)).sum(axis=0)
        chance, evidence = _normalised(terms.sum(axis=0) - cost + self._log_prior)

        shift = shifts.dot(chance)
        variance = (1 / precision + (shifts - shift[:, None]) ** 2).dot(chance)
        # The prior is taken out again, so that visits can be added up.
        own = np.maximum(1 / variance - prior[:, 0], 0) * member.any(axis=1)
        shift = shift * np.minimum(1 + prior[:, 0] / np.maximum(own, 1e-9), 2)
        return Visit(chance.dot(self.xy_m), offsets + shift, own), float(evidence)
