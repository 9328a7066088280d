"""The phone's runtimes: ONNX Runtime on one CPU thread, and on NNAPI."""

import contextlib
import ctypes
import functools
import weakref
from ctypes import byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any, Callable, Dict, List, Optional, Tuple

import numpy as np

from android_bridge.inference import ort_api
from android_bridge.inference.ort_api import OrtApi, shared_api
from edge.bundle.archive import FP32, PRECISIONS
from edge.errors import BackendError
from edge.inference.backend import NNAPI_OPTIMIZATION_LEVEL, Backend, Runtime

NO_CPU_FALLBACK = b"session.disable_cpu_ep_fallback"
_ANEURALNETWORKS_DEVICE_CPU = 2


class CApiBackend(Backend):
    """One graph in an ONNX Runtime session, which reads and writes the numpy arrays in place."""

    def __init__(self, api: OrtApi, graph: bytes, nnapi_flags: Optional[int] = None) -> None:
        self._api = api
        with contextlib.ExitStack() as stack:
            session = self._open(stack, graph, nnapi_flags)
            self.inputs = self._arrays(session, "Input")
            self.outputs = self._arrays(session, "Output")
            input_names, inputs = self._bind(stack, self.inputs)
            output_names, outputs = self._bind(stack, self.outputs)
            arguments = input_names, inputs, len(inputs), output_names, len(outputs), outputs
            self._run: Optional[Callable[[], Any]] = functools.partial(
                api.functions["Run"], session, None, *arguments
            )
            self._release = weakref.finalize(self, stack.pop_all().close)
        # Nothing is released at exit, when another thread may still be inside `run`.
        self._release.atexit = False

    def _open(self, stack: contextlib.ExitStack, graph: bytes, nnapi_flags: Optional[int]) -> int:
        api = self._api
        options = api.own(stack, "SessionOptions", "CreateSessionOptions")
        api.call("SetIntraOpNumThreads", options, 1)
        if nnapi_flags is not None:
            api.call("SetSessionGraphOptimizationLevel", options, NNAPI_OPTIMIZATION_LEVEL)
            # Otherwise what NNAPI refuses would run on the CPU, and be reported as NNAPI.
            api.call("AddSessionConfigEntry", options, NO_CPU_FALLBACK, b"1")
            api.append_nnapi(options, nnapi_flags)
        return api.own(
            stack, "Session", "CreateSessionFromArray", api.environment, graph, len(graph), options
        )

    def _arrays(self, session: int, side: str) -> Dict[str, np.ndarray]:
        api, arrays = self._api, {}
        allocator = api.get("GetAllocatorWithDefaultOptions")
        for index in range(api.get(f"SessionGet{side}Count", session, kind=c_size_t)):
            with contextlib.ExitStack() as stack:
                text = api.get(f"SessionGet{side}Name", session, index, allocator)
                stack.callback(api.call, "AllocatorFree", allocator, text)
                name = ctypes.string_at(text).decode()
                info = api.own(stack, "TypeInfo", f"SessionGet{side}TypeInfo", session, index)
                arrays[name] = np.zeros(self._shape(name, info), np.float32)
        return arrays

    def _shape(self, name: str, type_info: int) -> List[int]:
        api = self._api
        tensor = api.get("CastTypeInfoToTensorInfo", type_info)
        element = tensor and api.get("GetTensorElementType", tensor, kind=c_int)
        if element == ort_api.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
            shape = (c_int64 * api.get("GetDimensionsCount", tensor, kind=c_size_t))()
            api.call("GetDimensions", tensor, shape, len(shape))
            if all(size > 0 for size in shape):
                return list(shape)
        raise BackendError(f"{name} is not a float32 tensor of fixed shape")

    def _bind(self, stack: contextlib.ExitStack, arrays: Dict[str, np.ndarray]) -> Tuple[Any, Any]:
        """Returns C arrays of the names and of tensors that share the numpy arrays' memory."""
        api = self._api
        on_cpu = ort_api.OrtDeviceAllocator, ort_api.OrtMemTypeDefault
        memory = api.own(stack, "MemoryInfo", "CreateCpuMemoryInfo", *on_cpu)
        values = [
            api.own(
                stack,
                "Value",
                "CreateTensorWithDataAsOrtValue",
                memory,
                array.ctypes.data,
                array.nbytes,
                (c_int64 * array.ndim)(*array.shape),
                array.ndim,
                ort_api.ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
            )
            for array in arrays.values()
        ]
        names = [name.encode() for name in arrays]
        return (c_char_p * len(names))(*names), (c_void_p * len(values))(*values)

    def run(self) -> None:
        if self._run is None:
            raise BackendError("the backend is closed")
        self._api.check(self._run())

    def close(self) -> None:
        self._run = None
        self._release()


class CpuRuntime(Runtime):
    """Runs a graph on one CPU thread."""

    name = "onnxruntime"

    def __init__(self, api: Callable[[], OrtApi] = shared_api) -> None:
        self._api = api
        self.graphs = dict(zip(PRECISIONS, PRECISIONS))

    def load(self, graph: bytes, precision: str) -> Backend:
        return CApiBackend(self._api(), graph)

    def version(self) -> str:
        return self._api().version


class NnapiRuntime(CpuRuntime):
    """Runs a whole graph on NNAPI's accelerators, or refuses it."""

    name = "nnapi"
    accelerator = True

    def __init__(
        self, api: Callable[[], OrtApi] = shared_api, device_library: str = "libneuralnetworks.so"
    ) -> None:
        super().__init__(api)
        self._device_library = device_library
        self.graphs["fp16"] = FP32  # NNAPI relaxes the arithmetic, and takes no FP16 tensors

    def load(self, graph: bytes, precision: str) -> Backend:
        _require_accelerator(self._device_library)
        relaxed = ort_api.NNAPI_FLAG_USE_FP16 if precision == "fp16" else 0
        return CApiBackend(self._api(), graph, ort_api.NNAPI_FLAG_CPU_DISABLED | relaxed)


def _require_accelerator(library_name: str) -> None:
    """Without an accelerator, ONNX Runtime lets NNAPI use its CPU driver despite the flags."""
    try:
        # NNAPI's threads need the library to stay loaded, and ctypes never unloads one.
        library = ctypes.CDLL(library_name)
    except OSError as error:
        raise BackendError(f"this device has no NNAPI ({error})") from None
    if not hasattr(library, "ANeuralNetworks_getDeviceCount"):
        raise BackendError("NNAPI needs Android 10 or later")
    for index in range(_nnapi_get(library.ANeuralNetworks_getDeviceCount, c_uint32()).value):
        device = _nnapi_get(library.ANeuralNetworks_getDevice, c_void_p(), c_uint32(index))
        kind = _nnapi_get(library.ANeuralNetworksDevice_getType, c_int32(), device)
        if kind.value != _ANEURALNETWORKS_DEVICE_CPU:
            return
    raise BackendError("this phone has no NNAPI accelerator, so NNAPI would use the CPU")


def _nnapi_get(function: Any, result: Any, *arguments: Any) -> Any:
    """Calls a function whose last argument receives its result."""
    status = function(*arguments, byref(result))
    if status:
        raise BackendError(f"NNAPI's {function.__name__} failed with code {status}")
    return result
