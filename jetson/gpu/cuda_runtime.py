"""The few libcudart calls that inference needs. ctypes avoids pycuda, which needs a compiler."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, Dict, List

import numpy as np

from edge.errors import BackendError

# Oldest first: a driver runs older runtimes, but not newer ones.
_LIBRARIES = (
    "libcudart.so.10.2",
    "libcudart.so.11.0",
    "libcudart.so.12",
    "libcudart.so.13",
    "libcudart.so",
    "/usr/local/cuda/lib64/libcudart.so",
)
# Without these declarations, ctypes would truncate pointers to 32 bits.
_ARGUMENTS: Dict[str, List[Any]] = {
    "cudaDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cudaDriverGetVersion": [POINTER(c_int)],
    "cudaFree": [c_void_p],
    "cudaGetDeviceProperties": [c_void_p, c_int],
    "cudaGetErrorString": [c_int],
    "cudaMalloc": [POINTER(c_void_p), c_size_t],
    "cudaMemcpy": [c_void_p, c_void_p, c_size_t, c_int],
}
_DEVICE = 0
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # enum cudaDeviceAttr
_TO_DEVICE, _TO_HOST = 1, 2  # enum cudaMemcpyKind
# cudaDeviceProp changes with each release, but it starts with the name and is about 1 kB.
_PROPERTIES_BYTES = 8192


def _open_library() -> ctypes.CDLL:
    for name in _LIBRARIES:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    raise BackendError("libcudart is not found; add CUDA's lib64 folder to LD_LIBRARY_PATH")


class Cuda:
    """Allocates and copies memory on the first GPU. Every failure raises BackendError."""

    def __init__(self) -> None:
        self._library = _open_library()
        for name, arguments in _ARGUMENTS.items():
            if not hasattr(self._library, name):
                raise BackendError(f"this libcudart has no {name}")
            getattr(self._library, name).argtypes = arguments
        self._library.cudaGetErrorString.restype = c_char_p

    def _call(self, name: str, *arguments: object) -> None:
        status = getattr(self._library, name)(*arguments)
        if status:
            cause = self._library.cudaGetErrorString(status).decode(errors="replace")
            raise BackendError(f"{name}: {cause}")

    def _integer(self, name: str, *arguments: int) -> int:
        value = c_int()
        self._call(name, byref(value), *arguments)
        return value.value

    def describe_gpu(self) -> str:
        """The GPU's name, compute capability and driver version, on which an engine depends."""
        properties = ctypes.create_string_buffer(_PROPERTIES_BYTES)
        try:
            self._call("cudaGetDeviceProperties", properties, _DEVICE)
        except BackendError as error:
            raise BackendError(
                f"no usable GPU ({error}); on a Jetson, the user must be in the video group, "
                "and on JetPack 6 in render too"
            ) from None
        name = properties.value.decode(errors="replace")
        major = self._integer("cudaDeviceGetAttribute", _CAPABILITY_MAJOR, _DEVICE)
        minor = self._integer("cudaDeviceGetAttribute", _CAPABILITY_MINOR, _DEVICE)
        return f"{name}, sm_{major}{minor}, driver {self._integer('cudaDriverGetVersion')}"

    def allocate(self, size_bytes: int) -> int:
        address = c_void_p()
        self._call("cudaMalloc", byref(address), size_bytes)
        return address.value or 0

    def free(self, address: int) -> None:
        """Never raises: after a GPU fault every call fails, and the fault has been reported."""
        self._library.cudaFree(address)

    def upload(self, address: int, values: np.ndarray) -> None:
        self._call("cudaMemcpy", address, values.ctypes.data, values.nbytes, _TO_DEVICE)

    def download(self, values: np.ndarray, address: int) -> None:
        self._call("cudaMemcpy", values.ctypes.data, address, values.nbytes, _TO_HOST)
