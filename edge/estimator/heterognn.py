"""The site's HeteroGNN: one scan's levels in, floors and a position on each out."""

from typing import List, Tuple

import numpy as np

from edge.errors import BackendError
from edge.features.rssi_weights import edge_weights
from edge.inference.backend import Backend

# The graph's tensors.
EDGE_WEIGHTS, FLOOR_LOGITS, CELL_LOGITS = "edge_weights", "floor_logits", "cell_logits"


def run_heterognn(
    backend: Backend, aps: np.ndarray, physical_aps: np.ndarray, rss_dbm: np.ndarray
) -> Tuple[List[float], np.ndarray]:
    """The floors' logits, and the cells'. The arrays hold one entry for each reading."""
    vector = backend.inputs[EDGE_WEIGHTS][0]
    vector.fill(0)
    vector[aps] = edge_weights(physical_aps, rss_dbm)
    backend.run()
    floor_logits, cell_logits = (backend.outputs[name][0] for name in (FLOOR_LOGITS, CELL_LOGITS))
    if not np.isfinite(floor_logits.sum() + cell_logits.sum()):
        raise BackendError("the network's output is not a number")
    return floor_logits.tolist(), cell_logits
