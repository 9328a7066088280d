"""By how much a device reads higher than a map, or than another device."""

from typing import NamedTuple, Tuple

import numpy as np

from edge.evidence.observed import medians

LOUD_DBM = -82.0  # a fainter AP is only heard when it fades up, which would hide an offset
_OUTLIER_DEVIATIONS = 4.0


class Scatter(NamedTuple):
    """Deviations of the differences that are no offset, in metres or dB."""

    per_ap: float
    per_place: float  # which all APs share there


class Offsets(NamedTuple):
    """Each array has an entry for each device."""

    value: np.ndarray  # 0 where nothing shows it
    deviation: np.ndarray
    comparisons: np.ndarray


def place_offsets(
    place: np.ndarray, differences: np.ndarray, scatter: Scatter
) -> Tuple[np.ndarray, np.ndarray]:
    """What each place shows, and the inverse of its variance. One faulty AP does not move it."""
    counts = np.bincount(place)
    weight = 1 / (scatter.per_place**2 + scatter.per_ap**2 / counts)
    return medians(place, differences, len(counts)), weight


def device_offsets(
    device: np.ndarray, place: np.ndarray, differences: np.ndarray, scatter: Scatter, devices: int
) -> Offsets:
    """Against a map. Each array has an entry for each comparison."""
    places = int(place.max(initial=0)) + 1
    pairs, pair = np.unique(device.astype(np.int64) * places + place, return_inverse=True)
    (shown, weight), of_pair = place_offsets(pair, differences, scatter), pairs // places
    apart = np.abs(shown - medians(of_pair, shown, devices)[of_pair]) * np.sqrt(weight)
    usual = medians(of_pair, apart, devices)[of_pair]
    weight = weight * (apart <= np.maximum(_OUTLIER_DEVIATIONS, usual))
    total = np.bincount(of_pair, weight, devices) + 1e-12
    value = np.bincount(of_pair, weight * shown, devices) / total
    return Offsets(value, total**-0.5, np.bincount(device, minlength=devices))
