"""Finds steps, and their lengths, in the bounce of a phone that a walker holds."""

import math
from typing import Sequence

from edge.motion.samples import Vector

_GRAVITY_S = 0.7  # averaged over a step or two, the acceleration is gravity
_SMOOTHING_S = 0.05
_MIN_BOUNCE_M_S2 = 0.4
_MIN_STEP_S, _MAX_STEP_S = 0.3, 1.2
_LENGTH_GAIN = 0.45  # Weinberg's model: metres for each fourth root of the bounce's swing


class StepDetector:
    def __init__(self) -> None:
        self.up: Vector = (0.0, 0.0, 1.0)
        self._gravity: Vector = (0.0, 0.0, 0.0)
        self._age_s = self._rough = self._smooth = self._peak = self._trough = 0.0
        self._since_step_s = math.inf

    def add(self, elapsed_s: float, acceleration: Sequence[float]) -> float:
        """The length of the step that this sample ends, in metres, or else 0."""
        x, y, z = acceleration[:3]
        self._age_s += elapsed_s
        self._since_step_s += elapsed_s
        share = elapsed_s / min(self._age_s, _GRAVITY_S + elapsed_s)
        gx, gy, gz = self._gravity
        gx, gy, gz = gx + share * (x - gx), gy + share * (y - gy), gz + share * (z - gz)
        self._gravity = gx, gy, gz
        gravity = math.sqrt(gx * gx + gy * gy + gz * gz) or 1.0
        self.up = gx / gravity, gy / gravity, gz / gravity
        vertical = (x * gx + y * gy + z * gz) / gravity - gravity
        share = elapsed_s / (_SMOOTHING_S + elapsed_s)
        self._rough += share * (vertical - self._rough)
        self._smooth += share * (self._rough - self._smooth)
        self._peak, self._trough = max(self._peak, self._smooth), min(self._trough, self._smooth)
        if self._peak < _MIN_BOUNCE_M_S2 or self._smooth > -_MIN_BOUNCE_M_S2:
            return 0.0
        swing, step_s = self._peak - self._trough, self._since_step_s
        self._peak = self._trough = self._since_step_s = 0.0
        return _LENGTH_GAIN * math.pow(swing, 0.25) if step_s >= _MIN_STEP_S else 0.0
