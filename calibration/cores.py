"""Runs jobs side by side, each on one thread, so that results do not depend on the cores."""

import contextlib
import itertools
import os
import pickle
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor, as_completed
from typing import Any, TypeVar

import numpy as np
import torch
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor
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
    """This process takes jobs too, the first of them while the workers are still starting."""
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    workers = min(len(jobs), cpu_count(), memory_bytes // _BYTES_PER_CORE) - 1
    if workers < 1:
        return in_turn(jobs, advance)
    waiting, results = iter(range(len(jobs))), {}
    first = next(waiting)
    with (
        _shared_counts(len(jobs), advance) as counts,
        ThreadPoolExecutor(workers) as feeding,
        _processes(workers) as pool,
    ):

        def feed_a_worker() -> dict[int, bytes]:
            return {at: pool.submit(_work, jobs[at], counts, at).result() for at in waiting}

        feeders = [feeding.submit(feed_a_worker) for _ in range(workers)]
        for at in itertools.chain([first], waiting):
            results[at] = _counted(jobs[at], counts, at)
            if any(feeder.done() and feeder.exception() for feeder in feeders):
                break
        for feeder in as_completed(feeders):
            results |= {at: pickle.loads(result) for at, result in feeder.result().items()}
    return [results[at] for at in range(len(jobs))]


def _counted(job: Job, counts_path: str, at: int) -> Any:
    counts = np.memmap(counts_path, np.int64)

    def advance() -> None:
        counts[at] += 1

    return in_turn([job], advance)[0]


def _work(job: Job, counts_path: str, at: int) -> bytes:
    """Pickled here, or another thread would build networks while a job is seeding its own."""
    return pickle.dumps(_counted(job, counts_path, at))


@contextlib.contextmanager
def _processes(count: int) -> Iterator[Executor]:
    """joblib's, which need no `__main__` guard. `Parallel` cannot share jobs with its caller."""
    with _inherited_by_workers():
        pool = ProcessPoolExecutor(count, initializer=_end_with, initargs=(os.getpid(),))
        pool.submit(int)  # starts them
    finished = False
    try:
        yield pool
        finished = True
    except BrokenExecutor:
        raise InputError(_KILLED) from None
    finally:
        pool.shutdown(kill_workers=not finished)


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
def _shared_counts(jobs: int, advance: Advance) -> Iterator[str]:
    """A file of counters that any process can add to. `advance` is called here for each one."""
    stop = threading.Event()

    def relay() -> None:
        relayed, stopping = 0, False
        while not stopping:
            stopping, total = stop.wait(_POLL_S), int(counts.sum())
            for _ in range(total - relayed):
                advance()
            relayed = total

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "counts")
        counts = np.memmap(path, np.int64, "w+", shape=jobs)
        thread = threading.Thread(target=relay)
        thread.start()
        try:
            yield path
        finally:
            stop.set()
            thread.join()
