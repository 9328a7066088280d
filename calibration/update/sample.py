"""The bundle's labelled sample, kept true as its APs change."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from calibration.survey.model import XY, Survey
from calibration.update.changes import Changes
from calibration.update.ranging import ChangedFloor
from edge.bundle.archive import Bundle
from edge.bundle.survey_sample import READING_COLUMNS, READINGS, SCAN_COLUMNS, SCANS
from edge.scan import KINDS, RANGE, RSS


def changed_sample(bundle: Bundle, changes: Changes, floors: Iterable[ChangedFloor]) -> Survey:
    """A replacement takes over its predecessor's readings. Those of moved and dead APs go."""
    scans = pd.DataFrame(bundle.array(SCANS), columns=SCAN_COLUMNS)
    scans = scans.astype({"sequence": int, "floor": int})
    scans["kind"] = np.array(KINDS)[scans["kind"].to_numpy(int)]
    readings = pd.DataFrame(bundle.array(READINGS), columns=READING_COLUMNS, dtype=float)
    scan, old = (readings[name].to_numpy(int) for name in ("scan", "ap"))
    ap = changes.surveyed_number[old]
    readings = readings.assign(
        scan=scan, ap=ap, **{axis: scans[axis].to_numpy()[scan] for axis in XY}
    )
    readings[RSS] += changes.gain_db[old]
    for floor in floors:
        if floor.spec.quantities[0].name == RANGE:
            shift_m = np.zeros(len(changes.aps))
            shift_m[list(floor.spec.aps)] = floor.shifts[:1]
            readings[RANGE] += shift_m[ap] * (scans["floor"].to_numpy()[scan] == floor.spec.floor)
    names = tuple(one.name for one in changes.site_aps())
    return Survey(names, tuple(bundle.floors), scans, readings[ap >= 0].reset_index(drop=True))
