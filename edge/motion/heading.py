"""Which way a phone points: the gyroscope gives each turn, and the compass slowly gives north."""

import math
from typing import Sequence

from edge.motion.samples import MAX_SAMPLE_GAP_S, Vector

_COMPASS_MEMORY_S = 20.0  # long enough to walk past steel, too short for a gyroscope to drift


class Heading:
    """The yaw of the sensors' y axis, had the phone been laid flat by the shortest way."""

    def __init__(self) -> None:
        self.yaw_rad = 0.0  # is not wrapped, and counts from east once `has_north`
        self.has_north = False
        self._gyroscope_s = self._game_s = self._compass_s = -math.inf
        self._game_rad = 0.0
        self._averaged_s = 0.0  # the span of compass samples that `yaw_rad` averages

    def is_known(self, time_s: float) -> bool:
        return self._follows_turns(time_s) or abs(time_s - self._compass_s) <= MAX_SAMPLE_GAP_S

    def add_gyroscope(self, time_s: float, rate_rad_s: Sequence[float], up: Vector) -> None:
        elapsed_s, self._gyroscope_s = time_s - self._gyroscope_s, time_s
        if abs(time_s - self._game_s) <= MAX_SAMPLE_GAP_S:
            return  # the game rotation vector holds the same turn, less the gyroscope's bias
        if abs(elapsed_s) <= MAX_SAMPLE_GAP_S:
            (x, y, z, *_), (up_x, up_y, up_z) = rate_rad_s, up
            self.yaw_rad += (x * up_x + y * up_y + z * up_z) * elapsed_s
        else:
            self._averaged_s = 0.0

    def add_game_rotation(self, time_s: float, quaternion: Sequence[float]) -> None:
        game_rad = _yaw_rad(quaternion)
        if abs(time_s - self._game_s) <= MAX_SAMPLE_GAP_S:
            self.yaw_rad += wrapped(game_rad - self._game_rad)
        else:  # the sensor may have restarted, with another north
            self._averaged_s = 0.0
        self._game_s, self._game_rad = time_s, game_rad

    def add_compass(self, time_s: float, quaternion: Sequence[float]) -> None:
        """Pulls the yaw towards the compass. The average starts again if a turn was missed."""
        elapsed_s, self._compass_s = min(abs(time_s - self._compass_s), MAX_SAMPLE_GAP_S), time_s
        remembered_s = self._averaged_s if self._follows_turns(time_s) else 0.0
        self._averaged_s = min(remembered_s + elapsed_s, _COMPASS_MEMORY_S)
        share = elapsed_s / self._averaged_s if remembered_s else 1.0
        self.yaw_rad += share * wrapped(_yaw_rad(quaternion) - self.yaw_rad)
        self.has_north = True

    def _follows_turns(self, time_s: float) -> bool:
        silence_s = min(abs(time_s - self._gyroscope_s), abs(time_s - self._game_s))
        return silence_s <= MAX_SAMPLE_GAP_S


def _yaw_rad(quaternion: Sequence[float]) -> float:
    """The twist about the vertical. Unlike an azimuth, it holds for a phone that stands upright."""
    x, y, z, *rest = quaternion
    w = rest[0] if rest else math.sqrt(max(1 - x * x - y * y - z * z, 0.0))
    return 2 * math.atan2(z, w) + math.pi / 2


def wrapped(angle_rad: float) -> float:
    """The same angle, from -pi to pi."""
    return (angle_rad + math.pi) % math.tau - math.pi
