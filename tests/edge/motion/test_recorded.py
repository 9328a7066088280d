"""Other apps' walks give motion through the pedometer. The sensors are simulated."""

import numpy as np
import pytest

from edge.logs.reader import read_scan_log
from edge.motion.pedometer import Pedometer
from edge.scan import ENU, Motion
from tests.edge.logs.test_loggers import A, T, saved
from tests.edge.motion.walker import left_turn, sensed


def trace(samples):
    lines = [f"{T + 20}000\tTYPE_WIFI\tnet\t{A}\t-50\t2412\t{T + 19}000\n"]
    for _, time_s, sensor, (x, y, z) in samples:
        lines.append(f"{round(1000 * (T + time_s))}\tTYPE_{sensor.upper()}\t{x}\t{y}\t{z}\t3\n")
    return "".join(lines)


def sensor_log(samples):
    lines = [f"WIFI;20.000;97.000;net;{A};2412;-50\n"]
    for _, time_s, sensor, (x, y, z) in samples:
        tag, angles = {"a": ("ACCE", ""), "g": ("GYRO", ""), "r": ("AHRS", "0;0;0;")}[sensor[0]]
        lines.append(f"{tag};{time_s:.3f};{77 + time_s:.3f};{angles}{x};{y};{z};3\n")
    return "".join(lines)


def motion(tmp_path, text):
    return [e for _, e in read_scan_log(saved(tmp_path, text)) if isinstance(e, Motion)]


@pytest.mark.parametrize("write, start_s, rate_hz", [(trace, T, 50), (sensor_log, 0, 200)])
def test_a_recording_gives_the_poses_that_a_phone_would(tmp_path, write, start_s, rate_hz):
    samples = sensed(15, left_turn, rate_hz=rate_hz)
    read, live = motion(tmp_path, write(samples)), Pedometer().add(samples)
    assert len(live) > 20 and {pose.frame for pose in read} == {ENU}
    table = np.array([pose[:4] for pose in read]) - [start_s, 0, 0, 0]
    assert table == pytest.approx(np.array([pose[:4] for pose in live]), abs=0.03)


@pytest.mark.parametrize("write", [trace, sensor_log])
@pytest.mark.parametrize("damage", ["NaN", "1.2.3", ""])
def test_a_damaged_sample_is_left_out(tmp_path, write, damage):
    samples = sensed(5)
    damaged = [*samples[:300], samples[300]._replace(values=[0, damage, 0]), *samples[301:]]
    expected = motion(tmp_path, write(samples[:300] + samples[301:]))
    assert expected and motion(tmp_path, write(damaged)) == expected


def test_walks_pasted_together_each_start_afresh(tmp_path):
    text = f"#\tstartTime:{T}000\n" + trace(sensed(5))
    assert motion(tmp_path, text * 2) == motion(tmp_path, text) * 2
