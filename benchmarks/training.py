"""Wall time to train: against release 0.1.0, and against the number of floors. Needs idle cores."""

import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.sites import MALL, ROOMS, Site
from benchmarks.store import kept
from benchmarks.tables import markdown
from benchmarks.training_cost import train
from calibration.simulated_office import DemoSite, write_labelled_log
from calibration.survey.write import write_scan_log
from edge.scan import KINDS

_RELEASE = "7fd65a4"
_FLOORS = 10

Costs = list[dict[str, float]]


def _beside_the_release(site: Site) -> Costs:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        archive = subprocess.run(["git", "archive", _RELEASE], stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
        files = [path.resolve() for path in site.survey_files]
        options: list[object] = ["--scale", site.scale_m, "-o", folder / "site.wifiloc"]
        options += ["--aps", site.aps_file.resolve()] if site.aps_file else []
        old_files = [_plain_log(site, folder)] if len(site.survey.waypoints) else files
        return [train(*old_files, *options, checkout=folder), train(*files, *options)]


def _plain_log(site: Site, folder: Path) -> Path:
    """The release reads no walks, so it gets their readings with positions filled in."""
    path = folder / "survey.csv"
    write_scan_log(site.survey, str(path))
    rows = pd.read_csv(path, dtype=str)
    rows[rows["kind"].isin(KINDS) & rows["x_m"].notna()].to_csv(path, index=False)
    return path


def _one_floor_and_many() -> Costs:
    costs = []
    with tempfile.TemporaryDirectory() as name:
        for floors in 1, _FLOORS:
            log = Path(name, f"{floors}.csv")
            write_labelled_log(log, DemoSite(floors).survey())
            costs.append(train(log, "-o", Path(name, f"{floors}.wifiloc")))
    return costs


def training() -> str:
    rows = []
    for site, aim in (ROOMS[1], 0.5), (MALL, 0.4):
        old, new = kept(f"release-{site.name}", _beside_the_release, site)
        rows.append(_row(site.name, new, "release 0.1.0's wall time", old["wall_s"], aim))
    one, many = kept("floors-side-by-side", _one_floor_and_many)
    name = f"{_FLOORS} simulated ranging floors"
    rows.append(_row(name, many, "one floor's processor time", one["cpu_s"], 6))
    return markdown(["Survey", "Wall time", "Memory", "Against", "Ratio", "Aim"], rows)


def _row(name: str, cost: dict[str, float], what: str, other_s: float, aim: float) -> list[str]:
    own = [f"{cost['wall_s']:.0f} s", f"{cost['peak_mb']:,.0f} MB"]
    return [name, *own, f"{what}, {other_s:.0f} s", f"x{cost['wall_s'] / other_s:.2f}", f"x{aim}"]
