"""Tells which app wrote a file, and converts its recordings to rows."""

import operator
from types import ModuleType
from typing import Dict, Iterator, List, Optional, Tuple

import numpy as np

from edge.logs.encoding import MEASUREMENTS
from edge.logs.limits import first_bytes
from edge.logs.loggers import anyplace, getsensordata, trace
from edge.logs.loggers.records import AppReading, Recording
from edge.logs.rows import Rows, refuse_rows
from edge.motion.pedometer import Pedometer
from edge.scan import FULL, MOTION, RSS, WAYPOINT, Motion, ap_key
from edge.site import Place


def logger_of(path: str) -> Optional[ModuleType]:
    """The module that parses this file, judged by its first line that is not a comment."""
    lines = (
        line.decode("utf-8-sig", "replace").lstrip() for line in first_bytes(path).splitlines()
    )
    first = next((line for line in lines if line[:1] not in ("", "#", "%")), "")
    loggers = (trace, getsensordata, anyplace)
    return next((logger for logger in loggers if logger.FIRST_LINE.match(first)), None)


def logger_rows(logger: ModuleType, path: str, labels: bool) -> Iterator[Rows]:
    for recording in logger.recordings(path, labels):
        if recording.readings or recording.waypoints:
            rows = _scan_and_waypoint_rows(recording)
            unnamed = (rows["bssid"] == "") & ~np.isnan(rows[RSS])
            refuse_rows(path, rows, unnamed, "the BSSID is missing")
            rows["named_degrees"] = np.full(len(unnamed), logger.IN_DEGREES)
            yield rows
            poses = Pedometer().add(recording.samples)
            if poses:
                yield _motion_rows(recording, poses)


def _blank_rows(recording: Recording, count: int, kind: str) -> Rows:
    rows = {name: np.full(count, np.nan) for name in (*MEASUREMENTS, "x_m", "y_m")}
    names = dict.fromkeys(("scan", "bssid", "floor", "building"), "")
    names.update(kind=kind, run=recording.run, device=recording.device)
    rows.update({name: np.full(count, text, object) for name, text in names.items()})
    return rows


def _motion_rows(recording: Recording, poses: List[Motion]) -> Rows:
    time_s, x_m, y_m, yaw_rad, frames = zip(*poses)
    return dict(
        _blank_rows(recording, len(poses), MOTION),
        line=np.zeros(len(poses), int),  # a pose comes from many lines
        time_s=np.array(time_s),
        odom_x_m=np.array(x_m),
        odom_y_m=np.array(y_m),
        odom_yaw_rad=np.array(yaw_rad),
        odom_frame=np.array([frame or "" for frame in frames], object),
    )


def _scan_and_waypoint_rows(recording: Recording) -> Rows:
    entries: List[AppReading] = []
    scan_labels: List[str] = []
    for number, scan in enumerate(_scans(recording.readings)):
        entries += scan
        scan_labels += [str(number)] * len(scan)
    for mark in recording.waypoints:
        entries.append(AppReading(mark.line, mark.time_s, mark.time_s, place=mark.place))
    rows = _blank_rows(recording, len(entries), WAYPOINT)
    rows["kind"][: len(scan_labels)], rows["scan"][: len(scan_labels)] = FULL, scan_labels
    rows["line"] = np.array([entry.line for entry in entries])
    rows["time_s"] = np.array([min(entry.seen_s, entry.delivered_s) for entry in entries])
    for name in ("bssid", RSS, "freq_mhz"):
        rows[name][:] = [getattr(entry, name) for entry in entries]
    for name in ("x_m", "y_m"):
        rows[name][:] = [getattr(entry.place, name) for entry in entries]  # None becomes NaN
    for name in ("floor", "building"):
        rows[name][:] = [getattr(entry.place, name) or "" for entry in entries]
    return rows


def _scans(readings: List[AppReading]) -> Iterator[List[AppReading]]:
    """Groups the readings that were delivered together."""
    scans: Dict[Tuple[float, Place], Dict[str, AppReading]] = {}
    for reading in sorted(readings, key=operator.attrgetter("delivered_s", "seen_s")):
        # A phone's cache may list a BSSID twice, under two SSIDs or channels. The newer is kept.
        scans.setdefault((reading.delivered_s, reading.place), {})[ap_key(reading.bssid)] = reading
    for by_ap in scans.values():
        scan = list(by_ap.values())
        last = scan[-1]
        if last.seen_s < last.delivered_s:  # a row without a BSSID records the time of delivery
            scan.append(AppReading(last.line, last.delivered_s, last.delivered_s))
        yield scan
