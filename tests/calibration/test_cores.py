import functools
import itertools
import os
import time

import pytest
import torch

from calibration.cores import drawn_ahead, side_by_side
from edge.errors import InputError


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("calibration.cores.cpu_count", lambda: 2)


def count_to(count, advance):
    for _ in range(count):
        advance()
    return count, os.getpid(), torch.get_num_threads()


def refuse(advance):
    raise InputError("too few places")


def never_end(path, advance):
    path.write_text(str(os.getpid()))
    while True:
        advance()
        time.sleep(0.01)


def test_jobs_run_in_other_processes_on_one_thread_and_are_all_counted():
    progress = itertools.count()
    results = side_by_side([functools.partial(count_to, n) for n in (5, 1, 30)], progress.__next__)
    counts, pids, threads = zip(*results)
    assert counts == (5, 1, 30) and next(progress) == 36 and set(threads) == {1}
    assert pids[0] == os.getpid() not in pids[1:]


def test_a_workers_refusal_keeps_its_words():
    with pytest.raises(InputError, match=r"^too few places$"):
        side_by_side([functools.partial(count_to, 1), refuse], lambda: None)


def test_an_interrupt_ends_the_workers(tmp_path, recwarn):
    path = tmp_path / "pid"

    def interrupted(advance):
        while not (path.exists() and path.read_text()):
            time.sleep(0.01)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        side_by_side([interrupted, functools.partial(never_end, path)], lambda: None)
    with pytest.raises(ProcessLookupError):
        os.kill(int(path.read_text()), 0)
    assert not recwarn


@pytest.mark.parametrize("count", [0, 1, 7])
def test_no_more_is_drawn_than_is_used(count):
    numbers = itertools.count()
    assert list(drawn_ahead(numbers.__next__, count)) == list(range(count))
    assert next(numbers) == count
