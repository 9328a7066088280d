"""A scan's cost and a training's, against release 0.2.0's in the same run. Needs idle cores."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.sites import MALL, ROOMS, UJI, DataSet
from benchmarks.store import kept
from benchmarks.tables import markdown
from benchmarks.training_cost import train_cost
from edge.scan import Scan
from edge.sources.feeds import replay_radios

_RELEASE = "33867c7"
_ROUNDS = 3
_SCAN_AIMS = {ROOMS[1].name: 0.7, MALL.name: 0.33}
_TRAINING_AIM = 1.25


def unpack_release(folder: Path) -> None:
    archive = subprocess.run(["git", "archive", _RELEASE], stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)


def _runs(site: DataSet) -> list[list[Scan]]:
    """The mall's walks keep their cached readings."""
    if site is MALL:
        runs = (radio.scans() for path in site.test_files for radio in replay_radios(str(path)))
        return [[event for event in run if isinstance(event, Scan)] for run in runs]
    scans = list(site.test.radio_scans())
    rows = site.test.scans.reset_index().groupby("sequence").indices.values()
    return [[scans[at] for at in own] for own in rows]


def _scans_ms(checkout: Path, bundle: Path, runs: Path) -> list[float]:
    """With -c, the script imports the wifiloc of the folder that it runs in."""
    script = Path(__file__).with_name("scan_costs.py").read_text()
    command = [sys.executable, "-c", script, str(bundle), str(runs)]
    output = subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE, check=True).stdout
    return list(json.loads(output))


def _measure(site: DataSet) -> list[dict[str, float]]:
    """The release's figures, and today's."""
    with tempfile.TemporaryDirectory() as name:
        folder, runs = Path(name), Path(name, "runs.json")
        unpack_release(folder)
        options: list[object] = [*map(Path.resolve, site.survey_files), "--scale", site.scale_m]
        options += ["--aps", site.aps_file.resolve()] if site.aps_file else []
        options += ["--plans", site.plans_file.resolve()] if site.plans_file else []
        versions = (folder, folder / "old.wifiloc"), (Path.cwd(), folder / "new.wifiloc")
        costs = [train_cost(*options, "-o", bundle, checkout=at) for at, bundle in versions]
        runs.write_text(json.dumps(_runs(site)))
        rounds = [[_scans_ms(*version, runs) for version in versions] for _ in range(_ROUNDS)]
    for cost, scans_ms in zip(costs, np.median(rounds, axis=0), strict=True):
        cost.update(mean_ms=scans_ms.mean(), p99_ms=np.percentile(scans_ms, 99))
    return costs


def release() -> str:
    rows = []
    for site in ROOMS[1], UJI, MALL:
        old, new = kept(f"release-0.2.0-{site.name}", _measure, site)
        for key, what, pattern, aim in (
            ("mean_ms", "a scan, mean", "{:.2f} ms", None),
            ("p99_ms", "a scan, p99", "{:.2f} ms", _SCAN_AIMS.get(site.name)),
            ("wall_s", "training", "{:.0f} s", _TRAINING_AIM),
        ):
            figures = [pattern.format(cost[key]) for cost in (old, new)]
            ratio = f"x{new[key] / old[key]:.2f}"
            rows.append([f"{site.name}: {what}", *figures, ratio, f"x{aim}" if aim else ""])
    return markdown(["Cost", "0.2.0", "Now", "Ratio", "Aim"], rows)
