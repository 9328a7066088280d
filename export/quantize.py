"""FP16 and INT8 forms of a graph. Both keep float32 inputs and outputs."""

import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from export.counts import tensor_shapes
from export.sampling import Tensors

# Smaller weight matrices are the input layers, the adjacency and the covariance head. They weigh
# nothing, and are where rounding hurts most.
_MIN_INT8_WEIGHTS = 2000
_HALF_MAX = 65504.0


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    with warnings.catch_warnings(action="ignore"):
        half = convert_float_to_float16(model, max_finite_val=_HALF_MAX, keep_io_types=True)
    # The converter appends its casts, and TensorRT 8.2 wants nodes in order.
    inputs = {tensor.name for tensor in half.graph.input}
    nodes = sorted(half.graph.node, key=lambda node: not inputs & set(node.input))
    half.graph.ClearField("node")
    half.graph.node.extend(nodes)
    return half


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs: Sequence[Tensors]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> Tensors | None:
        return next(self._inputs, None)


def to_int8(model: onnx.ModelProto, inputs: Sequence[Tensors]) -> onnx.ModelProto:
    """Static QDQ. Weights are uint8 too: int8 weights saturate on x86 processors without VNNI."""
    shapes, constants = tensor_shapes(model), {tensor.name for tensor in model.graph.initializer}
    products = [
        node
        for node in model.graph.node
        if node.op_type in ("Gemm", "MatMul")
        and node.input[1] in constants
        and shapes[node.input[1]][0] * shapes[node.input[1]][1] >= _MIN_INT8_WEIGHTS
    ]
    # Naming the Relu lets its product spend all 256 levels on positive values.
    results = {node.output[0] for node in products}
    relus = [n for n in model.graph.node if n.op_type == "Relu" and n.input[0] in results]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        logging.disable(logging.WARNING)  # it advises pre-processing, which these graphs have had
        try:
            quantization.quantize_static(
                source,
                target,
                _Reader(inputs),
                quant_format=quantization.QuantFormat.QDQ,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=[node.name for node in products + relus],
            )
        finally:
            logging.disable(logging.NOTSET)
        quantized = onnx.load(target)
    quantized.graph.ClearField("value_info")
    return quantized
