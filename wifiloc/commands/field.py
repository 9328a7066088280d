"""The commands that set up a site or a device: survey, calibrate, check, doctor and info."""

import contextlib
import io
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import IO, Iterator, List, Tuple

from edge.bundle.archive import describe, load_bundle
from edge.clock import Clock, MonotonicClock, SystemClock, VirtualClock
from edge.errors import InputError
from edge.evidence.runs import follow_logs
from edge.files import PROFILE_FILE, SURVEY_FILE, check_output
from edge.health.summary import site_health
from edge.health.text import health_text
from edge.logs.reader import read_labelled
from edge.logs.writer import LogWriter
from edge.profile import check_profile, save_profile
from edge.site import Place
from edge.sources.feeds import Capture, Feed, Replay, end_to_end, replay_radios, scans_on_one_clock
from edge.survey.console import HELP, Console
from edge.survey.controller import POLL_S, Controller
from edge.survey.floors import Floors
from edge.survey.poses import follow_poses, label_recording
from edge.tools.counts import site_counts
from edge.tools.doctor import device_checks
from edge.tools.fit_profile import fit_profile
from wifiloc import wiring
from wifiloc.cli import workstation_module
from wifiloc.page.playback import PausingClock, Playback
from wifiloc.page.server import PageServer
from wifiloc.page.surveying import SurveyWebPage
from wifiloc.printing import StatusLine, say, show
from wifiloc.result_text import calibration_text, diagnostics_text, info_text

_MAX_LINE_BYTES = 65536


def survey(options: Namespace) -> None:
    if options.fast and not options.replay:
        raise InputError("--fast needs --replay")
    check_output(options.output, options.replay or "", may_be=SURVEY_FILE)
    if options.plans:
        _survey_on_plans(options)
        return
    place = Place(None, None, options.floor, options.building)
    if options.replay and options.poses:
        scans = scans_on_one_clock(options.replay)
        with LogWriter(options.output, options.device) as log, StatusLine(sys.stderr) as status:
            status.say(label_recording(scans, _lines(sys.stdin.buffer), log, place, status.update))
        return
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        feed, clock = _open_feed(stack, options)
        log = stack.enter_context(LogWriter(options.output, options.device))
        status = stack.enter_context(StatusLine(sys.stderr))
        if options.poses:
            # Unbuffered, because a thread that waits in sys.stdin aborts Python at exit.
            raw = io.FileIO(sys.stdin.fileno(), closefd=False)
            status.say(follow_poses(feed, clock, _lines(raw), log, place, status.update))
            return
        controller = stack.enter_context(Controller(log, feed, clock, None, options.scans))
        console = Console(controller, place, status.say, status.update)
        if options.at:
            x_m, y_m = options.at
            console.record(place._replace(x_m=x_m, y_m=y_m))
        else:
            _run_console(console)


def _open_feed(stack: contextlib.ExitStack, options: Namespace) -> Tuple[Feed, Clock]:
    if options.replay:
        feed = Replay(end_to_end(replay_radios(options.replay)))
        return feed, VirtualClock() if options.fast else MonotonicClock()
    return stack.enter_context(Capture(wiring.radio_from_options(None, options))), SystemClock()


def _survey_on_plans(options: Namespace) -> None:
    if options.fast or options.floor or options.building:
        raise InputError("--plans takes no --fast, --floor or --building; the page names floors")
    if not os.path.exists(options.plans):
        check_output(options.plans, options.output)
    floors = Floors(options.plans, say)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        server = stack.enter_context(PageServer(options.host, options.port))
        feed, clock = _open_feed(stack, options)
        playback = Playback(repeatable=False) if options.replay else None
        clock = PausingClock(clock, playback) if playback else clock
        log = stack.enter_context(LogWriter(options.output, options.device))
        controller = stack.enter_context(Controller(log, feed, clock, floors, options.scans))
        say(f"The survey page is at {server.start(SurveyWebPage(controller, floors, playback))}")
        while True:
            clock.sleep_until(clock.now_s() + POLL_S)
            controller.listen()
            if playback and feed.finished:
                playback.end()


def _lines(stream: IO[bytes]) -> Iterator[str]:
    """Limits the length of a line. The first part of a longer one is refused as a bad pose."""
    return iter(lambda: stream.readline(_MAX_LINE_BYTES).decode(errors="replace"), "")


def _run_console(console: Console) -> None:
    """A person may retry after a mistake. A script is stopped, as later labels may be wrong."""
    typed = sys.stdin.isatty()
    if typed:
        say(HELP)
    for number, line in enumerate(iter(lambda: sys.stdin.readline(_MAX_LINE_BYTES), ""), 1):
        if line.strip().lower() in ("quit", "q", "exit"):
            return
        try:
            console.run_command(line)
        except ValueError as error:
            if not typed:
                raise InputError(f"standard input, line {number}: {error}") from None
            say(f"{error}\n{HELP}")


def calibrate(options: Namespace) -> None:
    bundle = load_bundle(options.site)
    result = fit_profile(bundle, read_labelled(options.log, options.scale), options.log)
    check_output(options.output, options.site, options.log, may_be=PROFILE_FILE)
    save_profile(check_profile(result.profile, options.log), options.output)
    print(calibration_text(result))


def check(options: Namespace) -> int:
    bundle = load_bundle(options.site, for_device=True)
    if options.report:
        check_output(options.report, options.site, *options.logs)
        drawing = workstation_module("calibration.report.health_page", "--report")
    notes: List[str] = []  # printed later, so that an error is the only line printed
    with wiring.open_site(
        bundle, options.backend, options.precision, note=notes.append, repeatable=True
    ) as site:
        health = site_health(bundle, follow_logs(site.localizer(), options.logs, notes.append))
    say("\n".join(notes))
    show(health, options.json, health_text(health))
    if options.report:
        drawing.write_health_report(options.report, Path(options.site).stem, bundle, health)
        say(f"wrote {options.report}")
    return 0 if health["passed"] else 1


def info(options: Namespace) -> None:
    bundle = load_bundle(options.site, for_device=True)
    result = {**describe(bundle), **site_counts(bundle), "bytes": os.path.getsize(options.site)}
    show(result, options.json, info_text(result))


def doctor(options: Namespace) -> None:
    from jetson.doctor import gpu_checks, radio_checks

    bundle = load_bundle(options.site) if options.site else None
    checks = list(device_checks(wiring.runtimes(), bundle, MonotonicClock()))
    checks += gpu_checks()
    checks += radio_checks(options.interface, bundle.aps if bundle else None)
    show({"checks": [check._asdict() for check in checks]}, options.json, diagnostics_text(checks))
