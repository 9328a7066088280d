import functools
import itertools
import os
import signal
import subprocess
import sys
import time

import pytest
import torch

from calibration.cores import run_in_parallel
from calibration.optimiser import prefetched
from edge.errors import InputError
from tests.trained import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("calibration.cores.cpu_count", lambda: 2)


def wait_for(condition):
    deadline_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def count_to(count, advance):
    time.sleep(0.1)
    for _ in range(count):
        advance()
    return count, os.getpid(), torch.get_num_threads()


def refuse(advance):
    raise InputError("too few places")


def meet(folder, advance):
    (folder / str(os.getpid())).touch()
    wait_for(lambda: len(list(folder.iterdir())) == 2)


def never_end(path, advance):
    path.write_text(str(os.getpid()))
    while True:
        advance()
        time.sleep(0.01)


def test_jobs_run_in_other_processes_on_one_thread_and_are_all_counted():
    progress = itertools.count()
    results = run_in_parallel(
        [functools.partial(count_to, n) for n in (5, 1, 30)], progress.__next__
    )
    counts, pids, threads = zip(*results)
    assert counts == (5, 1, 30) and next(progress) == 36 and set(threads) == {1}
    assert os.getpid() not in pids


def test_two_jobs_run_at_once(tmp_path):
    run_in_parallel([functools.partial(meet, tmp_path)] * 2, lambda: None)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_workers_refusal_keeps_its_words():
    with pytest.raises(InputError, match=r"^too few places$"):
        run_in_parallel([functools.partial(count_to, 1), refuse], lambda: None)


def test_an_interrupt_ends_the_workers(tmp_path, recwarn):
    path = tmp_path / "pid"

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        jobs = [functools.partial(count_to, 0), functools.partial(never_end, path)]
        run_in_parallel(jobs, interrupt)
    with pytest.raises(ProcessLookupError):
        os.kill(int(path.read_text()), 0)
    assert not recwarn


@pytest.mark.parametrize("count", [0, 1, 7])
def test_no_more_is_drawn_than_is_used(count):
    numbers = itertools.count()
    assert list(prefetched(numbers.__next__, count)) == list(range(count))
    assert next(numbers) == count


def die(advance):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_killed_worker_is_one_error_that_names_memory():
    with pytest.raises(InputError, match="lack of memory"):
        run_in_parallel([functools.partial(count_to, 1), die], lambda: None)


def test_a_machine_short_of_memory_uses_one_process(monkeypatch):
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 500_000, "SC_PAGE_SIZE": 4096}.get)
    results = run_in_parallel([functools.partial(count_to, 1)] * 3, lambda: None)
    assert {pid for _, pid, _ in results} == {os.getpid()}


SCRIPT = """
import functools, pathlib, sys
from calibration import cores
from tests.calibration.test_cores import never_end
cores.cpu_count = lambda: 2
cores.run_in_parallel([functools.partial(never_end, pathlib.Path(n)) for n in "ab"], lambda: None)
"""


def test_workers_ignore_the_working_directory_and_end_with_a_killed_parent(tmp_path):
    work, pid_file = tmp_path / "work", tmp_path / "work/b"
    work.mkdir()
    (work / "signal.py").write_text("raise SystemExit('a file of the user was run')")
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = dict(os.environ, PYTHONPATH=str(ROOT), TMPDIR=str(tmp_path))
    command = [sys.executable, tmp_path / "script.py"]
    parent = subprocess.Popen(command, cwd=work, env=environment, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: pid_file.exists() and pid_file.read_text())
    finally:
        parent.kill()
        parent.wait()
    state = ["ps", "-o", "stat=", "-p", pid_file.read_text()]
    wait_for(lambda: subprocess.run(state, capture_output=True).stdout[:1] in (b"", b"Z"))
