"""Fits the level map, and chooses its smoothing, error and thresholds on held-out scans."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from calibration.evaluation.held_out import Fold
from calibration.level_map.trials import TRIALS, Trials, draw_trials, from_elsewhere, inside_shares
from calibration.survey.fingerprints import Fingerprints
from edge.bundle.level_map import LevelMap, PlaceLevels
from edge.bundle.level_smoothing import smooth_levels, spacing_m
from edge.errors import InputError
from edge.estimator.diagnosis import bounded_fit, offset_penalty, running_gain
from edge.estimator.level_likelihood import LevelLikelihood
from edge.estimator.parameters import DEFAULTS
from edge.estimator.particles import as_complex, covariance_m2, normalised
from edge.estimator.sensor_model import Offset
from edge.fix import CHI2_95
from edge.places import group_places
from edge.site import LevelMapSpec

T = TypeVar("T")

_BANDWIDTHS_M = (0.4, 0.6, 0.9, 1.35, 2.0, 3.0, 4.5, 6.75)
# A walker's body shades the APs behind, so the readings are those of a place a little ahead.
_LEADS_S = (1.5, 0.0)
# Exponents of the posterior. A sparse survey gains from a low one, which averages more places.
_POWERS = (0.25, 0.45, 1.0, 1.6)
# Errors within this ratio may differ by chance. The smoother map is then taken, since it is the
# better one on another day, and so that the choice does not depend on the seed.
_TIE = 1.015
_RADIUS_BANDWIDTHS, _RADIUS_LIMITS_M = 0.4, (0.3, 1.5)
_MIN_SCALE_M = 0.01
_COVERAGE = 0.9  # under 95%, since fusing with the network cuts errors and widens the ellipse
_MIN_ERROR_M2 = 0.25
# The largest shares of held-out scans that may be judged elsewhere, and that may show a faulty AP.
MAX_FALSE_ALARM_RATE, _FAULT_FALSE_ALARM_RATE = 0.06, 0.01
_FAULT_LOG_ODDS = -4.0  # the prior that one AP among a handful is faulty


@dataclass(frozen=True)
class FittedLevels:
    """A level map, with its settings and the unsmoothed levels that it was made from."""

    spec: LevelMapSpec
    places: PlaceLevels
    level_map: LevelMap


class _TrialResults(NamedTuple):
    """What a level map made of each trial."""

    gap_s: np.ndarray  # [trial], the time since the trial before it
    fit: np.ndarray  # [trial], a log likelihood that is low if the scan fits no place
    fault_log_odds: np.ndarray  # [trial], of the AP that fits worst
    moments: np.ndarray  # [trial, power, 5]: the error in x and y, and its covariance xx, xy, yy

    @property
    def errors_m(self) -> np.ndarray:
        """The distances from the truth, as [trial, power]."""
        return np.linalg.norm(self.moments[..., :2], axis=2)


def place_levels(prints: Fingerprints, bandwidth_m: float) -> PlaceLevels:
    """Averages the levels by place. Scans much closer than the map's bandwidth share a place."""
    place = np.unique(prints.place, return_inverse=True)[1]
    if prints.has_positions:
        radius_m = np.clip(_RADIUS_BANDWIDTHS * bandwidth_m, *_RADIUS_LIMITS_M)
        place = group_places(prints.floor, prints.xy_m, radius_m)
    scans, levels = np.bincount(place), prints.rss_dbm
    mean_of = sparse.csr_array((1 / scans[place], (place, np.arange(len(place)))))
    share, first, second = (  # the zeroth, first and second moments of each BSSID's level
        (mean_of @ sparse.csr_array((levels.data**k, levels.indices, levels.indptr), levels.shape))
        .tocsr()
        .sorted_indices()
        for k in range(3)
    )
    mean_dbm = first.data / share.data
    return PlaceLevels(
        np.rint(mean_of @ prints.floor).astype(np.int32),
        mean_of @ prints.xy_m,
        scans.astype(np.int32),
        share.indptr.astype(np.int32),
        share.indices.astype(np.int32),
        share.data.astype(np.float16),
        mean_dbm.astype(np.float16),
        np.maximum(second.data / share.data - mean_dbm**2, 0).astype(np.float16),
    )


def fit_levels(prints: Fingerprints, physical_aps: np.ndarray, spec: LevelMapSpec) -> FittedLevels:
    places = place_levels(prints.ahead(spec.lead_s), spec.bandwidth_m)
    return FittedLevels(spec, places, smooth_levels(places, physical_aps, spec.bandwidth_m))


def choose_spec(
    prints: Fingerprints,
    physical_aps: np.ndarray,
    folds: Sequence[Fold],
    seed: int,
    on_foot: bool = True,
) -> LevelMapSpec:
    """Tunes one setting at a time.

    `lead_s` allows for a walker's body, so it stays 0 unless the survey was made `on_foot`.
    """
    rng = np.random.default_rng(seed)
    places = place_levels(prints, _BANDWIDTHS_M[-1] if prints.moving.any() else 0)
    usual_m = spacing_m(places.floor, places.xy_m)
    count = TRIALS // len(folds)
    inside = [
        draw_trials(prints, f.held[prints.scan], f.tried[prints.scan], physical_aps, count, rng)
        for f in folds
    ]
    if not any(fold.trials for fold in inside):
        raise InputError("too few places heard a usable AP to hold some out for validation")

    @functools.cache
    def results(bandwidth_m: float, lead_s: float) -> _TrialResults:
        return _run_trials(inside, physical_aps, LevelMapSpec(bandwidth_m, lead_s, 0, 0, 0))

    bandwidth_m = min(_BANDWIDTHS_M, key=lambda one: abs(one - usual_m / 2))
    lead_s, error_m2, power = 0.0, 0.0, 1.0
    if prints.has_positions:
        shares = inside_shares(prints, [one for fold in inside for one in fold.trials], usual_m / 2)
        leads_s = _LEADS_S if on_foot and prints.moving.any() else (0.0,)
        scale_m = float(np.median(results(bandwidth_m, leads_s[0]).errors_m))

        def error_m(bandwidth_m: float, lead_s: float, power: float = 1.0) -> float:
            errors_m = results(bandwidth_m, lead_s).errors_m[:, _POWERS.index(power)]
            return _robust_mean_m(errors_m, shares, scale_m)

        lead_s = _first_of_the_best({one: error_m(bandwidth_m, one) for one in leads_s})
        bandwidth_m = _best_bandwidth_m(lambda one: error_m(one, lead_s), bandwidth_m)
        lead_s = _first_of_the_best({one: error_m(bandwidth_m, one) for one in leads_s})
        power = _first_of_the_best({one: error_m(bandwidth_m, lead_s, one) for one in _POWERS})
        error_m2 = _added_variance_m2(results(bandwidth_m, lead_s).moments[:, _POWERS.index(power)])
    spec = LevelMapSpec(bandwidth_m, lead_s, error_m2, 0.0, 0.0, power)
    outside = [
        _run_trials([kind], physical_aps, spec)
        for kind in from_elsewhere(prints, physical_aps, rng)
        if kind.trials
    ]
    best = results(bandwidth_m, lead_s)
    slack = np.quantile(best.fault_log_odds.clip(0), 1 - _FAULT_FALSE_ALARM_RATE)
    return spec._replace(fit_limit=_fit_limit(best, outside), fault_slack=float(slack))


def _robust_mean_m(errors_m: np.ndarray, shares: np.ndarray, scale_m: float) -> float:
    """Errors far above the scale count for less, since the particle filter corrects those."""
    scale_m += _MIN_SCALE_M
    return float(scale_m * np.expm1(np.average(np.log1p(errors_m / scale_m), weights=shares)))


def _first_of_the_best(errors_m: Mapping[T, float]) -> T:
    """Returns the first choice whose error ties with the lowest."""
    return next(one for one, m in errors_m.items() if m <= _TIE * min(errors_m.values()))


def _best_bandwidth_m(error_m: Callable[[float], float], start_m: float) -> float:
    """Searches up and down from `start_m` until errors grow. The widest of the best wins."""
    errors_m = {start_m: error_m(start_m)}
    for wider_m in [one for one in _BANDWIDTHS_M if one > start_m]:
        errors_m[wider_m] = error_m(wider_m)
        if errors_m[wider_m] > _TIE * min(errors_m.values()):
            break
    for narrower_m in [one for one in reversed(_BANDWIDTHS_M) if one < start_m]:
        if errors_m[min(errors_m)] > min(errors_m.values()):  # the narrowest so far is not the best
            break
        errors_m[narrower_m] = error_m(narrower_m)
    return _first_of_the_best(dict(sorted(errors_m.items(), reverse=True)))


def _run_trials(
    folds: Sequence[Trials], physical_aps: np.ndarray, spec: LevelMapSpec
) -> _TrialResults:
    """Fits a map to each fold's kept scans, and locates the fold's trials on it."""
    rows = []
    for fold in (fold for fold in folds if fold.trials):
        level_map = fit_levels(fold.kept, physical_aps, spec).level_map
        likelihood = LevelLikelihood(level_map, physical_aps)
        for trial in fold.trials:
            found = likelihood.compare(trial.aps, trial.rss_dbm)
            log_likelihood = found.log_likelihood(full=True)
            chance = normalised(log_likelihood)
            # Floors may have different origins, so positions are judged on the true one.
            floor = trial.floor if trial.floor in found.floor else found.floor[0]
            on_floor = found.floor == floor
            offsets_m = as_complex(found.xy_m[on_floor] - trial.xy_m)
            own = log_likelihood[on_floor]
            moments = [_moments(normalised(power * own), offsets_m) for power in _POWERS]
            fit = found.fit_scale * log_likelihood.max()
            fit -= offset_penalty((None, Offset(*found.offset_db(chance))))
            misfit = found.misfits(chance)[1].max()
            rows.append((trial.gap_s, fit, misfit + _FAULT_LOG_ODDS, moments))
    return _TrialResults(*(np.array(column, float) for column in zip(*rows, strict=True)))


def _moments(chance: np.ndarray, places_m: np.ndarray) -> tuple[float, ...]:
    mean_m = chance @ places_m
    return mean_m.real, mean_m.imag, *covariance_m2(chance, places_m - mean_m)


def _added_variance_m2(moments: np.ndarray) -> float:
    """Returns the variance to add on each axis, so that the 95% ellipse covers most trials."""
    x, y, xx, xy, yy = moments.T
    # For each trial, the larger root of: squared Mahalanobis distance = CHI2_95.
    b = xx + yy - (x * x + y * y) / CHI2_95
    c = xx * yy - xy * xy - (yy * x * x - 2 * xy * x * y + xx * y * y) / CHI2_95
    needed_m2 = (np.sqrt(np.maximum(b * b - 4 * c, 0)) - b) / 2
    return max(float(np.quantile(needed_m2, _COVERAGE)), _MIN_ERROR_M2)


def _fit_limit(inside: _TrialResults, outside: Sequence[_TrialResults]) -> float:
    """Returns the threshold on fit below which the receiver is judged to be elsewhere.

    It minimises false alarms plus the misses on the hardest kind of `outside` trial.
    """
    limits = np.quantile(inside.fit, np.linspace(0.01, 0.2, 39))
    alarms = np.array([_share_elsewhere(inside, limit) for limit in limits])
    misses = 1 - np.array(
        [min(_share_elsewhere(kind, limit) for kind in outside) for limit in limits]
    )
    penalty = np.where(alarms > MAX_FALSE_ALARM_RATE, 1, 0)
    return float(limits[(alarms + misses + penalty).argmin()])


def _share_elsewhere(results: _TrialResults, limit: float) -> float:
    """Replays the device's running mean of fit. Returns the share of trials that it rejects."""
    mean, count = 0.0, 0
    for gap_s, fit in zip(results.gap_s.tolist(), results.fit.tolist(), strict=True):
        gain = running_gain(DEFAULTS, DEFAULTS.assumed_speed_m_s * gap_s)
        mean += gain * (bounded_fit(fit - limit, 0.0) - mean)
        count += mean < 0
    return count / len(results.fit)
