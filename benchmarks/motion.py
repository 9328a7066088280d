"""What the device's own motion adds, on the mall's real sensors and on simulated odometry."""

import itertools
from dataclasses import replace

import numpy as np

from benchmarks.accuracy import INTEGRITY, Figures, integrity_cells
from benchmarks.integrity import mall_figures
from benchmarks.parts import MOTION, scores, with_motion
from benchmarks.scenarios import new_localizer
from benchmarks.sites import MALL, WALKS
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import localize
from calibration.survey.model import Survey

_THROTTLED_S = 30.0
_SETTLING_M, _CHORD_M = 10.0, 1.0


def throttled(test: Survey) -> Survey:
    """Each walk's first scan, then one in every 30 s."""
    keep = np.zeros(len(test.scans), bool)
    due_s: dict[int, float] = {}
    for at, (walk, time_s) in enumerate(test.scans[["sequence", "time_s"]].to_numpy().tolist()):
        if time_s >= due_s.get(walk, -np.inf):
            keep[at], due_s[walk] = True, time_s + _THROTTLED_S
    return replace(test.select(keep), waypoints=test.waypoints, motion=test.motion)


def _heading_error_deg() -> float:
    test = with_motion(WALKS)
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


def _on_the_mall(slow: bool, moving: bool) -> Figures:
    test = throttled(MALL.test) if slow else MALL.test
    return mall_figures(test if moving else test.without_motion())


def motion() -> str:
    cases = {}
    for slow, moving in itertools.product((False, True), repeat=2):
        name = f"Mall, {'one scan in 30 s' if slow else 'every scan'}{', with steps' * moving}"
        cases[name] = kept(f"motion-mall-{slow}-{moving}", _on_the_mall, slow, moving)
    cases[WALKS.name] = scores(WALKS)
    cases[f"{WALKS.name}, with simulated odometry"] = scores(WALKS, MOTION)
    rows = [
        [
            name,
            *(f"{found[key]:.2f}" for key in ("mean_m", "rmse_m")),
            *integrity_cells(found),
            *(
                f"{found[key]:.1%}" if key in found else ""
                for key in ("ellipse_share", "far", "wrong_floor")
            ),
        ]
        for name, found in cases.items()
    ]
    header = ["Case", "Mean error, m", "RMSE, m", *INTEGRITY, "In the ellipse"]
    table = markdown([*header, "`ok` over 10 m outside", "`ok` on a wrong floor"], rows)
    off_deg = kept("motion-heading", _heading_error_deg)
    return (
        f"{table}\n\nWith odometry, the heading's median error after 10 m is {off_deg:.1f} degrees."
    )
