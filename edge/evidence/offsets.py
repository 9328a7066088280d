"""Estimates a device's offset: how much higher it reads than a map, or than another device."""

from typing import NamedTuple, Tuple

import numpy as np

from edge.evidence.observed import medians

LOUD_DBM = -82.0  # a fainter AP is only heard when it fades up, which would hide an offset
_OUTLIER_DEVIATIONS = 4.0


class Scatter(NamedTuple):
    """The standard deviations of the noise around an offset, in metres or dB."""

    per_ap: float
    per_place: float  # an error that all APs share at one place


class Offsets(NamedTuple):
    """Estimated offsets, in metres or dB. Each array has one entry per device."""

    value: np.ndarray  # 0 for a device without comparisons
    deviation: np.ndarray
    comparisons: np.ndarray


def place_offsets(
    place: np.ndarray, differences: np.ndarray, scatter: Scatter
) -> Tuple[np.ndarray, np.ndarray]:
    """Returns each place's median difference, which a faulty AP cannot move, and its precision."""
    counts = np.bincount(place)
    weight = 1 / (scatter.per_place**2 + scatter.per_ap**2 / counts)
    return medians(place, differences, len(counts)), weight


def device_offsets(
    device: np.ndarray, place: np.ndarray, differences: np.ndarray, scatter: Scatter, devices: int
) -> Offsets:
    """Averages each device's differences from a map over places, leaving out outlying places.

    Each array has one entry per comparison of a reading with the map.
    """
    places = int(place.max(initial=0)) + 1
    pairs, pair = np.unique(device.astype(np.int64) * places + place, return_inverse=True)
    pair_device = pairs // places
    offset, weight = place_offsets(pair, differences, scatter)
    z_score = np.abs(offset - medians(pair_device, offset, devices)[pair_device]) * np.sqrt(weight)
    # The limit is never below the median score, so at least half of a device's places count.
    limit = np.maximum(_OUTLIER_DEVIATIONS, medians(pair_device, z_score, devices)[pair_device])
    weight = weight * (z_score <= limit)
    total = np.bincount(pair_device, weight, devices) + 1e-12
    value = np.bincount(pair_device, weight * offset, devices) / total
    return Offsets(value, total**-0.5, np.bincount(device, minlength=devices))
