"""The checks of `wifiloc doctor` that are the same on every platform."""

import contextlib
from typing import Iterator, NamedTuple, Optional, Sequence

from edge.bundle.archive import FP32, Bundle
from edge.clock import Clock
from edge.device_facts import device_facts
from edge.errors import BackendError
from edge.inference.backend import Runtime
from edge.inference.selection import LoadedNetworks


class Diagnostic(NamedTuple):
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
    usable = False
    for runtime in runtimes:
        try:
            finding = runtime.version()
        except BackendError as error:
            yield Diagnostic(runtime.name, f"not available: {error}")
            continue
        try:
            if bundle:
                with contextlib.closing(LoadedNetworks(bundle, runtime, FP32, clock)):
                    finding += "; gives the bundle's known answers"
            usable = True
            yield Diagnostic(runtime.name, finding)
        except BackendError as error:
            remedy = "reinstall it, or leave --backend at auto, which passes over it"
            yield Diagnostic(runtime.name, f"{finding}; {error}", remedy)
    if not usable:
        remedy = "mend one as said above, or: python3 -m pip install --upgrade onnxruntime"
        yield Diagnostic("backends", "none can run a bundle", remedy)
    if bundle and not any(ap.address for ap in bundle.aps):
        remedy = "train again with an --aps file that has a bssid column"
        yield Diagnostic("bundle", "it holds no AP addresses, so it can only replay logs", remedy)
