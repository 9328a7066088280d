"""The commands that run on a device: Python 3.6, numpy and one inference runtime."""

import contextlib
import functools
import os
import sys
from argparse import Namespace
from typing import Any, Iterable, Iterator, List, NamedTuple, Optional, Tuple

from edge.api.arguments import make_hint
from edge.bundle.archive import Bundle, describe, load_bundle
from edge.clock import Clock, MonotonicClock, SystemClock, VirtualClock
from edge.errors import DiskError, InputError, Say
from edge.estimator.profile import load_profile, save_profile
from edge.files import PROFILE, SURVEY, check_output
from edge.fix import Fix
from edge.logs.writer import LogWriter
from edge.loop.resume import ResumeFile
from edge.loop.session import Session
from edge.report_text import loop_text
from edge.scan import Motion
from edge.sources.feeds import Capture, Feed, Replay, scans_only
from edge.sources.odometry import (
    ReplayedOdometry,
    WithOdometry,
    follow_hints,
    follow_live,
    read_odometry,
)
from edge.sources.radio import Radio
from edge.sources.recording import Log, RecordedRadio, Recorder
from edge.sources.rotation import RotatingLog, is_piece_name
from edge.tools.counts import site_counts
from wifiloc.changes import changes
from wifiloc.printing import StatusLine, info_text, say, show, show_fix
from wifiloc.wiring import open_replay, open_site, radio_from_options

_FIXES_AT_ONCE = 64


def info(options: Namespace) -> None:
    bundle = load_bundle(options.site, for_device=True)
    result = {**describe(bundle), **site_counts(bundle), "bytes": os.path.getsize(options.site)}
    show(result, options.json, info_text(result))


class Locating(NamedTuple):
    bundle: Bundle
    session: Session
    radios: Iterator[Radio]  # one for each run
    odometry: Optional[ReplayedOdometry]
    live_odometry: Optional[Iterator[Motion]]


def locate(options: Namespace) -> None:
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        status = StatusLine(sys.stdout)
        locating = start_locating(stack, options, status.say)
        for radio in locating.radios:
            _follow(locating, radio, status, options)


def start_locating(stack: contextlib.ExitStack, options: Namespace, note: Say) -> Locating:
    """Opens the source and the site. The loop's statistics are printed when `stack` closes."""
    if options.fast and not options.replay:
        raise InputError("--fast needs --replay")
    if (options.record_limit_mb or options.record_parked_s) and not options.record:
        raise InputError("--record-limit-mb and --record-parked-s need --record")
    if (options.odometry or options.hints) and sys.stdin is None:
        raise InputError(
            f"--{'odometry' if options.odometry else 'hints'} -: standard input is closed"
        )
    bundle = load_bundle(options.site, for_device=True)
    profile = load_profile(options.profile) if options.profile else None
    # The source is opened first, so that its refusal is the only line printed.
    if options.replay:
        radios = open_replay(bundle, options.replay)
    else:
        radios = iter(
            [stack.enter_context(contextlib.closing(radio_from_options(bundle, options)))]
        )
    if options.record:
        with contextlib.suppress(DiskError):  # the recorder says so, and keeps trying
            check_output(options.record, options.site, options.replay or "", may_be=SURVEY)
    if options.record_limit_mb and options.replay and is_piece_name(options.replay, options.record):
        raise InputError(f"{options.replay}: is a piece of the recording; record to another name")
    others = options.site, options.replay or "", options.record or ""
    if options.save_profile:
        check_output(options.save_profile, *others, options.resume or "", may_be=PROFILE)
    resume = None
    if options.resume:
        if not os.path.isfile(options.resume):  # or else its content says whose it is
            with contextlib.suppress(DiskError):  # as for the recorder
                check_output(options.resume, *others, options.save_profile or "")
        resume = stack.enter_context(ResumeFile(options.resume, bundle, note))
        profile = profile or resume.profile
    site = open_site(bundle, options.backend, options.precision, profile, repeatable=options.fast)
    stack.enter_context(site)
    session = Session(site, options.rate, options.budget_ms, note)
    stack.callback(lambda: say(loop_text(session.statistics.summary())))
    if options.save_profile:
        stack.callback(_save_learned, session, options.save_profile)
    if resume:
        session.relocate(resume.hint)
        session.after_fix = functools.partial(resume.keep, session.localizer)
    hint, odometry, poses = functools.partial(_set_pose, bundle, session), None, None
    if options.odometry:
        poses = read_odometry(sys.stdin.fileno(), note, not options.fast, hint)
    elif options.hints:
        follow_hints(sys.stdin.fileno(), note, hint)
    if poses and options.replay:
        odometry, poses = stack.enter_context(ReplayedOdometry(poses, options.fast, note)), None
    return Locating(bundle, session, radios, odometry, poses)


def _set_pose(bundle: Bundle, session: Session, pose: Any) -> None:
    """Null says that the receiver may be anywhere."""
    try:
        session.relocate(None if pose is None else make_hint(bundle, **pose))
    except TypeError:
        raise InputError(
            "expected null, or x_m and y_m with any of heading_rad, floor, building and deviation_m"
        ) from None


def _save_learned(session: Session, path: str) -> None:
    profile = session.localizer.diagnosis.trusted
    save_profile(profile, path)
    say("wrote {}: {:+.2f} m, {:+.1f} dB".format(path, *profile))


def open_feed(
    stack: contextlib.ExitStack,
    radio: Radio,
    locating: Locating,
    note: Say,
    options: Namespace,
) -> Tuple[Feed, Clock]:
    odometry = locating.odometry
    if odometry:  # in place of the log's own motion, whose frame is another
        radio = scans_only(radio)
    recorder = None
    if options.record:
        open_log = functools.partial(_open_log, options.record, options.record_limit_mb)
        recorder = Recorder(open_log, note, options.record_parked_s, bool(options.odometry))
        radio = RecordedRadio(radio, stack.enter_context(recorder))

    def record(motion: Motion) -> None:
        if recorder:
            recorder.write(motion)

    if options.replay:
        feed = WithOdometry(Replay(radio), odometry, record) if odometry else Replay(radio)
        return feed, VirtualClock() if options.fast else MonotonicClock()
    capture, clock = stack.enter_context(Capture(radio)), SystemClock()

    def deliver(motion: Motion) -> None:
        capture.add(motion)
        record(motion)

    if locating.live_odometry:
        follow_live(locating.live_odometry, clock.now_s, deliver, note)
    return capture, clock


def _open_log(path: str, limit_mb: Optional[float]) -> Log:
    return RotatingLog(path, limit_mb * 10**6) if limit_mb else LogWriter(path, sync=False)


def _follow(locating: Locating, radio: Radio, status: StatusLine, options: Namespace) -> None:
    with contextlib.ExitStack() as stack:
        stack.enter_context(status)
        feed, clock = open_feed(stack, radio, locating, status.say, options)
        fixes = locating.session.fixes(feed, clock, options.fast)
        if options.changes:
            fixes = changes(fixes, options.rate)
        if sys.stdout.isatty() and not options.json:
            for fix in fixes:
                show_fix(fix, status)
        elif options.fast and not options.odometry:  # its sender may wait for each fix
            _write_in_batches(fixes)
        else:
            for fix in fixes:
                _write([fix])


def _write_in_batches(fixes: Iterable[Fix]) -> None:
    """Between two scans JSON takes twice as long, since they push its code out of the cache."""
    waiting: List[Fix] = []
    try:
        for fix in fixes:
            waiting.append(fix)
            if len(waiting) == _FIXES_AT_ONCE:
                batch, waiting = waiting, []
                _write(batch)
    finally:
        _write(waiting)


def _write(fixes: List[Fix]) -> None:
    sys.stdout.write("".join([fix.to_json() + "\n" for fix in fixes]))
    sys.stdout.flush()
