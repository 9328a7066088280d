"""The true positions in a replayed log. They are only drawn, and never reach the localizer."""

import bisect
from typing import Dict, List, NamedTuple, Optional

import numpy as np

from edge.logs.reader import read_rows
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.scan import MAX_SWEEP_S, MOTION, WAYPOINT
from edge.site import Place
from edge.survey.labelling import interpolated_place

_TICK_SLACK_S = 1e-3  # rounding may put a tick just before the scan that it used
_LAST_WAYPOINT_HOLD_S = 1.0


class Truth(NamedTuple):
    """One run's labels, in time order."""

    times_s: List[float]
    places: List[Place]
    walked: bool  # whether they are waypoints, which straight lines join

    def at(self, time_s: float) -> Optional[Place]:
        last = bisect.bisect(self.times_s, time_s + _TICK_SLACK_S) - 1
        if last < 0:
            return None
        if self.walked and last + 1 < len(self.times_s):
            time_s = max(time_s, self.times_s[last])
            return interpolated_place(self.times_s, self.places, time_s, MAX_WAYPOINT_GAP_S)
        hold_s = _LAST_WAYPOINT_HOLD_S if self.walked else MAX_SWEEP_S
        return self.places[last] if time_s - self.times_s[last] <= hold_s else None


def read_truths(path: str) -> List[Truth]:
    """Reads each run's truth, in the order of replay. Positions in degrees are left out."""
    scan_places: Dict[str, Dict[float, Place]] = {}
    waypoints: Dict[str, Dict[float, Place]] = {}
    for rows in read_rows(path, labels=True):
        in_degrees = "named_degrees" in rows and rows["named_degrees"].any()
        names = ("run", "kind", "time_s")
        changes = np.any([rows[name][1:] != rows[name][:-1] for name in names], axis=0)
        first_of_scan = np.r_[True, changes] & (rows["kind"] != MOTION)
        columns = (rows[name][first_of_scan].tolist() for name in names + Place._fields)
        for run, kind, time_s, x_m, y_m, floor, building in zip(*columns):
            places = (waypoints if kind == WAYPOINT else scan_places).setdefault(run, {})
            if np.isfinite(x_m + y_m) and not in_degrees:
                places[time_s] = Place(x_m, y_m, floor or None, building or None)
    return [
        _truth(waypoints.get(run) or places, run in waypoints)
        for run, places in scan_places.items()
    ]


def _truth(places: Dict[float, Place], walked: bool) -> Truth:
    times_s = sorted(places)
    return Truth(times_s, [places[time_s] for time_s in times_s], walked)
