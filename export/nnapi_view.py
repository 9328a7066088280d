"""Reproduces how ONNX Runtime rewrites a graph, and groups its nodes, before NNAPI gets it."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime

from edge.inference.backend import NNAPI_OPTIMIZATION_LEVEL

_ERRORS_ONLY = 3
# These operators' other inputs are shapes, indices or bounds, which are never quantized.
_ONE_DATA_INPUT = {"Clip", "Gather", "Reshape", "Split"}


def shown_to_nnapi(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns the graph as ONNX Runtime rewrites it under the phone's session options."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _ERRORS_ONLY
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel(NNAPI_OPTIMIZATION_LEVEL)
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "shown.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


@dataclass(frozen=True)
class NodeUnit:
    """The DequantizeLinear and QuantizeLinear nodes that make one node an integer operation."""

    dequantizers: list[onnx.NodeProto]
    quantizer: onnx.NodeProto | None


def node_units(graph: onnx.GraphProto) -> dict[str, NodeUnit]:
    """Finds the integer operations, keyed by their first output. Other nodes compute in float."""
    dequantizers = {n.output[0]: n for n in graph.node if n.op_type == "DequantizeLinear"}
    outputs, readers, units = {output.name for output in graph.output}, defaultdict(list), {}
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    for node in graph.node:
        data = node.input[:1] if node.op_type in _ONE_DATA_INPUT else list(filter(None, node.input))
        if not data or not all(name in dequantizers for name in data):
            continue
        before, result = [dequantizers[name] for name in data], node.output[0]
        after = [reader.op_type for reader in readers[result]]
        if after == ["QuantizeLinear"] and result not in outputs:
            units[result] = NodeUnit(before, readers[result][0])
        elif node.op_type == "Gemm" and "QuantizeLinear" not in after:
            units[result] = NodeUnit(before, None)  # the runtime groups it, then refuses it
    return units
