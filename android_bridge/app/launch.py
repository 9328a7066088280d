"""Wires the screen to a phone or to a desktop."""

import argparse
import contextlib
import functools
import os
import shutil
import sys
import tempfile
from typing import Any, Iterator, Optional, Sequence

from android_bridge.app.storage import Sites
from android_bridge.host import ReplayHost
from android_bridge.phone import app_context
from android_bridge.remote import Remote, android_remote
from android_bridge.state import STOP
from edge.errors import InputError

_PHONE_SIZE_PX = (390, 760)
_WAIT_S = 0.02  # a screen that waits for the service cannot tell when a finger landed


def run_on_phone() -> None:
    from android_bridge.app.screen import WifilocApp, later
    from android_bridge.app.system import AndroidSystem

    # Not the folder `app` beside it, which each upgrade replaces.
    folder = os.path.join(app_context().getFilesDir().getAbsolutePath(), "wifiloc")
    WifilocApp(android_remote(_WAIT_S), AndroidSystem(later), Sites(folder)).run()


@contextlib.contextmanager
def desktop_app(site: str, replay: str) -> Iterator[Any]:
    """An app that starts locating when it runs. Its files last as long as the context."""
    host = ReplayHost(replay)
    host.feed(None, motion=True)  # refuses a bad log before any window opens
    with tempfile.TemporaryDirectory() as folder:
        sites = Sites(folder)
        try:
            sites.chosen.import_bundle(functools.partial(shutil.copyfile, site))
        except InputError as error:
            raise InputError(f"{site}: {error}") from None
        os.environ["KIVY_NO_ARGS"] = "1"
        from kivy.config import Config

        for name, size_px in zip(("width", "height"), _PHONE_SIZE_PX):
            Config.set("graphics", name, size_px)
        from android_bridge.app.desktop import DesktopSystem, ThreadService
        from android_bridge.app.screen import WifilocApp, later

        service = ThreadService(host)
        remote = Remote(os.path.join(folder, "socket"), service.launch, wait_s=_WAIT_S)
        app = WifilocApp(remote, DesktopSystem(host), sites)
        later(lambda: app.attempt(app.locate))
        try:
            yield app
        finally:
            remote.send(STOP)
            service.join(timeout_s=5.0)


def run_on_desktop(arguments: Optional[Sequence[str]] = None) -> int:
    parser = argparse.ArgumentParser("python -m android_bridge.app", description="The phone app.")
    parser.add_argument("site", help="a bundle")
    parser.add_argument("--replay", metavar="LOG", required=True, help="a scan log for a radio")
    options = parser.parse_args(arguments)
    try:
        with desktop_app(options.site, options.replay) as app:
            app.run()
    except (InputError, OSError, ModuleNotFoundError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0
