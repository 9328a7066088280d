"""Asks NNAPI whether the phone has an accelerator.

Without one, ONNX Runtime lets NNAPI use its own CPU driver, whatever the flags say.
"""

import ctypes
from ctypes import byref, c_int32, c_uint32, c_void_p
from typing import Any

from edge.errors import BackendError

LIBRARY = "libneuralnetworks.so"
ANEURALNETWORKS_DEVICE_CPU = 2


def require_accelerator(library_name: str) -> None:
    try:
        # ctypes never unloads it, which NNAPI's threads rely on.
        library = ctypes.CDLL(library_name)
    except OSError as error:
        raise BackendError(f"this device has no NNAPI ({error})") from None
    if not hasattr(library, "ANeuralNetworks_getDeviceCount"):
        raise BackendError("NNAPI needs Android 10 or later")
    for index in range(_get(library.ANeuralNetworks_getDeviceCount, c_uint32()).value):
        device = _get(library.ANeuralNetworks_getDevice, c_void_p(), c_uint32(index))
        kind = _get(library.ANeuralNetworksDevice_getType, c_int32(), device)
        if kind.value != ANEURALNETWORKS_DEVICE_CPU:
            return
    raise BackendError("this phone has no NNAPI accelerator, so NNAPI would use the CPU")


def _get(function: Any, result: Any, *arguments: Any) -> Any:
    """Calls a function whose last argument receives its result."""
    status = function(*arguments, byref(result))
    if status:
        raise BackendError(f"NNAPI's {function.__name__} failed with code {status}")
    return result
