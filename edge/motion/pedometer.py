"""Dead reckoning for a walker: each step moves the pose along the phone's heading."""

import math
from typing import Iterable, List, Optional, Sequence

from edge.motion.heading import Heading, wrapped
from edge.motion.samples import (
    ACCELEROMETER,
    GAME_ROTATION_VECTOR,
    GYROSCOPE,
    MAX_GAP_S,
    ROTATION_VECTOR,
    InertialSample,
)
from edge.motion.steps import StepDetector
from edge.scan import ENU, Motion

_REPORT_S = 0.5  # poses go on between steps, so that standing differs from a stream that stopped


class Pedometer:
    """Gives a pose at each step, and twice a second without one.

    It gives none unless it has both the accelerometer and one of the sensors that tell a turn.
    """

    def __init__(self) -> None:
        self._heading, self._steps = Heading(), StepDetector()
        self._x_m = self._y_m = 0.0
        self._accelerometer_s = self._reported_s = -math.inf

    def add(self, samples: Iterable[InertialSample]) -> List[Motion]:
        """Samples come in time order. How they are split into calls makes no difference."""
        poses = []
        for _, time_s, sensor, values in samples:
            if not math.isfinite(time_s + sum(values)):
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
        if elapsed_s <= 0:
            return None
        self._accelerometer_s = time_s
        if elapsed_s > MAX_GAP_S:
            self._steps, self._reported_s = StepDetector(), time_s
            return None
        length_m = self._steps.add(elapsed_s, values)
        if not self._heading.is_known(time_s):
            return None
        if not length_m and time_s - self._reported_s < _REPORT_S:
            return None
        self._reported_s, yaw_rad = time_s, self._heading.yaw_rad
        self._x_m += length_m * math.cos(yaw_rad)
        self._y_m += length_m * math.sin(yaw_rad)
        frame = ENU if self._heading.has_north else None
        return Motion(time_s, self._x_m, self._y_m, wrapped(yaw_rad), frame)
