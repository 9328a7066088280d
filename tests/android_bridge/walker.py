"""A simulated walker's inertial samples, and their way into the stand-in phone."""

import math
from typing import Any, Collection, Iterable, Iterator

from edge.motion.samples import (
    ACCELEROMETER,
    GAME_ROTATION_VECTOR,
    GYROSCOPE,
    ROTATION_VECTOR,
    InertialSample,
)

GEOMAGNETIC = "geomagnetic_rotation_vector"
TYPES = {
    ACCELEROMETER: 1,
    GYROSCOPE: 4,
    ROTATION_VECTOR: 11,
    GAME_ROTATION_VECTOR: 15,
    GEOMAGNETIC: 20,
}


def walking(
    start_s: float,
    duration_s: float,
    sensors: Collection[str] = (ACCELEROMETER, GYROSCOPE, ROTATION_VECTOR),
) -> Iterator[InertialSample]:
    """At 50 Hz, of two steps a second to the north, with the phone held flat."""
    for number in range(round(50 * duration_s)):
        bounce = (0.0, 0.0, 9.81 + 3 * math.sin(4 * math.pi * number / 50))
        for sensor in sensors:
            values = bounce if sensor == ACCELEROMETER else (0.0, 0.0, 0.0)
            yield InertialSample("", start_s + number / 50, sensor, values)


def script_samples(phone: Any, samples: Iterable[InertialSample], ahead_s: float = 0.0) -> None:
    """Each comes at its time, with a stamp that is `ahead_s` ahead of the boot clock."""
    add = phone.sensors.addToScript
    for _, time_s, sensor, values in samples:
        if sensor.endswith(ROTATION_VECTOR):
            values = (*values, math.sqrt(max(0.0, 1 - sum(value**2 for value in values))))
        time_ms = round(1000 * time_s)
        add(time_ms, TYPES[sensor], 10**6 * (time_ms + round(1000 * ahead_s)), list(values))
