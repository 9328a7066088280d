"""The interface that each inference runtime implements."""

import abc
from typing import Callable, Dict

import numpy as np

# This is ORT_DISABLE_ALL. At any other level, ONNX Runtime folds transposes into matrix products,
# which NNAPI then refuses. The phone loads graphs at this level, so export checks them at it too.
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
        """Frees the runtime's resources. The arrays must not be used afterwards."""

    def __enter__(self) -> "Backend":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


# Loads the bundle's network of that name.
NetworkLoader = Callable[[str], Backend]


class Runtime(abc.ABC):
    """A factory of backends. It is cheap to create, and imports its library only on first use."""

    name: str
    accelerator = False
    # Maps each precision that it can run in to the precision of the graph that it must be given.
    graphs: Dict[str, str]

    @abc.abstractmethod
    def load(self, graph: bytes, precision: str) -> Backend:
        """Raises BackendError if the runtime is missing or refuses the graph."""

    @abc.abstractmethod
    def version(self) -> str:
        """Raises BackendError if the runtime is missing."""
