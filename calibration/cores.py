"""Runs jobs side by side, each on one thread, so that results do not depend on the cores."""

import contextlib
import functools
import os
import pickle
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

from edge.errors import InputError

T = TypeVar("T")
Advance = Callable[[], object]
Job = Callable[[Advance], Any]

_POLL_S = 0.2
_BYTES_PER_CORE = 1500 * 10**6  # of the machine's memory; a worker takes under half of that
_SAFE_PATH = "PYTHONSAFEPATH"
_KILLED = (
    "a training process was killed, probably for lack of memory; "
    "set LOKY_MAX_CPU_COUNT=1 to train one network at a time"
)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield


def drawn_ahead(draw: Callable[[], T], count: int) -> Iterator[T]:
    """Another thread draws each while the one before it is in use."""
    with ThreadPoolExecutor(1) as drawing:
        coming = drawing.submit(draw) if count else None
        for left in reversed(range(count)):
            assert coming
            drawn, coming = coming.result(), drawing.submit(draw) if left else None
            yield drawn


def in_turn(jobs: Sequence[Job], advance: Advance) -> list[Any]:
    with one_thread():
        return [job(advance) for job in jobs]


def side_by_side(jobs: Sequence[Job], advance: Advance) -> list[Any]:
    """The first job runs in this process, so it need not wait for a worker to start."""
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cores = min(cpu_count(), memory_bytes // _BYTES_PER_CORE)
    if len(jobs) < 2 or cores < 2:
        return in_turn(jobs, advance)
    # With a single worker, joblib would run the jobs in this process.
    workers = Parallel(max(min(cores, len(jobs) - 1), 2), return_as="generator")
    with _shared_counts(len(jobs), advance) as counts, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="joblib")  # that an interrupt cancels the rest
        calls = [delayed(_work)(jobs[at], counts[at:], os.getpid()) for at in range(1, len(jobs))]
        with _inherited_by_workers():
            rest = workers(calls)
        try:
            with contextlib.closing(rest):
                return [_counted(jobs[0], counts), *map(pickle.loads, rest)]
        except BrokenExecutor:
            raise InputError(_KILLED) from None


def _counted(job: Job, counts: np.ndarray) -> Any:
    def advance() -> None:
        counts[0] += 1

    return in_turn([job], advance)[0]


def _work(job: Job, counts: np.ndarray, parent_pid: int) -> bytes:
    """Pickled here, or joblib's thread would build networks while the first job seeds its own."""
    _end_with(parent_pid)
    return pickle.dumps(_counted(job, counts))


@functools.cache
def _end_with(parent_pid: int) -> None:
    def watch() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def _inherited_by_workers() -> Iterator[None]:
    """They leave Ctrl-C to this process, and import nothing from the working directory."""
    handler, safe_path = signal.signal(signal.SIGINT, signal.SIG_IGN), os.getenv(_SAFE_PATH, "")
    os.environ[_SAFE_PATH] = "1"
    try:
        yield
    finally:
        os.environ[_SAFE_PATH] = safe_path  # to Python, empty is the same as unset
        signal.signal(signal.SIGINT, handler)


@contextlib.contextmanager
def _shared_counts(jobs: int, advance: Advance) -> Iterator[np.ndarray]:
    """Counters that any process can add to. `advance` is called here for each that is added."""
    stop = threading.Event()

    def relay() -> None:
        relayed, stopping = 0, False
        while not stopping:
            stopping, total = stop.wait(_POLL_S), int(counts.sum())
            for _ in range(total - relayed):
                advance()
            relayed = total

    with tempfile.TemporaryDirectory() as folder:
        counts = np.memmap(os.path.join(folder, "counts"), np.int64, "w+", shape=jobs)
        thread = threading.Thread(target=relay)
        thread.start()
        try:
            yield counts
        finally:
            stop.set()
            thread.join()
