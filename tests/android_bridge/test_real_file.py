"""Public recordings through the stand-ins, the shim, the radio and the C API."""

import csv
import json

import numpy as np
import pytest

from android_bridge.inference.ort_backend import CpuRuntime
from android_bridge.phone import ranging_addresses
from edge.bundle.archive import FP32, load_bundle
from edge.estimator.localizer import Localizer
from edge.logs.reader import read_scan_log
from edge.scan import RANGING, Scan
from tests.android_bridge.jvm import JavaClock, VirtualRadio, address
from tests.support import follow, run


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
    radio = VirtualRadio(phone, ranging_addresses(bundle), ranging_interval_s=0)
    events = radio.play(recorded[-1].time_s - recorded[0].time_s + 6)
    # The file has no sweeps: the stand-in's only announce the responders.
    bursts = [event for _, event in events if isinstance(event, Scan) and event.kind == RANGING]
    localizer = Localizer(bundle, lambda name: CpuRuntime().load(bundle.graph(name, FP32), FP32))
    got = {fix.time_s: fix for fix in follow(localizer, bursts)}

    wanted_m = np.array([[fix["x_m"], fix["y_m"]] for fix in expected.values()])
    got_m = np.array([[got[time_s].x_m, got[time_s].y_m] for time_s in expected])
    worst_m = np.hypot(*(got_m - wanted_m).T).max()
    print(f"{len(wanted_m)} positions, at most {worst_m:.2g} m apart")
    assert len(wanted_m) > 1000 and np.ptp(wanted_m, axis=0).min() > 1
    assert worst_m == pytest.approx(0, abs=0.001)
