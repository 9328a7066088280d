"""Other apps' files, as a device reads them. All inputs are invented."""

import gzip

import pytest

from edge.errors import InputError
from edge.logs.reader import read_labelled, read_scan_log
from edge.scan import Reading, Scan
from tests.support import read_inertial

A, B = "02:00:00:00:00:0a", "02:00:00:00:00:0b"
T = 1700000000
TRACE = f"""#\tstartTime:{T}000
#\tSiteID:1\tSiteName:商场\tFloorId:7\tFloorName:B1
#\tBrand:Acme\tModel:One\tAPILevel:27\t
{T}000\tTYPE_DIST1\t1.0\t2.0\t3.0
{T}500\tTYPE_GYROSCOPE\t0.1\t0.2\t9.3E-4\t3
{T}480\tTYPE_ACCELEROMETER\t0.0\t0.5\t9.8\t2
{T}480\tTYPE_ACCELEROMETER_UNCALIBRATED\t1\t1\t1\t0.0\t0.0\t0.0\t3
{T + 6}000\tTYPE_WIFI\t咖啡 "馆\t{A}\t-55\t2412\t{T + 5}500
{T + 4}000\tTYPE_WIFI\t\t{A}\t-50\t2412\t{T + 2}000
{T + 4}000\tTYPE_WIFI\told name\t{A}\t-80\t2412\t{T - 20}000
{T + 4}100\tTYPE_BEACON\tid\t1\t2\t-59\t-70\t3.5\t{A}\t{T}000{T + 4}000\tTYPE_WIFI\ta\tb\t{B}\t-60\t5180\t{T + 3}000
{T + 6}000\tTYPE_WIFI\t\t{B}\t-60\t5180\t{T + 3}000
{T + 10}000\tTYPE_WAYPOINT\t20.0\t5.0
{T}000\tTYPE_WAYPOINT\t10.0\t5.0
#\tendTime:{T + 11}000
"""  # noqa: E501
SENSOR_LOG = f"""% LogFile created by the 'GetSensorData' App for Android.
% WIFI data: 'WIFI;AppTimestamp(s);SensorTimeStamp(s);Name_SSID;MAC_BSSID;RSS(dBm);'
% Manufacturer:\tAcme
% Model:\tTwo

ACCE;0.020;77.000;0.1;0.2;9.8;3
ACCE;0.021;77.020;0.1;0.2;9.7;3
ACCE;0.060;77.040;0.1;0.2;9.6;3
AHRS;0.050;77.030;1.0;2.0;90.0;0.0;0.0;0.7;3
POSI;1.000;1;41.00000000;12.50000000;0;10
WIFI;4.000;504.000;caf\udce9;bar;{A};2412;-50
WIFI;4.000;502.500;;{B};5180;-60
WIFI;8.000;507.750;2412;{A};2412;-55
WIFI;8.000;502.500;;{B};5180;-60"""


def saved(tmp_path, text, name="walk.txt"):
    content = text.encode(errors="surrogateescape")
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return str(tmp_path / name)


def scans(tmp_path, text, name="walk.txt"):
    return [scan for _, scan in read_scan_log(saved(tmp_path, text, name))]


def heard(time_s, bssid, rss_dbm, freq_mhz=None):
    return Reading(time_s, bssid, rss_dbm, freq_mhz=freq_mhz)


@pytest.mark.parametrize("name, end", [("walk.txt", "\n"), ("walk.txt.gz", "\r\n")])
def test_a_trace_gives_scans_when_delivered_and_readings_when_seen(tmp_path, name, end):
    cached = heard(T + 3, B, -60, 5180)
    assert scans(tmp_path, "\ufeff" + TRACE.replace("\n", end), name) == [
        Scan(T + 4, "full", [heard(T + 2, A, -50, 2412), cached]),
        Scan(T + 6, "full", [cached, heard(T + 5.5, A, -55, 2412)]),
    ]


def test_a_replay_never_reads_waypoints(tmp_path):
    assert scans(tmp_path, TRACE.replace("20.0\t5.0", "here")) == scans(tmp_path, TRACE)
    log = "time_s,kind,bssid,rss_dbm,x_m,y_m\n1,waypoint,,,here,\n1,,a,-50,,\n9,waypoint,,,,\n"
    assert scans(tmp_path, log) == [Scan(1, "full", [heard(1, "a", -50)])]


def test_calibrating_places_each_reading_of_a_walk(tmp_path):
    labelled = [pair for pair in read_labelled(saved(tmp_path, TRACE)) if pair[1].bssid]
    assert [place.x_m for place, _ in labelled] == pytest.approx([12, 13, 13, 15.5])
    assert {place.floor for place, _ in labelled} == {"B1"}


@pytest.mark.parametrize(
    "text", [SENSOR_LOG, "time_s,bssid,rss_dbm,longitude,latitude\n1,a,-50,12.50001,41.00001\n"]
)
def test_calibrating_refuses_degrees(tmp_path, text):
    with pytest.raises(InputError, match="latitudes and longitudes"):
        list(read_labelled(saved(tmp_path, text)))


def test_getsensordata_stamps_are_put_on_the_apps_clock(tmp_path):
    cached = heard(2.5, B, -60, 5180)
    assert scans(tmp_path, SENSOR_LOG) == [
        Scan(4, "full", [cached, heard(4, A, -50, 2412)]),
        Scan(8, "full", [cached, heard(7.75, A, -55, 2412)]),
    ]


@pytest.mark.parametrize("stamps", [(0, 0, 0, 0), (9e6, 40, 9e6 + 4, 44)])
def test_old_getsensordata_logs_have_no_mhz_and_no_usable_stamps(tmp_path, stamps):
    lines = zip((4, 4, 8, 8), stamps, (A, B, A, B))
    text = "".join("WIFI;{:.3f};{:.3f};net;{};-50\n".format(*line) for line in lines)
    expected = [Scan(t, "full", [heard(t, A, -50), heard(t, B, -50)]) for t in (4, 8)]
    assert [s._replace(readings=sorted(s.readings)) for s in scans(tmp_path, text)] == expected


@pytest.mark.parametrize("lost", [1, 2, 3, 4, 8, 20])
def test_a_last_line_that_was_cut_short_is_left_out(tmp_path, lost):
    assert scans(tmp_path, SENSOR_LOG[:-lost])[-1].readings == [heard(7.75, A, -55, 2412)]


@pytest.mark.parametrize("text", [TRACE, SENSOR_LOG + "\n"])
def test_walks_pasted_together_are_separate_runs(tmp_path, text):
    twice = list(read_scan_log(saved(tmp_path, text * 2)))
    assert [scan for _, scan in twice] == scans(tmp_path, text) * 2
    assert len({run for run, _ in twice}) == 2


@pytest.mark.parametrize("head", ["", "# Timestamp, X, Y, HEADING, MAC Address of AP, RSS\n"])
@pytest.mark.parametrize("tail", ["", " 0", " -1 building_1 ssid phone"])
def test_an_anyplace_log(tmp_path, head, tail):
    rows = [(0, A, -50), (0, B, -60), (2, A, -52)]
    text = "".join(f"{head}{T + t}250 35.1 33.4 90.0 {ap} {dbm}{tail}\n" for t, ap, dbm in rows)
    assert scans(tmp_path, text, "rss-log") == [
        Scan(T + 0.25, "full", [heard(T + 0.25, A, -50), heard(T + 0.25, B, -60)]),
        Scan(T + 2.25, "full", [heard(T + 2.25, A, -52)]),
    ]


@pytest.mark.parametrize(
    "text, cause",
    [
        (TRACE.replace("-55", "weak"), "line 8: a number"),
        (TRACE.replace("\t-50\t2412", ""), "line 9: expected SSID"),
        (TRACE.replace(f"\t{A}\t-50", "\t\t-50"), "line 9: the BSSID is missing"),
        (SENSOR_LOG.replace("8.000;507", "8,000;507"), "line 13: a number"),
        (TRACE.replace("TYPE_WIFI", "TYPE_BLUE"), "has no Wi-Fi scans"),
    ],
)
def test_damage_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        scans(tmp_path, text)


def test_inertial_samples_are_in_order_on_the_scans_clock(tmp_path):
    assert [sample[1:] for sample in read_inertial(saved(tmp_path, TRACE))] == [
        (T + 0.48, "accelerometer", [0, 0.5, 9.8]),
        (T + 0.5, "gyroscope", [0.1, 0.2, 9.3e-4]),
    ]
    assert [sample[1:] for sample in read_inertial(saved(tmp_path, SENSOR_LOG))] == [
        (0.02, "accelerometer", [0.1, 0.2, 9.8]),
        (0.04, "accelerometer", [0.1, 0.2, 9.7]),
        (0.05, "rotation_vector", [0, 0, 0.7]),
        (0.06, "accelerometer", [0.1, 0.2, 9.6]),
    ]
    assert not list(read_inertial(saved(tmp_path, "time_s,bssid,rss_dbm\n1,a,-50\n")))
