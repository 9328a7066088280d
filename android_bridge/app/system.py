"""What the app needs of Android or a desktop: permissions, a file picker and a clock."""

import abc
import functools
import os
import shutil
from typing import Any, Callable, Dict, Optional, Tuple

from android_bridge.phone import app_context, java_class
from edge.clock import Clock, SystemClock
from edge.errors import InputError

# Copies the picked document to or from the path that it is given.
Copy = Callable[[str], object]
# Runs a function on the screen's thread.
Later = Callable[[Callable[[], object]], None]

FINE_LOCATION = "android.permission.ACCESS_FINE_LOCATION"
# The API level from which each is needed. Android 12 ignores fine location without coarse.
_PERMISSIONS = {
    FINE_LOCATION: 0,
    "android.permission.ACCESS_COARSE_LOCATION": 0,
    "android.permission.POST_NOTIFICATIONS": 33,
}
THROTTLED = (
    "Android throttles Wi-Fi scans to one in 30 s, too few for a walk. "
    "Turn off Wi-Fi scan throttling in the developer options."
)
ALWAYS_THROTTLED = "Before Android 11, Wi-Fi scans come only every 30 s, too few for a walk."
# The picker adds a suffix to a name that does not suit its type.
_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".json": "application/json",
    ".txt": "text/plain",
    ".zip": "application/zip",
}
_RESULT_OK = -1
_OPEN, _CREATE = 7301, 7302  # request codes, which come back with the picker's result


class System(abc.ABC):
    """The platform under the screen."""

    clock: Clock  # the same clock as the service's

    def scan_warning(self) -> Optional[str]:
        """Returns a warning if the system throttles scans."""
        return None

    def keep_awake(self, awake: bool) -> None:  # noqa: B027
        """Sets whether the screen stays on without being touched."""

    @abc.abstractmethod
    def ask_permission(self, then: Callable[[bool], object]) -> None:
        """Tells `then` whether the radio may be used."""

    @abc.abstractmethod
    def pick_source(self, then: Callable[[Copy], object]) -> None:
        """Lets the user pick a file to read. `then` is not called if they cancel."""

    @abc.abstractmethod
    def pick_destination(self, name: str, then: Callable[[Copy], object]) -> None:
        """Lets the user pick a file to write, and suggests `name`."""


class DesktopSystem(System):
    """Needs no permission, and prompts for a path in place of a file picker."""

    def __init__(self, clock: Clock, prompt: Callable[..., None]) -> None:
        self.clock, self._prompt = clock, prompt

    def ask_permission(self, then: Callable[[bool], object]) -> None:
        then(True)

    def pick_source(self, then: Callable[[Copy], object]) -> None:
        self._prompt("Read file", "", lambda path: then(functools.partial(shutil.copyfile, path)))

    def pick_destination(self, name: str, then: Callable[[Copy], object]) -> None:
        self._prompt("New file", name, lambda path: then(functools.partial(_copy_to_new, path)))


def _copy_to_new(destination: str, source: str) -> None:
    with open(source, "rb") as old, open(destination, "xb") as new:
        shutil.copyfileobj(old, new)


class AndroidSystem(System):
    """Uses Android's permission dialogs and document picker. Create it on the main thread."""

    def __init__(self, later: Later) -> None:
        from android import activity, permissions

        self._later, self._permissions, self._activity = later, permissions, app_context()
        self._documents = java_class("org.wifiloc.Documents")
        self._screen, self._awake = java_class("org.wifiloc.Screen"), False
        self._screen.avoidSystemBars(self._activity)
        self._wifi, self.clock = java_class("org.wifiloc.WifiShim")(self._activity), SystemClock()
        self._api_level = java_class("android.os.Build$VERSION").SDK_INT
        self._needed = [name for name, since in _PERMISSIONS.items() if self._api_level >= since]
        self._waiting: Dict[int, Tuple[Any, Callable[[Copy], object]]] = {}
        activity.bind(on_activity_result=self._picked)

    def scan_warning(self) -> Optional[str]:
        if self._api_level < 30:  # the setting cannot be read, so the radio assumes it is on
            return ALWAYS_THROTTLED
        return THROTTLED if self._wifi.scansAreThrottled() else None

    def keep_awake(self, awake: bool) -> None:
        if awake != self._awake:
            self._awake = awake
            self._screen.keepOn(self._activity, awake)

    def ask_permission(self, then: Callable[[bool], object]) -> None:
        granted = self._permissions.check_permission
        if all(map(granted, self._needed)):
            then(True)
            return
        # From Android 14, a location service that starts without the permission crashes.
        self._permissions.request_permissions(
            self._needed, lambda *_: self._later(lambda: then(granted(FINE_LOCATION)))
        )

    def pick_source(self, then: Callable[[Copy], object]) -> None:
        self._waiting[_OPEN] = self._documents.read, then
        self._activity.startActivityForResult(self._documents.openIntent(), _OPEN)

    def pick_destination(self, name: str, then: Callable[[Copy], object]) -> None:
        self._waiting[_CREATE] = self._documents.write, then
        intent = self._documents.createIntent(name, _MEDIA_TYPES[os.path.splitext(name)[1]])
        self._activity.startActivityForResult(intent, _CREATE)

    def _picked(self, request: int, result: int, intent: Any) -> None:
        """Android calls this on its own thread."""
        from jnius import JavaException

        waiting = self._waiting.pop(request, None)
        if not waiting or result != _RESULT_OK or intent is None:
            return
        transfer, then = waiting

        def copy(path: str) -> None:
            try:
                transfer(self._activity, intent, path)
            except JavaException as error:
                raise InputError(f"the document cannot be used: {error.innermessage}") from None

        self._later(lambda: then(copy))
