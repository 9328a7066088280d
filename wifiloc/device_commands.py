"""The commands that run on a device: Python 3.6, numpy and one inference runtime."""

import contextlib
import os
import sys
from argparse import Namespace
from typing import Iterator

from edge.bundle import Bundle, load_bundle
from edge.clock import MonotonicClock, VirtualClock
from edge.errors import InputError
from edge.feeds import Replay
from edge.localizer import Localizer
from edge.loop import LoopStatistics, run_loop
from edge.onnx_backend import OnnxBackend
from edge.replay import replay_radios
from edge.summary import describe
from wifiloc.printing import info_text, loop_text, say, show


def info(options: Namespace) -> None:
    result = dict(describe(load_bundle(options.site)), bytes=os.path.getsize(options.site))
    show(result, options.json, info_text(result))


@contextlib.contextmanager
def open_localizer(bundle: Bundle, backend: str, precision: str) -> Iterator[Localizer]:
    if backend not in ("auto", "onnxruntime"):
        raise InputError(f"no backend is named {backend!r}; choose auto or onnxruntime")
    with contextlib.ExitStack() as stack:
        yield Localizer(
            bundle, lambda name: stack.enter_context(OnnxBackend(bundle.graph(name, precision)))
        )


def locate(options: Namespace) -> None:
    if not options.replay:
        raise InputError("there is no live radio yet; pass --replay LOG")
    statistics = LoopStatistics(options.budget_ms)
    clock = VirtualClock() if options.fast else MonotonicClock()
    with contextlib.suppress(KeyboardInterrupt):
        bundle = load_bundle(options.site)
        with open_localizer(bundle, options.backend, options.precision) as localizer:
            for radio in replay_radios(options.replay):
                localizer.reset()
                feed = Replay(radio)
                for fix in run_loop(localizer, feed, clock, options.rate, statistics, options.fast):
                    sys.stdout.write(fix.to_json() + "\n")
                    sys.stdout.flush()
    say(loop_text(statistics))
