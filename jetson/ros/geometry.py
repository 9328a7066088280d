"""Poses in the plane, their ROS covariances, and the antenna's offset from the robot's base."""

import collections
import math

MYPY = False
if MYPY:
    from typing import Any, List, Sequence, Tuple  # noqa: F401

UNMEASURED_VARIANCE = 1e6
# Indices into ROS's row-major 6 x 6 covariance of x, y, z, roll, pitch and yaw.
X_X, X_Y, X_YAW = 0, 1, 5
Y_X, Y_Y, Y_YAW = 6, 7, 11
YAW_X, YAW_Y, YAW_YAW = 30, 31, 35
_DIAGONAL = slice(None, None, 7)

PlanarPose = collections.namedtuple("PlanarPose", "x_m y_m yaw_rad")


def read_planar(position, rotation):
    # type: (Any, Any) -> PlanarPose
    """Projects the position and quaternion of a ROS pose or transform onto the plane."""
    x, y, z, w = rotation.x, rotation.y, rotation.z, rotation.w
    yaw_rad = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
    return PlanarPose(position.x, position.y, yaw_rad)


def write_planar(position, rotation, pose):
    # type: (Any, Any, PlanarPose) -> None
    position.x, position.y = pose.x_m, pose.y_m
    rotation.z, rotation.w = math.sin(pose.yaw_rad / 2), math.cos(pose.yaw_rad / 2)


def offset_pose(pose, ahead_m, left_m):
    # type: (Sequence[float], float, float) -> PlanarPose
    """The pose of a point that is fixed to the body whose pose is given."""
    x_m, y_m, yaw_rad = pose
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    return PlanarPose(
        x_m + cos * ahead_m - sin * left_m, y_m + sin * ahead_m + cos * left_m, yaw_rad
    )


def diagonal_cover(covariance):
    # type: (Sequence[float]) -> List[float]
    """A diagonal 6 x 6 covariance whose ellipsoid contains that of `covariance`.

    Each variance is multiplied by the sum of the absolute correlations in its row.
    """
    deviations = [math.sqrt(variance) for variance in covariance[_DIAGONAL]]
    cover = [0.0] * 36
    for row, own in enumerate(deviations):
        terms = zip(covariance[6 * row : 6 * row + 6], deviations)
        cover[7 * row] = sum(abs(term) * own / other for term, other in terms)
    return cover


def base_pose(antenna, cov_m2, yaw_var_rad2, antenna_m):
    # type: (PlanarPose, Sequence[float], Any, Sequence[float]) -> Tuple[PlanarPose, List[float]]
    """The base's pose and its 6 x 6 covariance, from the antenna's.

    The antenna's yaw may be None, and the base's is then None too.
    """
    xx, xy, yy = cov_m2
    ahead_m, left_m = antenna_m
    covariance = [0.0] * 36
    covariance[_DIAGONAL] = [UNMEASURED_VARIANCE] * 6
    if antenna.yaw_rad is None:
        # The base lies anywhere on a circle around the antenna.
        base, circle_m2 = antenna, (ahead_m**2 + left_m**2) / 2.0
        xx, yy = xx + circle_m2, yy + circle_m2
    else:
        base = offset_pose(antenna, -ahead_m, -left_m)
        # The derivative of the base's position with respect to the yaw, in metres per radian.
        dx_m, dy_m = antenna.y_m - base.y_m, base.x_m - antenna.x_m
        xx += dx_m * dx_m * yaw_var_rad2
        xy += dx_m * dy_m * yaw_var_rad2
        yy += dy_m * dy_m * yaw_var_rad2
        covariance[X_YAW] = covariance[YAW_X] = dx_m * yaw_var_rad2
        covariance[Y_YAW] = covariance[YAW_Y] = dy_m * yaw_var_rad2
        covariance[YAW_YAW] = yaw_var_rad2
    covariance[X_X], covariance[Y_Y] = xx, yy
    covariance[X_Y] = covariance[Y_X] = xy
    return base, covariance
