"""Aligns devices that read differently, by solving for all of their offsets at once.

No radio map exists yet, so devices are compared in pairs, at the spots that they share.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import spsolve

from calibration.cleaning.spots import spot_levels
from calibration.survey.model import Survey, scan_places
from edge.errors import Say
from edge.evidence.offsets import LOUD_DBM, Scatter, place_offsets
from edge.scan import RANGE, RSS

_SPOT_RADIUS_M = 3.0
_PARTNERS = 3  # a reading is compared with this many others at most, so that work stays linear
_OFFSET_PRIOR_DEVIATION = {RANGE: 5.0, RSS: 10.0}
_SCATTER = {RANGE: Scatter(2.0, 0.6), RSS: Scatter(6.0, 3.0)}  # wide, as a spot is metres across
MAX_DEVIATION = {RANGE: 0.6, RSS: 2.0}  # a less certain offset could do more harm than good


def align_devices(survey: Survey, say: Say) -> Survey:
    """Shifts each device's readings to those of the device that scanned most."""
    devices = survey.scans["device"].value_counts().index
    if len(devices) == 1 or not survey.has_positions:
        return survey
    device = devices.get_indexer(pd.Index(survey.scans["device"]))
    levels = spot_levels(survey, scan_places(survey, _SPOT_RADIUS_M), device)
    offsets = pd.DataFrame(np.nan, range(len(devices)), [RANGE, RSS])
    for quantity in RANGE, RSS:
        information, weighted = _normal_equations(levels, quantity, len(devices))
        covariance = np.linalg.inv(information[1:, 1:].toarray())  # device 0 is the reference
        certain = np.sqrt(covariance.diagonal()) <= MAX_DEVIATION[quantity]
        offsets.loc[1:, quantity] = np.where(certain, covariance @ weighted[1:], np.nan)
    for name, (range_m, rss_db) in zip(devices[1:], offsets.to_numpy()[1:], strict=True):
        texts = (range_m, f"{range_m:+.2f} m"), (rss_db, f"{rss_db:+.1f} dB")
        if reads := " and ".join(text for offset, text in texts if np.isfinite(offset)):
            say(f"Device {name!r} reads {reads} against {devices[0]!r}, and was aligned to it")
        else:
            say(f"Device {name!r} shares too few places with the others, so it was not aligned")
    readings = survey.readings.copy()
    readings[[RANGE, RSS]] -= offsets.fillna(0).to_numpy()[device[readings["scan"]]]
    return replace(survey, readings=readings)


def group_offsets(levels: pd.DataFrame, quantity: str, groups: int) -> np.ndarray:
    """Estimates how much higher each group of `spot_levels` reads than the others."""
    return spsolve(*_normal_equations(levels, quantity, groups))


def pair_differences(levels: pd.DataFrame, quantity: str) -> pd.DataFrame:
    """Returns a row for each pair of groups that read the same AP at the same spot."""
    rows = levels.dropna(subset=[quantity])
    ap, spot, group, value = (rows[name].to_numpy() for name in ("ap", "spot", "group", quantity))
    one = np.repeat(np.arange(len(rows)), _PARTNERS)
    other = one + np.tile(np.arange(1, _PARTNERS + 1), len(rows))
    one, other = one[other < len(rows)], other[other < len(rows)]
    paired = (ap[one] == ap[other]) & (spot[one] == spot[other])
    pairs = pd.DataFrame(
        {
            "one": group[one],
            "other": group[other],
            "spot": spot[one],
            "difference": value[one] - value[other],
            "level": (value[one] + value[other]) / 2,
        }
    )
    return pairs[paired & (pairs["level"] > LOUD_DBM)] if quantity == RSS else pairs[paired]


def _normal_equations(
    levels: pd.DataFrame, quantity: str, groups: int
) -> tuple[sparse.csc_array, np.ndarray]:
    """Sets up weighted least squares for the offsets, with a row per pair of groups and spot."""
    pairs = pair_differences(levels, quantity)
    by_spot = pairs.groupby(["one", "other", "spot"])
    spots, at = by_spot.size().reset_index(), by_spot.ngroup().to_numpy(int)
    observed, weight = place_offsets(at, pairs["difference"].to_numpy(), _SCATTER[quantity])
    identity = sparse.eye_array(groups, format="csr")
    design = identity[spots["one"].to_numpy()] - identity[spots["other"].to_numpy()]
    prior = identity / _OFFSET_PRIOR_DEVIATION[quantity] ** 2
    information = design.T @ (design * weight[:, None]) + prior
    return sparse.csc_array(information), design.T @ (weight * observed)
