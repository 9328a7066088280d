"""The table of levels and the HeteroGNN's cells, on a site that has gained or lost ground."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from calibration.level_map.places import place_levels
from calibration.survey.fingerprints import Fingerprints, to_fingerprints
from calibration.survey.model import Survey, spots_m
from edge.bundle.level_map import PlaceLevels, sparse_rows
from edge.bundle.level_smoothing import spacing_m
from edge.places import group_places
from edge.site import Floor, HeteroGnnSpec, LevelMapSpec
from maintenance.levels import GUESSED_VARIANCE_DB2, from_entries, to_entries

_SAME_GROUND_M, _SAME_PLACE_M = 3.0, 0.05
_PASSING_SPACINGS = 0.75
_MAX_SCANS = 12  # more at one place add little, since they share its error
# A new AP is taken to be faint and rare at the old places within earshot, where nobody listened
# for it. If it were absent there, hearing it would draw fixes away to the new ground.
_EARSHOT_M, _GUESSED_SHARE, _GUESSED_DBM = 40.0, 0.1, -80.0
_CELL_REACH = 1.5  # cells; a place that is farther from all of them needs another
_CELL_RADIUS = 0.9  # of their spacing


def renumbered_places(places: PlaceLevels, number: np.ndarray) -> PlaceLevels:
    """Each floor gets its new `number`, or goes if that is -1."""
    floor, entries = number[places.floor], to_entries(places)
    kept, place = floor >= 0, entries[:, 0].astype(int)
    entries[:, 0] = (kept.cumsum() - 1)[place]
    return from_entries(floor[kept], places.xy_m[kept], places.scans[kept], entries[kept[place]])


def joined_places(
    old: PlaceLevels, survey: Survey, known_aps: int, spec: LevelMapSpec
) -> PlaceLevels:
    """The old places and the survey's. APs from `known_aps` on are new."""
    new = place_levels(_snapped(to_fingerprints(survey).ahead(spec.lead_s), old), spec.bandwidth_m)
    parts = [to_entries(old), to_entries(new)]
    if len(old.floor):
        old_m, new_m = (spots_m(one.floor, one.xy_m) for one in (old, new))
        apart_m, nearest = KDTree(old_m).query(new_m)
        parts[1] = np.vstack([parts[1], _unheard(old, new, nearest, apart_m <= _SAME_GROUND_M)])
        unvisited = KDTree(new_m).query(old_m)[0] > _SAME_GROUND_M
        parts.append(_guessed(old, new, unvisited, known_aps, survey.floors))
    parts[1][:, 0] += len(old.floor)
    floor, xy_m, scans = (np.concatenate(pair) for pair in zip(old[:3], new[:3], strict=True))
    return _merged(from_entries(floor, xy_m, scans, np.vstack(parts)))


def _snapped(prints: Fingerprints, old: PlaceLevels) -> Fingerprints:
    """A walk's scans join the old places that they pass, or their number would outweigh those."""
    if not len(old.floor):
        return prints
    apart_m, nearest = KDTree(spots_m(old.floor, old.xy_m)).query(
        spots_m(prints.floor, prints.xy_m)
    )
    passes = prints.moving & (apart_m <= _PASSING_SPACINGS * spacing_m(old.floor, old.xy_m))
    return replace(prints, xy_m=np.where(passes[:, None], old.xy_m[nearest], prints.xy_m))


def _merged(places: PlaceLevels) -> PlaceLevels:
    """Those at one position become one. Each survey of it counts by its scans, up to a limit."""
    number = group_places(places.floor, places.xy_m, _SAME_PLACE_M)
    first, scans = np.unique(number, return_index=True)[1], np.minimum(places.scans, _MAX_SCANS)
    place, ap, share, level_dbm, variance_db2 = to_entries(places).T
    place, aps = place.astype(int), places.aps.max() + 1
    pairs, pair = np.unique(number[place] * aps + ap.astype(int), return_inverse=True)
    heard, total_dbm, squares_db2 = (
        np.bincount(pair, scans[place] * share * values)
        for values in (1, level_dbm, level_dbm**2 + variance_db2)
    )
    place, ap = np.divmod(pairs, aps)
    mean_dbm, share = total_dbm / heard, heard / np.bincount(number, scans)[place]
    entries = place, ap, share, mean_dbm, np.maximum(squares_db2 / heard - mean_dbm**2, 0)
    totals = np.bincount(number, places.scans)
    return from_entries(places.floor[first], places.xy_m[first], totals, np.column_stack(entries))


def _unheard(
    old: PlaceLevels, new: PlaceLevels, nearest: np.ndarray, near: np.ndarray
) -> np.ndarray:
    """An AP that the survey's radio never heard stays as it was at the nearest old place."""
    row, at = sparse_rows(old.starts, nearest[near])
    entries = np.column_stack([np.flatnonzero(near)[row], to_entries(old)[at, 1:]])
    return entries[~np.isin(old.aps[at], new.aps)]


def _guessed(
    old: PlaceLevels,
    new: PlaceLevels,
    unvisited: np.ndarray,
    known_aps: int,
    floors: Sequence[Floor],
) -> np.ndarray:
    building = np.unique([floor.building or "" for floor in floors], return_inverse=True)[1]
    entries, parts = to_entries(new), [np.zeros((0, 5))]
    for ap in np.unique(new.aps[new.aps >= known_aps]):
        own = entries[new.aps == ap]
        loudest = int(own[own[:, 3].argmax(), 0])
        floor = new.floor[loudest]
        near = (
            unvisited & (np.abs(old.floor - floor) <= 1) & (building[old.floor] == building[floor])
        )
        near &= np.linalg.norm(old.xy_m - new.xy_m[loudest], axis=1) <= _EARSHOT_M
        columns = np.flatnonzero(near), ap, _GUESSED_SHARE, _GUESSED_DBM, GUESSED_VARIANCE_DB2
        parts.append(np.column_stack(np.broadcast_arrays(*columns)))
    return np.vstack(parts)


def covering_cells(
    spec: HeteroGnnSpec, old_floors: Sequence[int], places: PlaceLevels
) -> tuple[HeteroGnnSpec, list[int]]:
    """Cells for all these places, and for each the old one that it was, or -1.

    `old_floors` has the same for each floor.
    """
    used = sorted({cell for floor in old_floors if floor >= 0 for cell in spec.floor_cells[floor]})
    number = {cell: at for at, cell in enumerate(used)}
    cells_m, floor_cells = [list(spec.cells_m[cell]) for cell in used], []
    for floor, was in enumerate(old_floors):
        own = [number[cell] for cell in spec.floor_cells[was]] if was >= 0 else []
        xy_m = places.xy_m[places.floor == floor]
        if own:
            apart_m = KDTree([cells_m[cell] for cell in own]).query(xy_m)[0]
            xy_m = xy_m[apart_m > _CELL_REACH * spec.cell_m]
        cell = group_places(np.zeros(len(xy_m)), xy_m, _CELL_RADIUS * spec.cell_m)
        centres_m = [xy_m[cell == one].mean(axis=0).tolist() for one in np.unique(cell)]
        floor_cells.append(own + list(range(len(cells_m), len(cells_m) + len(centres_m))))
        cells_m += centres_m
    like = used + [-1] * (len(cells_m) - len(used))
    return spec._replace(cells_m=cells_m, floor_cells=floor_cells), like
