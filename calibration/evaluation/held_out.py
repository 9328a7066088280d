"""Which scans are held out of a survey to judge what was trained on the rest.

Scans beside each other share most of their error, so whole walks or areas are held out, and whole
devices too if there are several.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from calibration.survey.model import Survey, scan_places, spots_m

NEAR_M = 3.0  # to a scan that was trained on
_NEAR_SPACINGS = 1.5  # or so many of a sparse survey's
_PARTS, _DEVICE_PARTS, _FOLDS = 5, 3, 3
_WALKS = "whole walks or runs"
_MIN_WALKS, _MIN_WALK_PLACES = 3, 5
_AREA_M, _MIN_AREAS = 2.5, 10
_MIN_TRIED = 10  # scans


@dataclass(frozen=True)
class Fold:
    """Masks over a survey's scans."""

    held: np.ndarray  # not trained on
    tried: np.ndarray  # of those, the ones to score: they lie within what was trained on
    what: str

    @property
    def apart_in_time(self) -> bool:
        """Areas and places were scanned within minutes of their neighbours, which flatters them."""
        return self.what.startswith(_WALKS)


def near_m(places_m: np.ndarray) -> float:
    """How far from its places a survey speaks for."""
    spacing_m = float(np.median(KDTree(places_m).query(places_m, [3])[0]))
    return max(NEAR_M, _NEAR_SPACINGS * spacing_m)


def hold_out(survey: Survey, seed: int) -> list[Fold]:
    """Several folds. Every floor keeps scans to train on."""
    scans, place, rng = survey.scans, scan_places(survey), np.random.default_rng(seed)
    floor, spots = scans["floor"].to_numpy(), spots_m(scans["floor"].to_numpy(), survey.xy_m)
    ways = [("places", place, np.inf)]
    if survey.has_positions:
        places_m = spots[np.unique(place, return_index=True)[1]]
        area = np.unique((spots - spots.min(axis=0)) // _AREA_M, axis=0, return_inverse=True)[1]
        if area.max() + 1 >= _MIN_AREAS:
            ways.insert(0, (f"areas {_AREA_M:g} m wide", area.ravel(), near_m(places_m)))
        sequence = scans["sequence"].to_numpy()
        if (pd.Series(place).groupby(sequence).nunique() >= _MIN_WALK_PLACES).sum() >= _MIN_WALKS:
            ways.insert(0, (_WALKS, sequence, NEAR_M))
    device = pd.factorize(scans["device"])[0]
    device_parts = [None]
    if device.max() + 1 >= _DEVICE_PARTS:
        device_parts.insert(0, rng.permutation(device.max() + 1)[device] % _DEVICE_PARTS)

    for what, group, within_m in ways:
        part = _parts(group, floor, rng)
        for device_part in device_parts:
            folds = [_fold(part == one, None, floor, what) for one in range(_FOLDS)]
            if device_part is not None:
                # Few scans are of both a held-out part and device, so every pair is a fold.
                pairs = itertools.product(range(_PARTS), range(_DEVICE_PARTS))
                folds = [_fold(part == a, device_part == b, floor, what) for a, b in pairs]
            folds = [_within(fold, spots, within_m) for fold in folds]
            if folds[0].tried.sum() >= _MIN_TRIED:
                return folds
    return folds


def _parts(group: np.ndarray, floor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Deals each floor's groups into parts. A floor's only group is in none."""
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
    keeps_some = (np.bincount(floor, ~held) >= 0.2 * np.bincount(floor))[floor]
    return Fold(held & keeps_some, tried & keeps_some, what)


def _within(fold: Fold, spots: np.ndarray, within_m: float) -> Fold:
    apart_m = KDTree(np.unique(spots[~fold.held], axis=0)).query(spots)[0]
    return Fold(fold.held, fold.tried & (apart_m <= within_m), fold.what)
