"""The phone as a host: where pyjnius and the Java classes are found."""

import contextlib
import os
from typing import AbstractSet, Any, ContextManager, Iterator, Optional, Union

from android_bridge.host import Host
from android_bridge.sensors import StepSensors
from android_bridge.wifi.radio import AndroidRadio
from android_bridge.wifi.throttle import Throttle
from edge.bundle.archive import Bundle
from edge.clock import SystemClock
from edge.errors import InputError
from edge.scan import Event, ap_key
from edge.sources.feeds import Capture, Feed
from edge.sources.radio import Outage, Radio

MIN_API = 28


def java_class(name: str) -> Any:
    """Call it on the main thread: on Android no other can find an app's classes."""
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
    """Create it on the main thread, and keep it: it counts scans for Android's throttle."""

    source = "the live radio"

    def __init__(self, context: Any = None) -> None:
        self._context = app_context() if context is None else context
        if java_class("android.os.Build$VERSION").SDK_INT < MIN_API:
            raise InputError("wifiloc needs Android 9 or later")
        self._shim_class = java_class("org.wifiloc.WifiShim")
        self._sensor_shim_class = java_class("org.wifiloc.SensorShim")
        self._throttle = Throttle()
        self.device, self.clock = java_class("android.os.Build").MODEL, SystemClock()

    def feed(self, bundle: Optional[Bundle], motion: bool) -> ContextManager[Feed]:
        return self._capture(ranging_addresses(bundle) if bundle else None, motion)

    @contextlib.contextmanager
    def _capture(self, wanted: Optional[AbstractSet[str]], motion: bool) -> Iterator[Feed]:
        steps = StepSensors(self._sensor_shim_class(self._context)) if motion else None
        shim = self._shim_class(self._context)
        radio = AndroidRadio(shim, wanted, self._throttle, self.clock, steps=steps)
        with Capture(_Detaching(radio, self)) as capture:
            yield capture

    def leave_thread(self) -> None:
        import jnius

        jnius.detach()


class _Detaching(Radio):
    """For Capture's thread. One that ends while attached leaks, and Android aborts the process."""

    def __init__(self, radio: Radio, host: Host) -> None:
        self._radio, self._host = radio, host

    def scans(self) -> Iterator[Union[Event, Outage]]:
        try:
            yield from self._radio.scans()
        finally:
            self._host.leave_thread()

    def close(self) -> None:
        self._radio.close()
