"""The `view` command, which locates as `locate` does and shows the fixes on a web page."""

import contextlib
import itertools
import os
from argparse import Namespace
from typing import Iterator, List

from edge.clock import MonotonicClock
from edge.errors import InputError
from edge.sources.radio import Radio
from wifiloc.commands.device import Locating
from wifiloc.page.live import LiveMap
from wifiloc.page.playback import PausingClock, Playback
from wifiloc.page.server import PageServer
from wifiloc.page.truth import Truth, read_truths
from wifiloc.printing import say
from wifiloc.wiring import open_replay


def view(options: Namespace) -> None:
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        server = stack.enter_context(PageServer(options.host, options.port))
        locating = Locating(stack, options, say)
        # A replay with odometry cannot be repeated, since standard input cannot be read twice.
        playback = Playback(repeatable=not options.odometry) if options.replay else None
        truths = _truths(options.replay) if options.replay else []
        timed = None if options.fast else locating.session  # a virtual clock measures no latency
        name = os.path.basename(options.site)
        page = LiveMap(name, locating.bundle, timed, options.rate, MonotonicClock(), playback)
        say(f"The live map is at {server.start(page)}")

        def show_runs(radios: Iterator[Radio]) -> None:
            for radio, truth in zip(radios, itertools.chain(truths, itertools.repeat(None))):
                with contextlib.ExitStack() as run_stack:
                    feed, clock = locating.open_feed(run_stack, radio)
                    page.start_run(truth)
                    clock = PausingClock(clock, playback) if playback else clock
                    for fix in locating.session.fixes(feed, clock, options.fast):
                        page.show(fix)

        show_runs(locating.radios)
        while playback:
            playback.end()
            playback.wait()
            show_runs(open_replay(locating.bundle, options.replay))


def _truths(path: str) -> List[Truth]:
    """Unreadable labels only get a note, since `locate` would replay the log without them."""
    from jetson.wifi.pcap import is_capture  # only after `wiring` has found our `jetson`

    try:
        return [] if is_capture(path) else read_truths(path)
    except InputError as error:
        say(f"the truth is not shown: {error}")
        return []
