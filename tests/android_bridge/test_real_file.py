"""Public recordings through the stand-ins, the shim, the radio and the C API."""

import csv
import json

import numpy as np
import pytest

from android_bridge.inference.ort_backend import CpuRuntime
from android_bridge.phone import ranging_addresses
from edge.bundle.archive import FP32, load_bundle
from edge.clock import VirtualClock
from edge.estimator.localizer import Localizer
from edge.fix import MOTION_USED
from edge.logs.reader import read_scan_log
from edge.scan import RANGING, Scan
from edge.sources.feeds import Feed
from edge.sources.radio import Outage
from tests.android_bridge.jvm import JavaClock, VirtualRadio, address, steps_of
from tests.android_bridge.walker import script_samples
from tests.support import follow, loop_fixes, read_inertial, run


def cpu_localizer(bundle):
    return Localizer(bundle, lambda name: CpuRuntime().load(bundle.graph(name, FP32), FP32))


class Arrivals(Feed):
    """Gives each tick the events that had come by then. The first tick is at the first of them."""

    def __init__(self, came):
        self._came, self._start_s = list(came), came[0][0]

    def take(self, elapsed_s, clock_s):
        now_s = self._start_s + elapsed_s
        events = [event for time_s, event in self._came if time_s <= now_s + 1e-6]
        del self._came[: len(events)]
        self.finished = not self._came
        return now_s, events


def test_office_walks_gives_the_positions_of_locate(phone, data, tmp_path):
    folder, site, aps = data / "office-walks", tmp_path / "site.wifiloc", tmp_path / "aps.csv"
    rows = list(csv.reader((folder / "aps.csv").read_text().splitlines()))[1:]
    addresses = {row[0]: address(number) for number, row in enumerate(rows)}
    aps.write_text("\n".join(["ap,x,y,bssid", *(",".join([*r, addresses[r[0]]]) for r in rows)]))
    run("train", folder / "survey_3.csv", "--aps", aps, "--steps", 5, "-o", site)
    lines = run("locate", site, "--replay", folder / "test.csv", "--fast").splitlines()
    expected = {f["time_s"]: f for f in map(json.loads, lines) if f["x_m"] is not None}

    recorded = [scan for _, scan in read_scan_log(str(folder / "test.csv"))]
    for time_s, name, _, range_m, *_ in (r for scan in recorded for r in scan.readings):
        phone.rtt.addToScript(round(1000 * time_s), addresses[name], round(1000 * range_m), -127)
    for bssid in addresses.values():
        phone.addAp(bssid)
    JavaClock(phone).sleep_until(recorded[0].time_s - 5)
    bundle = load_bundle(str(site))
    # The recording came one range at a time, faster than the radio asks by default.
    radio = VirtualRadio(phone, ranging_addresses(bundle))
    radio.ranging_interval_s = 0
    events = radio.play(recorded[-1].time_s - recorded[0].time_s + 6)
    # The file has no sweeps: the stand-in's only announce the responders.
    bursts = [event for _, event in events if isinstance(event, Scan) and event.kind == RANGING]
    localizer = cpu_localizer(bundle)
    got = {fix.time_s: fix for fix in follow(localizer, bursts)}

    wanted_m = np.array([[fix["x_m"], fix["y_m"]] for fix in expected.values()])
    got_m = np.array([[got[time_s].x_m, got[time_s].y_m] for time_s in expected])
    worst_m = np.hypot(*(got_m - wanted_m).T).max()
    print(f"{len(wanted_m)} positions, at most {worst_m:.2g} m apart")
    assert len(wanted_m) > 1000 and np.ptp(wanted_m, axis=0).min() > 1
    assert worst_m == pytest.approx(0, abs=0.001)


def test_a_mall_walk_gives_the_fixes_of_locate(phone, data, tmp_path):
    *survey, walk = sorted((data / "mall" / "survey").glob("F8_5dd4e*"), reverse=True)
    site = tmp_path / "site.wifiloc"
    run("train", *survey, "--steps", 5, "-o", site)
    lines = run("locate", site, "--replay", walk, "--fast").splitlines()
    # Both from their first fix on, since --fast skips ticks before it.
    expected = [fix for fix in map(json.loads, lines) if fix["time_s"] is not None]

    samples = list(read_inertial(str(walk)))
    sweeps = [scan for _, scan in read_scan_log(str(walk)) if isinstance(scan, Scan)]
    script_samples(phone, samples)
    for sweep in sweeps:
        seen_s, bssids, rss_dbm, _, _, freq_mhz = zip(*sweep.readings, strict=True)
        columns = np.multiply(seen_s, 1000), rss_dbm, freq_mhz
        whole = ([round(value) for value in column] for column in columns)
        phone.wifi.addToScript(round(1000 * sweep.time_s), bssids, *whole)
    start_s = samples[0].time_s - 1
    JavaClock(phone).sleep_until(start_s)
    radio = VirtualRadio(phone, steps=steps_of(phone))
    played = radio.play(max(samples[-1].time_s, sweeps[-1].time_s) - start_s + 1)
    came = [
        (start_s + after_s, event) for after_s, event in played if not isinstance(event, Outage)
    ]
    fixes = loop_fixes(cpu_localizer(load_bundle(str(site))), Arrivals(came), VirtualClock())
    got = [fix for fix in fixes if fix.time_s is not None]

    worst_m = 0.0
    for ours, theirs in zip(got, expected, strict=True):
        names = "status", "code", "motion"
        assert [getattr(ours, name) for name in names] == [theirs[name] for name in names]
        assert ours.heading_rad == pytest.approx(theirs["heading_rad"], abs=0.001)
        if theirs["x_m"] is not None:
            worst_m = max(worst_m, np.hypot(ours.x_m - theirs["x_m"], ours.y_m - theirs["y_m"]))
    print(f"{len(got)} fixes, at most {worst_m:.2g} m apart")
    assert worst_m == pytest.approx(0, abs=0.001)
    assert sum(fix.motion == MOTION_USED for fix in got) > 100
    assert len({fix.x_m for fix in got}) > 2 * len(sweeps)  # steps moved it between the scans
    assert any(fix.heading_rad is not None for fix in got)
