import json

import pytest

from edge.clock import VirtualClock
from edge.device_facts import device_facts
from edge.report_text import bench_text
from edge.scan import Scan
from edge.sources.feeds import Replay, ReplayRadio
from edge.tools.bench import BenchPlan, endless_scans, run_bench
from tests.edge.inference.fake_runtime import FakeRuntime


def bench(bundle, cost_ms, feed=None, clock=None):
    clock = clock or VirtualClock()
    runtimes = [FakeRuntime("gpu", clock, cost_ms), FakeRuntime("npu", clock, 1, fault="missing")]
    result = run_bench(bundle, runtimes, BenchPlan(rate_hz=10), clock, print, feed)
    return json.loads(json.dumps(result, allow_nan=False))


def test_a_quick_backend_passes_with_its_own_figures(room, walk):
    bursts = [scan._replace(kind="ranging", duration_s=0.05) for scan in walk]
    result = bench(room, 10, Replay(ReplayRadio(endless_scans(bursts, 0.2))))
    row, loop = result["backends"][0], result["loop"]
    assert (
        result["passed"] and "PASS" in bench_text(result) and "not installed" in bench_text(result)
    )
    assert row["steps"]["gtcn-0"]["p99_ms"] == pytest.approx(10)
    assert row["scan_to_fix"]["p50_ms"] == pytest.approx(10, rel=0.01)
    assert (loop["ticks"], loop["skipped_ticks"], loop["missed_deadlines"]) == (201, 0, 0)
    assert loop["ranging_interval"]["p50_ms"] == pytest.approx(200)
    assert loop["ranging_time"]["p50_ms"] == pytest.approx(50)
    assert loop["fix_age"]["max_ms"] == pytest.approx(100)


def test_a_slow_backend_fails_even_if_the_radio_hears_nothing(room):
    silence = Replay(ReplayRadio(endless_scans([Scan(0, "full", [])], 1)))
    for result in bench(room, 25), bench(room, 25, silence):
        assert not result["passed"] and "FAIL" in bench_text(result)


def test_the_percentiles_include_an_injected_stall(room, walk):
    clock = VirtualClock()

    def stalling():
        for at, scan in enumerate(endless_scans(walk, 0.1)):
            if at == 50:
                clock.sleep_until(clock.now_s() + 3)
            yield scan

    result = bench(room, 5, Replay(ReplayRadio(stalling())), clock)
    loop = result["loop"]
    # 30 ticks pass in the stall, and one more while its 30 scans are worked off.
    assert not result["passed"] and loop["skipped_ticks"] == 31
    assert loop["tick_to_fix"]["p50_ms"] == pytest.approx(5, rel=0.01)
    assert loop["tick_to_fix"]["p90_ms"] > 500 and loop["tick_to_fix"]["max_ms"] > 3000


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
