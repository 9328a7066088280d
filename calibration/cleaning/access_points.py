"""Which BSSIDs of a survey are fit to locate by, and which of them are one physical AP."""

import fnmatch
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from calibration.survey.ap_file import ApFile
from calibration.survey.model import XY, Survey, scan_places
from edge.errors import InputError
from edge.scan import RANGE, RSS, ap_key, is_address
from edge.site import AccessPoint

MIN_AP_PLACES = 3
# A hotspot is loud over a wide area, and is no louder in one part of it than in another.
_HOTSPOT_DBM, _HOTSPOT_PLACES, _HOTSPOT_RADIUS_M, _HOTSPOT_SCATTER = -65.0, 15, 5.0, 0.72
_STOREY_M = 12.0  # a floor slab weakens a signal about as much as this distance
# BSSIDs of one AP rise and fall together: (least correlation, most deviation of the difference).
_ALIKE_WITH_KINDRED_ADDRESSES = (0.7, 5.0)
_ALIKE_ANYWAY = (0.95, 2.0)
_MIN_SHARED_PLACES = 8
_SAME_SPOT_M = 0.5


def address_of(name: str, ap_file: ApFile) -> str | None:
    return ap_key(name) if is_address(name) else ap_file.address.get(ap_key(name))


def unfit_aps(survey: Survey, ap_file: ApFile, exclude: Sequence[str]) -> dict[str, np.ndarray]:
    """Why APs should be dropped, each reason with a mask over the APs. No AP has two."""
    names = [{ap_key(name), address_of(name, ap_file) or ap_key(name)} for name in survey.aps]
    excluded = np.zeros(len(names), bool)
    for pattern in map(ap_key, exclude):
        named = [pattern in keys or bool(fnmatch.filter(keys, pattern)) for keys in names]
        if not any(named):
            raise InputError(f"--exclude {pattern}: the survey has no such AP")
        excluded |= named
    levels = _place_levels(survey)
    rare = ~excluded & (np.bincount(levels["ap"], minlength=len(names)) < MIN_AP_PLACES)
    return {
        "excluded": excluded,
        f"heard at fewer than {MIN_AP_PLACES} places": rare,
        "travelled with the surveyor": _travelling(survey, levels) & ~excluded & ~rare,
    }


def _place_levels(survey: Survey) -> pd.DataFrame:
    """Each AP's mean RSS and range at each place that heard it."""
    readings = survey.readings.dropna(subset=[RSS, RANGE], how="all")
    readings = readings.assign(place=scan_places(survey)[readings["scan"]])
    return readings.groupby(["ap", "place"], as_index=False)[[RSS, RANGE]].mean()


def _travelling(survey: Survey, levels: pd.DataFrame) -> np.ndarray:
    places = survey.scans.groupby(scan_places(survey))[[*XY, "floor"]].first().fillna(0)
    places_m = places.to_numpy(float) * [1, 1, _STOREY_M]

    def radius_m(place: pd.Series) -> float:
        return float(np.sqrt(places_m[place].var(axis=0).sum()))

    travelling = np.zeros(len(survey.aps), bool)
    for ap, heard in levels.dropna(subset=[RSS]).groupby("ap"):
        if len(heard) >= _HOTSPOT_PLACES and heard[RSS].median() > _HOTSPOT_DBM:
            whole_m = radius_m(heard["place"])
            loudest_m = radius_m(heard["place"][heard[RSS] >= heard[RSS].quantile(0.8)])
            # An AP far overhead is evenly loud too, but its range still changes.
            still = not heard[RANGE].std() > 0.2 * whole_m
            scattered = whole_m > _HOTSPOT_RADIUS_M and loudest_m > _HOTSPOT_SCATTER * whole_m
            travelling[ap] = scattered and still
    return travelling


def access_points(survey: Survey, ap_file: ApFile) -> list[AccessPoint]:
    levels = _place_levels(survey)
    addresses = [address_of(name, ap_file) for name in survey.aps]
    xy_m = np.array([ap_file.position_m(name) for name in survey.aps])
    units = _units(levels.dropna(subset=[RSS]), addresses, xy_m)
    ranged = set(levels.dropna(subset=[RANGE])["ap"])
    freq_mhz = survey.readings.dropna(subset=["freq_mhz"]).groupby("ap")["freq_mhz"].last()
    return [
        AccessPoint(name, addresses[ap], units[ap], ap in ranged, freq_mhz.get(ap))
        for ap, name in enumerate(survey.aps)
    ]


def _kindred(one: str | None, other: str | None) -> bool:
    """Makers derive an AP's BSSIDs by changing the first octet, or counting in the last."""
    if not one or not other or one[3:15] != other[3:15]:
        return False
    return abs(int(one[15:], 16) - int(other[15:], 16)) <= 16


def _units(levels: pd.DataFrame, addresses: list[str | None], xy_m: np.ndarray) -> list[int]:
    """Each BSSID joins the first unit whose leader it resembles, so likeness cannot chain."""
    count = len(addresses)
    alike: list[list[int]] = [[] for _ in range(count)]
    for one, other, correlation, deviation_db in zip(*_compare(levels, count), strict=True):
        kindred = _kindred(addresses[one], addresses[other])
        least, most_db = _ALIKE_WITH_KINDRED_ADDRESSES if kindred else _ALIKE_ANYWAY
        if correlation >= least and deviation_db <= most_db:
            alike[one].append(int(other))
    units = list(range(count))
    for ap in range(count):
        apart_m = np.linalg.norm(xy_m[:ap] - xy_m[ap], axis=1)
        # A shared spot alone proves nothing: it may hold an AP on each floor.
        candidates = [other for other in alike[ap] if not apart_m[other] > _SAME_SPOT_M]
        leaders = [other for other in candidates if units[other] == other]
        units[ap] = min(leaders, default=ap)
    return units


def _compare(levels: pd.DataFrame, count: int) -> tuple[np.ndarray, ...]:
    """For pairs that are mostly heard together: both numbers, correlation, deviation in dB."""
    shape = (int(levels["place"].max()) + 1 if len(levels) else 1, count)
    heard, level, square = (
        sparse.csc_array((levels[RSS] ** power, (levels["place"], levels["ap"])), shape=shape)
        for power in (0, 1, 2)
    )
    pairs, places = sparse.tril(heard.T @ heard, -1).tocoo(), heard.sum(axis=0)
    needed = np.maximum(0.7 * np.minimum(places[pairs.row], places[pairs.col]), _MIN_SHARED_PLACES)
    one, other, shared = (a[pairs.data >= needed] for a in (pairs.row, pairs.col, pairs.data))
    if not len(one):
        return one, other, shared, shared
    sums, squares, products = level.T @ heard, square.T @ heard, level.T @ level
    means = [sums[a, b] / shared for a, b in ((one, other), (other, one))]
    first = squares[one, other] / shared - means[0] ** 2
    second = squares[other, one] / shared - means[1] ** 2
    covariance = products[one, other] / shared - means[0] * means[1]
    correlation = covariance / np.sqrt(np.maximum(first * second, 1e-6))
    return one, other, correlation, np.sqrt(np.maximum(first + second - 2 * covariance, 0))
