"""Gives each reading of a walk the position at its own time, from the waypoints and the motion."""

from typing import Iterable, Iterator, List, Sequence, Tuple

import numpy as np

from edge.logs.cells import numbered
from edge.logs.rows import Rows, joined, refuse_rows, taken
from edge.motion.legs import Odometer, Path, walked_positions
from edge.scan import WAYPOINT

MAX_WAYPOINT_GAP_S = 60.0  # with longer, the way between two may have been any
_HOLD_S = 1.0  # a walker is this long within a tap's own error of a waypoint
_MAX_WALK_DEG = 0.1  # numbers that spread further are not degrees, whatever their headers say


def without_waypoints(blocks: Iterable[Rows], waypoints: List[Rows]) -> Iterator[Rows]:
    """The other rows. The waypoints are added to the list as they pass."""
    for rows in blocks:
        marked = rows["kind"] == WAYPOINT
        if marked.any():
            waypoints.append(taken(rows, marked))
            rows = taken(rows, ~marked)
        if len(rows["line"]):
            yield rows


def place_rows(source: str, rows: Rows, waypoints: Rows, motion: Sequence[Rows] = ()) -> np.ndarray:
    """Fills in the labels of `rows`, and tells which are of a run with waypoints.

    A row that the waypoints do not reach keeps a position of its own. If it has none, it gets only
    the nearest waypoint's floor.
    """
    nowhere = np.isnan(waypoints["x_m"] + waypoints["y_m"])
    refuse_rows(source, waypoints, nowhere, "a waypoint needs x_m and y_m")
    refuse_rows(source, waypoints, waypoints["bssid"] != "", "a waypoint cannot have a bssid")
    run, _ = numbered(waypoints["run"].tolist() + rows["run"].tolist())
    marked_run, run = np.split(run, [len(nowhere)])
    order = np.lexsort((waypoints["time_s"], marked_run))
    marks, marked_run = taken(waypoints, order), marked_run[order]
    walked = run <= marked_run[-1]
    at = np.flatnonzero(walked)
    run, time_s = run[at], rows["time_s"][at]

    # Complex numbers sort by their real part first.
    after = np.searchsorted(marked_run + 1j * marks["time_s"], run + 1j * time_s)
    first, last = np.searchsorted(marked_run, run), np.searchsorted(marked_run, run, "right") - 1
    before, after = np.clip(after - 1, first, last), np.clip(after, first, last)
    since_s, until_s = time_s - marks["time_s"][before], marks["time_s"][after] - time_s
    nearest = np.where(np.abs(since_s) < np.abs(until_s), before, after)
    gap_s = since_s + until_s
    between = (gap_s > 0) & (gap_s <= MAX_WAYPOINT_GAP_S)
    for name in ("building", "floor"):
        between &= marks[name][before] == marks[name][after]
    reached = between | (np.abs(time_s - marks["time_s"][nearest]) <= _HOLD_S)
    share = since_s / np.where(between, gap_s, 1.0)
    floored = reached | np.isnan(rows["x_m"][at])
    for name in ("building", "floor"):
        rows[name][at[floored]] = marks[name][nearest[floored]]
    for name in ("x_m", "y_m"):
        along = marks[name][before] + share * (marks[name][after] - marks[name][before])
        rows[name][at[reached]] = np.where(between, along, marks[name][nearest])[reached]
    order = np.flatnonzero(between)[np.argsort(before[between], kind="stable")]
    at, before = at[order], before[order]
    for stretch, odometer in _stretches(marks, marked_run, motion):
        start, stop = np.searchsorted(before, [stretch.start, stretch.stop])
        _follow(taken(marks, stretch), odometer, rows, at[start:stop])
    return walked


def _stretches(
    marks: Rows, run: np.ndarray, motion: Sequence[Rows]
) -> Iterator[Tuple[slice, Odometer]]:
    """Each series of waypoints that no change of floor or long gap parts, with its run's motion."""
    if not motion:
        return
    poses = joined(motion)
    parted = (np.diff(run) != 0) | (np.diff(marks["time_s"]) > MAX_WAYPOINT_GAP_S)
    for name in ("building", "floor"):
        parted |= marks[name][1:] != marks[name][:-1]
    bounds = np.flatnonzero(np.r_[True, parted, True]).tolist()
    pose_run, names = numbered(poses["run"].tolist())
    order, odometers = np.lexsort((poses["time_s"], pose_run)), {}
    for name, at in zip(names, np.split(order, np.cumsum(np.bincount(pose_run)))):
        own = taken(poses, at)
        odometers[name] = Odometer(Path(own["time_s"], own["odom_x_m"] + 1j * own["odom_y_m"]))
    for start, stop in zip(bounds, bounds[1:]):
        if marks["run"][start] in odometers:
            yield slice(start, stop), odometers[marks["run"][start]]


def _follow(marks: Rows, odometer: Odometer, rows: Rows, at: np.ndarray) -> None:
    x, y, aspect = marks["x_m"], marks["y_m"], 1.0
    if np.any(marks.get("named_degrees", False)) and np.ptp(x) + np.ptp(y) < _MAX_WALK_DEG:
        aspect = np.cos(np.radians(y[0]))  # a degree of longitude is the shorter
    xy = walked_positions(Path(marks["time_s"], aspect * x + 1j * y), odometer, rows["time_s"][at])
    rows["x_m"][at], rows["y_m"][at] = xy.real / aspect, xy.imag
