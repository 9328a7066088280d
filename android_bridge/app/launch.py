"""Starts the app on a phone or a desktop. Kivy is imported late, since that opens a window."""

import argparse
import contextlib
import functools
import os
import shutil
import sys
import tempfile
import threading
from typing import Any, Iterator, Optional, Sequence

from android_bridge.app.storage import Sites
from android_bridge.app.system import AndroidSystem, DesktopSystem
from android_bridge.host import Host, ReplayHost
from android_bridge.phone import app_context
from android_bridge.remote import Remote, android_remote
from android_bridge.service import serve
from android_bridge.state import STOP
from edge.errors import InputError

_WAIT_S = 0.02  # for the service; while the screen blocks, touches get late timestamps


def run_on_phone() -> None:
    from android_bridge.app.screen import WifilocApp, later

    # The data must stay out of the folder `app`, which each upgrade replaces.
    folder = os.path.join(app_context().getFilesDir().getAbsolutePath(), "wifiloc")
    WifilocApp(android_remote(_WAIT_S), AndroidSystem(later), Sites(folder)).run()


class _ServiceThread:
    """Runs the service on a thread, where Android would start a process."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.thread = threading.Thread()

    def launch(self, socket_path: str) -> None:
        if not self.thread.is_alive():
            self.thread = threading.Thread(target=serve, args=(socket_path, self._host))
            self.thread.daemon = True
            self.thread.start()


@contextlib.contextmanager
def desktop_app(site: str, replay: str) -> Iterator[Any]:
    """Yields an app that locates as soon as it runs. Its files are deleted afterwards."""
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

        Config.set("graphics", "width", 390)  # a phone's screen
        Config.set("graphics", "height", 760)
        from android_bridge.app.screen import WifilocApp, later
        from android_bridge.app.widgets import prompt

        service = _ServiceThread(host)
        remote = Remote(os.path.join(folder, "socket"), service.launch, wait_s=_WAIT_S)
        app = WifilocApp(remote, DesktopSystem(host.clock, prompt), sites)
        later(lambda: app.attempt(app.locate))
        try:
            yield app
        finally:
            remote.send(STOP)
            if service.thread.is_alive():
                service.thread.join(timeout=5.0)


def run_on_desktop(arguments: Optional[Sequence[str]] = None) -> int:
    parser = argparse.ArgumentParser("python -m android_bridge.app", description="The phone app.")
    parser.add_argument("site", help="a bundle")
    parser.add_argument("--replay", metavar="LOG", required=True, help="a scan log to play")
    options = parser.parse_args(arguments)
    try:
        with desktop_app(options.site, options.replay) as app:
            app.run()
    except (InputError, OSError, ModuleNotFoundError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0
