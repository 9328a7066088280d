"""Adds a target's graphs to a bundle, if they obey its rules and keep the networks' accuracy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx

from edge.bundle.archive import FP32, Bundle, check_will_open, graph_file
from edge.bundle.survey_sample import Sample, read_sample
from edge.errors import BackendError, InputError
from edge.inference.backend import Backend
from edge.inference.onnx_backend import OnnxBackend
from edge.inference.self_test import check_backend
from edge.report_text import shortened
from export.half_backend import HalfBackend
from export.network_scores import Score, score_networks
from export.quantize import to_fp16, to_int8
from export.self_test import with_known_outputs
from export.survey_sample import Change, recorded_inputs, unchanged, without_ranges
from export.targets import TARGETS, Target, violations

MAX_RMSE_RISE = {"fp16": 0.01, "int8": 0.05}
MAX_FLOOR_LOSS = 0.005
_CALIBRATION_INPUTS = 1000
_HALF_ARITHMETIC_SCANS = 600  # it is emulated, and slow


@dataclass(frozen=True)
class PrecisionComparison:
    """FP32 and the variant on the same scans."""

    name: str
    scans: int
    fp32: Score
    variant: Score

    def failure(self, precision: str) -> str | None:
        before_m, after_m, limit = self.fp32.rmse_m, self.variant.rmse_m, MAX_RMSE_RISE[precision]
        if before_m is not None and (after_m is None or after_m > before_m * (1 + limit)):
            rise = np.inf if after_m is None else after_m / before_m - 1
            return f"{self.name}, RMSE is {rise:.1%} above FP32's, where {limit:.0%} is allowed"
        loss = self.fp32.floor_accuracy - self.variant.floor_accuracy
        if loss > MAX_FLOOR_LOSS:
            return f"{self.name}, floor accuracy is {100 * loss:.1f} points below FP32's"
        return None


def add_variant(bundle: Bundle, target: Target) -> Bundle:
    """Not yet gated. Refuses a graph that breaks the target's rules."""
    inputs = recorded_inputs(bundle, _CALIBRATION_INPUTS) if target.precision == "int8" else None
    files, broken = {}, []
    for name in bundle.networks:
        model = onnx.load_from_string(bundle.graph(name, FP32))
        variant = to_int8(model, inputs[name]) if inputs else to_fp16(model)
        for precision, graph in (FP32, model), (target.precision, variant):
            lines = violations(target.shown(graph), target)
            broken += [f"{name} {precision}: {line}" for line in lines]
        files[graph_file(name, target.precision)] = variant.SerializeToString()
    if broken:
        raise InputError(f"{target.runtime} would refuse: {shortened(broken, separator='; ')}")
    return with_known_outputs(Bundle(bundle.manifest, bundle.files | files), target.precision)


def run_trials(bundle: Bundle, precision: str) -> list[PrecisionComparison]:
    sample = read_sample(bundle)
    changes = {"as surveyed": unchanged}
    if bundle.heterognn and bundle.heterognn.positions and any(ap.ranging for ap in bundle.aps):
        changes["without ranges"] = without_ranges
    runs: list[tuple[str, Sample, Change, Callable[[bytes], Backend]]]
    runs = [(name, sample, change, OnnxBackend) for name, change in changes.items()]
    try:
        if precision == "fp16":
            for name in bundle.networks:
                half = HalfBackend(bundle.graph(name, precision))
                check_backend(half, bundle, name, FP32, precision)
            few = sample.thinned(_HALF_ARITHMETIC_SCANS)
            runs += [(f"{n}, half arithmetic", few, c, HalfBackend) for n, c in changes.items()]
        return [
            PrecisionComparison(
                name,
                len(scans.floor),
                _score(bundle, FP32, OnnxBackend, scans, change),
                _score(bundle, precision, backend, scans, change),
            )
            for name, scans, change, backend in runs
        ]
    except BackendError as error:
        raise InputError(f"{precision} is refused: {error}") from None


def export_bundle(
    bundle: Bundle,
    target_name: str,
    report: Callable[[Bundle, str, list[PrecisionComparison]], None],
) -> Bundle:
    """`report` gets the figures whether or not the variant passes."""
    precision = TARGETS[target_name].precision
    _check_room(bundle, precision)
    bundle = add_variant(bundle, TARGETS[target_name])
    trials = run_trials(bundle, precision)
    report(bundle, precision, trials)
    failures = [failure for trial in trials if (failure := trial.failure(precision))]
    if failures:
        raise InputError(f"{precision} is refused: {'; '.join(failures)}. FP32 runs as it is")
    return bundle


def _check_room(bundle: Bundle, precision: str) -> None:
    """Before the long work. The new graphs take at least their weights' share of FP32's size."""
    sizes = {name: len(data) for name, data in bundle.files.items()}
    for name in bundle.networks:
        fp32_bytes = sizes[graph_file(name, FP32)]
        sizes[graph_file(name, precision)] = fp32_bytes // (4 if precision == "int8" else 2)
    check_will_open(sizes)


def _score(
    bundle: Bundle,
    precision: str,
    backend: Callable[[bytes], Backend],
    sample: Sample,
    change: Change,
) -> Score:
    return score_networks(bundle, lambda n: backend(bundle.graph(n, precision)), sample, change)
