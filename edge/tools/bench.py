"""The latency check: the real loop at its real rate, then each backend by itself."""

import contextlib
import datetime
import functools
import hashlib
import itertools
import os
from typing import (
    Any,
    Callable,
    ContextManager,
    Dict,
    Iterator,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Tuple,
)

import edge
from edge.bundle.archive import PRECISIONS, Bundle, describe, load_bundle
from edge.bundle.survey_sample import read_sample
from edge.clock import Clock
from edge.device_facts import device_facts, memory_mb
from edge.errors import BackendError, Say
from edge.estimator.localizer import Localizer
from edge.features.rolling import STEP_S
from edge.inference.backend import Runtime
from edge.inference.selection import AUTO, LoadedNetworks, candidates, start_inference
from edge.loop.overload import Overload
from edge.loop.session import DEFAULT_BUDGET_MS, DEFAULT_RATE_HZ
from edge.loop.statistics import Histogram, LoopStatistics
from edge.loop.tick import Tick
from edge.loop.ticking import Loop
from edge.report_text import OWN_SCANS
from edge.scan import Scan, retimed
from edge.sources.feeds import Feed, Replay, ReplayRadio
from edge.tools.bench_stages import Stages, Trace
from edge.tools.bench_verdict import MIN_RUN_S, MIN_TICKS, FixCount, bench_verdict
from edge.tools.counts import site_counts

_RUNS = 2000
_MAX_TIMING_S = 5.0  # a slow backend gets fewer runs, and the report shows how many
_BLOCK_BYTES = 2**20


class BenchPlan(NamedTuple):
    backend: str = AUTO
    precision: str = AUTO
    rate_hz: float = DEFAULT_RATE_HZ
    budget_ms: float = DEFAULT_BUDGET_MS
    duration_s: Optional[float] = None  # without one, until enough ticks have made fixes

    @property
    def length_text(self) -> str:
        if self.duration_s is not None:
            return f"for {self.duration_s:g} s"
        length_s = max(MIN_TICKS / self.rate_hz, MIN_RUN_S)
        return f"until {MIN_TICKS} ticks have made fixes (about {length_s:,.0f} s)"


class BundleFile(NamedTuple):
    """A bundle, with what the record says of its file."""

    bundle: Bundle
    name: str
    sha256: str
    load_ms: float


def open_bundle(path: str, clock: Clock) -> BundleFile:
    start_s = clock.now_s()
    bundle = load_bundle(path, for_device=True)
    load_ms, digest = 1000 * (clock.now_s() - start_s), hashlib.sha256()
    with open(path, "rb") as stream:
        for block in iter(functools.partial(stream.read, _BLOCK_BYTES), b""):
            digest.update(block)
    return BundleFile(bundle, os.path.basename(path), digest.hexdigest(), load_ms)


def endless_scans(scans: Sequence[Scan], interval_s: float) -> Iterator[Scan]:
    return (retimed(scan, at * interval_s) for at, scan in enumerate(itertools.cycle(scans)))


def run_bench(
    file: BundleFile,
    runtimes: Sequence[Runtime],
    plan: BenchPlan,
    clock: Clock,
    say: Say,
    feed: Optional[ContextManager[Feed]] = None,
    source: str = OWN_SCANS,
    trace: Optional[Trace] = None,
) -> Dict[str, Any]:
    """The record. The loop runs on `feed`, which `source` names. A live one needs a SystemClock."""
    bundle, date = file.bundle, datetime.datetime.now(datetime.timezone.utc)
    feed = feed or Replay(ReplayRadio(endless_scans(_survey_scans(bundle), STEP_S)))
    # The loop goes first, so that its first fix is that of a cold start.
    loop, stages, first_fix_ms = _run_loop(bundle, runtimes, plan, clock, say, feed, source, trace)
    say("timing each backend by itself")
    scans = _survey_scans(bundle)
    rows = [
        _backend_row(bundle, runtime, precision, scans, clock)
        for runtime in candidates(runtimes, plan.backend)
        for precision in PRECISIONS
        if runtime.graphs.get(precision) in bundle.precisions
    ]
    alone = next(row for row in rows if all(row[k] == loop[k] for k in ("backend", "precision")))
    if alone["error"]:
        raise BackendError(f"{loop['backend']}: {alone['error']}")
    return {
        "date": date.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "version": edge.__version__,
        "bundle": file.name,
        "bundle_sha256": file.sha256,
        "device": device_facts(),
        "counts": site_counts(bundle),
        "backends": rows,
        "loop": loop,
        "stages": stages.summary(),
        "bottleneck": stages.bottleneck(),
        "first_fix_ms": None if first_fix_ms is None else file.load_ms + first_fix_ms,
        "budget_ms": plan.budget_ms,
        **bench_verdict(loop, alone["scan_to_fix"]["p99_ms"]),
    }


def _survey_scans(bundle: Bundle) -> List[Scan]:
    return [scan for sequence in read_sample(bundle).sequences for scan in sequence]


def _run_loop(
    bundle: Bundle,
    runtimes: Sequence[Runtime],
    plan: BenchPlan,
    clock: Clock,
    say: Say,
    feed: ContextManager[Feed],
    source: str,
    trace: Optional[Trace],
) -> Tuple[Dict[str, Any], Stages, Optional[float]]:
    """The loop's figures, its stages, and the milliseconds from here to the first fix."""
    statistics, stages = LoopStatistics(plan.budget_ms), Stages(clock, trace)
    overload, count = Overload(plan.rate_hz, plan.budget_ms, say), FixCount(plan.rate_hz)
    start_s, first_fix_ms = clock.now_s(), None

    def watch(tick: Tick) -> None:
        for watcher in stages, overload, count:
            watcher.watch(tick)
        if count.is_over(plan.duration_s):
            loop.stop()

    with start_inference(bundle, runtimes, plan.backend, plan.precision, clock, say) as inference:
        networks = inference.networks
        # No fall-back here: the figures must be those of the backend that they are printed under.
        localizer = Localizer(bundle, lambda name: stages.timed(networks.backends[name]))
        say(f"running the loop on {source}, {plan.length_text}")
        with feed as events:  # only now, or scans would pile up while the networks load
            loop = Loop(localizer, events, clock, plan.rate_hz, statistics)
            for fix in loop.fixes(watch=watch):
                if first_fix_ms is None and fix.age_s is not None:
                    first_fix_ms = 1000 * (clock.now_s() - start_s)
                fix.to_json()  # as `locate` does
    figures = dict(
        statistics.summary(),
        **count.summary(),
        backend=networks.runtime.name,
        precision=networks.precision,
        rate_hz=plan.rate_hz,
        source=source,
        overload=overload.message,
    )
    return figures, stages, first_fix_ms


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
