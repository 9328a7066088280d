"""The site's HeteroGNN: one scan's levels in, floors and a position on each out."""

from typing import List, Tuple

import numpy as np

from edge.errors import BackendError
from edge.estimator.position import Position, moments, softmax
from edge.features.rssi_weights import edge_weights
from edge.inference.backend import Backend
from edge.site import HeteroGnnSpec

# The graph's tensors.
EDGE_WEIGHTS, FLOOR_LOGITS, CELL_LOGITS = "edge_weights", "floor_logits", "cell_logits"

_MEDIAN_ITERATIONS = 2


class Cells:
    """Reads the cell head. Coordinates stay out of the graph, and in float64."""

    def __init__(self, spec: HeteroGnnSpec) -> None:
        self._spec = spec
        self._cells = [np.array(cells, np.intp) for cells in spec.floor_cells]
        self._cells_m = [np.reshape(spec.cells_m, (-1, 2))[cells] for cells in self._cells]

    def position(self, cell_logits: np.ndarray, floor: int) -> Position:
        spec, cells_m = self._spec, self._cells_m[floor]
        chance = softmax(cell_logits[self._cells[floor]])
        spread = moments(chance, cells_m, spec.cell_m**2 / 12, spec.variance_gain)
        # Towards the geometric median, which a far second guess does not drag into a wall.
        xy_m = np.array(spread[:2])
        for _ in range(_MEDIAN_ITERATIONS):
            pull = chance / np.hypot(np.hypot(*(cells_m - xy_m).T), spec.cell_m)
            xy_m = pull.dot(cells_m) / pull.sum()
        return Position(xy_m.item(0), xy_m.item(1), *spread[2:])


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
