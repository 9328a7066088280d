"""Converts a graph to FP16 or INT8. Both keep float32 inputs and outputs."""

import logging
import math
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from export.graphs.builder import tensor_shapes
from export.self_test import Tensors

# Smaller weight matrices are the input layers, the adjacency and the covariance head. They stay in
# float, since they take little space and rounding them costs the most accuracy.
_MIN_INT8_WEIGHTS = 2000
_HALF_MAX = 65504.0


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Clip stays in FP32: TensorRT 8.0 to 8.4 read its bounds as float32 whatever their type."""
    with warnings.catch_warnings(action="ignore"):
        half = OnnxModel(
            convert_float_to_float16(
                model,
                max_finite_val=_HALF_MAX,
                keep_io_types=True,
                op_block_list=[*DEFAULT_OP_BLOCK_LIST, "Clip"],
            )
        )
    # The converter casts an input to FP16 and back for the Clip that reads it. Skip both casts.
    inputs, producers = half.get_graphs_input_names(), half.output_name_to_node()
    for clip in half.get_nodes_by_op_type("Clip"):
        casts = half.match_parent_path(clip, ["Cast", "Cast"], [0, 0], producers)
        if casts and casts[-1].input[0] in inputs:
            clip.input[0] = casts[-1].input[0]
    half.prune_graph()
    half.topological_sort(is_deterministic=True)  # the converter appends its casts
    half.model.graph.ClearField("value_info")
    return half.model


class _CalibrationInputs(quantization.CalibrationDataReader):
    """Gives the quantizer the inputs from which it finds each tensor's range."""

    def __init__(self, inputs: Sequence[Tensors]) -> None:
        self._inputs = iter(inputs)

    def get_next(self) -> Tensors | None:
        return next(self._inputs, None)


def to_int8(model: onnx.ModelProto, inputs: Sequence[Tensors]) -> onnx.ModelProto:
    """Quantizes statically, to uint8. Weights in int8 would saturate on x86 without VNNI."""
    shapes, constants = tensor_shapes(model), {tensor.name for tensor in model.graph.initializer}
    products = [
        node
        for node in model.graph.node
        if node.op_type in ("Gemm", "MatMul")
        and node.input[1] in constants
        and math.prod(shapes[node.input[1]]) >= _MIN_INT8_WEIGHTS
    ]
    # A Relu that is quantized with its product lets all 256 levels go to positive values.
    results = {node.output[0] for node in products}
    relus = [n for n in model.graph.node if n.op_type == "Relu" and n.input[0] in results]
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        logging.disable(logging.WARNING)  # it advises pre-processing, which is not needed here
        try:
            quantization.quantize_static(
                source,
                target,
                _CalibrationInputs(inputs),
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
