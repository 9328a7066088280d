"""Chooses the runtime and the precision that run a bundle's networks fastest."""

import statistics
from typing import Dict, List, NamedTuple, Optional, Sequence, Set

from edge.bundle.archive import FP32, PRECISIONS, Bundle
from edge.clock import Clock
from edge.errors import BackendError, InputError, Say
from edge.inference.backend import Runtime
from edge.inference.networks import Inference, LoadedNetworks

AUTO = "auto"
PRECISION_CHOICES = (AUTO, *PRECISIONS)
_TIMING_RUNS = 25
# Another precision replaces FP32 only if it takes under this share of FP32's time. Noise would
# decide a closer result, and differently at each start.
_CLEARLY_FASTER = 0.9


class PastTimes:
    """A cache of accelerators' run times from earlier starts. This base class stores nothing."""

    def recall_ms(self, runtime: Runtime, precision: str) -> Optional[float]:
        return None

    def keep(self, runtime: Runtime, precision: str, time_ms: float) -> None:
        pass


class _Option(NamedTuple):
    """One way to run the networks."""

    runtime: Runtime
    precision: str

    def penalised_ms(self, time_ms: float) -> float:
        """Scales a run time for comparison, so that FP32 wins a close result."""
        return time_ms if self.precision == FP32 else time_ms / _CLEARLY_FASTER


class _Selector:
    """Finds the fastest option that passes the self-test.

    To save start-up time and memory, it times only one network of each kind, and holds only two
    options at once: the best so far, and the next.
    """

    def __init__(self, bundle: Bundle, clock: Clock, past: PastTimes) -> None:
        self._bundle, self._clock, self._past = bundle, clock, past
        by_kind = {network["kind"]: name for name, network in bundle.networks.items()}
        self._timed_networks = list(by_kind.values())
        self._working: Set[Runtime] = set()  # runtimes that have loaded in some precision
        self._errors: Dict[_Option, str] = {}
        self._times_ms: Dict[_Option, float] = {}
        self._skipped_ms: Dict[_Option, float] = {}  # past times of options that were not loaded

    def fastest(
        self, options: Sequence[_Option], fallback: Optional[LoadedNetworks] = None
    ) -> Optional[LoadedNetworks]:
        """Loads every network on the winner. `fallback` competes too, and is never closed."""
        best = fallback
        # The last start's winner goes first, so that the options which it beat need not be loaded.
        for option in sorted(options, key=lambda one: one.penalised_ms(self._past_ms(one) or 0)):
            if option in self._errors:
                continue
            try:
                winner = self._faster_of(best, option)
            except BackendError as error:
                self._errors[option] = str(error)
                continue
            if best and best not in (winner, fallback):
                best.close()
            best = winner
        if best is None or best is fallback:
            return best
        try:
            best.add(self._bundle.networks)
        except BackendError as error:
            self._errors[_Option(best.runtime, best.precision)] = str(error)
            return self.fastest(options, fallback)
        return best

    def _past_ms(self, option: _Option) -> Optional[float]:
        return self._past.recall_ms(*option) if option.runtime.accelerator else None

    def _faster_of(self, best: Optional[LoadedNetworks], option: _Option) -> LoadedNetworks:
        """Returns `best`, or the option's networks if they are faster."""
        past_ms = self._past_ms(option)
        if best and past_ms is not None:
            (best_ms,) = self._time_ms([best])
            if best_ms < option.penalised_ms(past_ms):
                self._skipped_ms[option] = past_ms
                return best
        loaded = LoadedNetworks(self._bundle, *option, self._clock, self._timed_networks)
        self._working.add(option.runtime)
        if not best:
            return loaded
        winner = best
        try:
            best_ms, loaded_ms = self._time_ms([best, loaded])
            if loaded_ms < best_ms:
                winner = loaded
        finally:
            if winner is not loaded:
                loaded.close()
        return winner

    def _time_ms(self, compared: Sequence[LoadedNetworks]) -> List[float]:
        """Returns penalised median times. The runs alternate, so a busy moment slows all alike."""
        runs_ms: Dict[LoadedNetworks, List[float]] = {networks: [] for networks in compared}
        for _ in range(_TIMING_RUNS):
            for networks in compared:
                runs_ms[networks].append(sum(map(networks.time_run_ms, self._timed_networks)))
        penalised_ms = []
        for networks in compared:
            option = _Option(networks.runtime, networks.precision)
            self._times_ms[option] = statistics.median(runs_ms[networks])
            penalised_ms.append(option.penalised_ms(self._times_ms[option]))
        return penalised_ms

    def store_times(self) -> None:
        for option, time_ms in self._times_ms.items():
            if option.runtime.accelerator and option not in self._errors:
                self._past.keep(*option, time_ms)

    def notes(self) -> List[str]:
        """Explains the choice: which options failed, which were skipped, and each one's time."""
        notes = [f"not {error}" for error in self.errors()]
        for (runtime, precision), past_ms in self._skipped_ms.items():
            cause = f"no faster at an earlier start ({past_ms:.3f} ms)"
            notes.append(f"not {runtime.name} in {precision}: {cause}")
        for option in sorted(self._times_ms, key=self._times_ms.__getitem__):
            time_ms = self._times_ms[option]
            notes.append(f"{option.runtime.name} takes {time_ms:.3f} ms in {option.precision}")
        return notes

    def errors(self) -> List[str]:
        """Lists each error once, since a missing runtime fails alike in every precision."""
        errors = (
            f"{runtime.name} in {precision}: {error}"
            if runtime in self._working
            else f"{runtime.name}: {error}"
            for (runtime, precision), error in self._errors.items()
        )
        return list(dict.fromkeys(errors))


def runtimes_named(runtimes: Sequence[Runtime], name: str) -> List[Runtime]:
    """Returns the runtime of that name, or all of them for `auto`."""
    named = [runtime for runtime in runtimes if name in (AUTO, runtime.name)]
    if not named:
        names = ", ".join([AUTO] + [runtime.name for runtime in runtimes])
        raise InputError(f"no backend is named {name!r}; choose from {names}")
    return named


def _precisions(bundle: Bundle, runtime: Runtime, precision: str) -> List[str]:
    """`auto` tries only exported precisions, since those have passed export's accuracy test."""
    if precision != AUTO:
        return [precision]
    return [exported for exported in bundle.precisions if exported in runtime.graphs] or [FP32]


def start_inference(
    bundle: Bundle,
    runtimes: Sequence[Runtime],
    name: str,
    precision: str,
    clock: Clock,
    say: Say,
    past: Optional[PastTimes] = None,
    repeatable: bool = False,
) -> Inference:
    """Loads the networks on the named runtime and precision. `auto` is the fastest that works.

    An accelerator never gives back the memory that starting it takes, so it is skipped if its
    `past` time is already beaten. With `repeatable`, nothing is timed: `auto` is FP32, on the CPU
    if that works.
    """
    notes = []
    if repeatable and precision == AUTO:
        precision = FP32
        if len(bundle.precisions) > 1:
            notes.append("other precisions are not tried, so that every run gives the same fixes")
    options = [
        _Option(runtime, tried)
        for runtime in runtimes_named(runtimes, name)
        for tried in _precisions(bundle, runtime, precision)
    ]
    selector = _Selector(bundle, clock, past or PastTimes())
    best = cpu = selector.fastest([option for option in options if not option.runtime.accelerator])
    if not (repeatable and cpu):
        best = selector.fastest([option for option in options if option.runtime.accelerator], cpu)
    if not best:
        raise BackendError("; ".join(selector.errors()))
    selector.store_times()
    say("; ".join([f"backend: {best}", *notes, *selector.notes()]))
    return Inference(best, None if best is cpu else cpu, say)
