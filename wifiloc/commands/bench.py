"""The `bench` command, which checks a device's latency."""

import contextlib
import itertools
from argparse import Namespace
from typing import Any, Dict, List, Optional

from edge.bundle.archive import Bundle
from edge.clock import Clock, MonotonicClock, SystemClock
from edge.errors import InputError
from edge.files import PROFILE_FILE, check_output, replacing
from edge.report_text import bench_text
from edge.scan import Event
from edge.sources.feeds import Capture, Replay, ReplayRadio, end_to_end
from edge.sources.radio import Outage, Radio
from edge.tools.bench import BenchPlan, open_bundle, run_bench
from edge.tools.bench_compare import compare_records, comparison_text
from edge.tools.bench_page import bench_page
from edge.tools.bench_stages import Trace, is_trace
from wifiloc.printing import say, show
from wifiloc.wiring import open_replay, radio_from_options, runtimes

_MAX_REPLAY_S = 600.0  # ample, since by default a check takes at most four minutes at 5 Hz


def bench(options: Namespace) -> int:
    if options.compare:
        if options.trace or options.report or options.replay or options.seconds:
            raise InputError("--compare takes no --replay, --seconds, --trace or --report")
        comparison = compare_records(options.compare)
        show(comparison, options.json, comparison_text(comparison))
        return 0
    inputs = options.site, options.replay or ""
    if options.trace:
        # `check_output` protects any .json file as a profile, but an old trace may be replaced.
        may_be = PROFILE_FILE if is_trace(options.trace) else ""
        check_output(options.trace, *inputs, options.report or "", may_be=may_be)
    if options.report:
        check_output(options.report, *inputs)
    trace = Trace() if options.trace else None
    record = _run(options, trace)
    try:
        if trace:
            with replacing(options.trace) as stream:
                trace.write(stream)
            say(f"wrote {options.trace}" + (", with the first ticks only" if trace.is_cut else ""))
        if options.report:
            with replacing(options.report) as stream:
                stream.write(bench_page(record))
            say(f"wrote {options.report}")
    finally:  # the result is printed even if the disk is full
        show(record, options.json, bench_text(record))
    return 0 if record["passed"] else 1


def _run(options: Namespace, trace: Optional[Trace]) -> Dict[str, Any]:
    clock: Clock = MonotonicClock()
    file = open_bundle(options.site, clock)
    plan = BenchPlan(
        options.backend, options.precision, options.rate, options.budget_ms, options.seconds
    )
    if options.replay:
        feed = Replay(_repeated(file.bundle, options.replay))
        return run_bench(file, runtimes(), plan, clock, say, feed, options.replay, trace)
    try:
        radio = radio_from_options(file.bundle, options)
    except InputError as error:
        if options.radio != "auto" or options.interface:
            raise
        say(f"no live radio: {error}")
        return run_bench(file, runtimes(), plan, clock, say, trace=trace)
    with contextlib.closing(radio):
        live = Capture(radio)
        return run_bench(file, runtimes(), plan, SystemClock(), say, live, "the live radio", trace)


def _repeated(bundle: Bundle, path: str) -> Radio:
    """Loops over the start of a log. That is loaded first, so that reading it delays no tick."""
    events: List[Event] = []
    for event in end_to_end(open_replay(bundle, path)).scans():
        assert not isinstance(event, Outage)
        if events and event.time_s - events[0].time_s > _MAX_REPLAY_S:
            break
        events.append(event)
    return end_to_end(itertools.repeat(ReplayRadio(events)) if events else [])
