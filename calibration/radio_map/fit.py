"""Fits a floor's radio map: each AP's expected reading, its error, and how often it is heard."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from calibration.radio_map.ap_positions import estimate_ap_position_m
from calibration.radio_map.area import SurveyedArea, surveyed_area
from calibration.radio_map.gaussian_process import THETAS, Samples, fit_fields
from calibration.radio_map.steps import Steps
from edge.scan import RANGE, RSS

NOISE_STEPS = 64
_TRUSTED_READINGS = 3
# Scan-to-scan noise of a place that was scanned too few times to show its own.
_TYPICAL_NOISE = {RANGE: 0.3, RSS: 2.5}


@dataclass(frozen=True)
class MapErrors:
    """One quantity's errors against the map, in the map's deviations. A sample is a (place, AP)."""

    of_place: np.ndarray  # [sample], ascending: the bias, which stays while the receiver stands
    of_scan: np.ndarray  # [sample, NOISE_STEPS]: the noise of consecutive scans about their median


@dataclass(frozen=True)
class RadioMap:
    """All that is needed to simulate readings anywhere on one floor."""

    area: SurveyedArea
    ap_xy_m: np.ndarray  # [AP, 2]
    mean: np.ndarray  # [cell, quantity, AP]; NaN where the AP never gave that quantity
    deviation: np.ndarray  # [cell, quantity, AP]
    nearest_place: np.ndarray  # [cell]
    heard_share: np.ndarray  # [place, quantity, AP]
    errors: tuple[MapErrors, ...]  # by quantity
    thetas: np.ndarray | None = None  # [quantity, AP, THETAS], the fitted kernel parameters
    error_length_m: float = 0.6  # the correlation length of a place's bias


def fit_radio_map(
    steps: Steps,
    given_ap_xy_m: np.ndarray,
    earlier: RadioMap | None = None,
    area: SurveyedArea | None = None,
) -> RadioMap:
    """Fits a Gaussian process to each AP's medians by place, for each quantity.

    APs whose given position is NaN are located from the readings. An `earlier` map of the same APs
    warm-starts the kernels. By default the area is the ground that the steps cover.
    """
    places_m = steps.place_xy_m()
    area = area or surveyed_area(places_m)
    shape = (len(places_m), *steps.values.shape[1:])
    by_place = pd.DataFrame(steps.values.reshape(len(steps.values), -1)).groupby(steps.place)
    counts, sizes = by_place.count().to_numpy().reshape(shape), np.bincount(steps.place)
    # An AP that is barely in reach answers seldom, and with large errors.
    trusted = counts >= np.minimum(_TRUSTED_READINGS, np.ceil(0.05 * sizes))[:, None, None]
    medians = np.where(trusted, by_place.median().to_numpy(float).reshape(shape), np.nan)
    ap_xy_m = _complete_positions(given_ap_xy_m, places_m, medians, steps.quantities)

    mean = np.full((len(area.xy_m), *shape[1:]), np.nan, np.float32)
    deviation = mean.copy()
    rows_of = np.split(np.argsort(steps.place, kind="stable"), np.cumsum(sizes)[:-1])
    errors, thetas = [], np.full((*shape[1:], THETAS), np.nan)
    warm = thetas if earlier is None or earlier.thetas is None else earlier.thetas
    for index, quantity in enumerate(steps.quantities):
        heard = trusted[:, index]
        aps = np.flatnonzero(heard.any(axis=0))
        samples = [
            Samples(ap_xy_m[ap], places_m[heard[:, ap]], medians[heard[:, ap], index, ap])
            for ap in aps
        ]
        fields = fit_fields(quantity, samples, area.xy_m, warm[index, aps]) if samples else []
        of_place, of_scan = [0.0], [np.zeros(NOISE_STEPS)]
        rng = np.random.default_rng(0)
        for ap, field in zip(aps, fields, strict=True):
            mean[:, index, ap], deviation[:, index, ap] = field.mean, field.deviation
            thetas[index, ap] = field.theta
            of_place += field.sample_error.tolist()
            for place, unit in zip(heard[:, ap].nonzero()[0], field.sample_deviation, strict=True):
                noise = steps.values[rows_of[place], index, ap] - medians[place, index, ap]
                noise = noise[~np.isnan(noise)]
                if len(noise) < _TRUSTED_READINGS:
                    noise = rng.normal(0, _TYPICAL_NOISE[quantity], NOISE_STEPS)
                of_scan.append(np.resize(noise, NOISE_STEPS) / unit)
        order = np.argsort(of_place)
        errors.append(MapErrors(np.array(of_place)[order], np.array(of_scan, np.float32)[order]))

    nearest_place = KDTree(places_m).query(area.xy_m)[1]
    heard_share = counts / sizes[:, None, None]
    return RadioMap(
        area, ap_xy_m, mean, deviation, nearest_place, heard_share, tuple(errors), thetas
    )


def _complete_positions(
    given_m: np.ndarray, places_m: np.ndarray, medians: np.ndarray, quantities: tuple[str, ...]
) -> np.ndarray:
    """Locates the APs that have no given position. One that was never heard goes in the middle."""
    xy_m = given_m.copy()
    for ap in np.flatnonzero(np.isnan(given_m[:, 0])):
        heard = ~np.isnan(medians[:, :, ap])
        index = int(heard.any(axis=0).argmax())  # ranges come first, and locate an AP best
        rows = heard[:, index]
        if rows.any():
            values = medians[rows, index, ap]
            xy_m[ap] = estimate_ap_position_m(places_m[rows], values, quantities[index])
        else:
            xy_m[ap] = places_m.mean(axis=0)
    return xy_m
