"""The TensorRT backend. It builds engines on the device, and allocates their buffers once."""

import contextlib
from typing import Any, Dict, Sequence

import numpy as np

from edge.bundle.onnx_reader import half_clip_bounds
from edge.errors import BackendError, InputError, Say
from edge.inference.backend import Backend, Runtime
from jetson.gpu.cuda_runtime import Cuda
from jetson.gpu.engine_cache import EngineCache, engine_key
from jetson.gpu.tensorrt_library import BUILD_RECIPE, Tensor, TensorRt, import_tensorrt

_ALIGNMENT_BYTES = 256  # what TensorRT asks of each tensor's address
_FIRST_TO_READ_HALF_BOUNDS = (8, 5)  # the first release that parses FP16 bounds of Clip rightly


class _TensorBuffer:
    """Holds several tensors contiguously, on the host and on the GPU, so one copy moves them all.

    The host's memory is not pinned, since on a Nano pinned memory bypasses the CPU's cache.
    """

    def __init__(self, cuda: Cuda, tensors: Sequence[Tensor]) -> None:
        spans, end = [], 0
        for tensor in tensors:
            start = end + -end % _ALIGNMENT_BYTES  # rounded up
            end = start + 4 * int(np.prod(tensor.shape))
            spans.append(slice(start, end))
        self.host = np.zeros(end, np.uint8)
        self.address = cuda.allocate(end)
        self.arrays: Dict[str, np.ndarray] = {}
        self.addresses: Dict[str, int] = {}
        for tensor, span in zip(tensors, spans):
            self.arrays[tensor.name] = self.host[span].view(np.float32).reshape(tensor.shape)
            self.addresses[tensor.name] = self.address + span.start


class TensorRtBackend(Backend):
    """Runs one engine: it uploads the inputs, executes, and downloads the outputs."""

    def __init__(self, library: TensorRt, cuda: Cuda, engine: Any) -> None:
        self._library, self._cuda, self._engine = library, cuda, engine
        with library.attempt("prepare the engine"), contextlib.ExitStack() as stack:
            tensors = library.tensors(engine)
            self._in = _TensorBuffer(cuda, [tensor for tensor in tensors if tensor.is_input])
            stack.callback(cuda.free, self._in.address)
            self._out = _TensorBuffer(cuda, [tensor for tensor in tensors if not tensor.is_input])
            stack.callback(cuda.free, self._out.address)
            self._context = engine.create_execution_context()
            if self._context is None:
                raise library.failure("prepare the engine")
            self._allocations = stack.pop_all()
        self.inputs, self.outputs = self._in.arrays, self._out.arrays
        addresses = {**self._in.addresses, **self._out.addresses}
        self._addresses = [addresses[tensor.name] for tensor in tensors]

    def run(self) -> None:
        with self._library.attempt("run the engine"):
            self._cuda.upload(self._in.address, self._in.host)
            if not self._context.execute_v2(self._addresses):
                raise self._library.failure("run the engine")
            self._cuda.download(self._out.host, self._out.address)

    def close(self) -> None:
        self._context = None  # a context must be freed before its engine
        self._engine = None
        self._allocations.close()


def _refuse_misread_graph(library: TensorRt, graph: bytes) -> None:
    """Older parsers silently read a Clip's FP16 bounds as float32, and so compute nonsense."""
    with library.attempt("parse the graph"):
        release = tuple(int(part) for part in library.version.split(".")[:2])
        if release < _FIRST_TO_READ_HALF_BOUNDS and half_clip_bounds(graph):
            raise BackendError(
                f"TensorRT {library.version} misreads this bundle's FP16 graphs; on the "
                "workstation, run `wifiloc export SITE --target jetson -o SITE` on it again"
            )


class TensorRtRuntime(Runtime):
    """Loads a graph's engine from the cache, or builds and caches it."""

    name = "tensorrt"
    accelerator = True

    def __init__(self, say: Say) -> None:
        self.graphs = {"fp32": "fp32", "fp16": "fp16"}
        self._say = say

    def load(self, graph: bytes, precision: str) -> Backend:
        library, cuda = import_tensorrt(), Cuda()
        # CUDA is queried before TensorRT starts, since its error for a missing GPU is clearer.
        key = engine_key(graph, precision, library.version, cuda.describe_gpu(), BUILD_RECIPE)
        _refuse_misread_graph(library, graph)
        cache = EngineCache()
        plan = cache.read(key)
        if plan is not None:
            # TensorRT may refuse the plan after an upgrade that the key misses. It is then rebuilt.
            with contextlib.suppress(BackendError):
                return TensorRtBackend(library, cuda, library.deserialize(plan))
        self._say(f"building a TensorRT engine in {precision}; later starts reuse it")
        plan = library.build(graph, precision)
        try:
            cache.write(key, plan)
        except InputError as error:
            self._say(f"the engine will be built again at the next start: {error}")
        return TensorRtBackend(library, cuda, library.deserialize(plan))

    def version(self) -> str:
        return import_tensorrt().version
