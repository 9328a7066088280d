"""The real shim and radio, against the stand-ins, on a virtual clock."""

import collections

import numpy as np
import pytest

from android_bridge.phone import java_class
from android_bridge.wifi import radio
from android_bridge.wifi.radio import Throttle
from edge.fix import NO_FIX, OK
from edge.scan import FULL, RANGING, Reading, Scan
from edge.sources.radio import Outage
from tests.android_bridge.jvm import JavaClock, VirtualRadio, address
from tests.support import follow


def add_aps(phone, count):
    return [phone.addAp(address(number)) for number in range(count)]


def scans_of(events, kind, after_s=0):
    return [e for t, e in events if isinstance(e, Scan) and e.kind == kind and t >= after_s]


def reason_at(events, time_s):
    last = [event for t, event in events if t <= time_s][-1]
    return last if isinstance(last, Outage) else None


def test_units_and_clocks(phone):
    near, unsure, mute = add_aps(phone, 3)
    near.rangeMm, near.rssDbm = -1234, -41
    near.noiseMm = unsure.noiseMm = 0
    unsure.deviationMm, unsure.rssDbm = 0, -127
    mute.answers = False
    phone.addAp("not an address")
    events = VirtualRadio(phone).play(3)

    assert scans_of(events, FULL)[0].readings[0] == Reading(102, address(0), -41, None, None, 5180)
    burst = scans_of(events, RANGING)[0]
    assert 102 < burst.time_s < 102.3 and burst.duration_s == pytest.approx(0.05)
    assert burst.readings == [
        Reading(burst.time_s, address(0), -41, -1.234, 0.25, 5180),
        Reading(burst.time_s, address(1), None, 5.0, None, 5180),
        Reading(burst.time_s, address(2)),
    ]
    assert phone.rtt.callbackThread == "system"


@pytest.mark.parametrize("level", [28, 34, 35])
def test_sweeps_are_even_and_never_refused_while_ranging_keeps_its_rate(phone, level):
    java_class("android.os.Build$VERSION").SDK_INT = level
    add_aps(phone, 4)
    events = VirtualRadio(phone).play(300)
    gaps_s = np.diff([scan.time_s for scan in scans_of(events, FULL)])
    assert len(gaps_s) == 9 and np.allclose(gaps_s, 30.5, atol=0.01)
    assert phone.wifi.refusals == 0
    gaps_s = np.diff([scan.time_s for scan in scans_of(events, RANGING)])
    assert np.allclose(gaps_s, 0.2, atol=0.002)
    assert not any(isinstance(event, Outage) for _, event in events)


def test_sweeps_speed_up_where_the_throttle_is_off(phone):
    phone.wifi.throttled = False
    add_aps(phone, 1)
    assert len(scans_of(VirtualRadio(phone).play(40), FULL)) == 10


def test_restarts_sweep_at_once_until_the_throttle_is_spent(phone):
    phone.hasRtt, throttle = False, Throttle()
    add_aps(phone, 3)
    runs = [VirtualRadio(phone, None, throttle).play(3) for _ in range(5)]
    assert [len(scans_of(events, FULL)) for events in runs] == [1, 1, 1, 1, 0]
    assert reason_at(runs[-1], 3) == radio.THROTTLED
    assert scans_of(VirtualRadio(phone, None, throttle).play(120), FULL)
    assert phone.wifi.refusals == 0


def test_a_throttle_spent_by_an_earlier_process_is_named_and_waited_out(phone):
    phone.hasRtt = False
    add_aps(phone, 3)
    assert all(phone.wifi.startScan() for _ in range(4))
    JavaClock(phone).sleep_until(130)
    events = VirtualRadio(phone).play(100)
    assert reason_at(events, 60) == radio.THROTTLED
    assert len(scans_of(events, FULL)) == 1 and reason_at(events, 100) is None


def test_ranging_starts_from_androids_cache_without_reporting_it(phone):
    add_aps(phone, 3)
    phone.wifi.finishSweep()
    events = VirtualRadio(phone).play(1)
    assert len(scans_of(events, RANGING)) >= 5 and not scans_of(events, FULL)


def test_cached_entries_are_dropped(phone):
    gone, _ = add_aps(phone, 2)
    events = VirtualRadio(phone).play(40, (10, gone, "heard", False))
    heard = [[r.bssid for r in scan.readings] for scan in scans_of(events, FULL)]
    assert heard == [[address(0), address(1)], [address(1)]]


def test_only_the_sites_responders_are_ranged_and_the_strongest_always(phone):
    aps = add_aps(phone, 25)
    for number, ap in enumerate(aps):
        ap.rssDbm = -40 - 2 * number
    aps[1].mcResponder = False
    bursts = scans_of(VirtualRadio(phone, set(map(address, range(1, 25)))).play(10), RANGING)
    asked = collections.Counter(r.bssid for burst in bursts for r in burst.readings)
    assert {len(burst.readings) for burst in bursts} == {10}
    assert set(asked) == set(map(address, range(2, 25)))
    assert {asked[address(number)] for number in range(2, 10)} == {len(bursts)}


def test_a_survey_ranges_every_responder_equally(phone):
    add_aps(phone, 25)
    bursts = scans_of(VirtualRadio(phone).play(12), RANGING)
    asked = collections.Counter(r.bssid for burst in bursts for r in burst.readings)
    assert len(asked) == 25 and min(asked.values()) >= len(bursts) // 3


def range_times_s(events, number):
    readings = [reading for burst in scans_of(events, RANGING) for reading in burst.readings]
    return [r.time_s for r in readings if r.bssid == address(number) and r.range_m is not None]


def use_android_15(phone):
    java_class("android.os.Build$VERSION").SDK_INT = 35
    phone.rtt.hasAz = True


@pytest.mark.parametrize("level", [28, 34, 35])
@pytest.mark.parametrize("has_az", [True, False])
def test_an_ap_with_az_alone_is_ranged_only_by_a_phone_with_az(phone, level, has_az):
    java_class("android.os.Build$VERSION").SDK_INT = level
    phone.rtt.hasAz = has_az
    both, az_alone, neither = add_aps(phone, 3)
    both.azResponder = az_alone.azResponder = True
    az_alone.mcResponder = neither.mcResponder = False
    bursts = scans_of(VirtualRadio(phone).play(5), RANGING)
    ranges_m = {(r.bssid, round(r.range_m)) for burst in bursts for r in burst.readings}
    # A one-sided range would be 300 m too long.
    assert ranges_m == {(address(n), 5) for n in ([0, 1] if has_az and level >= 35 else [0])}


def test_az_responders_are_asked_as_soon_as_they_allow(phone):
    use_android_15(phone)
    for ap in add_aps(phone, 4):
        ap.azResponder = True
    events = VirtualRadio(phone).play(20)
    assert phone.rtt.tooSoon == 0
    assert not any(isinstance(event, Outage) for _, event in events)
    for number in range(4):
        gaps_s = np.diff(range_times_s(events, number))
        assert len(gaps_s) > 50 and np.allclose(gaps_s, 0.25 + 0.05, atol=0.002)  # and the burst


def test_a_slow_az_responder_holds_no_other_ap_back(phone):
    use_android_15(phone)
    _, usual, slow = add_aps(phone, 3)
    usual.azResponder = slow.azResponder = True
    slow.minIntervalMs = 3000
    events = VirtualRadio(phone).play(20)
    assert phone.rtt.tooSoon == 0
    for number, gap_s in enumerate([0.2, 0.4, 3.2]):
        gaps_s = np.diff(range_times_s(events, number))
        assert len(gaps_s) >= 5 and np.allclose(gaps_s, gap_s, atol=0.002)


@pytest.mark.parametrize("mc_count, mute_count", [(0, 0), (1, 0), (0, 1)])
def test_az_responders_give_steady_fixes(phone, walk, localizer, mc_count, mute_count):
    use_android_15(phone)
    for number, reading in enumerate(walk[0].readings):
        ap = phone.addAp(reading.bssid)
        ap.rssDbm, ap.rangeMm = round(reading.rss_dbm), round(1000 * reading.range_m)
        ap.mcResponder, ap.azResponder = number < mc_count, number >= mc_count
        ap.answers = number >= mute_count
    fixes = follow(localizer, scans_of(VirtualRadio(phone).play(12), RANGING))[10:]
    assert {fix.status for fix in fixes} == {OK}
    assert max(np.hypot(fix.x_m - 4, fix.y_m - 2) for fix in fixes) < 4  # the walk's start


@pytest.mark.parametrize("has_rtt", [True, False])
@pytest.mark.parametrize(
    "part, field, bad, reason",
    [
        (None, "declaresWifi", False, radio.BAD_MANIFEST),
        (None, "inUse", False, radio.IN_BACKGROUND),
        (None, "permitted", False, radio.NO_PERMISSION),
        (None, "locationOn", False, radio.LOCATION_OFF),
        (None, "dozing", True, radio.DOZE),
        ("wifi", "enabled", False, radio.WIFI_OFF),
    ],
)
def test_each_obstacle_is_named_and_passes(phone, has_rtt, part, field, bad, reason):
    phone.hasRtt, target = has_rtt, getattr(phone, part) if part else phone
    add_aps(phone, 3)
    # The second sweep is under way when the trouble begins.
    events = VirtualRadio(phone).play(56, (31, target, field, bad), (50, target, field, not bad))
    assert [reason_at(events, t) for t in (30, 34, 49, 56)] == [None, reason, reason, None]
    assert all(scan.readings for scan in scans_of(events, FULL))
    assert scans_of(events, FULL, 50) and bool(scans_of(events, RANGING, 50)) == has_rtt


def test_wifi_may_be_off_where_scanning_is_always_allowed(phone):
    phone.wifi.enabled, phone.wifi.alwaysAvailable = False, True
    add_aps(phone, 3)
    assert scans_of(VirtualRadio(phone).play(3), FULL)


@pytest.mark.parametrize(
    "field, bad, good, reason",
    [
        ("fails", True, False, radio.RANGING_FAILED),
        ("silent", True, False, radio.RANGING_FAILED),
        ("frozenMs", 104_000, -1, radio.RANGING_CACHED),
    ],
)
def test_ranging_trouble_is_named_and_sweeps_go_on(phone, field, bad, good, reason):
    add_aps(phone, 3)
    events = VirtualRadio(phone).play(50, (5, phone.rtt, field, bad), (40, phone.rtt, field, good))
    assert [reason_at(events, t) for t in (20, 35, 50)] == [reason, reason, None]
    assert scans_of(events, FULL, 30)
    assert scans_of(events, RANGING, 6) == scans_of(events, RANGING, 40) != []


def test_a_failed_sweep_is_named(phone):
    phone.wifi.sweepsFail = True
    add_aps(phone, 3)
    events = VirtualRadio(phone).play(35, (20, phone.wifi, "sweepsFail", False))
    assert [reason_at(events, t) for t in (10, 35)] == [radio.SWEEP_FAILED, None]


def test_a_phone_without_rtt_is_placed_by_rssi(phone, walk, localizer):
    phone.hasRtt = False
    for reading in walk[0].readings:
        phone.addAp(reading.bssid).rssDbm = round(reading.rss_dbm)
    scans = [event for _, event in VirtualRadio(phone).play(70)]
    fixes = follow(localizer, scans)
    assert [scan.kind for scan in scans] == [FULL] * 3 and phone.rtt.requests == 0
    assert fixes[-1].status == OK and NO_FIX not in [fix.status for fix in fixes]
    assert np.hypot(fixes[-1].x_m - 4, fixes[-1].y_m - 2) < 4  # the walk starts at (4, 2)
