"""Catches coordinates in the wrong unit, which would otherwise give quietly wrong positions."""

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from calibration.radio_map.ap_positions import distance_m
from calibration.survey.model import XY, Survey, scan_places
from edge.errors import InputError
from edge.scan import RANGE

# Walls lengthen ranges, so a high slope is less suspicious than a low one.
_MIN_SLOPE, _MAX_SLOPE = 0.8, 1.9
_MIN_PLACES, _MIN_SPREAD_M, _MAX_APS = 12, 1.5, 12
_MIN_EXPLAINED = 0.8


def check_scale(survey: Survey) -> None:
    """Refuses a survey unless ranges grow by about a metre for each metre of distance."""
    if not survey.has_positions:
        return
    rows = survey.readings.dropna(subset=[RANGE])
    scan = rows["scan"].to_numpy()
    table = pd.DataFrame(survey.xy_m[scan], columns=XY).assign(range_m=rows[RANGE].to_numpy())
    keys = [
        survey.scans["floor"].to_numpy()[scan],
        rows["ap"].to_numpy(),
        scan_places(survey)[scan],
    ]
    usable = [  # the medians by place, for each floor and AP
        places
        for _, places in table.groupby(keys).median().groupby(level=[0, 1])
        if len(places) >= _MIN_PLACES and places[RANGE].std(ddof=0) >= _MIN_SPREAD_M
    ]
    widest = sorted(usable, key=len)[-_MAX_APS:]
    fits = [_fit_slope(places[XY].to_numpy(), places[RANGE].to_numpy()) for places in widest]
    slopes = [slope for slope, explained in fits if explained >= _MIN_EXPLAINED]
    if len(slopes) >= 2 and not _MIN_SLOPE <= (slope := float(np.median(slopes))) <= _MAX_SLOPE:
        raise InputError(
            f"ranges change by {slope:.2g} m for each metre of the survey's coordinates, so those "
            "are not in metres; give the length of their unit with --scale"
        )


def _fit_slope(places: np.ndarray, ranges_m: np.ndarray) -> tuple[float, float]:
    """Returns one AP's metres of range per unit of `places`, and the variance share explained."""
    # Rescale to the ranges' own spread, so that the fit starts near its answer for any unit.
    unit = ranges_m.std() / max(np.sqrt(places.var(axis=0).sum()), 1e-9)
    xy = (places - places[ranges_m.argmin()]) * unit

    def misfit(guess: np.ndarray) -> np.ndarray:
        ap_x, ap_y, slope, offset_m = guess
        expected_m = distance_m(xy * slope, np.array([ap_x, ap_y])) + offset_m
        # The offset's prior keeps a far AP with a small slope from standing in for a near one.
        return np.append(expected_m - ranges_m, offset_m)

    starts = ([2, 1, 1, 0], [-1, 2, 1, 0], [-2, -1, 1, 0], [1, -2, 1, 0])
    fit = min((least_squares(misfit, s, loss="soft_l1") for s in starts), key=lambda f: f.cost)
    _, _, slope, _ = fit.x
    return abs(float(slope * unit)), 1 - float(fit.fun[:-1].var() / ranges_m.var())


def check_test_scale(truth_m: np.ndarray, fix_m: np.ndarray) -> None:
    """Refuses a test whose labels match the fixes only after scaling."""
    placed = np.isfinite(truth_m + fix_m).all(axis=1)
    truth_m, fix_m = truth_m[placed], fix_m[placed]
    if len(np.unique(truth_m, axis=0)) < _MIN_PLACES:
        return
    factor = float((truth_m * fix_m).sum() / (truth_m**2).sum())
    as_given_m, scaled_m = (np.linalg.norm(k * truth_m - fix_m, axis=1).mean() for k in (1, factor))
    spread_m = np.sqrt(fix_m.var(axis=0).sum())
    if abs(factor - 1) > 0.2 and scaled_m < min(0.4 * as_given_m, 0.4 * spread_m):
        raise InputError(
            f"the test's coordinates match the fixes only when multiplied by {factor:.2g}; "
            "pass the --scale that puts them in the bundle's metres"
        )
