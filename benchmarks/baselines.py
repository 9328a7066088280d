"""What a user would pick instead, given the same history of scans, tuned on held-out places."""

import pickle
import time
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import HuberRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.headline import scores
from benchmarks.scenarios import new_localizer
from benchmarks.sites import RTT_SITES, Site
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import localize
from calibration.gtcn.network import RECEPTIVE_STEPS
from calibration.gtcn.stages import usable_aps
from calibration.radio_map.ap_positions import distance_m
from calibration.radio_map.steps import Steps, to_steps
from edge.features.rolling import WINDOW_STEPS
from edge.scan import RANGE, RSS

_UNHEARD = (45.0, -100.0)  # m and dBm
_ROWS_PER_PLACE = 6
_TIMED_FIXES = 30


def _history(steps: Steps) -> np.ndarray:
    """Causal medians over all that the GTCN can see: every range, then every RSS."""
    values = pd.DataFrame(steps.values.reshape(len(steps.values), -1)).groupby(steps.stretch)
    medians = values.rolling(RECEPTIVE_STEPS + WINDOW_STEPS - 1, min_periods=1).median().to_numpy()
    return np.where(np.isnan(medians), np.repeat(_UNHEARD, steps.values.shape[2]), medians)


def _weigh(x: np.ndarray, m_per_db: float = 0.0) -> np.ndarray:
    return x * np.repeat([1, m_per_db], x.shape[1] // 2)


class Multilateration(RegressorMixin, BaseEstimator):
    """Robust least squares, on ranges that a line fitted for each AP has corrected."""

    def __init__(self, ap_xy_m: np.ndarray, scale_m: float = 1.0) -> None:
        self.ap_xy_m, self.scale_m = ap_xy_m, scale_m

    def fit(self, x: np.ndarray, xy_m: np.ndarray) -> "Multilateration":
        lines = []
        for ranges_m, ap_m in zip(x.T, self.ap_xy_m, strict=False):
            heard = ranges_m != _UNHEARD[0]
            line = HuberRegressor().fit(ranges_m[heard, None], distance_m(xy_m[heard], ap_m))
            lines.append([line.coef_[0], line.intercept_])
        self.lines_, self.bounds_ = np.array(lines).T, (xy_m.min(0) - 0.3, xy_m.max(0) + 0.3)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.array([self._solve(row[: len(self.ap_xy_m)]) for row in x])

    def _solve(self, ranges_m: np.ndarray) -> np.ndarray:
        heard = ranges_m != _UNHEARD[0]
        aps_m, wanted_m = self.ap_xy_m[heard], (self.lines_[0] * ranges_m + self.lines_[1])[heard]
        start_m = np.average(aps_m, axis=0, weights=1 / np.maximum(wanted_m, 1) ** 2)
        return least_squares(
            lambda xy_m: distance_m(aps_m, xy_m) - wanted_m,
            np.clip(start_m, self.bounds_[0] + 0.1, self.bounds_[1] - 0.1),
            bounds=self.bounds_,
            loss="soft_l1",
            f_scale=self.scale_m,
            xtol=1e-3,
        ).x


def _candidates(ap_xy_m: np.ndarray) -> dict[str, tuple[BaseEstimator, dict[str, list[Any]]]]:
    knn = [("weigh", FunctionTransformer(_weigh)), ("knn", KNeighborsRegressor(weights="distance"))]
    boosting = GradientBoostingRegressor(subsample=0.5, max_features=0.4, random_state=0)
    return {
        "Weighted kNN": (
            Pipeline(knn),
            {
                "weigh__kw_args": [{"m_per_db": weight} for weight in (0, 0.1, 0.2, 0.4)],
                "knn__n_neighbors": [6, 12, 20, 32],
                "knn__p": [1, 2],
            },
        ),
        "Random forest": (RandomForestRegressor(random_state=0), {"max_features": [0.2, 0.5]}),
        "Gradient boosting": (MultiOutputRegressor(boosting), {"estimator__max_depth": [2, 4]}),
        "Multilateration": (Multilateration(ap_xy_m), {"scale_m": [0.3, 1.5]}),
    }


def _measure(site: Site) -> dict[str, dict[str, float]]:
    aps = np.sort(usable_aps(site.survey, RANGE))
    steps, test = (to_steps(survey, aps, (RANGE, RSS)) for survey in (site.survey, site.test))
    rows = slice(4, None, np.bincount(steps.place).max() // _ROWS_PER_PLACE)
    ap_xy_m = np.array([site.ap_file.position_m(site.survey.aps[ap]) for ap in aps])
    x, test_x, results = _history(steps)[rows], _history(test), {}
    for name, (estimator, grid) in _candidates(ap_xy_m).items():
        search = GridSearchCV(estimator, grid, scoring="neg_mean_squared_error", cv=GroupKFold(5))
        model = search.fit(x, steps.xy_m[rows], groups=steps.place[rows]).best_estimator_
        start_s = time.process_time()
        for row in test_x[:_TIMED_FIXES]:
            model.predict(row[None])
        results[name] = {
            "fix_ms": 1000 * (time.process_time() - start_s) / _TIMED_FIXES,
            "rmse_m": float(np.sqrt(((model.predict(test_x) - test.xy_m) ** 2).sum(1).mean())),
            "bytes": len(pickle.dumps(model)),
        }
    localizer, start_s = new_localizer(site.bundle()), time.process_time()
    fix_ms = 1000 / len(localize(localizer, site.test)) * (time.process_time() - start_s)
    return results | {"wifiloc": {"fix_ms": fix_ms, "bytes": site.bundle_path(0).stat().st_size}}


def baselines() -> str:
    results = [kept(f"baselines-{site.name}", _measure, site) for site in RTT_SITES]
    office, rows = results[1], []
    for name, own in office.items():
        errors = [
            format(scores(site)["rmse_m"], ".2f")
            if name == "wifiloc"
            else f"{result[name]['rmse_m']:.2f}"
            for site, result in zip(RTT_SITES, results, strict=True)
        ]
        ratio = own["fix_ms"] / office["wifiloc"]["fix_ms"]
        rows.append([name, *errors, f"x{ratio:.1f}", f"{own['bytes'] / 1000:,.0f} kB"])
    names = [site.name for site in RTT_SITES]
    return markdown(["2-D RMSE, m", *names, "Time per fix, office", "Size, office"], rows)
