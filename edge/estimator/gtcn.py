"""Runs one floor's GTCN step by step, to turn fresh readings into a position."""

import math
from typing import NamedTuple, Tuple

import numpy as np

from edge.cached import Fresh
from edge.errors import BackendError
from edge.features.rolling import MAX_GAP_S, MIN_STEP_S, STEP_S, FeatureStream
from edge.inference.backend import Backend
from edge.profile import Profile
from edge.scan import RANGE
from edge.site import GtcnSpec

# The step graph's tensors.
FEATURES, STATE = "features", "state"
ANCHOR_WEIGHTS, SPREAD, NEXT_STATE = "anchor_weights", "spread", "next_state"

MIN_DEVIATION_M = 0.05
MAX_CORRELATION = 0.95
MAX_LOG_DEVIATION = 6.0


class Guess(NamedTuple):
    """A network's position, and the Cholesky factor of its covariance."""

    place_m: complex
    xx_m: float
    yx_m: float
    yy_m: float

    @property
    def area_m2(self) -> float:
        return self.xx_m * self.yy_m

    def shifted(self, errors: np.ndarray) -> np.ndarray:
        """Turns complex errors, in deviations, into places."""
        return (
            self.place_m
            + errors.real * complex(self.xx_m, self.yx_m)
            + errors.imag * (1j * self.yy_m)
        )

    def squared_distance(self, places_m: np.ndarray) -> np.ndarray:
        """The squared Mahalanobis distance of each place."""
        offsets_m = places_m - self.place_m
        x = offsets_m.real / self.xx_m
        y = (offsets_m.imag - self.yx_m * x) / self.yy_m
        return x * x + y * y


class GtcnStream:
    """Keeps the network's features and state from one scan to the next."""

    def __init__(self, spec: GtcnSpec, backend: Backend) -> None:
        self._backend, self._quantities = backend, spec.quantities
        self._nodes = {ap: node for node, ap in enumerate(spec.aps)}
        self._features = FeatureStream(backend.inputs[FEATURES])
        self._state, self._next_state = backend.inputs[STATE], backend.outputs[NEXT_STATE]
        self._weights, self._spread = backend.outputs[ANCHOR_WEIGHTS][0], backend.outputs[SPREAD][0]
        # Coordinates stay out of the graph and in float64, whatever the graph's precision. The
        # column of ones undoes any rounding in the sum of the weights.
        self._anchors_m = np.column_stack([spec.anchors_m, np.ones(len(spec.anchors_m))])
        self.reset()

    def reset(self) -> None:
        self._step_s = -math.inf

    def takes(self, fresh: Fresh) -> bool:
        """Whether the scan has a usable range of one of its APs, or a level if it has no ranges."""
        main = self._quantities[0]
        readings = fresh.ranges_m if main.name == RANGE else fresh.rss_dbm
        return any(ap in self._nodes and value <= main.limit for ap, value in readings)

    def add(self, fresh: Fresh, offsets: Profile) -> Tuple[np.ndarray, np.ndarray]:
        """Adds a scan to the features. Returns its channels, and their values less the offsets.

        A scan that comes too soon for a step of its own joins the open one, which will run again.
        """
        gap_s = fresh.time_s - self._step_s
        if gap_s >= MIN_STEP_S:
            if gap_s > MAX_GAP_S:
                gap_s = STEP_S
                self._features.reset()
                self._state.fill(0)
            else:
                self._state[...] = self._next_state
            self._step_s = fresh.time_s
            self._channels = self._features.open_step(fresh.time_s, gap_s)
        values = {}
        for row, (name, centre, spread, limit) in enumerate(self._quantities):
            offset = offsets.range_offset_m if name == RANGE else offsets.rss_offset_db
            for ap, value in fresh.ranges_m if name == RANGE else fresh.rss_dbm:
                if ap in self._nodes and value <= limit:
                    channel = row * len(self._nodes) + self._nodes[ap]
                    values[channel] = value - offset
                    self._channels[channel] = (value - offset - centre) / spread
        self._features.compute()
        return np.array(list(values), np.intp), np.array(list(values.values()))

    def silence(self, nodes: np.ndarray) -> None:
        """Hides the marked nodes' readings from the next run."""
        self._features.silence(nodes)

    def run(self, widening: float = 1.0) -> Guess:
        """Runs the open step, and multiplies the deviations of its position by `widening`."""
        self._backend.run()
        x_m, y_m, total = self._weights.dot(self._anchors_m).tolist()
        log_x, log_y, tilt = self._spread.tolist()
        if not (0.5 < total < 2 and math.isfinite(log_x + log_y + tilt)):
            raise BackendError("the network's output is not a position")
        along_x_m = widening * (MIN_DEVIATION_M + math.exp(min(log_x, MAX_LOG_DEVIATION)))
        along_y_m = widening * (MIN_DEVIATION_M + math.exp(min(log_y, MAX_LOG_DEVIATION)))
        correlation = MAX_CORRELATION * math.tanh(tilt)
        across_m = along_y_m * math.sqrt(1 - correlation**2)
        return Guess(complex(x_m, y_m) / total, along_x_m, correlation * along_y_m, across_m)
