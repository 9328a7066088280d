"""A desktop in place of Android: the service on a thread, and a prompt for a picker."""

import functools
import shutil
import threading
from typing import Callable, Optional

from kivy.metrics import dp
from kivy.uix.popup import Popup
from kivy.uix.textinput import TextInput

from android_bridge.app.system import Copy, System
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


def _prompt(title: str, text: str, then: Callable[[str], None]) -> None:
    field = TextInput(text=text, multiline=False)
    popup = Popup(title=title, content=field, size_hint=(0.95, None), height=dp(110))

    def accept(_: object) -> None:
        popup.dismiss(animation=False)
        then(field.text)

    field.bind(on_text_validate=accept)
    popup.open(animation=False)
    field.focus = True


class DesktopSystem(System):
    def __init__(self, host: Host) -> None:
        self.clock = host.clock

    def ask_permission(self, then: Callable[[bool], None]) -> None:
        then(True)

    def pick_source(self, then: Callable[[Copy], None]) -> None:
        _prompt("Path to read", "", lambda path: then(functools.partial(shutil.copyfile, path)))

    def pick_destination(self, name: str, then: Callable[[Copy], None]) -> None:
        _prompt("New file", name, lambda path: then(functools.partial(_copy_to_new, path)))
