"""Loads a bundle's networks on a runtime, checks them, and chooses among runtimes."""

import collections
import contextlib
import statistics
from typing import Deque, Dict, List, Optional, Sequence

import numpy as np

from edge.bundle.archive import Bundle
from edge.clock import Clock
from edge.errors import BackendError, InputError, Say
from edge.inference.backend import Backend, Runtime
from edge.inference.self_test import check_backend

AUTO = "auto"
_TIMING_RUNS = 25
_WATCHED_TICKS, _TOLERATED_MISSES = 20, 4


class LoadedNetworks:
    """Every network of a bundle on one runtime in one precision, each found to be right."""

    def __init__(self, bundle: Bundle, runtime: Runtime, precision: str, clock: Clock) -> None:
        if precision not in runtime.graphs:
            raise BackendError(f"it does not run {precision}")
        self.runtime, self.precision = runtime, precision
        self.backends: Dict[str, Backend] = {}
        self.load_ms = self.first_run_ms = 0.0
        graph_precision = runtime.graphs[precision]
        with contextlib.ExitStack() as stack:
            for name in bundle.networks:
                start_s = clock.now_s()
                backend = runtime.load(bundle.graph(name, graph_precision), precision)
                stack.callback(backend.close)
                loaded_s = clock.now_s()
                backend.run()
                self.load_ms += 1000 * (loaded_s - start_s)
                self.first_run_ms += 1000 * (clock.now_s() - loaded_s)
                check_backend(backend, bundle, name, graph_precision, precision)
                self.backends[name] = backend
            self.close = stack.pop_all().close

    def step_ms(self, clock: Clock, network: str) -> float:
        start_s = clock.now_s()
        self.backends[network].run()
        return 1000 * (clock.now_s() - start_s)

    def usual_ms(self, clock: Clock) -> float:
        """For one run of each network."""
        return sum(
            statistics.median(self.step_ms(clock, name) for _ in range(_TIMING_RUNS))
            for name in self.backends
        )


class Inference:
    """The chosen runtime, and under `auto` the CPU to fall back on. A context manager."""

    def __init__(
        self, networks: LoadedNetworks, reserve: Optional[LoadedNetworks], say: Say
    ) -> None:
        self.networks, self._reserve, self._say = networks, reserve, say
        self._loaded = [networks, reserve] if reserve else [networks]
        self._misses: Deque[bool] = collections.deque(maxlen=_WATCHED_TICKS)

    def __enter__(self) -> "Inference":
        return self

    def __exit__(self, *exception: object) -> None:
        for networks in self._loaded:
            networks.close()

    def load(self, network: str) -> Backend:
        if self._reserve is None:
            return self.networks.backends[network]
        return _Guarded(self, self.networks.backends[network], self._reserve.backends[network])

    def watch(self, missed_budget: bool) -> None:
        """Called after each tick."""
        self._misses.append(missed_budget)
        if self._reserve and sum(self._misses) > _TOLERATED_MISSES:
            self.fall_back(f"missed the budget on {sum(self._misses)} recent ticks")

    def fall_back(self, cause: str) -> None:
        assert self._reserve
        self._say(f"{self.networks.runtime.name} {cause}; moving to {self._reserve.runtime.name}")
        self.networks, self._reserve = self._reserve, None


class _Guarded(Backend):
    """An accelerator behind the CPU backend's arrays, so that falling back loses no state."""

    def __init__(self, inference: Inference, accelerated: Backend, cpu: Backend) -> None:
        self._inference, self._accelerated, self._cpu = inference, accelerated, cpu
        self.inputs, self.outputs = cpu.inputs, cpu.outputs

    def run(self) -> None:
        if self._inference.networks.runtime.accelerator:
            try:
                return self._accelerate()
            except BackendError as error:
                self._inference.fall_back(f"failed ({error})")
        return self._cpu.run()

    def _accelerate(self) -> None:
        for name, values in self.inputs.items():
            self._accelerated.inputs[name][...] = values
        self._accelerated.run()
        for name, values in self.outputs.items():
            values[...] = self._accelerated.outputs[name]
            if not np.isfinite(values).all():
                raise BackendError(f"{name} is not a number")

    def close(self) -> None:
        """`LoadedNetworks` owns the backends."""


def candidates(runtimes: Sequence[Runtime], name: str) -> List[Runtime]:
    named = [runtime for runtime in runtimes if name in (AUTO, runtime.name)]
    if not named:
        names = ", ".join([AUTO] + [runtime.name for runtime in runtimes])
        raise InputError(f"no backend is named {name!r}; choose from {names}")
    return named


class PastTimes:
    """What each accelerator took for this bundle at an earlier start. This one keeps nothing."""

    def recall_ms(self, runtime: str) -> Optional[float]:
        return None

    def keep(self, runtime: str, time_ms: float) -> None:
        pass


def start_inference(
    bundle: Bundle,
    runtimes: Sequence[Runtime],
    name: str,
    precision: str,
    clock: Clock,
    say: Say,
    past: Optional[PastTimes] = None,
) -> Inference:
    """The named runtime or an error; for `auto`, the fastest of those that pass the check.

    Starting an accelerator costs memory for good, so one whose past time the CPU beats now is
    left alone.
    """
    past = past or PastTimes()
    loaded: List[LoadedNetworks] = []
    refusals = []
    for runtime in sorted(candidates(runtimes, name), key=lambda runtime: runtime.accelerator):
        past_ms = past.recall_ms(runtime.name) if runtime.accelerator and loaded else None
        if past_ms is not None and any(networks.usual_ms(clock) < past_ms for networks in loaded):
            refusals.append(f"{runtime.name}: it was slower at an earlier start ({past_ms:.3f} ms)")
            continue
        try:
            loaded.append(LoadedNetworks(bundle, runtime, precision, clock))
        except BackendError as error:
            refusals.append(f"{runtime.name}: {error}")
    if not loaded:
        raise BackendError("; ".join(refusals))
    notes = [f"not {refusal}" for refusal in refusals]
    if len(loaded) > 1:
        times_ms = {networks: networks.usual_ms(clock) for networks in loaded}
        loaded.sort(key=times_ms.__getitem__)
        for networks in loaded:
            notes.append(f"{networks.runtime.name} takes {times_ms[networks]:.3f} ms")
            if networks.runtime.accelerator:
                past.keep(networks.runtime.name, times_ms[networks])
    best = loaded[0]
    cpus = [e for e in loaded if best.runtime.accelerator and not e.runtime.accelerator]
    reserve = cpus[0] if cpus else None
    for networks in loaded[1:]:
        if networks is not reserve:
            networks.close()
    say("; ".join([f"backend: {best.runtime.name} in {precision}", *notes]))
    return Inference(best, reserve, say)
