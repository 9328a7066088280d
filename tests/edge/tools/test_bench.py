import io
import itertools
import json
from html.parser import HTMLParser

import pytest

import wifiloc
from edge.clock import VirtualClock
from edge.device_facts import device_facts
from edge.report_text import bench_text
from edge.scan import Scan
from edge.sources.feeds import Replay, ReplayRadio
from edge.tools import bench as bench_module
from edge.tools.bench import BenchPlan, BundleFile, endless_scans, run_bench
from edge.tools.bench_page import bench_page
from edge.tools.bench_stages import Trace
from tests.edge.inference.fake_runtime import FakeRuntime


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(bench_module, "_RUNS", 30)


def bench(bundle, cost_ms, scans=None, clock=None, name="site", trace=None, **plan):
    clock = clock or VirtualClock()
    runtimes = [FakeRuntime("gpu", clock, cost_ms), FakeRuntime("npu", clock, 1, fault="missing")]
    feed = scans and Replay(ReplayRadio(scans))
    file, plan = BundleFile(bundle, name, "0" * 64, 7.0), BenchPlan(**{"rate_hz": 10, **plan})
    record = run_bench(file, runtimes, plan, clock, print, feed, name, trace)
    return json.loads(json.dumps(record, allow_nan=False))


def failed(record):
    assert not record["passed"] and bench_text(record).splitlines()[-1].startswith("FAIL: ")
    return [check["name"] for check in record["checks"] if not check["passed"]]


def test_a_quick_backend_passes_with_its_own_figures(room, walk):
    bursts = [scan._replace(kind="ranging", duration_s=0.05) for scan in walk]
    record = bench(room, 4, endless_scans(bursts, 0.2))
    row, loop, text = record["backends"][0], record["loop"], bench_text(record)
    assert record["passed"] and "not installed" in text
    assert record["decided_by"] == "tick_to_fix" and "PASS: 99% of fixes" in text
    assert row["steps"]["gtcn-0"]["p99_ms"] == pytest.approx(4)
    assert row["scan_to_fix"]["p50_ms"] == pytest.approx(4, rel=0.01)
    assert (loop["skipped_ticks"], loop["missed_deadlines"], loop["deferred_scans"]) == (0, 0, 0)
    assert loop["ticks_with_fixes"]["samples"] == 300 <= loop["ticks"] < 320
    assert loop["ranging_interval"]["p50_ms"] == pytest.approx(200)
    assert loop["ranging_time"]["p50_ms"] == pytest.approx(50)
    assert loop["fix_age"]["max_ms"] == pytest.approx(100)
    assert record["version"] == wifiloc.__version__
    assert record["bottleneck"] == "networks" and "bottleneck is networks" in text
    networks = record["stages"]["networks"]
    assert (networks["p50_ms"], networks["share"]) == pytest.approx((4, 1), rel=0.01)
    assert networks["samples"] == loop["scans"]
    # The bundle's load, the networks' checks, and the first scan.
    assert record["first_fix_ms"] > 7 + row["first_inference_ms"] + 4


def test_the_default_source_passes(room):
    assert bench(room, 1)["passed"]


def test_a_throttled_phone_passes_by_running_longer(room, walk):
    sweeps = [
        Scan(0, "full", [reading._replace(range_m=None) for reading in scan.readings])
        for scan in walk
    ]
    record = bench(room, 1, endless_scans(sweeps, 30.5))
    assert record["passed"] and record["loop"]["scans_with_fixes"] == 3


def test_a_device_that_defers_every_scan_and_keeps_up_passes(room, walk):
    record = bench(room, 25, endless_scans(walk, 0.2))
    assert record["passed"] and record["loop"]["deferred_scans"] > 140
    assert record["p99_ms"] <= 20 < record["backends"][0]["scan_to_fix"]["p50_ms"]


def test_a_device_that_is_on_time_by_dropping_scans_fails(room, walk):
    scans = endless_scans(walk, 0.2)
    record = bench(room, 220, scans, rate_hz=1, budget_ms=900, duration_s=60)
    assert record["p99_ms"] <= 900 and record["decided_by"] == "dropped_scans"
    assert "overload" in failed(record)


def test_a_scan_longer_than_a_period_fails_however_rare(room, walk):
    record = bench(room, 110, endless_scans(walk, 30))
    assert "scan_to_fix" in failed(record)


def test_too_few_ticks_fail(room):
    record = bench(room, 1, duration_s=1)
    assert failed(record) == ["ticks_with_fixes"] and record["loop"]["ticks"] == 11
    assert "run for longer" in bench_text(record).splitlines()[-1]


def test_one_scan_is_not_enough_at_any_rate(room, walk):
    events = [walk[0], Scan(0.5, "ranging", [])]
    assert failed(bench(room, 0.01, events, rate_hz=1000)) == ["scans_with_fixes"]


def test_a_silent_radio_and_another_site_fail_without_a_long_wait(room, walk):
    renamed = [
        scan._replace(readings=[r._replace(bssid=f"other-{r.bssid}") for r in scan.readings])
        for scan in walk
    ]
    for heard in [Scan(0, "full", [])], renamed:
        record = bench(room, 1, endless_scans(heard, 1))
        assert failed(record)[0] == record["decided_by"] == "ticks_with_fixes"
        assert record["first_fix_ms"] is None and record["loop"]["ticks"] < 500
        assert "this the bundle's site?" in bench_text(record).splitlines()[-1]


def test_another_site_whose_aps_have_the_same_names_fails(room, walk):
    def mixed(scan):
        names = sorted(reading.bssid for reading in scan.readings)
        others = dict(zip(names, names[2:4] + names[:1] + names[4:] + names[1:2]))
        return scan._replace(readings=[r._replace(bssid=others[r.bssid]) for r in scan.readings])

    record = bench(room, 1, endless_scans([mixed(scan) for scan in walk], 0.2))
    assert failed(record)[0] == "ticks_with_fixes" and record["first_fix_ms"]


def test_fixes_must_be_most_of_the_ticks(room, walk):
    unheard = [Scan(0, "full", [])] * 2 * len(walk)
    record = bench(room, 1, endless_scans(unheard + walk, 0.2))
    assert record["loop"]["ticks_with_fixes"]["samples"] > 300
    assert failed(record) == ["ticks_with_fixes"] and "`no_known_ap`" in bench_text(record)


def test_the_percentiles_include_an_injected_stall(room, walk):
    clock = VirtualClock()

    def stalling():
        for at, scan in enumerate(endless_scans(walk, 0.1)):
            if at == 50:
                clock.sleep_until(clock.now_s() + 3)
            yield scan

    record = bench(room, 5, stalling(), clock, duration_s=20)
    loop = record["loop"]
    # 30 ticks pass in the stall. The last of them is served late, and no more are lost after it.
    assert failed(record)[0] == "tick_to_fix" and loop["skipped_ticks"] == 29
    assert loop["tick_to_fix"]["p50_ms"] == pytest.approx(5, rel=0.01)
    assert loop["tick_to_fix"]["p90_ms"] > 500 and loop["tick_to_fix"]["max_ms"] > 2900


def test_the_trace_nests_each_ticks_stages(room, walk):
    trace, stream = Trace(), io.BytesIO()
    record = bench(room, 25, endless_scans(walk, 0.2), trace=trace, duration_s=3)
    trace.write(stream)
    events = [e for e in json.loads(stream.getvalue())["traceEvents"] if e["ph"] == "X"]
    ticks = [event for event in events if event["name"] == "tick"]
    assert [tick["ts"] for tick in ticks] == [100_000 * n for n in range(record["loop"]["ticks"])]
    assert {event["dur"] for event in events if event["name"] == "networks"} == {25_000}
    for one, other in itertools.combinations(events, 2):
        (a, b), (c, d) = sorted((e["ts"], e["ts"] + e["dur"]) for e in (one, other))
        assert one["tid"] != other["tid"] or not a < c < b < d


def test_the_page_holds_the_record_and_keeps_names_as_text(room):
    class Page(HTMLParser):
        tags, text = set(), ""

        def handle_starttag(self, tag, attributes):
            self.tags.update([tag, *dict(attributes)])

        def handle_data(self, data):
            self.text += data

    name, page = '</title><script src="//x">&amp;', Page()
    record = bench(room, 1, name=name + "\udcff", duration_s=1)
    page.feed(bench_page(record).decode())
    assert not page.tags & {"script", "src", "href"} and page.text.count(name) == 4
    for fact in record["date"], record["bundle_sha256"], "FAIL: 11 of 11", "bottleneck is networks":
        assert fact in page.text


def test_a_jetson_reports_its_power_mode_and_temperature(tmp_path):
    files = {
        "proc/device-tree/model": "NVIDIA Jetson Nano Developer Kit\0",
        "var/lib/nvpmodel/status": "pmode:0001 fmode:fanNull",
        "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=MAXN >\n< POWER_MODEL ID=1 NAME=5W >\n",
        "sys/class/thermal/thermal_zone2/type": "GPU-therm\n",
        "sys/class/thermal/thermal_zone2/temp": "41500\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    facts = device_facts(str(tmp_path))
    assert facts["model"] == "NVIDIA Jetson Nano Developer Kit"
    assert (facts["power_mode"], facts["temperatures_c"]) == ("5W", {"GPU-therm": 41.5})
