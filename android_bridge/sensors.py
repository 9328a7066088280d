"""The phone's motion: unpacks the sensor shim's samples, and counts steps in them."""

import math
import struct
from typing import Any, List

from edge.motion.pedometer import Pedometer
from edge.motion.samples import (
    ACCELEROMETER,
    GAME_ROTATION_VECTOR,
    GYROSCOPE,
    ROTATION_VECTOR,
    InertialSample,
)
from edge.scan import Motion

# The keys are Android's Sensor.TYPE_*. The geomagnetic rotation vector, 20, also refers to north.
SENSORS = {
    1: ACCELEROMETER,
    4: GYROSCOPE,
    11: ROTATION_VECTOR,
    15: GAME_ROTATION_VECTOR,
    20: ROTATION_VECTOR,
}
DRAIN_INTERVAL_S = 0.1

_SAMPLE = struct.Struct(">bqffff")


def unpack_samples(packed: bytes) -> List[InertialSample]:
    """Returns the samples in time order. Android keeps that order only within each sensor."""
    samples = []
    for kind, time_ns, x, y, z, w in _SAMPLE.iter_unpack(packed):
        sensor = SENSORS[kind]
        values = (x, y, z) if sensor in (ACCELEROMETER, GYROSCOPE) else (x, y, z, w)
        samples.append(InertialSample("", time_ns / 10**9, sensor, values))
    return sorted(samples)


class StepSensors:
    """Turns a SensorShim's samples into poses. The sensors are on inside its `with` block."""

    def __init__(self, shim: Any) -> None:
        self._shim, self._pedometer = shim, Pedometer()

    def __enter__(self) -> "StepSensors":
        self._shim.open()
        return self

    def __exit__(self, *exception: object) -> None:
        self._shim.close()

    def take(self) -> List[Motion]:
        """Returns the poses since the last call, without waiting."""
        self._pedometer.ahead_rad = -math.pi / 2 * self._shim.screenQuarterTurns()
        return self._pedometer.add(unpack_samples(self._shim.drain().tostring()))
