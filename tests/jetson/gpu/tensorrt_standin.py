"""A strict TensorRT that computes with ONNX Runtime in the stand-in libcudart's memory.

Each release has only names that its real bindings have, and no attribute can be added.
"""

import ctypes
import enum
import functools
import json
import subprocess
import types
from pathlib import Path

import numpy as np

from edge.bundle.onnx_reader import fields, half_clip_bounds
from edge.inference.onnx_backend import disable_telemetry

NANO = "8.2.1.9"
RELEASES = (NANO, "10.3.0", "11.1.0")
_TENSOR_RAW_DATA = 9  # its field number in onnx.proto

disable_telemetry()


class Cudart:
    """Builds and loads the library. The loader then finds it by its name, as on a Nano."""

    def __init__(self, folder):
        name, source = "libcudart.so.10.2", Path(__file__).with_name("cudart_standin.c")
        path = str(folder / name)
        subprocess.check_call(
            ["gcc", "-shared", "-fPIC", "-Wl,-soname," + name, "-o", path, str(source)]
        )
        self.library = ctypes.CDLL(path)
        self.library.standin_memory.argtypes = [ctypes.c_uint64, ctypes.c_size_t]
        self.library.standin_memory.restype = ctypes.POINTER(ctypes.c_float)

    def __getitem__(self, name):
        return ctypes.c_int.in_dll(self.library, "standin_" + name).value

    def __setitem__(self, name, value):
        ctypes.c_int.in_dll(self.library, "standin_" + name).value = value

    def array(self, address, shape):
        assert type(address) is int and address % 256 == 0, "misaligned address"
        memory = self.library.standin_memory(address, 4 * int(np.prod(shape)))
        assert memory, "the tensor is not inside an allocation"
        return np.ctypeslib.as_array(memory, tuple(shape))


def _enum(name, members):
    # As with pybind11, a member converts with int() but is no integer.
    base = enum.Enum("Base", [], type=type("Convertible", (), {"__int__": lambda m: m.value}))
    return base(name, members)


def _with_bounds_misread(model):
    """8.2 takes four bytes from each bound of a Clip, as float32. A half has only the low two."""
    for tensor in half_clip_bounds(model):
        (half,) = fields(tensor)[_TENSOR_RAW_DATA]
        misread = np.frombuffer(half + bytes(2), np.float32).astype(np.float16).tobytes()
        assert tensor.endswith(half)
        model = model.replace(tensor, tensor[:-2] + misread)
    return model


Severity = _enum("Severity", {"INTERNAL_ERROR": 0, "ERROR": 1, "WARNING": 2, "INFO": 3})
DataType = _enum("DataType", {"FLOAT": 0, "HALF": 1})
TensorIOMode = _enum("TensorIOMode", {"NONE": 0, "INPUT": 1, "OUTPUT": 2})
MemoryPoolType = _enum("MemoryPoolType", {"WORKSPACE": 0})
_CREATION_FLAGS = {
    8: {"EXPLICIT_BATCH": 0, "EXPLICIT_PRECISION": 1},
    10: {"EXPLICIT_BATCH": 0, "STRONGLY_TYPED": 1},
    11: {"STRONGLY_TYPED": 0},
}


class Installation:
    """One installed release. It records the builds, and tests set its `fault` and `patch`."""

    def __init__(self, version, cudart):
        import onnxruntime  # now, since a test may hide it from wifiloc later

        self._onnxruntime = onnxruntime
        self.version, self.major, self.cudart = version, int(version.split(".")[0]), cudart
        self.builds, self.patch, self.fault, self._loggers = [], 0, None, set()

    def session_of(self, graph):
        options = self._onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        providers = ["CPUExecutionProvider"]
        return self._onnxruntime.InferenceSession(graph, options, providers=providers)

    def register(self, logger):
        assert isinstance(logger, ILogger) and logger._initialised
        self._loggers.add(logger)
        assert len(self._loggers) == 1, "the logger differs from the one already given"

    def error(self, message):
        (logger,) = self._loggers
        logger.log(Severity.WARNING, "Your ONNX model has been generated with INT64 weights")
        logger.log(Severity.ERROR, message)

    def plan_header(self):
        return json.dumps([self.version, self.patch, self.cudart["major"]]).encode()


class ILogger:
    def __init__(self):
        self._initialised = True


class Logger(ILogger):
    ERROR, WARNING = Severity.ERROR, Severity.WARNING


class Network:
    __slots__ = ("_flags", "_graph")


class OnnxParser:
    __slots__ = ("_errors", "_network", "_state")

    def __init__(self, state, network, logger):
        state.register(logger)
        self._state, self._network, self._errors = state, network, []

    def parse(self, model):
        major = self._state.major
        try:
            assert major > 8 or self._network._flags & 1, "needs an explicit batch dimension"
            self._state.session_of(model)
            self._network._graph = _with_bounds_misread(model) if major == 8 else model
        except Exception as cause:
            self._errors.append(str(cause))
        return not self._errors

    num_errors = property(lambda self: len(self._errors))

    def get_error(self, index):
        return types.SimpleNamespace(desc=lambda: self._errors[index])


class Config:
    __slots__ = ("_flags", "_tactic_sources", "_workspace")

    def __init__(self, workspace_bytes, tactic_sources):
        self._flags = {"TF32"}
        self._workspace, self._tactic_sources = workspace_bytes, tactic_sources

    def set_tactic_sources(self, tactic_sources):
        self._tactic_sources = tactic_sources
        return True

    def set_flag(self, flag):
        assert type(flag).__name__ == "BuilderFlag"
        self._flags.add(flag.name)

    def clear_flag(self, flag):
        assert type(flag).__name__ == "BuilderFlag"
        self._flags.discard(flag.name)


class Config8(Config):
    __slots__ = ()
    max_workspace_size = property(None, lambda self, size: setattr(self, "_workspace", size))


class Config10(Config):
    __slots__ = ()

    def set_memory_pool_limit(self, pool, pool_size):
        assert pool is MemoryPoolType.WORKSPACE
        self._workspace = pool_size


class Builder:
    __slots__ = ("_state",)

    def __init__(self, state, logger):
        self._state = state
        state.register(logger)
        if state.fault == "builder":
            state.error("CUDA initialization failure")
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def create_network(self, flags=0):
        assert type(flags) is int and flags < 1 << len(_CREATION_FLAGS[self._state.major])
        network = Network()
        network._flags = flags
        return network

    def create_builder_config(self):
        if self._state.major == 8:
            return Config8(0, tactic_sources=0b111)  # cuBLAS, cuBLASLt and cuDNN
        return Config10(2**33, tactic_sources=0)

    def build_serialized_network(self, network, config):
        state, flags = self._state, sorted(config._flags)
        typed = state.major == 11 or (state.major == 10 and bool(network._flags & 2))
        if typed and "FP16" in flags:
            return state.error("a strongly typed network takes no precision flag")
        if state.fault == "build" or not config._workspace:
            return state.error("Could not find any implementation for node")
        if state.fault == "needs cuBLAS" and not config._tactic_sources & 1:
            return state.error("Could not find any implementation for node")
        state.tactic_sources = config._tactic_sources
        state.builds.append({"flags": flags, "typed": typed, "workspace_bytes": config._workspace})
        return memoryview(state.plan_header() + b"\n" + network._graph)


class Runtime:
    __slots__ = ("_state",)

    def __init__(self, state, logger):
        self._state = state
        state.register(logger)

    def deserialize_cuda_engine(self, serialized_engine):
        header, graph = bytes(serialized_engine).split(b"\n", 1)
        if header != self._state.plan_header():
            return self._state.error("The engine plan file is not compatible")
        engine_type = Engine8 if self._state.major == 8 else Engine10
        return engine_type(self._state, self._state.session_of(graph))


class Engine:
    __slots__ = ("_inputs", "_session", "_shapes", "_state")

    def __init__(self, state, session):
        self._state, self._session = state, session
        self._inputs = {tensor.name for tensor in session.get_inputs()}
        # Nothing promises the graph's order, or inputs first.
        tensors = sorted(session.get_inputs() + session.get_outputs(), key=lambda t: t.name)
        self._shapes = {tensor.name: tensor.shape for tensor in reversed(tensors)}

    def _name(self, index):
        return list(self._shapes)[index]

    def _dtype(self, name):
        assert name in self._shapes
        return DataType.HALF if self._state.fault == "half tensors" else DataType.FLOAT

    def create_execution_context(self):
        if self._state.fault == "context":
            return self._state.error("out of memory")
        return Context(self)


class Engine8(Engine):
    __slots__ = ()
    num_bindings = property(lambda self: len(self._shapes))
    get_binding_name = Engine._name

    def get_binding_shape(self, index):
        return self._shapes[self._name(index)]

    def get_binding_dtype(self, index):
        return self._dtype(self._name(index))

    def binding_is_input(self, index):
        return self._name(index) in self._inputs


class Engine10(Engine):
    __slots__ = ()
    num_io_tensors = property(lambda self: len(self._shapes))
    get_tensor_name, get_tensor_dtype = Engine._name, Engine._dtype

    def get_tensor_shape(self, name):
        return self._shapes[name]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name in self._inputs else TensorIOMode.OUTPUT


class Context:
    __slots__ = ("_engine",)

    def __init__(self, engine):
        self._engine = engine

    def execute_v2(self, bindings):
        engine, state = self._engine, self._engine._state
        assert len(bindings) == len(engine._shapes), "one address for each tensor"
        arrays = {
            name: state.cudart.array(address, shape)
            for address, (name, shape) in zip(bindings, engine._shapes.items())
        }
        spans = sorted((a, a + array.nbytes) for a, array in zip(bindings, arrays.values()))
        assert all(a[1] <= b[0] for a, b in zip(spans, spans[1:])), "tensors overlap"
        if state.fault == "execute":
            return bool(state.error("Cuda Runtime (unspecified launch failure)"))
        names = [name for name in arrays if name not in engine._inputs]
        results = engine._session.run(names, {name: arrays[name] for name in engine._inputs})
        for name, result in zip(names, results):
            arrays[name][...] = result * (1.01 if state.fault == "wrong numbers" else 1)
        return True


def make_tensorrt(version, cudart):
    """Returns the `tensorrt` module of that release, and its Installation."""
    state, module = Installation(version, cudart), types.ModuleType("tensorrt")
    module.__version__, module.float32 = version, DataType.FLOAT
    builder_flags = {"FP16": 0, "TF32": 7} if state.major < 11 else {"TF32": 6}
    public = [ILogger, Logger, DataType, _enum("BuilderFlag", builder_flags)]
    public.append(_enum("NetworkDefinitionCreationFlag", _CREATION_FLAGS[state.major]))
    if state.major > 8:
        public += [TensorIOMode, MemoryPoolType]
    for item in public:
        setattr(module, item.__name__, item)
    for item in OnnxParser, Builder, Runtime:
        setattr(module, item.__name__, functools.partial(item, state))
    return module, state
