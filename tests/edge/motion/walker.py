"""Simulated sensors of a phone that a walker holds."""

import numpy as np

from edge.motion.samples import (
    ACCELEROMETER,
    GAME_ROTATION_VECTOR,
    GYROSCOPE,
    ROTATION_VECTOR,
    InertialSample,
)

USUAL = (ACCELEROMETER, GYROSCOPE, ROTATION_VECTOR)
STEP_HZ = 1.8


def sensed(
    seconds,
    yaw_rad=lambda t: 0 * t,
    bounce=lambda t: 4 * np.sin(2 * np.pi * STEP_HZ * t),
    sideways=lambda t: 0 * t,
    steel_rad=lambda t: 0 * t,
    pitch_rad=0.2,
    rate_hz=50,
    sensors=USUAL,
    seed=0,
):
    """Yaw is from east, and accelerations are in m/s^2. A pitch of pi/2 is upright."""
    rng, t = np.random.default_rng(seed), np.arange(0, seconds, 1 / rate_hz)
    up = np.array([0, np.sin(pitch_rad), np.cos(pitch_rad)])

    def quaternion(yaw):
        half, cos, sin = (yaw - np.pi / 2) / 2, np.cos(pitch_rad / 2), np.sin(pitch_rad / 2)
        xyz = np.column_stack([np.cos(half) * sin, np.sin(half) * sin, np.sin(half) * cos])
        return xyz * np.where(np.cos(half) < 0, -1, 1)[:, None]

    acceleration = np.outer(9.81 + bounce(t), up) + np.outer(sideways(t), [1, 0, 0])
    values = {
        ACCELEROMETER: acceleration + rng.normal(0, 0.1, (len(t), 3)),
        GYROSCOPE: np.outer(np.gradient(yaw_rad(t), t), up) + rng.normal(0, 0.01, (len(t), 3)),
        ROTATION_VECTOR: quaternion(yaw_rad(t) + steel_rad(t)),
        GAME_ROTATION_VECTOR: quaternion(yaw_rad(t) + 2),
    }
    return [
        InertialSample("", time_s, sensor, values[sensor][at].tolist())
        for at, time_s in enumerate(t.tolist())
        for sensor in sensors
    ]


def left_turn(t):
    """East for 10 s, and north from a second later."""
    return np.pi / 2 * np.clip(t - 10, 0, 1)
