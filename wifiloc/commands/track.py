"""The `track` command, which writes the smoothed path of each recorded run."""

import os
import sys
from argparse import Namespace
from typing import Dict, Iterator, List, Sequence, Set

from edge.api.site import Site
from edge.bundle.archive import load_bundle
from edge.clock import Clock, MonotonicClock
from edge.errors import InputError
from edge.estimator.parameters import HINDSIGHT
from edge.estimator.smoother import smooth
from edge.evidence.runs import Skipped
from edge.fix import OK
from edge.profile import load_profile
from edge.report_text import shortened
from edge.scan import Event
from edge.site import GEOMETRY
from edge.sources.radio import Outage, Radio
from edge.track.files import check_track_output, write_track
from edge.track.rows import TrackRow, track_rows
from wifiloc.printing import StatusLine, say
from wifiloc.wiring import open_replay, open_site

_FIRST_PROGRESS_S = 2.0  # a shorter job shows no progress
_TERMINAL_INTERVAL_S, _PIPE_INTERVAL_S = 0.5, 15.0


def track(options: Namespace) -> None:
    bundle = load_bundle(options.site, for_device=True)
    profile = load_profile(options.profile) if options.profile else None
    check_track_output(options.output, bundle, [options.site, options.profile or "", *options.logs])
    logs: Dict[str, str] = {}  # a file that is named twice counts once
    for path in options.logs:
        os.stat(path)  # report a missing file now, before the long work on the others
        logs.setdefault(os.path.realpath(path), path)
    notes: List[str] = []  # printed later, so that an error is the only line printed
    with open_site(
        bundle, options.backend, options.precision, profile, notes.append, repeatable=True
    ) as site, StatusLine(sys.stderr) as status:
        progress = Progress(status, MonotonicClock())
        write_track(options.output, _rows(site, list(logs.values()), progress, notes), notes.append)
    say("\n".join([*notes, f"wrote {options.output}: {progress.summary()}"]))


class Progress:
    """Reports progress on a terminal's status line, or in occasional lines to a pipe."""

    def __init__(self, status: StatusLine, clock: Clock) -> None:
        self._status, self._clock, self._due_s = status, clock, clock.now_s() + _FIRST_PROGRESS_S
        self.rows = self._ok_rows = self.runs = 0

    def count(self, row: TrackRow) -> None:
        self.rows += 1
        if row.fix.status == OK:
            self._ok_rows += 1

    def summary(self) -> str:
        return f"{self.runs:,} run(s), {self.rows:,} point(s), of which {self._ok_rows:,} are ok"

    def events(self, radio: Radio, where: str) -> Iterator[Event]:
        """Yields one run's events, and reports how many of its minutes are done."""
        start_s = None
        for event in radio.scans():
            assert not isinstance(event, Outage)
            start_s = event.time_s if start_s is None else start_s
            if self._clock.now_s() >= self._due_s:
                self._show(f"{where}: {(event.time_s - start_s) / 60:,.0f} min done")
            yield event

    def _show(self, text: str) -> None:
        if sys.stderr.isatty():
            self._status.update(text)
            self._due_s = self._clock.now_s() + _TERMINAL_INTERVAL_S
        else:
            self._status.say(text)
            self._due_s = self._clock.now_s() + _PIPE_INTERVAL_S


def _rows(
    site: Site, paths: Sequence[str], progress: Progress, notes: List[str]
) -> Iterator[TrackRow]:
    bundle, localizer, skipped = site.bundle, site.localizer(HINDSIGHT), Skipped()
    names: Set[str] = set()
    unplaced = []
    for number, path in enumerate(paths, 1):
        localizer.start_over()  # the log may come from another device, with other offsets
        with skipped.if_unusable(path):
            for radio in open_replay(bundle, path):
                run, before = _unique(radio.run or os.path.basename(path), names), progress.rows
                events = progress.events(radio, f"log {number:,} of {len(paths):,}, run {run}")
                for row in track_rows(bundle, smooth(localizer, bundle, events), path, run):
                    progress.count(row)
                    yield row
                if progress.rows == before:
                    unplaced.append(run)
                else:
                    progress.runs += 1
    skipped.note(paths, 0, notes.append)
    if not progress.rows and bundle.basis == GEOMETRY:
        raise InputError(
            f"{shortened(paths)}: no scan gives a fix; with no survey, that takes ranges to the "
            "APs that the bundle lists"
        )
    if not progress.rows:
        raise InputError(
            f"{shortened(paths)}: no scan gives a fix, so there is no track; is this their site? "
            "`wifiloc check` says which APs they heard"
        )
    if unplaced:
        notes.append(f"{len(unplaced):,} run(s) had no fix, and no track: {shortened(unplaced)}")


def _unique(name: str, taken: Set[str]) -> str:
    """Numbers a name that is taken, as in `walk (2)`, and adds the result to `taken`."""
    unique, count = name, 1
    while unique in taken:
        count += 1
        unique = f"{name} ({count})"
    taken.add(unique)
    return unique
