"""Records realistic network inputs, and stores some with their outputs for backends' self-test."""

import numpy as np

from calibration.evaluation.scores import follow
from edge.bundle.archive import FP32, Bundle
from edge.bundle.arrays import array_files
from edge.bundle.survey_sample import read_sample
from edge.estimator.localizer import Localizer
from edge.inference.onnx_backend import OnnxBackend
from edge.inference.self_test import input_array, output_array, run_known_inputs
from edge.scan import Scan
from export.survey_sample import without_ranges

_CASES = 8
# The allowed error, as a share of the output's norm. INT8's is wide because runtimes round ties
# differently, and a difference of one level in an early layer grows.
TOLERANCES = {"fp32": 0.001, "fp16": 0.03, "int8": 0.25}
_SCANS_PER_INPUT = 4
_KEPT_AP_SHARE = 0.7  # in the sequences that simulate lost APs

Tensors = dict[str, np.ndarray]


class _InputRecorder(OnnxBackend):
    """Keeps a copy of every nth input, and doubles n whenever it holds twice `count`."""

    def __init__(self, graph: bytes, count: int) -> None:
        super().__init__(graph)
        self.recorded: list[Tensors] = []
        self._count, self._runs, self._stride = count, 0, 1

    def run(self) -> None:
        if self._runs % self._stride == 0:
            self.recorded.append({name: values.copy() for name, values in self.inputs.items()})
            if len(self.recorded) == 2 * self._count:
                self.recorded, self._stride = self.recorded[::2], 2 * self._stride
        self._runs += 1
        super().run()


def recorded_inputs(bundle: Bundle, count: int) -> dict[str, list[Tensors]]:
    """Returns about `count` inputs of each network, with their state.

    They come from replaying the survey's sample: as it is, without ranges, and with some APs lost.
    """
    sample = read_sample(bundle).thinned(_SCANS_PER_INPUT * count * len(bundle.networks))
    recorders = {name: _InputRecorder(bundle.graph(name, FP32), count) for name in bundle.networks}
    rng = np.random.default_rng(0)
    with_losses = [_lose_aps(bundle, scans, rng) for scans in sample.sequences[::2]]
    for sequences in sample.sequences, without_ranges(sample).sequences, with_losses:
        follow(Localizer(bundle, recorders.__getitem__), sequences)
    # After a very short training, the sample may never reach a network, which still needs a case.
    return {name: recorder.recorded or [recorder.inputs] for name, recorder in recorders.items()}


def _lose_aps(bundle: Bundle, scans: list[Scan], rng: np.random.Generator) -> list[Scan]:
    kept = {ap.name for ap in bundle.aps if rng.random() < _KEPT_AP_SHARE}
    return [scan._replace(readings=[r for r in scan.readings if r.bssid in kept]) for scan in scans]


def with_known_inputs(bundle: Bundle) -> Bundle:
    arrays = {}
    for network, recorded in recorded_inputs(bundle, 4 * _CASES).items():
        cases = [recorded[index] for index in np.linspace(0, len(recorded) - 1, _CASES).astype(int)]
        for tensor in cases[0]:
            arrays[input_array(network, tensor)] = np.stack([case[tensor] for case in cases])
    return Bundle(bundle.manifest | {"tolerances": TOLERANCES}, bundle.files | array_files(arrays))


def with_known_outputs(bundle: Bundle, precision: str) -> Bundle:
    arrays = {}
    for network in bundle.networks:
        backend = OnnxBackend(bundle.graph(network, precision))
        for tensor, outputs in run_known_inputs(backend, bundle, network).items():
            arrays[output_array(network, precision, tensor)] = outputs
    return Bundle(bundle.manifest, bundle.files | array_files(arrays))
