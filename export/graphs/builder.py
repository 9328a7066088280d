"""Writes ONNX graphs node by node, so that they hold only what every target takes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

# These are the newest that TensorRT 8.2 reads.
IR_VERSION = 7
OPSET = 13

Operand = str | Tensor | np.ndarray | float
Shapes = Mapping[str, Sequence[int]]


class GraphBuilder:
    """Collects nodes and constants, and names each after its operator and a serial number."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._counts: Counter[str] = Counter()

    def add(self, operator: str, *operands: Operand, out: str = "", **attributes: Any) -> str:
        """Operands are tensor names or constants. Returns the result's name."""
        self._counts[operator] += 1
        name = f"{operator.lower()}_{self._counts[operator]}"
        inputs = [self._tensor(operand, f"{name}_in{at}") for at, operand in enumerate(operands)]
        self._nodes.append(helper.make_node(operator, inputs, [out or name], name, **attributes))
        return out or name

    def dense(self, x: str, weight: Tensor, bias: Tensor, out: str = "") -> str:
        """`weight` is [out, in], as in torch."""
        return self.add("Gemm", x, weight.T, bias, out=out)

    def split(self, x: str, parts: int) -> list[str]:
        """Splits a tensor into equal parts along its second axis."""
        name = self.add("Split", x, axis=1)
        self._nodes[-1].output[:] = [f"{name}_{part}" for part in range(parts)]
        return list(self._nodes[-1].output)

    def _tensor(self, operand: Operand, name: str) -> str:
        if isinstance(operand, str):
            return operand
        array = operand.detach().numpy() if isinstance(operand, Tensor) else np.atleast_1d(operand)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def finish(self, name: str, inputs: Shapes, outputs: Shapes) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, name, _float_tensors(inputs), _float_tensors(outputs), self._constants
        )
        model = helper.make_model(
            graph,
            producer_name="wifiloc",
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        onnx.checker.check_model(model, full_check=True)
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def _float_tensors(shapes: Shapes) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shapes[name]) for name in shapes]


def tensor_shapes(model: onnx.ModelProto) -> dict[str, list[int]]:
    """Infers each tensor's shape. A dimension that is not static is given as 0."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    shapes = {
        value.name: [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
        if value.type.tensor_type.HasField("shape")
    }
    return shapes | {constant.name: list(constant.dims) for constant in graph.initializer}
