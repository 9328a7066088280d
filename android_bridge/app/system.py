"""What the screen asks of the system: permissions, the picker, a lit screen and the time."""

import abc
import os
from typing import Any, Callable, Dict, Optional, Tuple

from android_bridge.phone import app_context, java_class
from edge.clock import Clock, SystemClock
from edge.errors import InputError

# Copies between the picked document and the app's own file at this path.
Copy = Callable[[str], object]
# Runs a function on the screen's thread.
Later = Callable[[Callable[[], object]], None]

FINE_LOCATION = "android.permission.ACCESS_FINE_LOCATION"
# Android 12 ignores a request for fine location without coarse.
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
_OPEN, _CREATE = 7301, 7302


class System(abc.ABC):
    clock: Clock  # the service's too

    def scan_warning(self) -> Optional[str]:
        """Why scans are rare, if they are."""
        return None

    def keep_awake(self, awake: bool) -> None:  # noqa: B027
        """Whether the screen stays on without being touched."""

    @abc.abstractmethod
    def ask_permission(self, then: Callable[[bool], object]) -> None:
        """Tells `then` whether the radio may be used."""

    @abc.abstractmethod
    def pick_source(self, then: Callable[[Copy], object]) -> None:
        """`then` is not called if the user cancels."""

    @abc.abstractmethod
    def pick_destination(self, name: str, then: Callable[[Copy], object]) -> None:
        """Suggests this file name."""


class AndroidSystem(System):
    def __init__(self, later: Later) -> None:
        from android import activity, permissions

        self._later, self._permissions, self._activity = later, permissions, app_context()
        self._documents = java_class("org.wifiloc.Documents")
        self._screen, self._awake = java_class("org.wifiloc.Screen"), False
        self._screen.avoidSystemBars(self._activity)
        self._wifi, self.clock = java_class("org.wifiloc.WifiShim")(self._activity), SystemClock()
        self._level = level = java_class("android.os.Build$VERSION").SDK_INT
        self._needed = [name for name, since in _PERMISSIONS.items() if level >= since]
        self._waiting: Dict[int, Tuple[Any, Callable[[Copy], object]]] = {}
        activity.bind(on_activity_result=self._picked)

    def scan_warning(self) -> Optional[str]:
        if self._level < 30:  # no app can ask, so the radio assumes the throttle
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
