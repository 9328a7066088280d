"""Stores TensorRT's timings, so that `--backend auto` need not start TensorRT to compare them."""

import hashlib
import struct
from typing import Optional

from edge.bundle.archive import Bundle, graph_file
from edge.device_facts import device_facts
from edge.errors import InputError, Say
from edge.inference.backend import Runtime
from edge.inference.selection import PastTimes
from jetson.gpu.engine_cache import EngineCache, engine_key
from jetson.gpu.tensorrt_library import BUILD_RECIPE

_TIME_MS = struct.Struct("<d")


class StoredTimes(PastTimes):
    """Keeps one time for each bundle, runtime, precision and board, in the engine cache."""

    def __init__(self, bundle: Bundle, say: Say) -> None:
        self._bundle, self._say = bundle, say
        self._cache = EngineCache(".time")

    def _key(self, runtime: Runtime, precision: str) -> str:
        # Asking TensorRT for its version would load it. The kernel's version stands in for it.
        facts = device_facts()
        board = [str(facts[name]) for name in ("model", "system", "power_mode")]
        # The graphs are hashed separately, since joining them would copy them.
        files = (graph_file(name, precision) for name in self._bundle.networks)
        graphs = b"".join(hashlib.sha256(self._bundle.files.get(f, b"")).digest() for f in files)
        return engine_key(graphs, runtime.name, precision, BUILD_RECIPE, *board)

    def recall_ms(self, runtime: Runtime, precision: str) -> Optional[float]:
        stored = self._cache.read(self._key(runtime, precision))
        return None if stored is None else _TIME_MS.unpack(stored)[0]

    def keep(self, runtime: Runtime, precision: str, time_ms: float) -> None:
        try:
            self._cache.write(self._key(runtime, precision), _TIME_MS.pack(time_ms))
        except InputError as error:
            self._say(f"{runtime.name} will be timed again in {precision}: {error}")
