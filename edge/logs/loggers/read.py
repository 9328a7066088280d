"""Tells which logger wrote a file, and gives its recordings as rows."""

import math
import operator
from types import ModuleType
from typing import Any, Dict, Iterator, List, Optional, Tuple

import numpy as np

from edge.logs.encoding import ODOMETRY
from edge.logs.file_kinds import first_bytes
from edge.logs.loggers import anyplace, getsensordata, trace
from edge.logs.loggers.records import Heard, Recording
from edge.logs.rows import MEASUREMENTS, Rows, refuse_rows
from edge.motion.pedometer import Pedometer
from edge.motion.samples import InertialSample
from edge.scan import FULL, MOTION, RSS, WAYPOINT, Motion, ap_key
from edge.site import Place


def logger_of(path: str) -> Optional[ModuleType]:
    """By the first line that is no comment."""
    lines = (
        line.decode("utf-8-sig", "replace").lstrip() for line in first_bytes(path).splitlines()
    )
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
    table: List[Heard] = []
    numbers: List[str] = []
    for number, scan in enumerate(scans.values()):
        table += scan.values()
        line, delivered_s, seen_s = table[-1][:3]
        if seen_s < delivered_s:  # a row without an AP says when the scan came
            table.append(Heard(line, delivered_s, delivered_s, "", math.nan))
        numbers += [str(number)] * (len(table) - len(numbers))
    marks = recording.waypoints
    table += [Heard(line, t, t, "", math.nan, place=place) for line, t, place in marks]
    columns: List[List[Any]] = [[row[at] for row in table] for at in range(len(Heard._fields))]
    lines, delivered, seen, bssids, rss, freqs, places = columns
    rows = {name: np.full(len(table), np.nan) for name in MEASUREMENTS}
    rows.update({RSS: np.array(rss), "freq_mhz": np.array(freqs), "line": np.array(lines)})
    rows["time_s"], rows["bssid"] = np.minimum(seen, delivered), np.array(bssids, object)
    rows["scan"] = np.array(numbers + [""] * len(marks), object)
    rows["kind"] = np.array([FULL] * len(numbers) + [WAYPOINT] * len(marks), object)
    known: Dict[Place, int] = {}
    place = np.array([known.setdefault(one, len(known)) for one in places])
    x_m, y_m, floors, buildings = zip(*known)
    rows["x_m"], rows["y_m"] = np.array([x_m, y_m], float)[:, place]
    for name, texts in ("floor", floors), ("building", buildings):
        rows[name] = np.array([text or "" for text in texts], object)[place]
    for name in ("run", "device"):
        rows[name] = np.full(len(table), getattr(recording, name), object)
    return rows
