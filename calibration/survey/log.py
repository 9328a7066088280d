"""A scan log's rows, from the reader that devices use, as a survey's tables."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
import pandas as pd

from calibration.survey import limits
from calibration.survey.model import MEASUREMENTS, MOTION_COLUMNS, XY, no_motion
from edge.cached import CacheFilter
from edge.logs.encoding import ODOMETRY
from edge.logs.limits import MAX_SCAN_ROWS, check_count
from edge.logs.motion import without_motion
from edge.logs.rows import Rows, joined, taken
from edge.logs.scans import group_rows, refuse_reused
from edge.logs.waypoints import place_rows, without_waypoints
from edge.scan import MAX_SWEEP_S, RANGE, RSS, ap_key
from edge.site import Floor

_LABELS = ["time_s", "building", "floor", *XY, "run", "device", "line", "named_degrees"]

# APs, scans, readings and motion
Tables = tuple[tuple[str, ...], pd.DataFrame, pd.DataFrame, pd.DataFrame]


def log_tables(source: str, blocks: Iterable[Rows]) -> Tables:
    """The log's tables, less all that is cached.

    Below the scans come the waypoints of their runs, as rows of that kind.
    """
    marked: list[Rows] = []
    motion: list[Rows] = []
    blocks = without_waypoints(without_motion(source, blocks, motion.append), marked)
    scanned = _all_rows(source, blocks)
    if not scanned:
        return (), pd.DataFrame(), pd.DataFrame(), no_motion()
    table = group_rows(source, joined(scanned))
    del scanned
    if marked:
        place_rows(source, table.rows, joined(marked), motion)
    rows = table.rows
    scan = np.repeat(np.arange(len(table.kinds)), np.diff(table.bounds))
    _check_one_place_at_a_time(source, rows, scan)
    spelling, spellings = pd.factorize(rows["bssid"])
    key = pd.factorize(np.array([ap_key(name) for name in spellings], object))[0][spelling]
    new_rows, new_scans = fresh_rows(rows, table.bounds, table.kinds)

    labels = [name for name in _LABELS if name in rows]
    scans = pd.DataFrame({name: rows[name][table.newest_rows[new_scans]] for name in labels})
    scans["kind"] = table.kinds[new_scans]
    if marked:
        marks = pd.DataFrame(joined(marked))[scans.columns].sort_values("time_s", kind="stable")
        scans = pd.concat([scans, marks[marks["run"].isin(scans["run"])]], ignore_index=True)
    scans = scans.assign(sequence=pd.factorize(scans["run"])[0], location="")
    ap, _ = pd.factorize(key[new_rows])
    aps = tuple(rows["bssid"][new_rows[np.unique(ap, return_index=True)[1]]])
    readings = {"scan": (np.cumsum(new_scans) - 1)[scan[new_rows]], "ap": ap}
    readings |= {name: rows[name][new_rows] for name in ["time_s", *MEASUREMENTS]}
    # A position on another floor than the scan's would be taken for one on its own.
    newest = table.newest_rows[scan]
    same_floor = np.all([rows[name] == rows[name][newest] for name in Floor._fields], axis=0)
    readings |= {axis: np.where(same_floor, rows[axis], np.nan)[new_rows] for axis in XY}
    return aps, scans, pd.DataFrame(readings, copy=False), _motion_table(motion, scans)


def _motion_table(motion: list[Rows], scans: pd.DataFrame) -> pd.DataFrame:
    if not motion:
        return no_motion()
    rows = joined(motion)
    columns = [pd.Index(scans["run"].unique()).get_indexer(pd.Index(rows["run"]))]
    columns += [rows[name] for name in ("time_s", *ODOMETRY)]
    table = pd.DataFrame(dict(zip(MOTION_COLUMNS, columns, strict=True)))
    return table[table["sequence"] >= 0].sort_values(["sequence", "time_s"], ignore_index=True)


def _all_rows(source: str, blocks: Iterable[Rows]) -> list[Rows]:
    """Counts as it goes, so that a log over a limit is refused before it fills the memory."""
    kept, aps, floors = list[Rows](), set[str](), set[tuple[str, str]]()
    scan, scan_rows = None, 0
    for rows in blocks:
        # `group_rows` will refuse a scan that fills so many blocks.
        first, last = ((rows["run"][at], rows["scan"][at] or rows["time_s"][at]) for at in (0, -1))
        scan, scan_rows = last, len(rows["line"]) + scan_rows if scan == first == last else 0
        if scan_rows > MAX_SCAN_ROWS:
            return [*kept, rows]
        aps.update(map(ap_key, set(rows["bssid"].tolist()) - {""}))
        buildings, levels = (rows[name].tolist() for name in Floor._fields)
        floors.update(zip(buildings, levels, strict=True))
        check_count(source, len(aps), limits.MAX_APS, "APs or more")
        check_count(source, len(floors), limits.MAX_FLOORS, "floors or more")
        kept.append(rows)
    return kept


def _check_one_place_at_a_time(source: str, rows: Rows, scan: np.ndarray) -> None:
    at_once = np.flatnonzero((np.diff(scan) == 0) & (np.diff(rows["time_s"]) == 0))
    moved = np.any([np.abs(np.diff(rows[axis])[at_once]) > 0 for axis in XY], axis=0)
    later = at_once[moved] + 1
    refuse_reused(source, taken(rows, later[rows["scan"][later] != ""]))


def fresh_rows(
    rows: Rows, bounds: np.ndarray, kinds: Iterable[str]
) -> tuple[np.ndarray, np.ndarray]:
    """By a device's rule: the rows to keep, and for each scan whether it was more than a repeat."""
    columns = [rows[name] for name in ("time_s", "bssid", RSS, RANGE)]
    kept, new_scans = rows["bssid"] != "", []
    last_run, last_s, cache = None, math.inf, CacheFilter()
    spans = itertools.pairwise(bounds.tolist())
    for (start, end), kind, run in zip(
        spans, kinds, rows["run"][bounds[:-1]].tolist(), strict=True
    ):
        if run != last_run:
            last_run, last_s, cache = run, math.inf, CacheFilter()
        cells = [column[start:end].tolist() for column in columns]
        end_s = cells[0][-1]
        # A survey's sweep over every channel can be slow, but it began after the last scan.
        earliest_s, last_s = min(end_s - MAX_SWEEP_S, last_s), end_s
        numbers = range(start, end)
        fresh = cache.fresh(kind, zip(*cells, numbers, numbers, strict=True), earliest_s)
        new_scans.append(fresh.time_s > -math.inf or not fresh.known)
        if len(fresh.readings) < end - start or not new_scans[-1]:
            named = [reading[-1] for reading in fresh.readings if reading[1] and new_scans[-1]]
            kept[start:end] = False
            kept[named] = True
    return np.flatnonzero(kept), np.array(new_scans, bool)
