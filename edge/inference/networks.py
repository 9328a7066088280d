"""Holds a bundle's loaded networks, and moves them to the CPU if an accelerator fails."""

import collections
import contextlib
import threading
from typing import Deque, Dict, Iterable, Optional

import numpy as np

from edge.bundle.archive import Bundle
from edge.clock import Clock
from edge.errors import BackendError, InputError, Say
from edge.inference.backend import Backend, Runtime
from edge.inference.self_test import check_backend

_WATCHED_TICKS, _TOLERATED_MISSES = 20, 4


class LoadedNetworks:
    """A bundle's networks on one runtime, in one precision. Each has passed the self-test."""

    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime,
        precision: str,
        clock: Clock,
        names: Optional[Iterable[str]] = None,
    ) -> None:
        """Loads the named networks, or by default all of them."""
        if precision not in runtime.graphs:
            raise BackendError(f"it does not run {precision}")
        self.runtime, self.precision = runtime, precision
        self.backends: Dict[str, Backend] = {}
        self.load_ms = self.first_run_ms = 0.0
        self._bundle, self._clock, self._opened = bundle, clock, contextlib.ExitStack()
        self.add(bundle.networks if names is None else names)

    def __str__(self) -> str:
        return f"{self.runtime.name} in {self.precision}"

    def add(self, names: Iterable[str]) -> None:
        """Loads any of these networks that is not loaded yet. If one fails, all are closed."""
        bundle, clock, precision = self._bundle, self._clock, self.precision
        graph_precision = self.runtime.graphs[precision]
        with self._opened as stack:
            for name in [name for name in names if name not in self.backends]:
                start_s = clock.now_s()
                backend = self.runtime.load(bundle.graph(name, graph_precision), precision)
                self.backends[name] = stack.enter_context(backend)
                self.load_ms += 1000 * (clock.now_s() - start_s)
                self.first_run_ms += self.time_run_ms(name)
                check_backend(backend, bundle, name, graph_precision, precision)
            self._opened = stack.pop_all()

    def time_run_ms(self, network: str) -> float:
        start_s = self._clock.now_s()
        self.backends[network].run()
        return 1000 * (self._clock.now_s() - start_s)

    def close(self) -> None:
        self._opened.close()


class Inference:
    """Shares the chosen networks among localizers, on any threads. It is a context manager.

    `fallback` holds the networks on the CPU, to move to if an accelerator fails or is too slow.
    """

    def __init__(
        self, networks: LoadedNetworks, fallback: Optional[LoadedNetworks], say: Say
    ) -> None:
        self.networks, self._fallback, self._say = networks, fallback, say
        self._open = [networks, fallback] if fallback else [networks]
        self._misses: Deque[bool] = collections.deque(maxlen=_WATCHED_TICKS)
        self._lock = threading.RLock()

    def __enter__(self) -> "Inference":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            while self._open:
                self._open.pop().close()

    def load(self, network: str) -> Backend:
        """Returns a backend with arrays of its own, for one localizer."""
        return _PrivateBackend(self, network)

    def watch(self, missed_budget: bool) -> None:
        """Call after each tick. It moves to the fallback if too many ticks miss the budget."""
        self._misses.append(missed_budget)
        if sum(self._misses) > _TOLERATED_MISSES:
            self._fall_back(f"missed the budget on {sum(self._misses)} recent ticks")

    def run(self, network: str, caller: Backend) -> None:
        """Runs a network from the caller's inputs into its outputs."""
        with self._lock:
            if not self._open:
                raise InputError("the site is closed")
            try:
                self._copy_and_run(network, caller)
            except BackendError as error:
                if not self._fallback:
                    raise
                self._fall_back(f"failed ({error})")
                self._copy_and_run(network, caller)

    def _copy_and_run(self, network: str, caller: Backend) -> None:
        backend = self.networks.backends[network]
        for name, values in caller.inputs.items():
            backend.inputs[name][...] = values
        backend.run()
        for name, values in caller.outputs.items():
            values[...] = backend.outputs[name]
            if self._fallback and not np.isfinite(values).all():
                raise BackendError(f"{name} is not a number")

    def _fall_back(self, cause: str) -> None:
        with self._lock:
            if self._fallback:
                self._say(f"{self.networks.runtime.name} {cause}; moving to {self._fallback}")
                self.networks, self._fallback = self._fallback, None


class _PrivateBackend(Backend):
    """One localizer's arrays for a shared network. A GTCN's state in them survives a fall-back."""

    def __init__(self, inference: Inference, network: str) -> None:
        self._inference, self._network = inference, network
        shared = inference.networks.backends[network]
        self.inputs = {name: np.zeros_like(values) for name, values in shared.inputs.items()}
        self.outputs = {name: np.zeros_like(values) for name, values in shared.outputs.items()}

    def run(self) -> None:
        self._inference.run(self._network, self)

    def close(self) -> None:
        """Does nothing, since the Inference owns the network."""
