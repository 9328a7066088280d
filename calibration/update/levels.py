"""The table of what each surveyed place hears, with the changed APs put right."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from calibration.level_map.places import place_levels
from calibration.survey.fingerprints import Fingerprints, to_fingerprints
from calibration.survey.model import Survey, spots_m
from calibration.update.fields import fit_ap, readings
from calibration.update.spots import Spots
from edge.bundle.archive import Bundle
from edge.bundle.level_map import PLACES, PlaceLevels, sparse_rows, strengths
from edge.bundle.level_smoothing import spacing_m
from edge.constants import FAINT_DBM
from edge.health.expectation import UNHEARD_DBM, SiteMaps
from edge.scan import RANGE, RSS, ap_key
from edge.site import ap_index

_WIDTH_DEVIATIONS, _WIDTH_SPACINGS, _MIN_WIDTH_M = 0.3, 0.25, 0.5
_REACH = 6.0  # widths
_STAND_IN_WEIGHT = 0.03  # a place whose spots weigh less than this was not visited
_MIN_HEARD_SHARE = 0.03
_USUAL_VARIANCE_DB2 = 9.0
_BOTH = RANGE, RSS
_SCANS_DRAWN = 4  # at each place


class Mapper:
    """Maps the spots' APs at the survey's places.

    An AP that is missing from a place would push fixes away from it. So where the logs never went,
    the surveyed AP that is most like it stands in. Ranges locate an AP, and so do better.
    """

    def __init__(self, places: PlaceLevels, spots: Spots, maps: SiteMaps) -> None:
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
        xy_m = places.xy_m.tolist()
        at = [
            spots.visits[0]._replace(floor=f, xy_m=xy)
            for f, xy in zip(places.floor, xy_m, strict=True)
        ]
        self._surveyed = replace(spots, visits=at).expected(maps)

    def map(
        self, column: int, stand_in: int, gain_db: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Its heard share and its level at each place, and how much of it the logs cover."""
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
        return share, level_dbm, float(covered)


def with_labelled(bundle: Bundle, survey: Survey | None) -> PlaceLevels:
    """The bundle's places, and then those of a labelled survey, with the bundle's APs alone."""
    places = bundle.arrays(PLACES, PlaceLevels)
    if survey is None or not bundle.levels:
        return places
    numbers = ap_index(bundle.aps)
    number = np.array([numbers.get(ap_key(name), -1) for name in survey.aps])
    readings = survey.readings.assign(ap=number[survey.readings["ap"]])
    names = tuple(ap.name for ap in bundle.aps)
    survey = replace(
        survey, aps=names, readings=readings[readings["ap"] >= 0].reset_index(drop=True)
    )
    if survey.readings.empty:
        return places
    more = place_levels(
        to_fingerprints(survey).ahead(bundle.levels.lead_s), bundle.levels.bandwidth_m
    )
    more = more._replace(
        starts=more.starts[1:] + places.starts[-1],
        mean_dbm=more.mean_dbm - _offset_db(places, more),
    )
    return PlaceLevels(
        *(np.append(a, b, axis=0).astype(a.dtype) for a, b in zip(places, more, strict=True))
    )


def _offset_db(places: PlaceLevels, more: PlaceLevels) -> float:
    """By how much the second survey's device reads higher, at places that are close together."""
    tree = KDTree(spots_m(places.floor, places.xy_m))
    apart_m, nearest = tree.query(spots_m(more.floor, more.xy_m))
    near, levels = np.flatnonzero(apart_m <= max(spacing_m(places.floor, places.xy_m), 1.0)), []
    for table, rows in (places, nearest[near]), (more, near):
        row, entries = sparse_rows(table.starts, rows)
        usual = table.heard_share[entries] > 0.5
        levels.append(((row << 32 | table.aps[entries])[usual], table.mean_dbm[entries][usual]))
    _, old, new = np.intersect1d(levels[0][0], levels[1][0], return_indices=True)
    return float(np.median(levels[1][1][new] - levels[0][1][old])) if len(old) else 0.0


def changed_places(
    places: PlaceLevels,
    number: np.ndarray,
    gain_db: np.ndarray,
    mapped: dict[int, tuple[np.ndarray, np.ndarray]],
) -> PlaceLevels:
    """Each old AP gets its new `number`, or goes if that is -1. `mapped` is by new number."""
    place = np.repeat(np.arange(len(places.floor)), np.diff(places.starts))
    mean_dbm = places.mean_dbm + gain_db[places.aps]
    table = np.column_stack(
        [place, number[places.aps], places.heard_share, mean_dbm, places.variance_db2]
    )
    parts = [table[table[:, 1] >= 0]]
    for ap, (share, level_dbm) in mapped.items():
        at = np.flatnonzero(share)
        parts.append(
            np.column_stack(
                np.broadcast_arrays(at, ap, share[at], level_dbm[at], _USUAL_VARIANCE_DB2)
            )
        )
    table = np.vstack(parts)
    table = table[np.lexsort((table[:, 1], table[:, 0]))]
    starts = np.searchsorted(table[:, 0], np.arange(len(places.floor) + 1)).astype(np.int32)
    values = np.ascontiguousarray(table[:, 2:].T, np.float16)
    return PlaceLevels(*places[:3], starts, table[:, 1].astype(np.int32), *values)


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
