"""`wifiloc track` against the live fixes: its error and honesty, and what a long log costs."""

import csv
import itertools
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.accuracy import Figures, figures, with_integrity
from benchmarks.scenarios import new_localizer
from benchmarks.sites import MALL, PLAZA, WALKS, DataSet, simulated_office
from benchmarks.store import kept
from benchmarks.tables import markdown
from benchmarks.training_cost import command_cost
from calibration.evaluation.scores import fixes_and_truths
from calibration.simulated_office import DemoSite
from edge.fix import Fix
from edge.logs.encoding import COLUMNS, ODOMETRY, log_rows, motion_row
from edge.scan import Motion

_SITES = {site.name: site for site in (MALL, PLAZA, WALKS)}
_HOURS = 1, 24
_LEG_S = 7  # of the simulated robot's, at least on average


def track_tables() -> str:
    rows = []
    for name in _SITES:
        found = kept(f"track-{name}", against_live, _SITES[name])
        live, own = found["live"], found["track"]
        rows.append(
            [
                name,
                *(with_integrity(f"{one['mean_m']:.2f} m", one) for one in (live, own)),
                f"{own['mean_m'] / live['mean_m']:.2f}x",
                f"{live['ellipse_share']:.0%}, {own['ellipse_share']:.0%}",
            ]
        )
    costs = []
    for hours in _HOURS:
        cost = kept(f"track-{hours}-hours", _long_log, hours)
        speed = f"{3600 * hours / cost['cpu_s']:.0f}x"
        costs.append([hours, f"{cost['cpu_s']:.0f} s", speed, f"{cost['peak_mb']:.0f} MB"])
    header = ["Test", "Live fixes", "Track", "Ratio", "In the 95% ellipse: live, track"]
    cost_header = ["Hours of log", "Processor time", "Against real time", "Peak memory"]
    return f"{markdown(header, rows)}\n\n{markdown(cost_header, costs)}"


def against_live(site: DataSet) -> dict[str, Figures]:
    """The command's CSV is interpolated at the times of the truths that have a live position."""
    test = site.test
    live, truths = fixes_and_truths(new_localizer(site.bundle()), test)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "track.csv"
        command_cost("track", site.bundle_path(), *site.test_files, "-o", output)
        table = pd.read_csv(output, dtype={"building": str, "floor": str}).dropna(subset="x_m")
    runs = [run for _, run in table.groupby("run", sort=False)]
    tracked = [
        _at(min(runs, key=lambda run: _apart_s(run, times_s)), time_s)
        for _, times_s in truths.groupby("sequence")["time_s"]
        for time_s in times_s
    ]
    keep = site.scored(truths) & [fix.x_m is not None for fix in live]
    return {
        name: figures(fixes, truths, test.floors, site.wrong_m, keep)
        for name, fixes in (("live", live), ("track", tracked))
    }


def _apart_s(run: pd.DataFrame, times_s: pd.Series) -> float:
    """The public tests' runs do not overlap in time, so this tells which is which."""
    return float(abs(run["time_s"] - times_s.median()).min())


def _at(run: pd.DataFrame, time_s: float) -> Fix:
    row = run.iloc[int(abs(run["time_s"] - time_s).argmin())].replace(np.nan, None)
    x_m, y_m = (float(np.interp(time_s, run["time_s"], run[name])) for name in ("x_m", "y_m"))
    cov_m2 = row["cov_xx_m2"], row["cov_xy_m2"], row["cov_yy_m2"]
    return Fix(time_s, row["status"], None, x_m, y_m, cov_m2, row["building"], row["floor"])


def _long_log(hours: int) -> dict[str, Any]:
    """One simulated run: six APs ranged at 5 Hz, and odometry at 10 Hz."""
    office = simulated_office()
    roam = DemoSite().roam(3600 * hours // _LEG_S)
    with tempfile.TemporaryDirectory() as folder:
        log, output = Path(folder) / "log.csv", Path(folder) / "track.csv"
        with open(log, "w", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow([*COLUMNS, *ODOMETRY])
            for number, (one, other) in enumerate(itertools.pairwise(roam)):
                if one.scan.time_s >= 3600 * hours:
                    break
                step_m = other.xy_m - one.xy_m
                for share in 0.0, 0.5:
                    time_s = one.scan.time_s + share * (other.scan.time_s - one.scan.time_s)
                    x_m, y_m = (one.xy_m + share * step_m).round(3).tolist()
                    pose = Motion(round(time_s, 3), x_m, y_m, round(math.atan2(*step_m[::-1]), 3))
                    writer.writerow(motion_row(pose, {}))
                writer.writerows([*row, *[None] * 4] for row in log_rows(one.scan, number, {}))
        return command_cost("track", office.bundle_path(), log, "-o", output)
