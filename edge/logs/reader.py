"""The one reader of scan logs, for training and for devices.

A file (`text`) is a `table` of `cells`, which become `rows`, and then `scans`.
"""

import itertools
import os
from typing import Callable, Dict, Iterable, Iterator, List, Optional, Tuple

import numpy as np

from edge.errors import InputError, NoScansError
from edge.logs.advice import unknown_table
from edge.logs.cells import cell_name, numbered
from edge.logs.chosen import NotOffered
from edge.logs.encoding import MOTION_HEADER
from edge.logs.headers import find_columns, is_log_header
from edge.logs.limits import unpacked_blocks
from edge.logs.loggers.read import logger_of, logger_rows
from edge.logs.motion import among_scans, sorted_motion, whole_poses, without_motion
from edge.logs.order import MotionOrder, ScanOrder, late_scans_in_turn
from edge.logs.rows import Rows, joined, parse_rows, refuse_rows, slices, taken
from edge.logs.scans import check_scan_sizes, group_rows, readings, scan_starts
from edge.logs.table import Cells, find_table
from edge.logs.text import text_ways
from edge.logs.waypoints import place_rows, without_waypoints
from edge.scan import Event, Reading
from edge.site import Place

_MAX_COORDINATE = 1e10
_SHORT_LOG_BYTES = 2**21
_CONVERT = "wifiloc convert makes a scan log from any table that it reads"
_EXPECTED = f"a scan log, with time_s, bssid, and rss_dbm or range_m; {_CONVERT}"
_ZEROS = bytes(64)


def read_rows(path: str, labels: bool) -> Iterator[Rows]:
    """Waypoints and motion are among them. A logger's waypoints are read only with `labels`."""
    logger = logger_of(path)
    if logger:
        return logger_rows(logger, path, labels)
    return parse_rows(path, _log_cells(path), labels, NotOffered())


def _log_cells(path: str) -> Iterator[Cells]:
    ways, chosen = text_ways(path), NotOffered()
    table = find_table(ways, chosen, lambda header: is_log_header(header, chosen))
    if not table:
        raise unknown_table(path, ways(), chosen, _EXPECTED)
    found = find_columns(table, chosen)
    if "time_s" not in found:
        raise table.error(f"its header has no time_s; {_CONVERT}")
    yield from table.blocks(found)


def read_scan_log(path: str) -> Iterator[Tuple[str, Event]]:
    """(run, scan or motion), run after run and in time order within each. Labels are not read.

    The whole file is checked before this returns. A long log that is in order is then read again
    as it is replayed, in constant memory.
    """
    motion_order = MotionOrder()
    order = None if _is_short(path) else _order(path, _scan_rows(path, False, motion_order.add))
    if not order:
        motion: List[Rows] = []
        table = group_rows(path, _all_rows(path, _scan_rows(path, False, motion.append)))
        names = numbered(table.rows["run"][table.newest_rows].tolist())[1]
        runs = {name: number for number, name in enumerate(names)}
        return among_scans(table.scans(), sorted_motion(motion, runs), runs)
    scans = (scan for rows in _scan_rows(path, False) for scan in group_rows(path, rows).scans())
    # Motion has a reader of its own, because its rows may be anywhere among the scans'.
    poses = filter(None, map(whole_poses, read_rows(path, False) if motion_order.runs else ()))
    return among_scans(
        late_scans_in_turn(scans) if order.has_late_scans else scans,
        poses if motion_order.follows(order.runs) else sorted_motion(list(poses), order.runs),
        order.runs,
    )


def is_spoiled(path: str) -> bool:
    """True of what a full disk or a power cut leaves: part of a header, or blocks of zeros."""
    head = b""
    for block in unpacked_blocks(path):
        head = head or block
        if _ZEROS in block:
            return True
    return MOTION_HEADER.startswith(head.strip(b"\0\n"))


def read_devices(path: str) -> Dict[str, str]:
    """The device that each run of a scan log names, if it names one."""
    devices: Dict[str, str] = {}
    for cells in () if logger_of(path) else _log_cells(path):
        if "device" not in cells.columns:
            break
        pairs = dict(zip(cells.columns.get("run", itertools.repeat("")), cells.columns["device"]))
        devices.update({cell_name(run): cell_name(name) for run, name in pairs.items() if name})
    return devices


def read_labelled(path: str, scale_m: float = 1.0) -> Iterator[Tuple[Place, Reading]]:
    """Each reading of a survey log with its place. Those that a walk cannot place are left out."""
    for rows in _placed_rows(path):
        x_m, y_m = rows["x_m"], rows["y_m"]
        unplaced = ~(np.abs(x_m) + np.abs(y_m) < _MAX_COORDINATE)
        refuse_rows(path, rows, unplaced, "x_m and y_m must say where the reading was taken")
        floors, buildings = ([name or None for name in rows[n]] for n in ("floor", "building"))
        places = map(Place, (x_m * scale_m).tolist(), (y_m * scale_m).tolist(), floors, buildings)
        yield from zip(places, readings(rows, slice(None)))


def _placed_rows(path: str) -> Iterator[Rows]:
    """Walks are placed all at once, since each takes all of its waypoints and motion."""
    waypoints: List[Rows] = []
    order = _order(path, _scan_rows(path, True, waypoints=waypoints))
    in_order = order and not order.has_late_scans
    if in_order and not waypoints:
        for rows in _scan_rows(path, True):
            _refuse_degrees(path, rows)
            yield rows
        return
    waypoints.clear()
    motion: List[Rows] = []
    rows = _all_rows(path, _scan_rows(path, True, motion.append, waypoints))
    rows = rows if in_order else group_rows(path, rows).rows
    _refuse_degrees(path, joined(waypoints) if waypoints else rows)
    if waypoints:
        walked = place_rows(path, rows, joined(waypoints), motion)
        rows = taken(rows, ~(walked & np.isnan(rows["x_m"])))
    yield from slices(rows)


def _refuse_degrees(path: str, rows: Rows) -> None:
    may_be_degrees = (np.abs(rows["x_m"]) <= 180) & (np.abs(rows["y_m"]) <= 90)
    if np.any(rows.get("named_degrees", False)) and may_be_degrees.any():
        raise InputError(
            f"{path}: has latitudes and longitudes; a device needs x_m and y_m, in the "
            "bundle's frame (`wifiloc survey` records those)"
        )


def _is_short(path: str) -> bool:
    """If so it is parsed only once, and held. A logger's recording is read whole in any case."""
    plain = os.path.isfile(path) and not path.lower().endswith(".gz")
    return bool((plain and os.path.getsize(path) <= _SHORT_LOG_BYTES) or logger_of(path))


def _scan_rows(
    path: str,
    labels: bool,
    take_motion: Callable[[Rows], None] = lambda _: None,
    waypoints: Optional[List[Rows]] = None,
) -> Iterator[Rows]:
    """Blocks of whole scans. Waypoints are added to the list as they pass."""
    rows = without_motion(path, read_rows(path, labels), take_motion)
    return whole_scans(path, without_waypoints(rows, [] if waypoints is None else waypoints))


def _all_rows(source: str, blocks: Iterable[Rows]) -> Rows:
    every = list(blocks)
    if not every:
        raise NoScansError(f"{source}: has no Wi-Fi scans")
    return joined(every)


def whole_scans(source: str, blocks: Iterable[Rows]) -> Iterator[Rows]:
    """The same rows, in blocks that part no neighbouring rows of one scan."""
    held: Rows = {}
    for block in blocks:
        rows = joined([held, block]) if held else block
        starts = scan_starts(rows)
        check_scan_sizes(source, rows, np.r_[starts, len(rows["line"])])
        held = taken(rows, slice(starts[-1], None))
        if starts[-1]:
            yield taken(rows, slice(starts[-1]))
    if held:
        yield held


def _order(source: str, blocks: Iterable[Rows]) -> Optional[ScanOrder]:
    """None if there are no scans, or they need sorting. Otherwise all of them were checked."""
    order = ScanOrder()
    for rows in blocks:
        if not order.add(rows):
            return None
        group_rows(source, rows)
    return order if order.runs else None
