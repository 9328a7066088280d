"""Makes the RSSI radio map from the survey's places. Training and the migration share this."""

import math
from typing import Collection, Iterator, NamedTuple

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

_KERNEL_REACH = 4.0  # in bandwidths
_MAX_SCANS = 4  # further scans at one place add little, since their errors are correlated
_MIN_HEARD_SHARE = 0.01  # a BSSID that is rarer than this throughout a tile is left out of it
_NEVER_HEARD_DBM = -100.0


class _Tile(NamedTuple):
    """The smoothed levels of up to TILE neighbouring places. The fields are as in LevelMap."""

    floor: int
    xy_m: np.ndarray
    log_silence: np.ndarray
    aps: np.ndarray  # the BSSIDs that are heard around these places
    strength: np.ndarray  # [BSSID]
    codes: np.ndarray  # [plane, BSSID, TILE]


def not_missing(level_map: LevelMap, aps: Collection[int]) -> LevelMap:
    """Returns a copy of the map in which a scan is not penalised for lacking these BSSIDs."""
    counts = np.diff(level_map.starts)
    (entries,) = np.isin(np.arange(len(counts)), list(aps)).repeat(counts).nonzero()
    codes, log_silence = level_map.codes.copy(), level_map.log_silence.copy()
    np.add.at(log_silence, level_map.tiles[entries], codes[ABSENCE, entries] * CODE_STEPS[ABSENCE])
    codes[ABSENCE, entries] = 0
    return level_map._replace(codes=codes, log_silence=log_silence)


def smooth_levels(places: PlaceLevels, physical_aps: np.ndarray, bandwidth_m: float) -> LevelMap:
    """Smooths each floor separately. `physical_aps` holds the physical AP of each BSSID."""
    share_of_ap = np.bincount(physical_aps)[physical_aps] ** -SHARED_RADIO_POWER
    tiles = []
    for floor in np.unique(places.floor):
        on_floor = np.flatnonzero(places.floor == floor)
        for members in _split_into_tiles(on_floor, places.xy_m):
            tiles.append(_smooth_tile(places, members, on_floor, bandwidth_m, share_of_ap))

    aps = np.concatenate([tile.aps for tile in tiles])
    strength = np.concatenate([tile.strength for tile in tiles])
    entry_tiles = np.repeat(np.arange(len(tiles)), [len(tile.aps) for tile in tiles])
    never_heard = np.zeros((len(CODE_STEPS), 1, TILE), np.uint8)
    never_heard[LEVEL] = _NEVER_HEARD_DBM / CODE_STEPS[LEVEL]
    codes = np.concatenate([tile.codes for tile in tiles] + [never_heard], axis=1)
    by_ap = np.argsort(aps, kind="stable")
    return LevelMap(
        floor=np.array([tile.floor for tile in tiles], np.int32),
        xy_m=np.array([tile.xy_m for tile in tiles]),
        log_silence=np.array([tile.log_silence for tile in tiles], np.float32),
        total_strength=np.bincount(entry_tiles, strength, len(tiles)),
        starts=np.searchsorted(aps[by_ap], np.arange(len(physical_aps) + 1)).astype(np.int32),
        tiles=entry_tiles[by_ap].astype(np.int32),
        strength=strength[by_ap].astype(np.float32),
        codes=np.ascontiguousarray(codes[:, np.append(by_ap, len(by_ap))]),
    )


def _split_into_tiles(members: np.ndarray, xy_m: np.ndarray) -> Iterator[np.ndarray]:
    """Halves the places recursively along their longer axis. All tiles but one come out full."""
    if len(members) <= TILE:
        yield members
        return
    spots_m = np.nan_to_num(xy_m[members])
    order = np.argsort(spots_m[:, spots_m.std(axis=0).argmax()], kind="stable")
    tile_count = math.ceil(len(members) / TILE)
    for half in np.split(members[order], [TILE * (tile_count // 2)]):
        yield from _split_into_tiles(half, xy_m)


def _smooth_tile(
    places: PlaceLevels,
    members: np.ndarray,
    on_floor: np.ndarray,
    bandwidth_m: float,
    share_of_ap: np.ndarray,
) -> _Tile:
    """Averages the levels of the places around each member, under an exponential kernel."""
    padded = np.resize(members, TILE)
    apart_m = np.linalg.norm(places.xy_m[on_floor, None] - places.xy_m[padded], axis=2)
    apart_m[np.isnan(apart_m)] = np.inf
    apart_m[on_floor[:, None] == padded] = 0
    near = apart_m.min(axis=1) <= _KERNEL_REACH * bandwidth_m
    kernel = np.exp(-apart_m[near] / bandwidth_m)
    kernel *= np.sqrt(np.minimum(places.scans[on_floor[near], None], _MAX_SCANS))

    row, entries = sparse_rows(places.starts, on_floor[near])
    aps, column = np.unique(places.aps[entries], return_inverse=True)
    share, mean_dbm = places.heard_share[entries].astype(float), places.mean_dbm[entries]
    square_db2 = np.square(mean_dbm, dtype=float) + places.variance_db2[entries]

    def kernel_sum(values: np.ndarray) -> np.ndarray:
        table = np.zeros((len(aps), len(kernel)))
        table[column, row] = values
        return table.dot(kernel)

    count = kernel_sum(share)
    heard = count / kernel.sum(axis=0)
    kept = heard.max(axis=1) >= _MIN_HEARD_SHARE
    heard, count = heard[kept], count[kept] + 1e-30
    level_dbm = np.where(heard > 0, kernel_sum(share * mean_dbm)[kept] / count, _NEVER_HEARD_DBM)
    variance_db2 = np.maximum(kernel_sum(share * square_db2)[kept] / count - level_dbm**2, 0)
    variance_db2 = SURVEY_VARIANCE_SHARE * variance_db2 + THIN_SURVEY_DB2 / (1 + 3 * count)
    absence = np.interp(level_dbm, ABSENCE_LEVELS_DBM, ABSENCE_COST) * (heard + heard**3) / 2
    planes = [
        heard**HEARD_POWER,
        level_dbm,
        (LEVEL_DEVIATION_DB**2 + variance_db2) ** -0.5,
        absence * share_of_ap[aps[kept], None],
    ]
    codes = np.rint(np.array(planes) / CODE_STEPS[:, None, None]).clip(0, 255).astype(np.uint8)
    log_silence = -CODE_STEPS[ABSENCE] * codes[ABSENCE].sum(axis=0)
    log_silence[len(members) :] = -np.inf
    strength = (heard * strengths(level_dbm)).mean(axis=1)
    return _Tile(
        places.floor[members[0]], places.xy_m[padded], log_silence, aps[kept], strength, codes
    )


def spacing_m(floor: np.ndarray, xy_m: np.ndarray) -> float:
    """Returns the median distance from a place to its third neighbour, or 0 with no positions."""
    gaps_m = []
    for place in range(0, len(floor), len(floor) // 200 + 1):  # 200 places are enough
        apart_m = np.sort(np.linalg.norm(xy_m[floor == floor[place]] - xy_m[place], axis=1))
        gaps_m.append(apart_m[min(3, len(apart_m) - 1)])
    return float(np.nan_to_num(np.median(gaps_m)))
