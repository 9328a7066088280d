"""The real sensor shim and the pedometer, against the stand-ins, on a virtual clock."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from android_bridge import sensors
from android_bridge.phone import java_class
from android_bridge.wifi import radio
from edge.motion.pedometer import Pedometer
from edge.motion.samples import ACCELEROMETER, GAME_ROTATION_VECTOR, GYROSCOPE, ROTATION_VECTOR
from edge.scan import ENU, RANGING, Motion, Scan
from edge.sources.radio import Outage
from tests.android_bridge.jvm import JavaClock, VirtualRadio, address, steps_of
from tests.android_bridge.walker import GEOMAGNETIC, TYPES, script_samples, walking


@pytest.fixture
def shim(phone):
    shim = java_class("org.wifiloc.SensorShim")(phone)
    shim.open()
    yield shim
    shim.close()


def drained(shim):
    return sensors.unpack_samples(shim.drain().tostring())


def poses_of(events):
    return [event for _, event in events if isinstance(event, Motion)]


def test_samples_are_copied_on_the_shims_own_thread_and_come_in_time_order(phone, shim):
    deliver = phone.sensors.deliver
    deliver(TYPES[ACCELEROMETER], 99_960_000_000, [1.0, 2.0, 3.0])
    deliver(TYPES[ACCELEROMETER], 99_980_000_000, [4.0, 5.0, 6.0])
    deliver(TYPES[ROTATION_VECTOR], 99_970_000_000, [0.5, 0.5, 0.5, -0.5, 0.25])
    assert drained(shim) == [
        ("", 99.96, ACCELEROMETER, (1, 2, 3)),
        ("", 99.97, ROTATION_VECTOR, (0.5, 0.5, 0.5, -0.5)),
        ("", 99.98, ACCELEROMETER, (4, 5, 6)),
    ]
    assert drained(shim) == []
    assert (phone.sensors.callbackThread, phone.sensors.periodUs) == ("wifiloc-sensors", 20_000)


def test_a_full_buffer_keeps_the_newest(phone, shim):
    for count in 3000, 3000, 4096, 5000, 1:
        for number in range(count):
            phone.sensors.deliver(TYPES[GYROSCOPE], 10**11 + number, [float(number), 0.0, 0.0])
        assert [sample.values[0] for sample in drained(shim)] == list(range(count))[-4096:]


@pytest.mark.parametrize("ahead_s", [0, -60, 3, 1.7e9])
def test_stamps_from_any_clock_become_the_boot_clocks(phone, shim, ahead_s):
    samples = list(walking(101, 1))
    script_samples(phone, samples, ahead_s)
    JavaClock(phone).sleep_until(110)
    # The handler was held up: this one is old, and must stay so.
    phone.sensors.deliver(TYPES[GYROSCOPE], round(102 + ahead_s) * 10**9, [0.0] * 3)
    expected_s = [sample.time_s for sample in samples] + [102]
    assert [sample.time_s for sample in drained(shim)] == pytest.approx(expected_s)


def test_one_wrong_stamp_does_not_move_the_others(phone, shim):
    for stamp_s in 40, 100, 5000, 100.25:  # an old value at the start, and one from the future
        phone.sensors.deliver(TYPES[GYROSCOPE], round(stamp_s * 1e9), [0.0] * 3)
    assert [sample.time_s for sample in drained(shim)] == [100, 100, 100.25]


@pytest.mark.parametrize("lack", ["remove", "breakDown"])
@pytest.mark.parametrize(
    "missing, frames",
    [
        ([], {ENU}),
        ([ROTATION_VECTOR, GEOMAGNETIC], {None}),
        ([GYROSCOPE, ROTATION_VECTOR, GAME_ROTATION_VECTOR], {ENU}),
        ([ROTATION_VECTOR, GAME_ROTATION_VECTOR, GEOMAGNETIC], {None}),
        ([GYROSCOPE, ROTATION_VECTOR, GAME_ROTATION_VECTOR, GEOMAGNETIC], set()),
        (list(TYPES), set()),
    ],
)
def test_a_phone_walks_with_the_sensors_that_it_has(phone, lack, missing, frames):
    for sensor in missing:
        getattr(phone.sensors, lack)(TYPES[sensor])
    phone.addAp(address(0))
    script_samples(phone, walking(100.1, 6, TYPES))
    events = VirtualRadio(phone, steps=steps_of(phone)).play(6.5)
    poses = poses_of(events)
    assert {pose.frame for pose in poses} == frames
    assert sum(isinstance(event, Scan) and event.kind == RANGING for _, event in events) > 20
    if frames:
        assert 5 < math.hypot(poses[-1].x_m, poses[-1].y_m) < 11  # 12 steps
    if frames == {ENU}:
        assert poses[-1].yaw_rad == pytest.approx(math.pi / 2)


@pytest.mark.parametrize("tilt_rad", [0, 1.2], ids=["flat", "raised"])
def test_the_walker_goes_where_the_screens_top_points_however_the_device_is_turned(phone, tilt_rad):
    clock, start_m = JavaClock(phone), 0j
    with steps_of(phone) as steps:
        for phone.rotation in 1, 2, 3, 0:
            # Turned anticlockwise about its screen's normal, by a walker who faces north.
            held = Rotation.from_euler("XZ", [tilt_rad, phone.rotation * math.pi / 2])
            quaternion = held.as_quat(canonical=True)[:3]
            samples = [
                s._replace(
                    values=quaternion if s.sensor == ROTATION_VECTOR else held.inv().apply(s.values)
                )
                for s in walking(clock.now_s() + 1, 6)
            ]
            script_samples(phone, samples)
            clock.sleep_until(clock.now_s() + 7)
            pose = steps.take()[-1]
            moved_m, start_m = complex(pose.x_m, pose.y_m) - start_m, complex(pose.x_m, pose.y_m)
            assert [pose.yaw_rad, np.angle(moved_m)] == pytest.approx([math.pi / 2] * 2, abs=0.01)


def test_motion_carries_on_through_an_outage(phone):
    phone.wifi.enabled, samples = False, list(walking(100.1, 6))
    script_samples(phone, samples)
    events = VirtualRadio(phone, steps=steps_of(phone)).play(6.5)
    assert [event for _, event in events if isinstance(event, Outage)] == [radio.WIFI_OFF]
    expected = Pedometer().add(samples)
    assert len(expected) > 10
    assert np.allclose([p[:4] for p in poses_of(events)], [p[:4] for p in expected], atol=1e-4)
