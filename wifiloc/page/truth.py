"""Where a replayed log says that the device was. It is drawn, and never reaches the localizer."""

import bisect
from typing import Dict, List, NamedTuple, Optional

import numpy as np

from edge.logs.reader import read_rows
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.scan import MAX_SWEEP_S, MOTION, WAYPOINT
from edge.site import Place

_TICK_SLACK_S = 1e-3


class Truth(NamedTuple):
    """One run's labels, in time order."""

    times_s: List[float]
    places: List[Place]
    walked: bool  # they are waypoints, joined by straight lines

    def at(self, time_s: float) -> Optional[Place]:
        after = bisect.bisect(self.times_s, time_s + _TICK_SLACK_S)
        if not after:
            return None
        old, since_s = self.places[after - 1], time_s - self.times_s[after - 1]
        if not self.walked:
            return old if since_s <= MAX_SWEEP_S else None
        if after == len(self.times_s):
            return old if since_s <= 1.0 else None
        new, gap_s = self.places[after], self.times_s[after] - self.times_s[after - 1]
        if gap_s > MAX_WAYPOINT_GAP_S or old[2:] != new[2:]:
            return None
        x_m, y_m = (a + since_s / gap_s * (b - a) for a, b in zip(old[:2], new[:2]))  # type: ignore[operator]
        return old._replace(x_m=x_m, y_m=y_m)


def read_truths(path: str) -> List[Truth]:
    """For each run, in the order of replay. Positions in degrees are left out."""
    scanned: Dict[str, Dict[float, Place]] = {}
    marked: Dict[str, Dict[float, Place]] = {}
    for rows in read_rows(path, labels=True):
        in_degrees = "named_degrees" in rows and rows["named_degrees"].any()
        names = ("run", "kind", "time_s")
        changes = np.any([rows[name][1:] != rows[name][:-1] for name in names], axis=0)
        first = np.r_[True, changes] & (rows["kind"] != MOTION)
        columns = (rows[name][first].tolist() for name in names + Place._fields)
        for run, kind, time_s, x_m, y_m, floor, building in zip(*columns):
            places = (marked if kind == WAYPOINT else scanned).setdefault(run, {})
            if np.isfinite(x_m + y_m) and not in_degrees:
                places[time_s] = Place(x_m, y_m, floor or None, building or None)
    return [_truth(marked.get(run) or places, run in marked) for run, places in scanned.items()]


def _truth(places: Dict[float, Place], walked: bool) -> Truth:
    times_s = sorted(places)
    return Truth(times_s, [places[time_s] for time_s in times_s], walked)
