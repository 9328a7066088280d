"""Finds survey places whose position was mistyped: far from the rest, yet reading like them."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN

from calibration.survey.model import Survey, scan_places
from edge.errors import Say

_MIN_GAP_M, _GAP_SPACINGS = 20.0, 5.0
_MAX_ISLAND_SHARE = 0.05
_ALIKE_DB, _UNHEARD_DBM = 7.0, -100.0


def drop_mistyped_places(survey: Survey, say: Say) -> Survey:
    """An outbuilding is far from the rest too, but it reads like nowhere else, and is kept."""
    if not survey.has_positions:
        return survey
    place = scan_places(survey)
    first = np.unique(place, return_index=True)[1]
    xy_m, floor = survey.xy_m[first], survey.scans["floor"].to_numpy()[first]
    strays = []
    for one in np.unique(floor):
        places = np.flatnonzero(floor == one)
        remote = _on_an_island(xy_m[places])
        for stray, twin in _lookalikes(survey, place, places[remote], places[~remote]):
            strays.append(stray)
            say(
                f"Left out the place at {_text(xy_m[stray])} on {survey.floors[one]}: it reads "
                f"like {_text(xy_m[twin])}, far away, so its position was probably mistyped"
            )
    return survey.select(~np.isin(place, strays)) if strays else survey


def _text(xy_m: np.ndarray) -> str:
    return "({:.1f}, {:.1f}) m".format(*xy_m)


def _on_an_island(xy_m: np.ndarray) -> np.ndarray:
    """Marks the places in small clusters that a wide gap separates from the rest."""
    if _MAX_ISLAND_SHARE * len(xy_m) < 1:
        return np.zeros(len(xy_m), bool)
    spacing_m = np.percentile(KDTree(xy_m).query(xy_m, [2])[0], 90)
    gap_m = max(_MIN_GAP_M, _GAP_SPACINGS * spacing_m)
    # Cluster on a grid of eight cells to a gap, since a walk has thousands of places within one.
    cells, cell = np.unique(np.rint(8 * xy_m / gap_m), axis=0, return_inverse=True)
    island = DBSCAN(8, min_samples=1).fit_predict(cells)[cell.ravel()]
    return np.bincount(island)[island] <= _MAX_ISLAND_SHARE * len(xy_m)


def _lookalikes(
    survey: Survey, place: np.ndarray, remote: np.ndarray, rest: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yields (remote place, other place) for each remote place that reads like one of `rest`."""
    if not len(remote) or not len(rest):
        return
    rows = survey.readings.assign(place=place[survey.readings["scan"]], dbm=survey.levels_dbm())
    rows = rows[rows["place"].isin([*remote, *rest])]
    table = rows.groupby(["place", "ap"])["dbm"].mean().unstack().reindex([*remote, *rest])
    for one in remote:
        heard_dbm = table.loc[one].dropna()
        others_dbm = table.loc[rest, heard_dbm.index].fillna(_UNHEARD_DBM)
        apart_db = (others_dbm - heard_dbm).abs().mean(axis=1)
        if apart_db.min() < _ALIKE_DB:
            yield one, int(apart_db.idxmin())
