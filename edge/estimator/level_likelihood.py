"""How likely a scan's levels are at a few of the surveyed places.

Each reading gives a likelihood ratio against "any AP at any level". The reading is either from the
mapped AP, near its mapped level, or it is a stray. So APs that are never heard together have a high
cost at every place. A full scan also has a cost for each AP that it should have heard. Some radios
report only their loudest APs, so an AP that is mapped below the faintest reading is not missing.
"""

import math
from typing import AbstractSet, NamedTuple, Optional, Tuple

import numpy as np

from edge.bundle.level_map import ABSENCE, CODE_STEPS, LEVEL, TILE, LevelMap, largest
from edge.constants import READINGS_COMPARED, SHARED_RADIO_POWER, TILES_COMPARED
from edge.estimator.particles import safe_dot

_USUAL_DBM = -75  # a reading's *loudness* is its level above this one
_LOUDNESS_WEIGHT = 0.47  # a reading counts this much more at +20 dB, and less at -20 dB
_ANY_LEVEL, _ANY_LEVEL_PER_DB = -3.8, -1 / 24  # the log density of any AP's level anywhere
_STRAY, _STRAY_PER_DB = -4.9, -0.068  # the log ratio of a stray reading
_FADE_SKEW = 2.1  # a body or a door weakens a signal, and little strengthens one
_SKEW_MEAN, _SKEW_SPLIT = (_FADE_SKEW + 1 / _FADE_SKEW) / 4, (_FADE_SKEW - 1 / _FADE_SKEW) / 4
_LOG_ROOT_TAU = 0.92  # normalises a Gaussian
# The deviations of the bias that all APs share in one scan, and around one place.
_SCAN_OFFSET_DB, _PLACE_OFFSET_DB = 4.6, 1.5
_MAX_ERROR_DB = 20.0  # limits one reading's pull on the scan's bias
# The errors of n APs are correlated, so a log likelihood is scaled by a gain times n to a power.
_PLACE_GAIN, _PLACE_POWER = 1.6, -0.38  # for choosing among places
_FIT_GAIN, _FIT_POWER = 0.87, -0.6  # for judging whether any place fits
_FEW_APS = 6  # among more APs, one is likelier to be an outlier by chance
_FAINTEST_DBM, _BAND_DB, _BANDS = -100.0, 4.0, 16  # the cost of silence is tabulated by band
_BAND_LIMITS_DBM = _FAINTEST_DBM + _BAND_DB * np.arange(1, _BANDS)


class Comparison(NamedTuple):
    """One scan against some places. Log likelihoods are scaled for choosing among the places."""

    physical_aps: np.ndarray  # [reading]
    tiles: np.ndarray  # the map's tiles that hold the places
    floor: np.ndarray  # [place]
    xy_m: np.ndarray  # [place, 2]
    terms: np.ndarray  # [reading, place], each reading's log likelihood ratio
    offset_term: np.ndarray  # [place], the log prior of the scan's bias
    absence_term: np.ndarray  # [place], for the APs that a full scan should have heard
    offsets_db: np.ndarray  # [place], the readings' mean error
    offset_precision: np.ndarray  # [place], of that mean, per dB squared
    fit_scale: float  # turns the best place's log likelihood into the scan's fit

    def log_likelihood(self, full: bool, left_out: AbstractSet[int] = frozenset()) -> np.ndarray:
        """Each place's total, without the readings of the physical APs that are `left_out`."""
        terms = self.terms[~np.isin(self.physical_aps, list(left_out))] if left_out else self.terms
        total = terms.sum(axis=0) + self.offset_term
        return total + self.absence_term if full else total

    def misfits(self, chance: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        """The physical APs, and for each the log likelihood ratio that it is faulty."""
        aps, ap_of_reading = np.unique(self.physical_aps, return_inverse=True)
        by_reading = safe_dot(self.terms, chance.astype(np.float32))
        by_chance = math.log(max(len(aps) / _FEW_APS, 1))
        return aps, -np.bincount(ap_of_reading, by_reading) - by_chance

    def offset_db(self, chance: np.ndarray) -> Tuple[float, float]:
        """The scan's bias and its variance as a device's offset, given each place's chance."""
        variance_db2 = float(1 / chance.dot(self.offset_precision)) + _PLACE_OFFSET_DB**2
        return float(chance.dot(self.offsets_db)), variance_db2


class LevelLikelihood:
    """Compares scans with an RSSI radio map."""

    def __init__(self, level_map: LevelMap, physical_aps: np.ndarray) -> None:
        self._map, self._physical_aps = level_map, physical_aps
        # The map's entries are sorted by tile and then by BSSID, so that bisection finds them.
        self._aps = aps = len(physical_aps)
        keys = level_map.tiles * np.int64(aps) + np.arange(aps).repeat(np.diff(level_map.starts))
        self._entries = np.append(np.argsort(keys), -1).astype(np.int32)
        self._keys = np.append(keys[self._entries[:-1]], np.iinfo(np.int64).max)
        self._padding = np.where(level_map.log_silence > -np.inf, 0, -np.inf)
        self._silence_costs = _silence_costs(level_map)

    def mapped_at(self, tile: int, slot: int) -> Tuple[np.ndarray, np.ndarray]:
        """The BSSIDs that are mapped at one place, and their values as [plane, BSSID]."""
        span = slice(*self._keys.searchsorted([tile * self._aps, (tile + 1) * self._aps]))
        codes = self._map.codes[:, self._entries[span], slot]
        return self._keys[span] - tile * self._aps, codes * CODE_STEPS[:, None]

    def compare(
        self, aps: np.ndarray, rss_dbm: np.ndarray, tiles: Optional[np.ndarray] = None
    ) -> Comparison:
        """Compares a scan's loudest readings with these tiles, or else with those most like it."""
        rows = largest(rss_dbm, READINGS_COMPARED)
        rows = rows[aps[rows].argsort()]  # bisection is faster on sorted keys
        aps, rss_dbm = aps[rows], rss_dbm[rows]
        if tiles is None:
            tiles = self._map.most_like(aps, rss_dbm, TILES_COMPARED)
        heard, level_dbm, sharpness, absence = self._planes(tiles, aps)
        physical_aps, loudness_db = (
            self._physical_aps[aps],
            (rss_dbm - _USUAL_DBM).astype(np.float32),
        )
        weights = np.bincount(physical_aps)[physical_aps] ** -SHARED_RADIO_POWER
        weights *= 1 + _LOUDNESS_WEIGHT / 20 * _clipped(loudness_db, 20)
        count, weights = max(float(weights.sum()), 1.0), weights.astype(np.float32)
        scale = _PLACE_GAIN * count**_PLACE_POWER

        # Fit the scan's common bias at each place.
        errors_db = (loudness_db + _USUAL_DBM)[:, None] - level_dbm
        height = heard * sharpness
        precisions = height * sharpness
        precision = safe_dot(weights, precisions)
        pull = safe_dot(weights, precisions * _clipped(errors_db, _MAX_ERROR_DB))
        offset_db = pull / (precision + _SCAN_OFFSET_DB**-2)
        precision += 1e-4
        log_ratios = _log_ratios((errors_db - offset_db) * sharpness, height, loudness_db)

        # The cost of the missing APs is that of silence, less that of the APs that were heard.
        band = int(_band(rss_dbm.min()))
        if band:
            absence *= level_dbm >= _FAINTEST_DBM + band * _BAND_DB
        absence_term = scale * (absence.sum(axis=0) - self._silence_costs[band, tiles].ravel())
        offset_cost = scale / (2 * _SCAN_OFFSET_DB**2) * offset_db * offset_db
        return Comparison(
            physical_aps,
            tiles,
            floor=self._map.floor[tiles].repeat(TILE),
            xy_m=self._map.xy_m[tiles].reshape(-1, 2),
            terms=log_ratios * (scale * weights)[:, None],
            offset_term=self._padding[tiles].ravel() - offset_cost,
            absence_term=absence_term,
            offsets_db=pull / precision,
            offset_precision=precision,
            fit_scale=_FIT_GAIN * count**_FIT_POWER / scale,
        )

    def _planes(self, tiles: np.ndarray, aps: np.ndarray) -> np.ndarray:
        """The map's values for these BSSIDs and tiles, as [plane, reading, place]."""
        keys = tiles[:, None] * self._aps + aps
        at = self._keys.searchsorted(keys)
        entries = np.where(self._keys[at] == keys, self._entries[at], -1)
        planes = self._map.codes.take(entries.T, axis=1).astype(np.float32)
        planes = planes.reshape(len(CODE_STEPS), len(aps), -1)
        planes *= CODE_STEPS[:, None, None]
        return planes


def _log_ratios(errors: np.ndarray, height: np.ndarray, loudness_db: np.ndarray) -> np.ndarray:
    """Each reading's, by place: a skewed Gaussian of its error in deviations, or else a stray."""
    exponent = (errors * -_SKEW_MEAN - abs(errors) * _SKEW_SPLIT) * errors
    exponent = np.maximum(exponent, -30)  # keeps out denormal numbers, which are very slow
    log_any = _ANY_LEVEL + _ANY_LEVEL_PER_DB * np.maximum(loudness_db, -15)
    mapped = np.exp(exponent - (log_any + _LOG_ROOT_TAU)[:, None]) * height
    stray = np.exp(_STRAY + _STRAY_PER_DB * loudness_db)
    return np.log(mapped + stray[:, None])


def _clipped(values: np.ndarray, limit: float) -> np.ndarray:
    return np.minimum(np.maximum(values, -limit), limit)  # `clip` is slow on small arrays


def _band(level_dbm: np.ndarray) -> np.ndarray:
    return np.searchsorted(_BAND_LIMITS_DBM, level_dbm, "right")


def _silence_costs(level_map: LevelMap) -> np.ndarray:
    """The cost of hearing none of the APs in a band or louder, as [band, tile, place]."""
    places = len(level_map.floor) * TILE
    costs = np.zeros((_BANDS, places), np.float32)
    bands = _band(np.arange(256) * CODE_STEPS[LEVEL])
    for slot in range(TILE):  # one at a time, to save memory
        level, absence = level_map.codes[[LEVEL, ABSENCE], :-1, slot]
        index = bands[level] * places + level_map.tiles * TILE + slot
        costs += np.bincount(index, absence, costs.size).reshape(costs.shape)
    return CODE_STEPS[ABSENCE] * costs[::-1].cumsum(axis=0)[::-1].reshape(_BANDS, -1, TILE)
