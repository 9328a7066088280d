"""The seam behind which inference runtimes differ."""

import abc
from typing import Callable, Dict

import numpy as np

# ONNX Runtime's ORT_DISABLE_ALL. At any other level it folds transposes into products that NNAPI
# refuses. The phone loads graphs at this level, and export checks them at it.
NNAPI_OPTIMIZATION_LEVEL = 0


class Backend(abc.ABC):
    """One fixed-shape graph, loaded.

    `inputs` and `outputs` are contiguous float32 arrays by tensor name, allocated once. The caller
    writes into the inputs, calls `run`, and reads the outputs before the next call.
    """

    inputs: Dict[str, np.ndarray]
    outputs: Dict[str, np.ndarray]

    @abc.abstractmethod
    def run(self) -> None:
        """Returns when the outputs are ready. Raises BackendError if the runtime fails."""

    @abc.abstractmethod
    def close(self) -> None:
        """Frees what the runtime holds. The arrays must not be used afterwards."""

    def __enter__(self) -> "Backend":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


# Loads the bundle's network of that name.
NetworkLoader = Callable[[str], Backend]


class Runtime(abc.ABC):
    """A maker of backends. Creating one is free; it imports its vendor's library on first use."""

    name: str
    accelerator = False
    # Each precision that it runs, and the precision of the graph that it needs for that.
    graphs: Dict[str, str]

    @abc.abstractmethod
    def load(self, graph: bytes, precision: str) -> Backend:
        """Raises BackendError if the runtime is missing or refuses the graph."""

    @abc.abstractmethod
    def version(self) -> str:
        """Raises BackendError if the runtime is missing."""
