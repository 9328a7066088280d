"""Chooses a baseline's settings by its mean error on parts held out of the survey."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from benchmarks.baselines.history import POOLINGS, DenseScans, Estimates, smoothed
from benchmarks.baselines.knn import LEVELS, METRICS, RANGES, Knn, Neighbours, Settings
from calibration.evaluation.held_out import Fold, hold_out
from calibration.survey.model import XY, Survey, scan_places

_PLACE_FOLDS, _MAX_TRIED = 8, 3000
_KS, _POWERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48), (0, 1, 2, 4, 8, 16)
# The longest come first and so win ties: a survey of single scans cannot show their worth.
_WINDOWS_S = _SPANS_S = (30, 12, 8, 5, 2.5, 0)
_PASSES = 3


class Model(Protocol):
    """A fitted baseline."""

    def predict(self, strengths: np.ndarray) -> Estimates: ...


Fit = Callable[[DenseScans, np.ndarray, Settings], Model]


def folds_of(survey: Survey) -> list[Fold]:
    """Whole walks, or areas on other devices, where the survey has them. Otherwise whole places."""
    folds = hold_out(survey, 0)
    if folds[0].apart_in_time or survey.scans["device"].nunique() > 1:
        return folds
    place = scan_places(survey)
    part = np.random.default_rng(0).permutation(place.max() + 1)[place] % _PLACE_FOLDS
    return [Fold(part == one, part == one, "places") for one in range(_PLACE_FOLDS)]


class Tuner:
    """Scores settings by cross-validation over the given folds."""

    def __init__(self, rows: DenseScans, folds: Sequence[Fold]) -> None:
        self._rows, self._folds = rows, folds
        heard = rows.strengths.any(axis=1)
        tried = [rows.each_second(fold.tried & heard) for fold in folds]
        self._tried = [one[:: math.ceil(sum(map(len, tried)) / _MAX_TRIED)] for one in tried]
        self._truths = rows.scans.iloc[np.concatenate(self._tried)]
        self._true_m = self._truths[XY].to_numpy(float)
        self._queries = functools.lru_cache(2)(self._pool_queries)

    def knn(self) -> Settings:
        """One setting at a time, with k, the weights and the smoothing chosen anew for each."""
        ranged = self._rows.ranged
        choices: dict[str, Sequence[Any]] = {
            "cell_m": (0.25, 0, 1, 2, 4),
            "window_s": _WINDOWS_S,
            "metric": METRICS,
            "m_per_db": (0.1, 0, 0.05, 0.2, 0.4) if ranged.any() and not ranged.all() else (1,),
            "levels": ("linear",) if ranged.all() else tuple(LEVELS),
            "ranges": tuple(RANGES) if ranged.any() else ("linear",),
            "pooling": POOLINGS,
        }

        @functools.cache
        def trial(*values: Any) -> Settings:
            return self._finish_knn(dict(zip(choices, values, strict=True)))

        best = trial(*(options[0] for options in choices.values()))
        for name in [*choices] * _PASSES:
            others = (best | {name: option} for option in choices[name])
            best = min((trial(*(one[key] for key in choices)) for one in others), key=_error_m)
        return best

    def best(self, fit: Fit, candidates: Sequence[Settings]) -> Settings:
        trials = []
        for settings in candidates:
            queries = self._queries(settings["window_s"], settings["pooling"])
            parts = [
                fit(self._rows, ~fold.held, settings).predict(strengths)
                for fold, strengths in zip(self._folds, queries, strict=True)
            ]
            found = Estimates(*map(np.concatenate, zip(*parts, strict=True)))
            trials.append(settings | self._best_span(found))
        return min(trials, key=_error_m)

    def _finish_knn(self, settings: Settings) -> Settings:
        queries = self._queries(settings["window_s"], settings["pooling"])
        parts = [
            Knn(self._rows, ~fold.held, settings).neighbours(strengths)
            for fold, strengths in zip(self._folds, queries, strict=True)
        ]
        count = min(part.floor.shape[1] for part in parts)
        near = Neighbours(
            *(np.concatenate([one[:, :count] for one in same]) for same in zip(*parts, strict=True))
        )
        k, power = min(
            itertools.product(_KS, _POWERS), key=lambda pair: self._mean_m(near.estimates(*pair))
        )
        return settings | {"k": k, "power": power} | self._best_span(near.estimates(k, power))

    def _best_span(self, found: Estimates) -> Settings:
        trials = (
            {"span_s": span_s, "held_out_m": self._mean_m(smoothed(found, self._truths, span_s))}
            for span_s in _SPANS_S
        )
        return min(trials, key=_error_m)

    def _mean_m(self, found: Estimates) -> float:
        return float(np.hypot(*(found.xy_m - self._true_m).T).mean())

    def _pool_queries(self, window_s: float, pooling: str) -> list[np.ndarray]:
        return [self._rows.recent(tried, window_s, pooling) for tried in self._tried]


def _error_m(settings: Settings) -> float:
    return round(settings["held_out_m"], 6)
