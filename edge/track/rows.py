"""A run's smoothed points as the rows of its track, with their zones and degrees."""

import collections
import itertools
from typing import Deque, Iterable, Iterator, NamedTuple, Optional, Tuple

from edge.bundle.archive import Bundle
from edge.bundle.zones import FloorZones
from edge.estimator.parameters import HINDSIGHT
from edge.estimator.smoother import Point
from edge.estimator.zone import ZoneDecision
from edge.fix import NO_FIX, Fix
from edge.plans.earth import to_degrees
from edge.site import Floor

_MAX_BACKDATED = 1000  # rows, so that a day on a border is never held


class TrackRow(NamedTuple):
    log: str
    segment: int  # from 1 in each run; the path is unbroken within one
    time_s: float
    fix: Fix


def track_rows(bundle: Bundle, points: Iterable[Point], log: str, run: str) -> Iterator[TrackRow]:
    """A time with no fix has no row."""
    numbered = _numbered(points)
    for (segment, floor), own in itertools.groupby(numbered, lambda item: item[0]):
        at = bundle.floors.index(floor)
        frame = bundle.georeferences[at]
        for (time_s, fix, _, _), zone in _zoned((point for _, point in own), bundle.zones[at]):
            lat_deg = lon_deg = None
            if frame and fix.x_m is not None:
                lat_deg, lon_deg = map(float, to_degrees(frame, fix.x_m, fix.y_m))
            fix = fix._replace(lat_deg=lat_deg, lon_deg=lon_deg, zone=zone, run=run)
            yield TrackRow(log, segment, time_s, fix)


def _numbered(points: Iterable[Point]) -> Iterator[Tuple[Tuple[int, Floor], Point]]:
    """By segment. Of the points of one instant, such as a pose's and a scan's, only the last."""
    segment, ended = 0, True
    placed = (point for point in points if point.fix.status != NO_FIX)
    for _, same in itertools.groupby(placed, lambda point: round(point.time_s, 3)):
        *others, point = same
        segment += ended or any(other.ends for other in others)
        ended = point.ends
        yield (segment, Floor(point.fix.building, point.fix.floor)), point


def _zoned(
    points: Iterable[Point], zones: Optional[FloorZones]
) -> Iterator[Tuple[Point, Optional[str]]]:
    """Zones change as the live ones do, but from the moment at which the position crossed."""
    decision, crossed_to = ZoneDecision(HINDSIGHT), None
    crossed: Deque[Point] = collections.deque()  # all in one other zone than the decision's
    for point in points:
        held, here, fix = decision.name, None, point.fix
        if zones and fix.cov_m2:
            place_m = complex(fix.x_m or 0.0, fix.y_m or 0.0)
            decision.add(zones, point.time_s, place_m, fix.cov_m2)
            here = zones.name_at(place_m)
        while crossed and (here != crossed_to or len(crossed) > _MAX_BACKDATED):
            yield crossed.popleft(), held
        crossed.append(point)
        crossed_to = here
        while crossed and here == decision.name:
            yield crossed.popleft(), here
    yield from ((point, decision.name) for point in crossed)
