"""The backend's build code on a real parser and builder. TensorRT-RTX needs no GPU for that."""

import importlib
import importlib.util

import pytest

from edge.errors import BackendError
from jetson.gpu.tensorrt_backend import TensorRtRuntime
from jetson.gpu.tensorrt_library import TensorRt
from tests.support import need

pytestmark = pytest.mark.slow


@pytest.fixture(scope="session")
def library():
    need(importlib.util.find_spec("tensorrt_rtx_bindings"), "the TensorRT-RTX wheels")
    importlib.import_module("tensorrt_rtx_libs")  # loads the shared libraries
    return TensorRt(importlib.import_module("tensorrt_rtx_bindings"))


@pytest.mark.parametrize("precision", TensorRtRuntime(print).graphs)
@pytest.mark.parametrize("site", ["room", "office"])
def test_every_graph_for_the_jetson_builds(library, request, site, precision, capfd):
    bundle = request.getfixturevalue(site)
    capfd.readouterr()
    assert {network["kind"] for network in bundle.networks.values()} == {"gtcn", "heterognn"}
    for name in bundle.networks:
        graph = bundle.graph(name, precision)
        # A plan holds the weights, so a small one would mean that the network was dropped.
        assert len(library.build(graph, precision)) > len(graph) / 2
    assert capfd.readouterr().out == ""


def test_the_parser_refuses_an_unknown_operator_in_one_line(library, room, capfd):
    graph = room.graph("gtcn-0", "fp32")
    assert b"Relu" in graph
    with pytest.raises(BackendError, match="cannot parse the graph") as caught:
        library.build(graph.replace(b"Relu", b"Nope"), "fp32")
    assert "\n" not in str(caught.value) and capfd.readouterr() == ("", "")


def test_the_real_bindings_have_the_names_that_running_an_engine_uses(library):
    trt = importlib.import_module("tensorrt_rtx_bindings")
    engine = "num_io_tensors get_tensor_name get_tensor_mode get_tensor_shape get_tensor_dtype"
    assert {*engine.split(), "create_execution_context"} <= set(dir(trt.ICudaEngine))
    assert hasattr(trt.IExecutionContext, "execute_v2") and hasattr(trt.TensorIOMode, "INPUT")
