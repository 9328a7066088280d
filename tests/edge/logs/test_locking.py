"""One writer to a log, and rewrites that change nothing else."""

import os
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.errors import InputError
from edge.files import check_output, replacing
from edge.logs.writer import LogWriter
from edge.scan import FULL, Reading, Scan
from tests.trained import ROOT


def write(log, count):
    for time_s in range(count):
        log.write(Scan(time_s, FULL, [Reading(time_s, name, -50.0) for name in ("a", "b,c")]), {})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.txt"


@pytest.mark.parametrize("removed", ["none", "0", "2"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_a_second_writer_is_refused_under_any_name(path, link, removed):
    other = str(path.with_name("other") if link else path)
    with LogWriter(str(path)) as log:
        write(log, 3)
        if link:
            link(str(path), other)
        log.rewrite(row.raw for row in log.rows() if row.scan != removed)
        for attempt in LogWriter, check_output:
            with pytest.raises(InputError, match="is recording to it"):
                attempt(other)
        with pytest.raises(InputError, match="is recording to it"), replacing(other) as stream:
            stream.write(b"a report")
        write(log, 1)
    assert path.read_text().splitlines()[-1].split(",")[1] == "3"
    LogWriter(other).close()


def test_a_killed_writer_leaves_no_lock(path):
    code = "import sys, edge.logs.writer as w; log = w.LogWriter(sys.argv[1]); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-uc", code, str(path)], cwd=str(ROOT), **pipes
    ) as first:
        first.stdout.readline()
        with pytest.raises(InputError, match="is recording to it"):
            LogWriter(str(path))
        first.kill()
    LogWriter(str(path)).close()
    assert list(path.parent.iterdir()) == [path]


def test_a_log_that_an_editor_replaced_takes_no_more_scans(path):
    with LogWriter(str(path)) as log:
        path.with_name("saved").write_bytes(path.read_bytes())
        path.with_name("saved").replace(path)
        with pytest.raises(InputError, match="moved or replaced"):
            write(log, 1)


@given(st.sets(st.integers(0, 4)), st.sampled_from([0o600, 0o640, 0o666]))
def test_removing_scans_changes_no_other_byte_nor_the_mode_nor_the_owner(path, unwanted, mode):
    path.write_bytes(b"")
    with LogWriter(str(path), sync=False) as log:
        write(log, 5)
    header, *rows = path.read_bytes().splitlines(keepends=True)
    rows = [row.replace(b",a,", b',"\xe9\n",')[:-1] + b"\r\n" for row in rows]
    path.write_bytes(b"".join([header, *rows]))
    path.chmod(mode)
    if os.geteuid() == 0:
        os.chown(str(path), 12, 34)
    before = path.stat()
    with LogWriter(str(path)) as log:
        log.rewrite(row.raw for row in log.rows() if int(row.scan) not in unwanted)
    kept = [row for at, row in enumerate(rows) if at // 2 not in unwanted]
    assert path.read_bytes() == b"".join([header, *kept])
    for name in "st_mode", "st_uid", "st_gid":
        assert getattr(path.stat(), name) == getattr(before, name)


def test_a_start_reads_only_the_ends_of_a_long_log(path):
    with LogWriter(str(path)) as log:
        write(log, 1)
    header, _, rows = path.read_bytes().partition(b"\n")
    path.write_bytes(header + b"\n" + rows * 200_000 + rows[:9])
    tracemalloc.start()
    LogWriter(str(path)).close()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.stat().st_size == len(header) + 1 + len(rows) * 200_000 > 5 * peak
