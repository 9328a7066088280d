"""How particles move: with the device's odometry, or at random if their mode is UNAIDED."""

import cmath
import math
from typing import NamedTuple, Optional, Sequence, Tuple

import numpy as np

from edge.estimator.parameters import Parameters
from edge.estimator.particles import UNAIDED, Noise, Particles, squared

# The starting shares of the modes UNAIDED and STEPS. The other particles have the mode WHEELS.
_WITHOUT_COMPASS = (0.1, 0.3)
_WITH_COMPASS = (0.05, 0.85)
_AFTER_A_JUMP = (0.6, 0.2)
_HELD_AHEAD_RAD = 0.8  # a phone within this angle of the walker's course counts as pointing ahead
_SCALE_MEMORY_M = 200.0  # the odometry's scale drifts by one deviation over this distance
_GOLDEN_ANGLE_RAD = math.pi * (3 - math.sqrt(5))


class Control(NamedTuple):
    """The time and the odometry between two instants."""

    gap_s: float
    step_m: Optional[complex] = None  # in the odometry's frame; None if there was no odometry
    path_m: float = 0.0
    facing: complex = 0j  # the odometry's yaw as a unit vector, or 0 to ignore the lever arm


class MotionModel:
    """Starts particles, and moves them with noise."""

    def __init__(self, parameters: Parameters, east_rad: Sequence[Optional[float]]) -> None:
        """`east_rad` is the direction of east on each floor, where that is known."""
        self._parameters = parameters
        self._east_rad = np.array(east_rad, float)
        self._from_east = np.array([0j if r is None else cmath.exp(-1j * r) for r in east_rad])
        # These arrays are indexed by mode.
        self._slip_m = np.sqrt([0, parameters.wheel_m2_m, parameters.step_m2_m])
        step_rad2_m = parameters.step_rad2_m
        self._wobble_rad = np.sqrt([step_rad2_m, parameters.wheel_rad2_m, step_rad2_m])
        self._scale = np.array(
            [0, parameters.wheel_scale_deviation, parameters.step_scale_deviation]
        )
        aided_per_s = parameters.wheel_changes_per_s, parameters.step_changes_per_s
        self._changes_per_s = np.array([parameters.unaided_changes_per_s, *aided_per_s])
        self._standing_changes_per_s = np.array([parameters.standing_changes_per_s, *aided_per_s])

    def start(
        self,
        floor: np.ndarray,
        place_m: np.ndarray,
        noise: Noise,
        compass: bool,
        jumped: bool,
    ) -> Particles:
        """Makes particles at these places, with a guess each at how the odometry's frame lies.

        With a `compass`, the odometry's x axis points east. If the odometry or the receiver has
        just `jumped`, fewer particles trust the odometry.
        """
        parameters, count = self._parameters, len(floor)
        usual_shares = _WITH_COMPASS if compass else _WITHOUT_COMPASS
        unaided_share, steps_share = _AFTER_A_JUMP if jumped else usual_shares
        mode = np.searchsorted((unaided_share, 1 - steps_share), noise.uniform(count))
        errors = noise.normal(count)
        # Steps of the golden angle spread any run of particles evenly round the circle.
        rotation_rad = _GOLDEN_ANGLE_RAD * np.arange(count) + math.tau * noise.random()
        if compass:
            east_rad = self._east_rad[floor] + parameters.compass_deviation_rad * errors.imag
            held_ahead = (noise.uniform(count) >= parameters.any_heading_share) & ~np.isnan(
                east_rad
            )
            rotation_rad = np.where(held_ahead, east_rad, rotation_rad)
        site_from_odometry = np.exp(self._scale[mode] * errors.real + 1j * rotation_rad)
        velocity_m_s = self._velocities_m_s(count, noise)
        arm_m = parameters.arm_deviation_m * noise.normal(count)
        return Particles(floor, place_m, velocity_m_s, site_from_odometry, mode, arm_m)

    def move(
        self, particles: Particles, control: Control, noise: Noise, compass: bool
    ) -> Particles:
        floor, place_m, velocity_m_s, site_from_odometry, mode, arm_m = particles
        count, (gap_s, step_m, path_m, _) = len(floor), control
        errors = noise.normal(count)
        new_m_s, moves_m = self._unaided(velocity_m_s, gap_s, errors, noise)
        if step_m is not None:
            mode, site_from_odometry = self._change_modes(particles, control, noise)
            drift = math.sqrt(path_m) * noise.normal(count)
            stretch = self._scale[mode] * drift.real / math.sqrt(_SCALE_MEMORY_M)
            change = stretch + 1j * self._wobble_rad[mode] * drift.imag
            if compass:
                change -= 1j * self._towards_east_rad(particles, path_m)
            # This is exp(change) to the second order, which is much faster.
            site_from_odometry = site_from_odometry * (1 + change * (1 + change / 2))
            arm_m = arm_m + math.sqrt(self._parameters.arm_m2_m * path_m) * noise.normal(count)
            slips_m = math.sqrt(path_m) * self._slip_m[mode] * errors
            moves_m = np.where(mode == UNAIDED, moves_m, site_from_odometry * step_m + slips_m)
        return Particles(floor, place_m + moves_m, new_m_s, site_from_odometry, mode, arm_m)

    def _change_modes(
        self, particles: Particles, control: Control, noise: Noise
    ) -> Tuple[np.ndarray, np.ndarray]:
        """Switches a few particles to another mode. Returns `mode` and `site_from_odometry`."""
        mode, site_from_odometry = particles.mode.copy(), particles.site_from_odometry.copy()
        rates_per_s = self._changes_per_s if control.path_m else self._standing_changes_per_s
        (changing,) = (noise.uniform(len(mode)) < control.gap_s * rates_per_s[mode]).nonzero()
        if control.path_m:
            # The device may have been turned, so half of those that resume do so at any angle.
            turned = changing[mode[changing] == UNAIDED][::2]
            site_from_odometry[turned] *= np.exp(1j * math.tau * noise.uniform(len(turned)))
        mode[changing] = (mode[changing] + 1 + (noise.uniform(len(changing)) < 0.5)) % 3
        return mode, site_from_odometry

    def _towards_east_rad(self, particles: Particles, path_m: float) -> np.ndarray:
        """Pulls each rotation back to east, as a compass does not drift, if the phone is ahead."""
        off_rad = np.angle(particles.site_from_odometry * self._from_east[particles.floor])
        share = -math.expm1(-path_m / self._parameters.compass_correlation_m)
        return share * np.where(abs(off_rad) < _HELD_AHEAD_RAD, off_rad, 0)

    def _unaided(
        self, velocity_m_s: np.ndarray, gap_s: float, errors: np.ndarray, noise: Noise
    ) -> Tuple[np.ndarray, np.ndarray]:
        """Returns the new velocities and the moves. A velocity is kept until it is drawn anew."""
        parameters, count = self._parameters, len(errors)
        memory_s = parameters.speed_memory_s
        kept = noise.uniform(count) < math.exp(-gap_s / memory_s)
        new_m_s = np.where(kept, velocity_m_s, self._velocities_m_s(count, noise))
        # The mean and the variance of a move, given the velocities at its two ends.
        coast_s = memory_s * math.tanh(gap_s / memory_s / 2)
        spread_m2 = 2 * parameters.speed_m_s**2 * memory_s * max(gap_s - 2 * coast_s, 0)
        spread_m2 += parameters.wander_m2_s * gap_s
        deviation_m = np.sqrt(spread_m2 + parameters.wander_by_speed_s * gap_s * squared(new_m_s))
        return new_m_s, coast_s * (velocity_m_s + new_m_s) + deviation_m * errors

    def _velocities_m_s(self, count: int, noise: Noise) -> np.ndarray:
        """Many are slow, so that the readings of a standing receiver are averaged for longer."""
        return self._parameters.speed_m_s * noise.peaked(count)


def likely_moves_m(particles: Particles, control: Control) -> np.ndarray:
    """Each particle's move without noise, forwards or backwards, as to the time of a reading."""
    unaided_m = particles.velocity_m_s * control.gap_s
    if control.step_m is None:
        return unaided_m
    followed_m = particles.site_from_odometry * (control.step_m + control.facing * particles.arm_m)
    return np.where(particles.mode == UNAIDED, unaided_m, followed_m)
