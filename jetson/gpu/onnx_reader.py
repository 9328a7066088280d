"""Reads a few facts straight from a serialized ONNX graph: a Nano has no onnx package."""

import collections
from typing import DefaultDict, List, Tuple

# Field numbers, from onnx.proto.
_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_INITIALIZER = 1, 5
_NODE_INPUT, _NODE_OP_TYPE = 1, 4
_TENSOR_DATA_TYPE, _TENSOR_NAME = 2, 8
_FLOAT16 = b"\x0a"
# Protocol Buffers' wire types.
_VARINT, _LENGTH_PREFIXED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}


def _varint(message: bytes, at: int) -> Tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("it is not ONNX")


def fields(message: bytes) -> DefaultDict[int, List[bytes]]:
    """The bytes of each of a message's fields, by field number."""
    found: DefaultDict[int, List[bytes]] = collections.defaultdict(list)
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


def half_clip_bounds(model: bytes) -> List[bytes]:
    """The serialized FP16 constants that bound a Clip. Raises ValueError if it is no model."""
    graph = fields(b"".join(fields(model)[_MODEL_GRAPH]))
    clips = [node for node in map(fields, graph[_GRAPH_NODE]) if node[_NODE_OP_TYPE] == [b"Clip"]]
    names = {name for clip in clips for name in clip[_NODE_INPUT][1:]}
    constants = ((tensor, fields(tensor)) for tensor in graph[_GRAPH_INITIALIZER])
    return [
        tensor
        for tensor, parts in constants
        if parts[_TENSOR_DATA_TYPE] == [_FLOAT16] and names.intersection(parts[_TENSOR_NAME])
    ]
