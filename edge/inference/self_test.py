"""Checks a backend against the known inputs and outputs that a bundle holds.

Accelerators do return wrong numbers on some devices, and nothing else would notice.
"""

from typing import Dict

import numpy as np

from edge.bundle.archive import Bundle
from edge.errors import BackendError
from edge.inference.backend import Backend


def input_array(network: str, tensor: str) -> str:
    return f"{network}/known/{tensor}"


def output_array(network: str, graph_precision: str, tensor: str) -> str:
    return f"{network}/known/{graph_precision}/{tensor}"


def run_known_inputs(backend: Backend, bundle: Bundle, network: str) -> Dict[str, np.ndarray]:
    """Runs each known case. Returns the outputs by tensor name, as [case, ...]."""
    inputs = [bundle.array(input_array(network, name)) for name in backend.inputs]
    results = []
    for case in zip(*inputs):
        for array, values in zip(backend.inputs.values(), case):
            array[...] = values
        backend.run()
        results.append({name: values.copy() for name, values in backend.outputs.items()})
    return {name: np.stack([result[name] for result in results]) for name in backend.outputs}


def worst_error(backend: Backend, bundle: Bundle, network: str, graph_precision: str) -> float:
    """Returns the largest relative error, by norm, over all cases and outputs."""
    errors = []
    for name, outputs in run_known_inputs(backend, bundle, network).items():
        answers = bundle.array(output_array(network, graph_precision, name))
        # An answer near zero would inflate the ratio, so the RMS over the cases is a lower bound.
        rms_norm = np.linalg.norm(answers) / len(answers) ** 0.5
        for output, answer in zip(outputs, answers):
            norm = max(np.linalg.norm(answer), rms_norm, 1e-6)
            errors.append(np.linalg.norm(output - answer) / norm)
    return float(np.max(errors))


def check_backend(
    backend: Backend, bundle: Bundle, network: str, graph_precision: str, precision: str
) -> None:
    error = worst_error(backend, bundle, network, graph_precision)
    tolerance = bundle.manifest["tolerances"][precision]
    if not error <= tolerance:
        raise BackendError(
            f"wrong numbers from {network} in {precision}: off by {error:.2%}, "
            f"where {tolerance:.2%} is allowed"
        )
