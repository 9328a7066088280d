"""The GTCN as one step with explicit state.

Each convolution with dilation d needs its input of d and 2d steps ago. The state holds, for each,
a queue of d such pairs: a step consumes the front pair and appends a new one at the back.
"""

import numpy as np
import onnx
import torch

from calibration.gtcn.network import ANCHORS, DILATIONS, FEATURE_GAIN, GATE_FLOOR, WIDTH, Gtcn
from edge.estimator.gtcn import ANCHOR_WEIGHTS, FEATURES, NEXT_STATE, SPREAD, STATE
from export.graphs.builder import GraphBuilder

_PAIRS = 2 * sum(DILATIONS)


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
    add = graph.add
    x = add("Clip", FEATURES, torch.tensor(-1.0), torch.tensor(1.0))
    hidden, out = network.gate_hidden, network.gate_out
    gates = add("Relu", graph.dense(x, hidden.weight * FEATURE_GAIN, hidden.bias))
    gates = add("Sigmoid", graph.dense(gates, out.weight, out.bias))
    # The gates' common factor is moved into the embedding, and cancels in the pooling.
    gates, factor = add("Add", gates, GATE_FLOOR / (1 - GATE_FLOOR)), 1 - GATE_FLOOR

    h = add("MatMul", x, network.embed.weight.T * FEATURE_GAIN)
    h = add("Add", add("Mul", h, network.ap_scale * factor), network.ap_bias() * factor)
    h = add("Mul", add("Relu", h), gates)
    for layer in network.graph_layers:
        assert isinstance(layer, torch.nn.Linear)
        # NNAPI wants the constant on the right. The adjacency is symmetric.
        mixed = add("Transpose", add("MatMul", add("Transpose", h), network.adjacency()))
        h = add("Add", h, add("Relu", graph.dense(mixed, layer.weight, layer.bias)))

    norm = network.pooled_norm
    assert norm.running_mean is not None and norm.running_var is not None
    deviation = (norm.running_var + norm.eps).sqrt()
    # Two products give the weighted sum, and the sum of the weights times the norm's deviation.
    weights = add("Reshape", gates, np.array([1, len(network.coordinates)]))
    total = add("Gemm", weights, add("Transpose", h), transB=1)
    divisor = add("MatMul", weights, deviation.expand(len(network.coordinates), -1))
    return add("Sub", add("Div", total, divisor), norm.running_mean / deviation)


def _temporal(graph: GraphBuilder, network: Gtcn, x: str) -> str:
    dilations = np.repeat(DILATIONS, 2)
    fronts = graph.add("Gather", STATE, np.arange(2 * len(dilations), dtype=np.int32), axis=0)
    pairs = iter(graph.split(graph.add("Reshape", fronts, np.array([1, -1])), len(dilations)))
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
        if index == 0:  # later blocks add two tensors that are not negative
            x = graph.add("Relu", x)

    # Each pair of the state is (convolution, place in its queue), with all the fronts first.
    queued = sorted(
        ((conv, place) for conv, dilation in enumerate(dilations) for place in range(dilation)),
        key=lambda pair: pair[::-1],
    )
    sources = []
    for conv, place in queued:
        if (conv, place + 1) in queued:
            behind = 2 * queued.index((conv, place + 1))
            sources += [behind, behind + 1]
        else:
            sources += [2 * _PAIRS + conv, 2 * conv]
    rows = graph.add("Concat", STATE, *newest, axis=0)
    graph.add("Gather", rows, np.array(sources, np.int32), axis=0, out=NEXT_STATE)
    return x
