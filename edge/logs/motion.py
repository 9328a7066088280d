"""A log's motion rows, which are read apart from its scans and then put among them."""

import heapq
import itertools
from typing import Iterable, Iterator, List, Tuple

import numpy as np

from edge.logs.encoding import ODOMETRY
from edge.logs.rows import Rows, joined, numbered, refuse_rows, taken
from edge.scan import MAX_ODOMETRY, MOTION, Event, Motion, Scan

_KEPT = ("run", "time_s", *ODOMETRY)
_BLOCK_ROWS = 4096


def without_motion(source: str, blocks: Iterable[Rows], motion: List[Rows]) -> Iterator[Rows]:
    """The other rows. Those of motion are added to the list as they pass.

    Motion is cumulative, so a row that lacks a number is left out, unless they all do.
    """
    lacking: Rows = {}
    for rows in blocks:
        moving = rows["kind"] == MOTION
        others = {name: column for name, column in rows.items() if name not in ODOMETRY}
        if moving.any():
            poses, others = taken(rows, moving), taken(others, ~moving)
            refuse_rows(source, poses, poses["bssid"] != "", "a motion row cannot have a bssid")
            whole = np.all([np.abs(poses[name]) < MAX_ODOMETRY for name in ODOMETRY[:3]], axis=0)
            if whole.any():
                motion.append({name: poses[name][whole] for name in _KEPT})
            else:
                lacking = lacking or poses
        if len(others["line"]):
            yield others
    if lacking and not motion:
        cause = "a motion row needs odom_x_m, odom_y_m and odom_yaw_rad"
        refuse_rows(source, lacking, lacking["kind"] == MOTION, cause)


def among_scans(
    scans: Iterable[Tuple[str, Scan]], motion: List[Rows]
) -> Iterator[Tuple[str, Event]]:
    """Each run's scans and motion in time order. Motion goes before a scan of the same time."""
    if not motion:
        yield from scans
        return
    rows = joined(motion)
    motion.clear()
    run, names = numbered(rows["run"].tolist())
    order = np.lexsort((rows["time_s"], run))
    rows_of = dict(zip(names, np.split(order, np.cumsum(np.bincount(run)))))
    for name, items in itertools.groupby(scans, key=lambda item: item[0]):
        streams: List[Iterable[Event]] = [_events(rows, rows_of.get(name, order[:0]))]
        streams.append(scan for _, scan in items)
        for event in heapq.merge(*streams, key=lambda event: event.time_s):
            yield name, event


def _events(rows: Rows, numbers: np.ndarray) -> Iterator[Motion]:
    for start in range(0, len(numbers), _BLOCK_ROWS):
        at = numbers[start : start + _BLOCK_ROWS]
        for time_s, x_m, y_m, yaw_rad, frame in zip(*(rows[n][at].tolist() for n in _KEPT[1:])):
            yield Motion(time_s, x_m, y_m, yaw_rad, frame or None)
