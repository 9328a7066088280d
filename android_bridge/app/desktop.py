"""A desktop in place of Android: the service on a thread, and a prompt for a picker."""

import functools
import shutil
import threading
from typing import Callable, Optional

from android_bridge.app.system import Copy, System
from android_bridge.app.widgets import prompt
from android_bridge.host import Host
from android_bridge.service import serve


class ThreadService:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._thread: Optional[threading.Thread] = None

    def launch(self, socket_path: str) -> None:
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=serve, args=(socket_path, self._host))
            self._thread.daemon = True
            self._thread.start()

    def join(self, timeout_s: float) -> None:
        if self._thread:
            self._thread.join(timeout_s)


def _copy_to_new(destination: str, source: str) -> None:
    with open(source, "rb") as old, open(destination, "xb") as new:
        shutil.copyfileobj(old, new)


class DesktopSystem(System):
    def __init__(self, host: Host) -> None:
        self.clock = host.clock

    def ask_permission(self, then: Callable[[bool], object]) -> None:
        then(True)

    def pick_source(self, then: Callable[[Copy], object]) -> None:
        prompt("Path to read", "", lambda path: then(functools.partial(shutil.copyfile, path)))

    def pick_destination(self, name: str, then: Callable[[Copy], object]) -> None:
        prompt("New file", name, lambda path: then(functools.partial(_copy_to_new, path)))
