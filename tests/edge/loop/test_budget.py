"""The loop keeps its budget. Every clock here is virtual."""

import gc
import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from android_bridge.bridge import Bridge
from android_bridge.host import ReplayHost
from edge.inference.onnx_backend import OnnxRuntime
from edge.loop.budget import Overload
from edge.loop.statistics import CLEANUP, OUTPUT, SCAN, Span, Tick
from edge.scan import FULL, RANGING, Motion, Reading, Scan, retimed
from edge.sources.feeds import Capture, Feed, Replay, ReplayRadio
from tests.edge.loop.device import Device, WorkingClock, workstation_ms
from tests.support import follow, new_localizer

READING = Reading(0.0, "ap", -60.0)


def scans(count, interval_s=0.2, kind=FULL, readings=10):
    return [Scan(at * interval_s, kind, [READING] * readings) for at in range(count)]


def poses(count, interval_s):
    return [Motion(at * interval_s, at * interval_s, 0, 0) for at in range(count)]


def in_order(*streams):
    return sorted(itertools.chain(*streams), key=lambda event: event.time_s)


class Batches(Feed):
    """Each tick's events, however old they are."""

    def __init__(self, batches):
        self._batches = list(batches)

    def take(self, elapsed_s, clock_s):
        events = self._batches.pop(0) if self._batches else []
        self.finished = not self._batches
        return elapsed_s, events


EVENTS = st.lists(
    st.tuples(
        st.sampled_from([0, 0.01, 0.05, 0.2, 0.7, 4]),
        st.sampled_from([FULL, RANGING, None]),
        st.sampled_from([0, 6, 300, 1024, 5000]),
    ),
    min_size=1,
    max_size=80,
).map(
    lambda rows: [
        Scan(time_s, kind, [READING] * count) if kind else Motion(time_s, 0, 0, 0)
        for time_s, (_, kind, count) in zip(itertools.accumulate(row[0] for row in rows), rows)
    ]
)


@given(EVENTS, st.sampled_from([1, 5, 30, 400]), st.sampled_from([0.5, 5, 50]), st.floats(0.01, 50))
def test_on_any_device_order_is_kept_and_every_scan_is_counted(
    events, slowness, rate_hz, budget_ms
):
    device = Device(slowness=slowness)
    fixes = device.run(events, rate_hz=rate_hz, budget_ms=budget_ms)
    numbers = {id(event): at for at, event in enumerate(events)}
    used = [numbers[id(event)] for event in device.used]
    assert used == sorted(set(used))
    given_s, used_s = (
        [event.time_s for event in some if isinstance(event, Scan)]
        for some in (events, device.used)
    )
    statistics = device.statistics
    assert len(given_s) == statistics.scans == len(used_s) + statistics.dropped_scans
    assert statistics.deferred_scans <= statistics.scans
    assert fixes[-1].time_s == max(given_s, default=None)
    assert len(device.said) <= 1


@given(EVENTS, st.sampled_from([1, 5, 10]), st.sampled_from([1, 5, 10]), st.floats(2, 50))
def test_no_fix_is_late_while_each_scan_fits_a_period(events, slowness, rate_hz, budget_ms):
    device = Device(slowness=slowness)
    device.run(events, rate_hz=rate_hz, budget_ms=budget_ms)
    assert device.late_ticks == 0


@given(EVENTS, st.sampled_from([0.05, 1, 5, 50]), st.floats(0.001, 50))
def test_where_work_takes_no_time_nothing_is_put_off(events, rate_hz, budget_ms):
    device = Device(slowness=0)
    fixes = device.run(events, rate_hz=rate_hz, budget_ms=budget_ms)
    assert device.used == events
    for fix in fixes:
        if fix.time_s is not None:
            now_s = fix.time_s + fix.age_s
            assert not any(
                isinstance(event, Scan) and fix.time_s < event.time_s <= now_s for event in events
            )


@pytest.mark.parametrize("slowness", [1, 4, 10])
@pytest.mark.parametrize("lead", [0, 10], ids=["first tick", "later"])
def test_the_costliest_tick_makes_no_fix_late(office, office_walk, slowness, lead):
    """256 scans wait, each with every AP and 100,000 unknown ones, and 1,024 poses.

    Each scan is charged 5 ms more, for a site of 200 floors.
    """
    now_s = lead * 0.2
    heard = [Reading(now_s, ap.name, -60.0) for ap in office.aps]
    heard += [Reading(now_s, f"unknown-{at}", -80.0) for at in range(100_000)]
    flood = in_order(
        [Scan(now_s - at * 0.01, FULL, heard) for at in range(256)],
        [Motion(now_s - at * 0.002, 0, 0, 0) for at in range(1024)],
    )
    device = Device(
        lambda event: workstation_ms(event) + 5 * isinstance(event, Scan),
        new_localizer(office),
        slowness,
    )
    usual = [[scan] for scan in office_walk[: lead + 12]]
    fixes = device.run(Batches([*usual[:lead], flood, *usual[lead + 1 :]]))
    assert device.late_ticks == 0 and not device.said
    assert device.statistics.dropped_scans > 240
    assert fixes[-1].time_s == office_walk[lead + 11].time_s


@pytest.mark.parametrize("rate_hz", [1, 3, 5, 20])
def test_scans_over_the_budget_show_a_tick_later_and_are_not_stale(room, walk, rate_hz):
    # Each scan just misses a tick, so it is nearly two intervals old when it shows.
    events = [walk[0]] + [retimed(s, s.time_s + 0.001 + at % 2 / 100) for at, s in enumerate(walk)]
    events = events[:1] + events[2:61]
    control = {fix.time_s: fix for fix in follow(new_localizer(room), events)}
    device = Device(lambda _: 6, new_localizer(room), slowness=5)
    fixes = device.run(events, rate_hz=rate_hz)
    assert device.late_ticks == device.statistics.dropped_scans == 0 and not device.said
    assert device.statistics.deferred_scans >= 10 and device.used == events
    assert fixes[0].status == "no_fix" and fixes[-1].time_s == events[-1].time_s
    for tick, fix in enumerate(fixes[1:-1], 1):
        assert fix.status != "stale" and fix.x_m == control[fix.time_s].x_m
        assert fix.age_s == pytest.approx(tick / rate_hz - fix.time_s, abs=1e-6)
        assert fix.age_s < 0.42


def test_a_silent_radio_is_still_stale_while_scans_are_put_off(room, walk):
    device = Device(lambda _: 6, new_localizer(room), slowness=5)
    statuses = [fix.status for fix in device.run(walk[:10] + walk[20:25])]
    # The scan of tick 20 waits, and does not make the old position good.
    assert statuses[11:22] == ["ok"] + ["stale"] * 9 + ["ok"]


def test_only_what_does_not_fit_is_put_off():
    small, large = scans(40), scans(40, readings=1000)
    device = Device(slowness=8)  # 6 ms and 22 ms
    fixes = device.run([(large if at % 10 == 5 else small)[at] for at in range(40)])
    assert [at for at in range(5, 40) if fixes[at].age_s > 0.1] == [5, 15, 25, 35]
    assert device.late_ticks == 0


def test_the_scans_that_check_for_a_jump_are_allowed_for():
    device = Device(lambda scan: 27 if round(scan.time_s * 5) % 10 == 0 else 9, slowness=1)
    fixes = device.run(scans(300, kind=RANGING))
    assert max(fix.latency_ms for fix in fixes[11:]) <= 20


def test_one_slow_scan_is_soon_forgotten():
    device = Device(lambda scan: 3000 if scan.time_s == 4 else 1)
    fixes = device.run(scans(100))
    assert [fix.age_s for fix in fixes[-60:]] == pytest.approx([0] * 60, abs=1e-6)
    assert device.statistics.missed_deadlines == 1 and not device.said


def test_after_a_stall_the_newest_scans_are_in_the_next_fix():
    device, fixes = Device(slowness=10), []
    for fix in device.fixes(in_order(scans(400), poses(800, 0.1))):
        fixes.append(fix)
        device.clock.spend_ms(50_000 * (len(fixes) == 50))
    assert fixes[50].age_s > 50 and fixes[51].age_s < 0.21
    assert device.statistics.missed_deadlines == 0 and not device.said
    assert 230 < device.statistics.dropped_scans < 250


def test_scans_too_old_to_matter_are_dropped_but_not_the_only_sweep():
    sweep, bursts = Scan(-30, FULL, []), [Scan(-at, RANGING, []) for at in (20, 15, 5, 0)]
    device = Device()
    device.run(Batches([[sweep, *bursts]]), budget_ms=0.5)
    assert device.used == [sweep, *bursts[2:]] and device.statistics.dropped_scans == 2


def test_a_scan_longer_than_a_period_is_used_and_the_remedy_works():
    events = scans(20, interval_s=4)
    device = Device(lambda _: 10, slowness=30)
    device.run(events)
    (said,) = device.said
    assert device.used == events and "300.0 ms" in said and "rate to 1.7 Hz" in said
    device = Device(lambda _: 10, slowness=30)
    device.run(events, rate_hz=1.7)
    assert device.used == events and device.late_ticks == 0 and not device.said


def test_one_scan_longer_than_a_period_gives_way_to_a_newer_one():
    events = scans(30)
    events[10] = events[10]._replace(readings=[READING] * 100_000)
    device = Device(slowness=10)
    device.run(events)
    assert device.used == events[:10] + events[11:] and device.late_ticks == 0


def test_scans_that_come_too_fast_are_dropped_and_that_is_said_once():
    device = Device(lambda _: 8, slowness=10)
    fixes = device.run(scans(1000, interval_s=0.05))
    (said,) = device.said
    assert "cannot keep up" in said and "80 ms" in said and "dropped" in said
    assert device.late_ticks == 0 and max(fix.age_s for fix in fixes[1:]) < 1


def test_the_bridge_says_it_too(trained, caplog):
    host = ReplayHost(str(trained / "room_walk.csv"))
    host.runtimes = lambda: [OnnxRuntime()]
    with Bridge(trained / "room.wifiloc", host, budget_ms=0.001) as bridge:
        list(bridge.fixes(WorkingClock()))
        assert [note for note in bridge.notes if "cannot keep up" in note] == caplog.messages
    assert len(caplog.messages) == 1


def test_a_budget_that_no_fix_can_meet_is_said_once():
    device = Device()
    device.run(scans(100), budget_ms=0.01)
    assert len(device.said) == 1 and "raise the budget" in device.said[0]
    assert len(device.used) == 100


def test_scans_that_the_capture_had_no_room_for_are_counted():
    capture, device = Capture(ReplayRadio([])), Device(slowness=0)
    for scan in scans(300, interval_s=0):
        capture.add(scan)
    device.run(capture)
    assert (device.statistics.scans, device.statistics.dropped_scans) == (300, 44)


def test_a_replay_reads_its_log_between_ticks():
    device = Device()

    def slow_to_read():
        for scan in scans(20):
            device.clock.spend_ms(50)
            yield scan

    device.run(Replay(ReplayRadio(slow_to_read())))
    assert device.late_ticks == 0 and len(device.used) == 20


def test_full_garbage_collections_come_only_between_ticks(monkeypatch):
    device, thresholds, collections = Device(), gc.get_threshold(), []
    monkeypatch.setattr(gc, "get_count", lambda: (0, 0, math.inf))
    monkeypatch.setattr(gc, "collect", lambda: collections.append(device.clock.spend_ms(100)))
    other = Device().fixes(scans(5))
    next(other)
    for _ in device.fixes(scans(700)):
        other.close()  # a loop that ends leaves the setting to the one that still runs
        assert gc.get_threshold()[2] > 10**6 or not thresholds[2]
    assert gc.get_threshold() == thresholds
    stages = [span.stage for tick in device.ticks for span in tick.spans]
    assert len(collections) == stages.count(CLEANUP) == 2 and device.late_ticks == 0


@given(
    st.integers(0, 3), st.floats(100, 900), st.sampled_from([5, 20, 50]), st.sampled_from([10, 50])
)
def test_after_one_stall_scans_are_used_again_though_motion_flows(
    stalled, stall_ms, rate_hz, motion_hz
):
    heard = scans(100)
    device = Device(lambda event: stall_ms if event is heard[stalled] else workstation_ms(event))
    device.run(in_order(heard, poses(20 * motion_hz, 1 / motion_hz)), rate_hz=rate_hz)
    assert [event for event in device.used if isinstance(event, Scan)][-80:] == heard[-80:]


def test_a_slow_reader_of_fixes_is_named():
    said = []
    overload = Overload(5, 20, said.append)
    for at in range(20):
        spans = [Span(SCAN, at, at + 0.001), Span(OUTPUT, at, at + 0.3)]
        overload.watch(Tick(None, spans, True, 1, 0))
    assert len(said) == 1 and "program that reads the fixes takes 300 ms" in said[0]
