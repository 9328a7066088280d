"""Builds the ONNX graph of the HeteroGNN for one scan. The BSSIDs' states become constants."""

import onnx
import torch

from calibration.heterognn.network import HeteroGnn
from edge.estimator.heterognn import CELL_LOGITS, EDGE_WEIGHTS, FLOOR_LOGITS
from export.graphs.builder import GraphBuilder


@torch.no_grad()
def heterognn_graph(network: HeteroGnn) -> onnx.ModelProto:
    graph, first, second = GraphBuilder(), network.rev_seen_1, network.rev_seen_2
    band_states = network.band_states()
    messages = graph.add("MatMul", EDGE_WEIGHTS, band_states)
    h = graph.add("Relu", graph.dense(messages, first.message.weight, first.own(network.rp_start)))
    by_band = graph.split(EDGE_WEIGHTS, network.bands) if network.bands > 1 else [EDGE_WEIGHTS]
    by_mac, *other_bands = by_band
    for band in other_bands:
        by_mac = graph.add("Add", by_mac, band)
    messages = graph.add("MatMul", by_mac, network.mac_states())
    messages = graph.add("MatMul", messages, second.message.weight.T)
    h = graph.add(
        "Relu", graph.add("Add", messages, graph.dense(h, second.own.weight, second.own.bias))
    )
    heads = {FLOOR_LOGITS: network.floor_head, CELL_LOGITS: network.cell_head}
    for name, head in heads.items():
        graph.dense(h, head.weight, head.bias, out=name)
    return graph.finish(
        "heterognn",
        {EDGE_WEIGHTS: [1, len(band_states)]},
        {name: [1, head.out_features] for name, head in heads.items()},
    )
