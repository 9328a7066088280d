"""Checks the corners that the user tapped, and makes them into a polygon's ring."""

import numpy as np

from edge.errors import InputError
from edge.plans.areas import is_point
from edge.plans.plan import Plan
from edge.survey.actions import Json

MAX_CORNERS = 100  # so that the corners and the longest name fit into one request
_MIN_WIDTH_M = 0.05  # the finest cell of a bundle's zones; width is twice the area over perimeter


def outline_in(fields: Json, plan: Plan) -> np.ndarray:
    """Returns the ring as [point, 2] in metres, closed and anticlockwise as GeoJSON requires."""
    corners_m = fields.get("corners_m")
    if not isinstance(corners_m, list) or not all(map(is_point, corners_m)):
        raise InputError("corners_m must be a list of points, each [x, y] in numbers")
    if len(corners_m) > MAX_CORNERS:
        raise InputError(f"an area has at most {MAX_CORNERS} corners; draw two, with one name")
    points_m = np.array([(x_m, y_m) for x_m, y_m, *_ in corners_m], float).reshape(-1, 2)
    if not all(plan.holds(x_m, y_m) for x_m, y_m in points_m):
        raise InputError("a corner of that area is off the plan")
    points_m = points_m.round(4)
    points_m = points_m[(points_m != np.roll(points_m, 1, axis=0)).any(axis=1)]
    if len(points_m) < 3:
        raise InputError("an area needs at least three different corners")
    sides_m = np.roll(points_m, -1, axis=0) - points_m
    if _crosses_itself(points_m, sides_m):
        raise InputError(
            "the outline crosses itself; undo the wrong corners, and tap them in order around it"
        )
    area_m2 = _cross(points_m - points_m[0], sides_m).sum() / 2  # negative if it runs clockwise
    if 2 * abs(area_m2) < _MIN_WIDTH_M * np.hypot(*sides_m.T).sum():
        raise InputError("those corners enclose next to nothing: they are in a line, or too close")
    ring_m = np.vstack([points_m, points_m[0]])
    return ring_m if area_m2 > 0 else ring_m[::-1]


def _cross(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray(one[:, 0] * other[:, 1] - one[:, 1] * other[:, 0])


def _crosses_itself(starts_m: np.ndarray, sides_m: np.ndarray) -> bool:
    """Whether any two sides intersect, other than adjacent ones."""
    one, other = np.triu_indices(len(starts_m), 2)
    adjacent = other - one == len(starts_m) - 1  # the first side and the last
    lengths_m, cross_m2 = np.hypot(*sides_m.T), _cross(sides_m[one], sides_m[other])
    # Parallel sides are skipped, since rounding would put their intersection anywhere.
    meet = ~adjacent & (abs(cross_m2) > 1e-9 * lengths_m[one] * lengths_m[other])
    for side_m in sides_m[one], sides_m[other]:
        # How far along the opposite side of the pair the two lines intersect.
        fraction = _cross(starts_m[other] - starts_m[one], side_m) / np.where(meet, cross_m2, 1)
        meet &= (fraction >= 0) & (fraction <= 1)
    return bool(meet.any())
