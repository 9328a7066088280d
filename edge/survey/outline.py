"""The corners that were tapped, checked and made into a polygon's ring."""

import numpy as np

from edge.errors import InputError
from edge.plans.areas import is_point
from edge.plans.plan import Plan
from edge.survey.actions import Json

MAX_CORNERS = 100  # these and the longest name fit into one request
_MIN_WIDTH_M = 0.05  # twice the area over the perimeter; a bundle's zones have no finer cells


def outline_in(action: Json, plan: Plan) -> np.ndarray:
    """[point, 2] in metres. It is closed and anticlockwise, as GeoJSON asks."""
    corners_m = action.get("corners_m")
    if not isinstance(corners_m, list) or not all(map(is_point, corners_m)):
        raise InputError("corners_m must be a list of points, each [x, y] in numbers")
    if len(corners_m) > MAX_CORNERS:
        raise InputError(f"an area has at most {MAX_CORNERS} corners; draw two, with one name")
    if not all(plan.holds(*corner_m[:2]) for corner_m in corners_m):
        raise InputError("a corner of that area is off the plan")
    points_m = np.array([complex(*corner_m[:2]) for corner_m in corners_m]).round(4)
    points_m = points_m[points_m != np.roll(points_m, 1)]
    if len(points_m) < 3:
        raise InputError("an area needs at least three different corners")
    sides_m = np.roll(points_m, -1) - points_m
    if _crosses_itself(points_m, sides_m):
        raise InputError(
            "the outline crosses itself; undo the wrong corners, and tap them in order around it"
        )
    twice_m2 = _cross(points_m - points_m[0], sides_m).sum()
    if abs(twice_m2) < _MIN_WIDTH_M * np.abs(sides_m).sum():
        raise InputError("those corners enclose next to nothing: they are in a line, or too close")
    ring_m = np.append(points_m, points_m[0])[:: 1 if twice_m2 > 0 else -1]
    return np.column_stack([ring_m.real, ring_m.imag])


def _cross(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray(one.real * other.imag - one.imag * other.real)


def _crosses_itself(starts: np.ndarray, sides: np.ndarray) -> bool:
    """Whether two sides that are no neighbours meet. Places and sides are complex."""
    one, other = np.triu_indices(len(starts), 2)
    turn, gap = _cross(sides[one], sides[other]), starts[other] - starts[one]
    # Rounding would make two sides of one straight line meet anywhere.
    meet = (other - one < len(starts) - 1) & (abs(turn) > 1e-9 * abs(sides[one] * sides[other]))
    for side in sides[one], sides[other]:
        share = _cross(gap, side) / np.where(meet, turn, 1)  # of the opposite side's length
        meet &= (share >= 0) & (share <= 1)
    return bool(meet.any())
