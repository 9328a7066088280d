"""ONNX Runtime's C API through ctypes: Android has its library, but no Python package."""

import contextlib
import ctypes
import functools
import glob
import importlib.util
import os
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from typing import Any, Dict, Tuple

from edge.errors import BackendError
from edge.inference.onnx_backend import disable_telemetry

API_VERSION = 14
NNAPI_FUNCTION = "OrtSessionOptionsAppendExecutionProvider_Nnapi"
# These constants have the names that ONNX Runtime's headers give them.
ORT_LOGGING_LEVEL_FATAL = 4  # nothing is logged, since each call returns its error
ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT = 1
NNAPI_FLAG_USE_FP16, NNAPI_FLAG_CPU_DISABLED = 1, 4
OrtDeviceAllocator = OrtMemTypeDefault = 0

_P = c_void_p
# Each function's index in struct OrtApi, and the types of its arguments.
FUNCTIONS: Dict[str, Tuple[int, Tuple[Any, ...]]] = {
    "GetErrorMessage": (2, (_P,)),
    "CreateEnv": (3, (c_int, c_char_p, _P)),
    "DisableTelemetryEvents": (6, (_P,)),
    "CreateSessionFromArray": (8, (_P, c_char_p, c_size_t, _P, _P)),
    "Run": (9, (_P, _P, _P, _P, c_size_t, _P, c_size_t, _P)),
    "CreateSessionOptions": (10, (_P,)),
    "SetSessionGraphOptimizationLevel": (23, (_P, c_int)),
    "SetIntraOpNumThreads": (24, (_P, c_int)),
    "SessionGetInputCount": (30, (_P, _P)),
    "SessionGetOutputCount": (31, (_P, _P)),
    "SessionGetInputTypeInfo": (33, (_P, c_size_t, _P)),
    "SessionGetOutputTypeInfo": (34, (_P, c_size_t, _P)),
    "SessionGetInputName": (36, (_P, c_size_t, _P, _P)),
    "SessionGetOutputName": (37, (_P, c_size_t, _P, _P)),
    "CreateTensorWithDataAsOrtValue": (49, (_P, _P, c_size_t, _P, c_size_t, c_int, _P)),
    "CastTypeInfoToTensorInfo": (55, (_P, _P)),
    "GetTensorElementType": (60, (_P, _P)),
    "GetDimensionsCount": (61, (_P, _P)),
    "GetDimensions": (62, (_P, _P, c_size_t)),
    "CreateCpuMemoryInfo": (69, (c_int, c_int, _P)),
    "AllocatorFree": (76, (_P, _P)),
    "GetAllocatorWithDefaultOptions": (78, (_P,)),
    "ReleaseStatus": (93, (_P,)),
    "ReleaseMemoryInfo": (94, (_P,)),
    "ReleaseSession": (95, (_P,)),
    "ReleaseValue": (96, (_P,)),
    "ReleaseTypeInfo": (98, (_P,)),
    "ReleaseSessionOptions": (100, (_P,)),
    "AddSessionConfigEntry": (130, (_P, c_char_p, c_char_p)),
}


class _ApiBase(ctypes.Structure):
    """The C struct OrtApiBase."""

    _fields_ = (
        ("GetApi", CFUNCTYPE(POINTER(c_void_p), c_uint32)),
        ("GetVersionString", CFUNCTYPE(c_char_p)),
    )


class OrtApi:
    """Calls the library's functions by name, and raises their errors as BackendError."""

    def __init__(self, library: Any) -> None:
        self._library = library
        library.OrtGetApiBase.restype = POINTER(_ApiBase)
        base = library.OrtGetApiBase().contents
        self.version: str = base.GetVersionString().decode()
        table = base.GetApi(API_VERSION)
        if not table:
            raise BackendError(f"ONNX Runtime {self.version} is older than 1.{API_VERSION}")
        self.functions = {
            name: CFUNCTYPE(None if name.startswith("Release") else _P, *arguments)(table[index])
            for name, (index, arguments) in FUNCTIONS.items()
        }
        # A process has one environment, which is never released.
        self.environment = self.get("CreateEnv", ORT_LOGGING_LEVEL_FATAL, b"wifiloc")
        self.call("DisableTelemetryEvents", self.environment)

    def check(self, status: Any) -> None:
        if status:
            message = ctypes.string_at(self.functions["GetErrorMessage"](status))
            self.functions["ReleaseStatus"](status)
            one_line = " ".join(message.decode(errors="replace").split())
            raise BackendError(f"ONNX Runtime: {one_line}")

    def call(self, name: str, *arguments: Any) -> None:
        self.check(self.functions[name](*arguments))

    def get(self, name: str, *arguments: Any, kind: Any = c_void_p) -> Any:
        """Calls a function whose last argument receives its result."""
        result = kind()
        self.call(name, *arguments, ctypes.byref(result))
        return result.value

    def own(self, stack: contextlib.ExitStack, kind: str, name: str, *arguments: Any) -> int:
        """Gets a handle, which `stack` will free with the function Release<kind>."""
        handle: int = self.get(name, *arguments)
        stack.callback(self.functions["Release" + kind], handle)
        return handle

    def append_nnapi(self, options: int, flags: int) -> None:
        function = getattr(self._library, NNAPI_FUNCTION, None)
        if function is None:
            raise BackendError("this build of ONNX Runtime has no NNAPI")
        function.restype, function.argtypes = _P, (_P, c_uint32)
        self.check(function(options, flags))


def load_library() -> ctypes.CDLL:
    """Loads the desktop wheel's library if there is one, or else the one packed in the APK."""
    disable_telemetry()
    wheel = importlib.util.find_spec("onnxruntime")
    folder = glob.escape(os.path.dirname(wheel.origin)) if wheel and wheel.origin else None
    paths = glob.glob(os.path.join(folder, "capi", "libonnxruntime.*")) if folder else []
    try:
        return ctypes.CDLL(paths[0] if paths else "libonnxruntime.so")
    except OSError as error:
        raise BackendError(f"ONNX Runtime cannot be loaded ({error})") from None


@functools.lru_cache(maxsize=None)
def shared_api() -> OrtApi:
    return OrtApi(load_library())
