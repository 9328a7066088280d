"""Separates a log's motion rows from its scans, and merges them back in time order."""

import heapq
from typing import Callable, Iterable, Iterator, Mapping, Sequence, Tuple

import numpy as np

from edge.logs.encoding import ODOMETRY, POSE_COLUMNS
from edge.logs.rows import Rows, in_blocks, join_rows, refuse_rows, select_rows
from edge.scan import MAX_ODOMETRY, MOTION, Event, Motion, Scan

_MOTION_COLUMNS = ("run", "time_s", *ODOMETRY)


def without_motion(
    source: str, blocks: Iterable[Rows], on_motion: Callable[[Rows], None]
) -> Iterator[Rows]:
    """Yields the other rows, and passes the complete poses to `on_motion`.

    Poses are cumulative, so an incomplete one can be dropped. If all are, the log is refused.
    """
    incomplete: Rows = {}
    has_poses = False
    for rows in blocks:
        is_motion = rows["kind"] == MOTION
        others = {name: column for name, column in rows.items() if name not in ODOMETRY}
        if is_motion.any():
            has_bssid = is_motion & (rows["bssid"] != "")
            refuse_rows(source, rows, has_bssid, "a motion row cannot have a bssid")
            poses, others = complete_poses(rows), select_rows(others, ~is_motion)
            if poses:
                has_poses = True
                on_motion(poses)
            else:
                incomplete = incomplete or rows
        yield others
    if incomplete and not has_poses:
        cause = "a motion row needs odom_x_m, odom_y_m and odom_yaw_rad"
        refuse_rows(source, incomplete, incomplete["kind"] == MOTION, cause)


def complete_poses(rows: Rows) -> Rows:
    """The motion rows that have all three numbers, or an empty dict if there are none."""
    complete = rows["kind"] == MOTION
    if complete.any():  # otherwise the rows have no odometry columns
        for name in POSE_COLUMNS:
            complete &= np.abs(rows[name]) < MAX_ODOMETRY
    return {name: rows[name][complete] for name in _MOTION_COLUMNS} if complete.any() else {}


def sorted_motion(motion: Sequence[Rows], run_numbers: Mapping[str, int]) -> Iterator[Rows]:
    """The same poses, sorted by run and then by time."""
    if not motion:
        return iter(())
    poses = join_rows(motion)
    run = np.array([run_numbers.get(name, -1) for name in poses["run"].tolist()])
    return in_blocks(select_rows(poses, np.lexsort((poses["time_s"], run))))


def merge_motion(
    scans: Iterable[Tuple[str, Scan]], motion: Iterable[Rows], run_numbers: Mapping[str, int]
) -> Iterator[Tuple[str, Event]]:
    """Merges scans and poses, which must each be sorted by run and then by time.

    A pose comes before a scan of the same time. Poses of runs without a number are dropped.
    """
    poses: Iterator[Tuple[str, Event]] = (
        (run, Motion(time_s, x_m, y_m, yaw_rad, frame or None))
        for rows in motion
        for run, time_s, x_m, y_m, yaw_rad, frame in zip(
            *(rows[name].tolist() for name in _MOTION_COLUMNS)
        )
        if run in run_numbers
    )

    def replay_order(item: Tuple[str, Event]) -> Tuple[int, float]:
        run, event = item
        # A log that is still being recorded may have gained a run since it was checked.
        return run_numbers.get(run, len(run_numbers)), event.time_s

    return heapq.merge(poses, scans, key=replay_order)
