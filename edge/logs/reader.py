"""Reads a scan log on a device. Training shares all of the steps:

1. `text.py` and `table.py` find the header and split the file into cells.
2. `headers.py` tells which column is which.
3. `cells.py` and `rows.py` parse the cells. `loggers/` gives the same rows from other apps' files.
4. `scans.py` groups the rows into scans, and `waypoints.py` gives a walk's readings positions.
"""

import itertools
import os
from typing import Callable, Dict, Iterable, Iterator, List, Optional, Tuple

import numpy as np

from edge.errors import InputError, NoScansError
from edge.logs.advice import unknown_table
from edge.logs.cells import cell_name, factorize
from edge.logs.chosen import NoColumnsOption
from edge.logs.encoding import MOTION_HEADER
from edge.logs.headers import find_columns, is_log_header
from edge.logs.limits import is_gzipped, unpacked_blocks
from edge.logs.loggers.read import logger_of, logger_rows
from edge.logs.motion import complete_poses, merge_motion, sorted_motion
from edge.logs.order import MotionOrder, ScanOrder, sort_late_scans
from edge.logs.rows import Rows, in_blocks, join_rows, parse_rows, refuse_rows, select_rows
from edge.logs.scans import group_rows, only_scans, to_readings, whole_scans
from edge.logs.table import Cells, find_table
from edge.logs.text import text_layouts
from edge.logs.waypoints import label_from_waypoints
from edge.scan import Event, Reading
from edge.site import Place

_MAX_COORDINATE = 1e10
_SHORT_LOG_BYTES = 2**21
_CONVERT = "wifiloc convert makes a scan log from any table that it reads"
_EXPECTED = f"a scan log, with time_s, bssid, and rss_dbm or range_m; {_CONVERT}"
_ZEROS = bytes(64)


def read_rows(path: str, labels: bool) -> Iterator[Rows]:
    """Yields rows of every kind. Another app's waypoints are included only with `labels`."""
    logger = logger_of(path)
    if logger:
        return logger_rows(logger, path, labels)
    return parse_rows(path, _log_cells(path), labels, NoColumnsOption())


def _log_cells(path: str) -> Iterator[Cells]:
    layouts, chosen = text_layouts(path), NoColumnsOption()
    table = find_table(layouts, chosen, lambda header: is_log_header(header, chosen))
    if not table:
        raise unknown_table(path, layouts(), chosen, _EXPECTED)
    columns = find_columns(table, chosen)
    if "time_s" not in columns:
        raise table.error(f"its header has no time_s; {_CONVERT}")
    yield from table.blocks(columns)


def read_scan_log(path: str) -> Iterator[Tuple[str, Event]]:
    """Yields (run, scan or motion), sorted by run and then by time. Labels are not read.

    The whole file is checked before this returns. A long log that is in order is then read again
    as it is replayed, in constant memory.
    """
    if not _is_held_in_memory(path):
        motion_order = MotionOrder()
        order = _checked_order(path, _scan_rows(path, False, motion_order.add))
        if order:
            return _streamed_events(path, order, motion_order)
    motion: List[Rows] = []
    table = group_rows(path, _in_one_block(path, _scan_rows(path, False, motion.append)))
    _, runs = factorize(table.rows["run"][table.newest_rows].tolist())
    run_numbers = {run: number for number, run in enumerate(runs)}
    return merge_motion(table.scans(), sorted_motion(motion, run_numbers), run_numbers)


def _streamed_events(
    path: str, order: ScanOrder, motion_order: MotionOrder
) -> Iterator[Tuple[str, Event]]:
    scans = (scan for rows in _scan_rows(path, False) for scan in group_rows(path, rows).scans())
    # Motion is read in a pass of its own, because its rows may be anywhere in the file.
    blocks = read_rows(path, False) if motion_order.runs else ()
    poses: Iterable[Rows] = filter(None, map(complete_poses, blocks))
    if not motion_order.is_sorted(order.run_numbers):
        poses = sorted_motion(list(poses), order.run_numbers)
    in_order = sort_late_scans(scans) if order.has_late_scans else scans
    return merge_motion(in_order, poses, order.run_numbers)


def is_interrupted_write(path: str) -> bool:
    """Whether the file is part of a header, or has blocks of zeros, as after a power cut."""
    head = b""
    for block in unpacked_blocks(path):
        head = head or block
        if _ZEROS in block:
            return True
    return MOTION_HEADER.startswith(head.strip(b"\0\n"))


def read_devices(path: str) -> Dict[str, str]:
    """Maps each run of a scan log to its device, if the log names one."""
    devices: Dict[str, str] = {}
    for cells in () if logger_of(path) else _log_cells(path):
        if "device" not in cells.columns:
            break
        pairs = dict(zip(cells.columns.get("run", itertools.repeat("")), cells.columns["device"]))
        devices.update({cell_name(run): cell_name(name) for run, name in pairs.items() if name})
    return devices


def read_labelled(path: str, scale_m: float = 1.0) -> Iterator[Tuple[Place, Reading]]:
    """Yields each reading with its place. Readings that a walk's waypoints miss are left out."""
    for rows in _labelled_rows(path):
        x_m, y_m = rows["x_m"], rows["y_m"]
        unplaced = ~(np.abs(x_m) + np.abs(y_m) < _MAX_COORDINATE)
        refuse_rows(path, rows, unplaced, "x_m and y_m must say where the reading was taken")
        floors, buildings = ([name or None for name in rows[n]] for n in ("floor", "building"))
        places = map(Place, (x_m * scale_m).tolist(), (y_m * scale_m).tolist(), floors, buildings)
        yield from zip(places, to_readings(rows, slice(None)))


def _labelled_rows(path: str) -> Iterator[Rows]:
    """Streams a log that is in order. A walk is held in memory, as it needs all its waypoints."""
    waypoints: List[Rows] = []
    order = _checked_order(path, _scan_rows(path, True, on_waypoints=waypoints.append))
    in_order = order and not order.has_late_scans
    if in_order and not waypoints:
        for rows in _scan_rows(path, True):
            _refuse_degrees(path, rows)
            yield rows
        return
    waypoints.clear()
    motion: List[Rows] = []
    rows = _in_one_block(path, _scan_rows(path, True, motion.append, waypoints.append))
    rows = rows if in_order else group_rows(path, rows).rows
    _refuse_degrees(path, join_rows(waypoints) if waypoints else rows)
    if waypoints:
        in_walk = label_from_waypoints(path, rows, join_rows(waypoints), motion)
        rows = select_rows(rows, ~(in_walk & np.isnan(rows["x_m"])))
    yield from in_blocks(rows)


def _refuse_degrees(path: str, rows: Rows) -> None:
    may_be_degrees = (np.abs(rows["x_m"]) <= 180) & (np.abs(rows["y_m"]) <= 90)
    if np.any(rows.get("named_degrees", False)) and may_be_degrees.any():
        raise InputError(
            f"{path}: has latitudes and longitudes; a device needs x_m and y_m, in the "
            "bundle's frame (`wifiloc survey` records those)"
        )


def _is_held_in_memory(path: str) -> bool:
    """True of a short log, and of another app's file, whose parser reads it whole anyway."""
    is_plain = os.path.isfile(path) and not is_gzipped(path)
    return bool((is_plain and os.path.getsize(path) <= _SHORT_LOG_BYTES) or logger_of(path))


def _scan_rows(
    path: str,
    labels: bool,
    on_motion: Callable[[Rows], None] = lambda _: None,
    on_waypoints: Callable[[Rows], None] = lambda _: None,
) -> Iterator[Rows]:
    return whole_scans(path, only_scans(path, read_rows(path, labels), on_motion, on_waypoints))


def _in_one_block(source: str, blocks: Iterable[Rows]) -> Rows:
    blocks = list(blocks)
    if not blocks:
        raise NoScansError(f"{source}: has no Wi-Fi scans")
    return join_rows(blocks)


def _checked_order(source: str, blocks: Iterable[Rows]) -> Optional[ScanOrder]:
    """Checks every scan. Returns None if there are none, or as soon as they need sorting."""
    order = ScanOrder()
    for rows in blocks:
        if not order.add(rows):
            return None
        group_rows(source, rows)  # for its checks
    return order if order.run_numbers else None
