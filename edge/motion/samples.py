"""What a phone's inertial sensors report."""

from typing import NamedTuple, Sequence, Tuple

ACCELEROMETER = "accelerometer"  # m/s^2, with gravity
GYROSCOPE = "gyroscope"  # rad/s
# The next two are a unit quaternion's x, y, z and w. A missing w is taken to be positive.
ROTATION_VECTOR = "rotation_vector"  # from the phone's axes to magnetic east, north and up
GAME_ROTATION_VECTOR = "game_rotation_vector"  # the same with no compass, so with any north

MAX_SAMPLE_GAP_S = 0.5  # a sensor that is silent for longer has missed a step or a turn

Vector = Tuple[float, float, float]


class InertialSample(NamedTuple):
    """Android's values, on the device's axes: x to the right, y to the top, z out of the screen.

    The axes follow the device's natural orientation, which is landscape on many tablets.
    """

    run: str  # tells apart the walks in one file; a live phone leaves it empty
    time_s: float  # on the readings' clock
    sensor: str
    values: Sequence[float]
