"""Checks a graph against the rules of each target's runtime.

The tables list only the operators that our graphs use. Their rules come from onnx-tensorrt 8.2's
importers, and from ONNX Runtime's NNAPI operator builders and QDQ selectors. Read an operator's
code there before you add it.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from export.graphs.builder import IR_VERSION, OPSET, tensor_shapes
from export.nnapi_view import NodeUnit, node_units, shown_to_nnapi


@dataclass(frozen=True)
class NodeFacts:
    """What a rule may ask about a node. The lists have an entry for each input that is given."""

    attributes: dict[str, object]
    shapes: list[list[int]]
    types: list[int]
    constants: list[np.ndarray | None]  # in a node unit, these include quantized weights
    in_unit: bool  # the node is a node unit's operator, or dequantizes one of its inputs
    input_scales: list[float]  # of a node unit's operator
    output_scale: float | None

    def is_constant(self, *positions: int) -> bool:
        return all(self.constants[at] is not None for at in positions if at < len(self.constants))

    def values(self, start: int) -> list[object]:
        """Returns the inputs' values from `start` on, with None where one is not constant."""
        return [None if value is None else value.tolist() for value in self.constants[start:]]

    def dtype(self, position: int) -> str:
        value = self.constants[position] if position < len(self.constants) else None
        return "" if value is None else value.dtype.name

    def ranks(self) -> list[int]:
        return [len(shape) for shape in self.shapes]


Rule = tuple[str, Callable[[NodeFacts], bool]]  # the requirement in words, and its test


@dataclass(frozen=True)
class Target:
    """A kind of device, and the graphs that its runtime accepts."""

    runtime: str
    precision: str  # of the graphs that export adds for it
    max_rank: int
    types: set[int]  # of tensors that are computed; constants may also be integers
    operators: Mapping[str, tuple[Rule, ...]]
    shown: Callable[[onnx.ModelProto], onnx.ModelProto]  # gives the graph as the runtime gets it


def _constant(what: str, *positions: int) -> Rule:
    return f"its {what} must be constant", lambda node: node.is_constant(*positions)


_COMMON: dict[str, tuple[Rule, ...]] = dict.fromkeys(["Add", "Concat", "Div", "Mul", "Sub"], ())
_NO_TRANS_A: Rule = ("transA must be 0", lambda n: not n.attributes.get("transA"))
_WHOLE_BIAS: Rule = (
    "its bias must be a vector, with a value for each output",
    lambda n: n.shapes[2:] in ([], [[n.shapes[1][0 if n.attributes.get("transB") else 1]]]),
)
_NO_NEGATIVE_INDEX: Rule = (
    "its indices must not be negative",
    lambda n: n.constants[1] is None or n.constants[1].min() >= 0,
)

_FLOATS: Rule = (
    "its inputs must be floats",
    lambda node: set(node.types) <= {TensorProto.FLOAT, TensorProto.FLOAT16},
)
_NO_BOOL: Rule = ("its data must not be bool", lambda node: node.types[0] != TensorProto.BOOL)
# TensorRT refuses constants of these types, or widens them to int32, which saves no memory.
_BYTES = TensorProto.INT8, TensorProto.UINT8
_TENSORRT = _COMMON | {
    **dict.fromkeys(["Reshape", "Transpose"], ()),
    **dict.fromkeys(["MatMul", "Relu", "Sigmoid", "Softmax"], (_FLOATS,)),
    "Cast": (("it must not read int8 or uint8", lambda n: n.types[0] not in _BYTES),),
    "Clip": (
        _constant("bounds", 1, 2),
        # TensorRT reads them as float32 whatever their type.
        ("its bounds must be float32", lambda n: set(n.types[1:]) <= {TensorProto.FLOAT}),
    ),
    "Gather": (_NO_BOOL, _NO_NEGATIVE_INDEX),
    "Gemm": (
        _FLOATS,
        # With a constant B it becomes a fully connected layer, which is as wide as the bias and
        # ignores transA. Otherwise A loses its trailing dimensions of 1.
        _NO_TRANS_A,
        ("a constant B needs a bias", lambda n: not n.is_constant(1) or len(n.shapes) == 3),
        _WHOLE_BIAS,
        (
            "A must not be a column unless B is constant",
            lambda n: n.is_constant(1) or n.shapes[0][1] > 1 or n.shapes[0][0] == 1,
        ),
    ),
    "Split": (_NO_BOOL, _constant("lengths", 1)),
}

_SCALES: tuple[Rule, ...] = (
    _constant("scale and zero point", 1, 2),
    ("its scale must be one number", lambda node: np.prod(node.shapes[1]) == 1),
)
_NNAPI_NODES = _COMMON | {
    **dict.fromkeys(["Relu", "Sigmoid"], ()),
    "Clip": (
        ("its bounds must be 0 and 6, or -1 and 1", lambda n: n.values(1) in ([0, 6], [-1, 1])),
    ),
    "Gather": (_constant("indices", 1), _NO_NEGATIVE_INDEX),
    "Gemm": (
        _NO_TRANS_A,
        (
            "alpha and beta must be 1",
            lambda n: {n.attributes.get(k, 1) for k in ("alpha", "beta")} == {1},
        ),
        (
            "B must be constant unless transB is 1",
            lambda n: n.is_constant(1) or bool(n.attributes.get("transB")),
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
        ("it must be 2-D times constant 2-D", lambda n: n.ranks() == [2, 2] and n.is_constant(1)),
    ),
    "Reshape": (_constant("shape", 1),),
    "Softmax": (
        # The NNAPI builder's default axis differs from ONNX's.
        ("its axis must be stated", lambda n: "axis" in n.attributes),
        ("a quantized result's scale must be 1/256", lambda n: n.output_scale in (None, 1 / 256)),
    ),
    "Split": (("its parts must be equal", lambda n: len(n.shapes) == 1),),
    # ONNX Runtime moves a Transpose with a perm in a pass for NNAPI, which a desktop cannot run.
    "Transpose": (("it must have no perm", lambda n: "perm" not in n.attributes),),
    "QuantizeLinear": (
        *_SCALES,
        ("activations must be uint8", lambda n: n.dtype(2) in ("", "uint8")),
    ),
    "DequantizeLinear": (
        *_SCALES,
        (
            "int8 is for weights with zero point 0",
            lambda n: n.dtype(2) != "int8" or (n.is_constant(0) and n.values(2) == [0]),
        ),
        (
            "outside a node unit it must read uint8",
            lambda n: n.in_unit or n.types[0] == TensorProto.UINT8,
        ),
    ),
}
_UNQUANTIZED = {"Clip", "Div", "Gather", "QuantizeLinear", "Relu", "Sigmoid", "Split", "Sub"}
_FLOAT_ONLY: tuple[Rule, ...] = (
    ("it has no quantized form", lambda node: not node.in_unit),
    ("it must not read uint8", lambda node: node.types[0] != TensorProto.UINT8),
)
# To NNAPI, a tensor with no dimensions has an unknown rank.
_NO_SCALAR: Rule = ("its first input must not be a scalar", lambda node: node.ranks()[0] > 0)
_NNAPI = {
    operator: (*rules, _NO_SCALAR, *(_FLOAT_ONLY if operator in _UNQUANTIZED else ()))
    for operator, rules in _NNAPI_NODES.items()
}

TARGETS = {
    "jetson": Target(
        runtime="TensorRT 8.2 on a Nano",
        precision="fp16",
        max_rank=8,
        types={TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.BOOL},
        operators=_TENSORRT,
        shown=lambda model: model,  # its parser reads the bundle's own bytes
    ),
    "android": Target(
        runtime="NNAPI",
        precision="int8",
        max_rank=4,
        types={TensorProto.FLOAT, TensorProto.UINT8},
        operators=_NNAPI,
        shown=shown_to_nnapi,
    ),
}


class _GraphChecker:
    """Holds the shapes, types, constants and node units of one graph, to check its nodes."""

    def __init__(self, model: onnx.ModelProto, target: Target) -> None:
        graph = onnx.shape_inference.infer_shapes(model).graph
        self._target, self._shapes, self._units = target, tensor_shapes(model), node_units(graph)
        self._constants = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
        values = (*graph.input, *graph.value_info, *graph.output)
        self._types = {value.name: value.type.tensor_type.elem_type for value in values}
        self._types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
        dequantizers = [node for unit in self._units.values() for node in unit.dequantizers]
        self._in_units = {*self._units, *(node.output[0] for node in dequantizers)}

    def broken_rules(self, node: onnx.NodeProto) -> list[str]:
        if node.domain or node.op_type not in self._target.operators:
            return ["this operator is not in the target's table"]
        inputs = [name for name in node.input if name]
        broken = [fault for name in (*inputs, *node.output) if (fault := self._tensor_fault(name))]
        if all(name in self._shapes for name in inputs):
            facts, rules = self._facts(node, inputs), self._target.operators[node.op_type]
            broken += [text for text, holds in rules if not holds(facts)]
        return broken

    def _tensor_fault(self, name: str) -> str | None:
        shape = self._shapes.get(name)
        if shape is None or 0 in shape:
            return f"{name} has no static shape"
        if len(shape) > self._target.max_rank:
            return f"{name} has rank {len(shape)}, above {self._target.max_rank}"
        if name not in self._constants and self._types[name] not in self._target.types:
            return f"{name} is {TensorProto.DataType.Name(self._types[name]).lower()}"
        return None

    def _facts(self, node: onnx.NodeProto, inputs: list[str]) -> NodeFacts:
        unit = self._units.get(node.output[0], NodeUnit([], None))
        quantized = {before.output[0]: before.input[0] for before in unit.dequantizers}
        return NodeFacts(
            attributes={item.name: helper.get_attribute_value(item) for item in node.attribute},
            shapes=[self._shapes[name] for name in inputs],
            types=[self._types[name] for name in inputs],
            constants=[self._constants.get(quantized.get(name, name)) for name in inputs],
            in_unit=node.output[0] in self._in_units,
            input_scales=[self._scale(before) for before in unit.dequantizers],
            output_scale=self._scale(unit.quantizer) if unit.quantizer else None,
        )

    def _scale(self, quantizer: onnx.NodeProto) -> float:
        return float(np.max(self._constants.get(quantizer.input[1], np.nan)))


def violations(model: onnx.ModelProto, target: Target) -> list[str]:
    """Returns a line for each thing that the target would refuse, or silently leave to the CPU."""
    found = []
    if model.ir_version > IR_VERSION:
        found.append(f"IR version {model.ir_version} is above {IR_VERSION}")
    for opset in model.opset_import:
        if opset.domain == "" and opset.version > OPSET:
            found.append(f"opset {opset.version} is above {OPSET}")
    for tensor in model.graph.initializer:
        if tensor.data_location == TensorProto.EXTERNAL:
            return [*found, f"weights {tensor.name} are not embedded"]
    checker = _GraphChecker(model, target)
    for node in model.graph.node:
        label = f"{node.name or node.output[0]} ({node.op_type})"
        found += [f"{label}: {rule}" for rule in checker.broken_rules(node)]
    return found
