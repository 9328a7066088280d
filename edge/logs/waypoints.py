"""Gives each reading of a walk the position at its own time, from the waypoints and the motion."""

from typing import Dict, Iterator, Sequence

import numpy as np

from edge.logs.cells import factorize
from edge.logs.rows import Rows, join_rows, refuse_rows, select_rows
from edge.motion.legs import RecordedMotion, TimedPath, walked_positions
from edge.site import Floor

MAX_WAYPOINT_GAP_S = 60.0  # over a longer gap, the walker could have gone anywhere
_AT_WAYPOINT_S = 1.0  # in this time, a walker moves no further than a tap's own error
_MAX_WALK_DEG = 0.1  # coordinates that spread further are not degrees, whatever their headers say


def label_from_waypoints(
    source: str, rows: Rows, waypoints: Rows, motion: Sequence[Rows]
) -> np.ndarray:
    """Fills in the labels of `rows`. Returns which of them are in a run that has waypoints.

    A row that the waypoints do not reach keeps its own position. If it has none, it gets only the
    nearest waypoint's floor.
    """
    no_position = np.isnan(waypoints["x_m"] + waypoints["y_m"])
    refuse_rows(source, waypoints, no_position, "a waypoint needs x_m and y_m")
    refuse_rows(source, waypoints, waypoints["bssid"] != "", "a waypoint cannot have a bssid")
    # Runs with waypoints come first, so they get the lowest numbers.
    run, _ = factorize(waypoints["run"].tolist() + rows["run"].tolist())
    mark_run, run = np.split(run, [len(no_position)])
    order = np.lexsort((waypoints["time_s"], mark_run))
    marks, mark_run = select_rows(waypoints, order), mark_run[order]
    in_walk = run <= mark_run[-1]
    at = np.flatnonzero(in_walk)
    run, time_s = run[at], rows["time_s"][at]

    # Find each row's waypoints before and after. The complex keys sort by run, and then by time.
    after = np.searchsorted(mark_run + 1j * marks["time_s"], run + 1j * time_s)
    first, last = np.searchsorted(mark_run, run), np.searchsorted(mark_run, run, "right") - 1
    before, after = np.clip(after - 1, first, last), np.clip(after, first, last)
    on_leg = _interpolate(rows, at, marks, before, after)
    if motion:
        order = np.flatnonzero(on_leg)[np.argsort(before[on_leg], kind="stable")]
        at, before, odometers = at[order], before[order], _odometers(join_rows(motion))
        for stretch in _stretches(marks):
            odometer = odometers.get(marks["run"][stretch.start])
            if odometer:
                start, stop = np.searchsorted(before, [stretch.start, stretch.stop])
                _follow_motion(rows, at[start:stop], select_rows(marks, stretch), odometer)
    return in_walk


def _interpolate(
    rows: Rows, at: np.ndarray, marks: Rows, before: np.ndarray, after: np.ndarray
) -> np.ndarray:
    """Labels the rows `at` along straight lines. Returns which lie on a leg between waypoints."""
    time_s = rows["time_s"][at]
    since_s, until_s = time_s - marks["time_s"][before], marks["time_s"][after] - time_s
    nearest = np.where(np.abs(since_s) < np.abs(until_s), before, after)
    gap_s = since_s + until_s
    on_leg: np.ndarray = (gap_s > 0) & (gap_s <= MAX_WAYPOINT_GAP_S)
    for name in Floor._fields:
        on_leg &= marks[name][before] == marks[name][after]
    gets_position = on_leg | (np.abs(time_s - marks["time_s"][nearest]) <= _AT_WAYPOINT_S)
    gets_floor = gets_position | np.isnan(rows["x_m"][at])
    for name in Floor._fields:
        rows[name][at[gets_floor]] = marks[name][nearest[gets_floor]]
    share = since_s / np.where(on_leg, gap_s, 1.0)
    for name in ("x_m", "y_m"):
        along = marks[name][before] + share * (marks[name][after] - marks[name][before])
        rows[name][at[gets_position]] = np.where(on_leg, along, marks[name][nearest])[gets_position]
    return on_leg


def _stretches(marks: Rows) -> Iterator[slice]:
    """Splits the waypoints at each long gap, and wherever the run or the floor changes."""
    breaks = np.diff(marks["time_s"]) > MAX_WAYPOINT_GAP_S
    for name in ("run", *Floor._fields):
        breaks |= marks[name][1:] != marks[name][:-1]
    bounds = np.flatnonzero(np.r_[True, breaks, True]).tolist()
    return map(slice, bounds, bounds[1:])


def _odometers(poses: Rows) -> Dict[str, RecordedMotion]:
    """Each run's motion. `edge.motion.legs` takes positions as x + iy."""
    run, names = factorize(poses["run"].tolist())
    by_run = np.split(np.lexsort((poses["time_s"], run)), np.cumsum(np.bincount(run)))
    xy_m = poses["odom_x_m"] + 1j * poses["odom_y_m"]
    return {
        name: RecordedMotion(TimedPath(poses["time_s"][at], xy_m[at]))
        for name, at in zip(names, by_run)
    }


def _follow_motion(rows: Rows, at: np.ndarray, marks: Rows, odometer: RecordedMotion) -> None:
    x, y, aspect = marks["x_m"], marks["y_m"], 1.0
    if np.any(marks.get("named_degrees", False)) and np.ptp(x) + np.ptp(y) < _MAX_WALK_DEG:
        aspect = np.cos(np.radians(y[0]))  # a degree of longitude is shorter than one of latitude
    xy = walked_positions(
        TimedPath(marks["time_s"], aspect * x + 1j * y), odometer, rows["time_s"][at]
    )
    rows["x_m"][at], rows["y_m"][at] = xy.real / aspect, xy.imag
