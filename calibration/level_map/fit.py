"""Chooses the radio map's smoothing, its error and its limit on fit, all on held-out scans."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from calibration.evaluation.held_out import Fold
from calibration.level_map.places import place_levels
from calibration.level_map.trials import TRIALS, Trials, from_elsewhere, hold, inside_shares
from calibration.survey.fingerprints import Fingerprints
from edge.bundle.level_map import LevelMap, PlaceLevels
from edge.bundle.level_smoothing import smooth_levels, spacing_m
from edge.errors import InputError
from edge.estimator.diagnosis import bounded_fit, offset_doubt, running_gain
from edge.estimator.evidence import Offset
from edge.estimator.level_likelihood import LevelLikelihood
from edge.estimator.parameters import DEFAULTS
from edge.estimator.particles import as_complex, covariance_m2, normalised
from edge.fix import CHI2_95
from edge.site import LevelMapSpec

T = TypeVar("T")

_BANDWIDTHS_M = (0.4, 0.6, 0.9, 1.35, 2.0, 3.0, 4.5, 6.75)
# A walker's body shades the APs behind, so the readings are those of a place a little ahead.
_LEADS_S = (1.5, 0.0)
# A sparse survey's likeliest place is seldom the nearest, so it gains by averaging over more.
_POWERS = (0.25, 0.45, 1.0, 1.6)
# Errors within this ratio may differ by chance. The smoother map is then taken, since it is the
# better one on another day, and so that the choice does not hang on the seed.
_TIE = 1.015
_MIN_SCALE_M = 0.01
_COVERAGE = 0.9  # mixing with the network both mends errors and widens the ellipse
_MIN_ERROR_M2 = 0.25
# The most of the survey's own held-out scans that may be called elsewhere, or accuse an AP.
MAX_FALSE_ALARM_RATE, _FAULT_FALSE_ALARM_RATE = 0.06, 0.01
_FAULT_LOG_ODDS = -4.0  # of one AP among a handful
_POSITION_FIELDS = 5  # x and y, and their covariance


@dataclass(frozen=True)
class FittedLevels:
    spec: LevelMapSpec
    places: PlaceLevels
    level_map: LevelMap


def build(prints: Fingerprints, physical_aps: np.ndarray, spec: LevelMapSpec) -> FittedLevels:
    places = place_levels(prints.ahead(spec.lead_s), spec.bandwidth_m)
    return FittedLevels(spec, places, smooth_levels(places, physical_aps, spec.bandwidth_m))


def choose_spec(
    prints: Fingerprints,
    physical_aps: np.ndarray,
    folds: Sequence[Fold],
    seed: int,
    on_foot: bool = True,
) -> LevelMapSpec:
    """A survey that was not made `on_foot` has no body to shade the radio."""
    rng = np.random.default_rng(seed)
    usual_m = spacing_m(*place_levels(prints, _BANDWIDTHS_M[-1] if prints.moving.any() else 0)[:2])
    count = TRIALS // len(folds)
    inside = [
        hold(prints, f.held[prints.scan], f.tried[prints.scan], physical_aps, count, rng)
        for f in folds
    ]
    if not any(fold.trials for fold in inside):
        raise InputError("too few places heard a usable AP to hold some out for validation")

    @functools.cache
    def answers(rung: int, lead_s: float) -> np.ndarray:
        return _answers(inside, physical_aps, LevelMapSpec(_BANDWIDTHS_M[rung], lead_s, 0, 0, 0))

    rung, lead_s = int(np.abs(np.subtract(_BANDWIDTHS_M, usual_m / 2)).argmin()), 0.0
    error_m2, power = 0.0, _POWERS.index(1.0)
    if prints.has_positions:
        shares = inside_shares(prints, [one for fold in inside for one in fold.trials], usual_m / 2)
        leads_s = _LEADS_S if on_foot and prints.moving.any() else (0.0,)
        scale_m = float(np.median(_errors_m(answers(rung, leads_s[0]))))

        def error_m(rung: int, lead_s: float, power: int = power) -> float:
            return _typical_m(_errors_m(answers(rung, lead_s))[:, power], shares, scale_m)

        lead_s = _first_of_the_best({one: error_m(rung, one) for one in leads_s})
        rung = _widest(lambda one: error_m(one, lead_s), rung)
        lead_s = _first_of_the_best({one: error_m(rung, one) for one in leads_s})
        power = _first_of_the_best({at: error_m(rung, lead_s, at) for at in range(len(_POWERS))})
        error_m2 = _error_m2(_positions(answers(rung, lead_s))[:, power])
    spec = LevelMapSpec(_BANDWIDTHS_M[rung], lead_s, error_m2, 0.0, 0.0, _POWERS[power])
    outside = [
        _answers([kind], physical_aps, spec)
        for kind in from_elsewhere(prints, physical_aps, rng)
        if kind.trials
    ]
    best = answers(rung, lead_s)
    slack = np.quantile(best[:, 2].clip(0), 1 - _FAULT_FALSE_ALARM_RATE)
    return spec._replace(fit_limit=_fit_limit(best, outside), fault_slack=float(slack))


def _errors_m(answers: np.ndarray) -> np.ndarray:
    """[trial, power]."""
    return np.linalg.norm(_positions(answers)[..., :2], axis=2)


def _typical_m(errors_m: np.ndarray, shares: np.ndarray, scale_m: float) -> float:
    """A mean in which errors far above the scale count for less, since the filter mends those."""
    scale_m += _MIN_SCALE_M
    return float(scale_m * np.expm1(np.average(np.log1p(errors_m / scale_m), weights=shares)))


def _first_of_the_best(errors_m: Mapping[T, float]) -> T:
    """Of the choices that only chance may separate from the best."""
    return next(one for one, m in errors_m.items() if m <= _TIE * min(errors_m.values()))


def _widest(error_m: Callable[[int], float], start: int) -> int:
    """Of the best bandwidths. They are tried outwards from `start`, while they may be the best."""
    errors_m = {start: error_m(start)}
    for rung in range(start + 1, len(_BANDWIDTHS_M)):
        errors_m[rung] = error_m(rung)
        if errors_m[rung] > _TIE * min(errors_m.values()):
            break
    for rung in reversed(range(start)):
        if errors_m[rung + 1] > min(errors_m.values()):
            break
        errors_m[rung] = error_m(rung)
    return _first_of_the_best(dict(sorted(errors_m.items(), reverse=True)))


def _answers(folds: Sequence[Trials], physical_aps: np.ndarray, spec: LevelMapSpec) -> np.ndarray:
    """For each trial: its gap, its fit, its odds of a fault, and then `_positions`."""
    rows = []
    for fold in (fold for fold in folds if fold.trials):
        likelihood = LevelLikelihood(build(fold.kept, physical_aps, spec).level_map, physical_aps)
        for trial in fold.trials:
            found = likelihood.compare(trial.aps, trial.rss_dbm)
            log_likelihood = found.log_likelihood(full=True)
            chance = normalised(log_likelihood)
            # Floors may have different origins, so positions are judged on the true one.
            floor = trial.floor if trial.floor in found.floor else found.floor[0]
            on_floor = found.floor == floor
            offsets_m = as_complex(found.xy_m[on_floor] - trial.xy_m)
            own = log_likelihood[on_floor]
            positions = [_moments(normalised(power * own), offsets_m) for power in _POWERS]
            fit = found.fit_scale * log_likelihood.max()
            fit -= offset_doubt((None, Offset(*found.offset_db(chance))))
            misfit = found.misfits(chance)[1].max()
            rows.append([trial.gap_s, fit, misfit + _FAULT_LOG_ODDS, *np.ravel(positions)])
    return np.reshape(rows, (-1, 3 + len(_POWERS) * _POSITION_FIELDS))


def _moments(chance: np.ndarray, places_m: np.ndarray) -> tuple[float, ...]:
    mean_m = chance @ places_m
    return mean_m.real, mean_m.imag, *covariance_m2(chance, places_m - mean_m)


def _positions(answers: np.ndarray) -> np.ndarray:
    """[trial, power, field], where the fields are x and y less the truth, then xx, xy and yy."""
    return answers[:, 3:].reshape(len(answers), len(_POWERS), -1)


def _error_m2(positions: np.ndarray) -> float:
    """What must be added to each axis for the 95% ellipse to hold most of these."""
    x, y, xx, xy, yy = positions.T
    # For each trial, the larger root of: squared Mahalanobis distance = CHI2_95.
    b = xx + yy - (x * x + y * y) / CHI2_95
    c = xx * yy - xy * xy - (yy * x * x - 2 * xy * x * y + xx * y * y) / CHI2_95
    needed_m2 = (np.sqrt(np.maximum(b * b - 4 * c, 0)) - b) / 2
    return max(float(np.quantile(needed_m2, _COVERAGE)), _MIN_ERROR_M2)


def _fit_limit(inside: np.ndarray, outside: Sequence[np.ndarray]) -> float:
    """Within the allowed rate, where false alarms and the worst kind's misses sum to least."""
    limits = np.quantile(inside[:, 1], np.linspace(0.01, 0.2, 39))
    alarms = np.array([_share_elsewhere(inside, limit) for limit in limits])
    misses = 1 - np.array(
        [min(_share_elsewhere(kind, limit) for kind in outside) for limit in limits]
    )
    return float(limits[(alarms + misses + (alarms > MAX_FALSE_ALARM_RATE)).argmin()])


def _share_elsewhere(answers: np.ndarray, limit: float) -> float:
    mean, count = 0.0, 0
    for gap_s, fit in answers[:, :2].tolist():
        gain = running_gain(DEFAULTS, DEFAULTS.assumed_speed_m_s * gap_s)
        mean += gain * (bounded_fit(fit - limit, 0.0) - mean)
        count += mean < 0
    return count / max(len(answers), 1)
