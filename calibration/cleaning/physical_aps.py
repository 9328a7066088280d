"""Works out which BSSIDs are one physical AP: its bands, and its networks on each band.

Levels alone seldom settle it, since two APs on one band can be more alike than one AP's two
bands. So the more that names, addresses and given positions say, the less the levels must.
"""

import re
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import t as student

from calibration.cleaning.likeness import COLUMNS, BssidSimilarity
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey
from edge.evidence.observed import bands
from edge.scan import RANGE, ap_key, is_address

# What the levels must show: (least correlation, largest pattern in dB, fewest spots).
_DECLARED = (0.5, 12.0, 5)  # one given position, or names that differ only by band
_KINDRED_ON_TWO_BANDS = (0.5, 5.5, 5)  # walls weaken the bands differently
_KINDRED_ON_ONE_CHANNEL = (-1.0, 3.5, 3)
_KINDRED = (0.7, 3.5, 8)
_UNKNOWN = (0.75, 2.0, 25)
_UNRELATED_ADDRESSES = (0.9, 1.5, 25)
# Makers keep some octets of an AP's addresses, and count up in the last by at most so much.
_KEPT_OCTETS = np.array([0x00_FF_FF_FF_FF_FF, 0x00_FF_00_FF_FF_FF, 0x00_FF_FF_00_FF_FF])
_COUNTED = np.array([64, 4, 4])
_ONE_RADIO_DB, _MAX_OFFSET_DB = 4.0, 20.0
_NEARBY_DBM, _NEAR_PEAK_DB = -60.0, 10.0  # from afar, two APs side by side look like one
_SAME_SPOT_M, _SAME_RANGE_M = 0.5, 1.5
_MIN_PAIRS, _PAIRING_P_VALUE = 3, 0.001  # before a way of numbering bands is believed
_MAX_MISFIT = 3.0
_BAND_IN_NAME = r"[-_ ]?(2[._]?4|5|6)[-_ ]?g(hz)?$"


def physical_aps(
    survey: Survey, addresses: list[str | None], freq_mhz: np.ndarray, ap_file: ApFile
) -> list[int]:
    """For each BSSID, the index of the first BSSID of its physical AP."""
    likeness = BssidSimilarity(survey)
    xy_m = np.array([ap_file.position_m(name) for name in survey.aps]).reshape(-1, 2)
    blocks = np.array([[int((a or "0").replace(":", ""), 16)] for a in addresses]) & _KEPT_OCTETS
    named = np.array([address is None for address in addresses])
    number = _name_numbers(survey.aps)
    stem = pd.factorize(pd.Index([re.sub(_BAND_IN_NAME, "", ap_key(n)) for n in survey.aps]))[0]
    partner = _partners(number, likeness)

    def declared(one: np.ndarray | int, other: np.ndarray) -> np.ndarray:
        same_spot = np.hypot(*(xy_m[one] - xy_m[other]).T) <= _SAME_SPOT_M
        said = same_spot | (stem[one] == stem[other]) | (partner[one] == other)
        # One position may hold an AP on each floor.
        return said & (likeness.peak_floor[one] == likeness.peak_floor[other])

    def kindred(one: np.ndarray | int, other: np.ndarray) -> np.ndarray:
        close = abs(blocks[one] - blocks[other]) <= _COUNTED
        # A middle octet may count APs instead, and only channels can then tell those apart.
        in_block = close[:, 0] | (close.any(axis=1) & np.isfinite(freq_mhz[one] + freq_mhz[other]))
        return (abs(number[one] - number[other]) == 1) | (in_block & ~named[one] & ~named[other])

    rows = []
    for ap in range(len(survey.aps)):
        earlier = np.arange(ap)
        worth = declared(ap, earlier)
        if partner[ap] < 0:
            worth |= kindred(ap, earlier) & (partner[:ap] < 0)
        if partner[ap] < 0 and likeness.peak_dbm[ap] > _NEARBY_DBM:
            nearby = likeness.loud_beside(ap, _NEAR_PEAK_DB) & (likeness.peak_dbm > _NEARBY_DBM)
            worth |= (nearby & (partner < 0))[:ap]
        rows.append(likeness.compare(ap, earlier[worth]))
    pairs = pd.DataFrame(np.vstack(rows), columns=COLUMNS).astype({"one": int, "other": int})
    one, other = pairs["one"].to_numpy(), pairs["other"].to_numpy()
    misfit = _misfits(pairs, declared(one, other), kindred(one, other), named, freq_mhz)
    ranging = np.isin(np.arange(len(xy_m)), survey.readings["ap"][survey.readings[RANGE].notna()])
    for at in np.flatnonzero(ranging[one] & ranging[other] & (misfit <= 1)):
        if likeness.range_scatter_m(one[at], other[at]) > _SAME_RANGE_M:
            misfit[at] = _MAX_MISFIT
    return _join(one, other, misfit, xy_m)


def _name_numbers(names: tuple[str, ...]) -> np.ndarray:
    """The number that ends each name, or NaN. Those of MAC1 and WAP2 are set far apart."""
    numbers, words = np.full(len(names), np.nan), dict[str, int]()
    for ap, name in enumerate(names):
        if not is_address(name) and (match := re.fullmatch(r"(.*?)([0-9]{1,6})", name)):
            numbers[ap] = int(match[2]) + 1e7 * words.setdefault(match[1], len(words))
    return numbers


def _partners(name_numbers: np.ndarray, likeness: BssidSimilarity) -> np.ndarray:
    """Each BSSID's other band, or -1, where a table numbers its APs' bands by one scheme.

    The schemes are 1 and 2, 3 and 4...; and all of one band, then all of the other. One is believed
    if its pairs are alike, and the same one of each pair is the louder by about as much.
    """
    partner = np.full(len(name_numbers), -1)
    ap_of = {int(number): ap for ap, number in enumerate(name_numbers) if np.isfinite(number)}
    numbers = sorted(ap_of)
    half = len(numbers) // 2
    schemes = [[(n, n + 1) for n in numbers if n % 2 == odd and n + 1 in ap_of] for odd in (1, 0)]
    schemes.append(list(zip(numbers[:half], numbers[half:], strict=False)))
    tables = []
    for scheme in schemes:
        rows = [likeness.compare(ap_of[one], np.array([ap_of[other]])) for one, other in scheme]
        tables.append(pd.DataFrame(np.vstack([np.empty((0, len(COLUMNS))), *rows]), None, COLUMNS))
    believed = []
    for at, (scheme, table) in enumerate(zip(schemes, tables, strict=True)):
        alike = table[table["correlation"] >= _DECLARED[0]]
        if len(alike) < max(_MIN_PAIRS, 0.7 * len(scheme)):
            continue
        offset_db = alike["offset_db"].mean()
        score = abs(offset_db) / max(float(np.std(alike["offset_db"], ddof=1)), 0.5)
        # APs numbered along a corridor may each be fainter than the last. Then the pairs between
        # these differ in the same way, and neighbours are more alike than APs half the list apart.
        if at < 2:
            by_chance = tables[1 - at]["offset_db"].median() / (offset_db or np.inf) > 0.5
        else:
            by_chance = tables[0]["pattern_db"].median() <= table["pattern_db"].median()
        p_value = student.sf(score * np.sqrt(len(alike)), len(alike) - 1)
        if p_value < _PAIRING_P_VALUE and not by_chance:
            believed.append((score, at, table))
    if believed:
        one, other = max(believed)[2][["one", "other"]].to_numpy(int).T
        partner[one], partner[other] = other, one
    return partner


def _misfits(
    pairs: pd.DataFrame,
    declared: np.ndarray,
    kindred: np.ndarray,
    named: np.ndarray,
    freq_mhz: np.ndarray,
) -> np.ndarray:
    """Each pair's pattern as a share of the largest that one AP could show."""
    one_mhz, other_mhz = freq_mhz[pairs["one"]], freq_mhz[pairs["other"]]
    two_bands = bands(one_mhz) != bands(other_mhz)
    # Without channels: on a site whose addresses come in twos, each two are an AP's bands.
    ends = pairs[["one", "other"]].to_numpy()
    kin = np.bincount(ends[kindred].ravel(), minlength=len(named))
    in_twos = kindred & (kin[ends] == 1).all(axis=1) & ~named[ends].any(axis=1)
    in_twos &= in_twos.sum() >= _MIN_PAIRS
    two_bands = np.where(np.isfinite(one_mhz + other_mhz), two_bands, in_twos)
    one_radio = np.hypot(pairs["offset_db"], pairs["scatter_db"]).to_numpy() <= _ONE_RADIO_DB
    one_radio &= one_mhz == other_mhz
    demands = [_DECLARED, _KINDRED_ON_TWO_BANDS, _KINDRED_ON_ONE_CHANNEL, _KINDRED, _UNKNOWN]
    unknown = named[ends].any(axis=1)
    kind = np.select(
        [declared, kindred & two_bands, kindred & one_radio, kindred, unknown], range(5), 5
    )
    correlation, pattern_db, spots = np.array([*demands, _UNRELATED_ADDRESSES])[kind].T
    # An AP that was only heard from afar has too even a level to correlate.
    correlation[declared & (pairs["pattern_db"] <= _KINDRED[1])] = -1
    misfit = np.minimum(pairs["pattern_db"].to_numpy() / pattern_db, _MAX_MISFIT)
    shown = (pairs["correlation"] >= correlation) & (pairs["spots"] >= spots)
    shown &= pairs["offset_db"].abs() <= _MAX_OFFSET_DB
    return np.where(shown, misfit, np.maximum(misfit, np.nextafter(1, 2)))


def _join(one: np.ndarray, other: np.ndarray, misfit: np.ndarray, xy_m: np.ndarray) -> list[int]:
    """The best pairs first. Groups join if they fit on average, so that likeness cannot chain."""
    known = dict(zip(zip(one.tolist(), other.tolist(), strict=True), misfit, strict=True))
    first, members = list(range(len(xy_m))), [[ap] for ap in range(len(xy_m))]
    for at in np.argsort(misfit, kind="stable")[: np.count_nonzero(misfit <= 1)]:
        kept, joined = sorted((first[one[at]], first[other[at]]))
        if kept == joined:
            continue
        across = [(max(pair), min(pair)) for pair in product(members[kept], members[joined])]
        apart_m = np.linalg.norm(xy_m[members[kept], None] - xy_m[members[joined]], axis=2)
        fit = np.mean([known.get(pair, 1.0) for pair in across]) <= 1
        if fit and not (apart_m > _SAME_SPOT_M).any():
            for ap in members[joined]:
                first[ap] = kept
            members[kept] += members[joined]
    return first
