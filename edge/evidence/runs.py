"""Field logs as stretches of scans, each with the fixes that a device would have given."""

import contextlib
import itertools
import os
from typing import (
    Collection,
    Dict,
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
from edge.logs.reader import is_spoiled, read_devices, read_scan_log
from edge.logs.times import EPOCH_S, run_start_s
from edge.report_text import shortened
from edge.scan import Event, Scan
from edge.site import Floor

MAX_RUN_READINGS = 30_000  # so that a month at the dock is never in memory at once
_PLACED_M = 20.0  # the deviation beyond which a fix says nothing of its place


def is_placed(fix: Fix) -> bool:
    """Its readings fit one place. On a coarse site that may still be too vague to be `ok`."""
    near = fix.cov_m2 is not None and fix.cov_m2[0] + fix.cov_m2[2] < _PLACED_M**2
    return fix.code in (None, WRONG_YAW) or (fix.code == POSITION_UNCERTAIN and near)


def labelled_fix(time_s: float, floor: Floor, x_m: float, y_m: float) -> Fix:
    """A label, as a fix without any error."""
    return Fix(time_s, OK, None, x_m, y_m, (0.0, 0.0, 0.0), *floor)


class Source(NamedTuple):
    """One run of a log."""

    log: str
    run: str = ""
    device: str = ""  # if the log names it
    start_s: float = 0.0  # of its first scan, on the readings' clock
    date_s: Optional[float] = None  # of that scan since 1970, if the log shows it


class Run(NamedTuple):
    """Scans on one clock, with no long silence among them."""

    source: Source
    events: List[Event]
    fixes: List[Fix]  # one for each scan

    @property
    def scans(self) -> List[Scan]:
        return [event for event in self.events if isinstance(event, Scan)]


class Splitter:
    """Cuts the logs of one command into stretches. A scan that was given before is left out."""

    def __init__(self) -> None:
        self.repeated_scans = 0
        self._seen: Set[int] = set()

    def stretches(
        self, log: str, events: Iterable[Tuple[str, Event]], devices: Mapping[str, str]
    ) -> Iterator[Tuple[Source, Iterator[Event]]]:
        """Each event comes with the name of its run, and `devices` is by that name."""
        numbered = self._numbered(log, events, devices)
        for (source, _), own in itertools.groupby(numbered, lambda item: item[:2]):
            yield source, (event for _, _, event in own)

    def _numbered(
        self, log: str, events: Iterable[Tuple[str, Event]], devices: Mapping[str, str]
    ) -> Iterator[Tuple[Source, int, Event]]:
        for run, own in itertools.groupby(events, lambda item: item[0]):
            source, number, readings, last_s = None, 0, 0, 0.0
            for _, event in own:
                time_s = event.time_s
                if not source:
                    date_s = time_s if EPOCH_S[0] < time_s < EPOCH_S[1] else run_start_s(run)
                    source = Source(log, run, devices.get(run, ""), time_s, date_s)
                if isinstance(event, Scan):
                    if self._is_repeated(event):
                        continue
                    if readings >= MAX_RUN_READINGS or (readings and time_s - last_s > FORGET_S):
                        number, readings = number + 1, 0
                    readings, last_s = readings + (len(event.readings) or 1), time_s
                yield source, number, event

    def _is_repeated(self, scan: Scan) -> bool:
        key = hash((scan.time_s, frozenset(reading[:4] for reading in scan.readings)))
        repeated = key in self._seen
        self._seen.add(key)
        self.repeated_scans += repeated
        return repeated


class Skipped:
    """A recording may leave a piece without scans, or a spoiled one. That is no reason to stop."""

    def __init__(self) -> None:
        self._errors: Dict[str, InputError] = {}

    @contextlib.contextmanager
    def if_unusable(self, path: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            plain = os.path.isfile(path) and path.lower().endswith(".csv")
            if not (isinstance(error, NoScansError) or (plain and is_spoiled(path))):
                raise
            self._errors[path] = error

    def note(self, paths: Collection[str], repeated_scans: int, say: Say) -> None:
        """Refuses the logs if all were skipped."""
        if paths and set(paths) == set(self._errors):
            raise next(iter(self._errors.values()))
        if self._errors:
            names = shortened(list(self._errors))
            say(f"Skipped {len(self._errors):,} log(s) with no Wi-Fi scans, or spoiled: {names}")
        if repeated_scans:
            say(f"{repeated_scans:,} scan(s) were given more than once, and count once")


def follow_logs(localizer: Localizer, paths: Sequence[str], say: Say) -> Iterator[Run]:
    """Labels are not read."""
    splitter, skipped = Splitter(), Skipped()
    for path in paths:
        with skipped.if_unusable(path):
            events, devices = read_scan_log(path), read_devices(path)
            yield from follow_runs(localizer, splitter.stretches(path, events, devices))
    skipped.note(paths, splitter.repeated_scans, say)


def follow_runs(
    localizer: Localizer, stretches: Iterable[Tuple[Source, Iterable[Event]]]
) -> Iterator[Run]:
    """Motion moves the fixes, and is not kept. Each log's device has its offsets learned anew."""
    last = None
    for source, events in stretches:
        if not last or (source.log, source.device) != (last.log, last.device):
            localizer.start_over()
        elif source != last:
            localizer.reset()
        last, run = source, Run(source, [], [])
        for event in events:
            if isinstance(event, Scan):
                run.events.append(event)
                run.fixes.append(localizer.update([event], event.time_s))
            else:
                localizer.add([event], event.time_s)
        if run.fixes:
            yield run
