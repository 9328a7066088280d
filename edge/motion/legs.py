"""Places a walker between waypoints, by the recorded motion.

A *leg* runs from one waypoint to the next. Positions are complex numbers, x + iy.
"""

from typing import NamedTuple

import numpy as np

_NEARBY_LEGS = 3  # the motion's frame drifts, so it is fitted to this many legs on each side
_MAX_MISS = 0.4  # motion that misses a waypoint by more than this share of the leg is faulty
_MAX_ERROR_SHARE = 0.8  # motion must beat straight lines by this ratio, or it may be chance
_MAX_SILENCE_S = 2.0
_MAX_STRIDE_M, _MAX_SPEED_M_S = 1.5, 3.0


class TimedPath(NamedTuple):
    """Waypoints or poses, in time order."""

    time_s: np.ndarray
    xy: np.ndarray

    def at(self, time_s: np.ndarray) -> np.ndarray:
        xy: np.ndarray = np.interp(time_s, self.time_s, self.xy)
        return xy


class RecordedMotion:
    """A run's motion, with the distance that it covered and its gaps and jumps."""

    def __init__(self, poses: TimedPath) -> None:
        self.poses = poses
        steps_m, steps_s = np.abs(np.diff(poses.xy)), np.diff(poses.time_s)
        self.distance_m = TimedPath(poses.time_s, np.r_[0, np.cumsum(steps_m)])
        broken = (steps_s > _MAX_SILENCE_S) | (steps_m > _MAX_STRIDE_M + _MAX_SPEED_M_S * steps_s)
        self._breaks = TimedPath(poses.time_s, np.r_[0.0, np.cumsum(broken)])

    def is_whole(self, time_s: np.ndarray) -> np.ndarray:
        """For each interval between these times, whether the motion neither stopped nor jumped."""
        first_s, last_s = self.poses.time_s[0], self.poses.time_s[-1]
        within = (first_s - time_s < _MAX_SILENCE_S) & (time_s - last_s < _MAX_SILENCE_S)
        whole: np.ndarray = within[:-1] & within[1:] & (np.diff(self._breaks.at(time_s)) == 0)
        return whole


def walked_positions(
    waypoints: TimedPath, odometer: RecordedMotion, time_s: np.ndarray
) -> np.ndarray:
    """Follows the motion if it predicts the waypoints well, and otherwise straight lines."""
    xy = waypoints.at(time_s)
    if _beats_lines(waypoints, odometer):
        legs = np.searchsorted(waypoints.time_s[1:-1], time_s)
        on_legs = np.split(np.argsort(legs, kind="stable"), np.cumsum(np.bincount(legs)))
        for leg in np.unique(legs).tolist():
            xy[on_legs[leg]] = _along_leg(waypoints, leg, odometer, time_s[on_legs[leg]])
    return xy


def _beats_lines(waypoints: TimedPath, odometer: RecordedMotion) -> bool:
    """Leaves out each waypoint in turn, and predicts it by the motion and by a straight line."""
    line_error = motion_error = 0.0
    for at in range(1, len(waypoints.time_s) - 1):
        start, end = max(at - 1 - _NEARBY_LEGS, 0), at + 2 + _NEARBY_LEGS
        rest = TimedPath(*(np.concatenate([one[start:at], one[at + 1 : end]]) for one in waypoints))
        time_s = waypoints.time_s[at : at + 1]
        followed = _along_leg(rest, at - 1 - start, odometer, time_s)
        line_error += abs(rest.at(time_s)[0] - waypoints.xy[at])
        motion_error += abs(followed[0] - waypoints.xy[at])
    return bool(motion_error < _MAX_ERROR_SHARE * line_error)


def _along_leg(
    waypoints: TimedPath, leg: int, odometer: RecordedMotion, time_s: np.ndarray
) -> np.ndarray:
    """Rotates and scales the motion to fit the legs nearby, and bends it to end at the waypoint.

    The bend is spread by distance, so a walker who pauses stays in place.
    """
    start = max(leg - _NEARBY_LEGS, 0)
    waypoint_s, waypoint_xy = (one[start : leg + 2 + _NEARBY_LEGS] for one in waypoints)
    leg -= start
    poses, distance_m = odometer.poses.at(waypoint_s), odometer.distance_m.at(waypoint_s)
    legs, moves, lengths_m = np.diff(waypoint_xy), np.diff(poses), np.diff(distance_m)
    usable = odometer.is_whole(waypoint_s) & (moves != 0)
    if not usable[leg]:
        return waypoints.at(time_s)

    # Each leg proposes a rotation and a scale. The proposal that the greatest length of legs agrees
    # with is refined by least squares on those legs.
    proposed = (legs[usable] / moves[usable])[:, None]
    agree = usable & (np.abs(legs - proposed * moves) < _MAX_MISS * np.abs(proposed) * lengths_m)
    sound = agree[np.argmax(agree @ np.abs(legs))]
    if not sound[leg]:
        return waypoints.at(time_s)
    fit = np.vdot(moves[sound], legs[sound]) / np.vdot(moves[sound], moves[sound])
    share = (odometer.distance_m.at(time_s) - distance_m[leg]) / lengths_m[leg]
    moved = fit * (odometer.poses.at(time_s) - poses[leg])
    xy: np.ndarray = waypoint_xy[leg] + moved + share * (legs[leg] - fit * moves[leg])
    return xy
