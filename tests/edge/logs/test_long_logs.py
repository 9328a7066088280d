"""A long log is replayed as it is read. It must give what sorting it in memory gives."""

import tracemalloc
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.errors import InputError
from edge.logs import reader, text
from edge.motion import legs

TOP = "time_s,scan,kind,bssid,rss_dbm,odom_x_m,odom_y_m,odom_yaw_rad,run,x_m,y_m\n"


def scan(time_s, number, kind="ranging", run="r"):
    return f"{time_s},{number},{kind},ap {number},-50,,,,{run},,\n"


def pose(time_s, x_m=0, run="r"):
    return f"{time_s},,motion,,,{x_m},0,0,{run},,\n"


def as_long(path):
    with mock.patch.object(reader, "_SHORT_LOG_BYTES", 0):
        return reader.read_scan_log(str(path))


def outcome(read, path):
    try:
        return list(read(str(path)))
    except InputError as error:
        return str(error)


STEPS = st.tuples(
    st.sampled_from(["ranging", "full", "motion"]),
    st.sampled_from([0, 0, 1, 1, 4, 12]),  # seconds since the last row
    st.sampled_from([0] * 9 + [1, 4, 9, 12]),  # by which this one is late
    st.sampled_from([None] * 12 + ["r", "s", "t"]),  # another run
)


@given(st.lists(STEPS, min_size=1, max_size=12), st.sampled_from([1, 100, 2**16]))
def test_it_gives_the_same_events(tmp_path, steps, block):
    path, rows, now_s, run = tmp_path / "log.csv", [], 0, "r"
    for number, (kind, gap_s, late_s, other_run) in enumerate(steps):
        now_s, run = now_s + gap_s, other_run or run
        time_s = now_s - late_s
        rows += [pose(time_s, number, run) if kind == "motion" else scan(time_s, number, kind, run)]
    path.write_text(TOP + "".join(rows))
    with mock.patch.object(text, "_BLOCK_CHARACTERS", block):
        assert outcome(as_long, path) == outcome(reader.read_scan_log, path)


@pytest.mark.parametrize(
    "rows, times_s",
    [
        ([scan(5, 1), scan(9, 2), scan(3, 3, "full"), scan(20, 4)], [3, 5, 9, 20]),
        ([scan(5, 1), scan(20, 2), scan(3, 3, "full")], [3, 5, 20]),
        ([scan(2, 1), pose(3), pose(1)], [1, 2, 3]),
        ([scan(2, 1), scan(8, 1, run="s"), pose(7, run="s"), pose(1)], [1, 2, 7, 8]),
    ],
)
def test_rows_out_of_turn_are_put_in_it(tmp_path, monkeypatch, rows, times_s):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 1)
    (tmp_path / "log.csv").write_text(TOP + "".join(rows))
    assert [event.time_s for _, event in as_long(tmp_path / "log.csv")] == times_s


LOGS = {
    "scans": lambda count: (scan(n // 20, n // 20) for n in range(count)),
    "late sweeps": lambda count: (
        scan(n, n) if n % 50 else scan(n - 3, n, "full") for n in range(count)
    ),
    "motion among scans": lambda count: (pose(n) if n % 50 else scan(n, n) for n in range(count)),
    "motion below scans": lambda count: (pose(n) if n else scan(count, 0) for n in range(count)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LOGS)
def test_memory_does_not_grow_with_it(tmp_path, name):
    path, peaks = tmp_path / "log.csv", []
    for count in 15_000, 60_000:
        path.write_text(TOP + "".join(LOGS[name](count)))
        tracemalloc.start()
        assert sum(len(getattr(e, "readings", [e])) for _, e in as_long(path)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_short_log_is_parsed_once(tmp_path):
    (tmp_path / "log.csv").write_text(TOP + pose(0) + scan(1, 1))
    with mock.patch.object(reader, "read_rows", wraps=reader.read_rows) as parse:
        assert len(list(reader.read_scan_log(str(tmp_path / "log.csv")))) == 2
    assert parse.call_count == 1


def test_a_walks_motion_is_judged_once_however_many_blocks_it_has(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 100)
    rows = (f"{n},,waypoint,,,,,,r,{n},0\n" + pose(n, n) + scan(n + 0.5, n) for n in range(30))
    (tmp_path / "log.csv").write_text(TOP + "".join(rows))
    with mock.patch.object(legs, "_beats_lines", wraps=legs._beats_lines) as judge:
        places = [place.x_m for place, _ in reader.read_labelled(str(tmp_path / "log.csv"))]
    assert places == [n + 0.5 for n in range(29)] + [29] and judge.call_count == 1
