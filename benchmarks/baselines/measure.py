"""Tunes each baseline on a site's survey, and scores it at the truths that wifiloc is scored at."""

from typing import Any

import numpy as np

from benchmarks.baselines.ekf import steps_of, tuned_ekf
from benchmarks.baselines.history import DenseScans, heard_aps, smoothed
from benchmarks.baselines.knn import Knn, Settings
from benchmarks.baselines.others import Boosting, Forest, Multilateration
from benchmarks.baselines.tuning import Fit, Tuner, folds_of
from benchmarks.sites import DataSet, truths_of
from benchmarks.store import kept
from calibration.survey.model import XY, Survey
from edge.scan import RANGE

KNN, FOREST, BOOSTING, LATERATION = NAMES = (
    "Weighted kNN",
    "Random forest",
    "Gradient boosting",
    "Multilateration",
)
FITS: dict[str, Fit] = dict(zip(NAMES, (Knn, Forest, Boosting, Multilateration), strict=True))
_FEW_COLUMNS = 100  # with more, trees are slow to fit
_FOLDS = 3  # for all but the kNN, which has far more to choose


def baseline_results(site: DataSet) -> dict[str, dict[str, Any]]:
    """By baseline. They do not depend on any bundle."""
    return kept(f"baseline-{site.name}", _measure, site)


def _measure(site: DataSet) -> dict[str, dict[str, Any]]:
    rows, folds = DenseScans.of(site.survey, site.survey), folds_of(site.survey)
    chosen = {KNN: Tuner(rows, folds).knn()}
    history = {key: chosen[KNN][key] for key in ("window_s", "pooling")}
    small = len(rows.ranged) <= _FEW_COLUMNS
    grids: dict[str, list[Settings]] = {
        FOREST: [{"features": share} for share in ((0.2, 0.5) if small else ("sqrt", 0.15))]
    }
    if small:
        grids[BOOSTING] = [{"depth": depth} for depth in (2, 4)]
    if site.aps_file:
        grids[LATERATION] = [{"aps_m": _aps_m(site), "scale_m": scale_m} for scale_m in (0.3, 1.5)]
    tuner = Tuner(rows, folds[: _FOLDS if small else 1])
    for name, grid in grids.items():
        chosen[name] = tuner.best(FITS[name], [history | settings for settings in grid])
    return {
        name: score_baseline(site, rows, FITS[name], settings) for name, settings in chosen.items()
    }


def _aps_m(site: DataSet) -> list[list[float]]:
    names = (site.survey.aps[ap] for ap in heard_aps(site.survey, RANGE))
    return np.array([site.ap_file.position_m(name) for name in names]).tolist()


def ekf_result(site: DataSet, survey: Survey, test: Survey) -> dict[str, Any]:
    """It uses wheels if the survey and the test have them."""
    rows = DenseScans.of(survey, survey)
    settings = {"aps_m": _aps_m(site), "scale_m": 1.5, "window_s": 0, "pooling": "mean"}
    lateration = Multilateration(rows, np.ones(len(rows.scans), bool), settings)
    ekf, noise = tuned_ekf(survey, lateration)
    xy_m = ekf.positions_m(DenseScans.of(test, survey), steps_of(test))
    return {"errors_m": np.hypot(*(xy_m - test.xy_m).T).round(4).tolist(), "settings": noise}


def score_baseline(site: DataSet, rows: DenseScans, fit: Fit, settings: Settings) -> dict[str, Any]:
    """As with wifiloc, a scan that hears no known AP has no position, and its floor is wrong."""
    test = DenseScans.of(site.test, site.survey)
    heard = np.flatnonzero(test.strengths.any(axis=1))
    model = fit(rows, np.ones(len(rows.scans), bool), settings)
    found = model.predict(test.recent(heard, settings["window_s"], settings["pooling"]))
    found = smoothed(found, test.scans.iloc[heard], settings["span_s"])
    floor, xy_m = np.full(len(test.scans), -1), np.full((len(test.scans), 2), np.nan)
    numbers = np.array([site.test.floors.index(one) for one in site.survey.floors])
    floor[heard], xy_m[heard] = numbers[found.floor], found.xy_m
    truths = truths_of(site.test)
    truths = truths[site.scored(truths)]
    error_m = np.hypot(*(xy_m[truths["scan"]] - truths[XY].to_numpy(float)).T)
    return {
        "errors_m": error_m.round(4).tolist(),
        "floor_accuracy": float(np.mean(floor[truths["scan"]] == truths["floor"])),
        "settings": settings,
    }
