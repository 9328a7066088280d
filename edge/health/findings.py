"""Which APs have vanished, moved or appeared. Every test counts places, not scans."""

import collections
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from edge.bundle.archive import Bundle
from edge.health.expectation import UNHEARD_DBM, SiteMaps
from edge.health.runs import Run
from edge.health.visits import Visit, Visits, band, group_places
from edge.scan import ap_key

MIN_PLACES = 3  # with fewer, a shelf or a parked van explains anything

_MAX_SCANS = 12  # at one place; more share its shadows
_SHADOW_CHANCE = 0.15  # that a sound AP is not heard at all at a place
_VANISHED_EVIDENCE = 3.3  # minus the log chance of so much silence
_VANISHED_SHARE = 0.05  # of what should have been heard
_LEVEL_BIN_DB = 4.0

# A reading is far off beyond these, and beyond so many times the other APs' usual error.
_FAR_DB, _FAR_M, _FAR_TIMES = 10.0, 2.0, 3.0
_FAINT_DBM = -85.0  # below it levels are cut off by the receiver
_MOVED_SHARE = 0.35  # of the places that could tell
_MOVED_LEVEL_PLACES = 4  # levels are noisier than ranges

_NEW_SPELLS = 3
_NEW_HEARD_SHARE = 0.5  # of the spells at the places where it is loudest
_CARRIED_DBM, _CARRIED_SPREAD_DB = -55.0, 4.0
_UNWANTED = ("excluded", "travelled with the surveyor")  # of the reasons why `train` drops an AP


class Finding(NamedTuple):
    name: str
    ap: Optional[int]  # into the bundle's APs; None for a new one
    places: int  # that bear it out
    floor: int  # of the spot where it is or was loudest, among those visited
    x_m: float
    y_m: float
    error_db: Optional[float] = None  # typical of those places, if a moved AP's levels show it
    error_m: Optional[float] = None  # or its ranges


class Findings(NamedTuple):
    vanished: List[Finding]
    moved: List[Finding]
    new: List[Finding]
    expected: np.ndarray  # [bundle's AP], at how many places a scan should have heard it
    judged: np.ndarray  # [bundle's AP], true if enough of those were visited to miss it


class _Table(NamedTuple):
    """Each array is [place, bundle's AP]."""

    scans: np.ndarray  # that could have heard it
    heard: np.ndarray  # a share of those
    expected: np.ndarray  # likewise
    expected_dbm: np.ndarray
    error_db: np.ndarray  # beyond what all APs share; NaN where it cannot be told
    error_m: np.ndarray


def find_changes(bundle: Bundle, runs: Iterable[Run]) -> Findings:
    visits = Visits(bundle, runs)
    return judge(bundle, SiteMaps(bundle), visits.names, group_places(visits.all))


def judge(
    bundle: Bundle, maps: SiteMaps, names: Sequence[str], places: Sequence[Sequence[Visit]]
) -> Findings:
    """`names` are those that the visits' APs index."""
    aps = len(bundle.aps)
    if not places:
        return Findings([], [], [], np.zeros(aps), np.zeros(aps, bool))
    bands = np.array([-1 if not ap.freq_mhz else band(ap.freq_mhz) for ap in bundle.aps])
    table = _Table(*np.stack([_compare(place, maps, bands) for place in places], axis=1))

    def finding(ap: int, count: int) -> Finding:
        loudness = table.expected[:, ap] * (table.expected_dbm[:, ap] - 2 * UNHEARD_DBM)
        return Finding(names[ap], ap, count, *spot(places[int(loudness.argmax())]))

    expected = table.expected * _sensitivity(table)
    chance = 1 - (1 - expected.clip(0, 1)) ** np.minimum(table.scans, _MAX_SCANS)
    evidence = -np.log1p(-(1 - _SHADOW_CHANCE) * chance).sum(axis=0)
    judged = (evidence >= _VANISHED_EVIDENCE) & (np.count_nonzero(chance, axis=0) >= MIN_PLACES)
    total = expected.sum(axis=0)
    gone = judged & (table.heard.sum(axis=0) <= _VANISHED_SHARE * total)
    vanished = [
        finding(ap, round(float(chance[:, ap].sum()))) for ap in np.flatnonzero(gone).tolist()
    ]
    by_level = _far_off(table.error_db, _FAR_DB, _MOVED_LEVEL_PLACES)
    by_range = _far_off(table.error_m, _FAR_M, MIN_PLACES)
    moved = []
    for ap in sorted({*by_level, *by_range} - set(np.flatnonzero(gone).tolist())):
        (levels, error_db), (ranges, error_m) = (
            by.get(ap, (0, None)) for by in (by_level, by_range)
        )
        moved.append(finding(ap, max(levels, ranges))._replace(error_db=error_db, error_m=error_m))
    dropped = bundle.manifest["provenance"].get("dropped_aps", {})
    unwanted = {ap_key(name) for reason in _UNWANTED for name in dropped.get(reason, [])}
    new = [one for one in _new(names, aps, places) if ap_key(one.name) not in unwanted]
    return Findings(vanished, moved, new, total, judged)


def spot(place: Sequence[Visit]) -> Tuple[int, float, float]:
    """Its floor, x and y, which are those of its busiest spot."""
    assert place[0].floor is not None
    return (place[0].floor, *place[0].xy_m)


def _compare(place: Sequence[Visit], maps: SiteMaps, bands: np.ndarray) -> np.ndarray:
    """One row of each of `_Table`'s arrays."""
    count = len(bands)
    scans, heard, share, level_dbm = np.zeros((4, count))
    errors, weights = np.zeros((2, 2, count))
    for visit in place:
        expected, known = maps.at(visit), visit.aps < count
        aps = visit.aps[known]
        # A radio with one band says nothing of the APs in the other.
        listened = np.isin(bands, [-1, *visit.bands]) | (not visit.bands)
        could = visit.sweeps * listened.astype(float)
        could[aps] += visit.asked[known]
        scans += could
        heard[aps] += visit.heard[known]
        share += could * expected.heard_share
        level_dbm += could * expected.rss_dbm
        if visit.sure:
            rss_dbm, mapped_dbm = visit.rss_dbm[known], expected.rss_dbm[aps]
            usual = (expected.heard_share[aps] > 0.5) & ~np.isnan(rss_dbm)
            rss_dbm = rss_dbm - _shared(rss_dbm[usual] - mapped_dbm[usual])
            error_db = np.maximum(rss_dbm, _FAINT_DBM) - np.maximum(mapped_dbm, _FAINT_DBM)
            error_db[np.fmax(rss_dbm, mapped_dbm) < _FAINT_DBM + _FAR_DB] = np.nan
            error_m = visit.range_m[known] - expected.range_m[aps]
            error_m -= _shared(error_m[~np.isnan(error_m)])
            for row, error in enumerate([error_db, error_m]):
                weight = visit.heard[known] * ~np.isnan(error)
                errors[row, aps] += weight * np.nan_to_num(error)
                weights[row, aps] += weight
    some = np.maximum(scans, 1)
    errors /= np.where(weights, weights, np.nan)
    return np.array([scans, heard / some, share / some, level_dbm / some, *errors], np.float32)


def _shared(errors: np.ndarray) -> float:
    """The device's offset. Among a few APs, one that has moved would pass for it."""
    return float(np.median(errors)) if len(errors) >= MIN_PLACES else 0.0


def _sensitivity(table: _Table) -> np.ndarray:
    """[place, AP]: how often this radio hears APs of that level, against the survey's radio."""
    alive = table.heard.any(axis=0)
    bins = (-table.expected_dbm / _LEVEL_BIN_DB).astype(int)
    heard, expected = (
        np.bincount(bins[:, alive].ravel(), values[:, alive].ravel(), bins.max() + 1)
        for values in (np.minimum(table.heard, 2 * table.expected), table.expected)
    )
    # A fainter AP is never the easier one to hear, even where no living one shows it.
    return np.minimum.accumulate(np.minimum((heard + 1) / (expected + 1), 1))[bins]


def _far_off(errors: np.ndarray, far: float, places: int) -> Dict[int, Tuple[int, Optional[float]]]:
    """For each AP whose readings are far off at many places: how many, and how far."""
    told = ~np.isnan(errors)
    if not told.any():
        return {}
    sizes = np.abs(np.nan_to_num(errors))
    # Where a fix is wrong, most APs seem off.
    usual = np.array([np.median(row[has]) if has.any() else 0 for row, has in zip(sizes, told)])
    off = sizes > np.maximum(far, _FAR_TIMES * np.maximum(usual, np.median(sizes[told])))[:, None]
    counts = off.sum(axis=0)
    moved = counts >= np.maximum(_MOVED_SHARE * told.sum(axis=0), places)
    return {
        ap: (int(counts[ap]), float(np.median(sizes[off[:, ap], ap])))
        for ap in np.flatnonzero(moved).tolist()
    }


def _new(names: Sequence[str], known: int, places: Sequence[Sequence[Visit]]) -> List[Finding]:
    """A passing hotspot is not there the next time, and a carried one is equally loud all over."""
    spells: Dict[int, Dict[int, Dict[int, float]]] = collections.defaultdict(dict)  # AP, place
    for at, place in enumerate(places):
        for visit in place:
            unknown = (visit.aps >= known) & (visit.heard > 0)
            levels_dbm = np.fmax(visit.rss_dbm[unknown], UNHEARD_DBM)
            for ap, rss_dbm in zip(visit.aps[unknown].tolist(), levels_dbm.tolist()):
                spells[ap].setdefault(at, {})[visit.spell] = rss_dbm
    stays = [len({visit.spell for visit in place}) for place in places]
    found = []
    for ap, heard in sorted(spells.items()):
        level_dbm = {at: float(np.mean(list(own.values()))) for at, own in heard.items()}
        loudest = sorted(heard, key=level_dbm.__getitem__, reverse=True)[: 2 * MIN_PLACES]
        share = sum(len(heard[at]) for at in loudest) / sum(stays[at] for at in loudest)
        low_dbm, usual_dbm, high_dbm = np.percentile(list(level_dbm.values()), [25, 50, 75])
        carried = usual_dbm > _CARRIED_DBM and high_dbm - low_dbm < _CARRIED_SPREAD_DB
        lasting = len({spell for own in heard.values() for spell in own}) >= _NEW_SPELLS
        if len(heard) >= MIN_PLACES and lasting and share >= _NEW_HEARD_SHARE and not carried:
            found.append(Finding(names[ap], None, len(heard), *spot(places[loudest[0]])))
    return found
