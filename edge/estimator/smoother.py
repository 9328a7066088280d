"""A particle smoother: estimates each place of a run from the later readings too.

The filter runs forwards once. The weights of its newest particles are then handed back from child
to parent, and each earlier cloud of particles is read again with those weights.
"""

import math
from typing import Iterable, Iterator, List, NamedTuple, Optional, Tuple

import numpy as np

from edge.bundle.archive import Bundle
from edge.constants import MAX_SPEED_M_S, OK_PROBABILITY
from edge.estimator.belief import STARTING_S, Belief
from edge.estimator.estimate import Cluster, Estimate, likeliest_floor
from edge.estimator.filter import JUMPED, Cloud
from edge.estimator.localizer import Localizer
from edge.estimator.particles import Noise, squared
from edge.fix import DEGRADED, FLOOR_UNCERTAIN, NO_FIX, OK, POSITION_UNCERTAIN, Fix
from edge.scan import Event, Scan

_LAG = 300  # each point is smoothed by at least this many later ones; twice as many are held
_POSE_INTERVAL_S = 0.3  # between scans, a pose gives a point if the last point is older than this
_SILENCE_S = 1.0  # a shorter wait for a scan never loses the fix
_JUMP_S = 1.0  # ranges may show a jump this late
# If fewer ancestors than this hold the weight, they pass this share to the particles near them.
_MIN_EFFECTIVE, _SPREAD_SHARE = 30.0, 0.2
_NEAR_SHARE = 0.3  # the radius of "near", as a share of the distance that `ok` promises
# The smoothed cloud is widened, since the scans before and after a place share some error.
_WIDENING = 1.3


class Point(NamedTuple):
    """One point of a smoothed track."""

    time_s: float
    fix: Fix  # has no heading, reason, zone or degrees
    at_scan: bool  # false for a pose between scans
    ends: bool = True  # the path breaks after it: at a silence, a jump, a new floor or the end


class _FilteredPoint(NamedTuple):
    """A point with the filter's state at its time."""

    point: Point
    joined: bool  # there has been a fix ever since the previous point
    within_m: float = 0.0  # the distance that `ok` promises
    estimate: Optional[Estimate] = None  # None while there is no fix
    cloud: Optional[Cloud] = None


def smooth(localizer: Localizer, bundle: Bundle, events: Iterable[Event]) -> Iterator[Point]:
    """Resets the localizer, and yields a point for each scan of one run and for poses between.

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
    """The forward pass."""
    localizer.reset()
    waiting: List[_FilteredPoint] = []
    belief, started_s, last_s, has_fix = None, -math.inf, -math.inf, False
    for event in events:
        time_s, at_scan = max(event.time_s, last_s), isinstance(event, Scan)
        # At first each new AP restarts the filter, so the first points wait for its last restart.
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
    for step in steps:
        if step.point.fix.status == NO_FIX:
            yield step
        else:
            estimate, cloud = belief.estimate(step.point.time_s), belief.cloud(step.point.time_s)
            yield step._replace(within_m=belief.within_m, estimate=estimate, cloud=cloud)


def _smoothed(steps: List[_FilteredPoint], bundle: Bundle) -> List[Point]:
    """The backward pass."""
    points: List[Point] = []
    later, jump_s, scanned = None, math.inf, True
    for step in reversed(steps):
        point, _, within_m, live, cloud = step
        if live and cloud:
            cloud, estimate = _reweighed(cloud, live, within_m, later)
            ends = not (later and later.joined)
            if later and later.joined and later.estimate:
                reach_m = within_m + MAX_SPEED_M_S * (later.point.time_s - point.time_s)
                jumped = abs(later.estimate.place_m - estimate.place_m) > reach_m
                if jumped or later.estimate.floor != estimate.floor:
                    ends, jump_s, scanned = True, later.point.time_s, False
            # A jump may have come at any time since the scan or the check before it.
            scanned = scanned or point.at_scan
            near_jump = not scanned or jump_s - point.time_s <= _JUMP_S
            point = point._replace(fix=_revised(point, estimate, near_jump, bundle), ends=ends)
            later = step._replace(estimate=estimate, cloud=cloud)
        points.append(point)
    return points[::-1]


def _reweighed(
    cloud: Cloud, live: Estimate, within_m: float, later: Optional[_FilteredPoint]
) -> Tuple[Cloud, Estimate]:
    """Weighs a cloud by its descendants in `later`, the next step, which is already smoothed."""
    if not (later and later.cloud and later.estimate) or later.cloud.parent is None:
        return cloud, _estimate(cloud, live, within_m)
    weight = _inherited(cloud, later.cloud, _weights_near(cloud, later.estimate, within_m))
    estimate = _estimate(cloud._replace(weight=weight), live, within_m)
    if _MIN_EFFECTIVE * weight.dot(weight) > 1:
        # Resampling leaves the survivors few ancestors, and a single path is noisy.
        near = _weights_near(cloud, estimate, _NEAR_SHARE * within_m)
        on_floor = weight * (cloud.floor == estimate.floor)
        weight = weight + _SPREAD_SHARE * (on_floor.sum() * near / near.sum() - on_floor)
        estimate = _estimate(cloud._replace(weight=weight), live, within_m)
    return cloud._replace(weight=weight), estimate


def _weights_near(cloud: Cloud, estimate: Estimate, radius_m: float) -> np.ndarray:
    """The cloud's weights, lowered with the distance from the estimate."""
    apart = squared(cloud.place_m - estimate.place_m) / radius_m**2
    return cloud.weight * (cloud.floor == estimate.floor) / (1 + apart) ** 2


def _inherited(cloud: Cloud, children: Cloud, near: np.ndarray) -> np.ndarray:
    """The weights that the next cloud hands back to its parents.

    Children that jumped have no parent. If the jump came after the last check, it may have begun at
    any particle. If it came before, that check's candidates were `near` the new place already, and
    giving them the weight dates the jump back.
    """
    assert children.parent is not None
    totals = np.bincount(children.parent - JUMPED, children.weight, len(cloud.weight) + 1)
    jumped, by_parent = totals[0], totals[1:]
    if not jumped:
        return by_parent
    sources = children.jump_chance * cloud.weight
    sources[cloud.candidates] += near[cloud.candidates]
    return by_parent + jumped * sources / sources.sum()


def _estimate(cloud: Cloud, live: Estimate, within_m: float) -> Estimate:
    """Reads the cloud with the blur of the `live` estimate, which hindsight cannot remove."""
    by_floor = np.bincount(cloud.floor, cloud.weight)
    floor, probability = likeliest_floor(by_floor)
    weight = cloud.weight * (cloud.floor == floor) / by_floor[floor]
    cluster = Cluster(floor, probability, weight, cloud.place_m, within_m)
    cluster.offsets_m *= _WIDENING
    return cluster.estimate(live.blur_m2, live.margin_m, Noise(0).normal(len(weight)))


def _revised(point: Point, estimate: Estimate, near_jump: bool, bundle: Bundle) -> Fix:
    """Hindsight decides anew if the floor and place are certain. The other codes stay."""
    live, (building, floor) = point.fix, bundle.floors[estimate.floor]
    status, code, placed = live.status, live.code, live.x_m is not None
    if code in (None, FLOOR_UNCERTAIN, POSITION_UNCERTAIN):
        status, code = OK, None
        if estimate.floor_probability < OK_PROBABILITY:
            status, code = DEGRADED, FLOOR_UNCERTAIN
        elif near_jump or (placed and estimate.probability < OK_PROBABILITY):
            status, code = DEGRADED, POSITION_UNCERTAIN
    return Fix(
        point.time_s,
        status,
        x_m=estimate.place_m.real if placed else None,
        y_m=estimate.place_m.imag if placed else None,
        cov_m2=estimate.cov_m2 if placed else None,
        building=building,
        floor=floor,
        floor_probability=live.floor_probability and estimate.floor_probability,
        aps=live.aps,
        code=code,
    )
