"""The walks and points of a survey log, and where on a floor they brought readings."""

import bisect
from typing import Dict, Iterable, List, NamedTuple, Optional, Set, Tuple, Union

from edge.logs.rows import cell_name
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.scan import MOTION, WAYPOINT
from edge.site import Floor

XY = Tuple[float, float]


class Tap(NamedTuple):
    time_s: float
    x_m: float
    y_m: float


class Walk(NamedTuple):
    run: str
    floor: Floor
    taps: List[Tap]
    scans_s: List[float]  # the times of the scans that heard something, in order


class Point(NamedTuple):
    run: str
    floor: Floor
    xy_m: XY
    scans: Set[str]  # as the log numbers them


Piece = Union[Walk, Point]


class Leg(NamedTuple):
    start_m: XY
    end_m: XY
    scans: int  # that training can place on it; with none it has to be walked again


class Coverage(NamedTuple):
    legs: List[Leg]
    points_m: List[XY]  # where the surveyor stood and got scans
    heard_m: List[XY]  # those points, and where each scan of the legs was taken


def coverage(pieces: Iterable[Piece], floor: Floor) -> Coverage:
    legs: List[Leg] = []
    points_m, heard_m = [], []
    for piece in (piece for piece in pieces if piece.floor == floor):
        if isinstance(piece, Walk):
            for start, end in zip(piece.taps, piece.taps[1:]):
                along_m = heard_along(start, end, piece.scans_s)
                legs.append(Leg(start[1:], end[1:], len(along_m)))
                heard_m += along_m
        elif piece.scans:
            points_m.append(piece.xy_m)
    return Coverage(legs, points_m, heard_m + points_m)


def heard_along(start: Tap, end: Tap, scans_s: List[float]) -> List[XY]:
    gap_s = end.time_s - start.time_s
    if not 0 < gap_s <= MAX_WAYPOINT_GAP_S:
        return []
    first, last = (bisect.bisect(scans_s, tap.time_s) for tap in (start, end))
    shares = ((time_s - start.time_s) / gap_s for time_s in scans_s[first:last])
    east_m, north_m = end.x_m - start.x_m, end.y_m - start.y_m
    return [(start.x_m + share * east_m, start.y_m + share * north_m) for share in shares]


def read_pieces(rows: Iterable[Dict[str, str]]) -> List[Piece]:
    """From the rows of a log that wifiloc recorded. Raises ValueError for a damaged number."""
    pieces: List[Piece] = []
    walks: Dict[str, Walk] = {}
    scan_times_s: Dict[Tuple[str, str], float] = {}
    last_scan: Optional[Tuple[str, str]] = None
    for row in rows:
        run, scan = row["run"], (row["run"], row["scan"])
        if row["kind"] == WAYPOINT:
            if run not in walks:
                walks[run] = Walk(run, _floor(row), [], [])
                pieces.append(walks[run])
            walks[run].taps.append(Tap(*(float(row[name]) for name in Tap._fields)))
        elif row["kind"] == MOTION or not row["bssid"]:
            continue
        elif run in walks:
            time_s = float(row["time_s"])
            scan_times_s[scan] = max(time_s, scan_times_s.get(scan, time_s))
        elif row["x_m"] and scan != last_scan:
            point = Point(run, _floor(row), (float(row["x_m"]), float(row["y_m"])), set())
            if not pieces or pieces[-1][:3] != point[:3]:
                pieces.append(point)
            assert isinstance(pieces[-1], Point)
            pieces[-1].scans.add(row["scan"])
            last_scan = scan
    for (run, _), time_s in scan_times_s.items():
        bisect.insort(walks[run].scans_s, time_s)
    return pieces


def _floor(row: Dict[str, str]) -> Floor:
    return Floor(*(cell_name(row[name]) or None for name in Floor._fields))
