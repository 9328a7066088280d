"""What the device's own motion adds, on the mall's real sensors and on simulated odometry."""

import itertools
from dataclasses import replace

import numpy as np

from benchmarks.integrity import mall_figures
from benchmarks.scenarios import new_localizer
from benchmarks.sites import DATA, MALL, WALKS
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import localize, score
from calibration.survey.model import Survey
from calibration.survey.read import read_survey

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


def wheel_figures() -> dict[str, float]:
    test = read_survey([DATA / "office-walks/test_odometry.csv"])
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
    alone = score(localize(new_localizer(WALKS.bundle()), test.without_motion()), test)
    return score(fixes, test) | {
        "off_deg": np.degrees(np.median(off_rad)),
        "alone_m": alone["rmse_m"],
    }


def motion() -> str:
    rows = []
    for slow, moving in itertools.product((False, True), repeat=2):
        test = throttled(MALL.test) if slow else MALL.test
        test = test if moving else test.without_motion()
        found = kept(f"motion-mall-{slow}-{moving}", mall_figures, MALL.bundle(), test)
        name = f"{'One scan in 30 s' if slow else 'Every scan'}{', with steps' * moving}"
        shares = [f"{found[key]:.1%}" for key in ("clean", "ellipse", "far", "wrong_floor")]
        rows.append([name, f"{found['mean_m']:.2f}", *shares])
    header = ["Mall", "Mean error, m", "`ok`", "In the 95% ellipse", "`ok` over 10 m outside"]
    wheels = (
        "On office-walks, simulated odometry takes the RMSE from {alone_m:.2f} to {rmse_m:.2f} m, "
        "with {ok_share:.1%} `ok` and {ellipse_share:.1%} in the ellipse. After 10 m the heading's "
        "median error is {off_deg:.1f} degrees."
    ).format(**kept("motion-wheels", wheel_figures))
    return f"{markdown([*header, '`ok` on a wrong floor'], rows)}\n\n{wheels}"
