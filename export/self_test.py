"""Writes the known inputs and outputs that every backend is checked against when it starts."""

import numpy as np

from edge.bundle.archive import Bundle
from edge.bundle.arrays import array_files
from edge.inference.onnx_backend import OnnxBackend
from edge.inference.self_test import input_array, output_array
from export.survey_sample import recorded_inputs

_CASES = 8
# As a share of the output's norm. INT8's is wide because runtimes round ties differently, and one
# level's difference in an early layer grows.
TOLERANCES = {"fp32": 0.001, "fp16": 0.03, "int8": 0.25}


def with_known_inputs(bundle: Bundle) -> Bundle:
    arrays = {}
    for network, fed in recorded_inputs(bundle, 4 * _CASES).items():
        cases = [fed[at] for at in np.linspace(0, len(fed) - 1, _CASES).astype(int)]
        for tensor in cases[0]:
            arrays[input_array(network, tensor)] = np.stack([case[tensor] for case in cases])
    return Bundle(bundle.manifest | {"tolerances": TOLERANCES}, bundle.files | array_files(arrays))


def with_known_outputs(bundle: Bundle, precision: str) -> Bundle:
    arrays: dict[str, np.ndarray] = {}
    for network in bundle.networks:
        backend = OnnxBackend(bundle.graph(network, precision))
        inputs = {name: bundle.array(input_array(network, name)) for name in backend.inputs}
        outputs: dict[str, list[np.ndarray]] = {name: [] for name in backend.outputs}
        for case in range(_CASES):
            for name, values in inputs.items():
                backend.inputs[name][...] = values[case]
            backend.run()
            for name, values in backend.outputs.items():
                outputs[name].append(values.copy())
        arrays |= {output_array(network, precision, n): np.stack(v) for n, v in outputs.items()}
    return Bundle(bundle.manifest, bundle.files | array_files(arrays))
