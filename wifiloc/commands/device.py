"""The `locate` command, and the set-up that `view` shares with it."""

import contextlib
import functools
import os
import sys
from argparse import Namespace
from typing import Any, Iterator, Optional, Tuple

from edge.api.arguments import make_hint
from edge.bundle.archive import load_bundle
from edge.clock import Clock, MonotonicClock, SystemClock, VirtualClock
from edge.errors import DiskError, InputError, Say
from edge.files import PROFILE_FILE, SURVEY_FILE, check_output
from edge.fix import Fix
from edge.logs.writer import LogWriter
from edge.loop.resume import ResumeFile
from edge.loop.session import Session
from edge.profile import load_profile, save_profile
from edge.report_text import loop_text
from edge.scan import Motion
from edge.sources.feeds import Capture, Feed, Replay, scans_only
from edge.sources.odometry import (
    ReplayedOdometry,
    ReplayWithOdometry,
    follow_hints,
    follow_live,
    read_odometry,
)
from edge.sources.radio import Radio
from edge.sources.recording import Log, RecordedRadio, Recorder
from edge.sources.rotation import RotatingLog, is_piece_name
from wifiloc.changes import changes
from wifiloc.printing import StatusLine, say, show_fix
from wifiloc.wiring import open_replay, open_site, radio_from_options


def locate(options: Namespace) -> None:
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        status = StatusLine(sys.stdout)
        locating = Locating(stack, options, status.say)
        for radio in locating.radios:
            with status, contextlib.ExitStack() as run_stack:
                feed, clock = locating.open_feed(run_stack, radio)
                _print_fixes(locating.session.fixes(feed, clock, options.fast), status, options)


def _print_fixes(fixes: Iterator[Fix], status: StatusLine, options: Namespace) -> None:
    if options.changes:
        fixes = changes(fixes, options.rate)
    if sys.stdout.isatty() and not options.json:
        for fix in fixes:
            show_fix(fix, status)
        return
    # Only a fast replay is buffered, and not with odometry, whose sender may wait for each fix.
    buffered = options.fast and not options.odometry
    try:
        for fix in fixes:
            sys.stdout.write(fix.to_json() + "\n")
            if not buffered:
                sys.stdout.flush()
    finally:
        sys.stdout.flush()


class Locating:
    """The site, the radios and the files that the options name, open until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack, options: Namespace, note: Say) -> None:
        _check_options(options)
        self._options, self._note = options, note
        self.bundle = load_bundle(options.site, for_device=True)
        profile = load_profile(options.profile) if options.profile else None
        # Opening the site prints a line. It comes last, so that an error is the only line printed.
        self.radios = self._open_radios(stack)  # one for each run
        _check_outputs(options)
        resume = None
        if options.resume:
            resume = stack.enter_context(ResumeFile(options.resume, self.bundle, note))
            profile = profile or resume.profile
        site = open_site(
            self.bundle, options.backend, options.precision, profile, repeatable=options.fast
        )
        self.session = Session(stack.enter_context(site), options.rate, options.budget_ms, note)
        stack.callback(lambda: say(loop_text(self.session.statistics.summary())))
        if options.save_profile:
            stack.callback(self._save_profile, options.save_profile)
        if resume:
            self.session.relocate(resume.hint)
            self.session.after_fix = functools.partial(resume.keep, self.session.localizer)
        self._live_odometry: Optional[Iterator[Motion]] = None
        self._replayed_odometry: Optional[ReplayedOdometry] = None
        self._read_standard_input(stack)

    def _open_radios(self, stack: contextlib.ExitStack) -> Iterator[Radio]:
        if self._options.replay:
            return open_replay(self.bundle, self._options.replay)
        radio = radio_from_options(self.bundle, self._options)
        stack.callback(radio.close)
        return iter([radio])

    def _read_standard_input(self, stack: contextlib.ExitStack) -> None:
        options, note = self._options, self._note
        if options.odometry:
            poses = read_odometry(sys.stdin.fileno(), note, not options.fast, self._set_pose)
            if options.replay:
                replayed = ReplayedOdometry(poses, options.fast, note)
                self._replayed_odometry = stack.enter_context(replayed)
            else:
                self._live_odometry = poses
        elif options.hints:
            follow_hints(sys.stdin.fileno(), note, self._set_pose)

    def _set_pose(self, pose: Any) -> None:
        """Takes the JSON of a `set_pose` line. Null makes the localizer forget its position."""
        try:
            self.session.relocate(None if pose is None else make_hint(self.bundle, **pose))
        except TypeError:
            raise InputError(
                "expected null, or x_m and y_m with any of heading_rad, floor, building and "
                "deviation_m"
            ) from None

    def _save_profile(self, path: str) -> None:
        profile = self.session.localizer.diagnosis.trusted
        save_profile(profile, path)
        say(f"wrote {path}: {profile.range_offset_m:+.2f} m, {profile.rss_offset_db:+.1f} dB")

    def open_feed(self, stack: contextlib.ExitStack, radio: Radio) -> Tuple[Feed, Clock]:
        """Opens one run, with any odometry and recording. Returns it, and the clock to pace it."""
        options, odometry, recorder = self._options, self._replayed_odometry, None
        if odometry:  # the log's own motion is in another frame, so it is dropped
            radio = scans_only(radio)
        if options.record:
            open_log = functools.partial(_open_log, options.record, options.record_limit_mb)
            recorder = Recorder(
                open_log, self._note, options.record_parked_s, bool(options.odometry)
            )
            radio = RecordedRadio(radio, stack.enter_context(recorder))

        def record(motion: Motion) -> None:
            if recorder:
                recorder.write(motion)

        if options.replay:
            feed = ReplayWithOdometry(radio, odometry, record) if odometry else Replay(radio)
            return feed, VirtualClock() if options.fast else MonotonicClock()
        capture, clock = stack.enter_context(Capture(radio)), SystemClock()

        def deliver(motion: Motion) -> None:
            capture.add(motion)
            record(motion)

        if self._live_odometry:
            follow_live(self._live_odometry, clock.now_s, deliver, self._note)
        return capture, clock


def _check_options(options: Namespace) -> None:
    if options.fast and not options.replay:
        raise InputError("--fast needs --replay")
    if (options.record_limit_mb or options.record_parked_s) and not options.record:
        raise InputError("--record-limit-mb and --record-parked-s need --record")
    if (options.odometry or options.hints) and sys.stdin is None:
        flag = "--odometry" if options.odometry else "--hints"
        raise InputError(f"{flag} -: standard input is closed")


def _check_outputs(options: Namespace) -> None:
    """A full or read-only disk does not stop `--record` or `--resume`, whose writers retry."""
    if options.record:
        with contextlib.suppress(DiskError):
            check_output(options.record, options.site, options.replay or "", may_be=SURVEY_FILE)
    if options.record_limit_mb and options.replay and is_piece_name(options.replay, options.record):
        raise InputError(f"{options.replay}: is a piece of the recording; record to another name")
    others = options.site, options.replay or "", options.record or ""
    if options.save_profile:
        check_output(options.save_profile, *others, options.resume or "", may_be=PROFILE_FILE)
    # ResumeFile itself checks an existing file, by its content.
    if options.resume and not os.path.isfile(options.resume):
        with contextlib.suppress(DiskError):
            check_output(options.resume, *others, options.save_profile or "")


def _open_log(path: str, limit_mb: Optional[float]) -> Log:
    return RotatingLog(path, limit_mb * 10**6) if limit_mb else LogWriter(path, sync=False)
