"""Splits field logs into runs of scans, and adds the fixes that a device would have given."""

import contextlib
import itertools
import math
import operator
import os
from typing import (
    Collection,
    Dict,
    FrozenSet,
    Iterable,
    Iterator,
    List,
    Mapping,
    NamedTuple,
    Optional,
    Sequence,
    Set,
    Tuple,
)

from edge.constants import FORGET_S
from edge.errors import InputError, NoScansError, Say
from edge.estimator.localizer import Localizer
from edge.fix import OK, POSITION_UNCERTAIN, WRONG_YAW, Fix
from edge.logs.reader import is_interrupted_write, read_devices, read_scan_log
from edge.logs.times import EPOCH_S, run_start_s
from edge.report_text import shortened
from edge.scan import Event, Scan
from edge.site import Floor

MAX_RUN_READINGS = 30_000  # so that a month at the dock is never in memory at once
_MAX_DEVIATION_M = 20.0  # a vaguer fix says nothing of where the device is
_first = operator.itemgetter(0)


def variance_m2(fix: Fix) -> float:
    """Returns the sum of a fix's variances in x and y, or infinity if it has no position."""
    if not fix.cov_m2:
        return math.inf
    xx_m2, _, yy_m2 = fix.cov_m2
    return xx_m2 + yy_m2


def is_placed(fix: Fix) -> bool:
    """Whether the fix's readings fit one place, even if too vaguely for the fix to be `ok`."""
    if fix.code == POSITION_UNCERTAIN:
        return variance_m2(fix) < _MAX_DEVIATION_M**2
    return fix.code in (None, WRONG_YAW)


def labelled_fix(time_s: float, floor: Floor, x_m: float, y_m: float) -> Fix:
    """Turns a label into an `ok` fix with zero covariance."""
    return Fix(time_s, OK, None, x_m, y_m, (0.0, 0.0, 0.0), *floor)


class Source(NamedTuple):
    """Identifies one recording in a log."""

    log: str
    run: str = ""
    device: str = ""  # if the log names it
    start_s: float = 0.0  # the time of its first event, on the readings' clock
    date_s: Optional[float] = None  # the same moment since 1970, if the log shows it


class Run(NamedTuple):
    """A stretch of one recording, with no long silence in it."""

    source: Source
    events: List[Event]
    fixes: List[Fix]  # one per scan, or none until the run has been placed
    # For each fix, the physical APs that the filter left out as faulty. `follow_runs` fills it.
    left_out: Sequence[FrozenSet[int]] = ()

    @property
    def scans(self) -> List[Scan]:
        return [event for event in self.events if isinstance(event, Scan)]


class Splitter:
    """Cuts logs into stretches of bounded size, and drops each scan that it has seen before."""

    def __init__(self) -> None:
        self.repeated_scans = 0
        self._seen: Set[int] = set()

    def stretches(
        self, log: str, events: Iterable[Tuple[str, Event]], devices: Mapping[str, str]
    ) -> Iterator[Tuple[Source, Iterator[Event]]]:
        """`events` are pairs of a run's name and an event. `devices` is keyed by that name."""
        for run, named in itertools.groupby(events, _first):
            own = (event for _, event in named)
            first = next(own)
            dated = EPOCH_S[0] < first.time_s < EPOCH_S[1]
            date_s = first.time_s if dated else run_start_s(run)
            source = Source(log, run, devices.get(run, ""), first.time_s, date_s)
            for _, stretch in itertools.groupby(
                self._numbered(itertools.chain([first], own)), _first
            ):
                yield source, (event for _, event in stretch)

    def _numbered(self, events: Iterable[Event]) -> Iterator[Tuple[int, Event]]:
        """Pairs each event of one recording with the number of its stretch."""
        number, readings, last_s = 0, 0, 0.0
        for event in events:
            if isinstance(event, Scan):
                if self._is_repeated(event):
                    continue
                after_silence = readings and event.time_s - last_s > FORGET_S
                if after_silence or readings >= MAX_RUN_READINGS:
                    number, readings = number + 1, 0
                readings += len(event.readings) or 1
                last_s = event.time_s
            yield number, event

    def _is_repeated(self, scan: Scan) -> bool:
        readings = frozenset((r.time_s, r.bssid, r.rss_dbm, r.range_m) for r in scan.readings)
        key = hash((scan.time_s, readings))
        repeated = key in self._seen
        self._seen.add(key)
        self.repeated_scans += repeated
        return repeated


class Skipped:
    """Collects the logs that have no scans or that a power cut spoiled, so the rest can be used."""

    def __init__(self) -> None:
        self._errors: Dict[str, InputError] = {}

    @contextlib.contextmanager
    def if_unusable(self, path: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            is_csv = os.path.isfile(path) and path.lower().endswith(".csv")
            if not (isinstance(error, NoScansError) or (is_csv and is_interrupted_write(path))):
                raise
            self._errors[path] = error

    def note(self, paths: Collection[str], repeated_scans: int, say: Say) -> None:
        """Says what was skipped. If every log was, it raises the first one's error instead."""
        if paths and set(paths) == set(self._errors):
            raise next(iter(self._errors.values()))
        if self._errors:
            names = shortened(list(self._errors))
            say(f"Skipped {len(self._errors):,} log(s) with no Wi-Fi scans, or spoiled: {names}")
        if repeated_scans:
            say(f"{repeated_scans:,} scan(s) were given more than once, and count once")


def follow_logs(localizer: Localizer, paths: Sequence[str], say: Say) -> Iterator[Run]:
    """Reads the logs without their labels, and yields their runs with fixes."""
    splitter, skipped = Splitter(), Skipped()
    for path in paths:
        with skipped.if_unusable(path):
            events, devices = read_scan_log(path), read_devices(path)
            yield from follow_runs(localizer, splitter.stretches(path, events, devices))
    skipped.note(paths, splitter.repeated_scans, say)


def follow_runs(
    localizer: Localizer, stretches: Iterable[Tuple[Source, Iterable[Event]]]
) -> Iterator[Run]:
    """Runs the localizer over each stretch. Motion moves the fixes, but the runs keep only scans.

    A new log or device may have other offsets, so the localizer forgets what it has learned.
    """
    last = None
    for source, events in stretches:
        if not last or (source.log, source.device) != (last.log, last.device):
            localizer.start_over()
        elif source != last:
            localizer.reset()
        last = source
        scans: List[Event] = []
        fixes, left_out = [], []
        for event in events:
            if isinstance(event, Scan):
                scans.append(event)
                fixes.append(localizer.update([event], event.time_s))
                left_out.append(localizer.diagnosis.left_out)
            else:
                localizer.add([event], event.time_s)
        if scans:
            yield Run(source, scans, fixes, left_out)
