"""The site's HeteroGNN: one picture of the airwaves in, floor probabilities and a position out.

The survey places that the picture is most like refine both, since they err in other ways.
"""

from typing import Dict, Optional, Sequence, Tuple

import numpy as np

from edge.bundle.fingerprint_map import PlaceMap
from edge.errors import BackendError
from edge.estimator import rssi_audit
from edge.estimator.rssi_offset import RssiOffset
from edge.features.rssi_weights import edge_weights
from edge.fix import Position, Reason
from edge.inference.backend import Backend
from edge.site import AccessPoint, HeteroGnnSpec

# The graph's tensors.
EDGE_WEIGHTS, FLOOR_LOGITS, CELL_LOGITS = "edge_weights", "floor_logits", "cell_logits"

_MEDIAN_ITERATIONS = 3
_UNLIKENESS_SCALE = 0.02
_MAP_FLOOR_SHARE, _MAP_POSITION_SHARE = 0.5, 0.4


def _softmax(logits: np.ndarray) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise BackendError("the network's output is not a number")
    chance = np.exp(logits.astype(float) - logits.max())
    return chance / chance.sum()


class LogitReader:
    """Reads the network's outputs. Coordinates stay out of the graph, and in float64."""

    def __init__(self, spec: HeteroGnnSpec, places: Optional[PlaceMap]) -> None:
        self._spec, self._places = spec, places
        self._cells = [np.array(cells, np.intp) for cells in spec.floor_cells]
        self._cells_m = [np.reshape(spec.cells_m, (-1, 2))[cells] for cells in self._cells]

    def floors(self, logits: np.ndarray, unlikeness: np.ndarray) -> np.ndarray:
        if self._places:
            self._likeness = _softmax(unlikeness / -_UNLIKENESS_SCALE)
            votes = np.bincount(self._places.floor, self._likeness, len(logits))
            logits = logits + _MAP_FLOOR_SHARE * (np.log(votes + 1e-6) - logits)
        return _softmax(logits)

    def position(self, cell_logits: np.ndarray, floor: int) -> Position:
        """Of the scan last given to `floors`, if it was taken on this floor."""
        chance, cells_m = _softmax(cell_logits[self._cells[floor]]), self._cells_m[floor]
        xy_m = chance.dot(cells_m)
        # Towards the geometric median, which a far second guess does not drag into a wall.
        for _ in range(_MEDIAN_ITERATIONS):
            pull = chance / np.hypot(np.hypot(*(cells_m - xy_m).T), self._spec.cell_m)
            xy_m = pull.dot(cells_m) / pull.sum()
        if self._places:
            pull = self._likeness * (self._places.floor == floor)
            if pull.any():
                xy_m += _MAP_POSITION_SHARE * pull.dot(self._places.xy_m - xy_m) / pull.sum()
        offsets_m = cells_m - xy_m
        cov_m2 = (chance * offsets_m.T).dot(offsets_m) + np.eye(2) * self._spec.cell_m**2 / 12
        (xx_m2, xy_m2), (_, yy_m2) = (self._spec.variance_gain * cov_m2).tolist()
        return Position(float(xy_m[0]), float(xy_m[1]), xx_m2, xy_m2, yy_m2)


class Fingerprinter:
    def __init__(
        self,
        spec: HeteroGnnSpec,
        aps: Sequence[AccessPoint],
        backend: Backend,
        places: PlaceMap,
        refine: bool = True,
    ) -> None:
        self._backend, self._aps, self._places = backend, aps, places
        self._units = np.array([ap.unit for ap in aps])
        self._reader = LogitReader(spec, places if refine else None)
        self.offset = RssiOffset(places)
        self.doubt: Optional[Reason] = None  # about the picture last classified
        self.aps = 0  # physical APs behind it

    def classify(
        self, rss_dbm: Dict[int, float], known_offset_db: float = 0.0, sweep: bool = False
    ) -> np.ndarray:
        """The probability of each floor, from raw RSS by AP index. A sweep teaches the offset."""
        learned_db = self.offset.beyond_db(known_offset_db)
        offset_db = known_offset_db + learned_db
        aps, levels_dbm = np.array(list(rss_dbm)), np.array(list(rss_dbm.values())) - offset_db
        weights, unlikeness = self._weigh(aps, levels_dbm)
        found = rssi_audit.misfit(self._places, aps, levels_dbm, unlikeness)
        if sweep and rssi_audit.measures_offset(found, self._places, self._units[aps]):
            self.offset.observe(found.place, offset_db - found.faintness_db)
        self.doubt, units = rssi_audit.doubt(found, self._places), self._units[aps]
        if rssi_audit.accused(found, self._places, units):
            self.doubt = rssi_audit.left_out(self._aps, units[found.loudest])
            kept = units != units[found.loudest]
            aps, units = aps[kept], units[kept]
            weights, unlikeness = self._weigh(aps, levels_dbm[kept])
        self.aps = len(set(units.tolist()))
        vector = self._backend.inputs[EDGE_WEIGHTS][0]
        vector.fill(0)
        vector[aps] = weights
        self._backend.run()
        return self._reader.floors(self._backend.outputs[FLOOR_LOGITS][0], unlikeness)

    def _weigh(self, aps: np.ndarray, rss_dbm: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        weights = edge_weights(np.zeros_like(aps), self._units[aps], rss_dbm)
        return weights, self._places.unlikeness(aps, weights)

    def position(self, floor: int) -> Position:
        """Of the picture last classified, if it was taken on this floor."""
        return self._reader.position(self._backend.outputs[CELL_LOGITS][0], floor)
