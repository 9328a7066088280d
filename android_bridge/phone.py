"""The phone as a host, reached through pyjnius."""

import contextlib
import os
from typing import AbstractSet, Any, ContextManager, Iterator, Optional, Union

from android_bridge.host import Host
from android_bridge.sensors import StepSensors
from android_bridge.wifi.radio import AndroidRadio, Throttle
from edge.bundle.archive import Bundle
from edge.clock import SystemClock
from edge.errors import InputError
from edge.scan import Event, ap_key
from edge.sources.feeds import Capture, Feed
from edge.sources.radio import Outage

MIN_API = 28


def java_class(name: str) -> Any:
    """Call it on the main thread: on Android no other thread can find an app's classes."""
    try:
        import jnius
    except ImportError:
        raise InputError("pyjnius is missing; off Android, use a ReplayHost") from None
    try:
        return jnius.autoclass(name)
    except jnius.JavaException:
        raise InputError(
            f"the Java class {name} is not in this app, or this is not its main thread"
        ) from None


def app_context() -> Any:
    if "PYTHON_SERVICE_ARGUMENT" in os.environ:
        return java_class("org.kivy.android.PythonService").mService
    return java_class("org.kivy.android.PythonActivity").mActivity


def ranging_addresses(bundle: Bundle) -> AbstractSet[str]:
    if not any(ap.address for ap in bundle.aps):
        raise InputError(
            "the bundle holds no AP addresses, so a live radio cannot use it; "
            "train with --aps and a bssid column"
        )
    return {ap_key(ap.address) for ap in bundle.aps if ap.address and ap.ranging}


class Phone(Host):
    """The live host. Create it on the main thread, and reuse it: it counts throttled scans."""

    source = "the live radio"

    def __init__(self, context: Any = None) -> None:
        self._context = app_context() if context is None else context
        if java_class("android.os.Build$VERSION").SDK_INT < MIN_API:
            raise InputError("wifiloc needs Android 9 or later")
        self._wifi_shim_class = java_class("org.wifiloc.WifiShim")
        self._sensor_shim_class = java_class("org.wifiloc.SensorShim")
        self._throttle = Throttle()
        self.device, self.clock = java_class("android.os.Build").MODEL, SystemClock()

    def feed(self, bundle: Optional[Bundle], motion: bool) -> ContextManager[Feed]:
        # This is not the generator, so that a bundle without addresses is refused at once.
        return self._capture(ranging_addresses(bundle) if bundle else None, motion)

    @contextlib.contextmanager
    def _capture(self, wanted: Optional[AbstractSet[str]], motion: bool) -> Iterator[Feed]:
        steps = StepSensors(self._sensor_shim_class(self._context)) if motion else None
        shim = self._wifi_shim_class(self._context)
        with Capture(_DetachingRadio(shim, wanted, self._throttle, self.clock, steps)) as capture:
            yield capture

    def leave_thread(self) -> None:
        _detach_thread()


def _detach_thread() -> None:
    """Android aborts the process if a thread ends while it is attached to the JVM."""
    import jnius

    jnius.detach()


class _DetachingRadio(AndroidRadio):
    """Detaches Capture's thread from the JVM when the scans end."""

    def scans(self) -> Iterator[Union[Event, Outage]]:
        try:
            yield from super().scans()
        finally:
            _detach_thread()
