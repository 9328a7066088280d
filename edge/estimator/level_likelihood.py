"""How likely a scan's levels are at the surveyed places that it resembles.

Each reading gives a ratio against "any AP at any level". It is either the mapped AP, about its
mapped level, or a stray one; so APs that are never heard together cost much wherever one looks.
A full scan also pays for each AP that it should have heard. Some radios report only their loudest
APs, so one that is mapped below the scan's faintest reading is not missing.
"""

import math
from typing import NamedTuple, Optional, Tuple

import numpy as np

from edge.bundle.level_map import ABSENCE, CODE_STEPS, LEVEL, TILE, LevelMap
from edge.constants import (
    ANY_LEVEL,
    FADE_SKEW,
    FIT_TEMPERING,
    LOUDNESS_WEIGHT,
    PLACE_OFFSET_DB,
    PLACE_TEMPERING,
    SCAN_OFFSET_DB,
    SHARED_RADIO_POWER,
    STRAY_LEVEL,
    TILES_COMPARED,
)
from edge.estimator.particles import product

_FAINTEST_DBM, _BAND_DB, _BANDS = -100.0, 4.0, 16
_HANDFUL = 6  # among more APs, one is likelier to look wild by chance
_MAX_ERROR_DB = 20.0  # that one reading may add to the scan's offset
_SKEW_BOTH, _SKEW_UP = (FADE_SKEW + 1 / FADE_SKEW) / 4, (FADE_SKEW - 1 / FADE_SKEW) / 4


class Comparison(NamedTuple):
    """Log likelihoods are already tempered for choosing among places."""

    floor: np.ndarray  # [place]
    xy_m: np.ndarray  # [place, 2]
    terms: np.ndarray  # [reading, place]
    rest: np.ndarray  # [place], for absent APs and for the scan's offset
    offsets_db: np.ndarray  # [place], the mean error of the readings
    offset_precision: np.ndarray  # [place], per dB squared
    fit_scale: float  # turns the best place's log likelihood into the scan's fit
    tiles: np.ndarray  # of the map, which hold those places

    def misfits(
        self, chance: np.ndarray, physical_aps: np.ndarray
    ) -> Tuple[np.ndarray, np.ndarray]:
        """The physical APs, and the log ratio for each one's readings being wild."""
        aps, of_ap = np.unique(physical_aps, return_inverse=True)
        by_chance = math.log(max(len(aps) / _HANDFUL, 1))
        return aps, -np.bincount(of_ap, product(self.terms, chance.astype(np.float32))) - by_chance

    def offset_db(self, chance: np.ndarray) -> Tuple[float, float]:
        """Of the scan, given each place's chance; and its variance.

        The variance includes that of the error which all APs share around one place.
        """
        return float(chance.dot(self.offsets_db)), float(
            1 / chance.dot(self.offset_precision)
        ) + PLACE_OFFSET_DB**2


def _tempering(gain_and_power: Tuple[float, float], aps: float) -> float:
    return gain_and_power[0] * max(aps, 1.0) ** gain_and_power[1]


def _band(level_dbm: np.ndarray) -> np.ndarray:
    return np.clip((level_dbm - _FAINTEST_DBM) // _BAND_DB, 0, _BANDS - 1).astype(np.intp)


def silence_costs(level_map: LevelMap) -> np.ndarray:
    """[band, tile, TILE]: the cost of hearing none of the APs that are in that band or louder."""
    places = len(level_map.floor) * TILE
    costs = np.zeros((_BANDS, places), np.float32)
    bands = _band(np.arange(256) * CODE_STEPS[LEVEL])
    for slot in range(TILE):  # one at a time, to save memory
        level, absence = level_map.codes[[LEVEL, ABSENCE], :-1, slot]
        index = bands[level] * places + level_map.tiles * TILE + slot
        costs += np.bincount(index, absence, costs.size).reshape(costs.shape)
    return CODE_STEPS[ABSENCE] * costs[::-1].cumsum(axis=0)[::-1].reshape(_BANDS, -1, TILE)


def compare(
    level_map: LevelMap,
    aps: np.ndarray,
    physical_aps: np.ndarray,
    rss_dbm: np.ndarray,
    silence: Optional[np.ndarray],
    faintest_matters: bool = True,
) -> Comparison:
    """The arrays hold one entry for each reading. `silence_costs` are given with a full scan."""
    tiles, (heard, level_dbm, sharpness, absence) = level_map.nearest(aps, rss_dbm, TILES_COMPARED)
    loudness_db = (rss_dbm + 75).astype(np.float32)
    weights = np.bincount(physical_aps)[physical_aps] ** -SHARED_RADIO_POWER
    weights *= 1 + LOUDNESS_WEIGHT / 20 * np.minimum(np.maximum(loudness_db, -20), 20)
    count, weights = float(weights.sum()), weights.astype(np.float32)

    # In place: for a large scan, getting fresh memory costs more than the arithmetic.
    band = int(_band(rss_dbm.min())) * faintest_matters
    if band:
        absence *= level_dbm >= _FAINTEST_DBM + band * _BAND_DB
    absent, spare = absence.sum(axis=0), absence
    errors_db = np.subtract((loudness_db - 75)[:, None], level_dbm, level_dbm)
    height = np.multiply(heard, sharpness, heard)
    trust = height * sharpness
    precision = product(weights, trust)
    trust *= np.minimum(np.maximum(errors_db, -_MAX_ERROR_DB, out=spare), _MAX_ERROR_DB, out=spare)
    pull = product(weights, trust)
    offset_db = pull / (precision + SCAN_OFFSET_DB**-2)
    errors_db -= offset_db
    errors_db *= sharpness
    terms = np.multiply(errors_db, -_SKEW_BOTH, trust)
    terms -= np.multiply(np.abs(errors_db, spare), _SKEW_UP, spare)
    terms *= errors_db
    log_any = ANY_LEVEL[0] + ANY_LEVEL[1] * np.maximum(loudness_db, -15)
    # The floor keeps out denormal numbers, which are very slow.
    np.maximum(terms, -30, out=terms)
    terms -= (log_any + 0.92)[:, None]
    np.multiply(np.exp(terms, terms), height, terms)
    terms += np.exp(STRAY_LEVEL[0] + STRAY_LEVEL[1] * loudness_db)[:, None]
    scale = _tempering(PLACE_TEMPERING, count)
    np.multiply(np.log(terms, terms), (scale * weights)[:, None], terms)

    rest = np.where(level_map.log_silence[tiles].ravel() > -np.inf, 0, -np.inf)
    if silence is not None:
        rest += absent - silence[band, tiles].ravel()
    rest = scale * (rest - offset_db * offset_db / (2 * SCAN_OFFSET_DB**2))
    precision += 1e-4
    return Comparison(
        level_map.floor[tiles].repeat(TILE),
        level_map.xy_m[tiles].reshape(-1, 2),
        terms,
        rest,
        pull / precision,
        precision,
        _tempering(FIT_TEMPERING, count) / scale,
        tiles,
    )
