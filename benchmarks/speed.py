"""The streaming path against whole-window inference of the same model, on one thread.

python -m benchmarks.speed
"""

import io
import statistics
import time
import warnings
from collections.abc import Callable

import numpy as np
import torch

from calibration.gtcn.network import RECEPTIVE_STEPS
from calibration.simulated_office import DemoSite, simulated_survey
from calibration.survey.ap_file import ApFile
from calibration.train import Recipe
from edge.estimator.localizer import Localizer
from edge.inference.onnx_backend import OnnxBackend
from export.pipeline import train_site

_ROUNDS, _CALLS = 60, 50
_MIN_OVER_EAGER, _MIN_OVER_WINDOW = 8.0, 3.5


def median_times_us(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """In alternating rounds, so that a change in the machine's load hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            for _ in range(_CALLS):
                start_s = time.perf_counter()
                call()
                samples[name].append(time.perf_counter() - start_s)
    print(f"scan to fix, mean {1e6 * statistics.mean(samples['Localizer, scan to fix']):14.1f} us")
    return {name: 1e6 * statistics.median(times_s) for name, times_s in samples.items()}


def main() -> int:
    site = DemoSite()
    trained = train_site(
        simulated_survey(site.survey()), ApFile(), Recipe(updates=300), lambda _: None
    )
    bundle, network = trained.bundle, trained.model.gtcns[0].network
    # The baseline gets its weight normalisation folded too, as any deployment would have it.
    for module in network.modules():
        if torch.nn.utils.parametrize.is_parametrized(module):
            torch.nn.utils.parametrize.remove_parametrizations(module, "weight")
    window = torch.rand(1, RECEPTIVE_STEPS, len(network.coordinates), network.embed.in_features)
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (window,), graph, dynamo=False, opset_version=13)  # type: ignore[arg-type]

    localizer = Localizer(bundle, lambda name: OnnxBackend(bundle.graph(name, "fp32")))
    times_s = 0.2 * np.arange(_ROUNDS * _CALLS)
    scans = iter(
        [site.scan(t, np.array([12 + 9 * np.sin(t / 9), 6]), 1).scan for t in times_s.tolist()]
    )

    def scan_to_fix() -> None:
        scan = next(scans)
        localizer.update([scan], scan.time_s)

    torch.set_num_threads(1)
    with torch.inference_mode():
        times_us = median_times_us(
            {
                "eager PyTorch, window": lambda: network(window),
                "ONNX Runtime, window": OnnxBackend(graph.getvalue()).run,
                "ONNX Runtime, step": OnnxBackend(bundle.graph("gtcn-0", "fp32")).run,
                "Localizer, scan to fix": scan_to_fix,
            }
        )
    for name, time_us in times_us.items():
        print(f"{name:24} {time_us:7.1f} us")
    eager_us, window_us, step_us, fix_us = times_us.values()
    print(f"scan to fix is {eager_us / fix_us:.1f}x faster than eager (floor: {_MIN_OVER_EAGER})")
    print(
        f"the step is {window_us / step_us:.1f}x faster than the window (floor: {_MIN_OVER_WINDOW})"
    )
    return int(eager_us / fix_us < _MIN_OVER_EAGER or window_us / step_us < _MIN_OVER_WINDOW)


if __name__ == "__main__":
    raise SystemExit(main())
