"""Makes one survey of several: devices that read differently, and APs moved between runs."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from calibration.survey.model import XY, Survey, scan_places
from edge.errors import Say
from edge.scan import RANGE, RSS

_QUANTITIES = [RANGE, RSS]
_DEVICE_REACH_M, _RUN_REACH_M = 3.0, 1.5
_MIN_DEVICE_PAIRS, _MIN_RUN_PAIRS = 8, 5
_LOUD_DBM = -82.0  # a fainter AP is only heard when it fades up, which would hide an offset
# The usual difference between two runs, at one place, beyond which an AP has moved.
_MOVED = {RANGE: 3.0, RSS: 9.0}
_DATED_RUN = r"\d{8}(T\d{6}Z|$)"
_FLOOR_APART_M = 1e6


def _levels(survey: Survey, group: np.ndarray) -> pd.DataFrame:
    """Each group's median readings of each AP at each place."""
    scan = survey.readings["scan"].to_numpy()
    rows = survey.readings[["ap", *_QUANTITIES]].assign(
        group=group[scan],
        place=scan_places(survey)[scan],
        z_m=survey.scans["floor"].to_numpy()[scan] * _FLOOR_APART_M,
        **dict(zip(XY, survey.xy_m[scan].T, strict=True)),
    )
    return rows.groupby(["group", "place", "ap"], as_index=False).median()


def _differences(ours: pd.DataFrame, theirs: pd.DataFrame, reach_m: float) -> pd.DataFrame:
    """Ours minus theirs, for each of our readings with a like one at their nearest place."""
    places = theirs.drop_duplicates("place")
    apart_m, nearest = KDTree(places[[*XY, "z_m"]]).query(ours[[*XY, "z_m"]])
    near = ours.assign(place=places["place"].to_numpy()[nearest])[apart_m <= reach_m]
    pairs = near.merge(theirs, on=["place", "ap"], suffixes=("", "_theirs"))
    changes = {name: pairs[name] - pairs[f"{name}_theirs"] for name in _QUANTITIES}
    return pd.DataFrame({"ap": pairs["ap"], "level_dbm": pairs[f"{RSS}_theirs"], **changes})


def align_devices(survey: Survey, say: Say) -> Survey:
    """Shifts each device's readings to those of the device that scanned most."""
    devices = list(survey.scans["device"].value_counts().index)
    if len(devices) == 1 or not survey.has_positions:
        return survey
    device = survey.scans["device"].to_numpy()
    levels, readings = _levels(survey, device), survey.readings.copy()
    aligned = devices[:1]
    # A second round reaches devices that only overlap one that was aligned in the first.
    for name in devices[1:] * 2:
        ours, theirs = levels[levels["group"] == name], levels[levels["group"].isin(aligned)]
        if name in aligned or ours.empty or theirs.empty:
            continue
        pairs = _differences(ours, theirs, _DEVICE_REACH_M)
        pairs[RSS] = pairs[RSS].where(pairs["level_dbm"] > _LOUD_DBM)
        offsets = pairs[_QUANTITIES].median().where(pairs[_QUANTITIES].count() >= _MIN_DEVICE_PAIRS)
        if offsets.notna().any():
            offsets = offsets.fillna(0)
            readings.loc[device[readings["scan"]] == name, _QUANTITIES] -= offsets
            levels.loc[ours.index, _QUANTITIES] -= offsets
            aligned.append(name)
            say(
                f"Device {name!r} reads {offsets[RANGE]:+.2f} m and {offsets[RSS]:+.1f} dB "
                f"against {devices[0]!r}, and was aligned to it"
            )
    for name in devices:
        if name not in aligned:
            say(f"Device {name!r} shares no place with the others, so it could not be aligned")
    return replace(survey, readings=readings)


def _oldest_first(runs: list[str]) -> list[str]:
    """By the dates that `survey` puts in their names, or else in the order given."""
    dates = [re.search(_DATED_RUN, run) for run in runs]
    order = sorted(range(len(runs)), key=lambda at: match[0] if (match := dates[at]) else "")
    return [runs[at] for at in order]


def prefer_newest(survey: Survey, say: Say) -> Survey:
    """Drops an AP's readings from each run that a newer run contradicts."""
    if survey.scans["run"].nunique() == 1 or not survey.has_positions:
        return survey
    # `survey --at` makes a run of each point; such small runs are compared day by day.
    run = survey.scans["run"]
    small = pd.Series(scan_places(survey)).groupby(run).transform("nunique") < _MIN_RUN_PAIRS
    day = run.str.extract(r"^(.*\d{8})T\d{6}Z")[0]
    run = run.mask(small & day.notna(), day)
    runs = _oldest_first(list(run.unique()))
    age = pd.Index(runs[::-1]).get_indexer(run)
    levels = _levels(survey, age)
    outdated_from = np.full(len(survey.aps), len(runs))
    for one, ours in levels.groupby("group"):
        newer = levels["group"] < np.minimum(one, outdated_from[levels["ap"]])
        if ours["place"].nunique() < _MIN_RUN_PAIRS or not newer.any():
            continue
        pairs = _differences(ours, levels[newer], _RUN_REACH_M)
        changes = (pairs[_QUANTITIES] - pairs[_QUANTITIES].median()).abs().groupby(pairs["ap"])
        usual = changes.median().where(changes.count() >= _MIN_RUN_PAIRS)
        for ap in usual.index[(usual > pd.Series(_MOVED)).any(axis=1)]:
            if outdated_from[ap] > one:
                outdated_from[ap] = one
                say(
                    f"{survey.aps[ap]} reads differently since run {runs[-1 - one]!r}; "
                    "it was probably moved, so only its newer readings are used"
                )
    current = age[survey.readings["scan"]] < outdated_from[survey.readings["ap"]]
    return replace(survey, readings=survey.readings[current].reset_index(drop=True))
