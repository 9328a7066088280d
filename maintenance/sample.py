"""The bundle's labelled sample of its survey, kept true as its APs and floors change."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibration.survey.model import MEASUREMENTS, XY, Survey
from edge.bundle.archive import Bundle
from edge.bundle.survey_sample import READING_COLUMNS, READINGS, SCAN_COLUMNS, SCANS
from edge.evidence.expected import RadioMaps
from edge.places import group_places
from edge.scan import FULL, KINDS, RANGE, RSS
from edge.site import Floor
from maintenance.changes import Changes
from maintenance.ranging import ChangedFloor

_SPOT_M = 0.5  # scans so close together share their error
_SCAN_SHARE = 0.5  # of a deviation, that is new at each scan
_MAX_DEVIATION_DB = 6.0  # a wider one says that the map is vague, and not that the AP is noisy
_RANGED_SHARE = 0.95


def stored_sample(bundle: Bundle) -> Survey:
    scans = pd.DataFrame(bundle.array(SCANS), columns=SCAN_COLUMNS)
    scans = scans.astype({"sequence": int, "floor": int}).assign(device="", location="")
    scans["kind"] = np.array(KINDS)[scans["kind"].to_numpy(int)]
    readings = pd.DataFrame(bundle.array(READINGS), columns=READING_COLUMNS, dtype=float)
    names = tuple(ap.name for ap in bundle.aps)
    return _with_readings(Survey(names, tuple(bundle.floors), scans, readings), readings)


def _with_readings(sample: Survey, readings: pd.DataFrame) -> Survey:
    """Each is taken at its scan's time and place."""
    readings = readings.astype({"scan": int, "ap": int}).sort_values("scan", kind="stable")
    readings = readings.reindex(columns=["scan", "ap", *MEASUREMENTS]).reset_index(drop=True)
    of_scan = sample.scans[["time_s", *XY]].iloc[readings["scan"]].reset_index(drop=True)
    return replace(sample, readings=readings.join(of_scan))


def without_aps(sample: Survey, aps: Collection[int]) -> Survey:
    return _with_readings(sample, sample.readings[~sample.readings["ap"].isin(list(aps))])


def changed_sample(sample: Survey, changes: Changes, floors: Iterable[ChangedFloor]) -> Survey:
    """A replacement takes over its predecessor's readings. Those of moved APs go."""
    sample = without_aps(sample, changes.mapped)
    readings, (scan, ap) = sample.readings, sample.readings[["scan", "ap"]].to_numpy().T
    readings[RSS] += changes.gain_db[ap]
    for floor in floors:
        if floor.spec.quantities[0].name == RANGE:
            shift_m = np.zeros(len(changes.aps))
            shift_m[list(floor.spec.aps)] = floor.shifts[:1]
            on_floor = sample.scans["floor"].to_numpy()[scan] == floor.spec.floor
            readings[RANGE] += np.where(on_floor, shift_m[ap], 0)
    return replace(sample, aps=tuple(one.name for one in changes.aps))


def on_floors(sample: Survey, floors: Sequence[Floor]) -> Survey:
    """Renumbered, and without the scans of other floors."""
    number = np.array([floors.index(one) if one in floors else -1 for one in sample.floors])
    scans = sample.scans.assign(floor=number[sample.scans["floor"]])
    return replace(sample, floors=tuple(floors), scans=scans).select(scans["floor"].to_numpy() >= 0)


def filled(sample: Survey, bundle: Bundle, lacking: Collection[int]) -> Survey:
    """With simulated readings of these APs, which have been mapped since it was taken.

    `sample` is on the bundle's floors. The readings are drawn from the bundle's own maps.
    """
    aps = np.array(sorted(lacking), int)
    sample, rng = replace(sample, aps=tuple(ap.name for ap in bundle.aps)), np.random.default_rng(0)
    if not len(aps) or sample.scans.empty:
        return sample
    floor, maps = sample.scans["floor"].to_numpy(), RadioMaps(bundle)
    spot = group_places(floor, sample.xy_m, _SPOT_M)
    first = np.unique(spot, return_index=True)[1]
    expected = [np.array(maps.expected(floor[at], sample.xy_m[at]))[:, aps] for at in first]
    share, rss_dbm, deviation_db, range_m, deviation_m = np.stack(expected, axis=1)[:, spot]
    errors = rng.standard_normal((2, len(first), len(aps)))[:, spot]
    errors += _SCAN_SHARE * rng.standard_normal(errors.shape)
    has = sample.readings.groupby("scan")[[RSS, RANGE]].count().reindex(range(len(spot))) > 0
    chance, swept = rng.random(share.shape), (sample.scans["kind"] == FULL).to_numpy()
    answers = ~np.isnan(range_m) & (
        chance < (np.minimum(share, 1) if bundle.levels else _RANGED_SHARE)
    )
    ranged = answers & has[[RANGE]].to_numpy()
    heard = ((chance < share) & swept[:, None] | ranged) & has[[RSS]].to_numpy()
    rss_dbm = np.where(
        heard, rss_dbm + np.minimum(deviation_db, _MAX_DEVIATION_DB) * errors[0], np.nan
    )
    range_m = np.where(ranged, range_m + deviation_m * errors[1], np.nan)
    scan, column = at = np.nonzero(heard | ranged)
    drawn = pd.DataFrame({"scan": scan, "ap": aps[column], RSS: rss_dbm[at], RANGE: range_m[at]})
    return _with_readings(sample, pd.concat([sample.readings, drawn], ignore_index=True))
