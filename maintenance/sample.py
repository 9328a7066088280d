"""Reads and edits a bundle's sample: the few labelled scans that it keeps from its training."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibration.survey.model import MEASUREMENTS, XY, Survey
from edge.bundle.archive import Bundle
from edge.bundle.survey_sample import READING_COLUMNS, READINGS, SCAN_COLUMNS, SCANS
from edge.evidence.expected import ExpectedReadings, RadioMaps
from edge.places import group_places
from edge.scan import FULL, KINDS, RANGE, RSS
from edge.site import Floor

# For simulated readings:
_SPOT_M = 0.5  # scans this close together share most of their error
_SCAN_NOISE = 0.5  # each scan's own error, in the map's deviations
_MAX_DEVIATION_DB = 6.0  # a wider deviation means that the map is vague, not that the AP is noisy
_RANGED_SHARE = 0.95  # of attempts, those that succeed, if no level map says otherwise


def stored_sample(bundle: Bundle) -> Survey:
    scans = pd.DataFrame(bundle.array(SCANS), columns=SCAN_COLUMNS)
    scans = scans.astype({"sequence": int, "floor": int}).assign(device="", location="")
    scans["kind"] = np.array(KINDS)[scans["kind"].to_numpy(int)]
    readings = pd.DataFrame(bundle.array(READINGS), columns=READING_COLUMNS, dtype=float)
    names = tuple(ap.name for ap in bundle.aps)
    return _with_readings(Survey(names, tuple(bundle.floors), scans, readings), readings)


def _with_readings(sample: Survey, readings: pd.DataFrame) -> Survey:
    """Replaces the sample's readings, and gives each the time and position of its scan."""
    readings = readings.astype({"scan": int, "ap": int}).sort_values("scan", kind="stable")
    readings = readings.reindex(columns=["scan", "ap", *MEASUREMENTS]).reset_index(drop=True)
    of_scan = sample.scans[["time_s", *XY]].iloc[readings["scan"]].reset_index(drop=True)
    return replace(sample, readings=readings.join(of_scan))


def without_aps(sample: Survey, aps: Collection[int]) -> Survey:
    return _with_readings(sample, sample.readings[~sample.readings["ap"].isin(list(aps))])


def on_floors(sample: Survey, floors: Sequence[Floor]) -> Survey:
    """Renumbers the scans' floors to match `floors`, and drops the scans of other floors."""
    number = np.array([floors.index(one) if one in floors else -1 for one in sample.floors])
    scans = sample.scans.assign(floor=number[sample.scans["floor"]])
    return replace(sample, floors=tuple(floors), scans=scans).select(scans["floor"].to_numpy() >= 0)


def with_simulated_aps(sample: Survey, bundle: Bundle, lacking: Collection[int]) -> Survey:
    """Adds readings, drawn from the bundle's maps, of APs that were mapped after the survey.

    `sample` must be on the bundle's floors.
    """
    aps = np.array(sorted(lacking), int)
    sample, rng = replace(sample, aps=tuple(ap.name for ap in bundle.aps)), np.random.default_rng(0)
    if not len(aps) or sample.scans.empty:
        return sample
    floor, maps = sample.scans["floor"].to_numpy(), RadioMaps(bundle)
    spot = group_places(floor, sample.xy_m, _SPOT_M)
    _, first = np.unique(spot, return_index=True)
    by_spot = [np.array(maps.expected(floor[at], sample.xy_m[at]))[:, aps] for at in first]
    expected = ExpectedReadings(*np.stack(by_spot, axis=1)[:, spot])  # [scan, AP]
    errors = rng.standard_normal((2, len(first), len(aps)))[:, spot]
    level_errors, range_errors = errors + _SCAN_NOISE * rng.standard_normal(errors.shape)
    draw = rng.random(level_errors.shape)

    # A scan gains only the kinds of reading that it already has.
    has = sample.readings.groupby("scan")[[RSS, RANGE]].count().reindex(range(len(spot))) > 0
    is_sweep = (sample.scans["kind"] == FULL).to_numpy()[:, None]
    ranged_share = expected.heard_share if bundle.levels else _RANGED_SHARE
    ranged = has[[RANGE]].to_numpy() & ~np.isnan(expected.range_m) & (draw < ranged_share)
    heard = has[[RSS]].to_numpy() & (ranged | (is_sweep & (draw < expected.heard_share)))
    deviation_db = np.minimum(expected.rss_deviation_db, _MAX_DEVIATION_DB)
    rss_dbm = np.where(heard, expected.rss_dbm + deviation_db * level_errors, np.nan)
    range_m = np.where(ranged, expected.range_m + expected.range_deviation_m * range_errors, np.nan)
    scan, column = at = np.nonzero(heard | ranged)
    drawn = pd.DataFrame({"scan": scan, "ap": aps[column], RSS: rss_dbm[at], RANGE: range_m[at]})
    return _with_readings(sample, pd.concat([sample.readings, drawn], ignore_index=True))
