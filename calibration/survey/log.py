"""Turns a scan log, which has a row for each reading, into tables of scans and readings."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.model import MEASUREMENTS, MOTION_COLUMNS, XY, no_motion
from edge.cached import CacheFilter
from edge.errors import InputError
from edge.features.rolling import STEP_S
from edge.logs.encoding import ODOMETRY
from edge.logs.limits import MAX_SCAN_ROWS, check_count
from edge.logs.rows import Rows, join_rows, select_rows
from edge.logs.scans import ScanTable, group_rows, only_scans, refuse_reused_label
from edge.logs.table import Cells
from edge.logs.waypoints import label_from_waypoints
from edge.scan import MAX_SWEEP_S, RANGE, RSS, ap_key
from edge.site import Floor

_SCAN_COLUMNS = ["time_s", "building", "floor", *XY, "run", "device", "line", "named_degrees"]
_SAME_IN_A_SCAN = ("run", "device", "building", "floor", "x_m", "y_m")
_BETWEEN_PLACES_S = 60.0  # long enough for the localizer to forget the last place


class SurveyTables(NamedTuple):
    """What one file or sheet holds. Unlike in a `Survey`, buildings and floors are still text."""

    aps: tuple[str, ...]
    scans: pd.DataFrame  # followed by the waypoints, as rows of that kind
    readings: pd.DataFrame
    motion: pd.DataFrame


def log_tables(source: str, blocks: Iterable[Rows]) -> SurveyTables:
    """Leaves out cached readings, as a device does."""
    waypoints: list[Rows] = []
    motion: list[Rows] = []
    held = list(_within_limits(source, only_scans(source, blocks, motion.append, waypoints.append)))
    if not held:
        return SurveyTables((), pd.DataFrame(), pd.DataFrame(), no_motion())
    table = group_rows(source, join_rows(held))
    del held  # it is a second copy of every row
    rows = table.rows
    if waypoints:
        label_from_waypoints(source, rows, join_rows(waypoints), motion)
    scan = np.repeat(np.arange(len(table.kinds)), np.diff(table.bounds))
    _check_one_place_at_a_time(source, rows, scan)
    kept_rows, kept_scans = uncached(table)

    columns = [name for name in _SCAN_COLUMNS if name in rows]
    scans = pd.DataFrame({name: rows[name][table.newest_rows[kept_scans]] for name in columns})
    scans["kind"] = table.kinds[kept_scans]
    if waypoints:
        marks = pd.DataFrame(join_rows(waypoints))[scans.columns].sort_values(
            "time_s", kind="stable"
        )
        scans = pd.concat([scans, marks[marks["run"].isin(scans["run"])]], ignore_index=True)
    scans = scans.assign(sequence=pd.factorize(scans["run"])[0], location="")

    ap, aps = _number_aps(rows["bssid"][kept_rows])
    readings = {"scan": (np.cumsum(kept_scans) - 1)[scan[kept_rows]], "ap": ap}
    readings |= {name: rows[name][kept_rows] for name in ["time_s", *MEASUREMENTS]}
    # A reading has no floor of its own, so a position on another floor than its scan's is dropped.
    newest = table.newest_rows[scan]
    same_floor = np.all([rows[name] == rows[name][newest] for name in Floor._fields], axis=0)
    readings |= {axis: np.where(same_floor, rows[axis], np.nan)[kept_rows] for axis in XY}
    return SurveyTables(
        aps, scans, pd.DataFrame(readings, copy=False), _motion_table(motion, scans)
    )


def _number_aps(bssids: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each reading's AP number, and each AP's name as the log first spells it."""
    spelling, spellings = pd.factorize(bssids)
    ap, _ = pd.factorize(np.array([ap_key(name) for name in spellings], object))
    _, first = np.unique(ap, return_index=True)
    return ap[spelling], tuple(spellings[first])


def _motion_table(motion: list[Rows], scans: pd.DataFrame) -> pd.DataFrame:
    if not motion:
        return no_motion()
    rows = join_rows(motion)
    columns = [pd.Index(scans["run"].unique()).get_indexer(pd.Index(rows["run"]))]
    columns += [rows[name] for name in ("time_s", *ODOMETRY)]
    table = pd.DataFrame(dict(zip(MOTION_COLUMNS, columns, strict=True)))
    return table[table["sequence"] >= 0].sort_values(["sequence", "time_s"], ignore_index=True)


def _within_limits(source: str, blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Passes the blocks on, but stops before a log that is over a limit can fill the memory."""
    aps, floors = set[str](), set[tuple[str, str]]()
    last_scan, rows_in_scan = None, 0
    for rows in blocks:
        yield rows
        is_same_scan = last_scan == _scan_key(rows, 0) == _scan_key(rows, -1)
        rows_in_scan = rows_in_scan + len(rows["line"]) if is_same_scan else 0
        if rows_in_scan > MAX_SCAN_ROWS:
            return  # `group_rows` will refuse that scan
        last_scan = _scan_key(rows, -1)
        aps.update(map(ap_key, set(rows["bssid"].tolist()) - {""}))
        floors.update(zip(rows["building"].tolist(), rows["floor"].tolist(), strict=True))
        check_count(source, len(aps), limits.MAX_APS, "APs or more")
        check_count(source, len(floors), limits.MAX_FLOORS, "floors or more")


def _scan_key(rows: Rows, at: int) -> tuple[str, object]:
    return rows["run"][at], rows["scan"][at] or rows["time_s"][at]


def _check_one_place_at_a_time(source: str, rows: Rows, scan: np.ndarray) -> None:
    """If one scan has two positions at the same time, its label was used for two scans."""
    at_once = np.flatnonzero((np.diff(scan) == 0) & (np.diff(rows["time_s"]) == 0))
    moved = np.any([np.abs(np.diff(rows[axis])[at_once]) > 0 for axis in XY], axis=0)
    later = at_once[moved] + 1
    refuse_reused_label(source, select_rows(rows, later[rows["scan"][later] != ""]))


def uncached(table: ScanTable) -> tuple[np.ndarray, np.ndarray]:
    """Applies a device's `CacheFilter`. Returns masks of the rows and of the scans to keep."""
    rows = table.rows
    columns = [rows[name] for name in ("time_s", "bssid", RSS, RANGE)]
    kept_rows, kept_scans = rows["bssid"] != "", []
    last_run, last_end_s, cache = None, math.inf, CacheFilter()
    spans = itertools.pairwise(table.bounds.tolist())
    runs = rows["run"][table.bounds[:-1]].tolist()
    for (start, end), kind, run in zip(spans, table.kinds, runs, strict=True):
        if run != last_run:
            last_run, last_end_s, cache = run, math.inf, CacheFilter()
        times_s, *values = (column[start:end].tolist() for column in columns)
        # A survey's sweep over every channel can be slow, but it began after the last scan ended.
        earliest_s, last_end_s = min(times_s[-1] - MAX_SWEEP_S, last_end_s), times_s[-1]
        # The filter ignores a reading's last two fields, so they can carry the row's index.
        indices = range(start, end)
        fresh = cache.fresh(kind, zip(times_s, *values, indices, indices, strict=True), earliest_s)
        kept_scans.append(fresh.time_s > -math.inf or not fresh.known)
        if not kept_scans[-1]:
            kept_rows[start:end] = False
        elif len(fresh.readings) < end - start:
            kept_rows[start:end] = False
            kept_rows[[index for _, bssid, *_, index in fresh.readings if bssid]] = True
    return kept_rows, np.array(kept_scans, bool)


def infer_scans(source: str, blocks: Iterable[Cells]) -> Iterator[Cells]:
    """Adds a `time_s` column to a log that has none, or else a `scan` column.

    A scan ends where the place or the `scan` label changes, or where an AP comes again.
    """
    time_s, last_place, last_label, heard = 0.0, None, "", set[str]()
    aps, row_count, scan_count = set[str](), 0, 0
    for cells in blocks:
        columns, added = dict(cells.columns), []
        missing = "scan" if "time_s" in columns else "time_s"
        labels = columns.pop("scan", [""] * len(cells.lines))
        places = [columns[name] for name in _SAME_IN_A_SCAN if name in columns]
        for row in zip(columns["bssid"], labels, *places, strict=True):
            ap, label, *place = map(str.strip, row)
            if not ap and not any(place):
                added.append("")
                continue
            if place != last_place or label != last_label or ap in heard:
                time_s += STEP_S if place == last_place else _BETWEEN_PLACES_S
                last_place, last_label, heard = place, label, set()
                scan_count += 1
            heard.add(ap)
            aps.add(ap)
            row_count += 1
            added.append(str(scan_count) if missing == "scan" else f"{time_s:.3f}")
        yield cells._replace(columns={**columns, missing: added})
    if len(aps) > 2 and row_count < 1.5 * scan_count:
        raise InputError(
            f"{source}: its rows are not listed scan by scan, and no times tell the scans apart; "
            "add a scan column, and sort by it"
        )
