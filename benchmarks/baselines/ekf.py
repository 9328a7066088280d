"""A plain extended Kalman filter on ranges to APs at known positions, with or without wheels."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from benchmarks.baselines.history import DenseScans
from benchmarks.baselines.others import Multilateration
from calibration.survey.model import Survey

_MAX_TUNING_SCANS = 2000
_MIN_APS = 3


class EkfSettings(NamedTuple):
    """The filter's settings."""

    position_m2: float  # added for each second, or with wheels, for each metre
    rate_variance: float  # likewise
    first_rate_variance: float
    range_deviation_m: float
    gate_deviations: float  # a range that is further from the expected one is ignored


_GRID = [
    EkfSettings(*values)
    for values in itertools.product(
        (1e-4, 3e-3, 0.1), (1e-5, 1e-3, 0.03, 1.0), (1e-4, 1.0), (0.5, 1.5), (3.0, np.inf)
    )
]


def steps_of(survey: Survey) -> np.ndarray:
    """Since the scan before, as x + iy: the odometry's metres, or without it, the seconds."""
    steps = np.zeros(len(survey.scans), complex)
    for sequence, scans in survey.scans.groupby("sequence")["time_s"]:
        reached = scans.to_numpy(float)
        if poses := survey.motion_of(int(str(sequence))):
            latest = np.searchsorted([pose.time_s for pose in poses], reached, "right") - 1
            reached = np.array([complex(pose.x_m, pose.y_m) for pose in poses])[latest.clip(0)]
        steps[scans.index] = np.diff(reached, prepend=reached[0])
    return steps


class Ekf:
    """The state is the position and a rate, by which each step is multiplied to move it.

    For steps in seconds, the rate is the velocity. For steps of the wheels, it is the rotation
    and scale from their frame to the site's, so that no first heading is needed.
    """

    def __init__(self, lateration: Multilateration, noise: EkfSettings) -> None:
        self._lateration, self._noise = lateration, noise

    def positions_m(self, scans: DenseScans, steps: np.ndarray) -> np.ndarray:
        """[scan, 2]. Each sequence starts afresh."""
        xy_m = np.empty((len(steps), 2))
        for rows in scans.scans.groupby("sequence").indices.values():
            xy_m[rows] = self.follow(self._lateration.ranges_m(scans.strengths[rows]), steps[rows])
        return xy_m

    def follow(self, ranges_m: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Multilateration gives the position until three APs are heard, and starts the filter."""
        xy_m, first_m = np.empty((len(steps), 2)), np.full(ranges_m.shape[1], np.nan)
        for start, scan_m in enumerate(ranges_m):
            first_m = np.where(np.isnan(scan_m), first_m, scan_m)
            xy_m[start] = self._lateration.solve_m(first_m)
            if np.isfinite(first_m).sum() >= _MIN_APS:
                break
        state = np.array([*xy_m[start], 0, 0])
        first_m2 = (2 * self._noise.range_deviation_m) ** 2
        covariance = np.diag(np.repeat([first_m2, self._noise.first_rate_variance], 2))
        for at in range(start + 1, len(steps)):
            state, covariance = self._predict(state, covariance, steps[at])
            for ap in np.flatnonzero(np.isfinite(ranges_m[at])):
                ap_m = self._lateration.aps_m[ap]
                state, covariance = self._update(state, covariance, ap_m, ranges_m[at, ap])
            xy_m[at] = state[:2]
        return xy_m

    def _predict(
        self, state: np.ndarray, covariance: np.ndarray, step: complex
    ) -> tuple[np.ndarray, np.ndarray]:
        move = np.eye(4)
        move[:2, 2:] = [[step.real, -step.imag], [step.imag, step.real]]
        growth = abs(step) * np.repeat([self._noise.position_m2, self._noise.rate_variance], 2)
        return move @ state, move @ covariance @ move.T + np.diag(growth)

    def _update(
        self, state: np.ndarray, covariance: np.ndarray, ap_m: np.ndarray, range_m: float
    ) -> tuple[np.ndarray, np.ndarray]:
        expected_m = max(float(np.hypot(*(state[:2] - ap_m))), 1e-6)
        slope = (state[:2] - ap_m) / expected_m
        shared = covariance[:, :2] @ slope
        variance_m2 = slope @ shared[:2] + self._noise.range_deviation_m**2
        residual_m = range_m - expected_m
        if abs(residual_m) > self._noise.gate_deviations * np.sqrt(variance_m2):
            return state, covariance
        gain = shared / variance_m2
        return state + gain * residual_m, covariance - np.outer(gain, shared)


def tuned_ekf(survey: Survey, lateration: Multilateration) -> tuple[Ekf, dict[str, Any]]:
    """The noise with the least mean error over whole sequences of the survey."""
    every = min(len(survey.scans) // _MAX_TUNING_SCANS + 1, survey.scans["sequence"].nunique())
    part = survey.select((survey.scans["sequence"] % every == 0).to_numpy())
    scans, steps = DenseScans.of(part, survey), steps_of(part)

    def error_m(noise: EkfSettings) -> float:
        found_m = Ekf(lateration, noise).positions_m(scans, steps)
        return float(np.nanmean(np.hypot(*(found_m - part.xy_m).T)))

    best = min(_GRID, key=error_m)
    return Ekf(lateration, best), best._asdict()
