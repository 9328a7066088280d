import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from calibration.gtcn.network import MAX_APS, RECEPTIVE_STEPS, Gtcn
from calibration.gtcn.training import deviations_m, normalise
from edge.bundle.archive import describe
from edge.cached import Fresh
from edge.estimator.gtcn import GtcnStream
from edge.features.rolling import sequence_features
from edge.inference.onnx_backend import OnnxBackend
from edge.profile import Profile
from edge.site import GtcnSpec, Quantity
from export.graphs.gtcn import gtcn_step_graph
from export.networks import count_parameters

RANGE, RSS = Quantity("range_m", 10, 5, 22), Quantity("rss_dbm", -60, 10, 0)


def random_network(aps, quantities=2):
    """With every weight off its starting value, and two BSSIDs at one position."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    ap_xy_m = rng.normal(0, 8, (aps, 2))
    ap_xy_m[-1] = ap_xy_m[0]
    network = Gtcn(ap_xy_m, rng.normal(0, 15, (64, 2)), quantities)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.04 * torch.randn_like(parameter)
        network(torch.randn(4, 9, aps, 8 * quantities + 1))
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize("aps, quantities", [(5, [RANGE, RSS]), (13, [RANGE]), (1, [RSS])])
def test_streaming_equals_the_whole_sequence(aps, quantities):
    network, origin_m = random_network(aps, len(quantities)), np.array([-7500.0, 4864900.0])
    anchors_m = network.anchors_m().numpy() + origin_m
    backend = OnnxBackend(gtcn_step_graph(network).SerializeToString())
    stream = GtcnStream(GtcnSpec(0, range(aps), quantities, anchors_m, []), backend)
    rng = np.random.default_rng(1)
    for _ in range(2):
        values = np.stack([rng.normal(q.centre, q.spread, (90, aps)) for q in quantities], axis=1)
        values[:, :, 1:][rng.random(values[:, :, 1:].shape) < 0.2] = np.nan
        times_s = rng.choice([0.2, 0.2, 0.2, 0.7, 4.0], 90).cumsum() * 1.001
        features = sequence_features(normalise(values, quantities)[None], times_s[None])
        whole = network(torch.from_numpy(features))

        stream.reset()
        streamed = []
        for time_s, rows in zip(times_s, values):
            heard = {q.name: list(enumerate(row)) for q, row in zip(quantities, rows)}
            fresh = Fresh(
                time_s, "full", heard.get("range_m", []), heard.get("rss_dbm", []), True, []
            )
            stream.add(fresh, Profile())
            streamed.append(stream.run())
        place_m, xx_m, yx_m, yy_m = map(np.array, zip(*streamed))
        assert np.abs(place_m - (origin_m + whole.xy_m[0].numpy()) @ [1, 1j]).max() < 1e-4
        assert np.ptp(place_m.real) > 0.1
        deviation_m, correlation = deviations_m(whole.spread[0])
        np.testing.assert_allclose([xx_m, np.hypot(yx_m, yy_m)], deviation_m.T, rtol=1e-3)
        np.testing.assert_allclose(yx_m, correlation * deviation_m[:, 1], 1e-3, 1e-5)


def test_the_network_sees_exactly_its_receptive_field():
    features = torch.rand(1, 60, 5, 17, requires_grad=True)
    random_network(5)(features).xy_m[0, 40].sum().backward()
    felt = features.grad[0].abs().sum(dim=(1, 2)).nonzero().ravel().tolist()
    assert felt == list(range(41 - RECEPTIVE_STEPS, 41))


def test_the_largest_network_has_under_100_000_parameters():
    assert count_parameters(random_network(MAX_APS)) < 100_000


def test_the_graph_is_one_that_old_runtimes_load(room):
    model = onnx.load_from_string(room.graph("gtcn-0", "fp32"))
    assert (model.ir_version, model.opset_import[0].version) == (7, 13)
    refused = {"LayerNormalization", "Gelu", "ReduceSum", "Where", "Conv"}
    assert not refused & {node.op_type for node in model.graph.node}


def test_reported_counts_agree_with_independent_counters(room):
    reported, network = describe(room)["networks"]["gtcn-0"], random_network(6)
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, RECEPTIVE_STEPS, 6, 17))
    # The graph pools by a product, which torch does not; torch weighs the anchors by one.
    assert reported["flops_per_window"] == pytest.approx(counter.get_total_flops(), rel=0.006)
    assert reported["flops_per_window"] == RECEPTIVE_STEPS * reported["flops_per_step"]
    assert reported["parameters"] == len(torch.nn.utils.parameters_to_vector(network.parameters()))
    constants = onnx.load_from_string(room.graph("gtcn-0", "fp32")).graph.initializer
    stored = sum(np.prod(constant.dims) for constant in constants)
    assert reported["parameters"] == pytest.approx(stored, rel=0.02)


@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 35)), min_size=1, max_size=3))
def test_packed_sequences_give_what_each_gives_alone(shapes):
    network = random_network(4)
    groups = [torch.rand(*shape, 4, 17) for shape in shapes]
    h, _ = network.packed(torch.cat([group.flatten(0, 1) for group in groups]), tuple(shapes))
    alone_m = torch.cat([network(group).xy_m.flatten(0, 1) for group in groups])
    torch.testing.assert_close(network.heads(h).xy_m, alone_m, atol=1e-3, rtol=0)
