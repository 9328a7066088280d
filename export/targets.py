"""What each target's runtime takes, as data, and the check of a graph against it.

Sources: onnx-tensorrt's operator table and importers for 8.2; ONNX Runtime's
nnapi_supported_ops.md, its NNAPI operator builders and its QDQ selectors. The importers were read
for the operators that our graphs use. Read any other's before you use it.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from export.graphs.counts import tensor_shapes
from export.nnapi_view import NodeUnit, node_units, shown_to_nnapi


@dataclass(frozen=True)
class NodeFacts:
    """What a rule may ask about a node. Inputs that are left out are absent from the lists."""

    attributes: dict[str, object]
    shapes: list[list[int]]
    types: list[int]
    constants: list[np.ndarray | None]  # in a node unit, also a dequantized constant
    in_unit: bool  # it is a node unit's operator, or dequantizes one of its inputs
    input_scales: list[float]  # of a node unit's operator
    output_scale: float | None

    def constant(self, *positions: int) -> bool:
        return all(self.constants[at] is not None for at in positions if at < len(self.constants))

    def values(self, start: int) -> list[object]:
        return [None if value is None else value.tolist() for value in self.constants[start:]]

    def dtype(self, position: int) -> str:
        value = self.constants[position] if position < len(self.constants) else None
        return "" if value is None else value.dtype.name

    def ranks(self) -> list[int]:
        return [len(shape) for shape in self.shapes]


Rule = tuple[str, Callable[[NodeFacts], bool]]


@dataclass(frozen=True)
class Target:
    runtime: str
    precision: str  # of the graphs that export adds for it
    max_ir_version: int
    max_opset: int
    max_rank: int
    types: frozenset[int]  # of tensors that are computed; constants may also be integers
    operators: Mapping[str, tuple[Rule, ...]]
    shown: Callable[[onnx.ModelProto], onnx.ModelProto]  # what the runtime is given of a graph


def _constant(what: str, *positions: int) -> Rule:
    return f"its {what} must be constant", lambda node: node.constant(*positions)


def _each(names: str, *rules: Rule) -> dict[str, tuple[Rule, ...]]:
    return dict.fromkeys(names.split(), rules)


_COMMON = _each(
    "Abs Add BatchNormalization Concat Div Elu Exp Flatten Floor Identity LeakyRelu Log Max "
    "Min Mul Neg Pow PRelu ReduceMean Relu Sigmoid Sin Softmax Sqrt Sub Tanh Transpose"
) | {"Squeeze": (_constant("axes", 1),), "Unsqueeze": (_constant("axes", 1),)}
_NO_TRANS_A: Rule = ("transA must be 0", lambda n: not n.attributes.get("transA"))
_WHOLE_BIAS: Rule = (
    "its bias must be a vector, with a value for each output",
    lambda n: n.shapes[2:] in ([], [[n.shapes[1][0 if n.attributes.get("transB") else 1]]]),
)
_FROM_THE_START: Rule = (
    "its indices must not be negative",
    lambda n: n.constants[1] is None or n.constants[1].min() >= 0,
)

_FLOATS: Rule = (
    "its inputs must be floats",
    lambda node: set(node.types) <= {TensorProto.FLOAT, TensorProto.FLOAT16},
)
_NO_BOOL: Rule = ("its data must not be bool", lambda node: node.types[0] != TensorProto.BOOL)
# Such constants are refused, or widened to int32, which saves no memory.
_BYTES = TensorProto.INT8, TensorProto.UINT8
_TENSORRT = _COMMON | {
    **_each(
        "And ArgMax ArgMin AveragePool Ceil Constant Cos Equal Erf Expand Greater "
        "GlobalAveragePool GlobalMaxPool Less LogSoftmax MaxPool Not Or Pad Reciprocal "
        "ReduceMax ReduceMin Reshape Shape Softplus Sum Tile Where"
    ),
    **_each("MatMul Relu Sigmoid Softmax", _FLOATS),
    "Cast": (("it must not read int8 or uint8", lambda n: n.types[0] not in _BYTES),),
    "Clip": (
        _constant("bounds", 1, 2),
        # They are read as float32 whatever their type.
        ("its bounds must be float32", lambda n: set(n.types[1:]) <= {TensorProto.FLOAT}),
    ),
    "Gather": (_NO_BOOL, _FROM_THE_START),
    "Gemm": (
        _FLOATS,
        # With a constant B it becomes a fully connected layer, which is as wide as the bias and
        # ignores transA. Otherwise A loses its trailing dimensions of 1.
        _NO_TRANS_A,
        ("a constant B needs a bias", lambda n: not n.constant(1) or len(n.shapes) == 3),
        _WHOLE_BIAS,
        (
            "A must not be a column unless B is constant",
            lambda n: n.constant(1) or n.shapes[0][1] > 1 or n.shapes[0][0] == 1,
        ),
    ),
    "Conv": (_constant("weights", 1, 2),),
    "ReduceSum": (_constant("axes", 1),),
    "Slice": (_constant("axes", 3),),
    "Split": (_NO_BOOL, _constant("lengths", 1)),
    "TopK": (
        # The importer never reads it, and would give the largest all the same.
        ("largest must be 1", lambda n: n.attributes.get("largest", 1) == 1),
        ("it must read floats", lambda n: n.types[0] in (TensorProto.FLOAT, TensorProto.FLOAT16)),
        _constant("K", 1),
        ("K must be at most 1024", lambda n: not n.constant(1) or n.values(1) <= [[1024]]),
    ),
}

_TWO_D: Rule = ("it must be 2-D", lambda node: node.ranks()[0] == 4)
_SCALES: tuple[Rule, ...] = (
    _constant("scale and zero point", 1, 2),
    ("its scale must be one number", lambda node: np.prod(node.shapes[1]) == 1),
)
_NNAPI_NODES = _COMMON | {
    **_each("AveragePool GlobalAveragePool GlobalMaxPool MaxPool", _TWO_D),
    "Cast": (
        ("it must read float32", lambda n: n.types[0] == TensorProto.FLOAT),
        (
            "it must give float32 or int32",
            lambda n: n.attributes["to"] in (TensorProto.FLOAT, TensorProto.INT32),
        ),
    ),
    "Clip": (
        ("its bounds must be 0 and 6, or -1 and 1", lambda n: n.values(1) in ([0, 6], [-1, 1])),
    ),
    "Conv": (_TWO_D, _constant("weights", 1, 2)),
    "Gather": (_constant("indices", 1), _FROM_THE_START),
    "Gemm": (
        _NO_TRANS_A,
        (
            "alpha and beta must be 1",
            lambda n: {n.attributes.get(k, 1) for k in ("alpha", "beta")} == {1},
        ),
        (
            "B must be constant unless transB is 1",
            lambda n: n.constant(1) or bool(n.attributes.get("transB")),
        ),
        _WHOLE_BIAS,
        ("its result must be quantized too", lambda n: not n.in_unit or n.output_scale is not None),
        (
            "a quantized bias must be a constant int32, with the product of A's and B's scales",
            lambda n: (
                len(n.input_scales) < 3
                or (
                    n.dtype(2) == "int32"
                    and math.isclose(math.prod(n.input_scales[:2]), n.input_scales[2], rel_tol=1e-5)
                )
            ),
        ),
    ),
    "MatMul": (
        ("it must be 2-D times constant 2-D", lambda n: n.ranks() == [2, 2] and n.constant(1)),
    ),
    "Pad": (_constant("pads", 1, 2),),
    "Reshape": (_constant("shape", 1),),
    "Slice": (_constant("parameters", 1, 2, 3, 4),),
    "Softmax": (
        # The builder's default is not ONNX's.
        ("its axis must be stated", lambda n: "axis" in n.attributes),
        ("a quantized result's scale must be 1/256", lambda n: n.output_scale in (None, 1 / 256)),
    ),
    "Split": (("its parts must be equal", lambda n: len(n.shapes) == 1),),
    # ONNX Runtime moves the others about for NNAPI at every level, where no desktop can see it.
    "Transpose": (("it must have no perm", lambda n: "perm" not in n.attributes),),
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
        (
            "outside a node unit it must read uint8",
            lambda n: n.in_unit or n.types[0] == TensorProto.UINT8,
        ),
    ),
}
_QUANTIZED = (
    "Add AveragePool Concat Conv DequantizeLinear Gemm MatMul Mul Reshape Softmax Transpose"
)
_FLOAT_ONLY: tuple[Rule, ...] = (
    ("it has no quantized form", lambda node: not node.in_unit),
    ("it must not read uint8", lambda node: node.types[0] != TensorProto.UINT8),
)
# To NNAPI, a tensor with no dimensions has an unknown rank.
_NO_SCALAR: Rule = ("its first input must not be a scalar", lambda node: node.ranks()[0] > 0)
_NNAPI = {
    operator: (*rules, _NO_SCALAR, *(() if operator in _QUANTIZED.split() else _FLOAT_ONLY))
    for operator, rules in _NNAPI_NODES.items()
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
        lambda model: model,  # its parser reads the bundle's own bytes
    ),
    "android": Target(
        "NNAPI",
        "int8",
        7,
        13,
        4,
        frozenset({TensorProto.FLOAT, TensorProto.UINT8}),
        _NNAPI,
        shown_to_nnapi,
    ),
}


def _scale(node: onnx.NodeProto, constants: Mapping[str, np.ndarray]) -> float:
    return float(np.max(constants.get(node.input[1], np.nan)))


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
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    units = node_units(graph)
    in_units = {*units, *(node.output[0] for unit in units.values() for node in unit.dequantizers)}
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
            unit = units.get(node.output[0], NodeUnit([], None))
            stored = {before.output[0]: before.input[0] for before in unit.dequantizers}
            facts = NodeFacts(
                {item.name: helper.get_attribute_value(item) for item in node.attribute},
                [shapes[name] for name in inputs],
                [types[name] for name in inputs],
                [constants.get(stored.get(name, name)) for name in inputs],
                node.output[0] in in_units,
                [_scale(before, constants) for before in unit.dequantizers],
                _scale(unit.quantizer, constants) if unit.quantizer else None,
            )
            causes += [rule for rule, holds in target.operators[node.op_type] if not holds(facts)]
        found += [f"{node.name or node.output[0]} ({node.op_type}): {cause}" for cause in causes]
    return found
