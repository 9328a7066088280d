import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from scipy import sparse

from calibration.gtcn.network import MAX_APS
from calibration.heterognn.network import HeteroGnn
from calibration.heterognn.sampler import to_edges
from edge.site import HeteroGnnSpec
from export.graphs.builder import tensor_shapes
from export.graphs.gtcn import gtcn_step_graph
from export.graphs.heterognn import heterognn_graph
from export.quantize import to_fp16, to_int8
from export.targets import TARGETS, violations
from tests.export.graphs.test_gtcn import random_network

F, H = np.float32, np.float16


def graph(operator, shape, *operands, opset=13, dtype=TensorProto.FLOAT, **attributes):
    """One node on input x. An operand is a constant, or the shape of another input."""
    names = [f"in{at}" for at in range(len(operands))]
    inputs, constants = [helper.make_tensor_value_info("x", dtype, shape)], []
    for name, operand in zip(names, operands):
        if isinstance(operand, list):
            inputs.append(helper.make_tensor_value_info(name, dtype, operand))
        else:
            constants.append(numpy_helper.from_array(np.array(operand), name))
    node = helper.make_node(operator, ["x", *names], ["y"], "culprit", **attributes)
    body = helper.make_graph([node], "test", inputs, [], constants)
    return helper.make_model(body, ir_version=7, opset_imports=[helper.make_opsetid("", opset)])


def cast_constant(dtype):
    model = graph("Cast", [4], to=TensorProto.FLOAT)
    model.graph.ClearField("input")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(4, dtype), "x"))
    return model


@pytest.mark.parametrize(
    "target, model, cause",
    [
        ("android", graph("MatMul", [2, 3, 4], np.ones((4, 4), F)), "2-D times"),
        ("android", graph("MatMul", [3, 4], [4, 4]), "constant"),
        ("android", graph("Gemm", [3, 4], [4, 4]), "transB"),
        ("android", graph("Gemm", [4, 4], np.ones((4, 4), F), transA=1), "transA"),
        ("android", graph("Gemm", [4, 4], np.ones((4, 4), F), alpha=2.0), "alpha"),
        ("android", graph("Gemm", [4, 4], np.ones((4, 4), F), np.ones((4, 4), F)), "vector"),
        ("android", graph("Clip", [4], F(-4), F(4)), "bounds"),
        ("android", graph("ReduceSum", [4]), "not in the target"),
        ("android", graph("Relu", [1, 1, 1, 1, 4]), "rank 5"),
        ("android", graph("Relu", [4], dtype=TensorProto.FLOAT16), "float16"),
        ("android", graph("QuantizeLinear", [4], F(1), np.int8(0)), "uint8"),
        ("android", graph("Relu", ["batch", 4]), "static"),
        ("android", graph("Gemm", [4, 4], np.ones((4, 4), F), np.ones(1, F)), "each output"),
        ("android", graph("Gather", [4], np.int32([-1])), "negative"),
        ("android", graph("Sigmoid", []), "scalar"),
        ("android", graph("Softmax", [2, 3, 4]), "axis"),
        ("android", graph("Transpose", [2, 3], perm=[1, 0]), "perm"),
        ("android", graph("Gather", [4], np.int32([1]), dtype=TensorProto.UINT8), "uint8"),
        ("android", graph("Split", [4], np.int64([4])), "equal"),
        ("jetson", cast_constant(np.int8), "int8 or uint8"),
        ("jetson", cast_constant(np.uint8), "int8 or uint8"),
        ("jetson", graph("Split", [4], dtype=TensorProto.BOOL), "bool"),
        ("jetson", graph("Clip", [4], H(-1), H(1), dtype=TensorProto.FLOAT16), "float32"),
        ("jetson", graph("Gemm", [4, 4], np.ones((4, 4), F)), "needs a bias"),
        ("jetson", graph("Gemm", [4, 4], np.ones((4, 4), F), np.ones(1, F)), "each output"),
        ("jetson", graph("Gemm", [4, 4], np.ones((4, 4), F), np.ones(4, F), transA=1), "transA"),
        ("jetson", graph("Gemm", [4, 1], [1, 4]), "column"),
        ("jetson", graph("MatMul", [4, 4], [4, 4], dtype=TensorProto.INT32), "floats"),
        ("jetson", graph("Gather", [4], np.int32([0]), dtype=TensorProto.BOOL), "bool"),
        ("jetson", graph("Gather", [4], np.int32([-1])), "negative"),
        ("jetson", graph("Relu", ["batch", 4]), "static"),
        ("jetson", graph("LayerNormalization", [4], np.ones(4, F), opset=17), "not in the target"),
        ("jetson", graph("QuantizeLinear", [4], F(1), np.uint8(3)), "not in the target"),
        ("jetson", graph("Relu", [4], dtype=TensorProto.DOUBLE), "double"),
    ],
)
def test_the_node_that_breaks_a_rule_is_named(target, model, cause):
    assert any("culprit" in line and cause in line for line in violations(model, TARGETS[target]))


def quantized(nodes):
    """`a` is the input, dequantized; `b` and `c` are dequantized weights and their bias."""
    return onnx.parser.parse_model(
        """<ir_version: 7, opset_import: ["": 13]> g (float[1, 2] x) => (float[1, 2] y)
        <float s = {0.5}, float ss = {0.25}, uint8 z = {0}, uint8[2, 2] w = {1, 2, 3, 4},
        int32[2] bias = {1, 2}> {
        q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  b = DequantizeLinear(w, s, z)
        """
        + nodes.replace("ROUND", "r = QuantizeLinear(t, s, z)  y = DequantizeLinear(r, s, z)")
        + "}"
    )


@pytest.mark.parametrize(
    "nodes, cause",
    [
        ("c = DequantizeLinear(bias, ss)  t = Gemm(a, b, c)  ROUND", None),
        ("t = MatMul(a, b)  ROUND", None),
        ("c = DequantizeLinear(bias, s)  t = Gemm(a, b, c)  ROUND", "product of"),
        ("c = DequantizeLinear(bias, ss)  y = Gemm(a, b, c)", "result must be quantized"),
        ("c = DequantizeLinear(bias, ss)  y = Add(x, c)", "must read uint8"),
        ("y = MatMul(a, b)", "constant 2-D"),
        ("t = MatMul(x, b)  ROUND", "constant 2-D"),
        ("t = Relu(a)  ROUND", "no quantized form"),
        ("t = Div(a, a)  ROUND", "no quantized form"),
        ("t = Softmax<axis = 1>(a)  ROUND", "1/256"),
    ],
)
def test_nnapi_judges_a_node_with_its_quantizers(nodes, cause):
    lines = violations(quantized(nodes), TARGETS["android"])
    assert [cause in line for line in lines] == ([True] if cause else [])


@pytest.mark.parametrize("target", TARGETS.values())
def test_versions_and_external_weights(target):
    model = graph("Add", [4], np.ones(4, F))
    assert violations(model, target) == []
    model.ir_version, model.opset_import[0].version = 10, 14
    model.graph.initializer[0].data_location = TensorProto.EXTERNAL
    assert [line.split()[0] for line in violations(model, target)] == ["IR", "opset", "weights"]


@pytest.mark.parametrize("target", TARGETS.values())
def test_our_graphs_obey(office, target):
    for name in office.networks:
        for precision in "fp32", target.precision:
            model = onnx.load_from_string(office.graph(name, precision))
            onnx.checker.check_model(model, full_check=True)
            assert violations(target.shown(model), target) == []


@pytest.mark.parametrize("target", TARGETS.values())
def test_the_tables_list_only_operators_that_our_graphs_use(office, target):
    graphs = [office.graph(name, target.precision) for name in office.networks]
    used = {node.op_type for data in graphs for node in onnx.load_from_string(data).graph.node}
    assert set(target.operators) == used


@pytest.mark.parametrize(
    "size", [(1,), (MAX_APS,), (1, 1, 0), (12, 20, 7), (500, 2, 300), (500, 20, 300)], ids=str
)
def test_the_smallest_and_largest_sites_obey(size):
    """A size is a GTCN's APs, or a HeteroGNN's MACs, floors and cells. It decides what is INT8."""
    if len(size) == 1:
        model = gtcn_step_graph(random_network(*size))
    else:
        model = heterognn_graph(surveyed_heterognn(*size))
    rng, shapes = np.random.default_rng(0), tensor_shapes(model)
    inputs = [{x.name: rng.random(shapes[x.name], F) for x in model.graph.input} for _ in range(4)]
    for name, variant in ("jetson", to_fp16(model)), ("android", to_int8(model, inputs)):
        for one in model, variant:
            assert violations(TARGETS[name].shown(one), TARGETS[name]) == []


def surveyed_heterognn(macs, floors, cells):
    torch.manual_seed(0)
    network, heard = HeteroGnn(macs, floors, cells, 3), np.arange(macs)
    spec = HeteroGnnSpec([], [], 0.0, False, [-70, -50], 1.5)
    edges = to_edges(spec, heard, sparse.coo_array(np.full((1, macs), -60.0)))
    with torch.no_grad():
        network.pass_survey(edges, edges.reverse(macs))
    return network
