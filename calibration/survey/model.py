"""A survey in memory, as a table of scans and a sparse table of their readings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from edge.places import group_places
from edge.scan import RANGE, RSS, Motion, Reading, Scan, ap_key, rss_from_range_dbm
from edge.site import Floor, Georeference

XY = ["x_m", "y_m"]
MEASUREMENTS = [RSS, RANGE, "range_std_m", "freq_mhz"]
TRUTH = ["sequence", "time_s", "floor", *XY]
MOTION_COLUMNS = ["sequence", *Motion._fields]
_PLACE_RADIUS_M = 0.2
_UNNAMED_PLACE_SCANS = 5


def no_motion() -> pd.DataFrame:
    return pd.DataFrame(columns=MOTION_COLUMNS)


def reading_levels_dbm(readings: pd.DataFrame) -> pd.Series:
    """Each reading's RSS or, where it has none, the RSS that its range suggests."""
    from_range_dbm = rss_from_range_dbm(readings[RANGE].to_numpy())
    return readings[RSS].fillna(pd.Series(from_range_dbm, readings.index))


@dataclass(frozen=True)
class Survey:
    """Labelled scans. A sequence is the scans on one clock: a log's run, or a table's place.

    Scans are in time order within each sequence, and readings are in scan order. NaN is missing.
    """

    aps: tuple[str, ...]
    floors: tuple[Floor, ...]
    # Columns: time_s, kind, sequence, floor (an index into `floors`), x_m, y_m, location, device,
    # file, own_run (the run's name in that file) and run (the two joined, so that it is unique).
    scans: pd.DataFrame
    # Columns: scan and ap (both indices), time_s, MEASUREMENTS, and x_m and y_m at that time.
    readings: pd.DataFrame
    # Columns: TRUTH, sorted by sequence and time. Only walks have waypoints.
    waypoints: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=TRUTH))
    georeference: Georeference | None = None
    # Columns: MOTION_COLUMNS, sorted likewise. Poses are in metres, in the device's own frame.
    motion: pd.DataFrame = field(default_factory=no_motion)

    @property
    def xy_m(self) -> np.ndarray:
        return self.scans[XY].to_numpy(float)

    @property
    def has_positions(self) -> bool:
        return bool(self.scans["x_m"].notna().any())

    def has(self, quantity: str) -> bool:
        return bool(self.readings[quantity].notna().any())

    def levels_dbm(self) -> pd.Series:
        return reading_levels_dbm(self.readings)

    def select(self, keep: np.ndarray) -> "Survey":
        """The scans where `keep` is true. AP and floor numbers stay as they are.

        A waypoint stays if the scan before it does, and a sequence's motion if any of its scans do.
        """
        readings = self.readings[keep[self.readings["scan"]]].reset_index(drop=True)
        readings["scan"] = (np.cumsum(keep) - 1)[readings["scan"]]
        waypoints = self.waypoints
        if len(waypoints):
            waypoints = waypoints[keep[self._scans_before_waypoints()]].reset_index(drop=True)
        scans = self.scans[keep].reset_index(drop=True)
        motion = self.motion
        if len(motion):
            motion = motion[motion["sequence"].isin(scans["sequence"])].reset_index(drop=True)
        return replace(self, scans=scans, readings=readings, waypoints=waypoints, motion=motion)

    def _scans_before_waypoints(self) -> np.ndarray:
        """The index of the scan before each waypoint, or else of its walk's first scan."""
        # The complex keys sort by sequence, and then by time.
        scans, marks = (
            (table["sequence"] + 1j * table["time_s"]).to_numpy()
            for table in (self.scans, self.waypoints)
        )
        first = np.searchsorted(scans.real, marks.real)
        return np.maximum(np.searchsorted(scans, marks, "right") - 1, first)

    def placed(self) -> "Survey":
        """Drops the scans and readings that a walk's waypoints do not reach."""
        if self.waypoints.empty:
            return self
        readings = self.readings.dropna(subset=XY).reset_index(drop=True)
        kept = replace(self, readings=readings).select(self.scans["x_m"].notna().to_numpy())
        walked = self.waypoints["sequence"].isin(kept.scans["sequence"])
        return replace(kept, waypoints=self.waypoints[walked].reset_index(drop=True))

    def select_aps(self, keep: np.ndarray) -> "Survey":
        readings = self.readings[keep[self.readings["ap"]]].reset_index(drop=True)
        readings["ap"] = (np.cumsum(keep) - 1)[readings["ap"]]
        aps = tuple(name for name, kept in zip(self.aps, keep, strict=True) if kept)
        return replace(self, aps=aps, readings=readings)

    def without(self, quantity: str) -> "Survey":
        """Blanks every RSS, or every range."""
        return replace(self, readings=self.readings.assign(**{quantity: np.nan}))

    def without_motion(self) -> "Survey":
        return replace(self, motion=no_motion())

    def moved(self, change: Callable[[np.ndarray], np.ndarray]) -> "Survey":
        """Applies `change`, which maps [point, 2] arrays, to every position."""

        def changed(table: pd.DataFrame) -> pd.DataFrame:
            x_m, y_m = change(table[XY].to_numpy(float)).T
            return table.assign(x_m=x_m, y_m=y_m)

        scans, readings, waypoints = map(changed, (self.scans, self.readings, self.waypoints))
        return replace(self, scans=scans, readings=readings, waypoints=waypoints)

    def radio_scans(self) -> Iterator[Scan]:
        """Yields each scan as a radio would deliver it."""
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

    def motion_of(self, sequence: int) -> list[Motion]:
        if self.motion.empty:
            return []
        start, end = np.searchsorted(self.motion["sequence"], [sequence, sequence + 1])
        poses = self.motion[list(Motion._fields)][start:end].to_numpy(object).tolist()
        return [
            Motion(t, x_m, y_m, yaw_rad, frame or None) for t, x_m, y_m, yaw_rad, frame in poses
        ]


def combine(parts: Sequence[Survey]) -> Survey:
    """Joins surveys, matching their APs and floors by name. Sequences stay separate."""
    names: dict[str, str] = {}
    for part in parts:
        for name in part.aps:
            names.setdefault(ap_key(name), name)
    keys = pd.Index(list(names))
    floors = sorted({floor for part in parts for floor in part.floors}, key=floor_order)
    scans, readings, scan_count, sequence_count = [], [], 0, 0
    walks, motion = [], []
    for part in parts:
        floor_of = np.array([floors.index(floor) for floor in part.floors])
        ap_of = keys.get_indexer(pd.Index([ap_key(name) for name in part.aps], dtype=keys.dtype))
        sequence = part.scans["sequence"] + sequence_count
        scans.append(part.scans.assign(floor=floor_of[part.scans["floor"]], sequence=sequence))
        if len(marks := part.waypoints):
            walk = marks["sequence"] + sequence_count
            walks.append(marks.assign(floor=floor_of[marks["floor"]], sequence=walk))
        if len(part.motion):
            motion.append(part.motion.assign(sequence=part.motion["sequence"] + sequence_count))
        scan = part.readings["scan"] + scan_count
        readings.append(part.readings.assign(scan=scan, ap=ap_of[part.readings["ap"]]))
        scan_count += len(part.scans)
        sequence_count = sequence.max() + 1
    return Survey(
        tuple(names.values()),
        tuple(floors),
        pd.concat(scans, ignore_index=True),
        pd.concat(readings, ignore_index=True),
        pd.concat(walks or [parts[0].waypoints], ignore_index=True),
        motion=pd.concat(motion or [no_motion()], ignore_index=True),
    )


def floor_order(floor: Floor) -> list[tuple[float, str]]:
    """A sort key that compares numbers by value, so that floor 10 follows floor 9."""
    labels = [label or "" for label in floor]
    return [(int(text) if text.removeprefix("-").isdecimal() else np.inf, text) for text in labels]


def scan_places(survey: Survey, radius_m: float = _PLACE_RADIUS_M) -> np.ndarray:
    """Numbers each scan's place, from 0 with no gaps.

    Without positions, a place is a named location, or else a few consecutive scans.
    """
    scans = survey.scans
    if survey.has_positions:
        return group_places(scans["floor"].to_numpy(), survey.xy_m, radius_m)
    if (scans["location"] != "").all():
        keys = [scans["location"].to_numpy()]
    else:
        keys = [np.arange(len(scans)) // _UNNAMED_PLACE_SCANS]
    return pd.Series(0, scans.index).groupby([scans["floor"], *keys]).ngroup().to_numpy()


def with_floor_axis_m(floor: np.ndarray, xy_m: np.ndarray) -> np.ndarray:
    """Adds an axis on which floors lie far apart, so that neighbours are always on one floor."""
    return np.column_stack([floor * 1e6, np.nan_to_num(xy_m)])
