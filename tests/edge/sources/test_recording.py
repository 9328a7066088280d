import contextlib
import resource
import shutil

import numpy as np
import pytest

from edge.errors import InputError
from edge.logs.reader import read_scan_log
from edge.logs.writer import LogWriter
from edge.scan import FULL, Motion, Reading, Scan
from edge.sources.parking import PARKED_S, Parking
from edge.sources.recording import Recorder
from edge.sources.rotation import RotatingLog
from wifiloc.cli import main

LIMIT_BYTES = 40_000


def scan(time_s, x_m=0.0):
    """Eight APs along a corridor, with 2 dB of noise."""
    distances_m = np.hypot(np.arange(8) * 12 - x_m, 3)
    rng = np.random.default_rng(int(time_s * 10))
    levels_dbm = (-35 - 25 * np.log10(distances_m) + rng.normal(0, 2, 8)).round().tolist()
    return Scan(time_s, FULL, [Reading(time_s, f"ap{n}", one) for n, one in enumerate(levels_dbm)])


def record(folder, times_s):
    with Recorder(lambda: RotatingLog(str(folder / "f.csv"), LIMIT_BYTES), pytest.fail) as recorder:
        for time_s in map(float, times_s):
            recorder.write(scan(time_s))
            recorder.write(Motion(time_s + 0.5, time_s, 0.0, 0.0))
            yield


def scan_times(paths):
    events = [event for path in sorted(paths) for _, event in read_scan_log(str(path))]
    return [event.time_s for event in events if isinstance(event, Scan)]


def test_pieces_are_whole_logs_of_the_newest_scans_within_the_limit(tmp_path):
    for start in 0, 70, 75:  # the limit holds across restarts
        for _ in record(tmp_path, range(start, {0: 70, 70: 75, 75: 150}[start])):
            assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= LIMIT_BYTES
    times_s = scan_times(tmp_path.iterdir())
    assert times_s == list(range(int(times_s[0]), 150)) and 30 < len(times_s) < 70


def test_files_that_it_did_not_write_are_left_alone(tmp_path):
    list(record(tmp_path, range(3)))
    (piece,) = tmp_path.iterdir()
    names = "f.csv", "f.1.csv", "f.000001.00000000.csv", "f.000002.ffffffff.csv", "g" + piece.name
    for name in names:
        shutil.copy(str(piece), str(tmp_path / name))
    (tmp_path / "f.000003.12345678.csv").write_text("notes")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path != piece}
    list(record(tmp_path, range(3, 150)))
    assert not piece.exists() and all(path.read_bytes() == old for path, old in before.items())


def test_a_restart_mends_a_torn_piece_and_an_idle_one_leaves_nothing(tmp_path):
    list(record(tmp_path, []))
    assert not list(tmp_path.iterdir())
    list(record(tmp_path, [0]))
    (piece,) = tmp_path.iterdir()
    piece.write_bytes(piece.read_bytes() + b"1.0,1,fu")
    list(record(tmp_path, [2]))
    assert scan_times(tmp_path.iterdir()) == [0, 2]


def test_a_second_recorder_is_refused(tmp_path):
    with RotatingLog(str(tmp_path / "f.csv"), LIMIT_BYTES):
        with pytest.raises(InputError, match="another program"):
            RotatingLog(str(tmp_path / "f.csv"), LIMIT_BYTES)
        assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("odometry", [False, True])
def test_little_is_written_while_parked_and_all_of_the_drive(odometry):
    parking, kept = Parking(60.0), []
    for time_s in map(float, range(1260)):
        x_m = max(time_s - 1200, 0.0)
        for event in [Motion(time_s, x_m, 0.0, 0.0)] * odometry + [scan(time_s, x_m)]:
            kept += parking.thin(event)
    times_s = [event.time_s for event in kept if isinstance(event, Scan)]
    assert [event.time_s for event in kept] == sorted(event.time_s for event in kept)
    assert times_s[-60:] == list(range(1200, 1260))
    assert 15 <= sum(PARKED_S < time_s < 1190 for time_s in times_s) <= 20
    assert len(kept) == len(times_s) * (1 + odometry)


@contextlib.contextmanager
def full_disk(room_bytes):
    """Python ignores the signal, so a write past this size fails as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("room_bytes", [0, 50, 200, 1500])
@pytest.mark.parametrize("rotating", [False, True])
def test_a_full_disk_is_named_once_and_tried_again(tmp_path, room_bytes, rotating):
    path, said = str(tmp_path / "f.csv"), []
    open_log = (lambda: RotatingLog(path, 10**6)) if rotating else (lambda: LogWriter(path))
    with contextlib.ExitStack() as stack:
        with full_disk(room_bytes):
            for _ in range(3):  # restarts
                Recorder(open_log, lambda text: None).__exit__()
            recorder = stack.enter_context(Recorder(open_log, said.append))
            for time_s in range(60):
                recorder.write(scan(float(time_s)))
        for time_s in range(60, 90):
            recorder.write(scan(float(time_s)))
    assert [text.split(":")[0] for text in said] == ["not recording", "recording again"]
    (log,) = tmp_path.iterdir()
    assert scan_times([log])[-20:] == list(range(70, 90))


def test_locate_gives_its_fixes_though_nothing_can_be_recorded(trained, tmp_path, capsys):
    replay = ["locate", trained / "room.wifiloc", "--replay", trained / "room_walk.csv", "--fast"]
    with full_disk(0):
        status = main(
            list(map(str, [*replay, "--record", tmp_path / "f.csv", "--record-limit-mb", 1]))
        )
    out, err = capsys.readouterr()
    assert status == 0 and out.count('"ok"') > 80 and err.count("not recording") == 1
    assert not list(tmp_path.iterdir())
