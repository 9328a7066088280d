"""The latency check: each backend by itself, then the real loop at its real rate."""

import contextlib
import functools
import itertools
from typing import Any, Callable, Dict, Iterator, NamedTuple, Optional, Sequence

from edge.bundle.archive import FP32, PRECISIONS, Bundle, describe
from edge.bundle.survey_sample import read_sample
from edge.clock import Clock
from edge.device_facts import device_facts, memory_mb
from edge.errors import BackendError
from edge.estimator.localizer import Localizer
from edge.features.rolling import STEP_S
from edge.inference.backend import Runtime
from edge.inference.selection import AUTO, LoadedNetworks, candidates, start_inference
from edge.loop.session import DEFAULT_BUDGET_MS, DEFAULT_RATE_HZ, run_loop
from edge.loop.statistics import Histogram, LoopStatistics
from edge.scan import Scan, retimed
from edge.sources.feeds import Feed, Replay, ReplayRadio

_RUNS = 2000
_MAX_TIMING_S = 5.0  # a slow backend gets fewer runs, and the report shows how many


class BenchPlan(NamedTuple):
    backend: str = AUTO
    precision: str = FP32
    rate_hz: float = DEFAULT_RATE_HZ
    budget_ms: float = DEFAULT_BUDGET_MS
    duration_s: float = 20.0


def endless_scans(scans: Sequence[Scan], interval_s: float) -> Iterator[Scan]:
    return (retimed(scan, at * interval_s) for at, scan in enumerate(itertools.cycle(scans)))


def run_bench(
    bundle: Bundle,
    runtimes: Sequence[Runtime],
    plan: BenchPlan,
    clock: Clock,
    say: Callable[[str], None],
    feed: Optional[Feed] = None,
    source: str = "the bundle's survey scans, one per tick",
) -> Dict[str, Any]:
    """The loop runs on `feed`, which `source` names. A live feed needs a SystemClock."""
    scans = [scan for sequence in read_sample(bundle).sequences for scan in sequence]
    rows = [
        _backend_row(bundle, runtime, precision, scans, clock)
        for runtime in candidates(runtimes, plan.backend)
        for precision in PRECISIONS
        if runtime.graphs.get(precision) in bundle.precisions
    ]
    statistics = LoopStatistics(plan.budget_ms)
    with start_inference(bundle, runtimes, plan.backend, plan.precision, clock, say) as inference:
        name = inference.networks.runtime.name
        say(f"running the loop for {plan.duration_s:g} s on {source}")
        # No fall-back here: the figures must be those of the backend that they are printed under.
        localizer = Localizer(bundle, inference.networks.backends.__getitem__)
        feed = feed or Replay(ReplayRadio(endless_scans(scans, 1 / plan.rate_hz)))
        end_s = clock.now_s() + plan.duration_s
        for _ in run_loop(localizer, feed, clock, plan.rate_hz, statistics):
            if clock.now_s() >= end_s:
                break

    # A live radio may have heard nothing, which would make the loop look free.
    alone = next(r for r in rows if (r["backend"], r["precision"]) == (name, plan.precision))
    if alone["error"]:
        raise BackendError(f"{name}: {alone['error']}")
    p99_ms = max(statistics.tick_to_fix.percentile_ms(99) or 0, alone["scan_to_fix"]["p99_ms"])
    loop = {"backend": name, "precision": plan.precision, "rate_hz": plan.rate_hz, "source": source}
    return {
        "device": device_facts(),
        "backends": rows,
        "loop": dict(statistics.summary(), **loop),
        "budget_ms": plan.budget_ms,
        "p99_ms": p99_ms,
        "passed": p99_ms <= plan.budget_ms,
    }


def _timed(measure_ms: Callable[[], float], clock: Clock) -> Dict[str, Optional[float]]:
    histogram, end_s = Histogram(), clock.now_s() + _MAX_TIMING_S
    while histogram.count < _RUNS and clock.now_s() < end_s:
        histogram.add(measure_ms())
    return histogram.summary()


def _backend_row(
    bundle: Bundle, runtime: Runtime, precision: str, scans: Sequence[Scan], clock: Clock
) -> Dict[str, Any]:
    row: Dict[str, Any] = {"backend": runtime.name, "precision": precision, "error": None}
    try:
        with contextlib.closing(LoadedNetworks(bundle, runtime, precision, clock)) as networks:
            row.update(_measure(bundle, networks, scans, clock), version=runtime.version())
    except BackendError as error:
        row["error"] = str(error)
    return row


def _measure(
    bundle: Bundle, networks: LoadedNetworks, scans: Sequence[Scan], clock: Clock
) -> Dict[str, Any]:
    counts = describe(bundle)["networks"]
    # Every floor's GTCN has the same layers, so the costliest stands for them all.
    by_cost = sorted(counts, key=lambda name: counts[name]["flops_per_step"])
    steps = {
        name: dict(
            _timed(functools.partial(networks.step_ms, clock, name), clock),
            parameters=counts[name]["parameters"],
            flops_per_step=counts[name]["flops_per_step"],
        )
        for name in {counts[name]["kind"]: name for name in by_cost}.values()
    }
    localizer, stream = (
        Localizer(bundle, networks.backends.__getitem__),
        endless_scans(scans, STEP_S),
    )

    def scan_to_fix_ms() -> float:
        scan = next(stream)
        start_s = clock.now_s()
        localizer.update([scan], scan.time_s)
        return 1000 * (clock.now_s() - start_s)

    return {
        "load_ms": networks.load_ms,
        "first_inference_ms": networks.first_run_ms,
        "steps": steps,
        "scan_to_fix": _timed(scan_to_fix_ms, clock),
        "peak_memory_mb": memory_mb(),
    }
