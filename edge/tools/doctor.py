"""The checks of `wifiloc doctor` that are the same on every platform."""

from typing import Iterator, NamedTuple, Optional, Sequence

from edge.bundle.archive import FP32, Bundle
from edge.clock import Clock
from edge.device_facts import device_facts
from edge.errors import BackendError
from edge.inference.backend import Runtime
from edge.inference.networks import LoadedNetworks


class Diagnostic(NamedTuple):
    """One line of the doctor's report."""

    topic: str
    finding: str
    remedy: Optional[str] = None  # what the user can do; None if all is well


def device_checks(
    runtimes: Sequence[Runtime], bundle: Optional[Bundle], clock: Clock
) -> Iterator[Diagnostic]:
    facts = device_facts()
    yield Diagnostic("device", "{model}; {system}; Python {python}; numpy {numpy}".format(**facts))
    if facts["power_mode"]:
        remedy = None if facts["power_mode"].startswith("MAXN") else "sudo nvpmodel -m 0"
        yield Diagnostic("power mode", facts["power_mode"], remedy)
    yield from _runtime_checks(runtimes, bundle, clock)
    if bundle and not any(ap.address for ap in bundle.aps):
        remedy = "train again with an --aps file that has a bssid column"
        yield Diagnostic("bundle", "it holds no AP addresses, so it can only replay logs", remedy)


def _runtime_checks(
    runtimes: Sequence[Runtime], bundle: Optional[Bundle], clock: Clock
) -> Iterator[Diagnostic]:
    """One working runtime is enough, so a missing one is a fault only if none works."""
    working, missing = [], {}
    for runtime in runtimes:
        try:
            finding = runtime.version()
        except BackendError as error:
            missing[runtime.name] = error
            continue
        try:
            if bundle:
                LoadedNetworks(bundle, runtime, FP32, clock).close()
                finding += "; gives the bundle's known answers"
            working.append(runtime.name)
            yield Diagnostic(runtime.name, finding)
        except BackendError as error:
            remedy = "reinstall it, or leave --backend at auto, which skips it"
            yield Diagnostic(runtime.name, f"{finding}; {error}", remedy)
    state = f"not needed, since {working[0]} works" if working else "not available"
    for name, cause in missing.items():
        yield Diagnostic(name, f"{state} ({cause})")
    if not working:
        remedy = "mend one of them, or run: python3 -m pip install --upgrade onnxruntime"
        yield Diagnostic("backends", "none can run a bundle", remedy)
