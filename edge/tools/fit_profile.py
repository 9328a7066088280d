"""Fits a device's offsets from readings taken at known places."""

import itertools
from typing import Iterable, Iterator, NamedTuple, Optional, Tuple

from edge.bundle.archive import Bundle
from edge.errors import InputError
from edge.evidence.offsets import Offsets
from edge.evidence.runs import Run, Source, labelled_fix
from edge.evidence.table import VisitTable
from edge.profile import Profile
from edge.report_text import SEE_INFO, shortened
from edge.scan import MAX_SWEEP_S, PARTIAL, Reading, Scan
from edge.site import Floor, Place

_MIN_COMPARISONS = 4
_READINGS_AT_ONCE = 20_000


class FittedOffset(NamedTuple):
    """An offset and its standard error, in metres or dB."""

    value: float
    deviation: float
    comparisons: int


class Calibration(NamedTuple):
    """A device's fitted offsets. Each is None if there were too few readings."""

    range_m: Optional[FittedOffset]
    rss_db: Optional[FittedOffset]

    @property
    def profile(self) -> Profile:
        return Profile(*(round(offset.value, 3) if offset else 0.0 for offset in self))


def fit_profile(
    bundle: Bundle, labelled: Iterable[Tuple[Place, Reading]], source: str
) -> Calibration:
    table = VisitTable(bundle, _runs(bundle, iter(labelled), source))
    result = Calibration(_offset(table.range_offsets), _offset(table.level_offsets))
    if not any(result):
        raise InputError(f"{source}: too few readings of this site's APs inside the surveyed area")
    return result


def _runs(bundle: Bundle, labelled: Iterator[Tuple[Place, Reading]], source: str) -> Iterator[Run]:
    """Groups the readings into scans by place and time, and into runs of bounded size."""
    for block in iter(lambda: list(itertools.islice(labelled, _READINGS_AT_ONCE)), []):
        run = Run(Source(source), [], [])
        for (place, time_s), group in itertools.groupby(block, _place_and_time):
            assert place.x_m is not None and place.y_m is not None
            label = Floor(place.building, place.floor)
            floor = bundle.find_floor(label)
            if floor is None:
                floors = shortened(bundle.floors, SEE_INFO, "; ")
                raise InputError(f"{source}: '{label}' is not one of the bundle's floors: {floors}")
            if run.events and time_s < run.events[-1].time_s - MAX_SWEEP_S:  # a new clock
                yield run
                run = Run(run.source, [], [])
            run.events.append(Scan(time_s, PARTIAL, [reading for _, reading in group]))
            run.fixes.append(labelled_fix(time_s, bundle.floors[floor], place.x_m, place.y_m))
        yield run


def _place_and_time(labelled: Tuple[Place, Reading]) -> Tuple[Place, float]:
    place, reading = labelled
    return place, reading.time_s


def _offset(offsets: Offsets) -> Optional[FittedOffset]:
    if offsets.comparisons.sum() < _MIN_COMPARISONS:
        return None
    value, deviation, comparisons = (field.item() for field in offsets)
    return FittedOffset(value, deviation, comparisons)
