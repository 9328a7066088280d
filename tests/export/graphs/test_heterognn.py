import numpy as np
import torch

from calibration.heterognn.network import HeteroGnn
from calibration.heterognn.sampler import to_edges
from edge.estimator.heterognn import run_heterognn
from edge.inference.onnx_backend import OnnxBackend
from export.graphs.heterognn import heterognn_graph

RPS, MACS = 20, 12
PHYSICAL_APS = np.arange(MACS) // 2


def message_passing(network, edges, attached):
    """Node by node and edge by edge. The `attached` RP listens, and sends nothing."""
    triples = list(zip(edges.rp.tolist(), edges.mac.tolist(), edges.weight))

    def into_rp(relation, node, macs, own):
        messages = [w * relation.message(macs[mac]) for rp, mac, w in triples if rp == node]
        return (sum(messages) + relation.own(own)).relu()

    def into_mac(relation, node, rps, own):
        senders = [(rp, w) for rp, mac, w in triples if mac == node and rp != attached]
        total = sum(w for _, w in senders)
        messages = [w / total * relation.message(rps[rp]) for rp, w in senders]
        return (sum(messages) + relation.own(own)).relu()

    start = network.mac_embedding
    rps = [into_rp(network.rev_seen_1, rp, start, network.rp_start) for rp in range(edges.rps)]
    macs = [into_mac(network.seen_1, mac, rps, start[mac]) for mac in range(MACS)]
    state = into_rp(network.rev_seen_2, attached, macs, rps[attached])
    return network.floor_head(state), network.cell_head(state)


@torch.no_grad()
def test_the_graph_equals_message_passing_with_the_scan_attached():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    row, mac = np.nonzero(rng.random((RPS + 1, MACS)) < 0.5)
    rss_dbm, old = rng.uniform(-95, -35, len(row)), row < RPS
    network = HeteroGnn(MACS, 3, 7)
    survey = to_edges(row[old], mac[old], rss_dbm[old], PHYSICAL_APS, RPS)
    network.pass_survey(survey, survey.reverse(MACS))

    graph = heterognn_graph(network)
    backend = OnnxBackend(graph.SerializeToString())
    run_heterognn(backend, mac[~old], PHYSICAL_APS[mac[~old]], rss_dbm[~old])

    floor, cell = message_passing(network, to_edges(row, mac, rss_dbm, PHYSICAL_APS, RPS + 1), RPS)
    np.testing.assert_allclose(backend.outputs["floor_logits"][0], floor, atol=1e-5)
    np.testing.assert_allclose(backend.outputs["cell_logits"][0], cell, atol=1e-5)

    network.seen_messages.zero_()
    assert heterognn_graph(network) != graph, "the survey's messages must matter"
