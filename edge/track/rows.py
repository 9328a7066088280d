"""Turns a run's smoothed points into rows, adding segments, zones, latitudes and longitudes."""

import collections
import itertools
import operator
from typing import Deque, Iterable, Iterator, NamedTuple, Optional, Tuple

from edge.bundle.archive import Bundle
from edge.bundle.zones import FloorZones
from edge.estimator.parameters import HINDSIGHT
from edge.estimator.smoother import Point
from edge.estimator.zone import ZoneDecision
from edge.fix import NO_FIX, Fix
from edge.plans.earth import to_degrees
from edge.site import Floor

_MAX_PENDING_POINTS = 1000  # bounds the memory if a device stands on a border for a day


class TrackRow(NamedTuple):
    """One point of a track."""

    log: str
    segment: int  # from 1 in each run; the path is unbroken within one
    time_s: float
    fix: Fix


def track_rows(bundle: Bundle, points: Iterable[Point], log: str, run: str) -> Iterator[TrackRow]:
    """Yields a row for each point that has a fix."""
    for (segment, floor), keyed in itertools.groupby(_by_segment(points), operator.itemgetter(0)):
        at = bundle.floors.index(floor)
        frame = bundle.georeferences[at]
        for point, zone in _with_zones((point for _, point in keyed), bundle.zones[at]):
            fix, lat_deg, lon_deg = point.fix, None, None
            if frame and fix.x_m is not None:
                lat_deg, lon_deg = map(float, to_degrees(frame, fix.x_m, fix.y_m))
            fix = fix._replace(lat_deg=lat_deg, lon_deg=lon_deg, zone=zone, run=run)
            yield TrackRow(log, segment, point.time_s, fix)


def _by_segment(points: Iterable[Point]) -> Iterator[Tuple[Tuple[int, Floor], Point]]:
    """Keys each point by its segment and floor. Of points at one instant, only the last is kept."""
    segment, ended = 0, True
    placed = (point for point in points if point.fix.status != NO_FIX)
    for _, simultaneous in itertools.groupby(placed, lambda point: round(point.time_s, 3)):
        *dropped, point = simultaneous
        if ended or any(other.ends for other in dropped):
            segment += 1
        ended = point.ends
        yield (segment, Floor(point.fix.building, point.fix.floor)), point


def _with_zones(
    points: Iterable[Point], zones: Optional[FloorZones]
) -> Iterator[Tuple[Point, Optional[str]]]:
    """A zone changes on the same evidence as a live fix's, but is dated back to the crossing."""
    decision = ZoneDecision(HINDSIGHT)
    # These points lie in `pending_zone`, and wait to see whether the decision follows them.
    pending: Deque[Point] = collections.deque()
    pending_zone = None
    for point in points:
        old_zone, zone_here, fix = decision.name, None, point.fix
        if zones and fix.cov_m2:
            place_m = complex(fix.x_m or 0.0, fix.y_m or 0.0)
            decision.add(zones, point.time_s, place_m, fix.cov_m2)
            zone_here = zones.name_at(place_m)
        while pending and (zone_here != pending_zone or len(pending) > _MAX_PENDING_POINTS):
            yield pending.popleft(), old_zone
        pending.append(point)
        pending_zone = zone_here
        while pending and zone_here == decision.name:
            yield pending.popleft(), zone_here
    yield from ((point, decision.name) for point in pending)
