"""Models each AP's range or level over a floor as a trend in distance plus a Gaussian process.

The kernel is particular to radio: errors grow with distance, and a wall shadows everything behind
it, so places on one bearing from the AP are alike. Its parameters, `theta`, are fitted over all
APs, and then adjusted a little for each. They are the logs of the local deviation, the local
length, the shadow deviation, the shadow width and the white noise; and then the power of distance
by which all deviations grow.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from calibration.radio_map.ap_positions import distance_m
from edge.scan import RANGE

THETAS = 6
_COLD_ITERATIONS, _WARM_ITERATIONS = 15, 4
_REFERENCE_M = 10.0
_SHADOW_LENGTH_M = 15.0
_OWN_PARAMETER_DEVIATION = 0.3
_MAX_FITTING_PLACES = 130
_MAX_POOLED_APS = 12
_OUTLIER_DEVIATIONS = 5.0
_MIN_DEVIATION = 0.02  # m or dB; a driver may report one constant


@dataclass(frozen=True)
class Samples:
    """One AP's median at each place that heard it."""

    ap_xy_m: np.ndarray
    xy_m: np.ndarray
    medians: np.ndarray


@dataclass(frozen=True)
class FittedField:
    """One AP's prediction at each cell, and its leave-one-out errors at the samples."""

    mean: np.ndarray  # [cell]
    deviation: np.ndarray  # [cell], of the median at a place that was not surveyed
    sample_deviation: np.ndarray  # [sample], the same when that place is left out
    sample_error: np.ndarray  # [sample], its error when left out, in those deviations
    theta: np.ndarray  # its kernel's parameters


def _matern(distance: np.ndarray, length: float) -> np.ndarray:
    scaled = distance * (np.sqrt(3) / length)
    return (1 + scaled) * np.exp(-scaled)


def _basis(quantity: str, distances_m: np.ndarray) -> np.ndarray:
    return distances_m if quantity == RANGE else np.log10(distances_m / _REFERENCE_M)


class _Kernel:
    """The covariance between two sets of points, a and b, as a function of `theta`."""

    def __init__(self, quantity: str, ap_xy_m: np.ndarray, a_m: np.ndarray, b_m: np.ndarray):
        a_distance_m, b_distance_m = distance_m(a_m, ap_xy_m), distance_m(b_m, ap_xy_m)
        self._a_reach, self._b_reach = a_distance_m / _REFERENCE_M, b_distance_m / _REFERENCE_M
        self._apart_m = cdist(a_m, b_m)
        self._bearing = cdist(
            (a_m - ap_xy_m) / a_distance_m[:, None], (b_m - ap_xy_m) / b_distance_m[:, None]
        )
        self._shadow = _matern(self._apart_m, _SHADOW_LENGTH_M)
        # Each AP's own offset and slope about the floor's trend.
        offset, slope = (2.0, 0.1) if quantity == RANGE else (10.0, 3.0)
        a_basis, b_basis = _basis(quantity, a_distance_m), _basis(quantity, b_distance_m)
        self._trend = offset**2 + slope**2 * np.outer(a_basis, b_basis)
        self._own_trend = offset**2 + (slope * b_basis) ** 2

    def between(self, theta: np.ndarray) -> np.ndarray:
        local, length_m, shadow, width_rad, _ = np.exp(theta[:5])
        smooth = local**2 * _matern(self._apart_m, length_m)
        smooth += shadow**2 * _matern(self._bearing, width_rad) * self._shadow
        power = theta[5]
        return smooth * np.outer(self._a_reach**power, self._b_reach**power) + self._trend

    def white(self, theta: np.ndarray) -> np.ndarray:
        """Returns the variance of the white noise at each point of b."""
        *_, log_noise, power = theta
        return (np.exp(log_noise) * self._b_reach**power) ** 2

    def prior_variance(self, theta: np.ndarray) -> np.ndarray:
        """Returns the total variance at each point of b."""
        log_local, _, log_shadow, _, log_noise, _ = theta
        over_noise = np.exp(2 * (np.array([log_local, log_shadow, log_noise]) - log_noise))
        return self.white(theta) * over_noise.sum() + self._own_trend

    def with_noise(self, theta: np.ndarray) -> np.ndarray:
        return self.between(theta) + np.diag(self.white(theta))


def fit_fields(
    quantity: str, aps: Sequence[Samples], cells_m: np.ndarray, earlier: np.ndarray | None = None
) -> list[FittedField]:
    """Predicts each AP at `cells_m`. `earlier` has each AP's `theta` to start from, or NaN."""
    basis = [_basis(quantity, distance_m(ap.xy_m, ap.ap_xy_m)) for ap in aps]
    medians = np.concatenate([ap.medians for ap in aps])
    trend = optimize.least_squares(
        lambda line: np.polyval(line, np.concatenate(basis)) - medians,
        [1.0, 0.0] if quantity == RANGE else [-27.0, -70.0],
        loss="soft_l1",
        f_scale=3.0,
    ).x
    residuals = [ap.medians - np.polyval(trend, x) for ap, x in zip(aps, basis, strict=True)]
    spread = max(1.5 * float(np.median(np.abs(np.concatenate(residuals)))), 0.1)

    problems = []
    for ap, residual in zip(aps, residuals, strict=True):
        rows = np.random.default_rng(0).permutation(len(residual))[:_MAX_FITTING_PLACES]
        kernel = _Kernel(quantity, ap.ap_xy_m, ap.xy_m[rows], ap.xy_m[rows])
        problems.append((kernel, residual[rows].clip(-8 * spread, 8 * spread)))
    start = np.append(np.log([0.5 * spread, 4.5, 0.4 * spread, 0.2, 0.6 * spread]), 0.3)
    most_heard = np.argsort([-len(residual) for _, residual in problems], kind="stable")
    widest = [problems[at] for at in most_heard[:_MAX_POOLED_APS]]
    earlier = np.full((len(aps), THETAS), np.nan) if earlier is None else earlier
    fitted = earlier[~np.isnan(earlier[:, 0])]
    pooled = _most_likely(widest, start, 1.0, np.median(fitted, axis=0) if len(fitted) else None)

    fields = []
    for ap, residual, problem, own in zip(aps, residuals, problems, earlier, strict=True):
        warm = None if np.isnan(own[0]) else own
        theta = _most_likely([problem], pooled, _OWN_PARAMETER_DEVIATION, warm)
        cell_trend = np.polyval(trend, _basis(quantity, distance_m(cells_m, ap.ap_xy_m)))
        fields.append(_predict(quantity, ap, residual, theta, cells_m, cell_trend))
    return fields


def _most_likely(
    problems: Sequence[tuple[_Kernel, np.ndarray]],
    prior: np.ndarray,
    deviation: float,
    warm: np.ndarray | None,
) -> np.ndarray:
    """Returns the `theta` of greatest posterior, given pairs of a kernel and its residuals."""

    def cost(theta: np.ndarray) -> float:
        total = 0.5 * np.sum(((theta - prior) / deviation) ** 2)
        for kernel, residual in problems:
            lower = linalg.cholesky(kernel.with_noise(theta), lower=True, check_finite=False)
            whitened = linalg.solve_triangular(lower, residual, lower=True, check_finite=False)
            total += 0.5 * whitened @ whitened + np.log(np.diag(lower)).sum()
        return float(total)

    bounds = [(value - 2.5, value + 2.5) for value in prior[:5]] + [(-0.5, 1.2)]
    start, iterations = (prior, _COLD_ITERATIONS) if warm is None else (warm, _WARM_ITERATIONS)
    return optimize.minimize(cost, start, bounds=bounds, options={"maxiter": iterations}).x


def _predict(
    quantity: str,
    ap: Samples,
    residual: np.ndarray,
    theta: np.ndarray,
    cells_m: np.ndarray,
    cell_trend: np.ndarray,
) -> FittedField:
    covariance = _Kernel(quantity, ap.ap_xy_m, ap.xy_m, ap.xy_m).with_noise(theta)
    precision = linalg.inv(covariance)
    sample_deviation = np.diag(precision) ** -0.5
    sample_error = precision @ residual * sample_deviation
    # An outlier stays among the errors, but gets extra noise so that it does not bend the map.
    wild = np.abs(sample_error) > _OUTLIER_DEVIATIONS
    precision = linalg.inv(covariance + np.diag(wild * (sample_error * sample_deviation) ** 2))

    means, variances = [], []
    for part_m in np.array_split(cells_m, 1 + len(cells_m) // 1000):
        kernel = _Kernel(quantity, ap.ap_xy_m, ap.xy_m, part_m)
        between = kernel.between(theta)
        weights = precision @ between
        means.append(residual @ weights)
        variances.append(kernel.prior_variance(theta) - (weights * between).sum(axis=0))
    mean = cell_trend + np.concatenate(means)
    deviation = np.sqrt(np.concatenate(variances).clip(_MIN_DEVIATION**2))
    return FittedField(mean, deviation, sample_deviation, sample_error, theta)
