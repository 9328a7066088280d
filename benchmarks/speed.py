"""The streaming path against whole-window inference of the same model, on one thread.

python -m benchmarks.speed
"""

import collections
import contextlib
import io
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from benchmarks.office import simulated_survey
from calibration.gtcn.network import RECEPTIVE_STEPS, Gtcn
from calibration.simulated_office import DemoSite, write_labelled_log
from calibration.survey.ap_file import ApFile
from calibration.train import Recipe
from edge.bundle.archive import FP32, Bundle, save_bundle
from edge.estimator.localizer import Localizer
from edge.inference.onnx_backend import OnnxBackend
from edge.scan import Scan
from export.pipeline import train_site
from wifiloc.cli import main as wifiloc

_ROUNDS, _SCANS, _WINDOWS = 15, 3000, 300
_EAGER, _WINDOW, _STEP = "eager PyTorch, window", "ONNX Runtime, window", "ONNX Runtime, step"
_FIX, _REPLAY = "Localizer, scan to fix", "locate, file to JSON"
_AIMS = ((_EAGER, _FIX, 2.0), (_EAGER, _REPLAY, 2.0), (_WINDOW, _STEP, 3.5))

Timer = Callable[[], float]  # gives the mean seconds of one call


def _repeated(call: Callable[[], object], calls: int) -> Timer:
    def timer() -> float:
        start_s = time.perf_counter()
        for _ in range(calls):
            call()
        return (time.perf_counter() - start_s) / calls

    return timer


def _window_timers(network: Gtcn) -> dict[str, Timer]:
    # The baseline gets its weight normalisation folded too, as any deployment would have it.
    for module in network.modules():
        if torch.nn.utils.parametrize.is_parametrized(module):
            torch.nn.utils.parametrize.remove_parametrizations(module, "weight")
    window = torch.rand(1, RECEPTIVE_STEPS, len(network.coordinates), network.embed.in_features)
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (window,), graph, dynamo=False, opset_version=13)  # type: ignore[arg-type]
    return {
        _EAGER: torch.inference_mode()(_repeated(lambda: network(window), _WINDOWS)),
        _WINDOW: _repeated(OnnxBackend(graph.getvalue()).run, _WINDOWS),
    }


def _fix_timer(bundle: Bundle, scans: Sequence[Scan]) -> Timer:
    localizer = Localizer(bundle, lambda name: OnnxBackend(bundle.graph(name, FP32)))

    def timer() -> float:
        localizer.start_over()
        start_s = time.perf_counter()
        for scan in scans:
            localizer.update([scan], scan.time_s)
        return (time.perf_counter() - start_s) / len(scans)

    return timer


def _locate_s(site: Path, log: Path) -> float:
    with (
        open(os.devnull, "w") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
    ):
        start_s = time.perf_counter()
        status = wifiloc(["locate", str(site), "--replay", str(log), "--fast"])
        elapsed_s = time.perf_counter() - start_s
    if status:
        raise SystemExit(f"locate exited with {status}")
    return elapsed_s


def main() -> int:
    site = DemoSite()
    trained = train_site(
        simulated_survey(site.survey()), ApFile(), Recipe(updates=300), lambda _: None
    )
    times_s = (0.2 * np.arange(_SCANS)).tolist()
    walk = [site.scan(t, np.array([12 + 9 * np.sin(t / 9), 6]), 1) for t in times_s]
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        path, log, short_log = (Path(folder, name) for name in ("site", "log.csv", "short.csv"))
        save_bundle(trained.bundle, str(path))
        write_labelled_log(log, walk)
        write_labelled_log(short_log, walk[:1])
        timers = _window_timers(trained.model.gtcns[0].network) | {
            _STEP: _repeated(OnnxBackend(trained.bundle.graph("gtcn-0", FP32)).run, _SCANS),
            _FIX: _fix_timer(trained.bundle, [item.scan for item in walk]),
            # A log of one scan shows what starting costs.
            _REPLAY: lambda: (_locate_s(path, log) - _locate_s(path, short_log)) / (_SCANS - 1),
        }
        # In alternating rounds, so that a change in the machine's load hits all alike.
        samples_s = collections.defaultdict(list)
        for _ in range(_ROUNDS):
            for name, timer in timers.items():
                samples_s[name].append(timer())

    times_us = {name: 1e6 * statistics.median(own) for name, own in samples_s.items()}
    for name, time_us in times_us.items():
        print(f"{name:24} {time_us:7.1f} us")
    ratios = [times_us[slow] / times_us[fast] for slow, fast, _ in _AIMS]
    for ratio, (slow, fast, aim) in zip(ratios, _AIMS, strict=True):
        print(f"{fast}: {ratio:.1f}x as fast as {slow} (aim: {aim})")
    return int(any(ratio < aim for ratio, (*_, aim) in zip(ratios, _AIMS, strict=True)))


if __name__ == "__main__":
    raise SystemExit(main())
