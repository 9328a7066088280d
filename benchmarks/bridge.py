"""What the Android bridge adds to a scan of 10 ranges, and its sensors to a tick, on a desktop JVM.

python -m benchmarks.bridge [SITE]   # with a bundle, also as a share of its scan to fix
"""

import argparse
import statistics
import time
from typing import Any

from android_bridge.inference.ort_backend import CpuRuntime
from android_bridge.phone import java_class
from android_bridge.sensors import DRAIN_INTERVAL_S
from android_bridge.wifi.radio import AndroidRadio, Throttle
from edge.bundle.archive import FP32, load_bundle
from edge.bundle.survey_sample import read_sample
from edge.clock import VirtualClock
from edge.estimator.localizer import Localizer
from edge.features.rolling import STEP_S
from edge.scan import RANGING, Scan
from edge.tools.bench import endless_scans
from tests.android_bridge.jvm import JavaClock, address, start_jvm, steps_of
from tests.android_bridge.walker import script_samples, walking

_RANGES, _WARM_UP, _SCANS, _MAX_US = 10, 10_000, 10_000, 100
_TICKS = 1000


class _Meter:
    """Wraps the Java shim, and counts the time spent in stand-ins, to be subtracted."""

    def __init__(self, phone: Any, clock: VirtualClock) -> None:
        self._shim, self._timeline = java_class("org.wifiloc.WifiShim")(phone), phone.timeline
        self._clock, self.waited_ns = clock, 0
        self.startRanging = self._shim.startRanging

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shim, name)

    def poll(self, timeout_ms: int) -> Any:
        start_ns = time.perf_counter_ns()
        self._timeline.advance(timeout_ms)
        self._clock.sleep_until(self._timeline.nowMs() / 1000)
        self.waited_ns += time.perf_counter_ns() - start_ns
        return self._shim.poll(0)


def bridge_us() -> list[tuple[float, float]]:
    """For each scan: all of the capture thread's work, and the shim's callback."""
    start_jvm()
    phone, clock = java_class("standin.FakePhone")(0, True), VirtualClock()
    addresses = {phone.addAp(address(number)).bssid for number in range(_RANGES)}
    meter, rtt, samples = _Meter(phone, clock), phone.rtt, list[tuple[float, float]]()
    events = AndroidRadio(meter, addresses, Throttle(), clock).scans()
    while len(samples) < _WARM_UP + _SCANS:
        meter.waited_ns = rtt.callbackNs = rtt.requestNs = 0
        start_ns = time.perf_counter_ns()
        event = next(events)
        own_ns = time.perf_counter_ns() - start_ns - meter.waited_ns - rtt.requestNs
        if isinstance(event, Scan) and event.kind == RANGING:
            if sum(reading.range_m is not None for reading in event.readings) != _RANGES:
                raise SystemExit("a burst lost ranges")
            samples.append((own_ns / 1000, rtt.callbackNs / 1000))
    return samples[_WARM_UP:]


def sensors_us() -> list[tuple[float, float]]:
    """For each tick of a walk, with three sensors at 50 Hz: Python's work, and the callbacks."""
    start_jvm()
    phone = java_class("standin.FakePhone")(0, True)
    clock, sensors, samples, poses = JavaClock(phone), phone.sensors, [], []
    script_samples(phone, walking(0.0, 2 * _TICKS * STEP_S))
    with steps_of(phone) as steps:
        for _ in range(2 * _TICKS):
            own_ns = sensors.callbackNs = 0
            for _ in range(round(STEP_S / DRAIN_INTERVAL_S)):
                clock.sleep_until(clock.now_s() + DRAIN_INTERVAL_S)
                start_ns = time.perf_counter_ns()
                poses += steps.take()
                own_ns += time.perf_counter_ns() - start_ns
            samples.append((own_ns / 1000, sensors.callbackNs / 1000))
    if not poses or poses[-1].y_m < _TICKS * STEP_S:
        raise SystemExit("the walker's steps were lost")
    return samples[_TICKS:]


def scan_to_fix_us(site: str) -> float:
    bundle, times_us = load_bundle(site), []
    localizer = Localizer(bundle, lambda name: CpuRuntime().load(bundle.graph(name, FP32), FP32))
    scans = endless_scans(read_sample(bundle).sequences[0], STEP_S)
    for _, scan in zip(range(_SCANS), scans, strict=False):
        start_ns = time.perf_counter_ns()
        localizer.update([scan], scan.time_s)
        times_us.append((time.perf_counter_ns() - start_ns) / 1000)
    return statistics.median(times_us)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", nargs="?")
    site = parser.parse_args().site
    samples = bridge_us()
    totals_us = [sum(sample) for sample in samples]
    total_us, p99_us = statistics.median(totals_us), statistics.quantiles(totals_us, n=100)[-1]
    python_us, java_us = map(statistics.median, zip(*samples, strict=True))
    print(f"request, polls and unpacking: {python_us:.1f} us; Java callback: {java_us:.1f} us")
    print(f"the bridge adds {total_us:.1f} us (p99 {p99_us:.1f}); the limit is {_MAX_US} us")
    python_us, java_us = map(statistics.median, zip(*sensors_us(), strict=True))
    motion_us = python_us + java_us
    print(f"draining and counting steps: {python_us:.1f} us; Java callbacks: {java_us:.1f} us")
    print(f"sensors at 50 Hz add {motion_us:.1f} us to each tick, on other threads than its own")
    if site:
        fix_us = scan_to_fix_us(site)
        print(f"{total_us / fix_us:.2f} of scan to fix, which takes {fix_us:.1f} us in this run")
        print(f"the sensors add {motion_us / fix_us:.2f} of scan to fix")
    return total_us <= _MAX_US


if __name__ == "__main__":
    raise SystemExit(not main())
