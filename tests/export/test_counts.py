"""A fix's FLOPs and the graphs' values, against counters that only a workstation has."""

import json
import sys

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from edge.bundle.archive import load_bundle
from edge.bundle.onnx_reader import count_graph
from edge.tools.counts import site_counts
from tests.support import run
from tests.test_released import FIRST, SECOND


def test_a_graph_that_was_counted_by_hand():
    model = onnx.parser.parse_model(
        """<ir_version: 7, opset_import: ["": 13]> g (float[2, 3] x) => (float[2, 2] y)
        <float[3, 2] w = {1, 2, 3, 4, 5, 6}, float[2] b = {1, 2}, float low = {0}> {
        c = Clip(x, low, low)  h = Gemm(c, w, b)  t = Transpose(h)  s = Sigmoid(t)
        m = Mul(s, b)  y = Softmax(m) }"""
    )
    counts = count_graph(onnx.shape_inference.infer_shapes(model).SerializeToString())
    assert counts == (6 + 2 + 1, 2 * 2 * 3 * 2, 6 * 2 + 4 * (1 + 3 + 1 + 5))


@pytest.mark.parametrize("release", [None, FIRST, SECOND], ids=["today", "format 1", "format 2"])
def test_the_graphs_counts_agree_with_a_run_of_them(office, release):
    bundle = load_bundle(str(release / "simulated.wifiloc")) if release else office
    for name, counts in site_counts(bundle)["graphs"].items():
        model = onnx.load_from_string(bundle.graph(name, "fp32"))
        fed = {x.name: bundle.array(f"{name}/known/{x.name}")[0] for x in model.graph.input}
        tensors = ReferenceEvaluator(model).run(None, fed, intermediate=True)
        assert counts["stored_values"] == sum(tensors[x.name].size for x in model.graph.initializer)
        products = [node for node in model.graph.node if node.op_type in ("Gemm", "MatMul")]
        assert counts["product_flops"] == sum(
            2 * len(tensors[node.input[0]]) * tensors[node.input[1]].size for node in products
        )


@pytest.mark.parametrize(
    "site, kind",
    [
        ("room", "levels"),
        ("room", "ranges"),
        ("office", "levels"),
        ("office", "ranges"),
        (SECOND / "simulated", "ranges"),
    ],
)
def test_the_estimate_agrees_with_the_arithmetic_that_the_estimator_does(trained, site, kind):
    """If the estimator changes, `tests.export.arithmetic` shows which figure to change with it."""
    path = f"{trained / site}.wifiloc"
    scans = json.loads(run(path, kind, command=[sys.executable, "-m", "tests.export.arithmetic"]))
    flops = site_counts(load_bundle(path))["flops_per_fix"][kind]
    counted = np.median([sum(by_module.values()) for by_module in scans])
    assert flops["total"] - flops["graphs"] == pytest.approx(counted, rel=0.2)
