"""Finds steps, and their lengths, in the bounce of a phone that a walker holds."""

import math
from typing import Sequence

from edge.motion.samples import Vector

_GRAVITY_S = 0.7  # averaged over a step or two, the acceleration is gravity
_SMOOTHING_S = 0.08  # two such low-pass stages keep a walk's 2 Hz, and damp a heel's jolt
_MIN_BOUNCE_M_S2 = 0.35  # the smoothed acceleration must reach this, up and then down

# A bounce that is faster, harder or more sideways than these is a shake.
_MIN_STEP_S = 0.33
_MAX_VERTICAL_M_S2 = 12.0  # RMS
_MAX_SIDEWAYS = 1.5  # the sideways RMS divided by the vertical RMS

# Weinberg's model: a step's length goes with the fourth root of its swing in acceleration.
_LENGTH_GAIN = 0.53
_SHUFFLE_M_S2 = 1.0  # a swing of this size moves the walker by nothing
_USUAL_STEP_S, _SLOW_STEP_S = 0.55, 0.7
_STANDING_S = 1.1  # a step after this long is a first one, which moves the body half as far


class StepDetector:
    """A step is a rise and then a fall of the vertical acceleration, however the phone is held."""

    def __init__(self) -> None:
        self.up: Vector = (0.0, 0.0, 1.0)
        self._gravity: Vector = (0.0, 0.0, 0.0)
        self._age_s = self._half_smooth = self._smooth = 0.0
        self._shaking = 0.0  # the share of the latest bounces that were shakes
        self._peak = self._trough = self._vertical_energy = self._sideways_energy = 0.0
        self._bounce_s = _USUAL_STEP_S  # the walk may have begun before the samples did

    def add(self, elapsed_s: float, acceleration: Sequence[float]) -> float:
        """Returns the length in metres of the step that this sample ends, or else 0."""
        x, y, z, *_ = acceleration
        self._age_s += elapsed_s
        share = elapsed_s / min(self._age_s, _GRAVITY_S + elapsed_s)
        gx, gy, gz = self._gravity
        gx, gy, gz = gx + share * (x - gx), gy + share * (y - gy), gz + share * (z - gz)
        self._gravity = gx, gy, gz
        gravity = math.sqrt(gx * gx + gy * gy + gz * gz) or 1.0
        self.up = gx / gravity, gy / gravity, gz / gravity
        upward = (x * gx + y * gy + z * gz) / gravity
        vertical = upward - gravity

        self._bounce_s += elapsed_s
        self._vertical_energy += vertical * vertical * elapsed_s
        self._sideways_energy += (x * x + y * y + z * z - upward * upward) * elapsed_s
        share = 1 - math.exp(-elapsed_s / _SMOOTHING_S)
        self._half_smooth += share * (vertical - self._half_smooth)
        smooth = self._smooth = self._smooth + share * (self._half_smooth - self._smooth)
        if smooth > self._peak:
            self._peak = smooth
        elif smooth < self._trough:
            self._trough = smooth
        if self._peak < _MIN_BOUNCE_M_S2 or smooth > -_MIN_BOUNCE_M_S2:
            return 0.0
        length_m = self._length_m() if self._is_step() else 0.0
        self._peak = self._trough = self._vertical_energy = self._sideways_energy = 0.0
        self._bounce_s = 0.0
        return length_m

    def _is_step(self) -> bool:
        """Rejects a shake, and any bounce amid shakes, which looks like a step only by chance."""
        shake = (
            self._bounce_s < _MIN_STEP_S
            or self._vertical_energy > _MAX_VERTICAL_M_S2**2 * self._bounce_s
            or self._sideways_energy > _MAX_SIDEWAYS**2 * self._vertical_energy
        )
        self._shaking += (shake - self._shaking) / 4
        return not shake and self._shaking < 0.25

    def _length_m(self) -> float:
        """For the same swing in acceleration, a slower step rises higher, and so is longer."""
        swing_m_s2 = max(self._peak - self._trough - _SHUFFLE_M_S2, 0.0)
        slowness = min(self._bounce_s, _SLOW_STEP_S) / _USUAL_STEP_S
        length_m = _LENGTH_GAIN * math.pow(swing_m_s2, 0.25) * math.sqrt(slowness)
        return length_m / 2 if self._bounce_s > _STANDING_S else length_m
