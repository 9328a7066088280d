"""TensorRT's measured time, kept beside its engines, so that `auto` need not start it again."""

import struct
from typing import Optional

from edge.bundle.archive import Bundle
from edge.device_facts import device_facts
from edge.errors import InputError, Say
from edge.inference.selection import PastTimes
from jetson.gpu.engine_cache import EngineCache, default_folder, engine_key
from jetson.gpu.tensorrt_library import BUILD_RECIPE

_TIME_MS = struct.Struct("<d")


class StoredTimes(PastTimes):
    def __init__(self, bundle: Bundle, precision: str, say: Say) -> None:
        self._bundle, self._precision, self._say = bundle, precision, say
        self._cache = EngineCache(default_folder(), ".time")

    def _key(self, runtime: str) -> str:
        # Asking TensorRT for its version would load it. A new JetPack shows in the kernel's.
        facts = device_facts()
        board = [str(facts[name]) for name in ("model", "system", "power_mode")]
        graphs = (self._bundle.graph(name, self._precision) for name in self._bundle.networks)
        return engine_key(b"".join(graphs), runtime, BUILD_RECIPE, *board)

    def recall_ms(self, runtime: str) -> Optional[float]:
        stored = self._cache.read(self._key(runtime))
        return None if stored is None else _TIME_MS.unpack(stored)[0]

    def keep(self, runtime: str, time_ms: float) -> None:
        try:
            self._cache.write(self._key(runtime), _TIME_MS.pack(time_ms))
        except InputError as error:
            self._say(f"{runtime} will be timed again at the next start: {error}")
