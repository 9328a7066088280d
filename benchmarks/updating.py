"""What `wifiloc update` achieves without labels. Every renaming and move is simulated."""

import contextlib
import csv
import functools
import gzip
import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from typing import Any

import numpy as np

from benchmarks.accuracy import figures, with_integrity
from benchmarks.office import move_ap, simulated_survey
from benchmarks.sites import (
    DATA,
    LIBRARY,
    MALL,
    NEAR_M,
    RSSI_WRONG_M,
    DataSet,
    distance_from_walks_m,
    simulated_office,
)
from benchmarks.store import kept
from benchmarks.tables import markdown
from calibration.evaluation.scores import fixes_and_truths
from calibration.simulated_office import DemoSite, write_labelled_log
from calibration.survey.model import Survey
from calibration.survey.read import read_survey
from edge.bundle.archive import load_bundle
from edge.files import open_text
from maintenance.hindsight import localizer_without
from wifiloc.cli import main

_HALF_MALL = DataSet("half-mall", MALL.survey_files[::2], MALL.test_files)
_MONTHS, _RENAMING_MONTHS = range(4, 26, 3), (4, 10, 16, 22)
_TIMED_MONTH = 13  # the largest change, and a real one
_LABELS = ("x_m", "y_m", "floor")
_DOCK_SCANS = 10_000

Names = Mapping[str, str]
Scores = dict[str, Any]


def updating() -> str:
    library, mall, moved, again = (
        kept(f"update-{measure.__name__[1:]}", _in_a_folder, measure)
        for measure in (_library, _mall, _moved, _again)
    )
    months = "Library: month 1, then 25, every BSSID renamed"
    rows = [
        _errors(months, library, "1.15"),
        _shares("floor right", library, "floor_accuracy", "98%"),
        _shares("`ok`", library, "ok_share", "85%"),
        _errors("Half of the mall, half of its BSSIDs renamed: all test waypoints", mall, "1.1"),
        _errors(f"those within {NEAR_M:g} m of its survey", mall["near"], "1.1"),
        _errors(f"Simulated office: a ranging AP moved 8 m, {moved['verdict']}", moved, "1.15"),
        _shares("`ok`", moved, "ok_share", ""),
        _errors("Library: ten updates from the real month 4", again, "1.03"),
        ["Library: APs changed by another site's logs", "", "", again["another_site"], "0"],
        [
            f"by {_DOCK_SCANS:,} scans at a dock, half of the APs renamed",
            "",
            "",
            again["dock"],
            "0",
        ],
    ]
    for name, cost in ("library", library), ("mall", mall), ("simulated office", moved):
        seconds = f"{cost['update_s']:.0f} s ({cost['update_s'] / cost['train_s']:.2f}x)"
        rows.append([f"Processor time, {name}", f"{cost['train_s']:.0f} s", "", seconds, "1x"])
    return markdown(["Case", "As trained", "Not updated", "Updated", "Aim"], rows)


def _errors(case: str, found: Mapping[str, Scores], aim: str) -> list[str]:
    first, stale, last = (found[when] for when in ("first", "stale", "last"))
    cells = [
        "no fix" if one["mean_m"] is None else with_integrity(f"{one['mean_m']:.2f} m", one)
        for one in (first, stale, last)
    ]
    return [case, *cells[:2], f"{cells[2]}: {last['mean_m'] / first['mean_m']:.2f}x", f"{aim}x"]


def _shares(case: str, found: Mapping[str, Scores], key: str, aim: str) -> list[str]:
    return [case, *(f"{found[when][key]:.1%}" for when in ("first", "stale", "last")), aim]


def _in_a_folder(measure: Any) -> Scores:
    with tempfile.TemporaryDirectory() as folder:
        return measure(Path(folder))


def _library(folder: Path) -> Scores:
    first = site = LIBRARY.bundle_path()
    logs = [DATA / f"library/field_{month:02}.csv.gz" for month in _MONTHS]
    test = read_survey([DATA / "library/test_25.csv.gz"])
    old = {*test.aps, *LIBRARY.survey.aps, *(row["bssid"] for log in logs for row in _rows(log))}
    shuffled, times_s = np.random.default_rng(0).permutation(sorted(old - {""})).tolist(), []
    for month, log in zip(_MONTHS, logs, strict=True):
        quarters = sum(month >= one for one in _RENAMING_MONTHS)
        names = {name: f"new-{name}" for at, name in enumerate(shuffled) if at % 4 < quarters}
        site, result = _update(
            site, [_field_log(_rows(log), names, folder)], folder, month == _TIMED_MONTH
        )
        times_s.append(result["cpu_s"])
    test = _renamed(test, names)
    found = {"first": _scores(first, LIBRARY.test), "stale": _scores(first, test)}
    cost = {"train_s": LIBRARY.training_cost()["cpu_s"], "update_s": max(times_s)}
    return found | {"last": _scores(site, test)} | cost


def _again(folder: Path) -> Scores:
    first = site = LIBRARY.bundle_path()
    rows = _rows(DATA / "library/field_04.csv.gz")
    runs, rng = sorted({row["run"] for row in rows}), np.random.default_rng(0)
    for _ in range(10):
        chosen = set(rng.choice(runs, 2 * len(runs) // 3, replace=False))
        log = _field_log([row for row in rows if row["run"] in chosen], {}, folder)
        site = _update(site, [log], folder)[0]
    before = _scores(first, LIBRARY.test)
    found = {"first": before, "stale": before, "last": _scores(site, LIBRARY.test)}

    def changed(log: Path) -> int:
        result = _update(first, [log], folder)[1]
        return sum(len(result[key]) for key in ("retired", "replaced", "moved", "new"))

    # The other site's APs get the library's names, or else nothing would be placed at all.
    names = [ap.name for ap in load_bundle(str(first)).aps]
    other = DemoSite(8)
    write_labelled_log(folder / "other.csv", other.survey(3.0, 3))
    clashing = dict(zip(other.bssids, names, strict=False))
    another_site = changed(_field_log(_rows(folder / "other.csv"), clashing, folder))
    parked = [row for row in rows if row["run"] == runs[0]]
    scans = [[r for r in parked if r["scan"] == s] for s in sorted({r["scan"] for r in parked})]
    docked = [
        row
        | {
            "time_s": str(3 * at),
            "scan": str(at),
            "rss_dbm": str(float(row["rss_dbm"]) + rng.integers(-2, 3)),
        }
        for at in range(_DOCK_SCANS)
        for row in scans[rng.integers(len(scans))]
    ]
    dock = changed(_field_log(docked, {name: f"new-{name}" for name in names[::2]}, folder))
    return found | {"another_site": another_site, "dock": dock}


def _mall(folder: Path) -> Scores:
    first, test = _HALF_MALL.bundle_path(), _HALF_MALL.test

    @functools.cache
    def new_name(bssid: str) -> str:
        """Gives half of all BSSIDs a random new address, which depends only on the old one."""
        draws = np.random.default_rng(int(bssid.replace(":", ""), 16)).integers(256, size=7)
        return ":".join(f"{octet:02x}" for octet in draws[1:]) if draws[0] % 2 else bssid

    logs = [folder / path.stem for path in MALL.survey_files[1::2]]
    for path, log in zip(MALL.survey_files[1::2], logs, strict=True):
        with gzip.open(path, "rt") as source, open(log, "w") as target:
            for cells in (line.split("\t") for line in source if "TYPE_WAYPOINT" not in line):
                if cells[1:2] == ["TYPE_WIFI"]:
                    cells[3] = new_name(cells[3])
                target.write("\t".join(cells))
    site, result = _update(first, logs, folder, timed=True)
    later = _renamed(test, {name: new_name(name) for name in test.aps})
    found: Scores = {"near": {}, "update_s": result["cpu_s"]}
    for when, path, scans in ("first", first, test), ("stale", first, later), ("last", site, later):
        fixes, truths = fixes_and_truths(localizer_without(load_bundle(str(path))), scans)
        near = distance_from_walks_m(_HALF_MALL.survey, truths, test.floors) <= NEAR_M
        found[when] = figures(fixes, truths, test.floors, MALL.wrong_m)
        found["near"][when] = figures(fixes, truths, test.floors, MALL.wrong_m, near)
    return found | {"train_s": _HALF_MALL.training_cost()["cpu_s"]}


def _moved(folder: Path) -> Scores:
    office, site = simulated_office(), DemoSite()
    list(site.survey())  # so that the log does not repeat the survey's noise
    first = office.bundle_path()
    found = {"first": _scores(first, simulated_survey(DemoSite().roam(60)), office.wrong_m)}
    move_ap(site, 0, 8.0)
    write_labelled_log(folder / "roam.csv", site.roam(40))
    last, result = _update(
        first, [_field_log(_rows(folder / "roam.csv"), {}, folder)], folder, timed=True
    )
    twin = DemoSite()  # it takes the first one's route
    move_ap(twin, 0, 8.0)
    test = simulated_survey(twin.roam(60))
    for when, bundle in ("stale", first), ("last", last):
        found[when] = _scores(bundle, test, office.wrong_m)
    verdict = "and named" if result["moved"] == site.bssids[:1] else "and not named"
    cost = {"train_s": office.training_cost()["cpu_s"], "update_s": result["cpu_s"]}
    return found | cost | {"verdict": verdict}


def _update(
    site: Path, logs: Sequence[Path], folder: Path, timed: bool = False
) -> tuple[Path, Scores]:
    """The bundle to go on with, which is the old one if the update is refused.

    A timed update runs in its own process, as training does.
    """
    output, before = folder / "updated.wifiloc", getrusage(RUSAGE_CHILDREN)
    arguments = list(map(str, ["update", site, *logs, "--json", "-o", output]))
    if timed:
        text = subprocess.run(
            [sys.executable, "-m", "wifiloc", *arguments], stdout=subprocess.PIPE, text=True
        ).stdout
    else:
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            main(arguments)
        text = stream.getvalue()
    result, after = json.loads(text), getrusage(RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return site if result["failures"] else output, result | {"cpu_s": cpu_s}


def _rows(path: Path) -> list[dict[str, str]]:
    with open_text(str(path)) as stream:
        return list(csv.DictReader(stream))


def _field_log(rows: Sequence[dict[str, str]], names: Names, folder: Path) -> Path:
    """Writes the rows with their APs renamed, and without labels."""
    with open(folder / "field.csv", "w", newline="") as stream:
        writer = csv.DictWriter(stream, [c for c in rows[0] if c not in _LABELS], "", "ignore")
        writer.writeheader()
        writer.writerows(row | {"bssid": names.get(row["bssid"], row["bssid"])} for row in rows)
    return folder / "field.csv"


def _renamed(survey: Survey, names: Names) -> Survey:
    return replace(survey, aps=tuple(names.get(name, name) for name in survey.aps))


def _scores(site: Path, test: Survey, wrong_m: float = RSSI_WRONG_M) -> Scores:
    localizer = localizer_without(load_bundle(str(site)))
    return figures(*fixes_and_truths(localizer, test), test.floors, wrong_m)
