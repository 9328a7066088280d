"""The bridge with its real threads, on the stand-in phone."""

import gc
import hashlib
import os
import queue
import threading
from pathlib import Path

import numpy as np
import pytest

from android_bridge.bridge import Bridge
from android_bridge.host import ReplayHost
from android_bridge.inference.ort_backend import NnapiRuntime
from android_bridge.phone import Phone, java_class
from android_bridge.wifi import radio
from edge.bundle.archive import Bundle, save_bundle
from edge.clock import VirtualClock
from edge.errors import InputError
from edge.fix import NO_FIX, OK
from edge.motion.pedometer import Pedometer
from edge.scan import Motion, Scan
from tests.android_bridge.inference.nnapi_standin import (
    DEVICE_ACCELERATOR,
    NnapiApi,
    device_library,
)
from tests.android_bridge.waiting import until
from tests.android_bridge.walker import script_samples, walking
from tests.edge.inference.fake_runtime import FakeRuntime


@pytest.fixture
def bridge(site, live_phone):
    with Bridge(site, Phone(live_phone)) as bridge:
        yield bridge


def wait_for(fixes, accept):
    return until(lambda: fixes.get(timeout=120), accept)


def test_fixes_stop_with_a_reason_and_come_back(bridge, live_phone):
    fixes = queue.Queue()
    bridge.start(fixes.put)
    fix = wait_for(fixes, lambda fix: fix.status == OK)
    assert np.hypot(fix.x_m - 4, fix.y_m - 2) < 4  # the walk starts at (4, 2)
    assert live_phone.wakeLocks.get() == 1 and bridge.backend == "onnxruntime"
    live_phone.locationOn = False
    assert wait_for(fixes, lambda fix: fix.reason == radio.LOCATION_OFF).status != OK
    live_phone.locationOn = True
    wait_for(fixes, lambda fix: fix.status == OK)


def test_steps_carry_the_fix_on_and_are_counted_off_the_ticks_thread(
    bridge, live_phone, monkeypatch
):
    fixes, threads, add = queue.Queue(), set(), Pedometer.add

    def watched(pedometer, samples):
        threads.add(threading.current_thread().name)
        return add(pedometer, samples)

    monkeypatch.setattr(Pedometer, "add", watched)
    bridge.start(fixes.put)
    wait_for(fixes, lambda fix: fix.status == OK)
    live_phone.rtt.silent = True
    script_samples(live_phone, walking(live_phone.timeline.nowMs() / 1000, 3))
    wait_for(fixes, lambda fix: (fix.pose_time_s or 0) > (fix.time_s or 0) + 0.5)
    assert threads == {"wifiloc-capture"}


def test_the_sensors_stay_off_without_motion(site, live_phone):
    fixes = queue.Queue()
    with Bridge(site, Phone(live_phone), motion=False) as bridge:
        bridge.start(fixes.put)
        wait_for(fixes, lambda fix: fix.status == OK)
    assert live_phone.sensors.registrations == 0


def test_a_replay_plays_motion_only_when_asked(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text(
        "time_s,kind,bssid,rss_dbm,odom_x_m,odom_y_m,odom_yaw_rad\n"
        "1,full,a,-50,,,\n2,motion,,,1,0,0\n3,full,a,-51,,,\n"
    )
    for motion, kinds in (False, [Scan, Scan]), (True, [Scan, Motion, Scan]):
        with ReplayHost(str(log)).feed(None, motion) as feed:
            assert [type(event) for event in feed.take(9.0, 9.0)[1]] == kinds


def test_a_resumed_bridge_does_not_repeat_where_it_was(bridge, live_phone):
    before, after = queue.Queue(), queue.Queue()
    bridge.start(before.put)
    wait_for(before, lambda fix: fix.status == OK)
    bridge.stop()
    live_phone.dozing = True
    bridge.start(after.put)
    assert after.get(timeout=120).status == NO_FIX
    live_phone.dozing = False
    wait_for(after, lambda fix: fix.status == OK)


def test_a_thousand_cycles_leak_nothing(bridge, live_phone):
    def cycle(count):
        for _ in range(count):
            ticked = threading.Event()
            bridge.start(lambda fix, ticked=ticked: ticked.set())
            assert ticked.wait(120)
            bridge.stop()

    def held():
        until(lambda: not any(t.name.startswith("wifiloc") for t in threading.enumerate()))
        gc.collect()
        return live_phone.threadCount(), len(os.listdir("/proc/self/fd")), len(gc.get_objects())

    cycle(20)
    threads, files, objects = held()
    cycle(1000)
    after = held()
    print("JVM threads, files, Python objects:", (threads, files, objects), "->", after)
    assert live_phone.registrations == 1020 and live_phone.sensors.registrations == 3 * 1020
    assert after[0] <= threads and after[1] <= files and after[2] < objects + 100
    # Each of the shim's nine methods keeps, in pyjnius, the last object it was called on.
    until(live_phone.uncollectedReceivers, lambda count: count <= 9, patience_s=20)


def test_a_failure_reaches_the_callback_and_then_stop(bridge):
    fixes = queue.Queue()

    def faulty(fix):
        fixes.put(fix)
        raise ZeroDivisionError("the app's bug")

    bridge.start(faulty)
    last = wait_for(fixes, lambda fix: "the app's bug" in (fix.reason or ""))
    assert (last.status, last.code) == (NO_FIX, "stopped")
    with pytest.raises(ZeroDivisionError):
        bridge.stop()


def test_the_callback_may_stop_it_and_a_closed_bridge_stays_closed(bridge, live_phone):
    fixes = []
    bridge.start(lambda fix: (fixes.append(fix), bridge.stop()))
    until(lambda: live_phone.registrations and not live_phone.wakeLocks.get() and fixes)
    bridge.close()
    assert len(fixes) == 1
    with pytest.raises(InputError, match="closed"):
        bridge.start(print)


def test_a_bundle_without_addresses_is_refused(room, live_phone, tmp_path):
    aps = [dict(ap, address=None) for ap in room.manifest["aps"]]
    save_bundle(Bundle(dict(room.manifest, aps=aps), room.files), str(tmp_path / "site"))
    with Bridge(str(tmp_path / "site"), Phone(live_phone)) as bridge:  # noqa: SIM117
        with pytest.raises(InputError, match="holds no AP addresses"):
            bridge.start(print)


def test_an_old_android_and_a_missing_shim_are_refused(phone):
    java_class("android.os.Build$VERSION").SDK_INT = 27
    with pytest.raises(InputError, match="Android 9"):
        Phone(phone)
    with pytest.raises(InputError, match="not in this app"):
        java_class("org.wifiloc.Missing")


def test_the_faster_precision_runs_by_default(trained):
    host = ReplayHost(str(trained / "room_walk.csv"))
    host.clock = VirtualClock()
    cpu = FakeRuntime("cpu", host.clock, 1.0, accelerator=False)
    cpu.costs_ms, host.runtimes = {"int8": 0.5}, lambda: [cpu]
    for options, chosen in ({}, "int8"), ({"precision": "fp32"}, "fp32"):
        with Bridge(str(trained / "room.wifiloc"), host, **options) as bridge:
            assert bridge.precision == chosen and f"cpu in {chosen}" in bridge.notes[0]


def test_the_latency_record_names_the_bundle_that_was_opened(site, trained, monkeypatch, tmp_path):
    monkeypatch.setattr("edge.tools.bench._RUNS", 5)
    copy = tmp_path / "copy.wifiloc"
    copy.write_bytes(Path(site).read_bytes())
    with Bridge(copy, ReplayHost(str(trained / "room_walk.csv"))) as bridge:
        copy.unlink()
        record = bridge.check_latency(1, VirtualClock())
    assert record["bundle_sha256"] == hashlib.sha256(Path(site).read_bytes()).hexdigest()


def test_relaxed_fp16_needs_no_fp16_graph(room, trained, tmp_path):
    files = {name: content for name, content in room.files.items() if "fp16" not in name}
    save_bundle(Bundle(room.manifest, files), str(tmp_path / "site"))
    host = ReplayHost(str(trained / "room_walk.csv"))
    api, devices = NnapiApi(), device_library(tmp_path, DEVICE_ACCELERATOR)
    runtimes = [host.runtimes()[0], NnapiRuntime(lambda: api, devices)]
    host.runtimes = lambda: runtimes
    with Bridge(str(tmp_path / "site"), host, precision="fp16") as bridge:
        assert bridge.backend == "nnapi"
