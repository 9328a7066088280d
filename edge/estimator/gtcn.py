"""One floor's streaming GTCN: fresh readings in, a position out."""

import math

import numpy as np

from edge.cached import Fresh
from edge.constants import USUAL_GAIN
from edge.errors import BackendError
from edge.estimator.position import Position
from edge.features.rolling import MAX_GAP_S, MIN_STEP_S, STEP_S, WINDOW_STEPS, FeatureStream
from edge.inference.backend import Backend
from edge.scan import RANGE
from edge.site import GtcnSpec

# The step graph's tensors.
FEATURES, STATE = "features", "state"
ANCHOR_WEIGHTS, SPREAD, NEXT_STATE = "anchor_weights", "spread", "next_state"

MIN_DEVIATION_M = 0.05
MAX_CORRELATION = 0.95
MAX_LOG_DEVIATION = 6.0


class GtcnStream:
    def __init__(self, spec: GtcnSpec, backend: Backend) -> None:
        self._backend, self._aps = backend, frozenset(spec.aps)
        self._needs_ranges = spec.quantities[0].name == RANGE
        self._limit = spec.quantities[0].limit
        self.features = FeatureStream(backend.inputs[FEATURES])
        self._state, self._next_state = backend.inputs[STATE], backend.outputs[NEXT_STATE]
        self._weights, self._spread = backend.outputs[ANCHOR_WEIGHTS][0], backend.outputs[SPREAD][0]
        # Coordinates stay out of the graph and in float64, whatever the graph's precision. The
        # column of ones undoes any rounding in the sum of the weights.
        self._anchors_m = np.column_stack([spec.anchors_m, np.ones(len(spec.anchors_m))])
        self._quantities = [
            (
                quantity.name == RANGE,
                {ap: row * len(spec.aps) + node for node, ap in enumerate(spec.aps)},
                quantity.centre,
                quantity.spread,
                quantity.limit,
            )
            for row, quantity in enumerate(spec.quantities)
        ]
        self.reset()

    def reset(self) -> None:
        self._step_s = -math.inf

    def takes(self, fresh: Fresh) -> bool:
        for ap, value in fresh.ranges_m if self._needs_ranges else fresh.rss_dbm:
            if ap in self._aps and value <= self._limit:
                return True
        return False

    def add(self, fresh: Fresh) -> bool:
        """True if it opens a step. Otherwise the open step will run again, with these added."""
        gap_s = fresh.time_s - self._step_s
        opens = gap_s >= MIN_STEP_S
        if opens:
            if gap_s > MAX_GAP_S:
                gap_s = STEP_S
                self.features.reset()
                self.restart()
            else:
                self._state[...] = self._next_state
            self._step_s = fresh.time_s
            self._channels = self.features.open_step(fresh.time_s, gap_s)
        channels = self._channels
        for is_range, channel_of, centre, spread, limit in self._quantities:
            for ap, value in fresh.ranges_m if is_range else fresh.rss_dbm:
                if ap in channel_of and value <= limit:
                    channels[channel_of[ap]] = (value - centre) / spread
        self.features.compute()
        return opens

    def restart(self) -> None:
        """Forgets earlier steps' outputs, but not their readings."""
        self._state.fill(0)

    def counts(self) -> np.ndarray:
        """Of the readings behind each channel's median."""
        return self.features.shares * WINDOW_STEPS

    def run(self) -> Position:
        self._backend.run()
        x_m, y_m, total = self._weights.dot(self._anchors_m).tolist()
        log_x, log_y, tilt = self._spread.tolist()
        if not (0.5 < total < 2 and math.isfinite(log_x + log_y + tilt)):
            raise BackendError("the network's output is not a position")
        most = MAX_LOG_DEVIATION
        deviation_x_m = MIN_DEVIATION_M + math.exp(log_x if log_x < most else most)
        deviation_y_m = MIN_DEVIATION_M + math.exp(log_y if log_y < most else most)
        gain = USUAL_GAIN
        return Position(
            x_m / total,
            y_m / total,
            gain * deviation_x_m * deviation_x_m,
            gain * deviation_x_m * deviation_y_m * MAX_CORRELATION * math.tanh(tilt),
            gain * deviation_y_m * deviation_y_m,
        )
