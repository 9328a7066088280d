"""Wraps TensorRT's Python API, and hides the differences among releases 8.2, 10.x and 11.x."""

import collections
import contextlib
import functools
import importlib
from typing import Any, Deque, Iterator, List, NamedTuple, Tuple

from edge.bundle.archive import FP32
from edge.errors import BackendError

# Part of each cached engine's key. Change it when `build` would give a different engine.
BUILD_RECIPE = "2"
_WORKSPACE_BYTES = 64 * 2**20  # 8.2 allows none by default; later releases, all of the RAM
_KEPT_ERRORS = 3


class Tensor(NamedTuple):
    """One of an engine's inputs or outputs."""

    name: str
    shape: Tuple[int, ...]
    is_input: bool


def _error_logger(trt: Any, errors: Deque[str]) -> Any:
    """A logger that collects errors. TensorRT's own would print them among the fixes."""

    class ErrorLogger(trt.ILogger):
        """It is defined here because its base class exists only once TensorRT is imported."""

        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.Logger.ERROR):
                errors.append(" ".join(message.split()))

    return ErrorLogger()


class TensorRt:
    """Builds, loads and inspects engines. Every failure raises BackendError."""

    def __init__(self, module: Any) -> None:
        self._trt = module
        self.version = str(module.__version__)
        self._errors: Deque[str] = collections.deque(maxlen=_KEPT_ERRORS)
        self._logger = _error_logger(module, self._errors)
        self._runtime: Any = None  # must outlive its engines

    def failure(self, action: str, cause: str = "") -> BackendError:
        cause = cause or "; ".join(self._errors) or "no reason given"
        self._errors.clear()
        return BackendError(f"TensorRT {self.version} cannot {action}: {cause}")

    @contextlib.contextmanager
    def attempt(self, action: str) -> Iterator[None]:
        """Turns any exception into a BackendError that names the action and the logged errors."""
        self._errors.clear()
        try:
            yield
        except BackendError:
            raise
        except Exception as error:  # the bindings raise built-in exceptions of many kinds
            raise self.failure(action, "; ".join([*self._errors, str(error)])) from None

    def build(self, graph: bytes, precision: str) -> bytes:
        """The serialized engine of an ONNX graph that is written in `precision`."""
        trt = self._trt
        with self.attempt("build an engine"):
            flags = trt.NetworkDefinitionCreationFlag
            # From release 10 the graph's own types can set the precision, and from 11 they must.
            typed = hasattr(flags, "STRONGLY_TYPED")
            builder = trt.Builder(self._logger)
            network = builder.create_network(
                1 << int(flags.STRONGLY_TYPED if typed else flags.EXPLICIT_BATCH)
            )
            parser = trt.OnnxParser(network, self._logger)
            if not parser.parse(graph):
                cause = parser.get_error(0).desc() if parser.num_errors else ""
                raise self.failure("parse the graph", " ".join(cause.split()))
            fp16_flag, plan = precision != FP32 and not typed, None
            if not typed:
                # Before release 10, an engine loads cuBLAS and cuDNN, hundreds of MB, by default.
                config = self._config(builder, fp16_flag)
                config.set_tactic_sources(0)
                plan = builder.build_serialized_network(network, config)
            if plan is None:  # on an old GPU, some layers may need cuBLAS or cuDNN
                self._errors.clear()
                plan = builder.build_serialized_network(network, self._config(builder, fp16_flag))
            if plan is None:
                raise self.failure("build an engine")
            return bytes(plan)

    def _config(self, builder: Any, fp16_flag: bool) -> Any:
        trt, config = self._trt, builder.create_builder_config()
        if hasattr(config, "set_memory_pool_limit"):
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
        else:
            config.max_workspace_size = _WORKSPACE_BYTES
        # TF32 is on by default, and would round an Orin's FP32 products to a 10-bit mantissa.
        config.clear_flag(trt.BuilderFlag.TF32)
        if fp16_flag:
            config.set_flag(trt.BuilderFlag.FP16)
        return config

    def deserialize(self, plan: bytes) -> Any:
        with self.attempt("load the engine"):
            if self._runtime is None:
                self._runtime = self._trt.Runtime(self._logger)
            engine = self._runtime.deserialize_cuda_engine(plan)
            if engine is None:
                raise self.failure("load the engine")
            return engine

    def tensors(self, engine: Any) -> List[Tensor]:
        """The engine's tensors, in the order in which `execute_v2` takes their addresses."""
        tensors = []
        for name, shape, dtype, is_input in self._bindings(engine):
            tensor = Tensor(name, tuple(shape), is_input)
            if dtype != self._trt.float32 or min(tensor.shape, default=1) < 1:
                raise self.failure("run the graph", f"{name} is not float32 of a fixed shape")
            tensors.append(tensor)
        return tensors

    def _bindings(self, engine: Any) -> Iterator[Tuple[str, Any, Any, bool]]:
        if hasattr(engine, "num_io_tensors"):
            for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
                is_input = engine.get_tensor_mode(name) == self._trt.TensorIOMode.INPUT
                yield name, engine.get_tensor_shape(name), engine.get_tensor_dtype(name), is_input
        else:
            for at in range(engine.num_bindings):
                shape, dtype = engine.get_binding_shape(at), engine.get_binding_dtype(at)
                yield engine.get_binding_name(at), shape, dtype, engine.binding_is_input(at)


# TensorRT keeps the first logger that it is given, for the life of the process.
_wrap_once = functools.lru_cache(maxsize=None)(TensorRt)


def import_tensorrt() -> TensorRt:
    try:
        return _wrap_once(importlib.import_module("tensorrt"))
    except Exception as error:  # a broken install fails in its loader, in many ways
        if isinstance(error, ModuleNotFoundError) and error.name == "tensorrt":
            raise BackendError("TensorRT is not installed for this Python") from None
        raise BackendError(f"TensorRT cannot be imported ({error})") from None
