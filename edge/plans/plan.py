"""One floor's plan, and how its pixels relate to the survey's metres."""

import hashlib
import math
from typing import Any, NamedTuple, Optional, Sequence, Tuple

import numpy as np

from edge.site import Floor


class ControlPoint(NamedTuple):
    """A place whose position is known both on the plan and on the Earth."""

    x_m: float
    y_m: float
    lat_deg: float
    lon_deg: float


class Occupancy(NamedTuple):
    """The grey levels, from 0 to 255, that are free cells in a ROS map."""

    darkest_free: float
    lightest_free: float


class Plan(NamedTuple):
    """A picture of a floor, and where it lies in the survey's frame.

    Pixels count from the top left corner of the upright image, and rows go down.
    The middle of the first pixel is (0.5, 0.5). Both conversions take numbers or arrays.
    """

    building: Optional[str]
    floor: Optional[str]
    image: bytes  # PNG or JPEG
    media_type: str
    size_px: Tuple[int, int]  # width and height
    m_per_px: float
    origin_m: Tuple[float, float] = (0.0, 0.0)  # of the lower left corner
    yaw_rad: float = 0.0  # of the lower edge, anticlockwise from the survey's x axis
    control_points: Sequence[ControlPoint] = ()
    occupancy: Optional[Occupancy] = None  # only for a ROS map; a bundle does not keep it

    @property
    def label(self) -> Floor:
        return Floor(self.building, self.floor)

    def stamp(self) -> str:
        """A hash of the picture and of where it lies."""
        placing = repr((self.m_per_px, self.origin_m, self.yaw_rad)).encode()
        return hashlib.sha256(placing + self.image).hexdigest()[:16]

    def holds(self, x_m: float, y_m: float) -> bool:
        """Whether the point is on the picture, to within a pixel."""
        return all(-1 <= px <= side + 1 for px, side in zip(self.to_px(x_m, y_m), self.size_px))

    def to_m(self, column_px: Any, row_px: Any) -> Tuple[Any, Any]:
        right_m, up_m = column_px * self.m_per_px, (self.size_px[1] - row_px) * self.m_per_px
        cos, sin = math.cos(self.yaw_rad), math.sin(self.yaw_rad)
        x_m, y_m = self.origin_m
        return x_m + cos * right_m - sin * up_m, y_m + sin * right_m + cos * up_m

    def corners_m(self) -> np.ndarray:
        """[corner, 2], anticlockwise from the lower left one."""
        corners_px = np.array([(0, 1), (1, 1), (1, 0), (0, 0)]) * self.size_px
        return np.column_stack(self.to_m(*corners_px.T))

    def to_px(self, x_m: Any, y_m: Any) -> Tuple[Any, Any]:
        origin_x_m, origin_y_m = self.origin_m
        x_px, y_px = (x_m - origin_x_m) / self.m_per_px, (y_m - origin_y_m) / self.m_per_px
        cos, sin = math.cos(self.yaw_rad), math.sin(self.yaw_rad)
        return cos * x_px + sin * y_px, self.size_px[1] + sin * x_px - cos * y_px
