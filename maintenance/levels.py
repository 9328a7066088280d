"""The table of what each surveyed place hears, with the changed APs put right."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from calibration.survey.fingerprints import Fingerprints
from calibration.survey.model import spots_m
from edge.bundle.arrays import named_arrays
from edge.bundle.level_map import LEVEL_MAP, PLACES, PlaceLevels, sparse_rows, strengths
from edge.bundle.level_smoothing import not_missing, smooth_levels, spacing_m
from edge.constants import FAINT_DBM
from edge.evidence.expected import UNHEARD_DBM, RadioMaps
from edge.scan import RANGE, RSS
from edge.site import AccessPoint
from maintenance.fields import fit_ap, readings
from maintenance.spots import Spots

_WIDTH_DEVIATIONS, _WIDTH_SPACINGS, _MIN_WIDTH_M = 0.3, 0.25, 0.5
_REACH = 6.0  # widths
_STAND_IN_WEIGHT = 0.03  # a place whose spots weigh less than this was not visited
_MIN_HEARD_SHARE = 0.03
_USUAL_VARIANCE_DB2, GUESSED_VARIANCE_DB2 = 9.0, 200.0
_LEVEL = 3  # its column among the entries
_BOTH = RANGE, RSS
_SCANS_DRAWN = 4  # at each place


class Mapped(NamedTuple):
    """One AP, at each of the survey's places."""

    heard_share: np.ndarray
    level_dbm: np.ndarray
    variance_db2: np.ndarray


class Mapper:
    """Maps the spots' APs at the survey's places.

    An AP that is missing from a place would push fixes away from it. So where the logs never went,
    the surveyed AP that is most like it stands in, vaguely. Ranges locate an AP, and so do better.
    """

    def __init__(self, places: PlaceLevels, spots: Spots, maps: RadioMaps) -> None:
        self._places, self._spots = places, spots
        width_m = max(
            _WIDTH_DEVIATIONS * spots.deviation_m,
            _WIDTH_SPACINGS * spacing_m(places.floor, places.xy_m),
            _MIN_WIDTH_M,
        )
        ours, theirs = (KDTree(spots_m(one.floor, one.xy_m)) for one in (places, spots))
        near = ours.sparse_distance_matrix(theirs, _REACH * width_m, output_type="ndarray")
        weights = np.exp(-near["v"] / width_m) * spots.weight[near["j"]]
        self._kernel = sparse.csr_array((weights, (near["i"], near["j"])), (ours.n, theirs.n))
        self._surveyed = maps.at_each(places.floor, places.xy_m)

    def map(self, column: int, stand_in: int, gain_db: float) -> tuple[Mapped, float]:
        """Also gives the share of the AP that the logs cover."""
        spots, surveyed = self._spots, self._surveyed
        listened, heard = self._kernel @ spots.listened[:, column], spots.heard_share[:, column]
        usual, usual_dbm = (
            surveyed.heard_share[:, stand_in].copy(),
            surveyed.rss_dbm[:, stand_in] + gain_db,
        )
        known = listened > _STAND_IN_WEIGHT
        for floor in np.unique(spots.floor[~np.isnan(spots.range_m[:, column])]):
            own = self._places.floor == floor
            fitted = fit_ap(*readings(spots, column, floor, _BOTH), _BOTH, self._places.xy_m[own])
            if fitted:
                usual_dbm[own], known[own] = fitted.mean[1], True
                usual[own] = np.median(heard[heard > 0]) * (fitted.mean[1] > FAINT_DBM)
        prior = _STAND_IN_WEIGHT * usual
        count = self._kernel @ heard + prior
        total_dbm = self._kernel @ (heard * spots.rss_dbm[:, column])
        total_dbm += prior * usual_dbm
        share = count / (listened + _STAND_IN_WEIGHT)
        share[share < _MIN_HEARD_SHARE] = 0
        level_dbm = np.where(share > 0, total_dbm / (count + 1e-12), UNHEARD_DBM)
        strength = share * strengths(level_dbm)
        covered = strength[known].sum() / (strength.sum() + 1e-12)
        variance_db2 = np.where(known, _USUAL_VARIANCE_DB2, GUESSED_VARIANCE_DB2)
        return Mapped(share, level_dbm, variance_db2), float(covered)


def changed_places(
    places: PlaceLevels, gain_db: np.ndarray, mapped: Mapping[int, Mapped]
) -> PlaceLevels:
    """`gain_db` is by AP. Those that are `mapped` lose what the survey heard of them."""
    entries = to_entries(places)
    entries[:, _LEVEL] += gain_db[places.aps]
    parts = [entries[~np.isin(places.aps, list(mapped))]]
    for ap, one in mapped.items():
        at = np.flatnonzero(one.heard_share)
        columns = np.broadcast_arrays(at, ap, *(values[at] for values in one))
        parts.append(np.column_stack(columns))
    return from_entries(*places[:3], np.vstack(parts))


def to_entries(places: PlaceLevels) -> np.ndarray:
    """A row for each: its place, AP, heard share, level and variance."""
    place = np.repeat(np.arange(len(places.floor)), np.diff(places.starts))
    return np.column_stack([place, *places[4:]]).astype(float)


def from_entries(
    floor: np.ndarray, xy_m: np.ndarray, scans: np.ndarray, entries: np.ndarray
) -> PlaceLevels:
    entries = entries[np.lexsort((entries[:, 1], entries[:, 0]))]
    starts = np.searchsorted(entries[:, 0], np.arange(len(floor) + 1)).astype(np.int32)
    values = np.ascontiguousarray(entries[:, 2:].T, np.float16)
    floor, scans, aps = (one.astype(np.int32) for one in (floor, scans, entries[:, 1]))
    return PlaceLevels(floor, xy_m, scans, starts, aps, *values)


def level_arrays(
    places: PlaceLevels, aps: Sequence[AccessPoint], retired: Collection[int], bandwidth_m: float
) -> dict[str, np.ndarray]:
    level_map = smooth_levels(places, np.array([ap.physical_ap for ap in aps]), bandwidth_m)
    return named_arrays(PLACES, places) | named_arrays(LEVEL_MAP, not_missing(level_map, retired))


def drawn_fingerprints(places: PlaceLevels, aps: int, rng: np.random.Generator) -> Fingerprints:
    """Scans such as each place heard. They stand in for the survey, which a bundle lacks."""
    place = np.repeat(np.arange(len(places.floor)), np.minimum(places.scans, _SCANS_DRAWN))
    row, entries = sparse_rows(places.starts, place)
    heard = rng.random(len(row)) < places.heard_share[entries]
    row, entries = row[heard], entries[heard]
    rss_dbm = rng.normal(places.mean_dbm[entries], np.sqrt(places.variance_db2[entries]))
    levels = sparse.csr_array((rss_dbm, (row, places.aps[entries])), (len(place), aps))
    floor, still = places.floor[place].astype(int), np.zeros((len(place), 2))
    prints = Fingerprints(levels, floor, places.xy_m[place], still, still[:, 0], place, place)
    return prints.select(np.diff(levels.indptr) > 0)
