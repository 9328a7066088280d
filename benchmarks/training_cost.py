"""What a training or another command costs, over all of its processes. Linux only."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

_POLL_S = 0.25


def train_cost(*arguments: object, checkout: Path | None = None) -> dict[str, float]:
    """Runs `wifiloc train`, from this checkout or another."""
    return command_cost("train", *arguments, checkout=checkout)


def command_cost(*arguments: object, checkout: Path | None = None) -> dict[str, float]:
    command = [sys.executable, "-m", "wifiloc", *map(str, arguments)]
    start_s, before, peak_mb = time.perf_counter(), os.times(), 0.0
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_mb = max(peak_mb, _peak_mb(process.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_S)
    if process.returncode:
        raise SystemExit(f"{arguments[0]} exited with {process.returncode}")
    wall_s, cpu_s = time.perf_counter() - start_s, sum(os.times()[2:4]) - sum(before[2:4])
    return {"wall_s": wall_s, "cpu_s": cpu_s, "peak_mb": peak_mb}


def _peak_mb(pid: int) -> float:
    """The sum of each process's own peak, so shared libraries count more than once."""
    try:
        peak_kb = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        children = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
    except (OSError, IndexError):  # it has just ended
        return 0.0
    return peak_kb / 1024 + sum(_peak_mb(int(child)) for child in " ".join(children).split())
