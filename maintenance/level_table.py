"""Edits a bundle's table of what each surveyed place hears, and makes the level map from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from calibration.level_map.fit import place_levels
from calibration.survey.fingerprints import Fingerprints, to_fingerprints
from calibration.survey.model import Survey, with_floor_axis_m
from edge.bundle.arrays import named_arrays
from edge.bundle.level_map import LEVEL_MAP, PLACES, PlaceLevels, sparse_rows
from edge.bundle.level_smoothing import not_missing, smooth_levels, spacing_m
from edge.places import group_places
from edge.site import AccessPoint, Floor, LevelMapSpec

GUESSED_VARIANCE_DB2 = 200.0  # for a level that nobody measured
_VALUES = ("heard_share", "mean_dbm", "variance_db2")
_SAME_GROUND_M, _SAME_PLACE_M = 3.0, 0.05
_SNAP_SPACINGS = 0.75
_MAX_SCANS = 12  # more at one place add little, since they share its error
# Nobody listened for a new AP at the old places, so it is guessed to be faint and rare at those
# within earshot. If it were absent there, hearing it would draw fixes away to the new ground.
_EARSHOT_M, _GUESSED_SHARE, _GUESSED_DBM = 40.0, 0.1, -80.0


class ApLevels(NamedTuple):
    """One AP's levels. Each array has one entry per surveyed place."""

    heard_share: np.ndarray
    mean_dbm: np.ndarray
    variance_db2: np.ndarray
    covered_share: float  # how much of its coverage the logs measured; loud places count more


def level_arrays(
    places: PlaceLevels, aps: Sequence[AccessPoint], retired: Collection[int], bandwidth_m: float
) -> dict[str, np.ndarray]:
    """Returns the table and its smoothed level map, keyed by their names in a bundle."""
    level_map = smooth_levels(places, np.array([ap.physical_ap for ap in aps]), bandwidth_m)
    return named_arrays(PLACES, places) | named_arrays(LEVEL_MAP, not_missing(level_map, retired))


def with_changed_aps(
    places: PlaceLevels, gain_db: np.ndarray, mapped: Mapping[int, ApLevels]
) -> PlaceLevels:
    """Adds each AP's gain to its levels, and gives the `mapped` APs new levels altogether."""
    entries = _entries(places)
    entries["mean_dbm"] += gain_db[places.aps]
    parts = [entries[~np.isin(places.aps, list(mapped))]]
    for ap, levels in mapped.items():
        place = np.flatnonzero(levels.heard_share)
        values = {name: getattr(levels, name)[place] for name in _VALUES}
        parts.append(pd.DataFrame({"place": place, "ap": ap, **values}))
    return _table(places.floor, places.xy_m, places.scans, pd.concat(parts))


def with_floor_numbers(places: PlaceLevels, number: np.ndarray) -> PlaceLevels:
    """Gives each floor its new `number`, and drops the floors whose number is -1."""
    floor, entries = number[places.floor], _entries(places)
    kept, place = floor >= 0, entries["place"].to_numpy()
    entries = entries.assign(place=(kept.cumsum() - 1)[place])[kept[place]]
    return _table(floor[kept], places.xy_m[kept], places.scans[kept], entries)


def with_survey(
    old: PlaceLevels, survey: Survey, known_aps: int, spec: LevelMapSpec
) -> PlaceLevels:
    """Adds a survey's places to the table. The APs numbered from `known_aps` on are new."""
    new = place_levels(_snapped(to_fingerprints(survey).ahead(spec.lead_s), old), spec.bandwidth_m)
    at_old, at_new = [_entries(old)], _entries(new)
    if len(old.floor):
        at_old += _guessed_new_aps(old, new, known_aps, survey.floors)
        at_new = pd.concat([at_new, _copied_unheard_aps(old, new)])
    at_new["place"] += len(old.floor)
    floor, scans = np.append(old.floor, new.floor), np.append(old.scans, new.scans)
    xy_m = np.vstack([old.xy_m, new.xy_m])
    return _merged(_table(floor, xy_m, scans, pd.concat([*at_old, at_new])))


def _entries(places: PlaceLevels) -> pd.DataFrame:
    """Unpacks the sparse table into one row for each place and AP."""
    place = np.repeat(np.arange(len(places.floor)), np.diff(places.starts))
    values = {name: getattr(places, name).astype(float) for name in _VALUES}
    return pd.DataFrame({"place": place, "ap": places.aps, **values})


def _table(
    floor: np.ndarray, xy_m: np.ndarray, scans: np.ndarray, entries: pd.DataFrame
) -> PlaceLevels:
    """Packs rows like those of `_entries` into the form that a bundle stores."""
    entries = entries.sort_values(["place", "ap"])
    starts = np.searchsorted(entries["place"], np.arange(len(floor) + 1)).astype(np.int32)
    aps = entries["ap"].to_numpy(np.int32)
    values = (entries[name].to_numpy(np.float16) for name in _VALUES)
    return PlaceLevels(floor.astype(np.int32), xy_m, scans.astype(np.int32), starts, aps, *values)


def _nearest(
    places: PlaceLevels, points: PlaceLevels | Fingerprints
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each point's distance to the nearest place on its floor, and that place."""
    return KDTree(with_floor_axis_m(places.floor, places.xy_m)).query(
        with_floor_axis_m(points.floor, points.xy_m)
    )


def _snapped(prints: Fingerprints, old: PlaceLevels) -> Fingerprints:
    """Moves a walk's scans onto the old places that they pass, or they would outnumber those."""
    if not len(old.floor):
        return prints
    apart_m, nearest = _nearest(old, prints)
    passes = prints.moving & (apart_m <= _SNAP_SPACINGS * spacing_m(old.floor, old.xy_m))
    return replace(prints, xy_m=np.where(passes[:, None], old.xy_m[nearest], prints.xy_m))


def _merged(places: PlaceLevels) -> PlaceLevels:
    """Merges the places that share a position, weighing each by its scans up to a limit."""
    number = group_places(places.floor, places.xy_m, _SAME_PLACE_M)
    entries, scans = _entries(places), np.minimum(places.scans, _MAX_SCANS)
    place, ap_count = entries["place"].to_numpy(), places.aps.max() + 1
    pairs, pair = np.unique(number[place] * ap_count + places.aps, return_inverse=True)
    weight = scans[place] * entries["heard_share"]
    heard = np.bincount(pair, weight)
    mean_dbm = np.bincount(pair, weight * entries["mean_dbm"]) / heard
    squares_db2 = np.bincount(pair, weight * (entries["mean_dbm"] ** 2 + entries["variance_db2"]))
    place, ap = np.divmod(pairs, ap_count)
    merged = pd.DataFrame({"place": place, "ap": ap}).assign(
        heard_share=heard / np.bincount(number, scans)[place],
        mean_dbm=mean_dbm,
        variance_db2=np.maximum(squares_db2 / heard - mean_dbm**2, 0),
    )
    _, first = np.unique(number, return_index=True)
    totals = np.bincount(number, places.scans)
    return _table(places.floor[first], places.xy_m[first], totals, merged)


def _copied_unheard_aps(old: PlaceLevels, new: PlaceLevels) -> pd.DataFrame:
    """The new survey's radio may lack a band, so APs that it never heard keep their old levels."""
    apart_m, nearest = _nearest(old, new)
    on_old_ground = np.flatnonzero(apart_m <= _SAME_GROUND_M)
    row, at = sparse_rows(old.starts, nearest[on_old_ground])
    entries = _entries(old).iloc[at].assign(place=on_old_ground[row])
    return entries[~np.isin(old.aps[at], new.aps)]


def _guessed_new_aps(
    old: PlaceLevels, new: PlaceLevels, known_aps: int, floors: Sequence[Floor]
) -> list[pd.DataFrame]:
    """Returns entries for each new AP, at the old places that the new survey did not visit."""
    apart_m, _ = _nearest(new, old)
    _, building = np.unique([floor.building or "" for floor in floors], return_inverse=True)
    guess = dict(zip(_VALUES, (_GUESSED_SHARE, _GUESSED_DBM, GUESSED_VARIANCE_DB2), strict=True))
    place, parts = _entries(new)["place"].to_numpy(), []
    for ap in np.unique(new.aps[new.aps >= known_aps]):
        loudest = place[new.aps == ap][new.mean_dbm[new.aps == ap].argmax()]
        floor = new.floor[loudest]
        near = (np.abs(old.floor - floor) <= 1) & (building[old.floor] == building[floor])
        near &= np.linalg.norm(old.xy_m - new.xy_m[loudest], axis=1) <= _EARSHOT_M
        unvisited = np.flatnonzero(near & (apart_m > _SAME_GROUND_M))
        parts.append(pd.DataFrame({"place": unvisited, "ap": ap, **guess}))
    return parts
