"""The ctypes backend on the desktop wheel's real library."""

import ctypes
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from android_bridge.inference import ort_api
from android_bridge.inference.ort_backend import NO_CPU_FALLBACK, CpuRuntime
from edge.bundle.archive import FP32, PRECISIONS
from edge.errors import BackendError
from edge.inference.backend import NNAPI_OPTIMIZATION_LEVEL
from edge.inference.onnx_backend import OnnxBackend, OnnxRuntime
from edge.inference.self_test import input_array
from tests.android_bridge.published import ort_headers
from tests.support import need
from tests.trained import ROOT


@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_graph_agrees_with_the_python_api(office, precision):
    assert len(office.networks) == 3 and CpuRuntime().version() == OnnxRuntime().version()
    for name in office.networks:
        graph = office.graph(name, precision)
        with CpuRuntime().load(graph, precision) as ours, OnnxBackend(graph) as theirs:
            cases = {tensor: office.array(input_array(name, tensor)) for tensor in theirs.inputs}
            for case in zip(*cases.values()):
                for backend in ours, theirs:
                    for tensor, values in zip(cases, case):
                        backend.inputs[tensor][...] = values
                    backend.run()
                for tensor, values in theirs.outputs.items():
                    assert values.any()
                    np.testing.assert_allclose(ours.outputs[tensor], values, rtol=1e-5, atol=1e-6)


def c_kind(declaration):
    if "*" in declaration:
        return "pointer"
    return ctypes.c_size_t if "size_t" in declaration else ctypes.c_int


@pytest.mark.slow
def test_the_table_and_constants_are_the_headers(tmp_path):
    need(shutil.which("gcc"), "gcc")
    headers = ort_headers()
    facts = [
        f"offsetof(OrtApi, {name}) == {index} * sizeof(void*)"
        for name, (index, _) in ort_api.FUNCTIONS.items()
    ]
    facts += [
        f"{name} == {value}"
        for name, value in vars(ort_api).items()
        if re.match("ORT_|ONNX_|NNAPI_FLAG|Ort", name) and isinstance(value, int)
    ]
    assert len(facts) == len(ort_api.FUNCTIONS) + 6
    facts += [f"ORT_DISABLE_ALL == {NNAPI_OPTIMIZATION_LEVEL}"]
    facts += ["offsetof(OrtApiBase, GetVersionString) == sizeof(void*)"]
    facts += [f"ORT_API_VERSION >= {ort_api.API_VERSION}"]
    source = tmp_path / "facts.c"
    source.write_text(
        '#include <stddef.h>\n#include "nnapi_provider_factory.h"\n'
        f"OrtStatus* (*nnapi)(OrtSessionOptions*, uint32_t) = {ort_api.NNAPI_FUNCTION};\n"
        + "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    )
    gcc = ["gcc", f"-I{headers}/session", f"-I{headers}/providers/nnapi", str(source)]
    subprocess.run([*gcc, "-fsyntax-only", "-Werror=incompatible-pointer-types"], check=True)

    text = subprocess.check_output([*gcc, "-E", "-P"], text=True)
    table = re.search(r"(?s)struct OrtApi \{.*?\n\};", text).group()
    for name, (_, arguments) in ort_api.FUNCTIONS.items():
        result, listed = re.search(rf"(\S+)\(\s*\*\s*{name}\)\(([^)]*)\)", table).groups()
        ours = ["pointer" if a in (ctypes.c_void_p, ctypes.c_char_p) else a for a in arguments]
        assert ours == [c_kind(argument) for argument in listed.split(",")], name
        assert (result == "void") == name.startswith("Release")
    keys = (headers / "session" / "onnxruntime_session_options_config_keys.h").read_text()
    assert f'"{NO_CPU_FALLBACK.decode()}"' in keys


def test_bad_graphs_and_late_runs_are_errors(room):
    import onnx

    with pytest.raises(BackendError, match="ONNX Runtime: "):
        CpuRuntime().load(b"not a graph", FP32)
    model = onnx.parser.parse_model(
        '<ir_version: 7, opset_import: ["": 13]> g (float[N] x) => (float[N] y) {y = Relu(x)}'
    )
    with pytest.raises(BackendError, match="x is not a float32 tensor of fixed shape"):
        CpuRuntime().load(model.SerializeToString(), FP32)
    backend = CpuRuntime().load(room.graph(next(iter(room.networks)), FP32), FP32)
    backend.close()
    with pytest.raises(BackendError, match="closed"):
        backend.run()


def test_every_handle_is_released(room):
    api, held = ort_api.OrtApi(ort_api.load_library()), []
    real_get = api.get

    def get(name, *arguments, **options):
        value = real_get(name, *arguments, **options)
        held.extend([value] * bool(re.match("Create|SessionGet.*(Name|Info)", name)))
        return value

    def counted(function):
        return lambda *arguments: (held.remove(arguments[-1]), function(*arguments))[1]

    api.get = get
    for name, function in api.functions.items():
        if re.match("Release(?!Status)|AllocatorFree", name):
            api.functions[name] = counted(function)
    with CpuRuntime(lambda: api).load(room.graph(next(iter(room.networks)), FP32), FP32):
        assert len(held) > 5
    with pytest.raises(BackendError):
        CpuRuntime(lambda: api).load(b"not a graph", FP32)
    assert held == []


def test_telemetry_is_off_before_the_library_loads():
    script = (
        "import ctypes, os, sys; from android_bridge.inference import ort_api\n"
        "ctypes.CDLL = lambda path: print(os.environ['ORT_DISABLE_TELEMETRY'])\n"
        "ort_api.load_library(); print('onnxruntime' in sys.modules)"
    )
    clean = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    out = subprocess.check_output([sys.executable, "-c", script], env=clean, cwd=ROOT, text=True)
    assert out.split() == ["1", "False"]
