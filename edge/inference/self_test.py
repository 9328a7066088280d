"""Checks a backend against inputs and outputs kept in the bundle.

Accelerators do return wrong numbers on some devices, and nothing else would notice.
"""

import numpy as np

from edge.bundle.archive import Bundle
from edge.errors import BackendError
from edge.inference.backend import Backend


def input_array(network: str, tensor: str) -> str:
    return f"{network}/known/{tensor}"


def output_array(network: str, graph_precision: str, tensor: str) -> str:
    return f"{network}/known/{graph_precision}/{tensor}"


def worst_error(backend: Backend, bundle: Bundle, network: str, graph_precision: str) -> float:
    """Over all cases and outputs: the error's norm, as a share of the expected output's norm."""
    inputs = {name: bundle.array(input_array(network, name)) for name in backend.inputs}
    expected = {
        name: bundle.array(output_array(network, graph_precision, name)) for name in backend.outputs
    }
    errors = []
    for case in range(len(next(iter(inputs.values())))):
        for name, values in inputs.items():
            backend.inputs[name][...] = values[case]
        backend.run()
        for name, values in expected.items():
            # An output near zero is judged by the size of its kind.
            size = max(np.linalg.norm(values[case]), np.linalg.norm(values) / len(values) ** 0.5)
            errors.append(np.linalg.norm(backend.outputs[name] - values[case]) / max(size, 1e-6))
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
