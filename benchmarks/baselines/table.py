"""wifiloc beside the baselines, and the cases in which something simpler does better."""

import pickle
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy import Figures, with_integrity
from benchmarks.baselines.history import DenseScans
from benchmarks.baselines.measure import FITS, baseline_results, ekf_result
from benchmarks.damage import with_wheels
from benchmarks.parts import MOTION, scores, scores_by_part, with_odometry
from benchmarks.scenarios import new_localizer
from benchmarks.sites import PLAZA, ROOMS, SITES, WALKS, DataSet
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import localize

_OFFICE, _TIMED_FIXES = ROOMS[1], 100
_EKF = "Plain EKF"
_WITH_WHEELS = {"office-walks, simulated odometry": WALKS, "plaza, its wheels": PLAZA}
_SEED_NOISE, _FLOOR_MARGIN = 0.02, 0.005


def _where_placed(found: Figures, ours: Figures) -> Figures:
    """Errors count where wifiloc gives a position too, so that it gains nothing by refusing."""
    placed = np.isfinite(ours["errors_m"])
    return found | {"mean_m": np.nanmean(np.array(found["errors_m"])[placed])}


def _baselines(site: DataSet) -> dict[str, Figures]:
    found = baseline_results(site)
    if site.aps_file:
        survey, test = site.survey.without_motion(), site.test.without_motion()
        found[_EKF] = kept(f"baseline-ekf-{site.name}", ekf_result, site, survey, test)
    return {name: _where_placed(one, scores(site)) for name, one in found.items()}


def _baselines_with_wheels(site: DataSet) -> dict[str, Figures]:
    survey = with_wheels(site.survey) if site.survey.motion.empty else site.survey
    found = kept(f"baseline-ekf-{site.name}-wheels", ekf_result, site, survey, with_odometry(site))
    return {_EKF: _where_placed(found, scores(site, MOTION))}


def _cases() -> Iterator[tuple[str, Figures, dict[str, Figures]]]:
    """Each row's name, wifiloc's figures, and those of its baselines."""
    for site in SITES:
        yield site.name, scores(site), _baselines(site)
    for name, site in _WITH_WHEELS.items():
        yield name, scores(site, MOTION), _baselines_with_wheels(site)


def _costs() -> dict[str, tuple[float, int]]:
    """Seconds per fix, one fix at a time, and bytes."""
    rows, test = (DenseScans.of(one, _OFFICE.survey) for one in (_OFFICE.survey, _OFFICE.test))
    localizer, start_s = new_localizer(_OFFICE.bundle()), time.process_time()
    count = len(localize(localizer, _OFFICE.test))
    fix_s = (time.process_time() - start_s) / count
    costs = {"wifiloc": (fix_s, _OFFICE.bundle_path().stat().st_size)}
    for name, found in baseline_results(_OFFICE).items():
        settings = found["settings"]
        model = FITS[name](rows, np.ones(len(rows.scans), bool), settings)
        queries = test.recent(np.arange(_TIMED_FIXES), settings["window_s"], settings["pooling"])
        start_s = time.process_time()
        for query in queries:
            model.predict(query[None])
        costs[name] = (time.process_time() - start_s) / _TIMED_FIXES, len(pickle.dumps(model))
    return costs


def baselines() -> str:
    rows = []
    for case, ours, found in _cases():
        others = [found.get(name) for name in (*FITS, _EKF)]
        errors = [f"{one['mean_m']:.2f}" if one else "" for one in others]
        rows.append([case, with_integrity(f"{ours['mean_m']:.2f}", ours), *errors])
        if "floor_accuracy" in ours:
            shares = (f"{one['floor_accuracy']:.1%}" if one else "" for one in (ours, *others))
            rows.append(["floor right", *shares])
    costs = kept("costs-office", _costs).values()
    ours_s = next(iter(costs))[0]
    rows.append(["Time per fix, office", *(f"x{fix_s / ours_s:.1f}" for fix_s, _ in costs), ""])
    rows.append(["Size, office", *(f"{size / 1000:,.0f} kB" for _, size in costs), ""])
    return markdown(["Mean error", "wifiloc (`ok` and wrong, false alarms)", *FITS, _EKF], rows)


def _losses(
    ours: Figures, baselines: dict[str, Figures], parts: dict[str, Figures]
) -> Iterator[list[str]]:
    for name, found in (baselines | parts).items():
        margin = _SEED_NOISE if name in parts else 0
        if found["mean_m"] < (1 - margin) * ours["mean_m"]:
            yield [name, "mean error", *(f"{one['mean_m']:.2f}" for one in (found, ours))]
        if found.get("floor_accuracy", 0) > ours.get("floor_accuracy", 1) + _FLOOR_MARGIN:
            yield [name, "floor right", *(f"{one['floor_accuracy']:.1%}" for one in (found, ours))]


def losses() -> str:
    parts = {
        site.name: {name: one for name, one in scores_by_part(site).items() if name != MOTION}
        for site in SITES
    }
    rows = [
        [case, *loss]
        for case, ours, found in _cases()
        for loss in _losses(ours, found, parts.get(case, {}))
    ]
    return markdown(["Site", "What does better", "In", "Its figure", "The default's"], rows)
