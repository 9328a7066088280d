"""Works out where on a floor the survey has scans, and where the surveyor walked without any."""

import collections
import functools
from typing import Iterable, List, NamedTuple

import numpy as np

from edge.display.shapes import AREA_RADIUS_M, area_m2, rounded_m, thinned_m
from edge.logs.waypoints import MAX_WAYPOINT_GAP_S
from edge.survey.actions import Json
from edge.survey.history import Segment

_MIN_DRIVEN_SCANS = 30  # a run with this many single-scan points was labelled by a robot's poses


class _WalkCoverage(NamedTuple):
    """The ground that one walk covers. Each line is [2, 2]: a start and an end."""

    places_m: np.ndarray  # [place, 2], the positions of its scans
    legs_m: List[np.ndarray]  # the lines that were walked with scans
    missed_m: List[np.ndarray]  # the lines that were walked without


def coverage(segments: Iterable[Segment], wanted_scans: int) -> Json:
    """The coverage of one floor's segments, as the JSON that every screen draws."""
    segments = list(segments)
    walks = [_walk_coverage(segment, segment.revision) for segment in segments if segment.taps]
    points = [segment for segment in segments if segment.xy_m]
    points_m = np.reshape([point.xy_m for point in points], (-1, 2))
    places_m = thinned_m(np.vstack([points_m, *(walk.places_m for walk in walks)]))
    # A robot's scans each have their own place. They cover ground, but are not drawn as points.
    single_scans = collections.Counter(point.run for point in points if len(point.scans) == 1)
    points = [point for point in points if single_scans[point.run] < _MIN_DRIVEN_SCANS]
    return {
        "places_m": rounded_m(places_m),
        "radius_m": AREA_RADIUS_M,
        "area_m2": area_m2(places_m),
        "legs_m": rounded_m([line for walk in walks for line in walk.legs_m]),
        "missed_m": rounded_m([line for walk in walks for line in walk.missed_m]),
        "taps_m": rounded_m([tap.xy_m for segment in segments for tap in segment.taps]),
        "points_m": rounded_m([point.xy_m for point in points]),
        "point_scans": [len(point.scans) for point in points],
        "wanted_scans": wanted_scans,
        "scans": sum(len(segment.scans) for segment in segments),
    }


@functools.lru_cache(maxsize=4096)
def _walk_coverage(walk: Segment, revision: int) -> _WalkCoverage:
    """A scan covers AREA_RADIUS_M of the path in each direction. `revision` keys the cache."""
    taps = sorted(walk.taps)
    taps_s, taps_m = np.array([tap.time_s for tap in taps]), np.array([tap.xy_m for tap in taps])
    along_m = np.r_[0, np.hypot(*np.diff(taps_m, axis=0).T).cumsum()]  # the path length at each tap
    # Leg k ends at tap k. Training ignores scans outside the taps, and on legs that took too long.
    usable = np.r_[False, np.diff(taps_s) <= MAX_WAYPOINT_GAP_S, False]
    scans_s = np.sort([scan.time_s for scan in walk.scans])
    scans_s = scans_s[usable[np.searchsorted(taps_s, scans_s)]]
    leg_scans = np.bincount(np.searchsorted(taps_s, scans_s), minlength=len(taps))
    edges_m = _covered_edges_m(np.interp(scans_s, taps_s, along_m))

    covered = _WalkCoverage(thinned_m(_interpolated_m(scans_s, taps_s, taps_m)), [], [])
    for leg in np.flatnonzero(np.diff(along_m)) + 1:
        start_m, end_m = along_m[leg - 1], along_m[leg]
        first, last = np.searchsorted(edges_m, [start_m, end_m])
        # A leg with no scan counts as covered only if the scans of other legs cover all of it.
        if not usable[leg] or (not leg_scans[leg] and first < last):
            first = last = 0
        cuts_m = _interpolated_m(np.r_[start_m, edges_m[first:last], end_m], along_m, taps_m)
        for edges_passed, line_m in enumerate(np.stack([cuts_m[:-1], cuts_m[1:]], axis=1), first):
            (covered.legs_m if edges_passed % 2 else covered.missed_m).append(line_m)
    return covered


def _covered_edges_m(scans_m: np.ndarray) -> np.ndarray:
    """From the path length at each scan: where covered stretches start and end, alternately."""
    gaps = np.diff(np.r_[-np.inf, scans_m, np.inf]) > 2 * AREA_RADIUS_M
    return np.sort(np.r_[scans_m[gaps[:-1]] - AREA_RADIUS_M, scans_m[gaps[1:]] + AREA_RADIUS_M])


def _interpolated_m(at: np.ndarray, known: np.ndarray, known_m: np.ndarray) -> np.ndarray:
    """`np.interp` for [point, 2] positions."""
    return np.column_stack([np.interp(at, known, axis_m) for axis_m in known_m.T])
