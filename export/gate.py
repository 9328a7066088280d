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
from export.self_test import recorded_inputs, with_known_outputs
from export.survey_sample import without_ranges
from export.targets import TARGETS, Target, violations

MAX_RMSE_RISE = {"fp16": 0.01, "int8": 0.05}
MAX_FLOOR_LOSS = 0.005
_CALIBRATION_INPUTS = 1000
_HALF_ARITHMETIC_SCANS = 600  # emulating half arithmetic is slow


@dataclass(frozen=True)
class PrecisionComparison:
    """The scores of the FP32 graphs, and of their FP16 or INT8 variant, on the same scans."""

    name: str
    scans: int
    fp32: Score
    variant: Score

    def failure(self, precision: str) -> str | None:
        """Says how the variant loses too much accuracy, if it does."""
        before_m, after_m, limit = self.fp32.rmse_m, self.variant.rmse_m, MAX_RMSE_RISE[precision]
        if before_m is not None and (after_m is None or after_m > before_m * (1 + limit)):
            rise = np.inf if after_m is None else after_m / before_m - 1
            return f"{self.name}, RMSE is {rise:.1%} above FP32's, where {limit:.0%} is allowed"
        loss = self.fp32.floor_accuracy - self.variant.floor_accuracy
        if loss > MAX_FLOOR_LOSS:
            return f"{self.name}, floor accuracy is {100 * loss:.1f} points below FP32's"
        return None


def add_variant(bundle: Bundle, target: Target) -> Bundle:
    """Adds graphs in the target's precision, if they obey its rules. Accuracy is not tested."""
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
    """Scores a precision against FP32, on the bundle's sample of the survey."""
    surveyed = read_sample(bundle)
    samples = {"with all readings": surveyed}
    if bundle.heterognn and bundle.heterognn.positions and any(ap.ranging for ap in bundle.aps):
        samples["without ranges"] = without_ranges(surveyed)

    def compare(name: str, sample: Sample, load: Callable[[bytes], Backend]) -> PrecisionComparison:
        fp32 = score_networks(bundle, lambda one: OnnxBackend(bundle.graph(one, FP32)), sample)
        variant = score_networks(bundle, lambda one: load(bundle.graph(one, precision)), sample)
        return PrecisionComparison(name, len(sample.floor), fp32, variant)

    try:
        trials = [compare(name, sample, OnnxBackend) for name, sample in samples.items()]
        if precision == "fp16":
            for network in bundle.networks:
                half = HalfBackend(bundle.graph(network, precision))
                check_backend(half, bundle, network, FP32, precision)
            for name, sample in samples.items():
                few = sample.thinned(_HALF_ARITHMETIC_SCANS)
                trials.append(compare(f"{name}, half arithmetic", few, HalfBackend))
    except BackendError as error:
        raise InputError(f"{precision} is refused: {error}") from None
    return trials


def export_bundle(
    bundle: Bundle,
    target_name: str,
    report: Callable[[Bundle, str, list[PrecisionComparison]], None],
) -> Bundle:
    """Adds the target's graphs, or raises InputError. `report` gets the scores in both cases."""
    precision = TARGETS[target_name].precision
    _check_size(bundle, precision)
    bundle = add_variant(bundle, TARGETS[target_name])
    trials = run_trials(bundle, precision)
    report(bundle, precision, trials)
    failures = [failure for trial in trials if (failure := trial.failure(precision))]
    if failures:
        causes = "; ".join(failures)
        raise InputError(f"{precision} is refused: {causes}. The bundle still runs in FP32")
    return bundle


def _check_size(bundle: Bundle, precision: str) -> None:
    """Refuses an oversized bundle early, from a lower bound on the new graphs' sizes."""
    sizes = {name: len(data) for name, data in bundle.files.items()}
    for name in bundle.networks:
        fp32_bytes = sizes[graph_file(name, FP32)]
        sizes[graph_file(name, precision)] = fp32_bytes // (4 if precision == "int8" else 2)
    check_will_open(sizes)
