"""Runs training jobs in parallel, each on one thread, so that the core count changes no result."""

import contextlib
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, Executor, wait
from typing import Any

import numpy as np
import torch
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from edge.errors import InputError

Advance = Callable[[], object]  # reports one optimiser update to the progress bar
Job = Callable[[Advance], Any]

_POLL_S = 0.2
_MEMORY_PER_WORKER_BYTES = 1500 * 10**6  # a worker uses under half of this


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Limits BLAS within the block, and torch from now on, so that export is repeatable too."""
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield


def run_in_turn(jobs: Sequence[Job], advance: Advance) -> list[Any]:
    with one_thread():
        return [job(advance) for job in jobs]


def run_in_parallel(jobs: Sequence[Job], advance: Advance) -> list[Any]:
    """Workers count their updates in a shared file, which this process relays to `advance`."""
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    workers = min(len(jobs), cpu_count(), memory_bytes // _MEMORY_PER_WORKER_BYTES)
    if workers < 2:
        return run_in_turn(jobs, advance)
    with one_thread(), tempfile.NamedTemporaryFile() as file, _worker_pool(workers) as pool:
        counts = np.memmap(file.name, np.int64, "w+", shape=len(jobs))
        futures = [pool.submit(_run_job, job, file.name, at) for at, job in enumerate(jobs)]
        running, relayed = set(futures), 0
        while running:
            finished, running = wait(running, _POLL_S, FIRST_EXCEPTION)
            for future in finished:
                future.result()  # raises a job's error without waiting for the other jobs
            while relayed < counts.sum():
                advance()
                relayed += 1
        return [future.result() for future in futures]


def _run_job(job: Job, counts_path: str, index: int) -> Any:
    counts = np.memmap(counts_path, np.int64)

    def advance() -> None:
        counts[index] += 1

    with one_thread():
        return job(advance)


@contextlib.contextmanager
def _worker_pool(workers: int) -> Iterator[Executor]:
    """Uses joblib's executor, since `Parallel` blocks its caller, which has progress to show."""
    # Workers inherit both settings: they ignore Ctrl-C, and import nothing from the working folder.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    safe_path, os.environ["PYTHONSAFEPATH"] = os.getenv("PYTHONSAFEPATH", ""), "1"
    try:
        pool = ProcessPoolExecutor(workers, initializer=_exit_with_parent, initargs=(os.getpid(),))
        pool.submit(int)  # the first job starts the workers
    finally:
        os.environ["PYTHONSAFEPATH"] = safe_path  # Python reads an empty value as unset
        signal.signal(signal.SIGINT, handler)
    try:
        yield pool
    except BrokenExecutor:
        raise InputError(
            "a training process was killed, probably for lack of memory; "
            "set LOKY_MAX_CPU_COUNT=1 to train one network at a time"
        ) from None
    finally:
        pool.shutdown(kill_workers=True)


def _exit_with_parent(parent_pid: int) -> None:
    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
