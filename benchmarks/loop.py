"""The loop's latency and memory, without torch in the process.

python -m benchmarks.loop latency SITE       # 2 minutes at 10 Hz, beside an empty loop
python -m benchmarks.loop memory SITE        # 200,000 scans
python -m benchmarks.loop tight SITE WALK... # 10 minutes, with half a scan's cost as the budget
python -m benchmarks.loop busy SITE WALK...  # an hour beside a busy core, at the default budget
python -m benchmarks.loop costliest SITE     # one tick with the largest backlog

--seconds sets another length for tight and busy.
"""

import argparse
import itertools
import math
import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

from edge.api.site import Site
from edge.bundle.archive import load_bundle
from edge.bundle.survey_sample import read_sample
from edge.clock import Clock, MonotonicClock, VirtualClock
from edge.device_facts import memory_mb
from edge.fix import Fix
from edge.inference.onnx_backend import OnnxRuntime
from edge.inference.selection import AUTO, start_inference
from edge.loop.session import DEFAULT_BUDGET_MS, DEFAULT_RATE_HZ, Session
from edge.loop.statistics import Histogram, LoopStatistics
from edge.report_text import loop_text, timing_table
from edge.scan import FULL, Event, Motion, Reading, Scan
from edge.sources.feeds import Feed, Replay, ReplayRadio, end_to_end, replay_radios
from edge.tools.bench import endless_scans
from wifiloc.page.truth import Truth, read_truths

_RATE_HZ, _TICKS = 10, 1200
_MAX_P99_MS, _MAX_RSSI_P99_MS = 2.0, 5.0
_SCANS, _MAX_MB, _MAX_GROWTH_MB = 200_000, 150, 1
_TIGHT_S, _LEAST_BUDGET_MS = 600.0, 0.8
_TIGHT_ON_TIME, _TIGHT_USED, _TIGHT_ERROR_RATIO = 0.97, 0.9, 1.1
_BUSY_S, _BUSY_ON_TIME = 3600.0, 0.999
_WAITING_SCANS, _WAITING_POSES, _UNKNOWN_APS = 256, 1024, 100_000


def _load(site: str, clock: Clock) -> Site:
    bundle = load_bundle(site, for_device=True)
    return Site(bundle, start_inference(bundle, [OnnxRuntime()], AUTO, AUTO, clock, lambda _: None))


def _survey_scans(site: Site, rate_hz: float) -> Iterator[Scan]:
    scans = [scan for sequence in read_sample(site.bundle).sequences for scan in sequence]
    return endless_scans(scans, 1 / rate_hz)


def _open(site: str, clock: Clock) -> tuple[Session, Iterator[Fix]]:
    loaded = _load(site, clock)
    session = Session(loaded, _RATE_HZ, DEFAULT_BUDGET_MS)
    return session, session.fixes(Replay(ReplayRadio(_survey_scans(loaded, _RATE_HZ))), clock)


def _empty_loop() -> Histogram:
    clock, lateness = MonotonicClock(), Histogram()
    start_s = clock.now_s()
    for tick in range(_TICKS):
        clock.sleep_until(start_s + tick / _RATE_HZ)
        lateness.add(1000 * (clock.now_s() - start_s - tick / _RATE_HZ))
    return lateness


def latency(site: str) -> bool:
    with ProcessPoolExecutor(1) as pool:
        empty = pool.submit(_empty_loop)
        session, fixes = _open(site, MonotonicClock())
        for fix in itertools.islice(fixes, _TICKS):
            fix.to_json()
        timings = {
            "empty loop's wake-up": empty.result(),
            "tick to fix": session.statistics.tick_to_fix,
        }
    print(timing_table({name: histogram.summary() for name, histogram in timings.items()}))
    print(f"peak memory: {memory_mb('VmHWM'):.0f} MB")
    limit_ms = _MAX_P99_MS if load_bundle(site).gtcns else _MAX_RSSI_P99_MS
    return (session.statistics.tick_to_fix.percentile_ms(99) or 0) <= limit_ms


def memory(site: str) -> bool:
    _, fixes = _open(site, VirtualClock())
    sizes_mb = []
    for count, fix in enumerate(itertools.islice(fixes, _SCANS), 1):
        fix.to_json()
        if count % (_SCANS // 10) == 0:
            sizes_mb.append(memory_mb("VmRSS") or float("nan"))
    print(f"resident MB after each {_SCANS // 10:,} scans:", *(f"{mb:.1f}" for mb in sizes_mb))
    return max(sizes_mb) <= _MAX_MB and sizes_mb[-1] - sizes_mb[0] <= _MAX_GROWTH_MB


def _on_time(loop: LoopStatistics) -> float:
    """A skipped tick is a late one."""
    return (loop.ticks - loop.missed_deadlines) / (loop.ticks + loop.skipped_ticks)


def _walks(paths: list[str], seconds: float) -> Iterator[tuple[list[Event], Truth]]:
    """Whole runs, until they have lasted so long."""
    for path in paths:
        for radio, truth in zip(replay_radios(path), read_truths(path), strict=True):
            events = [event for event in radio.scans() if isinstance(event, Scan | Motion)]
            yield events, truth
            seconds -= events[-1].time_s - events[0].time_s
            if seconds <= 0:
                return


def _scan_costs_ms(site: Site, events: list[Event]) -> Iterator[float]:
    localizer = site.localizer()
    for event in events:
        start_s = time.process_time()
        localizer.update([event], event.time_s)
        if isinstance(event, Scan):
            yield 1000 * (time.process_time() - start_s)


def _errors_m(fixes: Iterator[Fix], truth: Truth) -> Iterator[float]:
    """Against where the walker is at the tick, so that a deferred scan costs what it should."""
    for fix in fixes:
        fix.to_json()
        if fix.x_m is not None and fix.y_m is not None:
            place = truth.at((fix.time_s or 0.0) + (fix.age_s or 0.0))
            if place and place.x_m is not None and place.y_m is not None:
                yield math.hypot(fix.x_m - place.x_m, fix.y_m - place.y_m)


def tight(site: str, paths: list[str], seconds: float) -> bool:
    """The control has the same walks on a virtual clock, where nothing is deferred."""
    loaded, walks = _load(site, MonotonicClock()), list(_walks(paths, seconds))
    cost_ms = statistics.median(ms for events, _ in walks for ms in _scan_costs_ms(loaded, events))
    budget_ms, means_m = max(cost_ms / 2, _LEAST_BUDGET_MS), []
    for clock in VirtualClock(), MonotonicClock():
        session, errors_m = Session(loaded, DEFAULT_RATE_HZ, budget_ms), list[float]()
        for events, truth in walks:
            errors_m += _errors_m(session.fixes(Replay(ReplayRadio(events)), clock), truth)
        means_m.append(statistics.mean(errors_m))
    loop = session.statistics
    on_time, used = _on_time(loop), 1 - loop.dropped_scans / loop.scans
    ratio = means_m[1] / means_m[0]
    print(f"{len(walks)} walks; a scan's median cost is {cost_ms:.2f} ms")
    print(loop_text(loop.summary()))
    print(f"on time: {on_time:.1%} (aim: {_TIGHT_ON_TIME:.0%})")
    print(f"scans used: {used:.1%} (aim: {_TIGHT_USED:.0%})")
    print(
        f"mean error: {means_m[1]:.2f} m, against {means_m[0]:.2f} m with nothing deferred: "
        f"x{ratio:.3f} (aim: x{_TIGHT_ERROR_RATIO})"
    )
    return on_time >= _TIGHT_ON_TIME and used >= _TIGHT_USED and ratio <= _TIGHT_ERROR_RATIO


def _spin() -> None:
    while True:
        pass


def busy(site: str, paths: list[str], seconds: float) -> bool:
    """The walks play end to end, again and again, while another process spins."""
    spinner = multiprocessing.get_context("spawn").Process(target=_spin, daemon=True)
    spinner.start()
    clock = MonotonicClock()
    session = Session(_load(site, clock), DEFAULT_RATE_HZ, DEFAULT_BUDGET_MS)
    radios = (radio for path in itertools.cycle(paths) for radio in replay_radios(path))
    end_s = clock.now_s() + seconds
    for fix in session.fixes(Replay(end_to_end(radios)), clock):
        fix.to_json()
        if clock.now_s() >= end_s:
            break
    spinner.terminate()
    print(loop_text(session.statistics.summary()))
    print(f"on time: {_on_time(session.statistics):.2%} (aim: {_BUSY_ON_TIME:.1%})")
    return _on_time(session.statistics) >= _BUSY_ON_TIME


class _Batches(Feed):
    """Gives the next batch of events at each tick."""

    def __init__(self, batches: list[list[Event]]) -> None:
        self._batches = batches

    def take(self, elapsed_s: float, clock_s: float) -> tuple[float, list[Event]]:
        events = self._batches.pop(0) if self._batches else []
        self.finished = not self._batches
        return elapsed_s, events


class _ProcessorClock(VirtualClock):
    """Work takes its processor time, and waiting takes none, so other programs do not count."""

    def now_s(self) -> float:
        return super().now_s() + time.process_time()

    def sleep_until(self, deadline_s: float) -> None:
        super().sleep_until(deadline_s - time.process_time())


def costliest(site: str) -> bool:
    """At the tenth tick, full queues wait. Each scan has every AP, and very many unknown ones."""
    clock, now_s = _ProcessorClock(), 10 / DEFAULT_RATE_HZ
    loaded = _load(site, clock)
    names = [ap.name for ap in loaded.aps] + [f"unknown-{at}" for at in range(_UNKNOWN_APS)]
    heard = [Reading(now_s, name, -50.0 - at % 40) for at, name in enumerate(names)]
    flood: list[Event] = [Scan(now_s - at / 100, FULL, heard) for at in range(_WAITING_SCANS)]
    flood += [Motion(now_s - at / 500, 0.0, 0.0, 0.0) for at in range(_WAITING_POSES)]
    usual = itertools.islice(_survey_scans(loaded, DEFAULT_RATE_HZ), 20)
    batches: list[list[Event]] = [[scan] for scan in usual]
    batches[10] = sorted(flood, key=lambda event: event.time_s)
    session = Session(loaded, DEFAULT_RATE_HZ, DEFAULT_BUDGET_MS)
    for fix in session.fixes(_Batches(batches), clock):
        fix.to_json()
    print(loop_text(session.statistics.summary()))
    return _on_time(session.statistics) == 1


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["latency", "memory", "tight", "busy", "costliest"])
    parser.add_argument("site")
    parser.add_argument("walks", nargs="*")
    parser.add_argument("--seconds", type=float)
    options = parser.parse_args()
    if options.measure in ("tight", "busy"):
        if not options.walks:
            parser.error(f"{options.measure} needs walks")
        measure, seconds = (tight, _TIGHT_S) if options.measure == "tight" else (busy, _BUSY_S)
        return measure(options.site, options.walks, options.seconds or seconds)
    alone = {"latency": latency, "memory": memory, "costliest": costliest}
    return alone[options.measure](options.site)


if __name__ == "__main__":
    raise SystemExit(not main())
