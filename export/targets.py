"""What each target's runtime takes, as data, and the check of a graph against it.

Sources: onnx-tensorrt's operator table and importers for 8.2-GA; ONNX Runtime's
nnapi_supported_ops.md and its NNAPI operator builders.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from export.counts import tensor_shapes


@dataclass(frozen=True)
class Node:
    """What a rule may ask about a node. Inputs that are left out are absent from the lists."""

    attributes: dict[str, object]
    shapes: list[list[int]]
    constants: list[np.ndarray | None]  # also where the input is a dequantized constant

    def constant(self, *positions: int) -> bool:
        return all(self.constants[at] is not None for at in positions if at < len(self.constants))

    def values(self, start: int) -> list[object]:
        return [None if value is None else value.tolist() for value in self.constants[start:]]

    def dtype(self, position: int) -> str:
        value = self.constants[position] if position < len(self.constants) else None
        return "" if value is None else value.dtype.name

    def ranks(self) -> list[int]:
        return [len(shape) for shape in self.shapes]


Rule = tuple[str, Callable[[Node], bool]]


@dataclass(frozen=True)
class Target:
    runtime: str
    precision: str  # of the graphs that export adds for it
    max_ir_version: int
    max_opset: int
    max_rank: int
    types: frozenset[int]  # of tensors that are computed; constants may also be integers
    operators: Mapping[str, tuple[Rule, ...]]


def _constant(what: str, *positions: int) -> Rule:
    return f"its {what} must be constant", lambda node: node.constant(*positions)


def _plain(names: str) -> dict[str, tuple[Rule, ...]]:
    return dict.fromkeys(names.split(), ())


_COMMON = _plain(
    "Abs Add BatchNormalization Cast Concat Div Elu Exp Flatten Floor Identity LeakyRelu Log Max "
    "Min Mul Neg Pow PRelu ReduceMean Relu Sigmoid Sin Softmax Sqrt Sub Tanh Transpose"
) | {"Squeeze": (_constant("axes", 1),), "Unsqueeze": (_constant("axes", 1),)}

_TENSORRT = _COMMON | {
    **_plain(
        "And ArgMax ArgMin AveragePool Ceil Constant Cos Equal Erf Expand Gather Gemm Greater "
        "GlobalAveragePool GlobalMaxPool Less LogSoftmax MatMul MaxPool Not Or Pad Reciprocal "
        "ReduceMax ReduceMin Reshape Shape Softplus Split Sum Tile Where"
    ),
    "Clip": (_constant("bounds", 1, 2),),
    "Conv": (_constant("weights", 1, 2),),
    "ReduceSum": (_constant("axes", 1),),
    "Slice": (_constant("axes", 3),),
    "TopK": (
        _constant("K", 1),
        ("K must be at most 1024", lambda n: not n.constant(1) or n.values(1) <= [[1024]]),
    ),
}

_TWO_D: Rule = ("it must be 2-D", lambda node: node.ranks()[0] == 4)
_SCALES: tuple[Rule, ...] = (
    _constant("scale and zero point", 1, 2),
    ("its scale must be one number", lambda node: np.prod(node.shapes[1]) == 1),
)
_NNAPI = _COMMON | {
    **dict.fromkeys(["AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"], (_TWO_D,)),
    "Clip": (
        ("its bounds must be 0 and 6, or -1 and 1", lambda n: n.values(1) in ([0, 6], [-1, 1])),
    ),
    "Conv": (_TWO_D, _constant("weights", 1, 2)),
    "Gather": (_constant("indices", 1),),
    "Gemm": (
        ("transA must be 0", lambda n: not n.attributes.get("transA")),
        (
            "alpha and beta must be 1",
            lambda n: {n.attributes.get(k, 1) for k in ("alpha", "beta")} == {1},
        ),
        (
            "B must be constant unless transB is 1",
            lambda n: n.constant(1) or bool(n.attributes.get("transB")),
        ),
        ("its bias must be a vector", lambda n: n.ranks()[2:] in ([], [1])),
    ),
    "MatMul": (
        ("it must be 2-D times constant 2-D", lambda n: n.ranks() == [2, 2] and n.constant(1)),
    ),
    "Pad": (_constant("pads", 1, 2),),
    "Reshape": (_constant("shape", 1),),
    "Slice": (_constant("parameters", 1, 2, 3, 4),),
    "Split": (("its parts must be equal", lambda n: len(n.shapes) == 1),),
    "QuantizeLinear": (
        *_SCALES,
        ("activations must be uint8", lambda n: n.dtype(2) in ("", "uint8")),
    ),
    "DequantizeLinear": (
        *_SCALES,
        (
            "int8 is for weights with zero point 0",
            lambda n: n.dtype(2) != "int8" or (n.constant(0) and n.values(2) == [0]),
        ),
    ),
}

TARGETS = {
    "jetson": Target(
        "TensorRT 8.2 on a Nano",
        "fp16",
        7,
        13,
        8,
        frozenset({TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.BOOL}),
        _TENSORRT,
    ),
    "android": Target(
        "NNAPI", "int8", 7, 13, 4, frozenset({TensorProto.FLOAT, TensorProto.UINT8}), _NNAPI
    ),
}


def violations(model: onnx.ModelProto, target: Target) -> list[str]:
    """One line for each thing that the target would refuse, or silently leave to the CPU."""
    found = []
    if model.ir_version > target.max_ir_version:
        found.append(f"IR version {model.ir_version} is above {target.max_ir_version}")
    for opset in model.opset_import:
        if opset.domain == "" and opset.version > target.max_opset:
            found.append(f"opset {opset.version} is above {target.max_opset}")
    constants = {}
    for tensor in model.graph.initializer:
        if tensor.data_location == TensorProto.EXTERNAL:
            return [*found, f"weights {tensor.name} are not embedded"]
        constants[tensor.name] = numpy_helper.to_array(tensor)

    shapes, graph = tensor_shapes(model), onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    for node in graph.node:
        causes, inputs = [], [name for name in node.input if name]
        for name in (*inputs, *node.output):
            if 0 in shapes.get(name, [0]):
                causes.append(f"{name} has no static shape")
            elif len(shapes[name]) > target.max_rank:
                causes.append(f"{name} has rank {len(shapes[name])}, above {target.max_rank}")
            elif name not in constants and types[name] not in target.types:
                causes.append(f"{name} is {TensorProto.DataType.Name(types[name]).lower()}")
        if node.domain or node.op_type not in target.operators:
            causes = ["no such operator"]
        elif all(name in shapes for name in inputs):
            facts = Node(
                {item.name: helper.get_attribute_value(item) for item in node.attribute},
                [shapes[name] for name in inputs],
                [constants.get(name) for name in inputs],
            )
            causes += [rule for rule, holds in target.operators[node.op_type] if not holds(facts)]
        if node.op_type == "DequantizeLinear" and inputs[0] in constants:
            constants[node.output[0]] = constants[inputs[0]]
        found += [f"{node.name or node.output[0]} ({node.op_type}): {cause}" for cause in causes]
    return found
