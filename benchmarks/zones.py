"""How steady a zone is on a border, how soon a crossing shows, and what zones cost a tick."""

import itertools
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.scenarios import new_localizer
from benchmarks.sites import MALL, simulated_office
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import sequence_events
from calibration.plans import survey_plans
from calibration.simulated_office import SIZE_M, DemoSite
from calibration.zones import area_files
from edge.bundle.archive import Bundle
from edge.fix import Fix
from edge.plans.areas import Area
from edge.scan import Event, Motion
from edge.sources.feeds import Replay, ReplayRadio

_BORDER_M, _SIDE_M = 6.0, 2.5  # the border's y, and how far a crossing starts and ends from it
_TICK_S, _REPEATS = 0.2, 3


class _Walker(NamedTuple):
    """How a simulated walker moves, and what it measures."""

    speed_m_s: float = 1.0
    interval_s: float = 0.2  # between scans
    ranges: bool = True
    odometry: bool = False


_CASES = {
    "1 m/s, ranges at 5 Hz": _Walker(),
    "with odometry": _Walker(odometry=True),
    "ranges at 1 Hz": _Walker(interval_s=1.0),
    "0.3 m/s, ranges at 5 Hz": _Walker(speed_m_s=0.3),
    "1 m/s, levels alone at 5 Hz": _Walker(ranges=False),
}


def zones() -> str:
    rows = [
        [name, *kept(f"zones-{name.replace('/', '')}", _border, case)]
        for name, case in _CASES.items()
    ]
    header = ["Simulated office", "Along a border: changes of zone", "of the position's side"]
    cost = kept("zones-cost", _cost)
    return (
        markdown([*header, "A crossing shows after: mean", "longest"], rows)
        + "\n\nThe mall's {areas:,} named areas multiply a tick's processor time by {mean:.3f} at "
        "the mean, {median:.3f} at the median and {p99:.3f} at p99.".format(**cost)
    )


def _border(case: _Walker) -> list[object]:
    (width_m, height_m), y_m = SIZE_M, _BORDER_M
    areas = [
        Area([np.array([[0, y0], [width_m, y0], [width_m, y1], [0, y1]], float)], None, name)
        for name, y0, y1 in (("south", 0, y_m), ("north", y_m, height_m))
    ]
    site, office = DemoSite(), simulated_office().bundle()
    office = Bundle(office.manifest, office.files | area_files([areas], office.ground.rasters))
    _, along = _walk(office, site, [2 + 1j * y_m, width_m - 2 + 1j * y_m] * 5, case)
    delays_s = []
    for x_m, way in itertools.product(range(4, 21, 2), (1, -1)):
        start_m, end_m = (complex(x_m, y_m + side * way * _SIDE_M) for side in (-1, 1))
        path_m, fixes = _walk(office, site, [start_m - 3, start_m, end_m, end_m + 3], case)
        wrong = [fix.zone != ("north" if way > 0 else "south") for fix in fixes]
        crossed = np.argmax(way * (path_m.imag - y_m) >= 0)
        delays_s.append(case.interval_s * (np.flatnonzero(wrong)[-1] + 1 - crossed))
    changes = _changes([fix.zone for fix in along]), _changes([(f.y_m or 0) > y_m for f in along])
    return [*changes, f"{np.mean(delays_s):.1f} s", f"{max(delays_s):.1f} s"]


def _changes(values: Sequence[object]) -> int:
    return sum(one != other for one, other in itertools.pairwise(values))


def _walk(
    bundle: Bundle, site: DemoSite, corners_m: list[complex], case: _Walker
) -> tuple[np.ndarray, list[Fix]]:
    speed_m_s, interval_s, ranges, odometry = case
    along_m = np.append(0, abs(np.diff(corners_m)).cumsum())
    path_m = np.interp(np.arange(0, along_m[-1], speed_m_s * interval_s), along_m, corners_m)
    localizer, fixes = new_localizer(bundle), []
    for at, place_m in enumerate(path_m):
        time_s = at * interval_s
        scan = site.scan(time_s, np.array([place_m.real, place_m.imag]), 1).scan
        if not ranges:
            scan = scan._replace(readings=[one._replace(range_m=None) for one in scan.readings])
        pose = Motion(time_s, 1.02 * place_m.real, 1.02 * place_m.imag, 0.0)
        fixes.append(localizer.update([pose, scan] if odometry else [scan], time_s))
    return path_m, fixes


def _cost() -> dict[str, float]:
    """With and without zones the fixes are the same, so each tick's least times are compared."""
    mall = MALL.bundle()
    given = survey_plans(str(MALL.plans_file), MALL.survey, print).areas
    areas = [given[floor] for floor in mall.floors]
    bare = {name: data for name, data in mall.files.items() if not name.startswith("zones/")}
    zoned = bare | area_files(areas, mall.ground.rasters)
    localizers = [new_localizer(Bundle(mall.manifest, files)) for files in (bare, zoned)]
    times_ns = []
    for _, events in sequence_events(MALL.test):
        feed, ticks = Replay(ReplayRadio(events)), list[tuple[float, list[Event]]]()
        while not feed.finished:
            ticks.append(feed.take(_TICK_S * len(ticks), 0.0))
        own_ns = np.zeros((_REPEATS, len(localizers), len(ticks)))
        for repeat, (number, localizer) in itertools.product(
            range(_REPEATS), enumerate(localizers)
        ):
            localizer.start_over()
            for at, (now_s, new) in enumerate(ticks):
                start_ns = time.process_time_ns()
                localizer.update(new, now_s).to_json()
                own_ns[repeat, number, at] = time.process_time_ns() - start_ns
        times_ns.append(own_ns.min(axis=0))
    without, with_zones = (
        np.array([one.mean(), *np.percentile(one, [50, 99])]) for one in np.hstack(times_ns)
    )
    named = sum(bool(area.name) for own in areas for area in own)
    return dict(zip(("mean", "median", "p99"), with_zones / without, strict=True), areas=named)
