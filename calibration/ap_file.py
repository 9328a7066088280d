"""The optional file of AP positions and addresses."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.sheets import open_sheets
from calibration.survey import Survey
from edge.errors import InputError
from edge.scan import ap_key, is_address


@dataclass(frozen=True)
class ApFile:
    """What the file says, by `ap_key` of the survey's name for the AP."""

    xy_m: dict[str, tuple[float, float]] = field(default_factory=dict)
    address: dict[str, str] = field(default_factory=dict)
    building: dict[str, str] = field(default_factory=dict)

    def position_m(self, name: str, building: str | None) -> tuple[float, float]:
        """NaN if not given, or given in another building, whose frame may differ."""
        key = ap_key(name)
        elsewhere = building is not None and self.building.get(key, building) != building
        return (np.nan, np.nan) if elsewhere else self.xy_m.get(key, (np.nan, np.nan))


def read_ap_file(path: Path, survey: Survey, scale_m: float = 1.0) -> ApFile:
    sheet, *others = open_sheets(path, {"ap", "x", "y"}.issubset, "the columns ap, x, y")
    if others:
        raise InputError(f"{path}: has APs on several sheets; put them on one")
    rows = pd.concat(list(sheet.chunks(["ap", "bssid", "building"])))
    xy_m = np.column_stack([sheet.numbers(rows, axis) for axis in "xy"]) * scale_m
    labels = (sheet.labels(rows, column) for column in ("ap", "bssid", "building"))
    surveyed = {ap_key(name) for name in survey.aps}
    result, seen = ApFile(), set[str]()
    for line, (x_m, y_m), name, bssid, building in zip(rows.index, xy_m, *labels, strict=True):
        if not name:
            raise sheet.error(line, "ap is missing")
        if bssid and not is_address(bssid):
            raise sheet.error(line, f"bssid {bssid!r} is not a MAC address")
        aliases = {ap_key(name), ap_key(bssid)} - {""}
        if aliases & seen:
            raise sheet.error(line, f"{min(aliases & seen)!r} is listed twice")
        seen |= aliases
        if aliases <= surveyed and len(aliases) == 2:
            raise sheet.error(line, f"the survey has both {name!r} and {bssid!r}; use one name")
        key = ap_key(bssid) if ap_key(bssid) in surveyed else ap_key(name)
        if np.isfinite([x_m, y_m]).all():
            result.xy_m[key] = (x_m, y_m)
        elif not np.isnan([x_m, y_m]).all():
            raise sheet.error(line, "x and y need two numbers, or must both be empty")
        if bssid:
            result.address[key] = ap_key(bssid)
        if building:
            result.building[key] = building
    if not seen & surveyed:
        raise InputError(f"{path}: names none of the survey's APs, such as {survey.aps[0]!r}")
    return result
