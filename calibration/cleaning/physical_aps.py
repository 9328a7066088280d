"""Works out which BSSIDs are one physical AP: its bands, and its networks on each band.

Levels alone seldom settle it, since two APs on one band can be more alike than one AP's two
bands. So names, addresses and given positions decide how alike a pair's levels must be. A pair is
"declared" if the user's data pairs it, and "related" if its addresses or numbered names are close.
"""

import re
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import t as student

from calibration.cleaning.likeness import COLUMNS, BssidSimilarity
from calibration.survey.ap_file import ApFile
from calibration.survey.model import Survey
from edge.evidence.observed import bands
from edge.scan import RANGE, ap_key, is_address


class _Thresholds(NamedTuple):
    """How alike two BSSIDs' levels must be to count as one AP."""

    min_correlation: float
    max_pattern_db: float
    min_spots: int


_DECLARED = _Thresholds(0.5, 12.0, 5)
_RELATED_ON_TWO_BANDS = _Thresholds(0.5, 5.5, 5)  # walls weaken the bands differently
_RELATED_ON_ONE_CHANNEL = _Thresholds(-1.0, 3.5, 3)
_RELATED = _Thresholds(0.7, 3.5, 8)
_NO_ADDRESS = _Thresholds(0.75, 2.0, 25)
_UNRELATED_ADDRESSES = _Thresholds(0.9, 1.5, 25)
# Makers number an AP's addresses in several ways. Two BSSIDs may be one AP's if, under one of these
# masks, they differ by at most the matching step.
_ADDRESS_MASKS = np.array([0x00_FF_FF_FF_FF_FF, 0x00_FF_00_FF_FF_FF, 0x00_FF_FF_00_FF_FF])
_MAX_ADDRESS_STEPS = np.array([64, 4, 4])
_ONE_RADIO_DB, _MAX_OFFSET_DB = 4.0, 20.0
_NEARBY_DBM, _NEAR_PEAK_DB = -60.0, 10.0  # from afar, two APs side by side look like one
_SAME_SPOT_M, _SAME_RANGE_M = 0.5, 1.5
_MIN_PAIRS, _PAIRING_P_VALUE = 3, 0.001  # a scheme for numbering bands needs this much support
_MAX_MISFIT = 3.0
_BAND_IN_NAME = r"[-_ ]?(2[._]?4|5|6)[-_ ]?g(hz)?$"


def physical_aps(
    survey: Survey, addresses: list[str | None], freq_mhz: np.ndarray, ap_file: ApFile
) -> list[int]:
    """Returns, for each BSSID, the index of the first BSSID of its physical AP."""
    likeness = BssidSimilarity(survey)
    xy_m = np.array([ap_file.position_m(name) for name in survey.aps]).reshape(-1, 2)
    masked = np.array([[int((a or "0").replace(":", ""), 16)] for a in addresses]) & _ADDRESS_MASKS
    no_address = np.array([address is None for address in addresses])
    number = _name_numbers(survey.aps)
    stem = pd.factorize(pd.Index([re.sub(_BAND_IN_NAME, "", ap_key(n)) for n in survey.aps]))[0]
    partner = _band_partners(number, likeness)

    def declared(one: np.ndarray | int, other: np.ndarray) -> np.ndarray:
        same_spot = np.hypot(*(xy_m[one] - xy_m[other]).T) <= _SAME_SPOT_M
        paired = same_spot | (stem[one] == stem[other]) | (partner[one] == other)
        # One position may hold an AP on each floor.
        return paired & (likeness.peak_floor[one] == likeness.peak_floor[other])

    def related(one: np.ndarray | int, other: np.ndarray) -> np.ndarray:
        close = abs(masked[one] - masked[other]) <= _MAX_ADDRESS_STEPS
        # A middle octet may number the APs instead, so the masks that hide one need known channels.
        in_block = close[:, 0] | (close.any(axis=1) & np.isfinite(freq_mhz[one] + freq_mhz[other]))
        in_block &= ~no_address[one] & ~no_address[other]
        return in_block | (abs(number[one] - number[other]) == 1)

    rows = []
    for ap in range(len(survey.aps)):
        earlier = np.arange(ap)
        candidate = declared(ap, earlier)
        if partner[ap] < 0:
            candidate |= related(ap, earlier) & (partner[:ap] < 0)
        if partner[ap] < 0 and likeness.peak_dbm[ap] > _NEARBY_DBM:
            nearby = likeness.loud_beside(ap, _NEAR_PEAK_DB) & (likeness.peak_dbm > _NEARBY_DBM)
            candidate |= (nearby & (partner < 0))[:ap]
        rows.append(likeness.compare(ap, earlier[candidate]))
    pairs = pd.DataFrame(np.vstack(rows), columns=COLUMNS).astype({"one": int, "other": int})
    one, other = pairs["one"].to_numpy(), pairs["other"].to_numpy()
    misfit = _misfits(pairs, declared(one, other), related(one, other), no_address, freq_mhz)
    ranging = np.isin(np.arange(len(xy_m)), survey.readings["ap"][survey.readings[RANGE].notna()])
    for at in np.flatnonzero(ranging[one] & ranging[other] & (misfit <= 1)):
        if likeness.range_scatter_m(one[at], other[at]) > _SAME_RANGE_M:
            misfit[at] = _MAX_MISFIT
    return _join(one, other, misfit, xy_m)


def _name_numbers(names: tuple[str, ...]) -> np.ndarray:
    """Returns the number that ends each name, or NaN. Different prefixes are set far apart."""
    numbers, words = np.full(len(names), np.nan), dict[str, int]()
    for ap, name in enumerate(names):
        if not is_address(name) and (match := re.fullmatch(r"(.*?)([0-9]{1,6})", name)):
            numbers[ap] = int(match[2]) + 1e7 * words.setdefault(match[1], len(words))
    return numbers


def _band_partners(name_numbers: np.ndarray, likeness: BssidSimilarity) -> np.ndarray:
    """Returns each BSSID's other band, or -1, if a table numbers its APs' bands by one scheme.

    The schemes pair 1 with 2 and 3 with 4; or 2 with 3 and 4 with 5; or the first half of the list
    with the second. A scheme is accepted if its pairs are alike, and have a consistent offset.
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
    accepted = []
    for at, (scheme, table) in enumerate(zip(schemes, tables, strict=True)):
        alike = table[table["correlation"] >= _DECLARED.min_correlation]
        if len(alike) < max(_MIN_PAIRS, 0.7 * len(scheme)):
            continue
        offset_db = alike["offset_db"].mean()
        score = abs(offset_db) / max(float(np.std(alike["offset_db"], ddof=1)), 0.5)
        # APs numbered along a corridor may each be fainter than the last. Then both of the first
        # two schemes show the same offset, and neighbours are more alike than the third's pairs.
        if at < 2:
            by_chance = tables[1 - at]["offset_db"].median() / (offset_db or np.inf) > 0.5
        else:
            by_chance = tables[0]["pattern_db"].median() <= table["pattern_db"].median()
        p_value = student.sf(score * np.sqrt(len(alike)), len(alike) - 1)
        if p_value < _PAIRING_P_VALUE and not by_chance:
            accepted.append((score, at))
    if accepted:
        _, best = max(accepted)
        one, other = tables[best][["one", "other"]].to_numpy(int).T
        partner[one], partner[other] = other, one
    return partner


def _misfits(
    pairs: pd.DataFrame,
    declared: np.ndarray,
    related: np.ndarray,
    no_address: np.ndarray,
    freq_mhz: np.ndarray,
) -> np.ndarray:
    """Returns each pair's `pattern_db` over its threshold. Up to 1, the pair may be one AP."""
    one_mhz, other_mhz = freq_mhz[pairs["one"]], freq_mhz[pairs["other"]]
    ends = pairs[["one", "other"]].to_numpy()
    lacks_address = no_address[ends].any(axis=1)
    # If channels are unknown but a site's addresses come in twos, each two are an AP's bands.
    relatives = np.bincount(ends[related].ravel(), minlength=len(no_address))
    in_twos = related & (relatives[ends] == 1).all(axis=1) & ~lacks_address
    in_twos &= in_twos.sum() >= _MIN_PAIRS
    has_channels = np.isfinite(one_mhz + other_mhz)
    two_bands = np.where(has_channels, bands(one_mhz) != bands(other_mhz), in_twos)
    one_radio = np.hypot(pairs["offset_db"], pairs["scatter_db"]).to_numpy() <= _ONE_RADIO_DB
    one_radio &= one_mhz == other_mhz
    cases = {  # the first that applies is used
        _DECLARED: declared,
        _RELATED_ON_TWO_BANDS: related & two_bands,
        _RELATED_ON_ONE_CHANNEL: related & one_radio,
        _RELATED: related,
        _NO_ADDRESS: lacks_address,
        _UNRELATED_ADDRESSES: np.ones(len(pairs), bool),
    }
    case = np.argmax(list(cases.values()), axis=0)
    min_correlation, max_pattern_db, min_spots = np.array(list(cases))[case].T
    # An AP that was only heard from afar has too even a level to correlate.
    min_correlation[declared & (pairs["pattern_db"] <= _RELATED.max_pattern_db)] = -1
    misfit = np.minimum(pairs["pattern_db"].to_numpy() / max_pattern_db, _MAX_MISFIT)
    passes = (pairs["correlation"] >= min_correlation) & (pairs["spots"] >= min_spots)
    passes &= pairs["offset_db"].abs() <= _MAX_OFFSET_DB
    return np.where(passes, misfit, np.maximum(misfit, np.nextafter(1, 2)))


def _join(one: np.ndarray, other: np.ndarray, misfit: np.ndarray, xy_m: np.ndarray) -> list[int]:
    """Clusters by average linkage, best pair first, so that a chain of alike APs stays apart."""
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
