"""Trees from scikit-learn, and multilateration."""

import numpy as np
from scipy.optimize import least_squares
from sklearn.base import BaseEstimator
from sklearn.ensemble import (
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import HuberRegressor
from sklearn.multioutput import MultiOutputRegressor

from benchmarks.baselines.history import DenseScans, Estimates
from benchmarks.baselines.knn import Settings
from calibration.survey.model import XY


def _examples(
    rows: DenseScans, keep: np.ndarray, settings: Settings
) -> tuple[np.ndarray, Estimates]:
    chosen = rows.each_second(keep)
    scans = rows.scans.iloc[chosen]
    truth = Estimates(scans["floor"].to_numpy(), scans[XY].to_numpy(float))
    return rows.recent(chosen, settings["window_s"], settings["pooling"]), truth


class Forest:
    """A random forest names the floor, and that floor's own regressor gives the position."""

    def __init__(self, rows: DenseScans, keep: np.ndarray, settings: Settings) -> None:
        strengths, truth = _examples(rows, keep, settings)
        self._floors = {}
        for floor in np.unique(truth.floor):
            there = truth.floor == floor
            heard = strengths[there].any(axis=0)
            regressor = self._regressor(settings).fit(strengths[there][:, heard], truth.xy_m[there])
            self._floors[floor] = heard, regressor
        self._classifier = None
        if len(self._floors) > 1:
            self._classifier = RandomForestClassifier(random_state=0).fit(strengths, truth.floor)

    def _regressor(self, settings: Settings) -> BaseEstimator:
        return RandomForestRegressor(max_features=settings["features"], random_state=0)

    def predict(self, strengths: np.ndarray) -> Estimates:
        floor = np.full(len(strengths), min(self._floors))
        if self._classifier:
            floor = self._classifier.predict(strengths)
        xy_m = np.empty((len(strengths), 2))
        for one in np.unique(floor):
            heard, regressor = self._floors[one]
            xy_m[floor == one] = regressor.predict(strengths[floor == one][:, heard])
        return Estimates(floor, xy_m)


class Boosting(Forest):
    """The same, with gradient-boosted trees for each floor's position."""

    def _regressor(self, settings: Settings) -> BaseEstimator:
        return MultiOutputRegressor(
            GradientBoostingRegressor(
                max_depth=settings["depth"], subsample=0.5, max_features=0.4, random_state=0
            )
        )


class Multilateration:
    """Robust least squares on one floor, on ranges that a line fitted for each AP has corrected."""

    def __init__(self, rows: DenseScans, keep: np.ndarray, settings: Settings) -> None:
        self.aps_m, self._scale_m = np.array(settings["aps_m"]), settings["scale_m"]
        self._far_m = rows.far_m
        strengths, truth = _examples(rows, keep, settings)
        lines = []
        for short_m, ap_m in zip(strengths.T, self.aps_m, strict=False):
            true_m = np.hypot(*(truth.xy_m[short_m > 0] - ap_m).T)
            line = HuberRegressor().fit(rows.far_m - short_m[short_m > 0, None], true_m)
            lines.append([line.coef_[0], line.intercept_])
        self._lines = np.array(lines).T
        self._bounds_m = truth.xy_m.min(axis=0) - 0.3, truth.xy_m.max(axis=0) + 0.3

    def predict(self, strengths: np.ndarray) -> Estimates:
        xy_m = np.array([self.solve_m(ranges_m) for ranges_m in self.ranges_m(strengths)])
        return Estimates(np.zeros(len(xy_m), int), xy_m)

    def ranges_m(self, strengths: np.ndarray) -> np.ndarray:
        """[scan, AP], corrected. NaN where an AP gave none."""
        short_m, (slopes, offsets_m) = strengths[:, : len(self.aps_m)], self._lines
        return np.where(short_m > 0, slopes * (self._far_m - short_m) + offsets_m, np.nan)

    def solve_m(self, ranges_m: np.ndarray) -> np.ndarray:
        heard, (low_m, high_m) = np.isfinite(ranges_m), self._bounds_m
        if not heard.any():
            return (low_m + high_m) / 2
        aps_m, wanted_m = self.aps_m[heard], ranges_m[heard]
        start_m = np.average(aps_m, axis=0, weights=1 / np.maximum(wanted_m, 1) ** 2)
        return least_squares(
            lambda xy_m: np.hypot(*(aps_m - xy_m).T) - wanted_m,
            np.clip(start_m, low_m + 0.1, high_m - 0.1),
            bounds=self._bounds_m,
            loss="soft_l1",
            f_scale=self._scale_m,
            xtol=1e-3,
        ).x
