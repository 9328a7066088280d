"""The one reader of scan logs, for training and for devices.

Text becomes cells (`text`), cells become rows (`rows`), and rows become scans (`scans`).
"""

import math
from typing import Iterable, Iterator, List, Set, Tuple

import numpy as np

from edge.errors import InputError
from edge.logs.loggers.read import logger_of, logger_rows
from edge.logs.motion import among_scans, without_motion
from edge.logs.rows import Rows, joined, parse_rows, refuse_rows, taken
from edge.logs.scans import check_scan_sizes, group_rows, readings, scan_starts
from edge.logs.text import csv_cells
from edge.logs.waypoints import place_rows, without_waypoints
from edge.scan import Event, Reading
from edge.site import Place

_MAX_COORDINATE = 1e10


def read_rows(path: str, labels: bool) -> Iterator[Rows]:
    """Waypoints and motion are among them. A logger's waypoints are read only with `labels`."""
    logger = logger_of(path)
    if logger:
        return logger_rows(logger, path, labels)
    return parse_rows(path, csv_cells(path), labels)


def read_scan_log(path: str) -> Iterator[Tuple[str, Event]]:
    """(run, scan or motion), run after run and in time order within each. Labels are not read.

    The whole file is checked before this returns.
    """
    motion: List[Rows] = []
    batches = _batches(path, labels=False, waypoints=[], motion=motion)
    return among_scans((s for rows in batches for s in group_rows(path, rows).scans()), motion)


def read_labelled(path: str, scale_m: float = 1.0) -> Iterator[Tuple[Place, Reading]]:
    """Each reading of a survey log with its place. Those that a walk cannot place are left out."""
    waypoints: List[Rows] = []
    motion: List[Rows] = []
    batches = _batches(path, labels=True, waypoints=waypoints, motion=motion)
    marks = joined(waypoints) if waypoints else None
    for rows in batches:
        if "named_degrees" in rows:
            lon, lat = (np.abs((marks or rows)[axis]) for axis in ("x_m", "y_m"))
            if rows["named_degrees"].any() and ((lon <= 180) & (lat <= 90)).any():
                raise InputError(
                    f"{path}: has latitudes and longitudes; a device needs x_m and y_m, in the "
                    "bundle's frame (`wifiloc survey` records those)"
                )
        if marks:
            rows = taken(rows, ~(place_rows(path, rows, marks, motion) & np.isnan(rows["x_m"])))
        x_m, y_m = rows["x_m"], rows["y_m"]
        unplaced = ~(np.abs(x_m) + np.abs(y_m) < _MAX_COORDINATE)
        refuse_rows(path, rows, unplaced, "x_m and y_m must say where the reading was taken")
        floors, buildings = ([name or None for name in rows[n]] for n in ("floor", "building"))
        places = map(Place, (x_m * scale_m).tolist(), (y_m * scale_m).tolist(), floors, buildings)
        yield from zip(places, readings(rows, slice(None)))


def _batches(path: str, labels: bool, waypoints: List[Rows], motion: List[Rows]) -> Iterable[Rows]:
    """Checked rows of whole scans: in constant memory if the log is in order, else all at once.

    The log's waypoints and motion are in the lists when this returns.
    """

    def blocks(marks: List[Rows], poses: List[Rows]) -> Iterator[Rows]:
        marks.clear()
        poses.clear()
        rows = without_motion(path, read_rows(path, labels), poses)
        return whole_scans(path, without_waypoints(rows, marks))

    if _in_order(path, blocks(waypoints, motion)):
        return blocks([], [])
    every = list(blocks(waypoints, motion))
    if not every:
        raise InputError(f"{path}: has no Wi-Fi scans")
    return [group_rows(path, joined(every)).rows]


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


def _in_order(source: str, batches: Iterable[Rows]) -> bool:
    """Whether there are scans, and none is in pieces or out of turn. If so, all were checked."""
    runs: Set[str] = set()
    last_run, last_s, last_label, unlabelled_s = None, -math.inf, (0, ""), -math.inf
    for rows in batches:
        starts = scan_starts(rows)
        ends_s = np.maximum.reduceat(rows["time_s"], starts).tolist()
        for run, label, end_s in zip(rows["run"][starts], rows["scan"][starts], ends_s):
            if run != last_run:
                if run in runs:
                    return False
                runs.add(run)
                last_run, last_s, last_label, unlabelled_s = run, -math.inf, (0, ""), -math.inf
            # Labels that only count up cannot have been seen before.
            if label and (len(label), label) > last_label:
                last_label = (len(label), label)
            elif not label and end_s > unlabelled_s:
                unlabelled_s = end_s
            else:
                return False
            if end_s < last_s:
                return False
            last_s = end_s
        group_rows(source, rows)
    return bool(runs)
