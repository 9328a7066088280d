"""Chooses the scans that are held out of a survey, to score what was trained on the rest.

Neighbouring scans share most of their error, so whole walks or areas are held out, and whole
devices too if there are several.
"""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from calibration.survey.model import Survey, scan_places, with_floor_axis_m

NEAR_M = 3.0  # a survey covers the ground this near to its scans
_NEAR_SPACINGS = 1.5  # a sparse survey covers this many times its spacing
_PARTS, _DEVICE_PARTS, _FOLDS = 5, 3, 3
_WALKS = "whole walks or runs"
_MIN_WALKS, _MIN_WALK_PLACES = 3, 5
_AREA_M, _MIN_AREAS = 2.5, 10
_MIN_TRIED_SCANS = 10
_MIN_KEPT_SHARE = 0.2  # nothing is held out of a floor that would keep fewer of its scans


@dataclass(frozen=True)
class Fold:
    """One split of a survey, as masks over its scans."""

    held: np.ndarray  # not trained on
    tried: np.ndarray  # held out and scored, since they lie near scans that were trained on
    what: str  # the unit that was held out, in words

    @property
    def apart_in_time(self) -> bool:
        """Whether walks were held out. An area is scanned minutes from its neighbours."""
        return self.what.startswith(_WALKS)


class _Grouping(NamedTuple):
    """One way to group scans that must be held out together."""

    what: str
    group: np.ndarray  # a number for each scan
    within_m: float  # a held-out scan is scored only this near to one that is kept


def near_m(places_m: np.ndarray) -> float:
    """Returns how far from its places a survey covers the ground."""
    spacing_m = float(np.median(KDTree(places_m).query(places_m, [3])[0]))
    return max(NEAR_M, _NEAR_SPACINGS * spacing_m)


def hold_out(survey: Survey, seed: int) -> list[Fold]:
    """Returns folds of the strictest kind that leaves enough scans to score."""
    floor, rng = survey.scans["floor"].to_numpy(), np.random.default_rng(seed)
    spots = with_floor_axis_m(floor, survey.xy_m)
    device, devices = pd.factorize(survey.scans["device"])
    device_parts = [None]
    if len(devices) >= _DEVICE_PARTS:
        device_parts.insert(0, rng.permutation(len(devices))[device] % _DEVICE_PARTS)

    for what, group, within_m in _groupings(survey, spots):
        part = _parts(group, floor, rng)
        for device_part in device_parts:
            if device_part is None:
                folds = [_fold(part == one, None, floor, what) for one in range(_FOLDS)]
            else:
                # Few scans are of both a held-out part and device, so every pair is a fold.
                pairs = itertools.product(range(_PARTS), range(_DEVICE_PARTS))
                folds = [_fold(part == a, device_part == b, floor, what) for a, b in pairs]
            folds = [_within(fold, spots, within_m) for fold in folds]
            if folds[0].tried.sum() >= _MIN_TRIED_SCANS:
                return folds
    return folds


def _groupings(survey: Survey, spots: np.ndarray) -> list[_Grouping]:
    """Returns the groupings that the survey allows, strictest first."""
    place, groupings = scan_places(survey), []
    if survey.has_positions:
        sequence = survey.scans["sequence"].to_numpy()
        if (pd.Series(place).groupby(sequence).nunique() >= _MIN_WALK_PLACES).sum() >= _MIN_WALKS:
            groupings.append(_Grouping(_WALKS, sequence, NEAR_M))
        places_m = spots[np.unique(place, return_index=True)[1]]
        area = np.unique((spots - spots.min(axis=0)) // _AREA_M, axis=0, return_inverse=True)[1]
        if area.max() + 1 >= _MIN_AREAS:
            groupings.append(_Grouping(f"areas {_AREA_M:g} m wide", area.ravel(), near_m(places_m)))
    return [*groupings, _Grouping("places", place, np.inf)]


def _parts(group: np.ndarray, floor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Deals each floor's groups into parts at random. A floor's only group gets part -1."""
    groups, first, member = np.unique(group, return_index=True, return_inverse=True)
    part = np.full(len(groups), -1)
    for one in np.unique(floor):
        own = np.flatnonzero(floor[first] == one)
        if len(own) > 1:
            part[own] = rng.permutation(len(own)) % _PARTS
    return part[member]


def _fold(held: np.ndarray, devices: np.ndarray | None, floor: np.ndarray, what: str) -> Fold:
    tried = held
    if devices is not None:
        held, tried, what = held | devices, held & devices, f"{what}, on other devices"
    keeps_some = (np.bincount(floor, ~held) >= _MIN_KEPT_SHARE * np.bincount(floor))[floor]
    return Fold(held & keeps_some, tried & keeps_some, what)


def _within(fold: Fold, spots: np.ndarray, within_m: float) -> Fold:
    apart_m = KDTree(np.unique(spots[~fold.held], axis=0)).query(spots)[0]
    return replace(fold, tried=fold.tried & (apart_m <= within_m))
