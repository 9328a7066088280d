"""A survey in memory: one table of scans and one of readings, so size follows the readings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from edge.scan import RANGE, RSS, Reading, Scan, ap_key, rss_from_range_dbm
from edge.site import Floor

XY = ["x_m", "y_m"]
MEASUREMENTS = [RSS, RANGE, "range_std_m", "freq_mhz"]
_PLACE_M = 0.25
_UNNAMED_PLACE_SCANS = 5


@dataclass(frozen=True)
class Survey:
    """Scans are in time order within a sequence, and readings in scan order. NaN is missing."""

    aps: tuple[str, ...]
    floors: tuple[Floor, ...]
    # time_s, kind, sequence, floor, x_m, y_m, location, device, and run: its file and its own_run
    scans: pd.DataFrame
    readings: pd.DataFrame  # scan, ap, time_s, then MEASUREMENTS

    @property
    def xy_m(self) -> np.ndarray:
        return self.scans[XY].to_numpy(float)

    @property
    def has_positions(self) -> bool:
        return bool(self.scans["x_m"].notna().all())

    def has(self, quantity: str) -> bool:
        return bool(self.readings[quantity].notna().any())

    def levels_dbm(self) -> pd.Series:
        """Each reading's RSS, or where it has none, the RSS that its range suggests."""
        from_range_dbm = rss_from_range_dbm(self.readings[RANGE].to_numpy())
        return self.readings[RSS].fillna(pd.Series(from_range_dbm))

    def select(self, keep: np.ndarray) -> "Survey":
        """The scans where `keep` is true. AP and floor numbers stay as they are."""
        readings = self.readings[keep[self.readings["scan"]]].reset_index(drop=True)
        readings["scan"] = (np.cumsum(keep) - 1)[readings["scan"]]
        return replace(self, scans=self.scans[keep].reset_index(drop=True), readings=readings)

    def select_aps(self, keep: np.ndarray) -> "Survey":
        readings = self.readings[keep[self.readings["ap"]]].reset_index(drop=True)
        readings["ap"] = (np.cumsum(keep) - 1)[readings["ap"]]
        aps = tuple(name for name, kept in zip(self.aps, keep, strict=True) if kept)
        return replace(self, aps=aps, readings=readings)

    def without(self, quantity: str) -> "Survey":
        return replace(self, readings=self.readings.assign(**{quantity: np.nan}))

    def radio_scans(self) -> Iterator[Scan]:
        """Each scan as a radio would hand it over."""
        bounds = np.searchsorted(self.readings["scan"], np.arange(len(self.scans) + 1))
        times_s = self.readings["time_s"].to_numpy()
        names = np.array(self.aps, object)[self.readings["ap"]]
        measured = self.readings[MEASUREMENTS].to_numpy(float)
        for index, (time_s, kind) in enumerate(self.scans[["time_s", "kind"]].to_numpy()):
            span = slice(bounds[index], bounds[index + 1])
            cells = measured[span].astype(object)
            cells[np.isnan(measured[span])] = None
            rows = zip(times_s[span].tolist(), names[span], cells, strict=True)
            yield Scan(time_s, kind, [Reading(time, name, *row) for time, name, row in rows])


def combine(parts: Sequence[Survey]) -> Survey:
    """One survey from several files, each of which keeps its own clock."""
    names: dict[str, str] = {}
    for part in parts:
        for name in part.aps:
            names.setdefault(ap_key(name), name)
    keys = pd.Index(list(names))
    floors = sorted({floor for part in parts for floor in part.floors}, key=floor_order)
    scans, readings, scan_count, sequence_count = [], [], 0, 0
    for part in parts:
        floor_of = np.array([floors.index(floor) for floor in part.floors])
        ap_of = keys.get_indexer(pd.Index([ap_key(name) for name in part.aps], dtype=keys.dtype))
        sequence = part.scans["sequence"] + sequence_count
        scans.append(part.scans.assign(floor=floor_of[part.scans["floor"]], sequence=sequence))
        scan = part.readings["scan"] + scan_count
        readings.append(part.readings.assign(scan=scan, ap=ap_of[part.readings["ap"]]))
        scan_count += len(part.scans)
        sequence_count = sequence.max() + 1
    return Survey(
        tuple(names.values()),
        tuple(floors),
        pd.concat(scans, ignore_index=True),
        pd.concat(readings, ignore_index=True),
    )


def floor_order(floor: Floor) -> list[tuple[float, str]]:
    """Numbers by value, so that floor 10 follows floor 9."""
    labels = [label or "" for label in floor]
    return [(int(text) if text.removeprefix("-").isdecimal() else np.inf, text) for text in labels]


def scan_places(survey: Survey) -> np.ndarray:
    """A place number for each scan, from 0 without holes."""
    scans = survey.scans
    if survey.has_positions:
        keys = list(np.rint(survey.xy_m / _PLACE_M).T)
    elif (scans["location"] != "").all():
        keys = [scans["location"].to_numpy()]
    else:
        keys = [np.arange(len(scans)) // _UNNAMED_PLACE_SCANS]
    return pd.Series(0, scans.index).groupby([scans["floor"], *keys]).ngroup().to_numpy()
