"""What `check` finds in unlabelled logs: as they are, with BSSIDs renamed, and with an AP moved."""

import collections
import csv
import itertools
import tempfile
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.office import move_ap
from benchmarks.scenarios import new_localizer
from benchmarks.sites import CETC, DATA, LIBRARY, MALL, ROOMS, UJI, WALKS, simulated_office
from benchmarks.store import kept
from benchmarks.tables import markdown
from benchmarks.training_cost import command_cost
from calibration.simulated_office import DemoSite
from calibration.survey.read import read_survey
from edge.bundle.archive import Bundle
from edge.bundle.level_map import PLACES, PlaceLevels
from edge.evidence.runs import Splitter, follow_runs
from edge.health.summary import site_health
from edge.logs.encoding import COLUMNS, log_rows
from edge.logs.reader import read_scan_log
from edge.scan import Scan, retimed

# An AP should have been heard if the survey, and the log before renaming, each heard it so often.
_HEARD_SCANS = 20
_RENAMINGS, _MOVED_M = 3, 8.0
_LARGE_ROWS = 10**6

_Log = list[tuple[str, Scan]]


class _Checked(NamedTuple):
    """What `check` said of one log, the APs that were changed, and those that it should find."""

    health: dict[str, Any]
    changed: Set[str] = frozenset()
    due: Set[str] = frozenset()


def health() -> str:
    header = ["Logs", "Change, simulated", "Verdict", "Vanished or moved", "`ok`"]
    header += ["Changed APs found", "Others named", "Of those, heard at all"]
    large = "A million rows of the mall take {cpu_s:.0f} s and {peak_mb:.0f} MB (aim: 250 MB)."
    return (
        f"{markdown(header, kept('health', _rows))}\n\n{large.format(**kept('check-cost', _cost))}"
    )


def _cost() -> dict[str, float]:
    """The test walks over and over, a day apart."""
    scans, rows = _test_log(MALL.test_files, MALL.scale_m), 0
    with tempfile.TemporaryDirectory() as folder:
        with open(path := Path(folder, "large.csv"), "w", newline="") as stream:
            writer = csv.writer(stream)
            writer.writerow(COLUMNS)
            for number, (run, scan) in enumerate(itertools.cycle(scans)):
                day = number // len(scans)
                later = retimed(scan, scan.time_s + 86400 * day)
                writer.writerows(log_rows(later, number, {"run": f"{run}-{day}"}))
                if (rows := rows + len(scan.readings)) >= _LARGE_ROWS:
                    break
        return command_cost("check", MALL.bundle_path(), path)


def _rows() -> list[list[str]]:
    library = LIBRARY.bundle()
    rows = [*_site_rows("Library, month 4", library, _month(4))]
    rows.append(_row("Library, month 13", "none", [_Checked(_check(library, _month(13)))]))
    for site in CETC, UJI, MALL:
        rows += _site_rows(site.name, site.bundle(), _test_log(site.test_files, site.scale_m))
    for site in (*ROOMS, WALKS):
        found = _check(site.bundle(), _test_log(site.test_files, site.scale_m))
        rows.append(_row(site.name, "none", [_Checked(found)]))
    return [*rows, _moved_row()]


def _month(month: int) -> _Log:
    events = read_scan_log(str(DATA / f"library/field_{month:02}.csv.gz"))
    return [(run, event) for run, event in events if isinstance(event, Scan)]


def _test_log(files: Sequence[Path], scale_m: float) -> _Log:
    test = read_survey(files, scale_m, keep_unplaced=True)
    return list(zip(test.scans["sequence"].astype(str), test.radio_scans(), strict=True))


def _check(bundle: Bundle, log: _Log) -> dict[str, Any]:
    heard = {reading.bssid for _, scan in log for reading in scan.readings}
    runs = follow_runs(new_localizer(bundle), Splitter().stretches("", log, {}))
    return site_health(bundle, runs) | {"heard": heard}


def _site_rows(name: str, bundle: Bundle, log: _Log) -> Iterator[list[str]]:
    yield _row(name, "none", [_Checked(_check(bundle, log))])
    heard = collections.Counter(reading.bssid for _, scan in log for reading in scan.readings)
    names = [ap.name for ap in bundle.aps]
    places = bundle.arrays(PLACES, PlaceLevels)
    scans = places.heard_share * np.repeat(places.scans, np.diff(places.starts))
    surveyed = dict(zip(names, np.bincount(places.aps, scans, len(names)).round(), strict=True))
    for share in 0.25, 0.5:
        trials = []
        for seed in range(_RENAMINGS):
            gone = set(np.random.default_rng(seed).permutation(names)[: int(share * len(names))])
            due = {ap for ap in gone if min(heard[ap], surveyed[ap]) >= _HEARD_SCANS}
            trials.append(_Checked(_check(bundle, _renamed(log, gone)), gone, due))
        yield _row(name, f"{share:.0%} of BSSIDs renamed", trials)


def _renamed(log: _Log, gone: Set[str]) -> _Log:
    def renamed(scan: Scan) -> Scan:
        readings = [
            r._replace(bssid=f"{r.bssid}-new") if r.bssid in gone else r for r in scan.readings
        ]
        return scan._replace(readings=readings)

    return [(run, renamed(scan)) for run, scan in log]


def _moved_row() -> list[str]:
    bundle = simulated_office().bundle()
    trials = []
    for ap, name in enumerate(DemoSite().bssids):
        site = DemoSite()
        move_ap(site, ap, _MOVED_M)
        trials.append(
            _Checked(_check(bundle, [("", one.scan) for one in site.walk()]), {name}, {name})
        )
    return _row("Simulated office, one walk", f"each ranging AP moved {_MOVED_M:g} m", trials)


def _row(name: str, change: str, trials: Sequence[_Checked]) -> list[str]:
    counts, heard = np.zeros(4, int), 0
    for found, changed, due in trials:
        named = {*found["vanished"], *found["moved"]}
        counts += len(named & due), len(due), len(named - changed), found["aps"] - len(changed)
        heard += len((named - changed) & found["heard"])
    verdicts = collections.Counter(trial.health["verdict"] for trial in trials)
    return [
        name,
        change,
        ", ".join(
            f"`{word}` x{n}" if len(verdicts) > 1 else f"`{word}`" for word, n in verdicts.items()
        ),
        *(
            f"{np.mean([t.health[key] for t in trials]):.0%}"
            for key in ("changed_share", "ok_share")
        ),
        *(f"{n:,} of {of:,} ({n / of:.1%})" if of else "-" for n, of in counts.reshape(2, 2)),
        f"{heard:,}",
    ]
