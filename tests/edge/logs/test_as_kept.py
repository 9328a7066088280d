"""Logs under other headers and clocks, as a device reads them."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.errors import InputError
from edge.logs.reader import read_scan_log
from edge.logs.times import DateParser
from edge.scan import Reading

NOON_S = 1711368000  # 2024-03-25 12:00 UTC


def read(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text.encode("latin-1"))
    return [scan for _, scan in read_scan_log(str(tmp_path / "log.csv"))]


@pytest.mark.parametrize(
    "header, row, measured",
    [
        ("Timestamp,MAC Address,Signal Strength", "2,a,-50 dBm", [-50]),
        ("time,BSSID,level,frequency", "2,a,-50,2412", [-50, None, None, 2412]),
        ("t,ap,rssi,distance,frequency", "2,a,-50,7,2.4", [-50]),
        ("Time (ms),mac,Distance (mm),Std Dev (mm)", "2000,a,5250,300", [None, 5.25, 0.3]),
        ("time_s,mac,bssid,rss_dbm,rssi,ssid,ssid", "2,me,a,-50,3,Caf\xe9,", [-50]),
    ],
)
def test_common_headers(tmp_path, header, row, measured):
    assert read(tmp_path, f"{header}\n{row}\n")[0].readings == [Reading(2, "a", *measured)]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-25T12:00:00",
        "2024-03-25 13:30:00.000+01:30",
        "2024/03/25 12:00Z",
        "25.03.2024 12:00:00",
        "25/03/24 12:00",
        "3/25/2024 12:00:00 PM",
        "25 Mar 2024 12:00:00",
        "Mon Mar 25 12:00:00 GMT 2024",
        *(NOON_S * 1000**power for power in range(4)),
    ],
)
def test_times(tmp_path, cell):
    assert read(tmp_path, f"time_s,bssid,rss_dbm\n{cell},a,-50\n")[0].time_s == NOON_S


@given(
    st.datetimes(datetime.datetime(1990, 1, 1), datetime.datetime(2100, 1, 1)),
    st.integers(-12 * 60, 12 * 60),
)
def test_any_iso_date(moment, zone_minutes):
    moment = moment.replace(tzinfo=datetime.timezone(datetime.timedelta(minutes=zone_minutes)))
    assert abs(DateParser().seconds(moment.isoformat()) - moment.timestamp()) < 1e-5


def test_rows_stamped_as_they_were_written_are_one_scan(tmp_path):
    scans = read(tmp_path, "time,mac,rssi\n1.0001,a,-50\n1.0004,b,-60\n3.0002,a,-51\n")
    assert [len(scan.readings) for scan in scans] == [2, 1]


def test_a_row_with_no_time_and_no_measurement_is_skipped(tmp_path):
    scans = read(tmp_path, "time_s,bssid,rss_dbm,range_m\n1,a,-50,\n,b,,\n1,c,-60,\n")
    assert [[reading.bssid for reading in scan.readings] for scan in scans] == [["a", "c"]]


def stay(start_s, range_m, aps="abc", run=""):
    return "".join(f"{start_s + n / 5},{ap},{range_m},{run}\n" for n in range(20) for ap in aps)


@pytest.mark.parametrize("again_s", [100, 100.1, 98.5, 102.3])
def test_a_clock_that_jumps_back_is_refused(tmp_path, again_s):
    with pytest.raises(InputError, match="line 62: the clock jumps back"):
        read(tmp_path, "time_s,bssid,range_m,run\n" + stay(100, 2) + stay(again_s, 9))


@pytest.mark.parametrize(
    "second, count",
    [(stay(50, 9), 40), (stay(100, 9, run="b"), 40), (stay(100, 9, "d"), 20), (stay(100, 2), 20)],
    ids=["earlier", "another run", "sorted by AP", "pasted twice"],
)
def test_other_orders_are_no_jump(tmp_path, second, count):
    assert len(read(tmp_path, "time_s,bssid,range_m,run\n" + stay(100, 2) + second)) == count


@pytest.mark.parametrize(
    "text, cause",
    [
        ("time,mac,rssi\n1,a,-50\n2,Caf\xe9,-50\n", "line 3: bssid is not UTF-8"),
        ("time,mac,rssi\n1,a,-50\xb0\n", "line 2: rss_dbm .* not UTF-8"),
        ("time,mac,rssi\n".encode("utf-16").decode("latin-1"), "not UTF-8"),
        ("time,mac,rssi,rss\n1,a,-50,-60\n", "both 'rssi' and 'rss' could be rss_dbm"),
        ("time,ssid,rssi\n1,a,-50\n", "give only time_s, rss_dbm; expected .* bssid"),
        ("mac,rssi\na,-50\n", "no time_s"),
        ("t,mac,rssi\n1/2/2024 9:00,a,-50\n2/2/2024 9:00,a,-50\n", "line 3: .* swapped"),
        ("t,mac,rssi\n2024-02-30 9:00,a,-50\n", "line 2: .* not a date"),
        ("t,mac,rssi\n1.7E+12,a,-50\n", "lost its last digits"),
        ("t,mac,rssi\n45356.4166666667,a,-50\n45356.4167013889,a,-50\n", "count days"),
        ("t;mac;distance_mm\n1;a;2.500\n", "may be thousands"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
