"""Builds the ONNX graph of one GTCN step, with its state as an input and an output.

A convolution with dilation d needs its inputs from d and 2d steps ago. The state holds a queue of
d such pairs for each convolution. A step consumes the front pair, and appends a new one.
"""

import numpy as np
import onnx
import torch

from calibration.gtcn.network import ANCHORS, DILATIONS, FEATURE_GAIN, GATE_FLOOR, WIDTH, Gtcn
from edge.estimator.gtcn import ANCHOR_WEIGHTS, FEATURES, NEXT_STATE, SPREAD, STATE
from export.graphs.builder import GraphBuilder

_QUEUE_LENGTHS = np.repeat(DILATIONS, 2).tolist()  # each block has two convolutions
_PAIRS = sum(_QUEUE_LENGTHS)


@torch.no_grad()
def gtcn_step_graph(network: Gtcn) -> onnx.ModelProto:
    graph = GraphBuilder()
    h = _temporal(graph, network, _spatial(graph, network))
    logits = graph.dense(h, network.anchor_head.weight, network.anchor_head.bias)
    graph.add("Softmax", logits, axis=1, out=ANCHOR_WEIGHTS)
    graph.dense(h, network.spread_head.weight, network.spread_head.bias, out=SPREAD)
    state_shape = [2 * _PAIRS, WIDTH]
    return graph.finish(
        "gtcn_step",
        {FEATURES: [len(network.coordinates), network.embed.in_features], STATE: state_shape},
        {ANCHOR_WEIGHTS: [1, ANCHORS], SPREAD: [1, 3], NEXT_STATE: state_shape},
    )


def _spatial(graph: GraphBuilder, network: Gtcn) -> str:
    """Adds the gates, the graph convolutions over the APs, and the pooling into one vector."""
    add = graph.add
    x = add("Clip", FEATURES, torch.tensor(-1.0), torch.tensor(1.0))
    hidden, out = network.gate_hidden, network.gate_out
    gates = add("Relu", graph.dense(x, hidden.weight * FEATURE_GAIN, hidden.bias))
    gates = add("Sigmoid", graph.dense(gates, out.weight, out.bias))
    # A gate is GATE_FLOOR + factor * sigmoid. To save a node, `factor` is folded into the
    # embedding; in the pooling it cancels.
    gates, factor = add("Add", gates, GATE_FLOOR / (1 - GATE_FLOOR)), 1 - GATE_FLOOR

    h = add("MatMul", x, network.embed.weight.T * FEATURE_GAIN)
    h = add("Add", add("Mul", h, network.ap_scale * factor), network.ap_bias() * factor)
    h = add("Mul", add("Relu", h), gates)
    for layer in network.graph_layers:
        assert isinstance(layer, torch.nn.Linear)
        # NNAPI needs the constant on the right, so A h is (h' A)', as the adjacency is symmetric.
        mixed = add("Transpose", add("MatMul", add("Transpose", h), network.adjacency()))
        h = add("Add", h, add("Relu", graph.dense(mixed, layer.weight, layer.bias)))

    norm = network.pooled_norm
    assert norm.running_mean is not None and norm.running_var is not None
    deviation = (norm.running_var + norm.eps).sqrt()
    # The pooling is a mean weighted by the gates. The batch norm is folded into its divisor.
    weights = add("Reshape", gates, np.array([1, len(network.coordinates)]))
    total = add("Gemm", weights, add("Transpose", h), transB=1)
    divisor = add("MatMul", weights, deviation.expand(len(network.coordinates), -1))
    return add("Sub", add("Div", total, divisor), norm.running_mean / deviation)


def _temporal(graph: GraphBuilder, network: Gtcn, x: str) -> str:
    """Adds the residual blocks of dilated convolutions, and the update of their state."""
    convolutions = len(_QUEUE_LENGTHS)
    fronts = graph.add("Gather", STATE, np.arange(2 * convolutions, dtype=np.int32), axis=0)
    pairs = iter(graph.split(graph.add("Reshape", fronts, np.array([1, -1])), convolutions))
    newest = []
    for index, block in enumerate(network.blocks):
        h = x
        for convolution in block.children():
            newest.append(h)
            weight, bias = (getattr(convolution, name) for name in ("weight", "bias"))
            taps = graph.add("Concat", h, next(pairs), axis=1)
            h = graph.add(
                "Relu", graph.dense(taps, weight.flip(2).transpose(1, 2).flatten(1), bias)
            )
        x = graph.add("Add", x, h)
        if index == 0:  # later blocks need no Relu, since both terms are already non-negative
            x = graph.add("Relu", x)
    rows = graph.add("Concat", STATE, *newest, axis=0)
    graph.add("Gather", rows, _next_state_rows(), axis=0, out=NEXT_STATE)
    return x


def _next_state_rows() -> np.ndarray:
    """Indexes the next state's rows among the old state's, followed by each convolution's input."""
    # A pair takes two rows. The fronts of all queues come first, then all second places, and so on.
    pairs = sorted(
        (place, queue) for queue, length in enumerate(_QUEUE_LENGTHS) for place in range(length)
    )
    rows = []
    for place, queue in pairs:
        if (place + 1, queue) in pairs:  # the pair behind it moves forward
            behind = 2 * pairs.index((place + 1, queue))
            rows += [behind, behind + 1]
        else:  # the new pair is this step's input, and the newer row of the consumed pair
            rows += [2 * _PAIRS + queue, 2 * queue]
    return np.array(rows, np.int32)
