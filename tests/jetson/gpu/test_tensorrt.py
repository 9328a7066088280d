"""The backend against the strict stand-ins. Nothing here touches a GPU."""

import contextlib
import json
import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.bundle.archive import load_bundle
from edge.bundle.onnx_reader import half_clip_bounds
from edge.clock import MonotonicClock
from edge.errors import BackendError
from edge.estimator.localizer import Localizer
from edge.inference.networks import Inference, LoadedNetworks
from edge.inference.onnx_backend import OnnxRuntime
from edge.inference.selection import start_inference
from jetson.gpu import cuda_runtime, tensorrt_backend
from jetson.gpu.engine_cache import EngineCache, engine_key
from jetson.gpu.tensorrt_backend import TensorRtRuntime
from tests.jetson.gpu.tensorrt_standin import NANO, RELEASES, Cudart, make_tensorrt
from tests.support import follow, need, new_localizer, refusal
from tests.test_released import SITE, WALK
from wifiloc.cli import main


@pytest.fixture(scope="session")
def built_cudart(tmp_path_factory):
    need(shutil.which("gcc"), "gcc")
    return Cudart(tmp_path_factory.mktemp("cudart"))


@pytest.fixture
def cudart(built_cudart):
    built_cudart.library.standin_reset()
    yield built_cudart
    built_cudart.library.standin_reset()


@pytest.fixture
def install(cudart, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def install(version=NANO):
        module, state = make_tensorrt(version, cudart)
        monkeypatch.setitem(sys.modules, "tensorrt", module)
        return state

    yield install
    assert (cudart["live"], cudart["misuses"]) == (0, 0)


@pytest.fixture
def graph(room):
    return room.graph("gtcn-0", "fp32")


def load(graph, precision="fp32", say=print):
    return TensorRtRuntime(say).load(graph, precision)


def open_engine(bundle, runtime, precision="fp32"):
    return contextlib.closing(LoadedNetworks(bundle, runtime, precision, MonotonicClock()))


def positions(fixes):
    return np.array([(fix.x_m, fix.y_m, float(fix.floor or 0)) for fix in fixes])


@pytest.mark.parametrize("version", RELEASES)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_each_release_gives_the_fixes_of_the_cpu(install, office, office_walk, version, precision):
    state, scans = install(version), office_walk[::8]
    with open_engine(office, TensorRtRuntime(print), precision) as engine:
        fixes = follow(Localizer(office, engine.backends.__getitem__), scans)
    expected = follow(new_localizer(office, precision), scans)
    np.testing.assert_allclose(positions(fixes), positions(expected), atol=1e-4)
    # TF32 is never left on, and half precision is asked for in the release's own way.
    flags = ["FP16"] if (version, precision) == (NANO, "fp16") else []
    assert len(state.builds) == len(office.networks)
    for build in state.builds:
        assert (build["flags"], build["typed"]) == (flags, version != NANO)
        assert build["workspace_bytes"] <= 2**28


@pytest.mark.parametrize("version", ["8.0.1.6", NANO, "8.4.1.5"])
def test_released_fp16_is_refused_with_the_remedy_where_it_is_misread(install, version, capsys):
    state, locate = install(version), ["locate", SITE, "--replay", WALK, "--precision", "fp16"]
    line = refusal(capsys, *locate, "--backend", "tensorrt")
    assert "wifiloc export SITE --target jetson" in line and not state.builds
    said, released = [], load_bundle(str(SITE))
    runtimes = [TensorRtRuntime(print), OnnxRuntime()]
    with start_inference(released, runtimes, "auto", "fp16", MonotonicClock(), said.append):
        assert said[0].startswith("backend: onnxruntime in fp16") and "wifiloc export" in said[0]


@pytest.mark.parametrize(
    "version, precision", [(NANO, "fp32"), ("10.3.0", "fp16"), ("11.1.0", "fp16")]
)
def test_released_graphs_run_where_they_are_read_rightly(install, version, precision):
    state = install(version)
    with open_engine(load_bundle(str(SITE)), TensorRtRuntime(print), precision):
        assert len(state.builds) == 3


if sys.version_info >= (3, 11):  # a Nano's Python cannot export

    @pytest.mark.slow
    def test_exported_again_the_released_fp16_runs_on_a_nano(install, tmp_path):
        state, path = install(), str(tmp_path / "site.wifiloc")
        assert main(["export", str(SITE), "--target", "jetson", "-o", path]) == 0
        with open_engine(load_bundle(path), TensorRtRuntime(print), "fp16"):
            assert len(state.builds) == 3


def test_unrefused_the_released_fp16_gives_wrong_numbers_on_a_nano(install, monkeypatch):
    install()
    monkeypatch.setattr(tensorrt_backend, "half_clip_bounds", lambda graph: [])
    with pytest.raises(BackendError, match="wrong numbers from gtcn-0 in fp16"):
        open_engine(load_bundle(str(SITE)), TensorRtRuntime(print), "fp16")


@given(st.binary(max_size=40), st.integers(0, 6000))
def test_a_damaged_graph_is_read_or_refused_as_not_onnx(room, damage, at):
    graph = room.graph("gtcn-0", "fp16")
    for damaged in damage, graph[:at], graph[:at] + damage + graph[at + len(damage) :]:
        try:
            assert half_clip_bounds(damaged) == []
        except ValueError as error:
            assert "not ONNX" in str(error)


def test_a_run_is_two_copies_and_no_allocation(install, cudart, graph):
    install()
    with load(graph) as backend:
        arrays = [*backend.inputs.values(), *backend.outputs.values()]
        assert all(a.dtype == np.float32 and a.flags.c_contiguous for a in arrays)
        for _ in range(10):
            backend.run()
        assert (cudart["allocations"], cudart["copies"]) == (2, 20)
    backend.close()
    assert (cudart["live"], cudart["misuses"]) == (0, 0)


def test_an_engine_is_kept_for_its_graph_precision_release_and_gpu(install, cudart, room, graph):
    def builds(*arguments):
        before = len(state.builds)
        load(*arguments).close()
        return len(state.builds) - before

    state = install()
    assert [builds(graph), builds(graph)] == [1, 0]
    assert [builds(graph, "fp16"), builds(room.graph("heterognn", "fp32"))] == [1, 1]
    cudart["major"] = 8
    assert builds(graph) == 1
    cudart["major"] = 5
    state = install("10.3.0")
    assert builds(graph) == 1
    state = install()
    assert builds(graph) == 0


@pytest.mark.parametrize("damage", ["cut", "emptied", "refused by TensorRT"])
def test_a_bad_cached_engine_is_built_again_once(install, graph, tmp_path, damage):
    state = install()
    load(graph).close()
    (path,) = (tmp_path / "wifiloc" / "engines").iterdir()
    if damage == "refused by TensorRT":
        state.patch += 1
    else:
        path.write_bytes(path.read_bytes()[: 1000 if damage == "cut" else 0])
    for _ in range(2):
        with load(graph) as backend:
            backend.run()
    assert len(state.builds) == 2 and list(path.parent.iterdir()) == [path]


@given(st.binary(min_size=1), st.integers(0), st.integers(1, 255))
def test_no_changed_byte_reaches_tensorrt(tmp_path, monkeypatch, plan, at, change):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache, key = EngineCache(), engine_key(b"graph", "fp32")
    cache.write(key, plan)
    assert cache.read(key) == plan
    path = tmp_path / "wifiloc" / "engines" / (key + ".engine")
    content = bytearray(path.read_bytes())
    path.with_name("other.engine").write_bytes(content)
    content[at % len(content)] ^= change
    path.write_bytes(content)
    assert cache.read(key) is None and cache.read("other") is None


def test_a_cache_that_cannot_be_written_only_costs_time(install, graph, tmp_path):
    install()
    (tmp_path / "wifiloc").write_text("a file in the folder's place")
    said = []
    with load(graph, say=said.append) as backend:
        backend.run()
    assert "built again at the next start" in said[-1] and str(tmp_path) in said[-1]


@pytest.mark.parametrize("version", RELEASES)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("builder", "CUDA initialization failure"),
        ("build", "Could not find any implementation"),
        ("context", "out of memory"),
        ("half tensors", "is not float32"),
        ("execute", "launch failure"),
        ("wrong numbers", "wrong numbers"),
    ],
)
def test_a_fault_is_a_backend_error_with_its_cause(install, room, version, fault, cause):
    install(version).fault = fault
    with pytest.raises(BackendError, match=cause) as caught:
        open_engine(room, TensorRtRuntime(print))
    assert "INT64" not in str(caught.value)


def test_refusals_before_the_first_run(install, cudart, graph, monkeypatch):
    install()
    with pytest.raises(BackendError, match="cannot parse the graph"):
        load(b"not a graph")
    cudart["allocations_left"] = 1
    with pytest.raises(BackendError, match="cudaMalloc: out of memory"):
        load(graph)
    cudart["status"] = 100
    with pytest.raises(BackendError, match=r"no CUDA-capable device.*video group"):
        load(graph)
    monkeypatch.setattr(cuda_runtime, "_LIBRARIES", ["libcudart.so.absent"])
    with pytest.raises(BackendError, match="libcudart is not found"):
        load(graph)


def test_a_gpu_fault_in_mid_walk_moves_to_the_cpu(install, cudart, room, walk):
    install()
    said = []
    gpu, cpu = (
        LoadedNetworks(room, runtime, "fp32", MonotonicClock())
        for runtime in (TensorRtRuntime(print), OnnxRuntime())
    )
    with Inference(gpu, cpu, said.append) as inference:
        localizer = Localizer(room, inference.load)
        fixes = follow(localizer, walk[:20])
        cudart["status"] = 700
        fixes += follow(localizer, walk[20:40])
    assert len(said) == 1 and "illegal memory access" in said[0]
    expected = follow(new_localizer(room), walk[:40])
    np.testing.assert_allclose(positions(fixes), positions(expected), atol=1e-4)


def test_locate_on_a_nano_with_no_onnx_runtime(install, trained, monkeypatch, capsys):
    install()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    site, log = str(trained / "room.wifiloc"), str(trained / "room_walk.csv")
    assert main(["locate", site, "--replay", log, "--fast"]) == 0
    out, err = capsys.readouterr()
    assert "backend: tensorrt in fp32" in err
    assert {json.loads(line)["status"] for line in out.splitlines()} >= {"ok"}


def test_without_tensorrt_auto_passes_over_it(trained, room, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    said = []
    runtimes = [TensorRtRuntime(said.append), OnnxRuntime()]
    with start_inference(room, runtimes, "auto", "fp32", MonotonicClock(), said.append):
        assert len(said) == 1 and said[0].startswith("backend: onnxruntime")
    locate = ["locate", trained / "room.wifiloc", "--replay", trained / "room_walk.csv"]
    assert "TensorRT is not installed" in refusal(capsys, *locate, "--backend", "tensorrt")


def test_a_broken_install_is_a_backend_error(tmp_path, monkeypatch):
    (tmp_path / "tensorrt.py").write_text("raise OSError('libnvinfer.so.8: cannot open')")
    monkeypatch.syspath_prepend(str(tmp_path))
    monkeypatch.delitem(sys.modules, "tensorrt", raising=False)
    with pytest.raises(BackendError, match="libnvinfer"):
        TensorRtRuntime(print).version()


def test_the_standins_refuse_wrong_names_sizes_and_pointers(cudart):
    trt, _ = make_tensorrt(NANO, cudart)
    assert not hasattr(trt, "MemoryPoolType") and not hasattr(trt, "TensorIOMode")
    cuda, values = cuda_runtime.Cuda(), np.zeros(64, np.float32)
    address = cuda.allocate(values.nbytes)
    cuda.upload(address, values)
    for wrong in address + 256, address & 0xFFFFFFFF, values.ctypes.data:
        with pytest.raises(BackendError, match="invalid argument"):
            cuda.upload(wrong, values)
    for wrong, shape in (address, [65]), (address + 4, [1]):
        with pytest.raises(AssertionError):
            cudart.array(wrong, shape)
