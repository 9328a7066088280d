"""Measures where the loop's time goes: each stage's percentiles and share, and a full trace."""

import collections
import json
import os
from typing import IO, Any, DefaultDict, Dict, List, NamedTuple, Optional

from edge.clock import Clock
from edge.inference.backend import Backend
from edge.loop.statistics import (
    CLEANUP,
    FIX,
    INTAKE,
    MOTION,
    OUTPUT,
    SCAN,
    WAKE_UP,
    Histogram,
    Span,
    Tick,
)

NETWORKS = "networks"
FILTER = "filter"  # all of a scan's work outside the networks
STAGES = (WAKE_UP, INTAKE, MOTION, NETWORKS, FILTER, FIX, OUTPUT, CLEANUP)

_TRACE_START = b'{"displayTimeUnit": "ms", "otherData": {"program": "wifiloc bench"'
_MAX_TRACED_SPANS = 500_000
_TICK_TRACK, _WORK_TRACK = 1, 2
_TRACKS = {_TICK_TRACK: "scheduled tick to fix", _WORK_TRACK: "work"}


def is_trace(path: str) -> bool:
    """Whether a `Trace` wrote this file, in which case a new trace may overwrite it."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as stream:
        return stream.read(len(_TRACE_START)) == _TRACE_START


class _TraceEvent(NamedTuple):
    """A span, with its row in the trace viewer and the details to show for it."""

    track: int
    span: Span
    details: Optional[Dict[str, Any]] = None


class Trace:
    """Records spans in the Trace Event Format, for Perfetto. A long run keeps only its start."""

    def __init__(self) -> None:
        self._events: List[_TraceEvent] = []
        self.is_cut = False

    def add(self, tick: Tick, network_runs: List[Span]) -> None:
        self.is_cut = len(self._events) >= _MAX_TRACED_SPANS
        if self.is_cut:
            return
        # A tick's work may overlap the next tick's wait, so the two are on separate tracks.
        wake_up, *work = tick.spans
        whole = Span("tick", wake_up.start_s, next(one.end_s for one in work if one.stage == FIX))
        notes = {"status": tick.fix.status, "late": tick.late, "dropped_scans": tick.dropped_scans}
        self._events += [_TraceEvent(_TICK_TRACK, whole, notes), _TraceEvent(_TICK_TRACK, wake_up)]
        self._events += [_TraceEvent(_WORK_TRACK, span) for span in work + network_runs]

    def write(self, stream: IO[bytes]) -> None:
        stream.write(_TRACE_START + b'}, "traceEvents": [\n')
        names = (
            {"name": "thread_name", "ph": "M", "pid": 1, "tid": track, "args": {"name": name}}
            for track, name in _TRACKS.items()
        )
        stream.write(",\n".join(map(json.dumps, names)).encode())
        zero_s = self._events[0].span.start_s if self._events else 0.0
        for track, span, details in self._events:
            # Both ends are rounded, not the duration, so that neighbours cannot overlap.
            start_us = round(1e6 * (span.start_s - zero_s))
            end_us = round(1e6 * (span.end_s - zero_s))
            event = {"name": span.stage, "ph": "X", "pid": 1, "tid": track, "ts": start_us}
            event.update(dur=max(end_us - start_us, 0), args=details or {})
            stream.write(b",\n" + json.dumps(event).encode())
        stream.write(b"\n]}\n")


class _TimedBackend(Backend):
    """Appends a span to `runs` for each run of a backend."""

    def __init__(self, backend: Backend, clock: Clock, runs: List[Span]) -> None:
        self._backend, self._clock, self._runs = backend, clock, runs
        self.inputs, self.outputs = backend.inputs, backend.outputs

    def run(self) -> None:
        start_s = self._clock.now_s()
        self._backend.run()
        self._runs.append(Span(NETWORKS, start_s, self._clock.now_s()))

    def close(self) -> None:
        """Does nothing, since the LoadedNetworks owns the backend."""


class Stages:
    """Times each stage. A sample is one tick's total in the stage, before and after the fix."""

    def __init__(self, clock: Clock, trace: Optional[Trace]) -> None:
        self._clock, self._trace = clock, trace
        self._runs: List[Span] = []  # of the networks, since the last tick
        self._times = {stage: Histogram() for stage in STAGES}
        self._totals_ms = dict.fromkeys(STAGES, 0.0)

    def timed(self, backend: Backend) -> Backend:
        return _TimedBackend(backend, self._clock, self._runs)

    def watch(self, tick: Tick) -> None:
        wake_up, *_ = tick.spans
        runs = [run for run in self._runs if run.start_s >= wake_up.end_s]  # not those of set-up
        self._runs.clear()
        times_ms: DefaultDict[str, float] = collections.defaultdict(float)
        for span in tick.spans + runs:
            times_ms[span.stage] += max(span.duration_ms, 0.0)
        if SCAN in times_ms:
            times_ms[FILTER] = max(times_ms[SCAN] - times_ms.get(NETWORKS, 0.0), 0.0)
        for stage in times_ms.keys() & STAGES:
            self._times[stage].add(times_ms[stage])
            self._totals_ms[stage] += times_ms[stage]
        if self._trace:
            self._trace.add(tick, runs)

    def summary(self) -> Dict[str, Dict[str, Any]]:
        total_ms = sum(self._totals_ms.values()) or 1.0
        return {
            stage: dict(times.summary(), share=self._totals_ms[stage] / total_ms)
            for stage, times in self._times.items()
        }

    def bottleneck(self) -> str:
        return max(STAGES, key=self._totals_ms.__getitem__)
