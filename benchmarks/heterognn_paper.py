"""The second paper's comparisons on UJIIndoorLoc, and larger simulated sites."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from benchmarks.accuracy import INTEGRITY, Figures, figures, integrity_cells, with_integrity
from benchmarks.campus import CHANGES, Campus, changed_scans
from benchmarks.office import simulated_survey
from benchmarks.parts import scores
from benchmarks.scenarios import new_localizer
from benchmarks.sites import RSSI_WRONG_M, UJI
from benchmarks.store import FOLDER, kept
from benchmarks.tables import markdown
from benchmarks.training_cost import train_cost
from calibration.evaluation.scores import localize
from calibration.optimiser import minimise
from calibration.simulated_office import write_labelled_log
from calibration.survey.ap_file import ApFile
from calibration.survey.fingerprints import to_fingerprints
from calibration.survey.model import XY, Survey
from calibration.train import Recipe
from edge.bundle.archive import Bundle
from edge.scan import RSS
from edge.site import Floor
from export.pipeline import train_site

_UPDATES = 1500
_ROWS_PER_FLOOR = (50, 200)
_NOISE_DB = (0, 1, 3, 5)
_GROWTHS = (1, 4)
_EDGE_DBM = -80.0


def _noisy(noise_db: float) -> Survey:
    readings = UJI.test.readings
    levels_dbm = readings[RSS] + np.random.default_rng(0).normal(0, noise_db, len(readings))
    return replace(UJI.test, readings=readings.assign(rss_dbm=levels_dbm))


def _few_rows(count: int) -> Survey:
    scans = UJI.survey.scans.sample(frac=1, random_state=0)
    return UJI.survey.select((scans.groupby("floor").cumcount() < count).sort_index().to_numpy())


def _homogeneous(survey: Survey, tests: list[Survey]) -> dict[str, Any]:
    """MAC nodes joined by being heard together; an MLP reads a scan and its propagation."""
    start_s = time.process_time()

    def dense(one: Survey) -> tuple[Tensor, Tensor]:
        prints = to_fingerprints(one)
        levels = prints.rss_dbm.copy()
        levels.data = (levels.data + 105).clip(0) / 105
        return torch.tensor(levels.toarray(), dtype=torch.float32), torch.tensor(prints.floor)

    x, floor = dense(survey)
    loud = (x > (_EDGE_DBM + 105) / 105).float()
    edges = loud.T @ loud + torch.eye(x.shape[1])
    adjacency = edges / edges.sum(dim=0).sqrt() / edges.sum(dim=1, keepdim=True).sqrt()
    torch.manual_seed(0)
    mlp = nn.Sequential(
        nn.Linear(2 * x.shape[1], 128), nn.ReLU(), nn.Linear(128, len(survey.floors))
    )
    features = torch.cat([x, x @ adjacency], dim=1)

    def losses() -> Iterator[Tensor]:
        while True:
            rows = torch.randint(len(floor), (256,))
            yield nn.functional.cross_entropy(mlp(features[rows]), floor[rows])

    minimise(mlp, losses(), _UPDATES, 3e-3, 1e-4, lambda: None)
    cpu_s, right = time.process_time() - start_s, []
    for x, floor in map(dense, tests):
        guesses = mlp(torch.cat([x, x @ adjacency], dim=1)).argmax(dim=1)
        right.append(float((guesses == floor).float().mean()))
    return {"right": right, "cpu_s": cpu_s}


def floors() -> str:
    rows = [
        [
            Floor(row["building"], row["floor"]),
            row["scans"],
            *(f"{row[key]:.3f}" for key in ("precision", "recall", "f1")),
        ]
        for row in scores(UJI)["floors"]
    ]
    return markdown(["Floor", "Scans", "Precision", "Recall", "F1"], rows)


def _ours(bundle: Bundle, test: Survey) -> Figures:
    return figures(localize(new_localizer(bundle), test), test.scans, test.floors, UJI.wrong_m)


def _with_rows(count: int) -> tuple[Figures, float]:
    survey = _few_rows(count)
    bundle = train_site(survey, ApFile(), Recipe(updates=_UPDATES), print).bundle
    return _ours(bundle, UJI.test), _homogeneous(survey, [UJI.test])["right"][0]


def _with_noise() -> dict[str, Any]:
    tests = [_noisy(noise_db) for noise_db in _NOISE_DB]
    ours = [_ours(UJI.bundle(), test) for test in tests]
    return {"ours": ours, "homogeneous": _homogeneous(UJI.survey, tests)}


def sweeps() -> str:
    noise = kept("uji-noise", _with_noise)
    pairs = [kept(f"uji-{n}-rows", _with_rows, n) for n in _ROWS_PER_FLOOR]
    pairs += zip(noise["ours"], noise["homogeneous"]["right"], strict=True)
    names = [f"{count} rows per floor" for count in _ROWS_PER_FLOOR]
    names += [f"All rows, {noise_db} dB of test noise" for noise_db in _NOISE_DB]
    rows = [
        [name, with_integrity(f"{ours['floor_accuracy']:.1%}", ours), f"{theirs:.1%}"]
        for name, (ours, theirs) in zip(names, pairs, strict=True)
    ]
    times_s = UJI.training_cost()["cpu_s"], noise["homogeneous"]["cpu_s"]
    rows.append(["Training time, all rows", *(f"{time_s:.0f} s" for time_s in times_s)])
    header = ["Building and floor right", "wifiloc (`ok` and wrong, false alarms)"]
    return markdown([*header, "Homogeneous GNN"], rows)


def _after(change: str, campus: Campus, bundle: Bundle) -> Figures:
    items, fixes = zip(*changed_scans(new_localizer(bundle), campus, change), strict=True)
    truths = pd.DataFrame([item.xy_m for item in items], columns=XY)
    truths["floor"] = [item.floor - 1 for item in items]
    return figures(fixes, truths, bundle.floors, RSSI_WRONG_M)


def airwaves() -> str:
    def measure() -> list[Figures]:
        campus = Campus()
        bundle = train_site(
            simulated_survey(campus.survey(900, 2)), ApFile(), Recipe(), print
        ).bundle
        return [_after(change, campus, bundle) for change in CHANGES]

    rows = [
        [change, f"{found['floor_accuracy']:.1%}", *integrity_cells(found)]
        for change, found in zip(CHANGES, kept("airwaves", measure), strict=True)
    ]
    return markdown(["Simulated site of 1,500 BSSIDs, with", "Floor right", *INTEGRITY], rows)


def _training_cost(times: int) -> dict[str, float]:
    log, campus = FOLDER / "large.csv", Campus(aps=125 * times, floors=13, m2_per_ap=450)
    write_labelled_log(log, campus.survey(950 * times, 21))
    with log.open() as lines:
        readings = sum(1 for _ in lines) - 1
    cost = train_cost(log, "-o", FOLDER / "large.wifiloc") | {"readings": readings}
    log.unlink()
    return cost


def growth() -> str:
    rows = []
    for times in _GROWTHS:
        cost = kept(f"growth-{times}", _training_cost, times)
        sizes = (950 * 21 * times, 500 * times, cost["readings"])
        rows.append(
            [*(f"{n:,}" for n in sizes), f"{cost['cpu_s']:.0f} s", f"{cost['peak_mb']:.0f} MB"]
        )
    return markdown(["Simulated scans", "BSSIDs", "Readings", "Processor time", "Memory"], rows)
