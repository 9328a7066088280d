"""The commands that run on a device: Python 3.6, numpy and one inference runtime."""

import contextlib
import os
import sys
from argparse import Namespace
from typing import Iterator

from edge.bench import BenchPlan, run_bench
from edge.bundle import load_bundle
from edge.clock import MonotonicClock, SystemClock, VirtualClock
from edge.errors import InputError
from edge.feeds import Capture, Replay
from edge.fix import Fix
from edge.report_text import bench_text, loop_text
from edge.session import Session
from edge.summary import describe
from wifiloc.printing import info_text, say, show
from wifiloc.wiring import open_inference, open_radio, open_replay, runtimes


def info(options: Namespace) -> None:
    result = dict(describe(load_bundle(options.site)), bytes=os.path.getsize(options.site))
    show(result, options.json, info_text(result))


def locate(options: Namespace) -> None:
    if options.fast and not options.replay:
        raise InputError("--fast needs --replay")
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        bundle = load_bundle(options.site)
        # The source is opened first, so that its refusal is the only line printed.
        radios = open_replay(bundle, options.replay) if options.replay else None
        live = None if radios else stack.enter_context(Capture(open_radio(bundle, options)))
        inference = stack.enter_context(open_inference(bundle, options))
        session = Session(bundle, inference, options.rate, options.budget_ms)
        stack.callback(lambda: say(loop_text(session.statistics.summary())))
        if live:
            _print(session.fixes(live, SystemClock()))
        for radio in radios or []:
            clock = VirtualClock() if options.fast else MonotonicClock()
            _print(session.fixes(Replay(radio), clock, options.fast))


def _print(fixes: Iterator[Fix]) -> None:
    for fix in fixes:
        sys.stdout.write(fix.to_json() + "\n")
        sys.stdout.flush()


def bench(options: Namespace) -> int:
    bundle = load_bundle(options.site)
    plan = BenchPlan(
        options.backend, options.precision, options.rate, options.budget_ms, options.seconds
    )
    radio = None
    if options.replay:
        feed = Replay(next(open_replay(bundle, options.replay)))
        result = run_bench(bundle, runtimes(), plan, MonotonicClock(), say, feed, options.replay)
    else:
        try:
            radio = open_radio(bundle, options)
        except InputError as error:
            say(f"no live radio: {error}")
            result = run_bench(bundle, runtimes(), plan, MonotonicClock(), say)
    if radio:
        with Capture(radio) as live:
            result = run_bench(bundle, runtimes(), plan, SystemClock(), say, live, "the live radio")
    show(result, options.json, bench_text(result))
    return 0 if result["passed"] else 1
