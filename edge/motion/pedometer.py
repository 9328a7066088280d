"""Dead reckoning for a walker: each step moves the pose along the phone's heading."""

import math
from typing import Iterable, List, Optional, Sequence

from edge.motion.heading import Heading, wrapped
from edge.motion.samples import (
    ACCELEROMETER,
    GAME_ROTATION_VECTOR,
    GYROSCOPE,
    MAX_SAMPLE_GAP_S,
    ROTATION_VECTOR,
    InertialSample,
)
from edge.motion.steps import StepDetector
from edge.scan import ENU, Motion

# Poses go on without steps, so that standing differs from a stream that stopped.
_STANDING_REPORT_S = 0.5
_NEXT_STEP_S = 0.8  # after a step, the walker counts as standing only after this long
_PIVOT_RAD = 0.5  # a step that turns further is more a pivot than a stride
_MAX_VALUE = 500.0  # beyond the range of any phone's sensors


class Pedometer:
    """Gives a pose at each step, and twice a second without one.

    It gives none unless it has both the accelerometer and one of the sensors that measure turns.
    Where poses are over a second apart, samples were lost, and with them any steps.
    """

    def __init__(self) -> None:
        self.ahead_rad = 0.0  # the walker's direction, anticlockwise from the sensors' y axis
        self._heading, self._steps = Heading(), StepDetector()
        self._x_m = self._y_m = 0.0
        self._accelerometer_s = self._due_s = -math.inf
        self._reported_rad: Optional[float] = None

    def add(self, samples: Iterable[InertialSample]) -> List[Motion]:
        """Samples come in time order. How they are split into calls makes no difference."""
        poses = []
        for _, time_s, sensor, values in samples:
            if not (sum(map(abs, values)) < _MAX_VALUE and math.isfinite(time_s)):
                continue
            if sensor == ACCELEROMETER:
                pose = self._add_acceleration(time_s, values)
                if pose:
                    poses.append(pose)
            elif sensor == GYROSCOPE:
                self._heading.add_gyroscope(time_s, values, self._steps.up)
            elif sensor == ROTATION_VECTOR:
                self._heading.add_compass(time_s, values)
            elif sensor == GAME_ROTATION_VECTOR:
                self._heading.add_game_rotation(time_s, values)
        return poses

    def _add_acceleration(self, time_s: float, values: Sequence[float]) -> Optional[Motion]:
        elapsed_s = time_s - self._accelerometer_s
        if -MAX_SAMPLE_GAP_S <= elapsed_s <= 0:
            return None
        self._accelerometer_s = time_s
        if abs(elapsed_s) > MAX_SAMPLE_GAP_S:
            self._steps, self._due_s = StepDetector(), time_s + _STANDING_REPORT_S
            return None
        length_m = self._steps.add(elapsed_s, values)
        if (not length_m and time_s < self._due_s) or not self._heading.is_known(time_s):
            return None
        self._due_s = time_s + (_NEXT_STEP_S if length_m else _STANDING_REPORT_S)
        yaw_rad = self._heading.yaw_rad + self.ahead_rad
        turn_rad = 0.0 if self._reported_rad is None else wrapped(yaw_rad - self._reported_rad)
        self._reported_rad = yaw_rad
        length_m *= math.exp(-((turn_rad / _PIVOT_RAD) ** 2) / 2)
        self._x_m += length_m * math.cos(yaw_rad)
        self._y_m += length_m * math.sin(yaw_rad)
        frame = ENU if self._heading.has_north else None
        return Motion(time_s, self._x_m, self._y_m, wrapped(yaw_rad), frame)
