"""The survey's actions on a small simulated log and on a large one, through its controller.

python -m benchmarks.undo
"""

import contextlib
import statistics
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path

import numpy as np

from calibration.simulated_office import DemoSite, draw_plan
from edge.clock import VirtualClock
from edge.logs.writer import LogWriter
from edge.scan import retimed
from edge.sources.feeds import Replay, ReplayRadio
from edge.survey.controller import Controller
from edge.survey.floors import Floors
from tests.support import save_plans

_SIZES_BYTES = 30_000, 30_000_000
_SCANS_PER_TAP, _TAPS_PER_WALK, _ROUNDS = 25, 40, 30
_MAX_RATIO = 2.0


def _fill(log: LogWriter, size_bytes: int) -> None:
    scan, taps = DemoSite().scan(0.0, np.array([5.0, 5.0]), 1).scan, 0
    while log.size_bytes < size_bytes:
        if taps % _TAPS_PER_WALK == 0:
            log.start_run()
        log.write_walked(*(retimed(scan, 5 * (taps - 1) + at / 5) for at in range(_SCANS_PER_TAP)))
        row = log.waypoint_row(
            5.0 * taps, {"x_m": 2 + taps % 19, "y_m": 2 + taps % 7, "floor": "1"}
        )
        log.replace_from(log.size_bytes, row)
        taps += 1


def _open(stack: contextlib.ExitStack, size_bytes: int) -> Controller:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    save_plans(str(folder / "plans.json"), [draw_plan(1)])
    log = stack.enter_context(LogWriter(str(folder / "survey.csv")))
    _fill(log, size_bytes)
    floors, start_s = Floors(str(folder / "plans.json"), print), time.perf_counter()
    survey = stack.enter_context(Controller(log, Replay(ReplayRadio([])), VirtualClock(), floors))
    print(f"opening {log.size_bytes / 1e6:.2f} MB takes {time.perf_counter() - start_s:.2f} s")
    return survey


def _step_ms(survey: Controller, kind: str) -> float:
    state = survey.state()
    action = {"id": uuid.uuid4().hex, "clock": state["clock"], "time_s": state["now_s"]}
    start_s = time.perf_counter()
    if survey.act(kind, dict(action, target=state[kind]["name"])).refused:
        raise RuntimeError(f"{kind} was refused")
    return 1000 * (time.perf_counter() - start_s)


def main() -> int:
    times_ms: dict[tuple[str, int], list[float]] = defaultdict(list)
    with contextlib.ExitStack() as stack:
        surveys = [_open(stack, size_bytes) for size_bytes in _SIZES_BYTES]
        for _ in range(_ROUNDS):
            for kind in "undo", "redo":
                for at, survey in enumerate(surveys):
                    times_ms[kind, at].append(_step_ms(survey, kind))
    ratios = []
    for kind in "undo", "redo":
        small_ms, large_ms = (statistics.median(times_ms[kind, at]) for at in range(2))
        ratios.append(large_ms / small_ms)
        print(f"{kind} takes {small_ms:.1f} and {large_ms:.1f} ms: {ratios[-1]:.2f}x")
    print(f"(ceiling: {_MAX_RATIO:g}x)")
    return int(max(ratios) > _MAX_RATIO)


if __name__ == "__main__":
    raise SystemExit(main())
