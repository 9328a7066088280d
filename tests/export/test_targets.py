import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from export.targets import TARGETS, violations

F = np.float32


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


@pytest.mark.parametrize(
    "target, model, cause",
    [
        ("android", graph("Conv", [1, 2, 9], np.ones((2, 2, 3), F)), "2-D"),
        ("android", graph("MatMul", [2, 3, 4], np.ones((4, 4), F)), "2-D times"),
        ("android", graph("MatMul", [3, 4], [4, 4]), "constant"),
        ("android", graph("Gemm", [3, 4], [4, 4]), "transB"),
        ("android", graph("Gemm", [4, 4], np.ones((4, 4), F), transA=1), "transA"),
        ("android", graph("Gemm", [4, 4], np.ones((4, 4), F), alpha=2.0), "alpha"),
        ("android", graph("Gemm", [4, 4], np.ones((4, 4), F), np.ones((4, 4), F)), "vector"),
        ("android", graph("Clip", [4], F(-4), F(4)), "bounds"),
        ("android", graph("ReduceSum", [4]), "no such operator"),
        ("android", graph("Relu", [1, 1, 1, 1, 4]), "rank 5"),
        ("android", graph("Relu", [4], dtype=TensorProto.FLOAT16), "float16"),
        ("android", graph("QuantizeLinear", [4], F(1), np.int8(0)), "uint8"),
        ("android", graph("Relu", ["batch", 4]), "static"),
        ("jetson", graph("Relu", ["batch", 4]), "static"),
        ("jetson", graph("LayerNormalization", [4], np.ones(4, F), opset=17), "no such operator"),
        ("jetson", graph("QuantizeLinear", [4], F(1), np.uint8(3)), "no such operator"),
        ("jetson", graph("Conv", [1, 2, 9], [2, 2, 3]), "weights"),
        ("jetson", graph("Relu", [4], dtype=TensorProto.DOUBLE), "double"),
    ],
)
def test_the_node_that_breaks_a_rule_is_named(target, model, cause):
    assert any("culprit" in line and cause in line for line in violations(model, TARGETS[target]))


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
            assert violations(model, target) == []
