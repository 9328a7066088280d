"""Runs jobs side by side, each on one thread, so that results do not depend on the cores."""

import contextlib
import os
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from joblib import Parallel, cpu_count, delayed
from threadpoolctl import threadpool_limits

T = TypeVar("T")
Advance = Callable[[], object]
Job = Callable[[Advance], Any]

_POLL_S = 0.2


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
    """Put the longest job first: it runs here, while the other processes are still starting."""
    if len(jobs) < 2 or cpu_count() < 2:
        return in_turn(jobs, advance)
    # With a single worker, joblib would run the jobs in this process.
    workers = Parallel(max(min(cpu_count(), len(jobs) - 1), 2), return_as="generator")
    with _shared_counts(len(jobs), advance) as counts, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="joblib")  # that an interrupt cancels the rest
        here = os.getpid()
        rest = workers(delayed(_work)(jobs[at], counts[at:], here) for at in range(1, len(jobs)))
        with contextlib.closing(rest):
            return [_work(jobs[0], counts, here), *rest]


def _work(job: Job, counts: np.ndarray, owner_pid: int) -> Any:
    def advance() -> None:
        counts[0] += 1
        if owner_pid not in (os.getpid(), os.getppid()):
            os.kill(os.getpid(), signal.SIGTERM)  # nobody is left to take the result

    return in_turn([job], advance)[0]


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
