import importlib.util
import shutil
import time

import pytest

from android_bridge.phone import java_class
from edge.clock import SystemClock
from tests.android_bridge.jvm import ORG_JSON, start_jvm
from tests.android_bridge.waiting import until
from tests.support import need


@pytest.fixture(scope="session")
def jvm():
    need(shutil.which("javac") and importlib.util.find_spec("jnius"), "a JDK and pyjnius")
    need(ORG_JSON.exists(), "libandroid-json-java")
    start_jvm()


def _phone(offset_s, virtual):
    phone = java_class("standin.FakePhone")(round(1000 * offset_s), virtual)
    yield phone
    java_class("android.os.Build$VERSION").SDK_INT = 34
    assert phone.timeline.crash is None
    until(lambda: (phone.receiverCount(), phone.wakeLocks.get()) == (0, 0), patience_s=30)
    until(lambda: phone.sensors.listenerCount() == 0, patience_s=30)


@pytest.fixture
def phone(jvm):
    """On a virtual clock."""
    yield from _phone(100.0, True)


@pytest.fixture
def live_phone(jvm, room, walk):
    """On the real clock, standing where the simulated walk begins."""
    offset_s = min(-time.monotonic() + SystemClock().now_s() for _ in range(5))
    for phone in _phone(offset_s, False):
        phone.wifi.sweepMs = phone.rtt.burstMs = 10
        for reading in walk[0].readings:
            ap = phone.addAp(reading.bssid)
            ap.rssDbm, ap.rangeMm = round(reading.rss_dbm), round(1000 * reading.range_m)
        yield phone


@pytest.fixture
def site(trained):
    return str(trained / "room.wifiloc")
