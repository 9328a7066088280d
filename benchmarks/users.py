"""The headline figures: what each user gets by default, over three training seeds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy import Figures
from benchmarks.damage import throttled
from benchmarks.parts import measured, with_odometry
from benchmarks.sites import CETC, MALL, PLAZA, ROOMS, UJI, WALKS, DataSet
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.survey.model import Survey

_SEEDS = 0, 1, 2


class Case(NamedTuple):
    """One row: whose it is, its description, its site, and how to make that site's test."""

    user: str
    words: str
    site: DataSet
    test: Callable[[DataSet], Survey] = lambda site: site.test.without_motion()


_CASES = [
    Case("Robot", "Signal strength alone, as with a stock Nano; moving in a mall", MALL),
    Case("Robot", "The same, standing, on three floors (CETC331)", CETC),
    Case("Robot", "FTM ranges, moving in an office", WALKS),
    Case("Robot", "The same with `--odometry`, which is simulated", WALKS, with_odometry),
    Case("Robot", "Real wheels, and UWB ranges in place of Wi-Fi, outdoors", PLAZA, with_odometry),
    Case(
        "Phone",
        "Steps, and Android's one scan in 30 s, in a mall",
        MALL,
        lambda site: throttled(site.test),
    ),
    Case("Phone", "The same with scan throttling turned off", MALL, with_odometry),
    Case("Phone", "Other phones, months after the survey (UJIIndoorLoc)", UJI),
    Case("Phone", "FTM ranges, standing in an office", ROOMS[1]),
]


def _scores(case: Case) -> list[Figures]:
    test = case.test(case.site)
    return [measured(case.site, test, seed=seed) | {"errors_m": None} for seed in _SEEDS]


def users() -> str:
    rows = []
    for case in _CASES:
        found = kept(f"user-{case.user}-{case.words}", _scores, case)
        errors_m = [one["mean_m"] * case.site.unit_m for one in found]
        shares = [
            f"{np.mean([one[key] for one in found]):.1%}" if key in found[0] else ""
            for key in ("floor_accuracy", "ok_share", "bad_share")
        ]
        error = f"{np.mean(errors_m):.2f} ({min(errors_m):.2f} to {max(errors_m):.2f})"
        rows.append([case.user, case.words, error, *shares])
    header = ["User", "Case", "Mean error, m", "Floor right", "`ok`", "`ok` and wrong"]
    return markdown(header, rows)
