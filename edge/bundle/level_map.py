"""The site's RSSI radio map: at each surveyed place, how often each BSSID is heard, and how loud.

Places are grouped into tiles, so that a scan need only be compared with a few tiles.
"""

from typing import NamedTuple, Tuple

import numpy as np

PLACES, LEVEL_MAP = "levels/places", "levels/map"  # their folders in a bundle
TILE = 16  # places per tile
# The planes of `LevelMap.codes`: how often a BSSID is heard, its mean level, the inverse of that
# level's deviation, and the log likelihood that is lost if a scan lacks it. A plane's value is its
# code times its step.
HEARD, LEVEL, SHARPNESS, ABSENCE = range(4)
CODE_STEPS = np.array([1 / 255, -0.5, 1 / 1000, 1 / 50], np.float32)


class PlaceLevels(NamedTuple):
    """What the survey heard at each place: a [place, BSSID] table in compressed sparse rows."""

    floor: np.ndarray  # [place]
    xy_m: np.ndarray  # [place, 2]; NaN in a survey of floors alone
    scans: np.ndarray  # [place]
    starts: np.ndarray  # [place + 1]: where each place's entries start in the next four arrays
    aps: np.ndarray
    heard_share: np.ndarray
    mean_dbm: np.ndarray  # when heard
    variance_db2: np.ndarray


class LevelMap(NamedTuple):
    """The survey's levels after smoothing: a [BSSID, tile] table in compressed sparse rows."""

    floor: np.ndarray  # [tile]
    xy_m: np.ndarray  # [tile, TILE, 2]
    log_silence: np.ndarray  # [tile, TILE]: the log likelihood of an empty scan; -inf in padding
    total_strength: np.ndarray  # [tile]
    starts: np.ndarray  # [BSSID + 1]: where each BSSID's entries start in the next three arrays
    tiles: np.ndarray
    strength: np.ndarray  # the tile's mean of `strengths`
    codes: np.ndarray  # [plane, entry + 1, TILE] of uint8; the last entry is a BSSID never heard

    def most_like(self, aps: np.ndarray, rss_dbm: np.ndarray, count: int) -> np.ndarray:
        """Returns the `count` tiles that are most like a scan, by Sorensen's index."""
        reading, entries = sparse_rows(self.starts, aps)
        scanned = strengths(rss_dbm)
        shared = np.minimum(self.strength[entries], scanned[reading])
        shared = np.bincount(self.tiles[entries], shared, len(self.floor))
        return largest(shared / (self.total_strength + scanned.sum()), count)


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Returns the indices of the `count` largest values, unsorted."""
    if len(values) <= count:
        return np.arange(len(values))
    return np.argpartition(values, -count)[-count:]


def strengths(rss_dbm: np.ndarray) -> np.ndarray:
    """Weights levels for comparing scans. A loud AP is near, so it counts far more."""
    return (np.maximum(rss_dbm + 105, 1) / 50) ** 3


def sparse_rows(starts: np.ndarray, rows: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """Lists these rows' entries. Returns each entry's index into `rows`, and into the table."""
    first = starts[rows]
    counts = starts[rows + 1] - first
    row = np.repeat(np.arange(len(rows)), counts)
    return row, (first - counts.cumsum() + counts)[row] + np.arange(len(row))
