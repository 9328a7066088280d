"""Inspects a serialized ONNX graph on a device, which has no onnx package.

A bundle's manifest does not record these facts, so they are parsed from the Protocol Buffers.
"""

import collections
from typing import DefaultDict, Dict, List, NamedTuple, Tuple

import numpy as np

# Field numbers, from onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_INITIALIZER = 1, 5
_GRAPH_VALUES = 11, 12, 13  # its inputs, its outputs, and the tensors between
_NODE_INPUT, _NODE_OUTPUT, _NODE_OP_TYPE = 1, 2, 4
_TENSOR_DIMS, _TENSOR_DATA_TYPE, _TENSOR_NAME = 1, 2, 8
_VALUE_NAME, _VALUE_TYPE, _TYPE_TENSOR, _TENSOR_SHAPE, _SHAPE_DIM, _DIM_VALUE = 1, 2, 1, 2, 1, 1
_FLOAT16 = b"\x0a"
# Protocol Buffers' wire types.
_VARINT, _LENGTH_PREFIXED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}

# FLOPs per output value. An addition, a multiplication, a comparison or an exponential is one.
_FLOPS_PER_VALUE = {
    **dict.fromkeys(["Concat", "Gather", "Reshape", "Split", "Transpose"], 0),  # they only copy
    **dict.fromkeys(["Add", "Div", "Mul", "Relu", "Sub"], 1),
    "Clip": 2,
    "Sigmoid": 3,  # an exponential, an addition and a division
    "Softmax": 5,  # the same, after finding the largest value and subtracting it
}

_Fields = DefaultDict[int, List[bytes]]


def _varint(message: bytes, at: int) -> Tuple[int, int]:
    """Decodes the integer at this offset. Returns its value and the offset after it."""
    value = 0
    for count, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("it is not ONNX")


def fields(message: bytes) -> _Fields:
    """Splits a message into its fields' bytes, by field number. Raises ValueError if it cannot."""
    found: _Fields = collections.defaultdict(list)
    end = 0
    while end < len(message):
        key, start = _varint(message, end)
        number, wire_type = divmod(key, 8)
        if wire_type == _VARINT:
            _, end = _varint(message, start)
        elif wire_type == _LENGTH_PREFIXED:
            length, start = _varint(message, start)
            end = start + length
        elif wire_type in _FIXED_BYTES:
            end = start + _FIXED_BYTES[wire_type]
        else:
            raise ValueError("it is not ONNX")
        found[number].append(message[start:end])
    return found


def _nested(message: bytes, *numbers: int) -> _Fields:
    """Follows a path of field numbers, and splits the message at its end."""
    for number in numbers:
        message = b"".join(fields(message)[number])
    return fields(message)


def _integers(parts: List[bytes]) -> List[int]:
    """Decodes a repeated integer field, whether it is packed or not."""
    packed, found, at = b"".join(parts), [], 0
    while at < len(packed):
        value, at = _varint(packed, at)
        found.append(value)
    return found


class GraphCounts(NamedTuple):
    """What one FP32 graph stores, and what one run of it computes."""

    stored_values: int
    product_flops: int  # two for each multiply-add of a matrix product
    other_flops: int  # biases, activations and the rest of the element-wise work

    @property
    def flops(self) -> int:
        return self.product_flops + self.other_flops


def count_graph(model: bytes) -> GraphCounts:
    """Raises ValueError or LookupError if the graph has an unknown operator, or omits a shape."""
    graph = _nested(model, _MODEL_GRAPH)
    constants = {
        b"".join(tensor[_TENSOR_NAME]): _integers(tensor[_TENSOR_DIMS])
        for tensor in map(fields, graph[_GRAPH_INITIALIZER])
    }
    shapes = {**constants, **_stated_shapes(graph)}
    product_flops = other_flops = 0
    for node in map(fields, graph[_GRAPH_NODE]):
        operator, inputs = b"".join(node[_NODE_OP_TYPE]).decode(), node[_NODE_INPUT]
        values = int(np.prod(shapes[node[_NODE_OUTPUT][0]]))
        if operator in ("Gemm", "MatMul"):
            product_flops += 2 * values * shapes[inputs[0]][-1]
            if len(inputs) == 3:  # the third is a bias
                other_flops += values
        else:
            other_flops += values * _FLOPS_PER_VALUE[operator]
    stored_values = sum(int(np.prod(shape)) for shape in constants.values())
    return GraphCounts(stored_values, product_flops, other_flops)


def _stated_shapes(graph: _Fields) -> Dict[bytes, List[int]]:
    shapes = {}
    for number in _GRAPH_VALUES:
        for value in graph[number]:
            dimensions = _nested(value, _VALUE_TYPE, _TYPE_TENSOR, _TENSOR_SHAPE)[_SHAPE_DIM]
            sizes = [size for dimension in dimensions for size in fields(dimension)[_DIM_VALUE]]
            shapes[b"".join(fields(value)[_VALUE_NAME])] = _integers(sizes)
    return shapes


def half_clip_bounds(model: bytes) -> List[bytes]:
    """Returns the serialized FP16 constants that bound a Clip, which early TensorRT misreads."""
    graph = _nested(model, _MODEL_GRAPH)
    clips = [node for node in map(fields, graph[_GRAPH_NODE]) if node[_NODE_OP_TYPE] == [b"Clip"]]
    names = {name for clip in clips for name in clip[_NODE_INPUT][1:]}
    constants = ((tensor, fields(tensor)) for tensor in graph[_GRAPH_INITIALIZER])
    return [
        tensor
        for tensor, parts in constants
        if parts[_TENSOR_DATA_TYPE] == [_FLOAT16] and names.intersection(parts[_TENSOR_NAME])
    ]
