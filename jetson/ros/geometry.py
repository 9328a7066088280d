"""Poses in the plane, as (x_m, y_m, yaw_rad), and the antenna's place on the robot."""

import math

MYPY = False  # Python 2.7 has no typing module
if MYPY:
    from typing import Any, List, Optional, Sequence, Tuple  # noqa: F401

    Planar = Tuple[float, float, float]

UNMEASURED_VARIANCE = 1e6


def planar(position, rotation):
    # type: (Any, Any) -> Planar
    """From the parts of a ROS pose or transform."""
    x, y, z, w = rotation.x, rotation.y, rotation.z, rotation.w
    return position.x, position.y, math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def set_planar(position, rotation, pose):
    # type: (Any, Any, Planar) -> None
    position.x, position.y = pose[:2]
    rotation.z, rotation.w = math.sin(pose[2] / 2), math.cos(pose[2] / 2)


def moved(pose, offset_m):
    # type: (Planar, Sequence[float]) -> Planar
    """The pose of a point that lies so far ahead of `pose` and so far to its left."""
    (x_m, y_m, yaw_rad), (ahead_m, left_m) = pose, offset_m
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    return x_m + cos * ahead_m - sin * left_m, y_m + sin * ahead_m + cos * left_m, yaw_rad


def frame_between(in_parent, in_child):
    # type: (Planar, Planar) -> Planar
    """The child frame's pose in the parent frame, from one body's pose in both."""
    yaw_rad = in_parent[2] - in_child[2]
    return moved((in_parent[0], in_parent[1], yaw_rad), (-in_child[0], -in_child[1]))


def diagonal_cover(covariance):
    # type: (Sequence[float]) -> List[float]
    """A diagonal 6 x 6 covariance whose ellipsoid holds this one's."""
    deviations, cover = [math.sqrt(variance) for variance in covariance[::7]], [0.0] * 36
    for row, own in enumerate(deviations):
        terms = zip(covariance[6 * row : 6 * row + 6], deviations)
        cover[7 * row] = sum(abs(term) * own / other for term, other in terms)
    return cover


def base_pose(position_m, cov_m2, heading, antenna_m):
    # type: (Sequence[float], Sequence[float], Any, Sequence[float]) -> Tuple[Planar, List[float]]
    """The base's pose and ROS's 6 x 6 covariance, from the antenna's.

    `heading` is its angle and variance, or None; the yaw is then 0.
    """
    (x_m, y_m), (xx, xy, yy) = position_m, cov_m2
    covariance = [0.0] * 36
    covariance[::7] = [UNMEASURED_VARIANCE] * 6
    if heading is None:
        # The base lies anywhere on a circle around the antenna.
        pose, ring_m2 = (x_m, y_m, 0.0), (antenna_m[0] ** 2 + antenna_m[1] ** 2) / 2.0
        xx, yy = xx + ring_m2, yy + ring_m2
    else:
        yaw_rad, variance_rad2 = heading
        pose = moved((x_m, y_m, yaw_rad), (-antenna_m[0], -antenna_m[1]))
        dx_m, dy_m = y_m - pose[1], pose[0] - x_m  # the base's shift for each radian of yaw
        xx, yy = xx + dx_m * dx_m * variance_rad2, yy + dy_m * dy_m * variance_rad2
        xy += dx_m * dy_m * variance_rad2
        covariance[5] = covariance[30] = dx_m * variance_rad2
        covariance[11] = covariance[31] = dy_m * variance_rad2
        covariance[35] = variance_rad2
    covariance[0], covariance[1], covariance[6], covariance[7] = xx, xy, xy, yy
    return pose, covariance
