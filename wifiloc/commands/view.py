"""The live map. It runs on a device, and follows its source exactly as `locate` does."""

import contextlib
import itertools
import os
from argparse import Namespace
from typing import List, Optional

from edge.clock import MonotonicClock
from edge.errors import InputError
from jetson.wifi.pcap import is_capture
from wifiloc.commands.device import Locating, open_feed, start_locating
from wifiloc.page.live import LiveMap
from wifiloc.page.playback import PausingClock, Playback
from wifiloc.page.server import PageServer
from wifiloc.page.truth import Truth, read_truths
from wifiloc.printing import say
from wifiloc.wiring import open_replay


def view(options: Namespace) -> None:
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        server = stack.enter_context(PageServer(options.host, options.port))
        locating = start_locating(stack, options, say)
        # Standard input cannot be read a second time.
        playback = Playback(repeatable=not options.odometry) if options.replay else None
        truths = _truths(options.replay) if options.replay else []
        # On the virtual clock of --fast nothing is timed.
        name, timed = os.path.basename(options.site), None if options.fast else locating.session
        page = LiveMap(name, locating.bundle, timed, options.rate, MonotonicClock(), playback)
        say(f"The live map is at {server.start(page)}")
        _follow(locating, page, truths, playback, options)
        while playback:
            playback.end()
            playback.wait()
            again = locating._replace(radios=open_replay(locating.bundle, options.replay))
            _follow(again, page, truths, playback, options)


def _truths(path: str) -> List[Truth]:
    """Labels that cannot be read are no reason to refuse what `locate` would replay."""
    try:
        return [] if is_capture(path) else read_truths(path)
    except InputError as error:
        say(f"the truth is not shown: {error}")
        return []


def _follow(
    locating: Locating,
    page: LiveMap,
    truths: List[Truth],
    playback: Optional[Playback],
    options: Namespace,
) -> None:
    for radio, truth in zip(locating.radios, itertools.chain(truths, itertools.repeat(None))):
        with contextlib.ExitStack() as stack:
            feed, clock = open_feed(stack, radio, locating, say, options)
            page.start_run(truth)
            clock = PausingClock(clock, playback) if playback else clock
            for fix in locating.session.fixes(feed, clock, options.fast):
                page.show(fix)
