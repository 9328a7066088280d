"""The one smoother: each place by the future too, from the past of the particles that survive.

The filter runs forwards, once. The weights of its newest particles are then handed back, from
child to parent, and each earlier cloud is read again with them.
"""

import math
from typing import Iterable, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from edge.bundle.archive import Bundle
from edge.constants import MAX_SPEED_M_S, OK_PROBABILITY
from edge.estimator.belief import STARTING_S, Belief
from edge.estimator.filter import JUMPED, MEDIAN_SOFTNESS, Cloud, Estimate
from edge.estimator.localizer import Localizer
from edge.estimator.particles import Noise, centre_m, covariance_m2, squared
from edge.fix import DEGRADED, FLOOR_UNCERTAIN, NO_FIX, OK, POSITION_UNCERTAIN, Fix
from edge.scan import Event, Scan

_LAG = 300  # each point is smoothed by at least so many later ones, and twice as many are held
_POSE_INTERVAL_S = 0.3  # between scans, a pose gives a point if the last one is older
_SILENCE_S = 1.0  # a shorter wait for a scan never loses the fix
_JUMP_S = 1.0  # ranges may show a jump this late
_MIN_EFFECTIVE, _LENT_SHARE = 30.0, 0.2  # fewer ancestors lend that much to the particles near them
_NEAR_SHARE = 0.3  # of the promised distance
_WIDENING = 1.3  # of the cloud, since the scans before and after a place share part of their error


class Point(NamedTuple):
    time_s: float
    fix: Fix  # with no heading, reason, zone or degrees
    at_scan: bool  # or else at a pose between scans
    ends: bool = True  # the path breaks after it: at a silence, a jump, a new floor or the end


class _FilteredPoint(NamedTuple):
    """A point as the filter had it."""

    point: Point
    joined: bool  # there has been a fix ever since the point before
    within_m: float = 0.0  # the distance that `ok` promises
    found: Optional[Estimate] = None  # None while there is no fix
    cloud: Optional[Cloud] = None


def smooth(localizer: Localizer, bundle: Bundle, events: Iterable[Event]) -> Iterator[Point]:
    """One run, from a reset: a point for each scan, and others between them where there is motion.

    Memory does not grow with the run. The localizer should have the parameters `HINDSIGHT`.
    """
    held: List[_FilteredPoint] = []
    for step in _filtered(localizer, events):
        held.append(step)
        if len(held) == 2 * _LAG:
            yield from _smoothed(held, bundle)[:_LAG]
            del held[:_LAG]
    yield from _smoothed(held, bundle)


def _filtered(localizer: Localizer, events: Iterable[Event]) -> Iterator[_FilteredPoint]:
    localizer.reset()
    waiting: List[_FilteredPoint] = []
    belief, started_s, last_s, has_fix = None, -math.inf, -math.inf, False
    for event in events:
        time_s, at_scan = max(event.time_s, last_s), isinstance(event, Scan)
        # The filter starts again as each new AP comes in, so the first points wait for its last.
        if time_s - started_s >= STARTING_S:
            yield from _with_clouds(waiting, localizer.belief)
            waiting = []
        if not at_scan and time_s - last_s < _POSE_INTERVAL_S:
            localizer.add([event], time_s)
            continue
        if has_fix and at_scan and time_s - last_s > _SILENCE_S:
            has_fix = localizer.update([], time_s).status != NO_FIX
        fix, last_s = localizer.update([event], time_s), time_s
        had_fix, has_fix = has_fix, fix.status != NO_FIX
        if has_fix and localizer.belief is not belief:
            belief, started_s = localizer.belief, time_s
        if has_fix or at_scan:
            waiting.append(_FilteredPoint(Point(time_s, fix, at_scan), had_fix and has_fix))
    yield from _with_clouds(waiting, localizer.belief)


def _with_clouds(steps: Iterable[_FilteredPoint], belief: Belief) -> Iterator[_FilteredPoint]:
    for point, joined, *_ in steps:
        if point.fix.status == NO_FIX:
            yield _FilteredPoint(point, joined)
        else:
            found, cloud = belief.estimate(point.time_s), belief.cloud(point.time_s)
            yield _FilteredPoint(point, joined, belief.within_m, found, cloud)


def _smoothed(steps: List[_FilteredPoint], bundle: Bundle) -> List[Point]:
    points: List[Point] = []
    later, jump_s, scanned = None, math.inf, True
    for step in reversed(steps):
        point, _, within_m, live, cloud = step
        if live and cloud:
            cloud, found = _reweighed(cloud, live, within_m, later)
            ends = not (later and later.joined)
            if later and later.joined and later.found:
                reach_m = within_m + MAX_SPEED_M_S * (later.point.time_s - point.time_s)
                jumped = abs(later.found.place_m - found.place_m) > reach_m
                if jumped or later.found.floor != found.floor:
                    ends, jump_s, scanned = True, later.point.time_s, False
            # Nothing shows when, between two scans or two checks, a jump was made.
            scanned = scanned or point.at_scan
            dated = scanned and jump_s - point.time_s > _JUMP_S
            point = point._replace(fix=_revised(point, found, dated, bundle), ends=ends)
            later = step._replace(found=found, cloud=cloud)
        points.append(point)
    return points[::-1]


def _reweighed(
    cloud: Cloud, live: Estimate, within_m: float, later: Optional[_FilteredPoint]
) -> Tuple[Cloud, Estimate]:
    """`later` is the next step that has a cloud, already smoothed."""
    if not (later and later.cloud and later.found) or later.cloud.parent is None:
        return cloud, _estimate(cloud, live, within_m)
    weight = _inherited(cloud, later.cloud, _near(cloud, later.found, within_m))
    found = _estimate(cloud._replace(weight=weight), live, within_m)
    if _MIN_EFFECTIVE * weight.dot(weight) > 1:
        # Resampling leaves the survivors few ancestors, and one path alone is noisy.
        near = _near(cloud, found, _NEAR_SHARE * within_m)
        own = weight * (cloud.floor == found.floor)
        weight = weight + _LENT_SHARE * (own.sum() * near / near.sum() - own)
        found = _estimate(cloud._replace(weight=weight), live, within_m)
    return cloud._replace(weight=weight), found


def _near(cloud: Cloud, found: Estimate, radius_m: float) -> np.ndarray:
    """The cloud's own weights, faded with the distance from that estimate."""
    apart = squared(cloud.place_m - found.place_m) / radius_m**2
    return cloud.weight * (cloud.floor == found.floor) / (1 + apart) ** 2


def _inherited(cloud: Cloud, children: Cloud, near: np.ndarray) -> np.ndarray:
    """The weights that the next cloud hands to its parents.

    A jump was made either since the last check or before it. If before, that check's candidates
    `near` the new place held it already, which is how a jump is dated back.
    """
    assert children.parent is not None
    shares = np.bincount(children.parent - JUMPED, children.weight, len(cloud.weight) + 1)
    if not shares[0]:
        return shares[1:]
    sources = children.jump_chance * cloud.weight
    sources[cloud.candidates] += near[cloud.candidates]
    return shares[1:] + shares[0] * sources / sources.sum()


def _estimate(cloud: Cloud, live: Estimate, within_m: float) -> Estimate:
    """With the blur of the `live` one, which hindsight cannot remove."""
    by_floor = np.bincount(cloud.floor, cloud.weight)
    floor = int(by_floor.argmax())
    sure = by_floor.item(floor) / sum(by_floor.tolist())
    weight = cloud.weight * (cloud.floor == floor) / by_floor[floor]
    place_m = centre_m(weight, cloud.place_m, MEDIAN_SOFTNESS * within_m)
    offsets_m = _WIDENING * (cloud.place_m - place_m)
    xx_m2, xy_m2, yy_m2 = covariance_m2(weight, offsets_m)
    offsets_m += live.doubt_m * Noise(0).normal(len(weight))
    within = sure * float(weight.dot(squared(offsets_m) <= within_m**2))
    cov_m2 = xx_m2 + live.blur_m2, xy_m2, yy_m2 + live.blur_m2
    return Estimate(floor, sure, place_m, cov_m2, within, None)


def _revised(point: Point, found: Estimate, dated: bool, bundle: Bundle) -> Fix:
    """Hindsight settles doubts about the floor and the place. Doubts about the readings stay."""
    live, (building, floor) = point.fix, bundle.floors[found.floor]
    status, code, placed = live.status, live.code, live.x_m is not None
    if code in (None, FLOOR_UNCERTAIN, POSITION_UNCERTAIN):
        status, code = OK, None
        if found.floor_probability < OK_PROBABILITY:
            status, code = DEGRADED, FLOOR_UNCERTAIN
        elif not dated or (placed and found.probability < OK_PROBABILITY):
            status, code = DEGRADED, POSITION_UNCERTAIN
    return Fix(
        point.time_s,
        status,
        x_m=found.place_m.real if placed else None,
        y_m=found.place_m.imag if placed else None,
        cov_m2=found.cov_m2 if placed else None,
        building=building,
        floor=floor,
        floor_probability=live.floor_probability and found.floor_probability,
        aps=live.aps,
        code=code,
    )
