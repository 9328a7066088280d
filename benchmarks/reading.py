"""Reading 500,000 simulated rows, against release 0.2.0 in the same run.

python -m benchmarks.reading
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.release import unpack_release
from edge.logs.encoding import COLUMNS

_SCANS, _APS, _ROUNDS = 20_000, 25, 5
# With -c, it imports the wifiloc of the folder that it runs in.
_TIMER = """
import collections, sys, time
from calibration.survey.read import read_survey
from edge.logs.reader import read_scan_log
start_s = time.process_time()
{}
print(time.process_time() - start_s)
"""
_TRAINING = "read_survey(sys.argv[1:])"
_DEVICE = "collections.deque(read_scan_log(sys.argv[1]), maxlen=0)"


def write_log(path: Path) -> None:
    """Each reading has its own time and range, as in a recorded survey."""
    random = np.random.default_rng(0)
    scan, ap = np.divmod(np.arange(_SCANS * _APS), _APS)
    columns = {
        "time_s": (1000 + scan + ap / 100).round(3),
        "scan": scan,
        "kind": "full",
        "bssid": np.array([f"02:00:00:00:00:{number:02x}" for number in range(_APS)])[ap],
        "rss_dbm": random.integers(-90, -30, len(ap)),
        "range_m": random.uniform(1, 40, len(ap)).round(3),
        "freq_mhz": 5180,
        "x_m": scan // 20 % 40,
        "y_m": scan // 800,
        "floor": 1,
        "run": "20240105T120000Z-ab12",
        "device": "simulated",
    }
    pd.DataFrame(columns).reindex(columns=COLUMNS).to_csv(path, index=False)


def write_table(path: Path) -> None:
    """Four ranging APs, and 50 scans at each place."""
    random, row = np.random.default_rng(0), np.arange(_SCANS * _APS)
    columns = {"x": row // 50 % 100, "y": row // 5000}
    for ap in range(4):
        columns[f"AP{ap} RSS(dBm)"] = random.integers(-90, -30, len(row))
        columns[f"AP{ap} RTT(mm)"] = random.integers(900, 30_000, len(row))
    pd.DataFrame(columns).to_csv(path, index=False)


def _processor_s(checkout: Path, call: str, path: Path) -> float:
    command = [sys.executable, "-c", _TIMER.format(call), str(path)]
    return float(subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE, check=True).stdout)


def main() -> int:
    ratios = []
    with tempfile.TemporaryDirectory() as name:
        folder, log, table = Path(name), Path(name, "log.csv"), Path(name, "table.csv")
        unpack_release(folder)
        write_log(log)
        write_table(table)
        for what, call, path in (
            ("a log, for training", _TRAINING, log),
            ("a log, on a device", _DEVICE, log),
            ("a table, for training", _TRAINING, table),
        ):
            rounds = [
                [_processor_s(checkout, call, path) for checkout in (folder, Path.cwd())]
                for _ in range(_ROUNDS)
            ]
            old_s, new_s = np.min(rounds, axis=0)
            ratios.append(new_s / old_s)
            print(f"{what:22} {new_s:.2f} s, against {old_s:.2f} s: x{ratios[-1]:.2f} (aim: x1)")
    return int(max(ratios) > 1)


if __name__ == "__main__":
    raise SystemExit(main())
