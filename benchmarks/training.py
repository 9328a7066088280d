"""Wall time to train, against the number of floors. Needs idle cores."""

import tempfile
from pathlib import Path

from benchmarks.store import kept
from benchmarks.training_cost import train_cost
from calibration.simulated_office import DemoSite, write_labelled_log

_FLOORS = 10


def _one_floor_and_many() -> list[dict[str, float]]:
    costs = []
    with tempfile.TemporaryDirectory() as name:
        for floors in 1, _FLOORS:
            log = Path(name, f"{floors}.csv")
            write_labelled_log(log, DemoSite(floors).survey())
            costs.append(train_cost(log, "-o", Path(name, f"{floors}.wifiloc")))
    return costs


def training() -> str:
    one, many = kept("floors-side-by-side", _one_floor_and_many)
    return (
        f"{_FLOORS} simulated ranging floors train in {many['wall_s']:.0f} s, with "
        f"{many['peak_mb']:,.0f} MB. That is {many['wall_s'] / one['cpu_s']:.1f} times one floor's "
        "processor time (aim: 6)."
    )
