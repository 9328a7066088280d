"""What the device's own motion adds: a phone's real steps, real wheels, and simulated ones."""

from collections.abc import Callable

import numpy as np

from benchmarks.accuracy import INTEGRITY, Figures, integrity_cells
from benchmarks.damage import loudest, throttled, with_turned_steps
from benchmarks.integrity import mall_figures
from benchmarks.parts import MOTION, scores, with_odometry
from benchmarks.scenarios import new_localizer
from benchmarks.sites import MALL, PLAZA, WALKS
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import localize
from calibration.survey.model import Survey

_SETTLING_M, _CHORD_M = 10.0, 1.0
MALL_CASES: dict[str, Callable[[Survey], Survey]] = {
    "no steps": Survey.without_motion,
    "steps": lambda test: test,
    "steps, the 30 loudest APs": loudest,
    "on a cart": lambda test: with_turned_steps(test, 0),
    "one scan in 30 s, no steps": lambda test: throttled(test).without_motion(),
    "one scan in 30 s, steps": throttled,
    "one scan in 30 s, backwards": lambda test: with_turned_steps(throttled(test), -1),
    "one scan in 30 s, sideways": lambda test: with_turned_steps(throttled(test), 1j),
    "one scan in 30 s, on a cart": lambda test: with_turned_steps(throttled(test), 0),
}


def _heading_error_deg() -> float:
    test = with_odometry(WALKS)
    fixes = localize(new_localizer(WALKS.bundle()), test)
    # The simulated robot faces the way that it goes.
    true_m = test.xy_m @ [1, 1j]
    path_m = np.abs(np.diff(true_m, prepend=true_m[0])).cumsum()
    ahead_m, behind_m = (
        np.interp(path_m + side * _CHORD_M / 2, path_m, true_m) for side in (1, -1)
    )
    heading_rad = np.array([fix.heading_rad for fix in fixes], float)
    off_rad = np.abs(np.angle(np.exp(1j * heading_rad) * np.conj(ahead_m - behind_m)))
    off_rad = np.nan_to_num(off_rad, nan=np.pi)[path_m > _SETTLING_M]
    return float(np.degrees(np.median(off_rad)))


def on_the_mall(case: str) -> Figures:
    return kept(f"motion-mall-{case}", lambda: mall_figures(MALL_CASES[case](MALL.test)))


def motion() -> str:
    cases = {f"Mall, {case}": on_the_mall(case) for case in MALL_CASES}
    for site, wheels in (WALKS, "simulated odometry"), (PLAZA, "its wheels"):
        cases[site.name] = scores(site)
        cases[f"{site.name}, with {wheels}"] = scores(site, MOTION)
    shares = "ellipse_share", "bad_anywhere", "far", "wrong_floor"
    rows = [
        [
            name,
            *(f"{found[key]:.2f}" for key in ("mean_m", "rmse_m")),
            f"{found['ok_share']:.1%}",
            integrity_cells(found)[0],
            *(f"{found[key]:.1%}" if key in found else "" for key in shares),
        ]
        for name, found in cases.items()
    ]
    header = ["Case", "Mean error, m", "RMSE, m", "`ok`", INTEGRITY[0], "In the ellipse"]
    header += ["`ok` and wrong anywhere", "`ok` over 10 m outside", "`ok` on a wrong floor"]
    off_deg = kept("motion-heading", _heading_error_deg)
    heading = f"On office-walks, the heading's median error after 10 m is {off_deg:.1f} degrees."
    return f"{markdown(header, rows)}\n\n{heading}"
