"""Reading a large simulated log, against a bare `pandas.read_csv` that checks and groups nothing.

python -m benchmarks.reading
"""

import collections
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.survey.read import read_survey
from edge.logs.encoding import COLUMNS
from edge.logs.reader import read_scan_log

_SCANS, _APS, _ROUNDS = 20_000, 25, 3
_MAX_OVER_PANDAS = 7.5  # what a reader built on pandas needs for the same checks and grouping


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


def _processor_s(call: Callable[[], object]) -> float:
    start_s = time.process_time()
    call()
    return time.process_time() - start_s


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "simulated.csv")
        write_log(path)
        calls: dict[str, Callable[[], object]] = {
            "pandas.read_csv": lambda: pd.read_csv(path),
            "training": lambda: read_survey([path]),
            "device": lambda: collections.deque(read_scan_log(str(path)), maxlen=0),
        }
        best_s = np.min([list(map(_processor_s, calls.values())) for _ in range(_ROUNDS)], axis=0)
    for name, time_s in zip(calls, best_s, strict=True):
        print(f"{name:16} {1e6 * time_s / (_SCANS * _APS):5.1f} us a row")
    ratio = best_s[1] / best_s[0]
    print(f"training takes {ratio:.1f}x the time of pandas (ceiling: {_MAX_OVER_PANDAS})")
    return int(ratio > _MAX_OVER_PANDAS)


if __name__ == "__main__":
    raise SystemExit(main())
