"""Where on a floor the survey has scans, and where it was walked without any."""

import collections
import functools
from typing import Iterable, List, NamedTuple, Tuple

import numpy as np

from edge.display.shapes import AREA_RADIUS_M, area_m2, rounded_m, thinned_m
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.survey.actions import Json
from edge.survey.history import XY, Piece

_DRIVEN_SCANS = 30

Line = Tuple[XY, XY]


class _Walked(NamedTuple):
    places_m: np.ndarray  # [place, 2] where it has scans
    legs_m: List[Line]  # the stretches with scans
    missed_m: List[Line]  # and those without


def coverage(pieces: Iterable[Piece], wanted_scans: int) -> Json:
    """Of one floor's pieces, as every screen draws it."""
    pieces = list(pieces)
    walks = [_walked(piece, piece.revision) for piece in pieces if piece.taps]
    points = [piece for piece in pieces if piece.xy_m]
    points_m = np.reshape([point.xy_m for point in points], (-1, 2))
    places_m = thinned_m(np.vstack([points_m, *(walk.places_m for walk in walks)]))
    # Where a robot's poses labelled the scans, each has its own place, and nobody stood there.
    lone = collections.Counter(point.run for point in points if len(point.scans) == 1)
    points = [point for point in points if lone[point.run] < _DRIVEN_SCANS]
    return {
        "places_m": rounded_m(places_m),
        "radius_m": AREA_RADIUS_M,
        "area_m2": area_m2(places_m),
        "legs_m": rounded_m([line for walk in walks for line in walk.legs_m]),
        "missed_m": rounded_m([line for walk in walks for line in walk.missed_m]),
        "taps_m": rounded_m([tap.xy_m for piece in pieces for tap in piece.taps]),
        "points_m": rounded_m([point.xy_m for point in points]),
        "point_scans": [len(point.scans) for point in points],
        "wanted_scans": wanted_scans,
        "scans": sum(len(piece.scans) for piece in pieces),
    }


@functools.lru_cache(maxsize=4096)
def _walked(walk: Piece, revision: int) -> _Walked:
    """A scan covers the walk's own path for AREA_RADIUS_M each way. Positions are complex."""
    taps = sorted(walk.taps)
    taps_s, taps_m = np.array([t.time_s for t in taps]), np.array([complex(*t.xy_m) for t in taps])
    along_m = np.r_[0, np.abs(np.diff(taps_m)).cumsum()]
    scans_s = np.sort([scan.time_s for scan in walk.scans])
    # Of the leg that ends at each tap. Training places no scan on one that took too long.
    usable = np.r_[False, np.diff(taps_s) <= MAX_WAYPOINT_GAP_S, False]
    scans_s = scans_s[usable[np.searchsorted(taps_s, scans_s)]]
    counts = np.bincount(np.searchsorted(taps_s, scans_s), minlength=len(taps))
    scans_m = np.interp(scans_s, taps_s, along_m)
    gaps = np.diff(np.r_[-np.inf, scans_m, np.inf]) > 2 * AREA_RADIUS_M
    # Each covered stretch begins at an even one of these, and ends at the next.
    edges_m = np.sort(np.r_[scans_m[gaps[:-1]] - AREA_RADIUS_M, scans_m[gaps[1:]] + AREA_RADIUS_M])

    heard_m = np.interp(scans_s, taps_s, taps_m)
    walked = _Walked(thinned_m(np.column_stack([heard_m.real, heard_m.imag])), [], [])
    for end in np.flatnonzero(np.diff(along_m)) + 1:
        first, last = np.searchsorted(edges_m, along_m[end - 1 : end + 1])
        # A leg with no scan is forgiven only if it is so short that it fell between two.
        if not usable[end] or (not counts[end] and first < last):
            first = last = 0
        cuts_m = np.interp([along_m[end - 1], *edges_m[first:last], along_m[end]], along_m, taps_m)
        for number, (a, b) in enumerate(zip(cuts_m, cuts_m[1:]), first):
            lines = walked.legs_m if number % 2 else walked.missed_m
            lines.append(((a.real, a.imag), (b.real, b.imag)))
    return walked
