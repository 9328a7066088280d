"""Runs an FP16 graph in true half arithmetic, as a Nano's GPU may.

ONNX Runtime's CPU provider computes most of such a graph in FP32, which hides overflow.
"""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from edge.inference.backend import Backend
from export.graphs.builder import tensor_shapes


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # numpy's own products add up in float32; a running sum rounds after every term.
    return np.cumsum(a[:, :, None] * b, axis=1, dtype=a.dtype)[:, -1]


class MatMul(OpRun):
    """Replaces the reference operator of the same name."""

    def _run(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray]:
        return (_product(a, b),)


class Gemm(OpRun):
    """Replaces the reference operator of the same name."""

    def _run(
        self, a: np.ndarray, b: np.ndarray, c: np.ndarray | None = None, **attributes: float
    ) -> tuple[np.ndarray]:
        product = _product(a, b.T if attributes["transB"] else b)
        return (product if c is None else product + c,)


class HalfBackend(Backend):
    """ONNX's reference evaluator, with matrix products that round after each term."""

    def __init__(self, graph: bytes) -> None:
        model = onnx.load_from_string(graph)
        shapes = tensor_shapes(model)
        self.inputs, self.outputs = (
            {tensor.name: np.zeros(shapes[tensor.name], np.float32) for tensor in tensors}
            for tensors in (model.graph.input, model.graph.output)
        )
        self._evaluator = ReferenceEvaluator(model, new_ops=[Gemm, MatMul])

    def run(self) -> None:
        with np.errstate(all="ignore"):
            results = self._evaluator.run(list(self.outputs), self.inputs)
        for output, result in zip(self.outputs.values(), results, strict=True):
            output[...] = result

    def close(self) -> None:
        """Does nothing, since it holds only Python objects."""
