"""Our TensorRT calls against NVIDIA's real bindings, which load beside empty libraries."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.jetson.boards import wheels
from tests.support import need, run
from tests.trained import ROOT

DESCRIBE = """
import ctypes, json, sys
for path in sys.argv[2:]:
    ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
sys.path.insert(0, sys.argv[1])
import tensorrt as trt
found = {name: "" for name in dir(trt)}
for name, kind in vars(trt).items():
    for member in dir(kind) if isinstance(kind, type) else []:
        found[name + "." + member] = str(getattr(getattr(kind, member, None), "__doc__", ""))
print(json.dumps(found))
"""
# Each method that we call, with the number of arguments that we pass.
CALLS = {
    "Builder.__init__": 1,
    "Builder.create_network": 1,
    "Builder.create_builder_config": 0,
    "Builder.build_serialized_network": 2,
    "OnnxParser.__init__": 2,
    "OnnxParser.parse": 1,
    "OnnxParser.get_error": 1,
    "ParserError.desc": 0,
    "IBuilderConfig.set_memory_pool_limit": 2,
    "IBuilderConfig.set_tactic_sources": 1,
    "IBuilderConfig.set_flag": 1,
    "IBuilderConfig.clear_flag": 1,
    "Runtime.__init__": 1,
    "Runtime.deserialize_cuda_engine": 1,
    "ICudaEngine.create_execution_context": 0,
    "ICudaEngine.get_tensor_name": 1,
    "ICudaEngine.get_tensor_mode": 1,
    "ICudaEngine.get_tensor_shape": 1,
    "ICudaEngine.get_tensor_dtype": 1,
    "IExecutionContext.execute_v2": 1,
}
CALLS_OF_8 = {
    f"ICudaEngine.{name}": 1
    for name in ("get_binding_name", "get_binding_shape", "get_binding_dtype", "binding_is_input")
}
NAMES = """BuilderFlag.TF32 BuilderFlag.FP16 ILogger.log Logger.ERROR MemoryPoolType.WORKSPACE
TensorIOMode.INPUT ICudaEngine.num_io_tensors OnnxParser.num_errors float32"""
NAMES_BY_MAJOR = {
    8: "NetworkDefinitionCreationFlag.EXPLICIT_BATCH IBuilderConfig.max_workspace_size "
    "ICudaEngine.num_bindings",
    10: "NetworkDefinitionCreationFlag.STRONGLY_TYPED",
}


def described(requirement, folder):
    """Each name in the bindings, with its docstring."""
    need(shutil.which("gcc") and shutil.which("readelf"), "gcc and binutils")
    package = wheels(["manylinux_2_17_x86_64"], "3.11", requirement) / "tensorrt_bindings"
    need(sys.version_info[:2] == (3, 11), "Python 3.11, for which these bindings are built")
    listing = run("-Wd", "--dyn-syms", package / "tensorrt.so", command=["readelf"])
    wanted = re.findall(r"GLOBAL +DEFAULT +UND (?!_?Py)(\w+)$", listing, re.MULTILINE)
    source = "".join(f"void {name}(void) {{}}\n" for name in wanted)
    libraries = [folder / name for name in re.findall(r"\[(libnv.*)\]", listing)]
    for path in libraries:
        command = ["gcc", "-shared", f"-Wl,-soname,{path.name}", "-o", path, "-xc", "-"]
        subprocess.run(command, input=source, text=True, check=True)
    return json.loads(run(package, *libraries, command=[sys.executable, "-c", DESCRIBE]))


def takes(docstring, count):
    """pybind11 writes each overload's signature into the docstring."""
    for signature in re.findall(r"\w+\(self: (.*)\) ->", docstring):
        parameters = re.split(r", \w+: ", signature)[1:]
        if sum(" = " not in one for one in parameters) <= count <= len(parameters):
            return True
    return False


@pytest.mark.parametrize(
    "major, requirement", [(8, "tensorrt-bindings==8.6.1"), (10, "tensorrt-cu12-bindings==10.3.0")]
)
@pytest.mark.slow
def test_the_bindings_take_our_calls(major, requirement, tmp_path):
    real = described(requirement, tmp_path)
    calls = dict(CALLS, **CALLS_OF_8 if major == 8 else {})
    assert [name for name, count in calls.items() if not takes(real[name], count)] == []
    assert not takes(real["Builder.build_serialized_network"], 1)
    assert {*NAMES.split(), *NAMES_BY_MAJOR[major].split()} <= set(real)
    assert ("NetworkDefinitionCreationFlag.STRONGLY_TYPED" in real) == (major == 10)


def test_every_method_that_we_call_is_listed():
    source = "".join(path.read_text() for path in (ROOT / "jetson/gpu").glob("tensorrt_*.py"))
    owners = r"\b(?:builder|parser|config|engine|self\._runtime|self\._context)"
    called = set(re.findall(owners + r"\.(\w+)\(", source))
    assert len(called) > 15 and called <= {name.split(".")[1] for name in {**CALLS, **CALLS_OF_8}}
