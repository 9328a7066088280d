"""One floor's streaming GTCN: fresh readings in, a position out."""

import math
from typing import Dict, Optional, Sequence

import numpy as np

from edge.cached import Fresh
from edge.errors import BackendError
from edge.estimator.integrity import Integrity
from edge.features.rolling import MAX_GAP_S, MIN_STEP_S, STEP_S, WINDOW_S, FeatureStream
from edge.fix import Position, Reason
from edge.inference.backend import Backend
from edge.scan import FULL, RANGE
from edge.site import GtcnSpec

# The step graph's tensors.
FEATURES, STATE = "features", "state"
ANCHOR_WEIGHTS, SPREAD, NEXT_STATE = "anchor_weights", "spread", "next_state"

MIN_DEVIATION_M = 0.05
MAX_CORRELATION = 0.95
MAX_LOG_DEVIATION = 6.0
# An AP absent from a full scan is gone, but a log may stamp one scan's rows a little apart.
_FULL_SCAN_S = STEP_S - 0.001


class Tracker:
    def __init__(
        self,
        spec: GtcnSpec,
        units: Sequence[int],
        backend: Backend,
        integrity: Optional[Integrity] = None,
    ) -> None:
        """`units` gives the physical AP of each of the site's BSSIDs."""
        self._needs_ranges = spec.quantities[0].name == RANGE
        self._channel_units = [units[ap] for _ in spec.quantities for ap in spec.aps]
        self._run, self._integrity = backend.run, integrity
        self._features = FeatureStream(backend.inputs[FEATURES])
        self._state, self._next_state = backend.inputs[STATE], backend.outputs[NEXT_STATE]
        self._weights, self._spread = backend.outputs[ANCHOR_WEIGHTS][0], backend.outputs[SPREAD][0]
        # Coordinates stay out of the graph and in float64, whatever the graph's precision. The
        # column of ones undoes any rounding in the sum of the weights.
        self._anchors_m = np.column_stack([spec.anchors_m, np.ones(len(spec.anchors_m))])
        self._variance_gain = spec.variance_gain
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
        self._heard_s: Dict[int, float] = {}
        self.doubt: Optional[Reason] = None
        self.aps = 0  # physical APs behind the last position

    def update(self, fresh: Fresh) -> Optional[Position]:
        """None if the scan holds nothing that this network takes."""
        if self._needs_ranges and not fresh.ranges_m:
            return None
        values = [
            (channel_of[ap], (value - centre) / spread)
            for is_range, channel_of, centre, spread, limit in self._quantities
            for ap, value in (fresh.ranges_m if is_range else fresh.rss_dbm)
            if ap in channel_of and value <= limit
        ]
        if not values:
            return None
        gap_s, integrity = fresh.time_s - self._step_s, self._integrity
        # Otherwise the open step runs again, from the same state, with these readings added.
        if gap_s >= MIN_STEP_S:
            if gap_s > MAX_GAP_S:
                gap_s = STEP_S
                self._features.reset()
                self._state.fill(0)
                if integrity:
                    integrity.reset()
            else:
                self._state[...] = self._next_state
            self._step_s = fresh.time_s
            self._channels = self._features.open_step(fresh.time_s, gap_s)
        channels, heard_s, units = self._channels, self._heard_s, self._channel_units
        for channel, value in values:
            channels[channel] = value
            heard_s[units[channel]] = fresh.time_s
        self._features.compute()
        if integrity and integrity.before(self._features, self._step_s):
            self._state.fill(0)
        self._run()
        position, liar = self._position(), None
        since_s = fresh.time_s - (_FULL_SCAN_S if fresh.kind == FULL else WINDOW_S)
        if integrity:
            opened_s = fresh.time_s if gap_s >= MIN_STEP_S else None
            position = integrity.after(position, self._features, opened_s)
            self.doubt, liar = integrity.doubt, integrity.liar
        self.aps = len([u for u, time_s in heard_s.items() if time_s >= since_s and u != liar])
        return position

    def _position(self) -> Position:
        x_m, y_m, total = self._weights.dot(self._anchors_m).tolist()
        log_x, log_y, tilt = self._spread.tolist()
        if not (0.5 < total < 2 and math.isfinite(log_x + log_y + tilt)):
            raise BackendError("the network's output is not a position")
        deviation_x_m = MIN_DEVIATION_M + math.exp(min(log_x, MAX_LOG_DEVIATION))
        deviation_y_m = MIN_DEVIATION_M + math.exp(min(log_y, MAX_LOG_DEVIATION))
        gain = self._variance_gain
        return Position(
            x_m / total,
            y_m / total,
            gain * deviation_x_m * deviation_x_m,
            gain * deviation_x_m * deviation_y_m * MAX_CORRELATION * math.tanh(tilt),
            gain * deviation_y_m * deviation_y_m,
        )
