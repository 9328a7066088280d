"""Makes the RSSI radio map from the survey's places. Training and the migration share this."""

from typing import Collection, Iterator, List, Tuple

import numpy as np

from edge.bundle.level_map import (
    ABSENCE,
    CODE_STEPS,
    LEVEL,
    TILE,
    LevelMap,
    PlaceLevels,
    sparse_rows,
    strengths,
)
from edge.constants import (
    ABSENCE_COST,
    ABSENCE_LEVELS_DBM,
    HEARD_POWER,
    LEVEL_DEVIATION_DB,
    SHARED_RADIO_POWER,
    SURVEY_VARIANCE_SHARE,
    THIN_SURVEY_DB2,
)

_REACH = 4.0  # bandwidths
_MAX_SCANS = 4  # more at one place add little, since they share its error
_MIN_HEARD_SHARE = 0.01  # a BSSID that is rarer throughout a tile is left out of it


def not_missing(level_map: LevelMap, aps: Collection[int]) -> LevelMap:
    """The same map, to which the silence of these BSSIDs means nothing."""
    counts = np.diff(level_map.starts)
    (entries,) = np.isin(np.arange(len(counts)), list(aps)).repeat(counts).nonzero()
    codes, log_silence = level_map.codes.copy(), level_map.log_silence.copy()
    np.add.at(log_silence, level_map.tiles[entries], codes[ABSENCE, entries] * CODE_STEPS[ABSENCE])
    codes[ABSENCE, entries] = 0
    return level_map._replace(codes=codes, log_silence=log_silence)


def smooth_levels(places: PlaceLevels, physical_aps: np.ndarray, bandwidth_m: float) -> LevelMap:
    """`physical_aps` gives each BSSID's. Nothing is smoothed from one floor to another."""
    share_of_ap = np.bincount(physical_aps)[physical_aps] ** -SHARED_RADIO_POWER
    floors: List[int] = []
    spots_m, silences, parts = [], [], []
    for floor in np.unique(places.floor):
        on_floor = np.flatnonzero(places.floor == floor)
        for members in _tiles(on_floor, places.xy_m):
            padded = np.resize(members, TILE)
            aps, planes, strength = _smooth_tile(places, padded, on_floor, bandwidth_m, share_of_ap)
            codes = np.rint(planes / CODE_STEPS[:, None, None]).clip(0, 255).astype(np.uint8)
            silence = -CODE_STEPS[-1] * codes[-1].sum(axis=0)
            parts.append((aps, np.full(len(aps), len(floors)), strength, codes))
            silences.append(np.where(np.arange(TILE) < len(members), silence, -np.inf))
            floors.append(floor)
            spots_m.append(places.xy_m[padded])

    aps, tiles, strength = (np.concatenate([part[at] for part in parts]) for at in range(3))
    never = np.zeros((len(CODE_STEPS), 1, TILE), np.uint8)
    never[LEVEL] = 200
    codes = np.concatenate([part[3] for part in parts] + [never], axis=1)
    order = np.argsort(aps, kind="stable")
    return LevelMap(
        np.array(floors, np.int32),
        np.array(spots_m),
        np.array(silences, np.float32),
        np.bincount(tiles, strength, len(floors)),
        np.searchsorted(aps[order], np.arange(len(physical_aps) + 1)).astype(np.int32),
        tiles[order].astype(np.int32),
        strength[order].astype(np.float32),
        np.ascontiguousarray(codes[:, np.append(order, len(order))]),
    )


def _tiles(members: np.ndarray, xy_m: np.ndarray) -> Iterator[np.ndarray]:
    """Cuts across the longer side, so that all tiles but one are full."""
    if len(members) <= TILE:
        yield members
        return
    spots_m = np.nan_to_num(xy_m[members])
    order = np.argsort(spots_m[:, spots_m.std(axis=0).argmax()], kind="stable")
    for half in np.split(members[order], [TILE * ((len(members) + TILE - 1) // TILE // 2)]):
        yield from _tiles(half, xy_m)


def _smooth_tile(
    places: PlaceLevels,
    members: np.ndarray,
    on_floor: np.ndarray,
    bandwidth_m: float,
    share_of_ap: np.ndarray,
) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The BSSIDs heard around these places, their [plane, BSSID, place], and their strengths."""
    apart_m = np.linalg.norm(places.xy_m[on_floor, None] - places.xy_m[members], axis=2)
    apart_m[np.isnan(apart_m)] = np.inf
    apart_m[on_floor[:, None] == members] = 0
    near = apart_m.min(axis=1) <= _REACH * bandwidth_m
    kernel = np.exp(-apart_m[near] / bandwidth_m)
    kernel *= np.sqrt(np.minimum(places.scans[on_floor[near], None], _MAX_SCANS))

    row, entries = sparse_rows(places.starts, on_floor[near])
    aps, column = np.unique(places.aps[entries], return_inverse=True)
    share, mean_dbm = places.heard_share[entries].astype(float), places.mean_dbm[entries]
    square_db2 = np.square(mean_dbm, dtype=float) + places.variance_db2[entries]
    sums: List[np.ndarray] = []
    for values in share, share * mean_dbm, share * square_db2:
        table = np.zeros((len(aps), len(kernel)))
        table[column, row] = values
        sums.append(table.dot(kernel))
    heard = sums[0] / kernel.sum(axis=0)
    kept = heard.max(axis=1) >= _MIN_HEARD_SHARE
    aps, heard, count = aps[kept], heard[kept], sums[0][kept] + 1e-30
    level_dbm = np.where(heard > 0, sums[1][kept] / count, -100.0)
    variance_db2 = np.maximum(sums[2][kept] / count - level_dbm**2, 0)
    variance_db2 = SURVEY_VARIANCE_SHARE * variance_db2 + THIN_SURVEY_DB2 / (1 + 3 * count)
    absence = np.interp(level_dbm, ABSENCE_LEVELS_DBM, ABSENCE_COST) * (heard + heard**3) / 2
    planes = [
        heard**HEARD_POWER,
        level_dbm,
        (LEVEL_DEVIATION_DB**2 + variance_db2) ** -0.5,
        absence * share_of_ap[aps, None],
    ]
    return aps, np.array(planes), (heard * strengths(level_dbm)).mean(axis=1)


def spacing_m(floor: np.ndarray, xy_m: np.ndarray) -> float:
    """The usual distance from a place to its third neighbour; 0 in a survey of floors alone."""
    gaps_m = []
    for one in range(0, len(floor), len(floor) // 200 + 1):
        apart_m = np.sort(np.linalg.norm(xy_m[floor == floor[one]] - xy_m[one], axis=1))
        gaps_m.append(apart_m[min(3, len(apart_m) - 1)])
    return float(np.nan_to_num(np.median(gaps_m)))
