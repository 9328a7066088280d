"""Runs the site's HeteroGNN, which scores floors and cells from one scan's levels."""

import math
from typing import Tuple

import numpy as np

from edge.errors import BackendError
from edge.features.rssi_weights import edge_slots, edge_weights
from edge.inference.backend import Backend
from edge.site import HeteroGnnSpec

# The graph's tensors.
EDGE_WEIGHTS, FLOOR_LOGITS, CELL_LOGITS = "edge_weights", "floor_logits", "cell_logits"


def run_heterognn(
    spec: HeteroGnnSpec,
    backend: Backend,
    aps: np.ndarray,
    physical_aps: np.ndarray,
    rss_dbm: np.ndarray,
) -> Tuple[np.ndarray, np.ndarray]:
    """Returns the floors' and cells' logits, which the next run overwrites."""
    vector = backend.inputs[EDGE_WEIGHTS][0]
    slots = edge_slots(aps, rss_dbm, spec.band_limits_dbm, len(vector) // spec.bands)
    vector.fill(0)
    vector[slots] = edge_weights(physical_aps, rss_dbm, spec.weight_power)
    backend.run()
    floor_logits, cell_logits = backend.outputs[FLOOR_LOGITS][0], backend.outputs[CELL_LOGITS][0]
    if not math.isfinite(floor_logits.sum() + cell_logits.sum()):
        raise BackendError("the network's output is not a number")
    return floor_logits, cell_logits
