"""Runs the latency check: first the real loop at its real rate, then each backend alone."""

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
)

import edge
from edge.api.site import Site
from edge.bundle.archive import PRECISIONS, Bundle, load_bundle
from edge.bundle.survey_sample import read_sample
from edge.clock import Clock
from edge.device_facts import device_facts, memory_mb
from edge.errors import BackendError, Say
from edge.estimator.localizer import Localizer
from edge.features.rolling import STEP_S
from edge.inference.backend import Runtime
from edge.inference.networks import Inference, LoadedNetworks
from edge.inference.selection import AUTO, runtimes_named, start_inference
from edge.loop.budget import Check, loop_checks
from edge.loop.session import DEFAULT_BUDGET_MS, DEFAULT_RATE_HZ, Session
from edge.loop.statistics import Histogram, Tick
from edge.report_text import OWN_SCANS
from edge.scan import Scan, retimed
from edge.sources.feeds import Feed, Replay, ReplayRadio
from edge.tools.bench_stages import Stages, Trace
from edge.tools.bench_verdict import MIN_RUN_S, MIN_TICKS, RunLength, bench_verdict
from edge.tools.counts import site_counts

_RUNS = 2000
_MAX_TIMING_S = 5.0  # a slow backend gets fewer runs, and the report shows how many
_BLOCK_BYTES = 2**20


class BenchPlan(NamedTuple):
    """The options of a latency check."""

    backend: str = AUTO
    precision: str = AUTO
    rate_hz: float = DEFAULT_RATE_HZ
    budget_ms: float = DEFAULT_BUDGET_MS
    duration_s: Optional[float] = None  # None runs until enough ticks have made fixes

    @property
    def length_text(self) -> str:
        if self.duration_s is not None:
            return f"for {self.duration_s:g} s"
        length_s = max(MIN_TICKS / self.rate_hz, MIN_RUN_S)
        return f"until {MIN_TICKS} ticks have made fixes (about {length_s:,.0f} s)"


class BundleFile(NamedTuple):
    """A loaded bundle, with the facts about its file that go into the record."""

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
    """Repeats the scans for ever, at a steady interval."""
    return (retimed(scan, n * interval_s) for n, scan in enumerate(itertools.cycle(scans)))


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
    """Returns the record. `source` names the `feed`. A live feed needs a SystemClock."""
    bundle, date = file.bundle, datetime.datetime.now(datetime.timezone.utc)
    scans = [scan for sequence in read_sample(bundle).sequences for scan in sequence]
    feed = feed or Replay(ReplayRadio(endless_scans(scans, STEP_S)))
    # The loop runs first, so that its first fix is that of a cold start.
    run = _run_loop(file, runtimes, plan, clock, say, feed, source, trace)
    say("timing each backend alone")
    rows = {
        (runtime.name, precision): _backend_row(bundle, runtime, precision, scans, clock)
        for runtime in runtimes_named(runtimes, plan.backend)
        for precision in PRECISIONS
        if runtime.graphs.get(precision) in bundle.precisions
    }
    chosen = rows[run.figures["backend"], run.figures["precision"]]
    if chosen["error"]:
        raise BackendError(f"{chosen['backend']}: {chosen['error']}")
    return {
        "date": date.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "version": edge.__version__,
        "bundle": file.name,
        "bundle_sha256": file.sha256,
        "device": device_facts(),
        "counts": site_counts(bundle),
        "backends": list(rows.values()),
        "loop": run.figures,
        "stages": run.stages.summary(),
        "bottleneck": run.stages.bottleneck(),
        "first_fix_ms": run.first_fix_ms,
        "budget_ms": plan.budget_ms,
        **bench_verdict(run.figures, run.checks, chosen["scan_to_fix"]["p99_ms"]),
    }


class _LoopRun(NamedTuple):
    """The results of running the loop."""

    figures: Dict[str, Any]  # the record's `loop`
    checks: List[Check]
    stages: Stages
    first_fix_ms: Optional[float]


def _run_loop(
    file: BundleFile,
    runtimes: Sequence[Runtime],
    plan: BenchPlan,
    clock: Clock,
    say: Say,
    feed: ContextManager[Feed],
    source: str,
    trace: Optional[Trace],
) -> _LoopRun:
    bundle = file.bundle
    stages, length = Stages(clock, trace), RunLength(plan.rate_hz, plan.duration_s)
    start_s, first_fix_ms = clock.now_s(), None

    def is_last(tick: Tick) -> bool:
        stages.watch(tick)
        return length.is_last(tick)

    with start_inference(bundle, runtimes, plan.backend, plan.precision, clock, say) as inference:
        networks = inference.networks
        networks.backends = {name: stages.timed(one) for name, one in networks.backends.items()}
        # There is no fallback, so that all figures are those of the backend that the record names.
        site = Site(bundle, Inference(networks, None, say))
        session = Session(site, plan.rate_hz, plan.budget_ms, say)
        say(f"running the loop on {source}, {plan.length_text}")
        with feed as events:  # started only now, or scans would pile up while the networks load
            for fix in session.fixes(events, clock, until=is_last):
                if first_fix_ms is None and fix.age_s is not None:
                    first_fix_ms = file.load_ms + 1000 * (clock.now_s() - start_s)
                fix.to_json()  # `locate` does this too, so it is part of a tick
    figures = dict(
        session.statistics.summary(),
        scans_with_fixes=length.scans_with_fixes,
        backend=site.backend,
        precision=site.precision,
        rate_hz=plan.rate_hz,
        source=source,
        overload=session.overload.message,
    )
    checks = loop_checks(session.statistics, session.overload.message)
    return _LoopRun(figures, checks, stages, first_fix_ms)


def _sample_times(measure_ms: Callable[[], float], clock: Clock) -> Dict[str, Optional[float]]:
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
    # All networks of one kind have the same layers, so only the costliest of each kind is timed.
    by_cost = sorted(bundle.networks, key=lambda name: bundle.networks[name]["flops_per_step"])
    costliest = {bundle.networks[name]["kind"]: name for name in by_cost}
    steps = {
        name: dict(
            _sample_times(functools.partial(networks.time_run_ms, name), clock),
            parameters=bundle.networks[name]["parameters"],
            flops_per_step=bundle.networks[name]["flops_per_step"],
        )
        for name in costliest.values()
    }
    localizer = Localizer(bundle, networks.backends.__getitem__)
    stream = endless_scans(scans, STEP_S)

    def scan_to_fix_ms() -> float:
        scan = next(stream)
        start_s = clock.now_s()
        localizer.update([scan], scan.time_s)
        return 1000 * (clock.now_s() - start_s)

    return {
        "load_ms": networks.load_ms,
        "first_inference_ms": networks.first_run_ms,
        "steps": steps,
        "scan_to_fix": _sample_times(scan_to_fix_ms, clock),
        "peak_memory_mb": memory_mb(),
    }
