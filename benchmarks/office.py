"""Helpers with which benchmarks and tests use the simulated office."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from calibration.simulated_office import SIZE_M, DemoSite, LabelledScan, write_labelled_log
from calibration.survey.model import Survey
from calibration.survey.read import read_survey
from edge.fix import Fix


def move_ap(site: DemoSite, ap: int, distance_m: float) -> None:
    """Moves an AP towards the middle of its floor."""
    inwards_m = np.divide(SIZE_M, 2) - site.ap_xy_m[ap]
    site.ap_xy_m[ap] += distance_m * inwards_m / np.linalg.norm(inwards_m)


def write_ap_file(path: Path, site: DemoSite) -> None:
    rows = zip(site.bssids, site.ap_xy_m, site.ap_floor, strict=True)
    lines = [f"{name},{x_m:.2f},{y_m:.2f},{floor}\n" for name, (x_m, y_m), floor in rows]
    path.write_text("".join(["ap,x,y,floor\n", *lines]))


def simulated_survey(scans: Iterable[LabelledScan]) -> Survey:
    """Writes the scans to a log and reads it back, so that they take a real survey's path."""
    with tempfile.TemporaryDirectory() as folder:
        write_labelled_log(Path(folder, "simulated.csv"), scans)
        return read_survey([Path(folder, "simulated.csv")])


def offsets_m(fixes: list[Fix], survey: Survey) -> np.ndarray:
    """Returns fix minus truth, as [scan, 2]. It is NaN where either has no position."""
    return np.array([(fix.x_m, fix.y_m) for fix in fixes], float) - survey.xy_m
