"""The radios against a real kernel, wpa_supplicant and hostapd. Levels and ranges are simulated."""

import itertools
import json
import math
import statistics
import sys

import pytest

from tests.jetson.lab.host import simulated_ap
from tests.support import run

pytestmark = pytest.mark.slow

PROBE = [sys.executable, "-m", "tests.jetson.lab.probe"]
CROWD = {f"02:aa:00:00:00:{at:02x}": simulated_ap(2412, [-60 - at % 30]) for at in range(120)}


def near(x_m, y_m):
    return lambda fix: fix["status"] == "ok" and math.hypot(fix["x_m"] - x_m, fix["y_m"] - y_m) < 1


def full(scan):
    return scan["kind"] == "full"


def test_the_launcher_locates_and_outlasts_the_interface(lab, trained):
    job = lab.start(sys.executable, "jetson/run_localizer.py", trained / "room.wifiloc")
    job.until(near(12, 6))
    fixes = [job.until(lambda fix: fix["status"] == "ok") for _ in range(15)]
    assert sum(map(near(12, 6), fixes)) >= 12
    assert [lab.update()[bssid] for bssid in lab.site.bssids] == [20, 20, 20, 40, 80, 160]

    lab.shell("ip link set wlan0 down")
    job.until(lambda fix: fix["status"] == "stale")
    lost = job.until(lambda fix: fix["status"] == "no_fix")
    assert "wlan0 is down" in lost["reason"] and lost["x_m"] is None
    lab.move_to(5, 6)
    lab.shell("ip link set wlan0 up")
    job.until(near(5, 6))

    # As when a driver restarts: the interface goes, and comes back with another index.
    lab.shell("iw dev wlan0 del")
    job.until(lambda fix: "wlan0 is gone" in (fix["reason"] or ""))
    lab.move_to(12, 6)
    lab.shell("iw phy phy0 interface add wlan0 type managed; ip link set wlan0 up")
    job.until(near(12, 6))
    assert job.stop() == 0 and "Traceback" not in job.errors()


def test_a_survey_ranges_whatever_answers(lab):
    close, mute, hanging = (f"02:bb:00:00:00:0{at}" for at in range(3))
    lab.aps[close] = simulated_ap(2437, [-30], [-0.5])
    lab.aps[mute] = simulated_ap(2437, [-40], advertises=True)
    lab.aps[hanging] = simulated_ap(2437, [-40], advertises=True, hangs=True)
    lab.update()
    job = lab.start(*PROBE, "nl80211", "wlan0")
    heard = job.until(full)["heard"]
    assert {b: r["freq_mhz"] for b, r in heard.items()} == {
        bssid: ap["freq_mhz"] for bssid, ap in lab.aps.items()
    }

    def ranged(scan):
        return {b for b, reading in scan["heard"].items() if reading["range_m"] is not None}

    heard = job.until(lambda scan: ranged(scan) == {close, *lab.site.bssids})["heard"]
    assert heard[close]["range_m"] == pytest.approx(-0.5, abs=1e-3)
    # An AP that keeps failing is rested, so it is not in every burst.
    heard = job.until(lambda scan: scan["kind"] == "ranging" and mute in scan["heard"])["heard"]
    assert heard[mute]["range_m"] is None and heard[mute]["rss_dbm"] is None


def start_supplicant(lab, network=""):
    """The group of the user `nobody` may use it."""
    control = "ctrl_interface=DIR=/var/run/wpa_supplicant GROUP=65534\np2p_disabled=1\n"
    (lab.folder / "supplicant.conf").write_text(control + network)
    lab.start("wpa_supplicant", "-i", "wlan0", "-c", lab.folder / "supplicant.conf")
    lab.shell("until [ -e /var/run/wpa_supplicant/wlan0 ]; do sleep 0.2; done")


@pytest.mark.parametrize("radio, user", [("nl80211", "root"), ("pywifi", "nobody")])
def test_120_aps_all_arrive_and_a_stopped_one_disappears(lab, radio, user):
    start_supplicant(lab)
    lab.aps.update(CROWD)
    lab.update()
    job = lab.start(*PROBE, radio, "wlan0", user)
    before = job.until(lambda scan: full(scan) and set(scan["heard"]) >= set(lab.aps))["heard"]
    assert all(before[bssid]["rss_dbm"] == ap["rss_dbm"][0] for bssid, ap in CROWD.items())
    stopped = lab.site.bssids[2]
    del lab.aps[stopped]
    lab.update()
    after = job.until(lambda scan: full(scan) and stopped not in scan["heard"])["heard"]
    assert set(after) >= set(CROWD)
    assert all(after[bssid]["time_s"] > before[bssid]["time_s"] for bssid in CROWD)
    # The kernel still holds it, so it was left out for its age.
    lab.shell(f"iw dev wlan0 scan dump | grep -q {stopped}")


def test_scapy_hears_beacons_on_every_channel(lab):
    lab.shell("iw dev wlan1 set type monitor; ip link set wlan1 up")
    heard = lab.start(*PROBE, "scapy", "wlan1").until(full)["heard"]
    assert set(heard) == set(lab.aps)
    for bssid, ap in lab.aps.items():
        assert heard[bssid]["rss_dbm"] in ap["rss_dbm"]
        assert heard[bssid]["freq_mhz"] == ap["freq_mhz"]


def test_missing_permission_gets_one_line_with_the_remedy(lab):
    job = lab.start(*PROBE, "auto", "wlan0", "nobody")
    assert job.wait() == 1
    assert job.errors().count("\n") == 1 and "AmbientCapabilities=CAP_NET_ADMIN" in job.errors()


def test_the_doctor_scans_and_ranges_beside_a_connection(lab, trained):
    (lab.folder / "hostapd.conf").write_text("interface=wlan2\nssid=lab\nhw_mode=g\nchannel=1\n")
    hostapd = lab.start("hostapd", lab.folder / "hostapd.conf")
    start_supplicant(lab, 'network={\nssid="lab"\nkey_mgmt=NONE\nscan_freq=2412\n}\n')
    lab.shell("until iw dev wlan0 link | grep -q Connected; do sleep 0.5; done")
    del lab.aps[lab.site.bssids[0]]
    lab.aps[lab.site.bssids[2]]["range_m"] = []
    lab.update()
    checks = json.loads(lab.run(*PROBE, "doctor", trained / "room.wifiloc"))
    assert [remedy for _, remedy in checks.values()] == [None] * 6
    assert checks["FTM"][0] == "wlan0 ranges 5 APs at once, at 20, 40, 80, 160 MHz"
    assert checks["site APs"][0] == "5 of the bundle's 6 APs heard here"
    # hostapd is the sixth. The second AP answers without advertising.
    assert checks["ranging"][0].startswith("4 of 6 ") and lab.site.bssids[1] in checks["ranging"][0]
    assert "STA-CONNECTED" in hostapd.output() and "STA-DISCONNECTED" not in hostapd.output()


def test_survey_train_and_locate_with_no_file_edited(lab):
    log, site, points = (lab.folder / name for name in ("survey.csv", "site.wifiloc", "points"))
    points.write_text("")
    command = f"tail -f {points} | {sys.executable} -m wifiloc survey -o {log} --scans 4"
    job = lab.start("sh", "-c", command)
    for done, (x_m, y_m) in enumerate(itertools.product((8, 11, 14), (3, 6, 9)), 1):
        lab.move_to(x_m, y_m)
        lab.shell(f"echo {x_m} {y_m} >> {points}")
        lab.await_(lambda done=done: job.errors().count("recorded") == done, job)
    lab.shell(f"echo quit >> {points}")
    lab.shell("kill $(pidof tail)")
    job.wait()

    run("train", log, "--steps", 300, "-o", site)
    lab.move_to(12, 6)
    job = lab.start(sys.executable, "-m", "wifiloc", "locate", site)
    fixes = [job.until(lambda fix: fix["status"] == "ok") for _ in range(10)]
    assert statistics.median(math.hypot(fix["x_m"] - 12, fix["y_m"] - 6) for fix in fixes) < 1.5
    assert job.stop() == 0
