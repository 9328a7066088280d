"""Tells which logger wrote a file, and gives its recordings as rows."""

import contextlib
import gzip
import operator
import os
import zlib
from types import ModuleType
from typing import Dict, Iterator, List, Optional, Tuple

import numpy as np

from edge.logs.encoding import ODOMETRY
from edge.logs.loggers import anyplace, getsensordata, trace
from edge.logs.loggers.records import NOWHERE, Heard, Recording
from edge.logs.rows import MEASUREMENTS, Rows, refuse_rows
from edge.motion.pedometer import Pedometer
from edge.motion.samples import InertialSample
from edge.scan import FULL, MOTION, RSS, WAYPOINT, Motion, ap_key

_HEAD_BYTES = 2**16


def logger_of(path: str) -> Optional[ModuleType]:
    """By the first line that is no comment. Why a file cannot be read is left to its reader."""
    head = b""
    opener = gzip.open if path.lower().endswith(".gz") else open
    if os.path.isfile(path):
        with contextlib.suppress(OSError, EOFError, zlib.error), opener(path, "rb") as stream:
            head = stream.read(_HEAD_BYTES)
    lines = (line.decode("utf-8-sig", "replace").lstrip() for line in head.splitlines())
    first = next((line for line in lines if line[:1] not in ("", "#", "%")), "")
    loggers = (trace, getsensordata, anyplace)
    return next((logger for logger in loggers if logger.FIRST_LINE.match(first)), None)


def read_inertial(path: str) -> Iterator[InertialSample]:
    """A walk's samples, run after run and in time order within each. Other files have none."""
    logger = logger_of(path)
    for recording in logger.recordings(path, False) if logger else ():
        yield from recording.samples


def logger_rows(logger: ModuleType, path: str, labels: bool) -> Iterator[Rows]:
    for recording in logger.recordings(path, labels):
        if recording.heard or recording.waypoints:
            rows = _rows(recording)
            unnamed = (rows["bssid"] == "") & ~np.isnan(rows[RSS])
            refuse_rows(path, rows, unnamed, "the BSSID is missing")
            rows["named_degrees"] = np.full(len(unnamed), logger is not trace)
            yield rows
            poses = Pedometer().add(recording.samples)
            if poses:
                yield _motion_rows(recording, poses)


def _motion_rows(recording: Recording, poses: List[Motion]) -> Rows:
    rows = {name: np.full(len(poses), np.nan) for name in (*MEASUREMENTS, "x_m", "y_m")}
    names = dict.fromkeys(("scan", "bssid", "floor", "building"), "")
    names.update(kind=MOTION, run=recording.run, device=recording.device)
    rows.update({name: np.full(len(poses), text, object) for name, text in names.items()})
    *numbers, frames = zip(*poses)
    rows.update(zip(("time_s", *ODOMETRY), map(np.array, numbers)))
    rows["odom_frame"] = np.array([frame or "" for frame in frames], object)
    rows["line"] = np.zeros(len(poses), int)  # a pose comes from many lines
    return rows


def _rows(recording: Recording) -> Rows:
    scans: Dict[Tuple[object, ...], Dict[str, Heard]] = {}
    for heard in sorted(recording.heard, key=operator.attrgetter("delivered_s", "seen_s")):
        # A cache may list a BSSID twice, under two SSIDs or channels. The newest stays.
        scans.setdefault((heard.delivered_s, heard.place), {})[ap_key(heard.bssid)] = heard
    table: List[Tuple[object, ...]] = []
    for number, scan in enumerate(scans.values()):
        name = str(number)
        for line, delivered_s, seen_s, bssid, rss_dbm, freq_mhz, place in scan.values():
            time_s = min(seen_s, delivered_s)
            table.append((line, time_s, name, FULL, bssid, rss_dbm, freq_mhz, *place))
        if seen_s < delivered_s:  # a row without an AP says when the scan came
            table.append((line, delivered_s, name, FULL, "", None, None, *NOWHERE))
    for line, time_s, place in recording.waypoints:
        table.append((line, time_s, "", WAYPOINT, "", None, None, *place))
    names = ("line", "time_s", "scan", "kind", "bssid", RSS, "freq_mhz", *NOWHERE._fields)
    columns = {name: [row[at] for row in table] for at, name in enumerate(names)}
    rows = {name: np.full(len(table), np.nan) for name in MEASUREMENTS}
    rows["line"] = np.array(columns["line"])
    for name in ("time_s", RSS, "freq_mhz", "x_m", "y_m"):
        rows[name] = np.array(columns[name], float)
    for name in ("scan", "kind", "bssid", "floor", "building"):
        rows[name] = np.array([text or "" for text in columns[name]], object)
    for name in ("run", "device"):
        rows[name] = np.full(len(table), getattr(recording, name), object)
    return rows
